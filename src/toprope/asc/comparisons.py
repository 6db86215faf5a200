"""Compare and Select, with their results in a tensor of bits or in the comparison register."""

from typing import Any

from toprope.asc.params import BinaryRepeatParams
from toprope.asc.routines import READ, WRITE, issue_routine, operand, register, tensors_at
from toprope.asc.scalars import bits_of
from toprope.asc.tensors import LocalTensor
from toprope.asc.vector import Mask, issue_lanewise
from toprope.dtypes import uint8, uint32
from toprope.isa.lanewise import COMPARE, COMPARE_SCALAR, COMPARE_TO_REGISTER, SELECTS
from toprope.isa.layouts import GET_COMPARISON, REGISTER_BYTES, SET_COMPARISON
from toprope.isa.modes import CMPMODE, SelMode, Spr

_BITS = register(Spr.COMPARISON, uint8)
_TENSORS = frozenset({"dst", "src0", "src1"})


def _compare_to_tensor(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, cmp_mode: CMPMODE, *form: Any, **named: Any
) -> None:
    issue_lanewise(COMPARE, cmp_mode, 0, (dst, src0, src1), *form, **named)


def _compare_to_register(
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None:
    issue_lanewise(COMPARE_TO_REGISTER, cmp_mode, 0, (_BITS, src0, src1), mask, 1, repeat_params, is_set_mask)


def compare(*arguments: Any, **named: Any) -> None:
    """`compare(dst, src0, src1, cmp_mode, ...)` gives one bit of dst for each lane: src0 against src1.

    `compare(src0, src1, cmp_mode, mask, repeat_params)` puts the bits of one repeat in the comparison register.
    """
    has_dst = (
        isinstance(arguments[2], LocalTensor)
        if len(arguments) > 2
        else len(arguments) + len(_TENSORS & named.keys()) == 3
    )
    (_compare_to_tensor if has_dst else _compare_to_register)(*arguments, **named)


def compare_scalar(
    dst: LocalTensor, src0: LocalTensor, src1_scalar: float, cmp_mode: CMPMODE, *form: Any, **named: Any
) -> None:
    """One bit of dst for each lane: src0 against the scalar."""
    issue_lanewise(COMPARE_SCALAR, cmp_mode, bits_of(src1_scalar, src0.dtype), (dst, src0), *form, **named)


def _select_by_tensor(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor | float,
    sel_mode: SelMode,
    *form: Any,
    **named: Any,
) -> None:
    if isinstance(src1, LocalTensor):
        issue_lanewise(SELECTS[sel_mode], 0, 0, (dst, sel_mask, src0, src1), *form, **named)
    else:
        issue_lanewise(SELECTS[sel_mode], 0, bits_of(src1, src0.dtype), (dst, sel_mask, src0), *form, **named)


def _select_register_value(
    dst: LocalTensor, sel_mask: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BinaryRepeatParams
) -> None:
    scalar = register(Spr.COMPARISON, src0.dtype).get_value(0)
    _select_by_tensor(
        dst, sel_mask, src0, scalar, SelMode.VSEL_TENSOR_SCALAR_MODE, 0, repeat_times, repeat_params, False
    )


def select_by_register(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    sel_mode: SelMode,
    origin: int = 0,
) -> None:
    """`origin` is the address that `get_phy_addr` gives to the start of UB."""
    bits = _BITS
    if sel_mode == SelMode.VSEL_TENSOR_TENSOR_MODE:
        address = int(register(Spr.COMPARISON, uint32).get_value(0))
        (bits,) = tensors_at([(address - origin) % 2**32], uint8)
    _select_by_tensor(dst, bits, src0, src1, sel_mode, 0, repeat_times, repeat_params, False)


def select(*arguments: Any, **named: Any) -> None:
    """`select(dst, sel_mask, src0, src1, sel_mode, ...)` gives src0 where the bit of sel_mask is 1, otherwise src1.

    Two forms use the mask of `set_vector_mask` and the comparison register. In
    `select(dst, sel_mask, src0, repeat_times, repeat_params)` the register holds the scalar src1. In
    `select(dst, src0, src1, repeat_times, repeat_params, sel_mode)` it holds the bits or, in mode 2, their address.
    """
    given = len(arguments) + len(named)
    has_strides = "repeat_params" in named or (len(arguments) > 4 and isinstance(arguments[4], BinaryRepeatParams))
    if given > 6 or not has_strides:
        _select_by_tensor(*arguments, **named)
    elif given == 6:
        select_by_register(*arguments, **named)
    else:
        _select_register_value(*arguments, **named)


def set_cmp_mask(src: LocalTensor) -> None:
    """Fill the comparison register with the first 16 bytes of src."""
    operands = operand(_BITS, 0, WRITE, REGISTER_BYTES), operand(src, 1, READ, REGISTER_BYTES, alignment=REGISTER_BYTES)
    issue_routine(SET_COMPARISON, (), 1, operands, _BITS.words[0], src.words[0])


def get_cmp_mask(dst: LocalTensor) -> None:
    """Copy the comparison register to the first 16 bytes of dst."""
    operands = operand(dst, 0, WRITE, REGISTER_BYTES, alignment=REGISTER_BYTES), operand(_BITS, 1, READ, REGISTER_BYTES)
    issue_routine(GET_COMPARISON, (), 1, operands, dst.words[0], _BITS.words[0])
