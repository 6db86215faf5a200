"""Undefined bytes are followed, and reported only where they matter."""

import numpy as np
import pytest
from checker.kit import codes, exact, filled, hand, local, run, settle

import toprope
from toprope import asc
from toprope.engine.memory import Role, Span


def test_a_sum_over_padding_names_the_copy_that_padded():
    def body(x, y):
        asc.data_copy_pad(tile := local(), x, exact(5), asc.DataCopyPadParams())
        hand("MTE2_V")
        asc.whole_reduce_sum(tile, tile, 8, 1, 1, 1, 8)
        hand("V_MTE3")
        asc.data_copy_pad(y, tile, exact(1))

    (finding,) = run(body)
    assert (finding.code, finding.severity) == ("uninitialized", "error")
    assert [site.source.partition("(")[2][:2] for site in finding.sites] == ["y,", "ti"]


def test_scalar_code_may_not_read_them():
    assert codes(lambda x, y: local().get_value(0)) == ["uninitialized"]
    assert codes(lambda y: y.get_value(0), toprope.empty(8)) == ["uninitialized"]


def partly_defined(defined):
    asc.duplicate(tile := local(64), 1, defined)
    settle()
    return tile


@pytest.mark.parametrize(
    ("defined", "on_host", "on_device"),
    [(64, [], []), (57, ["uninitialized?"], []), (56, ["uninitialized"], ["uninitialized"])],
)
def test_only_the_end_of_a_last_block_can_be_padding(defined, on_host, on_device):
    def body(y):
        asc.data_copy(y, partly_defined(defined), 64)

    assert codes(body, np.zeros(64, np.float32)) == on_host
    assert codes(body, toprope.empty(64)) == on_device


def test_garbage_that_is_overwritten_is_no_fault():
    def body(x, y):
        asc.data_copy(y, partly_defined(8), 64)
        settle()
        asc.data_copy(y[8:], filled(), 56)

    assert run(body) == []


@pytest.mark.parametrize(("used", "expected"), [(8, []), (24, ["uninitialized"])])
def test_an_argument_that_is_read_back_is_a_workspace(used, expected):
    def body(stage, y):
        asc.data_copy(stage, partly_defined(8), 64)
        settle()
        asc.data_copy(tile := local(64, 256), stage, 64)
        settle()
        asc.data_copy(y, tile, used)

    assert codes(body) == expected


@pytest.mark.parametrize(("used", "expected"), [(8, []), (24, ["uninitialized"])])
def test_a_workspace_keeps_them_for_the_next_launch(used, expected):
    @asc.jit
    def first(workspace):
        (stage := asc.GlobalTensor()).set_global_buffer(workspace)
        asc.data_copy(stage, partly_defined(8), 64)

    def second(stage, y):
        asc.data_copy(tile := local(), stage, 64)
        settle()
        asc.data_copy(y, tile, used)

    first[1](memory := toprope.empty(64))
    assert codes(second, memory, np.zeros(64, np.float32)) == expected


@pytest.mark.parametrize("is_atomic", [False, True])
def test_accumulating_into_memory_that_was_never_cleared(is_atomic):
    def body(y):
        for _ in range(2):
            if is_atomic:
                asc.set_atomic_add(asc.float32)
                asc.data_copy(y, filled(), 64)
                asc.set_atomic_none()
            else:
                asc.data_copy(tile := local(), y, 64)
                settle()
                asc.data_copy(y, tile, 64)
            settle()

    assert codes(body, toprope.empty(64)) == ["uninitialized"]
    assert codes(body, toprope.to_device(np.zeros(64, np.float32))) == []


def test_an_exact_copy_has_no_padding():
    assert codes(lambda x, y: asc.data_copy_pad(y, partly_defined(12), exact(13))) == ["uninitialized"]


@pytest.mark.parametrize(("word", "expected"), [(1, []), (2, ["uninitialized"])])
def test_a_word_may_end_in_padding_but_not_consist_of_it(word, expected):
    def body(x):
        asc.data_copy_pad(tile := local(32, dtype=asc.int8), x, asc.DataCopyExtParams(1, 5), asc.DataCopyPadParams())
        tile.reinterpret_cast(asc.uint32).get_value(word)

    assert codes(body, np.ones(5, np.int8)) == expected


@pytest.mark.parametrize(("scatters", "severity"), [(True, "warning"), (False, "error")])
def test_a_scatter_may_leave_gaps_in_its_output(scatters, severity):
    @asc.jit
    def kernel(index_address, y_address):
        index, y = asc.GlobalTensor(), asc.GlobalTensor()
        index.set_global_buffer(index_address)
        y.set_global_buffer(y_address)
        asc.data_copy(y[index.get_value(0) if scatters else 8 :], filled(8), 8)

    index, y = np.int32([8]), np.zeros(16, np.float32)
    spans = Span(0, index.nbytes, asc.int32, Role.INPUT), Span(0, y.nbytes, asc.float32, Role.OUTPUT)
    with toprope.session(raises=False) as session:
        kernel.prepare(1, *spans).bind([index.ctypes.data, y.ctypes.data])()
    assert [(found.severity, found.message[:15]) for found in session.findings] == [(severity, "elements 0 to 7")]


@pytest.mark.parametrize("defined", [4, 8, 11, 16, 21])
@pytest.mark.parametrize(("extra", "expected"), [(0, []), (1, ["uninitialized"])])
def test_masks_keep_their_defined_bits_through_logic(defined, extra, expected):
    def body(x, y):
        values, ones = partly_defined(defined), filled(64, 256)
        low, high = local(32, 512, asc.uint8), local(32, 544, asc.uint8)
        asc.compare_scalar(low, values, 0, asc.CMPMODE.GE, 64)
        asc.compare_scalar(high, values, 2, asc.CMPMODE.LE, 64)
        words = low.reinterpret_cast(asc.uint16)
        asc.bitwise_and(words, words, high.reinterpret_cast(asc.uint16), 4)
        asc.bitwise_not(words, words, 4)
        asc.select(ones, low, ones, 5, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)
        settle()
        asc.data_copy_pad(y, ones, exact(defined + extra))

    assert [code.rstrip("?") for code in codes(body)] == expected


@pytest.mark.parametrize(
    ("right", "factor", "expected"), [(0, 0, []), (0, 1, ["uninitialized"]), (3, 0, ["uninitialized"])]
)
def test_a_zero_wipes_out_padding_unless_that_could_be_nan(right, factor, expected):
    def body(x, y):
        asc.data_copy_pad(tile := local(8), x, exact(5), asc.DataCopyPadParams(False, 0, right))
        asc.mul(tile, filled(8, 256, value=factor), tile, 8)
        asc.whole_reduce_sum(tile, tile, 8, 1, 1, 1, 8)
        settle()
        asc.data_copy_pad(y, tile, exact(1))

    assert codes(body) == expected


def test_a_launch_whose_data_kept_garbage_out_is_checked_again():
    @asc.jit
    def kernel(bits_address, y_address):
        bits, y = asc.GlobalTensor(), asc.GlobalTensor()
        bits.set_global_buffer(bits_address)
        y.set_global_buffer(y_address)
        asc.data_copy(mask := asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 512, 32), bits, 32)
        ones, garbage = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, start, 64) for start in (0, 256))
        asc.duplicate(ones, 1, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.select(ones, mask, ones, garbage, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y, ones, 64)

    kernel[1](np.full(32, 255, np.uint8), y := np.zeros(64, np.float32))
    with pytest.raises(toprope.KernelError, match="uninitialized"):
        kernel[1](np.zeros(32, np.uint8), y)
