"""CANN's return codes, and refusals that name the user's lines."""

import os
import sys
import threading
from collections.abc import Callable
from enum import IntEnum
from functools import partial

from toprope.errors import AclError
from toprope.findings import Finding, Site

Place = Callable[[str], Site]  # a line of the user's program; given a note, it becomes a Site

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Status(IntEnum):
    INVALID_PARAM = 100000  # the acl runtime's, as opposed to aclnn's
    PARAM_NULLPTR = 161001
    PARAM_INVALID = 161002
    MEMORY_ALLOCATION = 207001
    RUNTIME_ERROR = 361001
    INNER = 561000
    INFERSHAPE_ERROR = 561001
    TILING_ERROR = 561002
    FIND_KERNEL_ERROR = 561003
    INNER_NULLPTR = 561103
    OPP_PATH_NOT_FOUND = 561107


class _Foreign(threading.local):
    place: Place | None = None


foreign = _Foreign()  # a front end for another language sets `place` for the length of a call


def here() -> Place:
    """The line of the user's program that is calling us."""
    if foreign.place:
        return foreign.place
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return partial(Site, frame.f_code.co_filename, frame.f_lineno)


class Refusal(AclError):
    """A refused call. A front end whose caller may ignore return codes can report `finding`."""

    finding: Finding

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *map(str, self.finding.sites)])


def refusal(code: Status, message: str, *earlier: Site, kind: str = "aclnn-arguments") -> Refusal:
    error = Refusal(code, message)
    sites = (here()("refused here"), *earlier)
    error.finding = Finding(kind, "error", f"{message} (code {int(code)})", sites)
    return error


def invalid(message: str) -> Refusal:
    return refusal(Status.PARAM_INVALID, message)
