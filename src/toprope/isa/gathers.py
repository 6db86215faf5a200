"""The routines that pick elements by offsets or by bits. Addresses are offsets into UB, and strides count bytes."""

from toprope.chips import BLOCK_BYTES
from toprope.dtypes import uint16, uint32
from toprope.isa.instruction import Routine, Trait
from toprope.isa.lanewise import WORDS
from toprope.isa.measures import Measured
from toprope.native.jit import Library
from toprope.native.language import Struct, bytes_at, copy_bytes, native, words_at

_OFFSET_MASK = (1 << 32) - 1
# Times a byte's lowest set bit, this sequence shows three bits that differ for each place; a nibble holds the place.
_DE_BRUIJN = 0b00011101
_PLACES = sum(place << 4 * (_DE_BRUIJN << place >> 5 & 7) for place in range(8))


class Gather(Struct):
    dst: int
    src: int
    offsets: int
    width: int  # of what one offset fetches
    lanes: int
    repeats: int
    lane_stride: int  # these two are the destination's
    repeat_stride: int
    offsets_stride: int
    highest: int  # offset, as measured; the destination might overwrite the offsets with larger ones


class Compress(Struct):
    dst: int
    src: int
    bits: int  # the address of the pattern, or minus the byte that a fixed one repeats
    width: int
    lanes: int
    repeats: int
    block_stride: int
    repeat_stride: int
    bits_stride: int
    kept: int  # as measured


@native
def _copy_element(target: int, source: int, width: int) -> None:
    """A copy of a constant size is a single move. Sharing the engine's copy of any size halves a gather's speed."""
    if width == 4:
        copy_bytes(target, source, 4)
    elif width == 2:
        copy_bytes(target, source, 2)
    else:
        copy_bytes(target, source, BLOCK_BYTES)


@native
def measure_gather(job: Gather, ub: int, extent: Measured) -> int:
    lowest, highest, odd = _OFFSET_MASK, 0, 0
    for repeat in range(job.repeats):
        offsets = ub + job.offsets + repeat * job.offsets_stride
        for lane in range(job.lanes):
            offset = words_at(offsets + 4 * lane)[0] & _OFFSET_MASK
            lowest, highest = min(lowest, offset), max(highest, offset)
            odd = max(odd, offset if offset & job.width - 1 else 0)
    job.highest = highest
    extent.start, extent.size, extent.sample = job.src + lowest, highest - lowest + job.width, job.src + odd
    return 0


@native
def gather(job: Gather, data: int, control: int) -> int:
    source, width, stride, highest = data + job.src, job.width, job.lane_stride, job.highest
    for repeat in range(job.repeats):
        offsets, target = (
            control + job.offsets + repeat * job.offsets_stride,
            data + job.dst + repeat * job.repeat_stride,
        )
        for lane in range(job.lanes):
            offset = min(words_at(offsets + 4 * lane)[0] & _OFFSET_MASK, highest)
            _copy_element(target + lane * stride, source + offset, width)
    return 0


@native
def _lowest_place(byte: int) -> int:
    return _PLACES >> ((byte & -byte) * _DE_BRUIJN >> 3 & 0x1C) & 7


@native
def _pattern(bits: int, lane: int, lanes: int) -> int:
    """The bits of eight lanes, from a multiple of eight."""
    return (-bits if bits < 0 else bytes_at(bits)[lane >> 3]) & (1 << min(lanes - lane, 8)) - 1


@native
def measure_compress(job: Compress, ub: int, extent: Measured) -> int:
    kept, is_fixed = 0, job.bits < 0
    for repeat in range(1 if is_fixed else job.repeats):
        for lane in range(0, job.lanes, 8):
            bits = _pattern(job.bits if is_fixed else ub + job.bits + repeat * job.bits_stride, lane, job.lanes)
            kept += (bits * 0x08040201 >> 3 & 0x11111111) * 0x11111111 >> 28 & 15  # how many are set
    job.kept = kept * job.repeats if is_fixed else kept
    extent.start, extent.size, extent.sample = job.dst, job.kept * job.width, job.dst
    return 0


@native
def _compress_regularly(job: Compress, data: int) -> None:
    """A fixed pattern over neighbouring blocks keeps every first, second or fourth element."""
    width, per_repeat = job.width, job.kept // job.repeats
    step = width * (1 if job.bits == -0xFF else 2 if job.bits == -0x55 or job.bits == -0xAA else 4)
    for repeat in range(job.repeats):
        target = data + job.dst + repeat * per_repeat * width
        source = data + job.src + repeat * job.repeat_stride + _lowest_place(-job.bits) * width
        for index in range(per_repeat):
            _copy_element(target + index * width, source + index * step, width)


@native
def compress(job: Compress, data: int, control: int) -> int:
    if job.bits < 0 and job.block_stride == BLOCK_BYTES:
        _compress_regularly(job, data)
        return job.kept
    target, width, lanes, block_stride = data + job.dst, job.width, job.lanes, job.block_stride
    end = target + job.kept * width
    for repeat in range(job.repeats):
        pattern = job.bits if job.bits < 0 else control + job.bits + repeat * job.bits_stride
        first = data + job.src + repeat * job.repeat_stride
        for lane in range(0, lanes, 8):
            bits, source = (
                _pattern(pattern, lane, lanes),
                first + (lane * width >> 5) * block_stride + (lane * width & 31),
            )
            while bits and target < end:
                _copy_element(target, source + _lowest_place(bits) * width, width)
                target += width
                bits &= bits - 1
    return job.kept


_LIBRARY = Library("the gathering instructions", measure_gather, gather, measure_compress, compress)

GATHER, GATHER_BLOCKS = (
    Routine(
        name=name,
        summary=f"the {fetched} of src at these byte offsets",
        signatures={(dtype, dtype, uint32): [0] for dtype in types},
        cycles=cycles,
        traits=Trait.DISJOINT,
        code=lambda _: _LIBRARY.address(gather),
        measure=lambda: _LIBRARY.address(measure_gather),
    )
    for name, fetched, types, cycles in (
        ("gather", "elements", WORDS, (128 / 5, 64 / 5)),
        ("gatherb", "blocks", (uint16, uint32), (1, 1)),
    )
)
COMPRESS = Routine(
    name="gather_mask",
    summary="the elements of src whose bits are set in a pattern",
    signatures={(dtype, dtype): [0] for dtype in WORDS},
    cycles=(2, 2),
    code=lambda _: _LIBRARY.address(compress),
    measure=lambda: _LIBRARY.address(measure_compress),
)
