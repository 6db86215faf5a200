"""The on-disk cache of built code. Entries are named by their inputs and are disposable."""

import hashlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("TOPROPE_CACHE") or platformdirs.user_cache_dir("toprope"))


def digest(*parts: str | bytes) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _read(path: Path) -> bytes | None:
    # zlib's checksum tells a damaged or half-written entry from a whole one.
    try:
        return zlib.decompress(path.read_bytes())
    except (OSError, zlib.error):
        return None


def cached_bytes(kind: str, key: str, build: Callable[[], bytes]) -> bytes:
    """The entry for `key`. Of several processes that miss it, one builds it and the others wait."""
    path = cache_root() / kind / key
    if (content := _read(path)) is not None:
        return content
    from filelock import FileLock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if (content := _read(path)) is None:
                content = build()
                path.write_bytes(zlib.compress(content, 1))
    except OSError:  # a cache that cannot be written only costs time
        pass
    return build() if content is None else content
