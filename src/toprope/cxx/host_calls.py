"""Host-side C functions: they know the user's line, and turn a refusal into a finding and a return code."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from toprope import sessions
from toprope.cxx import bridge
from toprope.cxx.codecs import CODECS, POINTER
from toprope.cxx.declarations import Header, Overload
from toprope.cxx.sites import site_of
from toprope.errors import AclError
from toprope.runtime.status import Place, Refusal, Status, foreign, refusal

Value = TypeVar("Value")


class _Latest(threading.local):
    message: str | None = None


latest_error = _Latest()


def place_of(caller: int) -> Place:
    return lambda note: replace(site_of(caller), note=note)


class HostHeader(Header):
    """A plain AclError is only returned: programs commonly make such calls, and they do no harm."""

    def invoke(self, overload: Overload, target: Callable[..., Any], caller: int, table: int) -> None:
        outer, foreign.place = foreign.place, foreign.place or place_of(caller)
        try:
            overload.call(target, table)
        except AclError as error:
            latest_error.message = error.message
            overload.set_result(table, error.code)
            if isinstance(error, Refusal):
                sessions.current.report([error.finding])
        finally:
            foreign.place = outer

    def handle(self, name: str, kind: type, *, pointer: bool = False) -> None:
        """An opaque type that stands for a Python object of `kind`. With `pointer`, the name itself is the pointer."""

        def target(address: int) -> Any:
            try:
                found = bridge.target(address)
            except KeyError:
                found = ...
            if found is not None and not isinstance(found, kind):
                message = f"{address:#x} is not an {name}: it was destroyed, or never created"
                raise refusal(Status.INVALID_PARAM if pointer else Status.INNER, message, kind="use-after-free")
            return found

        CODECS[name if pointer else f"{name}*"] = POINTER.converting(target, bridge.handle)
        self.text(f"using {name} = void*;" if pointer else f"struct {name};")


def required(value: Value | None, name: str, code: Status = Status.PARAM_NULLPTR) -> Value:
    if value is None:
        raise refusal(code, f"{name} is null")
    return value
