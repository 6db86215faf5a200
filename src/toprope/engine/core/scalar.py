"""Accesses by the scalar pipe: GetValue, SetValue and raw pointers."""

from toprope.chips import Pipe
from toprope.engine.core.bounds import add_access, check_local, lease_start
from toprope.engine.core.clocks import begin
from toprope.engine.core.containers import append
from toprope.engine.core.faults import Parameter, in_range
from toprope.engine.core.global_memory import access_global, define, find_region, read_shades, region_at, region_number
from toprope.engine.core.log import log, log_scalar, new_step
from toprope.engine.core.polling import line_of, watch_read
from toprope.engine.core.races import check_races, record_if_ordered
from toprope.engine.core.records import LEASE_SITE_SHIFT, Op, Scalar, Tensor, Touch, Verdict
from toprope.engine.core.shadow import consume
from toprope.engine.core.state import ARENA_BYTES, LINE_BYTES, Flush, GmUse, Machine, Shade, Source, StepKind
from toprope.native.language import address_of, at, copy_bytes, fill_bytes, highest_byte, native, size_of

MAX_INDEX = 1 << 48


@native
def _access_local(m: Machine, tensor: Tensor, start: int, size: int, writes: int) -> bool:
    if not check_local(m, tensor, 0, 1):
        return False
    core = m.core[0]
    inside = lease_start(tensor.lease) <= start and start + size <= min(tensor.end, core.dirty)
    if not (inside and record_if_ordered(m, start, size, writes)):
        if not add_access(m, tensor, 0, start, size, 1, 0, writes):
            return False
        check_races(m, Pipe.S)
        size = m.accesses[0].size if m.access_count else 0  # only the part inside the tensor is followed
    if writes:
        # Had the value depended on data, the launch would not be replayable.
        fill_bytes(core.shadow + start, Shade.CONSTANT, size)
    else:
        shade = highest_byte(core.shadow + start, size)
        # Narrow elements are often read a word at a time, and the last word then ends in a copy's padding.
        ends_in_padding = shade > Shade.FRESH and m.origins[shade].source == Source.PADDING
        consume(m, highest_byte(core.shadow + start, 1) if ends_in_padding else shade, 0)
    return True


@native
def _access_global(m: Machine, tensor: Tensor, start: int, size: int, writes: int) -> bool:
    m.replayable = 0
    access_global(m, tensor, Pipe.S, GmUse.WRITE if writes else GmUse.READ, start, size, 1, 0)
    if start < m.bench.low or start + size > m.bench.high:
        return False
    region = region_at(m, region_number(tensor))
    if writes:
        define(region, start, start + size)
    elif address_of(region.undefined) and size <= 16:  # a wider read copies a struct, padding and all
        read_shades(m, region, start, start + size, m.spare_shadow)
        consume(m, highest_byte(m.spare_shadow, size), 0)
    return True


@native
def _access(m: Machine, tensor: Tensor, start: int, size: int, writes: int, value: int) -> int:
    """Check and log an access. Returns its host address, or 0 if it must not happen."""
    is_global, listed = tensor.lease < 0, m.gm_accesses.count
    if not (
        _access_global(m, tensor, start, size, writes) if is_global else _access_local(m, tensor, start, size, writes)
    ):
        return 0
    if m.replayable and writes:
        step = new_step(m, StepKind.SCALAR_WRITE, Pipe.S)
        step.count, step.operands[0].address, step.scalar = size, start, value
        log(m, 0)
    elif m.profiling:
        kind = StepKind.SCALAR_WRITE if writes else StepKind.SCALAR_READ
        line = (start - m.bench.low) // LINE_BYTES if is_global else 0
        may_fold = not writes or listed == m.gm_accesses.count  # another core may wait for a new store's entry
        log_scalar(m, kind, size, max(~tensor.lease, -1), line, may_fold)
    return start if is_global else m.core[0].ub + start


@native
def issue_scalar(m: Machine, record: Scalar) -> None:
    size, writes = m.dtype_bits[record.tensor.dtype] + 7 >> 3, record.op == Op.SET
    begin(m, Pipe.S)
    m.results[0] = -1
    if in_range(m, Parameter.INDEX, record.index, -MAX_INDEX, MAX_INDEX):
        start = record.tensor.address + record.index * size
        address = _access(m, record.tensor, start, size, writes, record.value if writes else 0)
        if address and writes:
            m.results[0] = record.value
            copy_bytes(address, address_of(m.results), size)
        elif address:
            m.results[0] = 0
            copy_bytes(address_of(m.results), address, size)
            watch_read(m, address)


@native
def issue_touch(m: Machine, record: Touch) -> int:
    tensor, start = record.tensor, record.address
    if not tensor.lease and 0 <= start - m.core[0].ub < ARENA_BYTES:
        tensor.end, tensor.lease = m.ub_bytes, m.site << LEASE_SITE_SHIFT
    elif not tensor.lease:
        tensor.lease = ~find_region(m, start)
        if not tensor.lease:
            return Verdict.UNKNOWN
    if tensor.lease > 0:
        start -= m.core[0].ub
    tensor.address, m.replayable = start, 0
    begin(m, Pipe.S)
    m.stamp |= record.raw
    address = _access(m, tensor, start, record.size, record.writes, 0)
    if address and not record.writes:
        watch_read(m, address)
    return Verdict.ALLOWED if address else Verdict.REFUSED


@native
def issue_flush(m: Machine, record: Scalar) -> None:
    if record.index or record.tensor.lease < 0:
        begin(m, Pipe.S)
        flush = at(Flush, append(m.flushes, size_of(Flush)))
        flush.block, flush.stamp = m.core[0].block, m.stamp
        flush.line = 0 if record.index else line_of(region_at(m, region_number(record.tensor)), record.tensor.address)
        m.core[0].epoch += 1
