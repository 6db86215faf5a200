"""Flags and barriers within a core, and the scalar pipe's data cache."""

from typing import Any

from toprope.asc.enums import CacheLine, DcciDst, HardEvent, MemDsbT, PipeID
from toprope.asc.tensors import BaseTensor, GlobalTensor
from toprope.engine.core.records import ALL_PIPES, Op
from toprope.engine.core.state import PIPES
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


def data_cache_clean_and_invalid(
    entire_type: CacheLine, dcci_dst: DcciDst | BaseTensor = DcciDst.CACHELINE_OUT, dst: BaseTensor | None = None
) -> None:
    """Write back, and forget, the 64-byte line in which `dst` starts, or the whole cache."""
    tensor = dcci_dst if isinstance(dcci_dst, BaseTensor) else dst
    if tensor is None:
        raise TypeError("data_cache_clean_and_invalid needs a tensor")
    if dcci_dst is not DcciDst.CACHELINE_UB:
        issue(Op.FLUSH, tensor.words, entire_type)


def data_cache_preload(src: GlobalTensor, cache_offset: int) -> None:
    """A hint, which changes no result."""


def data_sync_barrier(arg0: MemDsbT) -> None:
    """Wait for the scalar pipe's own accesses, which here are complete at once."""
