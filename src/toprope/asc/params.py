"""The parameter structs of copies and vector instructions. Strides count 32-byte blocks unless they say otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from toprope.asc.enums import DataFormat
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
class DataCopyParams:
    """The strides are the gaps between bursts. In `data_copy_pad`, the length and a gap in global memory count bytes."""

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
class ShapeInfo:
    shape: Sequence[int] = ()
    original_shape: Sequence[int] | None = None
    data_format: DataFormat = DataFormat.ND


def get_shape_size(shape_info: ShapeInfo) -> int:
    return prod(shape_info.shape) if shape_info.shape else 0
