"""Finds an AICPU library as CANN does, and calls its RunCpuKernel with the block that cpu_kernel.h reads."""

import ctypes
import difflib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from toprope.runtime.definitions import AiCpu, Context, members
from toprope.runtime.status import Status, refusal
from toprope.runtime.tensors import Tensor

PATH_VARIABLE = "ASCEND_CUSTOM_OPP_PATH"
CONFIG_FILE = Path("op_impl/cpu/config/cust_aicpu_kernel.json")
LIBRARY_FOLDER = Path("op_impl/cpu/aicpu_kernel/impl")

Entry = Callable[[Any], int]
_Int = ctypes.c_int64
_loaded: dict[Path, dict[tuple[int, int], ctypes.CDLL]] = {}  # each build of each file


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        *((name, _Int) for name in ("size", "dtype", "format", "rank")),
        ("dims", _Int * 64),
    )


class _Attr(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("text", ctypes.c_char_p),
        ("count", _Int),
        ("integers", ctypes.POINTER(_Int)),
        ("floats", ctypes.POINTER(ctypes.c_float)),
    )


class _Block(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_char_p),
        *((name, _Int) for name in ("input_count", "output_count", "attr_count")),
        ("tensors", ctypes.POINTER(_Tensor)),
        ("attrs", ctypes.POINTER(_Attr)),
    )


def read_config(root: Path) -> dict[str, Any]:
    """The operators that a package lists. CANN passes over a list that it cannot read."""
    try:
        config = json.loads((root / CONFIG_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
    return config if isinstance(config, dict) else {}


def find_library(operator: str, kernel_so: str) -> Path:
    """The library in the first package that lists `operator` or, if none does, in the first that has the file."""
    roots = [Path(root) for root in os.environ.get(PATH_VARIABLE, "").split(":") if root]
    if not roots:
        raise refusal(Status.OPP_PATH_NOT_FOUND, f"{operator} needs {kernel_so}, but {PATH_VARIABLE} is not set")
    folders = [root / LIBRARY_FOLDER for root in [root for root in roots if operator in read_config(root)][:1] or roots]
    for folder in folders:
        if (folder / kernel_so).is_file():
            return folder / kernel_so
    present = [path for root in roots for place in (root / LIBRARY_FOLDER, root) for path in sorted(place.glob("*.so"))]
    close = difflib.get_close_matches(kernel_so.lower(), [path.name.lower() for path in present], n=5)
    lines = [f"{operator} needs {kernel_so}, which was not found. Searched:", *folders]
    if close:
        lines += ["Near misses:", *(path for path in present if path.name.lower() in close)]
    text = "\n".join(f"  {line}" if isinstance(line, Path) else str(line) for line in lines)
    raise refusal(Status.FIND_KERNEL_ERROR, text)


def find_entry(operator: str, settings: AiCpu) -> Entry:
    path = (settings.library or find_library(operator, settings.kernel_so or "")).absolute()
    builds, status = _loaded.setdefault(path, {}), path.stat()
    try:
        if (build := (status.st_ino, status.st_mtime_ns)) not in builds:
            # The loader never opens a name twice, so each build of the file is opened under a new spelling.
            builds[build] = ctypes.CDLL(f"{path.parent}/{'./' * len(builds)}{path.name}")
        entry = builds[build][settings.function_name]
    except (OSError, AttributeError) as error:
        message = f"{operator} cannot use its library: {error}. Build it with toprope.build_aicpu_library"
        raise refusal(Status.FIND_KERNEL_ERROR, message) from None
    entry.argtypes, entry.restype = [ctypes.c_void_p], ctypes.c_uint32
    return entry


def call_library(entry: Entry, context: Context, tensors: Sequence[Tensor], addresses: Sequence[int]) -> int:
    def record(tensor: Tensor | None) -> _Tensor:
        if tensor is None:
            return _Tensor(dtype=-1)
        return _Tensor(next(remaining), tensor.nbytes, tensor.dtype.code, tensor.format, tensor.ndim, tensor.shape)

    remaining = iter(addresses)
    inputs, outputs = (
        [tensor for one in group for tensor in ([None] if one is None else members(one))]
        for group in (context.inputs, context.outputs)
    )
    records = (_Tensor * (len(inputs) + len(outputs)))(*map(record, inputs + outputs))
    attrs = (_Attr * len(context.attrs))(*(_attr(name, value) for name, value in context.attrs.items()))
    status = entry(
        ctypes.byref(_Block(context.definition.name.encode(), len(inputs), len(outputs), len(attrs), records, attrs))
    )
    if (address := next(remaining, None)) is not None:
        pairs = zip(context.definition.outputs, context.outputs, strict=True)
        reported = [tensor for output, result in pairs if output.data_dependent for tensor in members(result)]
        for row, tensor in zip(tensors[-1].array_at(address), reported, strict=True):
            final = records[len(inputs) + outputs.index(tensor)]
            row[: final.rank + 1] = [final.rank, *final.dims[: final.rank]]
    return status


def _attr(name: str, value: Any) -> _Attr:
    if isinstance(value, str):
        return _Attr(name.encode(), value.encode())
    numbers = [
        number
        for item in (value if isinstance(value, tuple) else [value])
        for number in (item if isinstance(item, tuple) else [item])
    ]
    integers = (_Int * len(numbers))(*(number if isinstance(number, int) else 0 for number in numbers))
    return _Attr(name.encode(), b"", len(numbers), integers, (ctypes.c_float * len(numbers))(*numbers))
