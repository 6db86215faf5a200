"""Compiles `@native` functions with Numba, and writes one self-contained object file to standard output.

Structs and pointers are plain addresses here. Numba's own arrays and records compile several times more slowly, and
would tie the machine code to Numba's runtime.
"""

import ctypes
import enum
import gc
import operator
import pkgutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from types import FunctionType, ModuleType
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler, imputils
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, lower_getattr_generic, lower_setattr_generic, models, typeof_impl

from toprope.cache import cached_bytes
from toprope.native import language
from toprope.native.jit import fingerprint, reachable, symbol, target_machine
from toprope.sessions import Options

I8, I64 = ir.IntType(8), ir.IntType(64)


class Layout(types.Type):  # type: ignore[misc]
    """A Numba type that stands for a ctypes type."""

    def __init__(self, ctype: Any) -> None:
        self.ctype = ctype
        super().__init__(f"{type(self).__name__}({ctype.__module__}.{ctype.__name__})")


class StructRef(Layout): ...


class ElementsRef(Layout): ...


class StructClass(Layout): ...


for _kind in (StructRef, ElementsRef, StructClass):
    numba.extending.register_model(_kind)(models.OpaqueModel)

typeof_impl.register(language.StructType)(lambda struct, _: StructClass(struct))
imputils.lower_constant(StructClass)(lambda context, *_: context.get_dummy_value())


def _value_type(ctype: Any) -> Any:
    if issubclass(ctype, language.Struct):
        return StructRef(ctype)
    if issubclass(ctype, ctypes.Array | ctypes._Pointer):
        return ElementsRef(ctype._type_)
    return types.int64


def _annotated_type(annotation: Any) -> Any:
    simple = {None: types.none, language.CInt: types.int32}
    return simple[annotation] if annotation in simple else _value_type(language.c_type(annotation))


def _slot(builder: Any, ctype: Any, address: Any) -> Any:
    stored = I8.as_pointer() if issubclass(ctype, ctypes._Pointer) else ir.IntType(8 * ctypes.sizeof(ctype))
    return builder.bitcast(address, stored.as_pointer())


def _read(builder: Any, ctype: Any, address: Any) -> Any:
    if issubclass(ctype, language.Struct | ctypes.Array):
        return address
    value = builder.load(_slot(builder, ctype, address), align=1)
    return builder.zext(value, I64) if ctype is ctypes.c_uint8 else value


def _write(builder: Any, ctype: Any, address: Any, value: Any) -> None:
    if issubclass(ctype, language.Struct):
        cgutils.raw_memmove(builder, address, value, I64(1), ctypes.sizeof(ctype))
    else:
        stored = builder.trunc(value, I8) if ctype is ctypes.c_uint8 else value
        builder.store(stored, _slot(builder, ctype, address), align=1)


def _field(builder: Any, struct: StructRef, address: Any, name: str) -> tuple[Any, Any]:
    return dict(struct.ctype._fields_)[name], builder.gep(address, [I64(getattr(struct.ctype, name).offset)])


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    ctype = signature.args[0].ctype
    offset = builder.mul(arguments[1], I64(ctypes.sizeof(ctype)), flags=["nsw"])
    return ctype, builder.gep(arguments[0], [offset], inbounds=True)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructRef

    def generic_resolve(self, struct: StructRef, name: str) -> Any:
        ctype = dict(struct.ctype._fields_).get(name)
        return ctype and _value_type(ctype)


@templates.infer_global(operator.getitem)
@templates.infer_global(operator.setitem)
class _Elements(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        if not isinstance(arguments[0], ElementsRef):
            return None
        element = _value_type(arguments[0].ctype)
        if len(arguments) == 2:
            return element(arguments[0], types.int64)
        return types.none(arguments[0], types.int64, element)


def _get_field(context: Any, builder: Any, struct: StructRef, address: Any, name: str) -> Any:
    return _read(builder, *_field(builder, struct, address, name))


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    ctype, address = _field(builder, signature.args[0], arguments[0], name)
    _write(builder, ctype, address, context.cast(builder, arguments[1], signature.args[1], _value_type(ctype)))


def _get_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _read(builder, *_element(context, builder, signature, arguments))


def _set_element(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    _write(builder, *_element(context, builder, signature, arguments), arguments[2])


lower_getattr_generic(StructRef)(_get_field)
lower_setattr_generic(StructRef)(_set_field)
lower_builtin(operator.getitem, ElementsRef, types.int64)(_get_element)
lower_builtin(operator.setitem, ElementsRef, types.int64, types.Any)(_set_element)


def _pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, I8.as_pointer())


def _last_as_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _pointer(builder, arguments[-1])


def _at(_: Any, struct: Any, address: Any) -> Any:
    return StructRef(struct.ctype)(struct, types.int64), _last_as_pointer


def _array_at(_: Any, struct: Any, address: Any) -> Any:
    return ElementsRef(struct.ctype)(struct, types.int64), _last_as_pointer


def _words_at(_: Any, address: Any) -> Any:
    return ElementsRef(ctypes.c_int64)(types.int64), _last_as_pointer


def _bytes_at(_: Any, address: Any) -> Any:
    return ElementsRef(ctypes.c_uint8)(types.int64), _last_as_pointer


def _address_of(_: Any, value: Any) -> Any:
    return types.int64(value), lambda context, builder, signature, arguments: builder.ptrtoint(arguments[0], I64)


def _size_of(_: Any, struct: Any) -> Any:
    return types.int64(struct), lambda *_: I64(ctypes.sizeof(struct.ctype))


def _call(_: Any, function: Any, *rest: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[1])
        callee = builder.inttoptr(arguments[0], ir.FunctionType(I64, [I64] * len(values)).as_pointer())
        return builder.call(callee, values)

    return types.int64(types.int64, types.StarArgTuple.from_types([types.int64] * len(rest))), emit


def _copy_bytes(_: Any, destination: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.raw_memmove(builder, _pointer(builder, arguments[0]), _pointer(builder, arguments[1]), arguments[2], 1)

    return types.none(types.int64, types.int64, types.int64), emit


def _transfer(_: Any, destination: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, of = (builder.inttoptr(address, ir.VectorType(I64, 16).as_pointer()) for address in arguments[:2])
        chunks, rest = builder.lshr(arguments[2], I64(7)), builder.and_(arguments[2], I64(127))
        with cgutils.for_range(builder, chunks) as loop:
            builder.store(builder.load(builder.gep(of, [loop.index]), align=1), builder.gep(to, [loop.index]), align=1)
        cgutils.raw_memcpy(builder, builder.gep(to, [chunks]), builder.gep(of, [chunks]), rest, 1)

    return types.none(types.int64, types.int64, types.int64), emit


def _fill_bytes(_: Any, destination: Any, value: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.memset(builder, _pointer(builder, arguments[0]), arguments[2], builder.trunc(arguments[1], I8))

    return types.none(types.int64, types.int64, types.int64), emit


def _fetch_add(_: Any, address: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(arguments[0], I64.as_pointer()), arguments[1], "seq_cst")

    return types.int64(types.int64, types.int64), emit


def _highest_byte(_: Any, address: Any, size: Any) -> Any:
    # Written in bytes throughout: in 64-bit words the vectoriser would cover an eighth as much at a time.
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, highest = _pointer(builder, arguments[0]), cgutils.alloca_once_value(builder, I8(0))
        with cgutils.for_range(builder, arguments[1]) as loop:
            byte, before = builder.load(builder.gep(start, [loop.index])), builder.load(highest)
            builder.store(builder.select(builder.icmp_unsigned(">", byte, before), byte, before), highest)
        return builder.zext(builder.load(highest), I64)

    return types.int64(types.int64, types.int64), emit


def _replace_byte(_: Any, address: Any, size: Any, old: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, old, new = _pointer(builder, arguments[0]), *(builder.trunc(byte, I8) for byte in arguments[2:])
        with cgutils.for_range(builder, arguments[1]) as loop:
            place = builder.gep(start, [loop.index])
            byte = builder.load(place)
            builder.store(builder.select(builder.icmp_unsigned("==", byte, old), new, byte), place)

    return types.none(*[types.int64] * 4), emit


_TYPERS: list[Any] = [_at, _array_at, _words_at, _bytes_at, _address_of, _size_of, _call]
_TYPERS += [_copy_bytes, _transfer, _fill_bytes, _fetch_add, _highest_byte, _replace_byte]
_PRIMITIVES = {getattr(language, typer.__name__[1:]): intrinsic(typer) for typer in _TYPERS}


def _signature(function: Any) -> Any:
    *parameters, result = map(_annotated_type, function.__annotations__.values())
    return result(*parameters)


def _for_numba(value: Any) -> Any:
    """What a global name means inside compiled code."""
    if isinstance(value, enum.EnumType):
        constants = ModuleType(value.__name__)
        vars(constants).update({name: int(member) for name, member in vars(value)["_member_map_"].items()})
        return constants
    if isinstance(value, int):
        return int(value)
    if hasattr(value, "linkage"):
        return types.ExternalFunction(symbol(value), _signature(value))
    return _PRIMITIVES.get(value, value) if isinstance(value, FunctionType) else value


def _c_entry(name: str, result: Any) -> str:
    """A C function that calls a Numba one. Nothing here raises, so the status is dropped."""
    context, description = result.target_context, result.fndesc
    module = context.create_module(name)
    inner_type = context.call_conv.get_function_type(description.restype, description.argtypes)
    inner = ir.Function(module, inner_type, description.mangled_name)
    returned, *parameters = map(context.get_argument_type, (description.restype, *description.argtypes))
    entry = ir.Function(module, ir.FunctionType(returned, parameters), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    values = [context.get_argument_value(builder, *pair) for pair in zip(description.argtypes, entry.args, strict=True)]
    _, value = context.call_conv.call_function(builder, inner, description.restype, description.argtypes, values)
    builder.ret(context.get_value_as_argument(builder, description.restype, value))
    return str(module)


def _bitcode(function: Any) -> bytes:
    """One function, with its callees only declared. Numba would otherwise compile them again for each caller."""
    scope, signature = function.__globals__, _signature(function)
    names = {name: _for_numba(scope[name]) for name in function.__code__.co_names if name in scope}
    bound = FunctionType(function.__code__, names | {"__name__": function.__module__})
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.error_model = "numpy"
    typing, target = cpu_target.typing_context, cpu_target.target_context
    result = compiler.compile_extra(typing, target, bound, signature.args, signature.return_type, flags, {})
    module = llvm.parse_assembly(_c_entry(symbol(function), result))
    for library in dict.fromkeys([result.library, *result.library._linking_libraries]):
        module.link_in(llvm.parse_assembly(library.get_llvm_str()))
    _hide(module, {symbol(function)})
    return bytes(module.as_bitcode())


def _hide(module: Any, visible: set[str]) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in visible:
            value.linkage = "internal"


def _cached_bitcode(name: str) -> bytes:
    function = pkgutil.resolve_name(name)
    return cached_bytes("bitcode", fingerprint(function), lambda: _bitcode(function))


def object_code(exports: Sequence[Callable[..., Any]]) -> bytes:
    module = llvm.parse_assembly("")
    with ProcessPoolExecutor(min(Options().threads, 4)) as pool:
        for bitcode in pool.map(_cached_bitcode, map(symbol, reachable(exports))):
            module.link_in(llvm.parse_bitcode(bitcode))
    _hide(module, set(map(symbol, exports)))
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(target_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(target_machine().emit_object(module))


if __name__ == "__main__":
    gc.disable()  # a short-lived process that allocates a great deal
    sys.stdout.buffer.write(object_code([pkgutil.resolve_name(name) for name in sys.argv[1:]]))
