"""Run, check and profile Ascend operators on any CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toprope.cxx.aicpu import build_aicpu_library as build_aicpu_library
    from toprope.cxx.folders.loading import load_operator as load_operator
    from toprope.errors import AclError as AclError
    from toprope.errors import KernelError as KernelError
    from toprope.errors import UnsupportedError as UnsupportedError
    from toprope.findings import Finding as Finding
    from toprope.report.profile import profile as profile
    from toprope.runtime.builder import Builder as Builder
    from toprope.runtime.definitions import AiCpu as AiCpu
    from toprope.runtime.definitions import Attr as Attr
    from toprope.runtime.definitions import Context as Context
    from toprope.runtime.definitions import Input as Input
    from toprope.runtime.definitions import OpDef as OpDef
    from toprope.runtime.definitions import Output as Output
    from toprope.runtime.definitions import Tiling as Tiling
    from toprope.runtime.executor import Executor as Executor
    from toprope.runtime.operators import Operator as Operator
    from toprope.runtime.operators import find_operator as find_operator
    from toprope.runtime.operators import register as register
    from toprope.runtime.streams import Event as Event
    from toprope.runtime.streams import Stream as Stream
    from toprope.runtime.streams import synchronize as synchronize
    from toprope.runtime.tensors import Format as Format
    from toprope.runtime.tensors import Scalar as Scalar
    from toprope.runtime.tensors import Tensor as Tensor
    from toprope.runtime.tensors import as_tensor as as_tensor
    from toprope.runtime.tensors import empty as empty
    from toprope.runtime.tensors import to_device as to_device
    from toprope.sessions import session as session
    from toprope.testing.sweeps import sweep as sweep
    from toprope.testing.tuning import tune as tune

# Names load on first use, so that `toprope --help` does not pay for NumPy and LLVM.
_HOMES = {
    "AclError": "errors",
    "KernelError": "errors",
    "UnsupportedError": "errors",
    "Finding": "findings",
    "session": "sessions",
    "profile": "report.profile",
    "sweep": "testing.sweeps",
    "tune": "testing.tuning",
    "build_aicpu_library": "cxx.aicpu",
    "load_operator": "cxx.folders.loading",
    "Builder": "runtime.builder",
    **dict.fromkeys(["AiCpu", "Attr", "Context", "Input", "OpDef", "Output", "Tiling"], "runtime.definitions"),
    "Executor": "runtime.executor",
    **dict.fromkeys(["Operator", "find_operator", "register"], "runtime.operators"),
    **dict.fromkeys(["Event", "Stream", "synchronize"], "runtime.streams"),
    **dict.fromkeys(["Format", "Scalar", "Tensor", "as_tensor", "empty", "to_device"], "runtime.tensors"),
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("asc", "ops"):
        return import_module(f"toprope.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'toprope' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"toprope.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "asc", "ops"]
