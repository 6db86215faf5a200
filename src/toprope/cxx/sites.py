"""From an address in built code to the user's line, by the debugging information."""

import ctypes
import linecache
import os
import re
import subprocess
import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path

from toprope.cxx.headers import include_dir
from toprope.engine.memory import Role, Span
from toprope.errors import UsageError
from toprope.findings import Site
from toprope.toolchain import is_built, read_source

_UNKNOWN = Site("<unknown>", 0)
_LOCATION = re.compile(r"(.+):(\d+)(?: \(discriminator \d+\))?\n")
_SYSTEM = re.compile(r"/include/(?:[^/]+/)?c\+\+/")
_lock = threading.Lock()


class _Library(ctypes.Structure):  # Dl_info
    _fields_ = (("path", ctypes.c_char_p), ("base", ctypes.c_size_t), ("symbol", ctypes.c_void_p * 2))


@cache
def lazy_site(caller: int, _line: int = 0) -> Callable[[], Site]:
    """Most lines are never reported, so they are not looked up."""
    return partial(site_of, caller)


@cache
def site_of(caller: int) -> Site:
    """The line of the call that returns to `caller`."""
    library = _Library()
    if not ctypes.pythonapi.dladdr(ctypes.c_void_p(caller), ctypes.byref(library)):
        return _UNKNOWN
    return next(iter(lines_at(os.fsdecode(library.path), caller - 1 - library.base)), _UNKNOWN)


def constant_at(address: int) -> Span | None:
    """The read-only variable of built code that holds `address`."""
    library = _Library()
    if ctypes.pythonapi.dladdr(ctypes.c_void_p(address), ctypes.byref(library)):
        for offset, size, name in _constants(os.fsdecode(library.path)):
            if 0 <= address - library.base - offset < size:
                return Span(library.base + offset, size, role=Role.INPUT, name=name, writable=False)
    return None


@cache
def _constants(library: str) -> list[tuple[int, int, str]]:
    listing = subprocess.run(["nm", "-SC", library], capture_output=True, text=True).stdout if is_built(library) else ""
    found = re.findall(r"^(\w+) (\w+) [rRV] (.+)", listing, re.MULTILINE)
    return [(int(offset, 16), int(size, 16), name) for offset, size, name in found]


def lines_at(library: str, offset: int) -> list[Site]:
    """The user's lines that the code at `offset` was made from, innermost first."""
    if not is_built(library):
        return []
    with _lock:
        reader = _reader(library, os.getpid())
        assert reader.stdin and reader.stdout
        reader.stdin.write(f"{offset:#x}\n0\n")  # the answer for address 0 marks the end
        reader.stdin.flush()
        answer = [reader.stdout.readline()]
        while answer[-1] and not re.fullmatch(r"0x0+\n", answer[-1]):
            answer.append(reader.stdout.readline())
        reader.stdout.readline()
    found = [(os.path.normpath(parts[1]), int(parts[2])) for parts in map(_LOCATION.fullmatch, answer) if parts]
    ours = (str(include_dir()), os.path.dirname(__file__), "??")
    lines = [Site(file, line) for file, line in found if not file.startswith(ours) and not _SYSTEM.search(file)]
    for line in lines:
        remember_source(line.file)
    return lines


@lru_cache(maxsize=4)
def _reader(library: str, _process: int) -> "subprocess.Popen[str]":
    command = ["addr2line", "--addresses", "--inlines", "--exe", library]
    pipe = subprocess.PIPE
    # In a group of its own it outlives Ctrl-C, after which lines are still looked up.
    return _Reader(command, stdin=pipe, stdout=pipe, encoding="utf-8", errors="surrogateescape", process_group=0)


class _Reader(subprocess.Popen[str]):
    def __del__(self) -> None:
        self.kill()
        self.__exit__(None, None, None)


@cache
def remember_source(file: str) -> None:
    """Let reports quote a file that Python would not decode, such as one in GBK."""
    try:
        lines = [line + "\n" for line in read_source(Path(file)).replace("\r\n", "\n").split("\n")]
    except UsageError:
        return
    linecache.cache[file] = (0, None, lines, file)
