"""Flags and barriers, within a core and between cores."""

from typing import Any

from toprope.asc.enums import HardEvent, PipeID
from toprope.asc.tensors import GlobalTensor, LocalTensor
from toprope.engine.core.records import ALL_PIPES, Op
from toprope.engine.core.state import PIPES
from toprope.engine.launch import active_launch
from toprope.engine.machine import issue
from toprope.errors import UnsupportedError

_SET_FLAG, _WAIT_FLAG, _BARRIER = map(int, (Op.SET_FLAG, Op.WAIT_FLAG, Op.BARRIER))


class _VectorEvents(dict[int, tuple[int, int]]):
    def __missing__(self, event: int) -> Any:
        raise UnsupportedError(f"event {HardEvent(event).name} belongs to the cube unit, which is not modelled")


PIPES_OF = _VectorEvents({event: divmod(event, 16) for event in HardEvent if max(divmod(event, 16)) < PIPES})


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """The flag goes up when the event's first pipe has finished all that was issued to it."""
    issue(_SET_FLAG, PIPES_OF[event], event_id)


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """The event's second pipe waits for the flag, and takes it down."""
    issue(_WAIT_FLAG, PIPES_OF[event], event_id)


def pipe_barrier(pipe: PipeID) -> None:
    if pipe < PIPES or pipe == ALL_PIPES:  # the cube's pipes are always empty here
        issue(_BARRIER, pipe)


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """Wait until every core has finished all that it issued before this call."""
    active_launch().cross_core.sync_all(int(used_cores))
