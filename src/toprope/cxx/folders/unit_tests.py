"""Builds and runs a folder's kernel unit tests, with the system's GoogleTest."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from toprope import sessions
from toprope.cxx import building, programs
from toprope.cxx.folders.kernels import CODE_MACROS, find_entry, kernel_dirs, tiling_structs
from toprope.cxx.folders.layout import Folder, cmake_calls, code_of
from toprope.cxx.folders.linking import link, mentioning
from toprope.cxx.folders.loading import Loaded
from toprope.dtypes import float32
from toprope.errors import UsageError
from toprope.toolchain import Unit, cached_tree

_PLACE = Path("tests/ut/op_kernel")
_MACROS = ("__CCE_KT_TEST__", "ASCENDC_CPU_DEBUG", "KERNELUT")
_MAIN = """#include <gtest/gtest.h>
int main(int count, char** words) { return testing::InitGoogleTest(&count, words), RUN_ALL_TESTS(); }
"""


def is_among(path: Path) -> bool:
    """Whether `path` is a kernel unit test, or a folder that leads to them."""
    place = path.resolve().as_posix()
    return bool(re.search(rf"/{_PLACE}(/|$)", place)) or (place.endswith(("/tests", "/tests/ut")) and path.is_dir())


def run(loaded: Loaded, paths: Sequence[Path], arguments: Sequence[str]) -> int:
    folder, chip = loaded.folder, sessions.current.options.chip
    tests = [path.resolve() for path in paths if path.is_file()] or [
        path for path in folder.files(str(_PLACE)) if path.name.startswith("test_")
    ]
    if not tests:
        raise UsageError(f"{folder.path / _PLACE} holds no test_*.cpp for this chip")
    operator = next(iter(loaded.records), folder.path.name)
    settings = folder.kernel_settings(operator, chip.family)
    entry = find_entry(folder, operator, settings, {})
    includes_kernel = any(re.search(r'#\s*include\s*"[^"]*\.cpp"', code_of(path)) for path in tests)
    sources = [*tests, *([entry.path] if entry and not includes_kernel else [])]

    own_tiling = folder.path / _PLACE / f"{folder.path.name}_tiling_def.h"
    tiling = f'#include "{own_tiling}"' if own_tiling.is_file() else tiling_structs(folder, loaded.registry, operator)
    # These macros would break a test that includes host headers, so they come only if the kernel needs them.
    codes = CODE_MACROS if re.search(r"\b(DT|FORMAT)_[A-Z]", folder.kernel_code()) else ""
    first = cached_tree({"first.h": f'#include "tikicpulib.h"\n{codes}{tiling}\n'}) / "first.h"
    shared = [folder.root / _PLACE, folder.root / "tests/ut/common"] if folder.root else []
    defines = [*_MACROS, f'UT_SOC_VERSION="{chip.name}"', *_case_defines(folder), *loaded.options.defines]
    defines += _default_dtypes(loaded, "".join(f"#define {one}\n" for one in defines))
    dirs = [*loaded.options.include_dirs, *kernel_dirs(folder), *shared]

    def unit(source: Path) -> Unit:
        text = f'#include "{first}"\n#include "{source}"\n'
        return building.unit(source, prelude="program_prelude.h", text=text, defines=defines, include_dirs=dirs)

    helpers = {path: Unit(path, include_dirs=shared) for home in shared[:1] for path in home.glob("*.cpp")}
    for path in mentioning(list(helpers), r"\bmain\s*\("):
        del helpers[path]
    main = [] if mentioning(tests, r"\bmain\s*\(") else [Unit(first.with_name("main.cpp"), _MAIN)]
    library = link([*map(unit, sources), *main], helpers, ["-lgtest"])
    session, options = sessions.current, sessions.current.options
    session.options = replace(options, auto_sync=options.auto_sync and settings.auto_sync)
    try:
        with _build_folder(folder.root):
            return programs.run_library(library, [str(tests[0]), *arguments])
    finally:
        session.options = options


def _default_dtypes(loaded: Loaded, defined: str) -> list[str]:
    """The DTYPE_ macros that neither CMake nor the tests define, from a combination with float32 if there is one."""
    defined += "\n".join(map(code_of, loaded.folder.files(str(_PLACE), headers=True)))
    given = re.findall(r"#\s*define\s+DTYPE_(\w+)", defined)
    combinations = [one for definition in loaded.definitions.values() for one in definition.combinations()]
    chosen = max(combinations, key=lambda one: list(one.values()).count(float32), default={})
    return [f"DTYPE_{name.upper()}={dtype.cxx}" for name, dtype in chosen.items() if name.upper() not in given]


def _case_defines(folder: Folder) -> list[str]:
    """The -D options of the last AddOpTestCase for A2 or A3."""
    calls = [call[""] for call in cmake_calls([folder.path, folder.path / _PLACE], "AddOpTestCase")]
    fitting = [words for words in calls if any("910" in word and "910_95" not in word for word in words)]
    return [word[2:] for words in (fitting or calls)[-1:] for word in words if word.startswith("-D")]


@contextlib.contextmanager
def _build_folder(root: Path | None) -> Iterator[None]:
    """Tests copy their data from ../../../.. into the working folder. They get a temporary one, with that view."""
    with tempfile.TemporaryDirectory(prefix="toprope-") as scratch:
        for path in root.iterdir() if root else ():
            if path.name != "build":
                Path(scratch, path.name).symlink_to(path)
        (working := Path(scratch, "build", _PLACE)).mkdir(parents=True)
        with contextlib.chdir(working):
            yield
