"""Picks the build of a folder's kernel that one call needs: its dtypes, its tiling key and its tiling structs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from toprope.cxx import kernels
from toprope.cxx.api import ge
from toprope.cxx.api.op_def import Registry
from toprope.cxx.api.tiling_keys import KERNEL_TYPES, Template
from toprope.cxx.folders.conditions import for_device
from toprope.cxx.folders.layout import Folder, KernelSettings, code_of, plain
from toprope.cxx.folders.linking import Options
from toprope.dtypes import DT_NAMES
from toprope.errors import UnsupportedError
from toprope.runtime.definitions import Context, Tiling, members
from toprope.runtime.inference import Matcher
from toprope.runtime.status import Status, refusal
from toprope.runtime.tensors import Format
from toprope.toolchain import cached_tree

_ENTRY = re.compile(r"(template\s*<[^;{}()]*>\s*)?(?:\w+\s+)*__global__[^;{}]*?\bvoid\s+(\w+)\s*\([^;{}]*\{")
_CODES = ge.TYPE_CODES | {f"FORMAT_{layout.name}": layout.value for layout in Format}
CODE_MACROS = "".join(f"#define {name} {code}\n" for name, code in _CODES.items())


def kernel_dirs(folder: Folder) -> list[Path]:
    """Where a kernel looks for headers.

    CANN's build copies each op_kernel folder into one place, under the operator's name, beside the repository's
    common headers as `inc`. A tree of headers that include the real ones makes `../other_op/x.h` work here too.
    """
    homes = {"inc": folder.root / "common/inc/op_kernel"} if folder.root else {}
    reached = [folder]
    for one in reached:
        homes[one.path.name] = one.part("op_kernel")
        text = "".join(map(code_of, one.files("op_kernel", headers=True)))
        names = set(re.findall(r'#\s*include\s*"(?:\.\./)+(\w+)/', text)) - homes.keys()
        reached += [other for other in map(one.neighbour, sorted(names)) if other and other not in reached]
    files = {
        f"{name}/{path.relative_to(home)}": f'#include "{path}"\n'
        for name, home in homes.items()
        for path in home.rglob("*")
        if path.is_file()
    }
    tree = cached_tree(files | {".here/a/b/.keep": ""})
    return [folder.part("op_kernel"), tree / ".here", tree / ".here/a", tree / ".here/a/b", tree]


def tiling_structs(folder: Folder, registry: Registry, operator: str, key: int | None = None) -> str:
    """The kernel's form of the structs that host macros declare for `operator`."""
    in_kernel = re.findall(r"\bREGISTER_TILING_DEFAULT\s*\(\s*(\w+)", folder.kernel_code())
    own = {name: kind for name, kind in registry.tilings.items() if re.fullmatch(rf"{operator}(_\d+)?", name)}
    own = {name: kind for name, kind in own.items() if kind not in in_kernel}

    def declarations(kind: str) -> Iterator[str]:
        fields = registry.structs.get(kind, {})
        for inner, _ in fields.values():
            yield from declarations(inner) if inner in registry.structs else ()
        members = "".join(
            f"{'alignas(8) ' * inner[0].isupper()}{inner} {name}{f'[{count}]' * bool(count)} = {{}}; "
            for name, (inner, count) in fields.items()
        )
        yield f"struct alignas(8) {kind} {{ {members}}};\n"

    text = "".join(dict.fromkeys(line for kind in own.values() for line in declarations(kind)))
    chosen = own.get(f"{operator}_{key}") or own.get(operator)
    return f'#include "kernel_tiling/kernel_tiling.h"\n{text}' + f"using TopropeTiling = {chosen};\n" * bool(chosen)


def branch_keys(code: str) -> set[int]:
    """The tiling keys that a kernel tests for; none unless each is a plain number, or a macro for one."""
    macros = re.findall(r"#\s*define\s+(\w+)[ \t]+(\S+)", code)
    tested = re.findall(r"\bTILING_KEY_IS\s*\(\s*([^()]*?)\s*[()]", code)
    words = [value for word in tested for value in [value for name, value in macros if name == word] or [word]]
    numbers = [re.fullmatch(r"\(?(0|[1-9]\d*)[uUlL]*\)?", word) for word in words]
    if None in numbers or re.search(r"\bTILING_KEY_(VAR|LIST)\b", code):
        return set()
    return {int(number[1]) for number in numbers if number}


@dataclass(frozen=True)
class Entry:
    path: Path
    name: str
    is_template: bool


def find_entry(folder: Folder, operator: str, settings: KernelSettings, hints: dict[str, str]) -> Entry | None:
    """`hints` are the ExtendCfgInfo of the definition, which can name the file and the function."""
    stems = [plain(hints.get("opFile.value", operator)), plain(operator)]
    names = {plain(hints.get("opInterface.value", operator)), plain(operator)}
    sources = [settings.source] if settings.source and settings.source.is_file() else folder.files("op_kernel")
    for path in sorted(sources, key=lambda path: (plain(path.stem) not in stems, len(path.parts))):
        found = [Entry(path, name, bool(template)) for template, name in _ENTRY.findall(for_device(code_of(path)))]
        is_named = path == settings.source or plain(path.stem) in stems
        found = [one for one in found if plain(one.name) in names] or (found if is_named else [])
        if found:
            return found[0]
    # A header or a macro may hold the function, which then has CANN's default name.
    named = (path for path in sources if plain(path.stem) in stems)
    return next((Entry(path, hints.get("opInterface.value", path.stem), False) for path in named), None)


@dataclass(eq=False)
class Variants:
    """An OpDef's `kernel`. Each variant is built when it is first launched."""

    folder: Folder
    operator: str
    entry: Entry | None
    settings: KernelSettings
    registry: Registry
    options: Options
    _built: dict[tuple[Any, ...], kernels.Kernel] = field(default_factory=dict)

    def __call__(self, context: Context, tiling: Tiling) -> "_WithShapes":
        key = tiling.key, tiling.batch_mode, tuple(_type_defines(context))
        if key not in self._built:
            self._built[key] = self._load(*key)
        return _WithShapes(self._built[key], context)

    @cached_property
    def _include_dirs(self) -> list[Path]:
        return [*self.options.include_dirs, *kernel_dirs(self.folder)]

    @property
    def _template(self) -> Template | None:
        templates = self.registry.templates
        return templates.get(self.operator) or next(iter(templates.values()), None)

    def _load(self, key: int, batch_mode: bool, type_defines: Sequence[str]) -> kernels.Kernel:
        if self.entry is None:
            raise UnsupportedError(f"{self.folder.path} has no Ascend C kernel of {self.operator} for this chip")
        name, preamble = self.entry.name, CODE_MACROS + tiling_structs(self.folder, self.registry, self.operator, key)
        keys = branch_keys(self.folder.kernel_code() + for_device(code_of(self.entry.path)))
        if keys and key not in keys and not self.entry.is_template:
            message = f"the tiling key is {key}, and kernel {name} has branches only for {sorted(keys)}"
            raise refusal(Status.FIND_KERNEL_ERROR, message, kind="tiling-mismatch")
        if self.entry.is_template:
            if self._template is None:
                message = f"kernel {name} is a template, but no ASCENDC_TPL_ARGS_DECL declares its arguments"
                raise refusal(Status.FIND_KERNEL_ERROR, message, kind="tiling-mismatch")
            arguments, macros = _instantiate(self._template, key)
            name, preamble = f"{name}<{arguments}>", preamble + macros
        return kernels.load_kernel(
            self.entry.path,
            name,
            defines=[*type_defines, f"TILING_KEY_VAR={key}UL", *self.settings.defines, *self.options.defines],
            include_dirs=self._include_dirs,
            preamble=preamble,
            auto_sync=self.settings.auto_sync,
            batch_mode=batch_mode,
        )


@dataclass(frozen=True)
class _WithShapes:
    """Tensor lists carry their members' shapes to the kernel."""

    kernel: kernels.Kernel
    context: Context

    def prepare(self, cores: int, *arguments: Any) -> kernels.Prepared:
        shaped = list(arguments)
        for index, tensors in enumerate(self.context.inputs + self.context.outputs):
            if isinstance(tensors, tuple):
                shaped[index] = tuple(map(kernels.Shaped, shaped[index], (tensor.shape for tensor in tensors)))
        return self.kernel.prepare(cores, *shaped)


def _type_defines(context: Context) -> Iterator[str]:
    """An absent parameter has the dtype and format of the first combination that fits the others."""
    matcher = Matcher(context.definition)
    pairs = list(zip(context.definition.parameters, context.inputs + context.outputs, strict=True))
    for parameter, argument in pairs:
        for tensor in members(argument)[:1]:
            matcher.take(parameter, tensor)
    for parameter, argument in pairs:
        name, layout = parameter.name.upper(), next(iter(matcher.formats(parameter)), Format.ND)
        for dtype in ([tensor.dtype for tensor in members(argument)] or matcher.dtypes(parameter))[:1]:
            yield f"DTYPE_{name}={dtype.cxx}"
            yield f"ORIG_DTYPE_{name}={DT_NAMES[dtype]}"
        yield f"FORMAT_{name}=FORMAT_{layout.name}"


def _instantiate(template: Template, key: int) -> tuple[str, str]:
    """The kernel's template arguments, and macros for what its selection says."""
    values, macros = template.decode(key), ""
    for choice in template.selection(values):
        if choice.kind == "KERNEL_TYPE":
            kind = KERNEL_TYPES[values.get(choice.name, choice.values[0])]
            macros += (
                f"#define __global__ __attribute__((toprope_global)) KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_{kind})\n"
            )
        elif choice.kind == "STRUCT":
            macros += (
                f"#define GET_TILING_DATA(name, tiling) GET_TILING_DATA_WITH_STRUCT({choice.name}, name, tiling)\n"
            )
        elif choice.kind == "DETERMINISTIC" and choice.values == [1]:
            macros += "#define DETERMINISTIC_MODE 1\n"
    arguments = (
        ge.dtype_of(values[one.name]).cxx if one.kind == "DATATYPE" else str(values[one.name])
        for one in template.parameters
    )
    return ", ".join(arguments), macros
