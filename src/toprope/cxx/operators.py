"""The aclnnXxx functions of each registered operator, generated from its definition."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from toprope.cxx.api import aclnn
from toprope.cxx.host_calls import HostHeader, required
from toprope.dtypes import bool_
from toprope.runtime.definitions import Attr, Input, OpDef, Parameter, snake_case
from toprope.runtime.executor import Executor
from toprope.runtime.operators import Operator, find_operator, registered
from toprope.toolchain import cached_tree

_ATTRIBUTES: dict[Any, str] = {
    bool: "bool",
    int: "int64_t",
    float: "double",
    str: "const char*",
    list[bool]: "const aclBoolArray*",
    list[int]: "const aclIntArray*",
    list[float]: "const aclFloatArray*",
}


def include_dir() -> Path:
    """A folder with aclnn_<name>.h for each operator."""
    files = {}
    for operator in registered():
        text, name = _header(operator).render(), snake_case(operator.definition.name)
        for suffix in ["", *(f"_v{version}" for version in _versions(operator.definition)[1:])]:
            files[f"aclnn_{name}{suffix}.h"] = f'#include "toprope/operators/{name}.h"\n'
            files[f"aclnnop/aclnn_{name}{suffix}.h"] = files[f"aclnn_{name}{suffix}.h"]
        files[f"toprope/operators/{name}.h"] = text
    return cached_tree(files)


def __getattr__(name: str) -> HostHeader:
    """How the bridge finds the header that a call came from."""
    if not name.startswith("aclnn"):
        raise AttributeError(name)
    return _header(find_operator(name))


def _versions(definition: OpDef) -> list[int]:
    return sorted({0, *(one.version for one in definition.inputs), *(one.version for one in definition.attrs)})


def _header(operator: Operator) -> HostHeader:
    definition = operator.definition
    header = HostHeader(f"operators.aclnn{definition.name}", '#include "toprope/aclnn.h"')
    if any(attr.type not in _ATTRIBUTES for attr in definition.attrs):
        header.text(f"#error {definition.name} has a list of lists as an attribute, so it has no aclnn form")
        return header
    for version in _versions(definition):
        versioned = Operator(definition, version, operator.tuning) if _versions(definition) != [0] else operator
        name = f"aclnn{definition.name}" + (f"V{version}" if version else "")
        declared = [*versioned.signature.visible, *versioned.signature.pure_outputs]
        forms: dict[str, Callable[[Any], str]] = {"": _c_type}
        if any(one.value_depend for one in definition.inputs):
            forms["Tensor"] = partial(_c_type, tensors=True)
        for infix, c_type in forms.items():
            parameters = "".join(f"{c_type(one)} {one.name}_{index}, " for index, one in enumerate(declared))
            results = "out uint64_t* workspaceSize, out aclOpExecutor** executor"
            header.function(
                f"aclnnStatus {name}{infix}GetWorkspaceSize({parameters}{results})", partial(_prepare, versioned)
            )
        header.function(
            f"aclnnStatus {name}(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream)",
            aclnn.run,
        )
    return header


def _c_type(one: Parameter | Attr, *, tensors: bool = False) -> str:
    if isinstance(one, Attr):
        return _ATTRIBUTES[one.type]
    if isinstance(one, Input) and one.value_depend and not (tensors or one.scalar or one.is_list):
        dtype = next(iter(one.dtypes_in(0)), None)
        return _ATTRIBUTES[list[bool] if dtype is bool_ else list[float] if dtype and dtype.is_float() else list[int]]
    return f"const acl{'Scalar' if isinstance(one, Input) and one.scalar else 'Tensor'}{'List' * one.is_list}*"


def _prepare(operator: Operator, /, **arguments: Any) -> tuple[int, Executor]:
    values, signature = list(arguments.values()), operator.signature
    inputs, outputs = values[: len(signature.visible)], values[len(signature.visible) :]
    for output, value in zip(signature.pure_outputs, outputs, strict=True):
        if not output.optional:
            required(value, f"{operator.definition.name}: {output.name}")
    executor = operator.prepare(*inputs, out=outputs[0] if len(outputs) == 1 else outputs or None)
    return executor.workspace_size, executor
