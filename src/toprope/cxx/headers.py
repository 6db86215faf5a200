"""The include folder that programs are built against: written headers, generated ones, and CANN's names for them."""

import json
import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from toprope.cache import cached_bytes, digest
from toprope.toolchain import cached_tree

_PACKAGE = Path(__file__).parent


def _generate() -> bytes:
    """A module of `api` may have a `header`, further `FILES`, and `ALIASES`: CANN's names for our headers."""
    from toprope.cxx.kernel_calls import KernelHeader

    files = {"toprope/calls.h": ""}
    for found in pkgutil.iter_modules([str(_PACKAGE / "api")]):
        module = import_module(f"toprope.cxx.api.{found.name}")
        if hasattr(module, "header"):
            files[f"toprope/{found.name}.h"] = module.header.render()
            if isinstance(module.header, KernelHeader):
                files["toprope/calls.h"] += f'#include "toprope/{found.name}.h"\n'
        files |= getattr(module, "FILES", {})
        for ours, names in getattr(module, "ALIASES", {}).items():
            for name in names.split():
                files[name] = files.get(name, "") + f"#include <{ours}>\n"
    return json.dumps(files).encode()


@cache
def include_dir() -> Path:
    """One folder for all headers. Its path follows from their text, so installations share precompiled headers."""
    sources = digest(*(path.read_bytes() for path in sorted(_PACKAGE.parent.rglob("*.py"))))
    written = _PACKAGE / "include"
    files = {str(path.relative_to(written)): path.read_text(encoding="utf-8") for path in written.rglob("*.h")}
    return cached_tree(json.loads(cached_bytes("headers", sources, _generate)) | files)
