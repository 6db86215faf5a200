import ctypes
import math
import operator

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import toprope
from toprope import asc

quick = settings(max_examples=60, deadline=None, derandomize=True)
libc = ctypes.CDLL(None)


class Division(ctypes.Structure):
    _fields_ = (("quotient", ctypes.c_int), ("remainder", ctypes.c_int))


libc.div.restype = Division


def inside(function, *args, cores=1):
    """What a function of its arguments gives in each block of a kernel."""
    results = []
    asc.jit(lambda *given: results.append(asc.jit(function)(*given)))[cores](*args)
    return results[0] if cores == 1 else results


@quick
@given(st.integers(-(2**31) + 1, 2**31 - 1), st.integers(-1000, 1000))
def test_integers_divide_as_in_c(a, b):
    assume(b)
    c = libc.div(a, b)
    assert inside(lambda x, y: (x / y, x // y, x % y, a // y, x % b), a, b) == (
        *(c.quotient, c.quotient, c.remainder),
        *(c.quotient, c.remainder),
    )


@quick
@given(st.floats(), st.floats(), st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv]))
def test_floats_round_to_float32_at_every_step(a, b, operation):
    with np.errstate(all="ignore"):
        wanted = operation(operation(np.float32(a), np.float32(b)), np.float32(0.1))
    actual = inside(lambda x, y: operation(operation(x, y), 0.1), a, b)
    assert actual == wanted or (math.isnan(actual) and np.isnan(wanted))


def test_block_indices_loop_variables_and_fields_are_run_time_scalars():
    class Tiling(asc.Struct):
        count = asc.Field(asc.int32, -7)

    def quotients(tiling):
        return [(asc.get_block_idx() - 7) / 2, *(i / 2 for i in range(-7, -6)), tiling.count / 2]

    assert inside(quotients, Tiling()) == [-3, -3, -3]


def test_a_constexpr_stays_a_python_value():
    seen = []

    @asc.jit
    def kernel(constant: asc.ConstExpr[int], variable: int):
        seen.extend([constant / 2, constant // 2, variable / 2])

    kernel[1](-7, variable=-7)
    assert seen == [-3.5, -4, -3]


def test_a_wider_or_floating_operand_gives_the_type():
    assert inside(lambda x, y: (x * y, y * x, x / 2.0), 1 << 30, np.int64(8)) == (1 << 33, 1 << 33, 2.0**29)


def test_unsigned_arithmetic_wraps_quietly_and_signed_overflow_is_a_finding():
    assert inside(lambda x: x - 2, np.uint32(1)) == 2**32 - 1
    with pytest.raises(toprope.KernelError, match=r"integer-overflow.*4,294,967,296"):
        inside(lambda x: x * 4, 1 << 30)


def test_numbers_that_do_not_fit_are_refused_by_name():
    class Tiling(asc.Struct):
        repeats = asc.Field(asc.uint8)

    with pytest.raises(OverflowError, match=r"argument size.*int64"):
        asc.jit(lambda size: None)[1](1 << 31)
    with pytest.raises(OverflowError, match=r"Tiling\.repeats: 256"):
        asc.jit(lambda tiling: None)[1](Tiling(repeats=256))


def test_each_block_gets_its_own_struct():
    class Tiling(asc.Struct):
        count = asc.Field(asc.int32)

    def bump(tiling):
        tiling.count += 1
        return tiling.count

    assert inside(bump, Tiling(count=4), cores=3) == [5, 5, 5]
