"""A kernel in a C++ file as an object that operators can launch, like a Python kernel."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from toprope.chips import SYSTEM_WORKSPACE_BYTES
from toprope.cxx import bridge, building, launches
from toprope.dtypes import DT_NAMES
from toprope.engine.hostdata import address_of
from toprope.engine.memory import Role, Span, aligned_bytes
from toprope.runtime.status import Status, refusal

_TYPE_MACROS = "".join(f"#define {name} {dtype.code}\n" for dtype, name in DT_NAMES.items())


@dataclass(frozen=True, eq=False)
class Kernel:
    """Its parameters are addresses in global memory. It is built when it is first launched."""

    path: Path
    entry: str
    defines: Sequence[str]
    include_dirs: Sequence[Path]
    preamble: str
    auto_sync: bool
    batch_mode: bool

    @cached_property
    def _caller(self) -> bridge.Callback:
        text = f"""{_TYPE_MACROS}{self.preamble}
#include "{self.path.absolute()}"
extern "C" toprope::Object toprope_call(void*, const toprope::Object& given)
{{ return toprope::call_with(&{self.entry}, given); }}
"""
        generated = self.path.with_name(f"{self.path.name} ({self.entry.partition('<')[0]})")
        unit = building.unit(
            generated, prelude="kernel_operator.h", text=text, defines=self.defines, include_dirs=self.include_dirs
        )
        return bridge.Callback(ctypes.cast(building.load([unit]).toprope_call, ctypes.c_void_p).value or 0, 0)

    def prepare(self, cores: int, *arguments: Any) -> "Prepared":
        """An argument is a Span, a tuple of them for a tensor list, None, or bytes to pass in global memory.

        A span of a list may come as a `Shaped`, for kernels that ask ListTensorDesc for its shape.
        """
        return Prepared(self, cores, arguments)


@dataclass(frozen=True)
class Shaped:
    span: Span
    shape: Sequence[int]


@dataclass(frozen=True)
class Prepared:
    kernel: Kernel
    cores: int
    arguments: Sequence[Any]

    def bind(self, addresses: Sequence[int]) -> Callable[[], object]:
        """`addresses` are those of the spans, in order."""
        remaining, spans, tables = iter(addresses), list[Span](), list[Any]()

        def place(span: Span) -> int:
            spans.append(span._replace(address=next(remaining)))
            return spans[-1].address

        def store(content: bytes, name: str) -> int:
            table = aligned_bytes(len(content) + -len(content) % 8)
            table[:] = np.frombuffer(content.ljust(table.size, b"\0"), np.uint8)
            tables.append(table)
            spans.append(Span(address_of(table), table.size, role=Role.INPUT, name=name))
            return spans[-1].address

        def pointer(argument: Any) -> int:
            if argument is None:
                return 0
            if isinstance(argument, Span):
                # The parameter points at the user's part of a workspace, which follows the system's.
                has_system_part = argument.role is Role.WORKSPACE and argument.size >= SYSTEM_WORKSPACE_BYTES
                return place(argument) + SYSTEM_WORKSPACE_BYTES * has_system_part
            if not isinstance(argument, tuple):
                return store(bytes(argument), "the tiling data")
            members = [
                one if isinstance(one, Shaped) else Shaped(one, [one.size // one.dtype.size]) for one in argument
            ]
            return store(
                _list_table([one.shape for one in members], [place(one.span) for one in members]),
                "the table of a tensor list",
            )

        return partial(self._launch, [pointer(argument) for argument in self.arguments], spans, tables)

    def _launch(self, pointers: list[int], spans: list[Span], _tables: object) -> None:
        if (wanted := self.kernel._caller(*pointers)) != len(pointers):
            message = f"kernel {self.kernel.entry} has {wanted} parameters, but gets {len(pointers)} arguments"
            raise refusal(Status.INNER, message, kind="tiling-mismatch")
        workspace = next((span.address for span in spans if span.role is Role.WORKSPACE), 0)
        launches.take_call().run(
            self.cores, spans, auto_sync=self.kernel.auto_sync, workspace=workspace, batch_mode=self.kernel.batch_mode
        )


def _list_table(shapes: Sequence[Sequence[int]], addresses: Sequence[int]) -> bytes:
    """The layout that ListTensorDesc reads."""
    descriptions = [word for index, shape in enumerate(shapes) for word in (len(shape) | index << 32, *(shape or [1]))]
    return np.array([8 + 8 * len(descriptions), *descriptions, *addresses], np.uint64).tobytes()


def load_kernel(
    path: str | PathLike[str],
    entry: str,
    *,
    defines: Sequence[str] = (),
    include_dirs: Sequence[str | PathLike[str]] = (),
    preamble: str = "",
    auto_sync: bool = True,
    batch_mode: bool = True,
) -> Kernel:
    """The kernel `entry`, with any template arguments, of the file at `path`. `preamble` is C++ to put before it."""
    return Kernel(Path(path), entry, tuple(defines), tuple(map(Path, include_dirs)), preamble, auto_sync, batch_mode)
