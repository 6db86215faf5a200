import ml_dtypes
import numpy as np
import pytest

from toprope.testing.comparison import Comparison

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def agrees(got, wanted, rtol=None, atol=None):
    findings, _ = Comparison(lambda: wanted, {}, {"y": np.asarray(got)}, rtol, atol).run()
    return not findings


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_rounding_passes_and_one_wrong_element_fails_at_any_scale(dtype, scale):
    exact = np.random.default_rng(0).uniform(-scale, scale, 1000)
    got = exact.astype(dtype)
    assert agrees(got, exact)
    got[500] += dtype(scale / 20)
    assert not agrees(got, exact)


def test_float32_that_went_through_float16_fails():
    exact = np.random.default_rng(0).uniform(1, 2, 100)
    assert not agrees(exact.astype(np.float16).astype(np.float32), exact)


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_agree_only_with_themselves(dtype):
    values = [np.nan, np.inf, -np.inf, 0, 1]
    table = [[agrees(np.array(got, dtype), np.float64(wanted)) for wanted in values] for got in values]
    assert table == np.eye(len(values), dtype=bool).tolist()


def test_overflow_is_what_rounding_gives():
    assert agrees(np.float16("inf"), 1e6)
    assert not agrees(np.float16(65504), 1e6)


def test_integers_are_exact_unless_a_tolerance_is_given():
    assert not agrees(np.int64(2**62), np.int64(2**62 + 1))
    assert not agrees(np.int8(3), 3.5)
    assert agrees(np.int8(3), 4, atol=1)
    assert agrees(np.int8(-56), 200)
    assert not agrees(np.array([True, False]), np.array([True, True]))


def test_shapes_may_differ_only_in_ones():
    assert agrees(np.ones(1, np.float32), 1.0)
    assert not agrees(np.ones((2, 3), np.float32), np.ones((3, 2)))
    assert not agrees(np.ones(3, np.float32), 1.0)


def test_the_result_in_the_given_types_passes_too():
    def cancels(x):
        return (x + 2000) - 2000

    x = np.linspace(0, 0.4, 100, dtype=np.float16)
    for got, expected in [(x, []), (cancels(x), []), (x + np.float16(0.2), ["mismatch"])]:
        findings, _ = Comparison(cancels, {"x": x}, {"y": got}, None, None).run()
        assert [finding.code for finding in findings] == expected


@pytest.mark.parametrize(("dtype", "codes"), [(np.float16, []), (np.float32, ["mismatch"])])
def test_a_wide_output_has_the_tolerance_of_a_narrow_input(dtype, codes):
    x = np.ones(3, dtype)
    findings, _ = Comparison(np.square, {"x": x}, {"y": np.full(3, 1.001, np.float32)}, None, None).run()
    assert [finding.code for finding in findings] == codes
