"""The start and the end of a launch, and of a block on a core."""

from toprope.engine.core.containers import clear
from toprope.engine.core.faults import FaultKind, fault
from toprope.engine.core.records import Register
from toprope.engine.core.state import (
    ARENA_BYTES,
    EVENT_IDS,
    PIPES,
    REGISTER_BYTES,
    TICK,
    BufferState,
    Core,
    Entry,
    Flush,
    GmAccess,
    Machine,
    Region,
    Shade,
    Spill,
    Step,
    Table,
    Undo,
)
from toprope.engine.memory import POISON
from toprope.native.language import address_of, fill_bytes, native, realloc, size_of

_BLOCK_STATE = Core.block.offset  # type: ignore[attr-defined]
_LAUNCH_STATE = Machine.ub_bytes.offset  # type: ignore[attr-defined]
_KEPT_ITEMS = 4096


@native
def _empty(table: Table, item_size: int) -> None:
    if table.capacity != _KEPT_ITEMS:
        table.data, table.capacity = realloc(table.data, _KEPT_ITEMS * item_size), _KEPT_ITEMS
    table.count = table.overflowed = 0


@native
def reset(m: Machine) -> int:
    """Forget the last launch, and give back the memory that a long one took."""
    _empty(m.regions, size_of(Region))
    _empty(m.gm_accesses, size_of(GmAccess))
    _empty(m.spills, size_of(Spill))
    _empty(m.flushes, size_of(Flush))
    _empty(m.undos, size_of(Undo))
    _empty(m.entries, size_of(Entry))
    _empty(m.steps, size_of(Step))
    _empty(m.payloads, 8)
    clear(m.step_index)
    clear(m.undo_index)
    fill_bytes(address_of(m) + _LAUNCH_STATE, 0, size_of(Machine) - _LAUNCH_STATE)
    return 0


@native
def start_block(m: Machine, block: int, auto_sync: int) -> int:
    """Make the current core as new. Its history stays: every stamp in it is older than the new clocks."""
    core = m.core[0]
    fill_bytes(core.ub, POISON, core.dirty)
    fill_bytes(core.shadow, Shade.FRESH, core.dirty)
    fill_bytes(core.shadow + ARENA_BYTES, Shade.FRESH, REGISTER_BYTES)
    fill_bytes(address_of(core) + _BLOCK_STATE, 0, size_of(Core) - _BLOCK_STATE)
    core.dirty, core.block, core.auto_sync = 0, block, auto_sync
    core.pools[0].end = m.ub_bytes
    core.registers[Register.MASK_LOW] = core.registers[Register.MASK_HIGH] = -1
    for pipe in range(PIPES):
        for other in range(PIPES):
            core.clocks[pipe].done[other] = m.now + TICK - 1
    return 0


@native
def finish_block(m: Machine) -> int:
    """Report what the block leaves behind, each at the line that caused it."""
    core = m.core[0]
    if core.starved:
        hangs = not core.early_flag
        for number in range(PIPES * PIPES * EVENT_IDS):
            hangs |= core.flags[number].pending < 0
        m.site = 0 if hangs else core.early_site
        fault(m, FaultKind.DEADLOCK if hangs else FaultKind.EARLY_WAIT, 0, core.early_flag, 0, 0, 0, 0)
        return 0
    for number in range(PIPES * PIPES * EVENT_IDS):
        if core.flags[number].pending:
            m.site = core.flags[number].site
            fault(m, FaultKind.FLAG_LEFT_SET, 0, number, 0, 0, 0, 0)
    for index in range(core.buffer_count):
        if core.buffers[index].state >= BufferState.HELD:
            m.site = core.buffers[index].site
            fault(m, FaultKind.LEAK, 0, index, 0, 0, 0, 0)
    for register in range(Register.ATOMIC + 1):
        if core.register_sites[register]:
            m.site = core.register_sites[register]
            fault(m, FaultKind.STATE_LEFT_SET, 0, register, 0, 0, 0, 0)
    return 0
