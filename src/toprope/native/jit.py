"""Turns LLVM IR and `@native` functions into loaded machine code, through the cache."""

import ctypes
import enum
import functools
import itertools
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from toprope.cache import cached_bytes, digest
from toprope.errors import BuildError
from toprope.native.language import StructType, c_type

_lock = threading.RLock()
_loaded: list[object] = []  # code lives as long as its tracker does
_library_numbers = itertools.count()


@functools.cache
def host() -> tuple[str, str, str]:
    """This machine's triple, CPU name and features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def target_machine() -> Any:
    triple, cpu, features = host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, reloc="pic", codemodel="small")


@functools.cache
def _linker() -> Any:
    host()
    return llvm.create_lljit_compiler(use_jit_link=True)


def _load(code: bytes, names: Sequence[str]) -> dict[str, int]:
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in names:
        builder.export_symbol(name)
    library = builder.link(_linker(), f"toprope{next(_library_numbers)}")
    _loaded.append(library)
    return {name: library[name] for name in names}


def compile_ir(source: str, name: str) -> int:
    """The address of function `name` of an LLVM module. The IR is compiled as written, with no optimiser."""

    def build() -> bytes:
        return bytes(target_machine().emit_object(llvm.parse_assembly(source)))

    with _lock:
        return _load(cached_bytes("vector", digest(source, llvmlite.__version__, *host()), build), [name])[name]


def symbol(function: Any) -> str:
    """A function's name in machine code. For a `@native` one it is also the way to import it."""
    return str(function.__name__ if function.linkage == "extern" else f"{function.__module__}:{function.__name__}")


def _globals_used(function: Any) -> Iterator[Any]:
    return map(function.__globals__.get, function.__code__.co_names)


def reachable(exports: Sequence[Callable[..., Any]]) -> list[Any]:
    """These `@native` functions and all that they call."""
    found = list(exports)
    for function in found:
        used = _globals_used(function)
        found += [callee for callee in used if getattr(callee, "linkage", "") == "native" and callee not in found]
    return found


@functools.cache
def _describe(value: Any) -> str:
    """What a caller's machine code assumes of a type or a function."""
    if isinstance(value, enum.EnumType):
        return repr(list(value.__members__.items()))
    if isinstance(value, StructType):
        return digest(*(name + _describe(field) for name, field in value._fields_))
    if hasattr(value, "_type_"):  # a ctypes number, pointer or array
        return value.__name__ + _describe(value._type_)  # type: ignore[no-any-return]
    if hasattr(value, "linkage"):
        return symbol(value) + repr([_describe(c_type(annotation)) for annotation in value.__annotations__.values()])
    return getattr(value, "__name__", "") if callable(value) else repr(value)


@functools.cache
def _toolchain() -> str:
    return digest(Path(__file__).with_name("build.py").read_bytes(), llvmlite.__version__, sys.version, *host())


def fingerprint(function: Any) -> str:
    """Everything that one function's code depends on, across files. Numba's own cache sees only the function's file."""
    code, used = function.__code__, [function, *_globals_used(function)]
    facts = [repr(int(value)) if isinstance(value, int) else _describe(value) for value in used]
    return digest(code.co_code, repr((code.co_names, code.co_consts)), _toolchain(), *facts)


class Library:
    """`@native` functions that Python or C may call. They are built, or loaded, together on first use."""

    def __init__(self, title: str, *exports: Callable[..., Any]) -> None:
        self._title = title
        self._exports = exports
        self._addresses: dict[str, int] = {}
        self._untyped: dict[Callable[..., Any], Callable[..., int]] = {}
        self._callables: dict[object, Callable[..., int]] = {}

    def address(self, function: Callable[..., Any]) -> int:
        with _lock:
            if not self._addresses:
                names = list(map(symbol, self._exports))
                key = digest(*names, *map(fingerprint, reachable(self._exports)))
                self._addresses = _load(cached_bytes("native", key, self._build), names)
        return self._addresses[symbol(function)]

    def function(self, function: Callable[..., Any], *, hold_gil: bool = False) -> Callable[..., int]:
        """A Python callable for an export. It takes structs and pointers as addresses."""
        if (function, hold_gil) not in self._callables:
            prototype = ctypes.PYFUNCTYPE if hold_gil else ctypes.CFUNCTYPE
            signature = prototype(ctypes.c_int64, *[ctypes.c_int64] * function.__code__.co_argcount)
            self._callables[function, hold_gil] = signature(self.address(function))
        return self._callables[function, hold_gil]

    def quick_call(self, function: Callable[..., Any], *arguments: int) -> Callable[[], int]:
        """A call that holds the interpreter's lock, with its arguments converted once rather than each time."""
        if function not in self._untyped:
            self._untyped[function] = entry = ctypes.PYFUNCTYPE(ctypes.c_int64)(self.address(function))
            entry.argtypes = None  # type: ignore[assignment]
        return functools.partial(self._untyped[function], *map(ctypes.c_void_p.from_param, arguments))

    def _build(self) -> bytes:
        print(f"toprope: compiling {self._title} for this CPU; the result is cached", file=sys.stderr, flush=True)
        # A child process keeps Numba's settings and its memory out of the user's program.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", "toprope.native.build", *map(symbol, self._exports)]
        result = subprocess.run(command, capture_output=True, env=environment, stdin=subprocess.DEVNULL)
        if result.returncode:
            raise BuildError(f"could not compile {self._title}:\n{result.stderr.decode(errors='replace')}")
        return result.stdout
