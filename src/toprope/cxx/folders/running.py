"""`toprope run` for operator folders: their examples, programs that call them, and their kernel unit tests."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

from toprope.cxx import operators, programs
from toprope.cxx.classes import support_library
from toprope.cxx.folders import unit_tests
from toprope.cxx.folders.layout import Folder, code_of, enclosing, home_of, is_operator, plain
from toprope.cxx.folders.linking import Options, defining, host_unit, link, mentioning
from toprope.cxx.folders.loading import HOST_MODULES, Loaded
from toprope.cxx.headers import include_dir
from toprope.errors import UsageError
from toprope.runtime.definitions import OpDef, snake_case
from toprope.runtime.operators import register
from toprope.toolchain import Unit, cached_tree

_API_MODULES = ("op_types", "op_executor", "op_api", "l0op")
_INCLUDE = re.compile(r'#\s*include\s*["<]([^">]+)')


def run_folders(
    paths: Sequence[Path], arguments: Sequence[str], defines: Sequence[str], include_dirs: Sequence[Path]
) -> int:
    """`paths` are operator folders, and the sources of a program to run in place of the first folder's example."""
    options = Options(tuple(defines), tuple(path.absolute() for path in include_dirs))
    sources = [path for path in paths if not is_operator(path)]
    folders = [Folder.at(path) for path in paths if path not in sources] + [one for one in map(home_of, sources) if one]
    loaded = [Loaded(folder, options) for folder in dict.fromkeys(folders)]
    if any(map(unit_tests.is_among, sources)):
        return unit_tests.run(loaded[0], sources, arguments)
    sources = [file for source in sources for file in programs.files_of(source)] or [_example(folders[0])]
    for one in loaded:
        one.register()
    text = "".join(code_of(source) for source in sources if source.suffix in programs.SUFFIXES)
    homes = _api_homes(loaded, text)
    for folder in _other_operators(loaded, homes, text):
        loaded.append(Loaded(folder, options))
        loaded[-1].register()
    headers = [*options.include_dirs, *_api_headers(loaded, homes)]
    return programs.run_program(sources, arguments, defines, headers, link=_api_library(loaded, homes, text, headers))


def _example(folder: Folder) -> Path:
    """The aclnn example whose name is nearest to the folder's."""
    found = mentioning(folder.files("examples"), r"\bmain\s*\(")
    found = mentioning(found, "aclnn") or found
    if not found:
        raise UsageError(
            f"{folder.path} has no example. Add a source with a main to the command, or use `toprope test`"
        )
    usual = plain(f"test_aclnn_{folder.path.name}")
    chosen, *others = sorted(found, key=lambda path: -SequenceMatcher(None, plain(path.stem), usual).ratio())
    if others:
        names = ", ".join(str(path.relative_to(folder.path)) for path in others)
        print(f"toprope: running {chosen.name}. To run another example, give its path: {names}", file=sys.stderr)
    return chosen


def _api_homes(loaded: Sequence[Loaded], program: str) -> list[Folder]:
    """The folders whose op_api code the program may need: its own, their dependencies, and any that are included."""
    homes = [folder for one in loaded for folder in (one.folder, *one.folder.dependencies)]
    generated = {plain(f"aclnn_{name}") for one in loaded if one.folder.has_generated_aclnn for name in one.definitions}
    root = homes[0].root
    for stem in (Path(path).stem for path in _INCLUDE.findall(program)):
        is_known = plain(stem) in generated or any(path.stem == stem for home in homes for path in home.api_sources())
        if stem.startswith("aclnn_") and not is_known:
            others = (
                one for one in homes[0].neighbours() if any((path / f"{stem}.cpp").is_file() for path in one.api_dirs())
            )
            for home in islice(others, 1):
                homes += [home, *home.dependencies]
    for home in homes:
        for source in home.api_sources():
            included = (
                base / path for path in _INCLUDE.findall(code_of(source)) for base in (source.parent, root) if base
            )
            found = (enclosing(path) for path in included if "op_api" in path.parts and path.is_file())
            homes += [other for other in dict.fromkeys(found) if other and other not in homes]
    return list(dict.fromkeys(homes))


def _other_operators(loaded: Sequence[Loaded], homes: Sequence[Folder], program: str) -> list[Folder]:
    """The neighbours whose generated aclnn headers the program includes."""
    known = [path.stem for home in homes for folder in home.api_dirs() for path in folder.glob("aclnn_*.h")]
    known += [f"aclnn_{name}" for one in loaded for name in (one.folder.path.name, *one.definitions)]
    stems = (Path(path).stem for path in _INCLUDE.findall(program))
    wanted = (stem for stem in stems if stem.startswith("aclnn_") and plain(stem) not in map(plain, known))
    found = (homes[0].neighbour(stem.removeprefix("aclnn_")) for stem in wanted)
    return [folder for folder in dict.fromkeys(found) if folder and folder.has_generated_aclnn]


def _api_headers(loaded: Sequence[Loaded], homes: Sequence[Folder]) -> list[Path]:
    """Hand-written aclnn headers as CANN installs them, and CANN's spellings of the generated ones."""
    files = {}
    for one in loaded:
        for definition in one.definitions.values():
            names = {snake_case(definition.name), *[one.folder.path.name] * (len(one.definitions) == 1)}
            for name in names:
                files[f"aclnn_{name}.h"] = files[f"aclnnop/aclnn_{name}.h"] = _generated_header(definition)
                if one.folder.has_inner_aclnn:
                    files[f"aclnnInner_{name}.h"] = _generated_header(_inner(definition))
    for home in reversed(homes):
        for path in (path for folder in home.api_dirs() for path in folder.glob("aclnn*.h")):
            files[path.name] = files[f"aclnnop/{path.name}"] = f'#include "{path}"\n'
    if root := homes[0].root:
        shared = [root / "common/inc/op_api", root / "common/inc"]
        for path in (path for folder in shared + homes[0].declaration_dirs() for path in folder.glob("aclnn_util.h")):
            files[path.name] = files[f"aclnnop/{path.name}"] = f'#include "{path}"\n'
        return [cached_tree(files), *shared]
    return [cached_tree(files)]


def _inner(definition: OpDef) -> OpDef:
    """aclnnInnerXxx, the generated call that a hand-written aclnnXxx wraps."""
    return register(replace(definition, name=f"Inner{definition.name}")).definition


def _generated_header(definition: OpDef) -> str:
    return f'#include "toprope/operators/{snake_case(definition.name)}.h"\n'


def _api_library(
    loaded: Sequence[Loaded], homes: Sequence[Folder], program: str, headers: Sequence[Path]
) -> list[Path]:
    """The op_api code that the program calls. Only the sources that it needs are built."""
    generated = [*headers, operators.include_dir()]
    spare = {
        source: host_unit(home, source, loaded[0].options, "op_api_prelude.h", *generated)
        for home in homes
        for source in home.api_sources()
    }
    units: list[Unit] = []
    for name in sorted(set(re.findall(r"\b(aclnn\w+)\s*\(", program))):
        if not defining((unit.path for unit in units), name):
            units += map(spare.pop, defining(spare, name))
    exported = [
        _inner(definition) if one.folder.has_inner_aclnn else definition
        for one in loaded
        if one.folder.has_generated_aclnn and one.folder.api_dirs()
        for definition in one.definitions.values()
    ]
    if exported:  # for code that declares the generated functions itself
        text = '#define TOPROPE_API extern "C" __attribute__((weak))\n' + "".join(map(_generated_header, exported))
        prelude = '#include "toprope/aclnn.h"\n'
        units.append(Unit(include_dir() / "exports.cpp", prelude + text, (), [*generated, include_dir()], ["-g1"]))
    if not units:
        return []
    support = [support_library(*HOST_MODULES), support_library(*_API_MODULES)]
    return [link(units, spare, support, preferred=[path for one in loaded for path in one.folder.api_sources()])]
