"""Compiles `@native` functions with Numba, and writes one self-contained object file to standard output.

Structs and pointers are plain addresses here. Numba's own arrays and records compile several times more slowly, and
would tie the machine code to Numba's runtime.
"""

import ctypes
import enum
import functools
import gc
import operator
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, lower_getattr_generic, lower_setattr_generic, models, typeof_impl

from toprope.native import language
from toprope.native.jit import target_machine

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_OPTIONS = {"error_model": "numpy", "_nrt": False}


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
    simple = {None: types.none, bool: types.boolean, language.CInt: types.int32}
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


def _fill_bytes(_: Any, destination: Any, value: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.memset(builder, _pointer(builder, arguments[0]), arguments[2], builder.trunc(arguments[1], I8))

    return types.none(types.int64, types.int64, types.int64), emit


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
_TYPERS += [_copy_bytes, _fill_bytes, _highest_byte, _replace_byte]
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
    return _compiled(value) if isinstance(value, FunctionType) else value


def _bound(function: Any) -> Any:
    scope = function.__globals__
    names = {name: _for_numba(scope[name]) for name in function.__code__.co_names if name in scope}
    return FunctionType(function.__code__, names | {"__name__": function.__module__})


@functools.cache
def _compiled(function: Any) -> Any:
    if function in _PRIMITIVES:
        return _PRIMITIVES[function]
    if not hasattr(function, "linkage"):
        return function
    if function.linkage == "extern":
        return types.ExternalFunction(function.__name__, _signature(function))
    return numba.njit(_signature(function), no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        _bound(function)
    )


def object_code(exports: Sequence[Callable[..., Any]]) -> bytes:
    module = llvm.parse_assembly("")
    for export in exports:
        entry = numba.cfunc(_signature(export), **_OPTIONS)(_bound(export))
        part = llvm.parse_assembly(entry.inspect_llvm())
        part.get_function(entry.native_name).name = export.__name__
        module.link_in(part)
    names = {export.__name__ for export in exports}
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in names:
            value.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(target_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(target_machine().emit_object(module))


if __name__ == "__main__":
    gc.disable()  # a short-lived process that allocates a great deal
    _names = (argument.split(":") for argument in sys.argv[1:])
    sys.stdout.buffer.write(object_code([getattr(import_module(home), name) for home, name in _names]))
