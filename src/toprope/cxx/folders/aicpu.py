"""The AICPU part of a folder: op_kernel_aicpu, whose operators are defined by OpDef or in JSON."""

from pathlib import Path

from toprope.cxx.aicpu import compile_aicpu_library
from toprope.cxx.api import ge
from toprope.cxx.api.op_def import OPTIONS, Record
from toprope.cxx.folders.layout import Folder, read_json
from toprope.cxx.folders.linking import Options
from toprope.cxx.unmodelled import explain
from toprope.runtime.definitions import AiCpu, snake_case
from toprope.toolchain import CompileError

_PART = "op_kernel_aicpu"
_EIGEN = Path("/usr/include/eigen3")  # CANN ships it for AICPU kernels
_SETTERS = ("Engine", "FunctionName", "FlagPartial", "FlagAsync", "ComputeCost", "KernelSo")


def sources(folder: Folder) -> list[Path]:
    return [path for path in folder.files(_PART) if not path.stem.endswith("_def")]


def listed_definitions(folder: Folder) -> dict[str, Record]:
    """The operators in JSON files, as if C++ had defined them."""
    records = {}
    for path in sorted((folder.path / _PART).glob("*.json")):
        for name, entry in read_json(path).items():
            record = records[name] = Record(name)
            record.part("AICPU").calls["KernelSo"] = (entry.get("opInfo", {}).get("kernelSo"),)
            for key, listed in entry.items():
                if kind := next((kind for kind in ("Input", "Output") if kind.lower() in key), None):
                    types = [ge.TYPE_CODES.get(word.strip()) for word in listed.get("type", "").split(",")]
                    option = OPTIONS.get(key.partition("_")[0].upper(), OPTIONS["REQUIRED"])
                    calls = {"DataTypeList": (types,), "ParamType": (option,), "AutoContiguous": ()}
                    record.part(kind, listed.get("name", key)).calls = calls
    return records


def settings(folder: Folder, record: Record, options: Options) -> AiCpu:
    recorded = record.parts["AICPU"].get("", Record())
    given = {snake_case(name): value for name in _SETTERS if (value := recorded.value(name)) is not None}
    if (kernel_lib := recorded.value("OpKernelLib")) is not None:
        given |= {
            "op_kernel_lib": kernel_lib,
            "user_defined": recorded.value("UserDefined", kernel_lib != "AICPUKernel"),
        }
    dirs = [*options.include_dirs, *folder.host_dirs(), _EIGEN]
    try:
        library = compile_aicpu_library(sources(folder), options.defines, dirs)
    except CompileError as error:
        raise explain(error) from None
    given.setdefault("kernel_so", "libcpu_kernels.so")
    return AiCpu(**given, extra=recorded.extra, library=library)
