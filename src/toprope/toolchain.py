"""Compile and link C++ with the system compiler, through the cache.

Each step (precompiled header, object, library) has a slot in the cache, named by its command. The slot's record lists
the files that the step read, with their checksums, so a product is reused only while all of them are unchanged.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from toprope.cache import cache_root, digest
from toprope.errors import BuildError, UsageError

# One source may be built many times into one process, once for each dtype, so libraries must not share statics.
_COMPILE = ("-std=gnu++17", "-fPIC", "-fno-gnu-unique", "-fvisibility-inlines-hidden", "-ffp-contract=off", "-pipe")
_DIAGNOSTICS = ("-w", "-fmax-errors=3", "-fdiagnostics-color=never")
_LINK = ("-shared", "-pthread", "-Wl,-Bsymbolic")
_MESSAGE_LINES = 24
# Chains of includes, and notes about headers that are not the user's, each with its indented excerpt.
_NOISE = re.compile(r"^(?:In file included|compilation terminated|\S*/include/\S+ note:).*\n(?: .*\n)*", re.MULTILINE)


class CompileError(BuildError):
    """The compiler or linker refused the code. `output` is all that it said; the message is the start of that."""

    def __init__(self, what: str, output: str) -> None:
        super().__init__(what, output)
        self.what, self.output = what, output

    def __str__(self) -> str:
        lines = [line[:300] for line in _NOISE.sub("", self.output).splitlines()]
        omitted = [f"... and {len(lines) - _MESSAGE_LINES} more lines"] if len(lines) > _MESSAGE_LINES else []
        return "\n".join([f"{self.what}:", *lines[:_MESSAGE_LINES], *omitted])


@dataclass(frozen=True)
class Unit:
    """One translation unit: the file at `path`, or generated `text` that is treated as if it stood there."""

    path: Path
    text: str | None = None
    defines: Sequence[str] = ()  # NAME or NAME=VALUE
    include_dirs: Sequence[Path] = ()
    flags: Sequence[str] = ()
    prelude: Path | None = None  # a header that comes first, precompiled once for all units with these flags
    rewrite: Callable[[str], str] | None = None  # applied to the preprocessed text


def read_source(path: Path) -> str:
    """The text of a source file, saved as UTF-8 (with or without a BOM) or as GBK."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if b"\0" in content:
        raise UsageError(f"{path} is binary or UTF-16; save it as UTF-8 or GBK")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("gb18030", errors="replace")


def build_library(units: Sequence[Unit], link: Sequence[str | Path] = ()) -> Path:
    """A shared library of `units`. `link` holds linker flags, and paths of other libraries."""
    if len(units) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_unit, units))
    else:
        objects = [compile_unit(unit) for unit in units]
    arguments = [*_LINK, *map(str, objects), *map(str, link)]

    def build(product: Path) -> list[Path]:
        _run([*arguments, "-o", str(product)], "the program does not link")
        return [*objects, *(item for item in link if isinstance(item, Path))]

    slots = [item.parent.parent.name for item in objects]
    return _cached("library.so", [*_LINK, *slots, *map(str, link)], build)


def compile_unit(unit: Unit) -> Path:
    """The object file of `unit`."""
    source = Path(os.path.abspath(unit.path))
    directories = [Path(os.path.abspath(directory)) for directory in unit.include_dirs]
    flags = [*_COMPILE, *_DIAGNOSTICS, *unit.flags, *shlex.split(os.environ.get("TOPROPE_CXXFLAGS", ""))]
    failure = f"{unit.path.name} does not compile"

    def build(product: Path) -> list[Path]:
        text = read_source(source) if unit.text is None else unit.text
        first, prelude_inputs = _precompiled(unit.prelude, flags) if unit.prelude else ([], [])
        # Macros follow the prelude, which a name like T or N would break.
        macros = "".join(
            f"#define {name} {value if given else 1}\n"
            for name, given, value in (define.partition("=") for define in unit.defines)
        )
        line = f"#line 1 {json.dumps(str(source), ensure_ascii=False)}\n"
        expanded, headers = _preprocess(source, macros + line + text, directories, [*flags, *first], failure)
        rewritten = unit.rewrite(expanded) if unit.rewrite else expanded
        _run([*flags, "-x", "c++-cpp-output", "-c", "-", "-o", str(product)], failure, rewritten)
        own = [source] if unit.text is None else []
        rewriter = [Path(unit.rewrite.__code__.co_filename)] if unit.rewrite else []
        return [*own, *rewriter, *prelude_inputs, *headers, *_rivals(headers, [source.parent, *directories])]

    command = [source, unit.text, unit.prelude, bool(unit.rewrite), *directories, *flags, *unit.defines]
    return _cached("unit.o", command, build)


def cached_tree(files: Mapping[str, str]) -> Path:
    """A folder that holds `files`, which are given as relative paths with their text."""

    def build(product: Path) -> list[Path]:
        product.mkdir()
        for name, text in files.items():
            (product / name).parent.mkdir(parents=True, exist_ok=True)
            (product / name).write_text(text, encoding="utf-8")
        return []

    return _cached("include", sorted(files.items()), build)


def is_built(library: str) -> bool:
    """Whether `build_library` made this file."""
    return os.path.basename(library) == "library.so"


def demangle(symbol: str) -> str:
    return subprocess.run(["c++filt", symbol], capture_output=True, text=True).stdout.strip()


def _precompiled(prelude: Path, flags: Sequence[str]) -> tuple[list[str], list[Path]]:
    """The flags that include `prelude` precompiled, and the files that it was made of."""

    def build(product: Path) -> list[Path]:
        # The compiler falls back on this text if it cannot use the precompiled form.
        product.with_suffix("").write_text(f'#include "{prelude}"\n')
        rules = product.with_name("rules")
        command = [*flags, "-I", str(prelude.parent), "-x", "c++-header", str(prelude), "-MMD", "-MF", str(rules)]
        _run([*command, "-o", str(product)], f"{prelude.name} does not compile")
        return _prerequisites(rules.read_text(errors="surrogateescape"))

    product = _cached("prelude.h.gch", [prelude, *flags], build)
    inputs = _prerequisites(product.with_name("rules").read_text(errors="surrogateescape"))
    return ["-fpch-preprocess", "-include", str(product.with_suffix(""))], inputs


def _preprocess(
    source: Path, text: str, directories: Sequence[Path], flags: Sequence[str], failure: str
) -> tuple[str, list[Path]]:
    """The preprocessed text, and the headers in it other than the system's."""
    with tempfile.TemporaryDirectory() as scratch:
        rules, mirror = Path(scratch, "rules"), f"{scratch}/mirror"

        def expand(*roots: str) -> str:
            search = [f"-iquote{root}{source.parent}" for root in roots]
            search += [f"-I{root}{directory}" for directory in directories for root in roots]
            command = [*flags, *search, "-x", "c++", "-E", "-", "-MMD", "-MF", str(rules)]
            return _run(command, failure, f"{text}\n", scratch)

        expanded = expand("")
        named = _prerequisites(rules.read_text(errors="surrogateescape"))
        headers = [path for path in named if path.name != "prelude.h" and path.is_absolute()]
        if any(re.search(rb"[\x81-\xfe]\\", header.read_bytes()) for header in headers):
            # The second byte of a GBK character can be a backslash, which would join the next line to a comment.
            for header in headers:
                copy = Path(f"{mirror}{header}")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(read_source(header), encoding="utf-8", newline="")
            expanded = expand(mirror, "").replace(mirror, "")
        return expanded, headers


def _prerequisites(rule: str) -> list[Path]:
    words = re.findall(r"(?:\\[ #]|\S)+", rule.partition(": ")[2].replace("\\\n", " "))
    return [Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")) for word in words]


def _rivals(headers: Iterable[Path], directories: Sequence[Path]) -> list[Path]:
    """The places where a new file would hide one of `headers`."""
    return [
        earlier / header.relative_to(directory)
        for header in headers
        for index, directory in enumerate(directories)
        if header.is_relative_to(directory)
        for earlier in directories[:index]
    ]


def _compiler() -> list[str]:
    name, *arguments = shlex.split(os.environ.get("CXX") or "g++")
    if (path := shutil.which(name)) is None:
        raise BuildError(f"no C++ compiler: {name} was not found. Install g++ 12 or later, or name yours in CXX")
    return [os.path.abspath(path), *arguments]


def _run(arguments: Sequence[str], failure: str, text: str = "", directory: str | None = None) -> str:
    done = subprocess.run(
        [*_compiler(), *arguments],
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        cwd=directory,
        env=os.environ | {"LC_ALL": "C"},  # callers read the messages
    )
    if done.returncode:
        raise CompileError(failure, done.stderr.encode(errors="surrogateescape").decode(errors="replace"))
    return done.stdout


def _checksum(path: Path) -> str | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    return f"{len(content)}:{zlib.crc32(content)}"


def _reusable(slot: Path, name: str) -> Path | None:
    try:
        version, files = json.loads((slot / "record").read_bytes())
        unchanged = all(_checksum(slot / path) == checksum for path, checksum in files.items())
        return slot / str(version) / name if unchanged else None
    except (OSError, ValueError, TypeError, AttributeError):
        return None


@cache
def _private_cache() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="toprope-")


def _cached(name: str, command: Sequence[object], build: Callable[[Path], list[Path]]) -> Path:
    """The product of `command`. `build` writes it to the path given, and returns the files that it depends on."""
    compiler = _compiler()
    status = os.stat(compiler[0])
    key = digest(name, *map(str, [*compiler, status.st_size, status.st_mtime_ns, *command]))
    slot = cache_root().absolute() / "cxx" / key
    try:
        return _reusable(slot, name) or _fill(slot, name, build)
    except OSError:  # a cache that cannot be written only costs time
        return _fill(Path(_private_cache().name, key), name, build)


def _fill(slot: Path, name: str, build: Callable[[Path], list[Path]]) -> Path:
    from filelock import FileLock

    slot.mkdir(parents=True, exist_ok=True)
    with FileLock(slot / "lock"):
        if product := _reusable(slot, name):
            return product
        for stale in slot.glob("v*"):
            shutil.rmtree(stale, ignore_errors=True)
        # Every build gets a new path, because the dynamic loader never reads the same path twice.
        version = Path(tempfile.mkdtemp(prefix="v", dir=slot))
        version.chmod(0o755)
        started = version.stat().st_mtime_ns
        inputs = build(version / name)
        files = {str(path): _checksum(path) for path in inputs}
        files |= {str(path.relative_to(slot)): _checksum(path) for path in version.rglob("*") if path.is_file()}
        edited_meanwhile = any(
            started < path.stat().st_mtime_ns <= time.time_ns()
            for path in inputs
            if files[str(path)] and not path.is_relative_to(slot.parent)
        )
        if not edited_meanwhile:
            (slot / "record").write_text(json.dumps([version.name, files]))
        return version / name
