"""Tells a core that polls a flag from one that races with its writer.

Blocks run one after another, so a flag may be up before its poll begins, and a single read would look like a race.
A read therefore does not see small writes of other cores that are not ordered before it, as on a device it need not.
A poll then reads again and again, which `watch_read` notices; `engine.polling` takes over from there.
"""

from toprope.engine.core.containers import append, insert, look_up, replace
from toprope.engine.core.execute import low_bits
from toprope.engine.core.state import LINE_BYTES, PIPES, GmAccess, GmUse, Machine, Region, Request, Undo
from toprope.native.language import address_of, array_at, at, bytes_at, call, native, size_of

MAX_FLAG_BYTES = 128
MAX_POLLED_BYTES = 4096
_EQUAL_ROUNDS, _UNEQUAL_ROUNDS = 64, 1 << 16  # after which a loop is taken for a poll
_MAX_POLLED_PLACES = 4096
_MAX_WRITERS = 256  # of one line, as far as a read looks back


@native
def line_of(region: Region, address: int) -> int:
    return address - (address - region.skew & LINE_BYTES - 1)


@native
def _mask(line: int, start: int, end: int) -> int:
    return low_bits(end - line) & ~low_bits(start - line)


@native
def _undo_at(m: Machine, number: int) -> Undo:
    return array_at(Undo, m.undos.data)[number - 1]


@native
def _remember(m: Machine, region: Region, access: int, start: int, end: int) -> None:
    region.has_flags = 1
    for line in range(line_of(region, start), end, LINE_BYTES):
        latest = look_up(m.undo_index, line, 0)
        if not latest or _undo_at(m, latest).access != access:
            new = at(Undo, append(m.undos, size_of(Undo)))
            new.access, new.line, new.mask, new.earlier, new.undone = access, line, 0, latest, 0
            if latest:
                replace(m.undo_index, line, 0, m.undos.count)
            else:
                insert(m.undo_index, line, 0, m.undos.count)
            latest = m.undos.count
        undo = _undo_at(m, latest)
        for byte in range(max(start - line, 0), min(end - line, LINE_BYTES)):
            if not undo.mask >> byte & 1:
                undo.old[byte] = bytes_at(line)[byte]
        undo.mask |= _mask(line, start, end)


@native
def _swap(undo: Undo) -> None:
    memory = bytes_at(undo.line)
    for byte in range(LINE_BYTES):
        if undo.undone >> byte & 1:
            memory[byte], undo.old[byte] = undo.old[byte], memory[byte]


@native
def undo_unordered(m: Machine, region: Region, start: int, end: int) -> int:
    """Until the next instruction, these bytes are as they were before the writes that this block need not see."""
    core = m.core[0]
    for line in range(line_of(region, start), end, LINE_BYTES):
        number, wanted, steps = look_up(m.undo_index, line, 0), _mask(line, start, end), 0
        while number and wanted and steps < _MAX_WRITERS:
            undo = _undo_at(m, number)
            write = array_at(GmAccess, m.gm_accesses.data)[undo.access]
            known = core.known[write.block * PIPES + write.pipe] if address_of(core.known) else 0
            if write.block == core.block or write.stamp <= known:
                wanted &= ~undo.mask if write.use == GmUse.WRITE else -1
            elif undo.mask & wanted and not undo.undone:
                undo.undone, undo.undone_before, m.undone = undo.mask & wanted, m.undone, number
                _swap(undo)
            number, steps = undo.earlier, steps + 1
    return 0


@native
def redo(m: Machine) -> int:
    while m.undone:
        undo = _undo_at(m, m.undone)
        _swap(undo)
        undo.undone, m.undone = 0, undo.undone_before
    return 0


@native
def watch_global(
    m: Machine, region: Region, access: int, use: int, start: int, size: int, count: int, stride: int
) -> None:
    """Comes just before the access moves its bytes."""
    watch = m.core[0].watch
    watch.fingerprint = 31 * watch.fingerprint + start
    if use != GmUse.READ:
        # A scalar loop grows one access, which soon is too large to be a flag.
        if count == 1 and array_at(GmAccess, m.gm_accesses.data)[access].size <= MAX_FLAG_BYTES and m.blocks > 1:
            _remember(m, region, access, start, start + size)
    elif size * count <= MAX_POLLED_BYTES:
        watch.reads_global = 1
        for burst in range(count if region.has_flags else 0):
            undo_unordered(m, region, start + burst * stride, start + burst * stride + size)


@native
def _is_due(count: int, first: int) -> bool:
    """Less and less often, so that a long loop that is no poll costs little."""
    return count >= first and count & count - 1 == 0


@native
def watch_read(m: Machine, address: int) -> None:
    """Comes last in a scalar read, since other blocks may run before it returns."""
    watch, place = m.core[0].watch, address ^ m.site << 44
    if place != watch.place:
        watch.misses += 1
        if watch.misses > watch.patience:  # Brent's way to find a cycle of unknown length
            watch.place, watch.patience = place, min(2 * watch.patience + 1, _MAX_POLLED_PLACES)
            watch.misses = watch.rounds = watch.equal_rounds = watch.started = 0
        return
    is_equal = watch.fingerprint == watch.previous
    watch.rounds += watch.reads_global
    watch.equal_rounds = watch.equal_rounds + 1 if is_equal and watch.reads_global else 0
    is_poll = watch.started != 0 and watch.reads_global != 0
    is_due = _is_due(watch.equal_rounds, _EQUAL_ROUNDS) or _is_due(watch.rounds * watch.reads_global, _UNEQUAL_ROUNDS)
    watch.previous, watch.fingerprint, watch.misses, watch.reads_global = watch.fingerprint, 0, 0, 0
    if is_poll:
        value = m.results[0]
        redo(m)
        call(m.service, Request.POLL, 0, 0)
        m.results[0], watch.started = value, 0
    elif is_due:
        m.core[0].epoch += 1  # so that the next round's reads are listed apart
        watch.first_access, watch.started = m.gm_accesses.count, m.now
