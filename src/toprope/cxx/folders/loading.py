"""Builds and loads the host code of a folder, and makes operators of what it registers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from toprope import sessions
from toprope.chips import CHIPS
from toprope.cxx import bridge
from toprope.cxx.api.op_def import DATA_DEPENDENCIES, Record, Registry, registering
from toprope.cxx.classes import support_library
from toprope.cxx.folders import aicpu
from toprope.cxx.folders.definitions import HostFunctions, attributes, parameters
from toprope.cxx.folders.kernels import Variants, find_entry
from toprope.cxx.folders.layout import Folder, code_of, plain
from toprope.cxx.folders.linking import Options, host_unit, link, mentioning
from toprope.errors import UnsupportedError, UsageError
from toprope.runtime.definitions import OpDef
from toprope.runtime.operators import Operator, register, registered
from toprope.toolchain import Unit

HOST_MODULES = ("ge", "logs", "contexts", "op_def", "tiling_keys", "op_host")
_FAMILIES = {chip.family for chip in CHIPS.values()}
_STAGES = {"Tiling": "IMPL_OP(?:_OPTILING)?", "InferShape": "IMPL_OP(?:_INFERSHAPE)?"}
_in_use: dict[Folder, "Loaded"] = {}


def load_operator(
    folder: str | PathLike[str],
    name: str | None = None,
    *,
    defines: Sequence[str] = (),
    include_dirs: Sequence[str | PathLike[str]] = (),
) -> Operator:
    """Build an operator folder, register its operators, and return the only one, or the one called `name`.

    Kernels are built later, for the dtypes and the tiling key of each call.
    """
    loaded = Loaded(Folder.at(folder), Options(tuple(defines), tuple(Path(one).absolute() for one in include_dirs)))
    operators = {plain(operator.definition.name): operator for operator in loaded.register()}
    if name is None and len(operators) == 1:
        return next(iter(operators.values()))
    if (operator := operators.get(plain(name or loaded.folder.path.name))) is None:
        problem = f"has no operator {name}" if name else "has several operators"
        raise UsageError(f"{folder} {problem}; name one of {', '.join(one.__name__ for one in operators.values())}")
    return operator


def find_definition(name: str, *, on_aicpu: bool = False) -> OpDef:
    """The operator that op_api code launches: that of a loaded folder, of a folder near one, or a registered one."""

    def candidates() -> Iterator[Loaded]:
        yield from (users := list(reversed(_in_use.values())))
        for user in users:
            if (folder := user.folder.neighbour(name)) and folder.files("op_kernel_aicpu" if on_aicpu else "op_kernel"):
                yield _in_use.setdefault(folder, Loaded(folder, user.options))

    for loaded in candidates():
        if name in loaded.records and (found := loaded.on_aicpu(name) if on_aicpu else loaded.definitions.get(name)):
            return found
    for operator in registered():
        if operator.definition.name == name and (operator.definition.aicpu if on_aicpu else operator.definition.kernel):
            return operator.definition
    engine = "the AICPU" if on_aicpu else "this chip"
    raise UnsupportedError(f"op_api code launches {name}, but no folder has a kernel of it for {engine}")


@cache
def _registry_of(library: Path) -> Registry:
    """A library registers only the first time that it is loaded."""
    with registering() as registry:
        bridge.load(library)
    return registry


@dataclass(eq=False)
class Loaded:
    folder: Folder
    options: Options

    @cached_property
    def registry(self) -> Registry:
        folder = self.folder
        sources = folder.host_sources()
        spare = {
            path: self._unit(other, path)
            for other in folder.dependencies
            for path in other.host_sources()
            if not path.stem.endswith("_def")
        }
        units = [self._unit(folder, path) for path in sources]
        units += self._borrowed(sources, spare)
        # CANN builds all that lies directly in op_host, and tiling for our chips may ask a newer chip's class first.
        beside = [path for path in folder.host_sources(any_chip=True) if path.parent == folder.part("op_host")]
        unused = [path for path in beside if all(path != unit.path for unit in units)] + folder.shared_sources()
        doubtful = {path: self._unit(folder, path) for path in unused}
        return _registry_of(link(units, spare | doubtful, [support_library(*HOST_MODULES)], doubtful=doubtful))

    def _unit(self, folder: Folder, path: Path) -> Unit:
        return host_unit(folder, path, self.options, "op_host_prelude.h")

    def _borrowed(self, sources: list[Path], spare: dict[Path, Unit]) -> Iterator[Unit]:
        """Other sources that register something of this folder's operators, which its own do not."""
        own = "".join(map(code_of, sources))
        # A newer chip's file may hold the registration for all chips.
        others = self.folder.host_sources(any_chip=True) if any(family in own for family in _FAMILIES) else []
        newer = {path: self._unit(self.folder, path) for path in others if path not in sources}
        for name in re.findall(r"\bOP_ADD\s*\(\s*(\w+)", own):
            for stage, macro in _STAGES.items():
                pattern = rf"\b{macro}\s*\(\s*{name}\s*\)"
                if not re.search(rf"{pattern}|\bSet{stage}\s*\(", own):
                    for candidates in (spare, newer):
                        yield from map(candidates.pop, mentioning(candidates, pattern))
            yield from map(spare.pop, mentioning(spare, rf"\bREGISTER_\w+\s*\(\s*\"?{name}(?:_\d+)?\"?\s*,"))
        if not re.search(r"GET_TPL_TILING_KEY|ASCENDC_TPL_SEL_PARAM", own):  # then it may not include the declaration
            for path in mentioning(self.folder.files("op_kernel", headers=True), "ASCENDC_TPL_ARGS_DECL"):
                yield self._unit(self.folder, path)

    def register(self) -> list[Operator]:
        if not self.definitions:
            raise UsageError(f"{self.folder.path} defines no operator: no source in op_host has OP_ADD")
        _in_use[self.folder] = self
        return list(map(register, self.definitions.values()))

    @cached_property
    def records(self) -> dict[str, Record]:
        return aicpu.listed_definitions(self.folder) | self.registry.definitions

    @cached_property
    def definitions(self) -> dict[str, OpDef]:
        """On the AI Core for operators that are configured for it, and otherwise on the AICPU."""
        found = {name: self._on_ai_core(record) or self.on_aicpu(name) for name, record in self.records.items()}
        if found and not any(found.values()):
            raise UnsupportedError(f"{', '.join(found)} is defined only for chips that are not modelled")
        return {name: definition for name, definition in found.items() if definition}

    def _functions(self, record: Record) -> HostFunctions:
        calls = {
            name.removeprefix("Set"): call
            for one in (record, record.part("AICore"))
            for name, call in one.calls.items()
        }
        return HostFunctions(Record(calls=self.registry.functions.get(record.name, Record()).calls | calls))

    def _on_ai_core(self, record: Record) -> OpDef | None:
        core = record.part("AICore")
        added = {family: config for name, family, config in self.registry.configs if name == record.name}
        chips = {
            family: self._configured(record, family, config)
            for family, config in (core.parts["configs"] | added).items()
            if family in _FAMILIES
        }
        if not chips:
            return None
        functions = self._functions(record)
        return OpDef(
            record.name,
            attrs=attributes(record),
            **chips.get(sessions.current.options.chip.family) or next(iter(chips.values())),
            **functions.fields(),
            tiling=functions.tiling,
            chips=chips,
            strict_formats=bool(record.value("FormatMatchMode")),
            launches_empty=bool(core.value("LaunchWithZeroEleOutputTensors")),
        )

    def _configured(self, record: Record, family: str, config: Record) -> dict[str, Any]:
        settings = self.folder.kernel_settings(record.name, family)
        entry = find_entry(self.folder, record.name, settings, config.extra)
        kernel = Variants(self.folder, record.name, entry, settings, self.registry, self.options)
        fields = parameters(record, config)
        if not self.folder.has_generated_aclnn:  # op_api code would pass these as host tensors
            registered = self._functions(record).registered
            read = {index for setter in DATA_DEPENDENCIES for index in registered.value(setter, ())}
            fields["inputs"] = [
                replace(one, value_depend=one.value_depend or index in read)
                for index, one in enumerate(fields["inputs"])
            ]
        return fields | {"kernel": kernel}

    def on_aicpu(self, name: str) -> OpDef | None:
        record = aicpu.listed_definitions(self.folder).get(name) or self.records.get(name)
        if record is None or not aicpu.sources(self.folder):
            return None
        fields = parameters(record, Record())
        if not record.parts["AICPU"]:  # the dtypes are the AI Core's, and the AICPU is there for the others
            fields = {
                side: [replace(one, dtypes=(), any_dtype=()) for one in listed] for side, listed in fields.items()
            }
        return OpDef(
            name,
            attrs=attributes(record),
            **fields,
            **self._functions(record).fields(),
            aicpu=aicpu.settings(self.folder, record, self.options),
        )
