"""Builds the library of AICPU operators, and installs it in a package as CANN lays one out."""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from toprope.dtypes import DTYPES, DType
from toprope.errors import UsageError
from toprope.runtime import plan_cache
from toprope.runtime.aicpu_library import CONFIG_FILE, LIBRARY_FOLDER, read_config
from toprope.runtime.operators import Operator
from toprope.runtime.tensors import Format
from toprope.toolchain import Unit, build_library, cached_tree

_ALIASES = (
    "cpu_kernel.h cpu_context.h cpu_tensor.h cpu_tensor_shape.h cpu_attr_value.h cpu_types.h cpu_kernel_utils.h "
    "log.h status.h utils/log.h utils/status.h"
)
_UTILITIES = """#pragma once
#include <toprope/cpu_kernel.h>
namespace aicpu {
constexpr uint32_t kFirstInputIndex = 0, kSecondInputIndex = 1, kThirdInputIndex = 2, kFourthInputIndex = 3;
constexpr uint32_t kFirstOutputIndex = 0, kSecondOutputIndex = 1, kResvCpuNum = 2;
inline uint32_t NormalCheck(const CpuKernelContext& context, uint32_t inputs, uint32_t outputs)
{
    bool is_short = context.GetInputsSize() < inputs || context.GetOutputsSize() < outputs;
    return is_short ? KERNEL_STATUS_PARAM_INVALID : KERNEL_STATUS_OK;
}
}
"""
_TYPES_WITHOUT_ARRAYS = "DT_STRING = 13, DT_COMPLEX64 = 16, DT_COMPLEX128 = 17, DT_UNDEFINED = 28"


def _constant(dtype: DType) -> str:
    return "DT_" + {"float32": "FLOAT", "float64": "DOUBLE"}.get(dtype.name, dtype.name.upper())


def _types() -> str:
    def choice(answers: Iterable[object], otherwise: object) -> str:
        cases = "".join(f"type == {_constant(one)} ? {answer} : " for one, answer in zip(DTYPES, answers, strict=True))
        return f"(DataType type) {{ return {cases}{otherwise}; }}"

    return f"""#pragma once
#include <string>
namespace aicpu {{
enum DataType {{ {"".join(f"{_constant(dtype)} = {dtype.code}, " for dtype in DTYPES)}{_TYPES_WITHOUT_ARRAYS} }};
enum Format {{ {", ".join(f"FORMAT_{layout.name} = {layout.value}" for layout in Format)} }};
inline std::string DTypeStr{choice((json.dumps(_constant(dtype)) for dtype in DTYPES), '"DT_UNDEFINED"')}
inline int GetSizeByDataType{choice((dtype.size for dtype in DTYPES), -1)}
}}
"""


def aicpu_include_dir() -> Path:
    """The headers of AICPU kernels. They have a folder of their own, as names such as log.h are not theirs alone."""
    written = Path(__file__).with_name("include") / "toprope/cpu_kernel.h"
    return cached_tree(
        dict.fromkeys(_ALIASES.split(), "#include <toprope/cpu_kernel.h>\n")
        | {"toprope/cpu_kernel.h": written.read_text(encoding="utf-8"), "toprope/cpu_types.h": _types()}
        | {"utils/kernel_util.h": _UTILITIES, "kernel_util.h": "#include <utils/kernel_util.h>\n"}
    )


def compile_aicpu_library(
    sources: Iterable[str | Path], defines: Sequence[str], include_dirs: Iterable[str | Path]
) -> Path:
    folders = [*map(Path, include_dirs), aicpu_include_dir()]
    return build_library(
        [Unit(Path(path), defines=defines, include_dirs=folders, flags=["-O2", "-g"]) for path in sources]
    )


def build_aicpu_library(
    operators: Operator | Sequence[Operator],
    sources: Iterable[str | Path] | str | Path,
    package: str | Path,
    *,
    defines: Sequence[str] = (),
    include_dirs: Iterable[str | Path] = (),
) -> Path:
    """Compile the `kernel_so` of these operators into `package`, a folder to list in ASCEND_CUSTOM_OPP_PATH."""
    definitions = [one.definition for one in ([operators] if isinstance(operators, Operator) else operators)]
    settings = {one.name: one.aicpu for one in definitions if one.aicpu and one.aicpu.kernel_so}
    names = {str(one.kernel_so) for one in settings.values()}
    if len(settings) != len(definitions) or len(names) != 1:
        raise UsageError("the operators of one library must all name the same kernel_so")
    built = compile_aicpu_library([sources] if isinstance(sources, str | Path) else sources, defines, include_dirs)
    package = Path(package)
    library, config = package / LIBRARY_FOLDER / names.pop(), package / CONFIG_FILE
    listed = read_config(package)
    for name, one in settings.items():
        listed[name] = {"opInfo": {key.removeprefix("opInfo."): value for key, value in one.info.items()}}
    try:
        for path in (library, config):
            path.parent.mkdir(parents=True, exist_ok=True)
        # Writing over a library that is loaded would crash the process; renaming over it does not.
        os.replace(shutil.copy(built, library.with_suffix(f".{os.getpid()}")), library)
        config.write_text(json.dumps(listed, indent=2), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write to {package}: {error.strerror}") from None
    plan_cache.reset()  # plans hold the entry of the previous build
    return library
