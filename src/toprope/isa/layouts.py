"""The routines that fill, broadcast and transpose. Their arguments are offsets into UB and strides, in bytes."""

from collections.abc import Callable, Iterable
from typing import Any

from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DType, float16, float32, int8, int16, int32, uint8, uint16
from toprope.isa.instruction import Routine, Trait, Variant
from toprope.isa.lanewise import FLOATS, INTEGERS, NUMBERS, WORDS
from toprope.isa.lowering import Body

ROWS = 16
REGISTER_BYTES = 16  # of the comparison register


def _routine(
    name: str,
    types: Iterable[DType],
    tensors: int,
    emit: Callable[..., None],
    arguments: int,
    summary: str,
    **details: Any,
) -> Routine:
    """Add an entry whose tensors have one type. Its code is `emit(body, dtype, memory, *arguments)`."""

    def code(variant: Variant) -> int:
        body = Body(arguments, direct=2)
        emit(body, variant.dtypes[0] if tensors else uint8, body.direct[0], *body.arguments)
        return body.finish()

    return Routine(
        name=name, summary=summary, signatures={(dtype,) * tensors: [0] for dtype in types}, code=code, **details
    )


def _index(body: Body, dtype: DType, memory: Any, *arguments: Any) -> None:
    dst, stride, repeats, lanes, first_value, first_lane, repeat_lanes = arguments
    exact = float32 if dtype.is_float() else int32
    with body.loop(repeats) as repeat:
        lane = None
        for width in (16, 1):
            with body.loop(lanes, width, lane) as lane:
                first = body.unpack(first_value, dtype, 1).to(exact).pick([0] * width)
                number = body.unpack(body.offset(first_lane, (repeat, repeat_lanes), (lane, 1)), int32, 1)
                values = first + (number.pick([0] * width) + first.numbers(int32)).to(exact)
                body.store(body.offset(memory, (dst, 1), (repeat, stride), (lane, dtype.size)), values.to(dtype))


def _broadcast(body: Body, dtype: DType, memory: Any, *arguments: Any) -> None:
    dst, src, repeats, block_stride, repeat_stride = arguments
    with body.loop(repeats) as repeat:
        values = body.load(body.offset(memory, (src, 1), (repeat, 8 * dtype.size)), dtype, 8).bits()
        for block in range(8):
            target = body.offset(memory, (dst, 1), (repeat, repeat_stride), (block, block_stride))
            body.store(target, values.pick([block] * (BLOCK_BYTES // dtype.size)))


def _transpose_rows(body: Body, dtype: DType, memory: Any, *arguments: Any) -> None:
    repeats, dst_stride, src_stride, *starts = arguments
    plain, width = {1: int8, 2: int16, 4: int32}[dtype.size], min(ROWS, BLOCK_BYTES // dtype.size)
    zipped = [lane // 2 + lane % 2 * width for lane in range(2 * width)]
    with body.loop(repeats) as repeat:
        rows = [body.load(body.offset(memory, (src, 1), (repeat, src_stride)), plain, width) for src in starts[ROWS:]]
        for _ in range(4):  # each round moves one bit of the row number into the lane number
            pairs = zip(rows[: ROWS // 2], rows[ROWS // 2 :], strict=True)
            rows = [low.pick(half, high) for low, high in pairs for half in (zipped[:width], zipped[width:])]
        for dst, row in zip(starts, rows, strict=False):
            body.store(body.offset(memory, (dst, 1), (repeat, dst_stride)), row)


def _transpose_matrices(body: Body, dtype: DType, memory: Any, *arguments: Any) -> None:
    dst, src, count, rows, columns = arguments
    with body.loop(count) as matrix, body.loop(columns) as column, body.loop(rows) as row:
        source = body.offset(column, (body.offset(row, (matrix, rows)), columns))
        target = body.offset(row, (body.offset(column, (matrix, columns)), rows))
        element = body.load(body.offset(memory, (src, 1), (source, dtype.size)), uint8, dtype.size)
        body.store(body.offset(memory, (dst, 1), (target, dtype.size)), element)


def _move_register(body: Body, dtype: DType, memory: Any, dst: Any, src: Any) -> None:
    body.store(body.offset(memory, (dst, 1)), body.load(body.offset(memory, (src, 1)), dtype, REGISTER_BYTES))


_TRANSPOSED = (int8, uint8, *INTEGERS, *FLOATS)

INDEX = _routine("create_vec_index", NUMBERS, 1, _index, 7, "first_value, first_value + 1 and so on")
BROADCAST = _routine("brcb", WORDS, 2, _broadcast, 5, "a block of copies of each element of src", traits=Trait.DISJOINT)
TRANSPOSE = _routine(
    "transpose", (int16, uint16, float16), 2, _transpose_rows, 3 + 2 * ROWS, "a 16 by 16 matrix, transposed"
)
TRANSPOSE_PLANES = _routine(
    "transpose", _TRANSPOSED, 2, _transpose_matrices, 5, "with params: NCHW as NHWC, or the reverse"
)
TRANSPOSE_BLOCKS = _routine(
    "trans_data_to_5hd",
    _TRANSPOSED,
    2,
    _transpose_rows,
    3 + 2 * ROWS,
    "16 scattered blocks, transposed",
    cxx=("TransDataTo5HD",),
)
SET_COMPARISON = _routine("set_cmp_mask", [uint8], 0, _move_register, 2, "fills the comparison register from src")
GET_COMPARISON = _routine("get_cmp_mask", [uint8], 0, _move_register, 2, "the comparison register")
