"""The parameter structs of copies and vector instructions. Strides count 32-byte blocks unless they say otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from operator import index

from toprope.asc.enums import DataFormat, TransposeType
from toprope.chips import BLOCK_BYTES
from toprope.dtypes import DType


@dataclass(slots=True)
class UnaryRepeatParams:
    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8

    def strides(self) -> tuple[int, ...]:
        return self.dst_blk_stride, self.dst_rep_stride, self.src_blk_stride, self.src_rep_stride


@dataclass(slots=True)
class BinaryRepeatParams:
    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8

    def strides(self) -> tuple[int, ...]:
        first = self.dst_blk_stride, self.dst_rep_stride, self.src0_blk_stride, self.src0_rep_stride
        return *first, self.src1_blk_stride, self.src1_rep_stride


@dataclass(slots=True)
class CopyRepeatParams:
    dst_stride: int = 1
    src_stride: int = 1
    dst_repeat_size: int = 8
    src_repeat_size: int = 8

    def strides(self) -> tuple[int, ...]:
        return self.dst_stride, self.dst_repeat_size, self.src_stride, self.src_repeat_size


@dataclass(slots=True)
class GatherRepeatParams:
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8

    def byte_strides(self) -> tuple[int, int]:
        """A block stride of 0 acts as 1."""
        return index(self.dst_blk_stride or 1) * BLOCK_BYTES, index(self.dst_rep_stride) * BLOCK_BYTES


class BrcbRepeatParams(GatherRepeatParams):
    __slots__ = ()


@dataclass(slots=True)
class GatherMaskParams:
    src0_block_stride: int = 1
    repeat_times: int = 0
    src0_repeat_stride: int = 8
    src1_repeat_stride: int = 8

    def byte_strides(self) -> list[int]:
        strides = self.src0_block_stride, self.src0_repeat_stride, self.src1_repeat_stride
        return [index(stride) * BLOCK_BYTES for stride in strides]


@dataclass(slots=True)
class TransDataTo5HDParams:
    """The halves matter only for 8-bit types, whose rows are half a block."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


@dataclass(slots=True)
class TransposeParamsExt:
    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


@dataclass(slots=True)
class MrgSort4Info:
    element_lengths: Sequence[int] = (0, 0, 0, 0)
    if_exhausted_suspension: bool = False
    valid_bit: int = 0
    repeat_times: int = 1


@dataclass(slots=True)
class VdeqInfo:
    """Sixteen of each: one for each lane of a block."""

    scale: Sequence[float]
    offset: Sequence[int]
    sign_mode: Sequence[bool]


@dataclass(slots=True)
class DataCopyParams:
    """Strides are the gaps between bursts. In `data_copy_pad`, the length and a gap in global memory count bytes."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


@dataclass(slots=True)
class DataCopyExtParams(DataCopyParams):
    rsv: int = 0


@dataclass(slots=True)
class DataCopyPadParams:
    """The paddings count elements."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


@dataclass(slots=True)
class DataCopyPadExtParams:
    dtype: DType
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


@dataclass(slots=True)
class SliceInfo:
    """One axis, innermost first: pieces from `start_index` to `end_index` inclusive, with gaps of `stride` elements.

    On the first axis a piece is `burst_len` blocks; on the others it is one index.
    """

    start_index: int = 0
    end_index: int = BLOCK_BYTES - 1
    stride: int = 0
    burst_len: int = BLOCK_BYTES
    shape_value: int = 0


@dataclass(slots=True)
class Nd2NzParams:
    """The source's strides and that between matrices count elements."""

    nd_num: int = 0
    n_value: int = 0
    d_value: int = 0
    src_nd_matrix_stride: int = 0
    src_d_value: int = 0
    dst_nz_c0_stride: int = 0
    dst_nz_n_stride: int = 0
    dst_nz_matrix_stride: int = 0


@dataclass(slots=True)
class Nz2NdParamsFull:
    """The source's strides count 256 and 16 elements, and the destination's count elements."""

    nd_num: int = 1
    n_value: int = 0
    d_value: int = 0
    src_nd_matrix_stride: int = 1
    src_n_stride: int = 0
    dst_d_stride: int = 0
    dst_nd_matrix_stride: int = 1


@dataclass(slots=True)
class ShapeInfo:
    shape: Sequence[int] = ()
    original_shape: Sequence[int] | None = None
    data_format: DataFormat = DataFormat.ND


def get_shape_size(shape_info: ShapeInfo) -> int:
    return prod(shape_info.shape) if shape_info.shape else 0
