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
from toprope.native.language import StructType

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


def _facts(value: Any, seen: set[int]) -> Iterator[object]:
    """Everything that the machine code for `value` depends on, across files."""
    if isinstance(value, int | float):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, enum.EnumType):
            yield list(value.__members__.items())
        elif isinstance(value, StructType):
            yield repr(value.__annotations__)
            for _, field in value._fields_:
                yield from _facts(field, seen)
        elif hasattr(value, "_type_"):  # a ctypes pointer or array
            yield from _facts(value._type_, seen)
        elif hasattr(value, "linkage"):
            code = value.__code__
            yield code.co_code, code.co_names, code.co_consts, repr(value.__annotations__)
            for used in (*map(value.__globals__.get, code.co_names), *value.__annotations__.values()):
                yield from _facts(used, seen)


class Library:
    """`@native` functions that Python or C may call. They are built, or loaded, together on first use."""

    def __init__(self, title: str, *exports: Callable[..., Any]) -> None:
        self._title = title
        self._exports = exports
        self._addresses: dict[str, int] = {}

    def address(self, function: Callable[..., Any]) -> int:
        with _lock:
            if not self._addresses:
                seen: set[int] = set()
                facts = [fact for export in self._exports for fact in _facts(export, seen)]
                compiler = Path(__file__).with_name("build.py").read_bytes()
                key = digest(repr(facts), compiler, llvmlite.__version__, *host())
                names = [export.__name__ for export in self._exports]
                self._addresses = _load(cached_bytes("native", key, self._build), names)
        return self._addresses[function.__name__]

    def function(self, function: Callable[..., Any], *, hold_gil: bool = False) -> Callable[..., int]:
        """A Python callable for an export. It takes structs and pointers as addresses."""
        prototype = ctypes.PYFUNCTYPE if hold_gil else ctypes.CFUNCTYPE
        return prototype(ctypes.c_int64, *[ctypes.c_int64] * function.__code__.co_argcount)(self.address(function))

    def _build(self) -> bytes:
        print(f"toprope: compiling {self._title} for this CPU; the result is cached", file=sys.stderr, flush=True)
        # A child process keeps Numba's settings and its memory out of the user's program.
        exports = [f"{export.__module__}:{export.__name__}" for export in self._exports]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", "toprope.native.build", *exports]
        result = subprocess.run(command, capture_output=True, env=environment, stdin=subprocess.DEVNULL)
        if result.returncode:
            raise BuildError(f"could not compile {self._title}:\n{result.stderr.decode(errors='replace')}")
        return result.stdout
