"""Copies between global memory and UB, and the atomic modes of those that go out."""

from typing import Any

from toprope.asc import patterned_copies
from toprope.asc.enums import AtomicDtype, AtomicOp
from toprope.asc.params import DataCopyPadExtParams, DataCopyPadParams, DataCopyParams, Nd2NzParams, Nz2NdParamsFull
from toprope.asc.scalars import bits_of
from toprope.asc.tensors import BaseTensor, LocalTensor
from toprope.dtypes import DType, as_dtype
from toprope.engine.core.records import Op, Register, TPosition
from toprope.engine.launch import active_launch
from toprope.engine.machine import issue
from toprope.errors import UnsupportedError
from toprope.isa.instruction import Instruction
from toprope.isa.lanewise import ATOMIC_ADD, ATOMIC_MAX, ATOMIC_MIN

_COPY, _COPY_BLOCKS, _COPY_PAD = map(int, (Op.COPY, Op.COPY_BLOCKS, Op.COPY_PAD))
_NO_PADDING = (0, 0, 0, 0)
_UNTYPED_PADDING = "untyped padding"


def data_copy(
    dst: BaseTensor,
    src: BaseTensor,
    count: Any = None,
    slice_list2: Any = None,
    dim_value: int = 1,
    *,
    params: Any = None,
    repeat_params: DataCopyParams | None = None,
    intri_params: Any = None,
    slice_list1: Any = None,
) -> None:
    """Copy `count` elements, rounded down to whole 32-byte blocks.

    In place of the count may come a DataCopyParams for bursts, an Nd2NzParams or Nz2NdParamsFull to change the layout,
    or a list of SliceInfo for each tensor and their length.
    """
    if isinstance(count, int):
        issue(_COPY, dst.words, src.words, count)
        return
    form = count if count is not None else params or repeat_params or intri_params or slice_list1
    if isinstance(form, DataCopyParams):
        issue(_COPY_BLOCKS, dst.words, src.words, form.block_count, form.block_len, form.src_stride, form.dst_stride)
    elif isinstance(form, Nd2NzParams):
        patterned_copies.to_nz(dst, src, form)
    elif isinstance(form, Nz2NdParamsFull):
        patterned_copies.to_nd(dst, src, form)
    elif isinstance(form, list | tuple):
        patterned_copies.slices(dst, src, form[:dim_value], slice_list2[:dim_value])
    elif hasattr(form, "__index__"):
        issue(_COPY, dst.words, src.words, form)
    else:
        raise TypeError(f"data_copy needs a count or the parameters of a copy, not {type(form).__name__}")


def data_copy_pad(
    dst: BaseTensor,
    src: BaseTensor,
    data_copy_params: DataCopyParams,
    pad_params: DataCopyPadParams | DataCopyPadExtParams | None = None,
) -> None:
    """Copy bursts of any number of bytes. In UB each burst is padded to whole blocks."""
    form, padding = data_copy_params, _NO_PADDING
    if isinstance(src, LocalTensor):
        if isinstance(dst, LocalTensor):
            raise UnsupportedError("data_copy_pad between local tensors goes to the cube unit, which is not modelled")
    elif pad_params and pad_params.is_pad:
        padding = (1, pad_params.left_padding, pad_params.right_padding, bits_of(pad_params.padding_value, dst.dtype))
    else:
        if pad_params:
            padding = (0, pad_params.left_padding, pad_params.right_padding, 0)
        if (number := active_launch().locals.get(_UNTYPED_PADDING)) is not None:
            issue(Op.SET_REGISTER, Register.PAD_VALUE, bits_of(number, dst.dtype))
    issue(_COPY_PAD, dst.words, src.words, form.block_count, form.block_len, form.src_stride, form.dst_stride, padding)


def set_pad_value(padding_value: Any, pos: TPosition | None = TPosition.MAX) -> None:
    """The padding of later copies that name none. A plain number takes each copy's type; a typed one gives its bits."""
    is_typed = hasattr(padding_value, "dtype")
    active_launch().locals[_UNTYPED_PADDING] = None if is_typed else padding_value
    if is_typed:
        issue(Op.SET_REGISTER, Register.PAD_VALUE, bits_of(padding_value, as_dtype(padding_value.dtype)))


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


def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    """Set the mode of the compiler's atomic scalar store. Neither copies nor `set_value` heed it."""
    active_launch().locals[AtomicOp] = int(atomic_type), int(atomic_op)


def get_store_atomic_config() -> Any:
    return active_launch().locals.get(AtomicOp, (0, 0))
