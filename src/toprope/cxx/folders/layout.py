"""Which files of a folder are built for a chip, and what its CMake files and its repository say about them."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from toprope.cxx.folders.conditions import for_device
from toprope.errors import UsageError
from toprope.toolchain import read_source

_PARTS = ("op_host", "op_kernel", "op_kernel_aicpu")
_SOURCES = (".cpp", ".cc", ".cxx", ".asc")
# In the name of a file or subfolder. A2 and A3 are arch22, formerly arch32.
_OTHER_CHIPS = re.compile(r"(?<![a-z])arch(?!22|32)\d\d|regbase|^v35$|^ascend(?!910b|910_93)\d|^kirin|_apt\.|_950\b")
_COMMENTS = re.compile(r'("(?:\\.|[^"\\\n])*")|//.*|/\*[\s\S]*?\*/')
_KEYWORD = re.compile(r"[A-Z][A-Z_]+")


def plain(name: str) -> str:
    """AvgPool3D, avg_pool3_d and avg_pool3d are one name."""
    return name.lower().replace("_", "")


def code_of(path: Path) -> str:
    """A source without its comments."""
    return _without_comments(read_source(path))


@lru_cache(256)
def _without_comments(text: str) -> str:
    return _COMMENTS.sub(lambda found: found[1] or " ", text)


def _has_parts(path: Path) -> bool:
    is_unit_tests = Path(path).resolve().match("tests/ut")  # whose folders are named after the parts
    return not is_unit_tests and any((path / part).is_dir() for part in _PARTS)


def is_flat(path: Path) -> bool:
    """Whether a folder holds an operator's host code and kernels side by side."""
    sources = (one for one in path.iterdir() if one.suffix.lower() in _SOURCES) if path.is_dir() else ()
    return any(re.search(r"\bOP_ADD\s*\(", code_of(one)) for one in sources) and path.name not in _PARTS


def is_operator(path: Path) -> bool:
    return _has_parts(path) or is_flat(path)


def enclosing(path: Path) -> "Folder | None":
    """The operator folder that `path` is, or is inside."""
    path = Path(path).resolve()
    return next((Folder(one) for one in (path, *path.parents) if _has_parts(one)), None)


def involves_folder(paths: Sequence[Path]) -> bool:
    return any(is_operator(path) or home_of(path) for path in paths)


def home_of(path: Path) -> "Folder | None":
    """The folder among whose examples or tests `path` is."""
    folder = enclosing(path)
    is_inside = folder and Path(path).resolve().relative_to(folder.path).parts[:1] in [("examples",), ("tests",)]
    return folder if is_inside else None


def _words(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s"]+)', text)]


def cmake_calls(folders: list[Path], command: str) -> Iterator[dict[str, list[str]]]:
    """The calls of a command in these folders' CMakeLists.txt: the words after each keyword, and under "" the first."""
    for path in (folder / "CMakeLists.txt" for folder in folders):
        text = re.sub(r"#.*", "", read_source(path)) if path.is_file() else ""
        variables = {name: " ".join(_words(value)) for name, value in re.findall(r"\bset\s*\(\s*(\w+)([^)]*)\)", text)}
        for arguments in re.findall(rf"\b(?:{command})\s*\(([^)]*)\)", text, re.IGNORECASE):
            call: dict[str, list[str]] = {"": []}
            following = call[""]
            for word in " ".join(_words(arguments)).split():
                if _KEYWORD.fullmatch(word) and word not in ("TRUE", "FALSE", "ON", "OFF", "ALL"):
                    following = call.setdefault(word, [])
                else:
                    following += variables.get(word[2:-1], word).split() if word.startswith("${") else [word]
            yield call


@dataclass(frozen=True)
class KernelSettings:
    source: Path | None
    auto_sync: bool
    defines: list[str]


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Folder":
        if not is_operator(folder := Path(path).resolve()):
            raise UsageError(f"{path} is not an operator folder: it holds none of {', '.join(_PARTS)}")
        return cls(folder)

    @cached_property
    def root(self) -> Path | None:
        """The repository that the folder belongs to, if that has headers for all its operators."""
        return next((one for one in self.path.parents if (one / "common/inc").is_dir()), None)

    def part(self, name: str) -> Path:
        return self.path if name in ("op_host", "op_kernel") and not _has_parts(self.path) else self.path / name

    def files(self, part: str, *, headers: bool = False, any_chip: bool = False) -> list[Path]:
        suffixes = (*_SOURCES, ".h", ".hpp", ".inl", ".inc") if headers else _SOURCES
        paths = sorted(self.part(part).rglob("*"))
        if self.part(part) == self.path:
            listed = (path for path in self.path.iterdir() if path.suffix.lower() in suffixes)
            paths = sorted(one for one in listed if headers or ("__global__" in code_of(one)) == (part == "op_kernel"))
        return [
            path
            for path in paths
            if path.suffix.lower() in suffixes
            and (any_chip or not any(map(_OTHER_CHIPS.search, path.relative_to(self.path).parts)))
        ]

    def kernel_code(self) -> str:
        """All of op_kernel, to search."""
        return "".join(for_device(code_of(path)) for path in self.files("op_kernel", headers=True))

    def host_sources(self, *, any_chip: bool = False) -> list[Path]:
        sources = self.files("op_host", any_chip=any_chip)
        own = [path for path in sources if "op_api" not in path.relative_to(self.path).parts]
        return own + [path for path in self.files("op_kernel_aicpu") if path.stem.endswith("_def")]

    def shared_sources(self) -> list[Path]:
        """The repository's helpers for host code."""
        return sorted(self.root.glob("common/src/op_host/*.cpp")) if self.root else []

    def api_sources(self) -> list[Path]:
        return self.files("op_api", any_chip=True) + self.files("op_host/op_api", any_chip=True)

    def api_dirs(self) -> list[Path]:
        return [path for path in (self.path / "op_api", self.path / "op_host/op_api") if path.is_dir()]

    def host_dirs(self) -> list[Path]:
        """Where host code looks for headers."""
        dirs = [self.part("op_host"), *self.api_dirs(), self.part("op_kernel"), self.path.parent]
        shared = ("", "common/inc", "common/inc/op_host", "common/inc/op_api")
        dirs += [self.root / name for name in shared] if self.root else []
        dirs += [path for other in self.dependencies for path in (other.part("op_host"), *other.api_dirs())]
        return [path for path in dirs if path.is_dir()]

    def declaration_dirs(self) -> list[Path]:
        """The repository's copies of CANN's headers. They serve for those that we do not have."""
        return [self.root / name for name in ("common/stub/op_api", "common/inc/external")] if self.root else []

    def _calls(self, command: str) -> list[dict[str, list[str]]]:
        return list(cmake_calls([self.path, self.path / "op_host", self.path / "op_kernel"], command))

    def module_setting(self, keyword: str) -> list[str]:
        return [word for call in self._calls("add_(?:all_)?modules_sources") for word in call.get(keyword, [])]

    @property
    def has_generated_aclnn(self) -> bool:
        return "aclnn_exclude" not in self.module_setting("ACLNNTYPE")

    @property
    def has_inner_aclnn(self) -> bool:
        """Whether the generated functions are called aclnnInnerXxx, for hand-written ones to wrap."""
        return "aclnn_inner" in self.module_setting("ACLNNTYPE")

    def neighbours(self) -> Iterator["Folder"]:
        """The folders of the repository, or those beside this one. The nearest come first, as names can repeat."""
        homes = [self.path.parent, self.path.parent.parent, self.root] if self.root else [self.path.parent]
        for home, pattern in zip(homes, ("*", "*/*", "*/*"), strict=False):
            yield from map(Folder, sorted(home.glob(pattern)))

    def neighbour(self, name: str) -> "Folder | None":
        named = (one for one in self.neighbours() if plain(one.path.name) == plain(name))
        return next((one for one in named if is_operator(one.path) or one.api_dirs()), None)

    @cached_property
    def dependencies(self) -> list["Folder"]:
        """The folders that this one names as DEPENDENCIES, and those that they name."""
        found = [self]
        for folder in found:
            named = map(folder.neighbour, folder.module_setting("DEPENDENCIES"))
            found += [one for one in dict.fromkeys(named) if one and one not in found]
        return found[1:]

    def kernel_settings(self, operator: str, family: str) -> KernelSettings:
        source, auto_sync, options = None, None, []
        for call in self._calls(
            "add_kernel_sources|npu_op_kernel_sources|npu_op_kernel_options|add_ops_compile_options"
        ):
            families = [word.lower() for word in call.get("COMPUTE_UNITS") or call.get("COMPUTE_UNIT") or [family]]
            named = call.get("OP_TYPE") or call.get("OP_NAME") or ([] if "OPTIONS" not in call else call[""][-1:])
            if family in families and set(named) <= {"ALL", operator}:
                for name in call.get("KERNEL_SRC") or call.get("KERNEL_FILE") or ():
                    source = self.part("op_kernel").joinpath(*call.get("KERNEL_DIR", ()), name)
                auto_sync = _is_true(call["AUTO_SYNC"][0]) if call.get("AUTO_SYNC") else auto_sync
                options += call.get("OPTIONS", [])
        listed = self._repository_settings(operator, family)
        options += _for_chip(listed.get("compile_options"), family) or []
        for option in options:
            if option.startswith("--cce-auto-sync"):
                auto_sync = _is_true(option.partition("=")[2] or "on")
        if auto_sync is None:
            auto_sync = _for_chip(listed.get("auto_sync"), family) is not False
        return KernelSettings(source, auto_sync, [option[2:] for option in options if option.startswith("-D")])

    def _repository_settings(self, operator: str, family: str) -> dict[str, Any]:
        path = (self.root or self.path) / "scripts/kernel/binary_config/ascendc_config.json"
        entries = read_json(path) if path.is_file() else []
        own = (entry for entry in entries if entry.get("name") == operator)
        return next((entry for entry in own if family in entry.get("compute_units", [family])), {})


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_source(path))
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None


def _is_true(word: str) -> bool:
    return word.lower() not in ("false", "off", "0", "no")


def _for_chip(setting: Any, family: str) -> Any:
    return setting.get(family) if isinstance(setting, dict) else setting
