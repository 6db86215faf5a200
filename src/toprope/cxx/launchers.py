"""The aclrtlaunch_<kernel> functions that CANN's kernel-launch projects generate, for ACLRT_LAUNCH_KERNEL."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toprope.cxx.declarations import Parameter, split_list

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_MENTION = re.compile(r"(?:aclrtlaunch_|ACLRT_LAUNCH_KERNEL\s*\(\s*)(\w+)")
_NUMBER = re.compile(
    r"(?:const |unsigned |signed |long )*(?:u?int\d+_t|size_t|int|long|short|char|unsigned|bool|float|double)"
)


class Launcher(NamedTuple):
    header_name: str
    header: str
    definition: str  # follows the kernel's source


def mentioned_kernels(texts: Iterable[str]) -> list[str]:
    return sorted({name for text in texts for name in _MENTION.findall(text)})


def launchers(source: str, kernels: Iterable[str]) -> Iterator[Launcher]:
    """One for each of `kernels` that the source defines."""
    for name in kernels:
        if found := re.search(rf"__global__[^;{{}}]*\b{name}\s*\(([^;{{}}]*)\)\s*{{", _COMMENT.sub(" ", source)):
            listed = [text for text in split_list(" ".join(found[1].split())) if text != "void"]
            yield _launcher(name, [Parameter.parse(text, "").type for text in listed])


def _launcher(name: str, types: list[str]) -> Launcher:
    """Numbers pass as they are, and a struct by its address."""
    parameters, arguments = ["uint32_t blocks", "void* stream"], []
    for index, kind in enumerate(types):
        is_number, is_pointer = _NUMBER.fullmatch(kind), "*" in kind or "GM_ADDR" in kind
        parameters.append(f"{kind if is_number else 'const void*'} p{index}")
        arguments.append(f"({kind})p{index}" if is_number or is_pointer else f"*({kind.rstrip('&')}*)p{index}")
    head = f'extern "C" uint32_t aclrtlaunch_{name}({", ".join(parameters)})'
    launch = 'toprope::call("api.acl.launch", TOPROPE_CALLER, blocks, stream)'
    header = f'#include "acl/acl.h"\n#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel\n{head};\n'
    return Launcher(
        f"aclrtlaunch_{name}.h", header, f"\n{head} {{ {name}({', '.join(arguments)}); {launch}; return 0; }}"
    )
