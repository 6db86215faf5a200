"""Copies between global memory and UB, and the atomic modes of those that go out."""

from typing import Any

from toprope.asc.params import DataCopyPadExtParams, DataCopyPadParams, DataCopyParams
from toprope.asc.scalars import bits_of
from toprope.asc.tensors import BaseTensor, LocalTensor
from toprope.dtypes import DType, float32, int32
from toprope.engine.core.records import Op, Register, TPosition
from toprope.engine.machine import issue
from toprope.errors import UnsupportedError
from toprope.isa.instruction import Instruction
from toprope.isa.lanewise import ATOMIC_ADD, ATOMIC_MAX, ATOMIC_MIN

_COPY, _COPY_BLOCKS, _COPY_PAD = map(int, (Op.COPY, Op.COPY_BLOCKS, Op.COPY_PAD))
_NO_PADDING = (0, 0, 0, 0)


def data_copy(
    dst: BaseTensor,
    src: BaseTensor,
    count: Any = None,
    enhanced_params: object = None,
    *,
    repeat_params: DataCopyParams | None = None,
    intri_params: DataCopyParams | None = None,
) -> None:
    """Copy `count` elements, rounded down to whole 32-byte blocks, or the bursts that a DataCopyParams describes."""
    if isinstance(count, int):
        issue(_COPY, dst.words, src.words, count)
        return
    bursts = count or repeat_params or intri_params
    if not isinstance(bursts, DataCopyParams):
        raise TypeError(f"data_copy needs a count or a DataCopyParams, not {type(bursts).__name__}")
    issue(
        _COPY_BLOCKS, dst.words, src.words, bursts.block_count, bursts.block_len, bursts.src_stride, bursts.dst_stride
    )


def data_copy_pad(
    dst: BaseTensor,
    src: BaseTensor,
    data_copy_params: DataCopyParams,
    pad_params: DataCopyPadParams | DataCopyPadExtParams | None = None,
) -> None:
    """Copy bursts of any number of bytes. In UB each burst is padded to whole blocks."""
    bursts, padding = data_copy_params, _NO_PADDING
    if pad_params:
        if isinstance(src, LocalTensor):
            raise UnsupportedError("data_copy_pad between local tensors goes to the cube unit, which is not modelled")
        value = bits_of(pad_params.padding_value, dst.dtype) if pad_params.is_pad else 0
        padding = (pad_params.is_pad, pad_params.left_padding, pad_params.right_padding, value)
    issue(
        _COPY_PAD,
        dst.words,
        src.words,
        bursts.block_count,
        bursts.block_len,
        bursts.src_stride,
        bursts.dst_stride,
        padding,
    )


def set_pad_value(padding_value: Any, pos: TPosition | None = TPosition.MAX) -> None:
    """The padding of later copies that name none. A plain number counts as int32 or float32."""
    dtype = getattr(padding_value, "dtype", None) or (float32 if isinstance(padding_value, float) else int32)
    issue(Op.SET_REGISTER, Register.PAD_VALUE, bits_of(padding_value, dtype))


def _set_atomic(instruction: Instruction, dtype: DType) -> None:
    set_atomic_type(dtype)
    issue(Op.SET_REGISTER, Register.ATOMIC, instruction.number)


def set_atomic_add(dtype: DType) -> None:
    """Later copies to global memory add to what is there, as `dtype`."""
    _set_atomic(ATOMIC_ADD, dtype)


def set_atomic_max(dtype: DType) -> None:
    _set_atomic(ATOMIC_MAX, dtype)


def set_atomic_min(dtype: DType) -> None:
    _set_atomic(ATOMIC_MIN, dtype)


def set_atomic_type(dtype: DType) -> None:
    issue(Op.SET_REGISTER, Register.ATOMIC_TYPE, dtype.code)


def set_atomic_none() -> None:
    issue(Op.SET_REGISTER, Register.ATOMIC, 0)
