import ml_dtypes
import numpy as np
import pytest
import torch
from adv.device import Blank, assert_close, normal, run

from toprope.asc import adv

COUNT = 16000
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -2, 0.5, -0.5, 1.5, 2.5, 1e-40, -1e-40, 3e38, -3e38, 89.2, -3]


def with_torch(function):
    return lambda x: function(torch.from_numpy(x)).numpy()


def logistic(x):
    return 1 / (1 + np.exp(-x))


def tanh_gelu(x):
    return x * logistic(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3))


# The reference in float64, and the most steps of float32 by which the result may differ from it.
REFERENCES = {
    **{name: (getattr(np, name), 0) for name in ("ceil", "floor", "round", "trunc")},
    **{name: (getattr(np, name), 1) for name in ("log", "log2", "log10")},
    **{name: (getattr(np, name), 2) for name in ("sin", "cos", "sinh", "cosh", "tanh")},
    **{name: (getattr(np, f"arc{name[1:]}"), 3) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "tan": (np.tan, 4),
    "frac": (lambda x: x - np.trunc(x), 0),
    "sign": (lambda x: np.nan_to_num(np.sign(x)), 0),
    "erf": (with_torch(torch.erf), 2),
    "erfc": (with_torch(torch.erfc), 6),
    "lgamma": (with_torch(torch.lgamma), 2),
    "digamma": (with_torch(torch.digamma), 2),
    "sigmoid": (logistic, 3),
    "silu": (lambda x: x * logistic(x), 4),
}
# Below this size, the error counts as absolute: near a root, and where a device's own formula overflows.
FLOORS = {"lgamma": 1e-2, "digamma": 1e-2, "sigmoid": 1e-30, "silu": 1e-29}


def spread(dtype, seed=0):
    """Special values, then ordinary ones, ones near 1, and ones of every size."""
    rng, part = np.random.default_rng(seed), COUNT // 4
    sizes = rng.choice([-1, 1], part) * 10 ** rng.uniform(-44, 38.5, part)
    near_one = rng.choice([-1, 1], part) * (1 + rng.normal(0, 1e-3, part))
    with np.errstate(over="ignore"):
        return np.concatenate([SPECIAL, rng.uniform(-1, 1, part), rng.normal(0, 6, part), near_one, sizes]).astype(
            dtype
        )


def steps(actual, exact, floor=0):
    """The largest error in units of the last place. Results that are not finite must match."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(actual[~finite], rounded[~finite])
        unit = np.spacing(np.clip(np.abs(rounded[finite]), floor, np.finfo(actual.dtype).max / 2).astype(actual.dtype))
        return np.max(np.abs(actual[finite].astype(float) - rounded[finite]) / unit, initial=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", REFERENCES)
def test_functions_are_accurate(name, dtype):
    reference, allowed = REFERENCES[name]
    x = spread(dtype)
    if name in ("sin", "cos", "tan"):
        x[np.isfinite(x) & (np.abs(x.astype(float)) > 1e14)] = 65504
    result, _ = run(lambda dst, src: getattr(adv, name)(dst, src, x.size), Blank(x.shape, dtype), x)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.float64))
    assert steps(result, exact, FLOORS.get(name, 0)) <= (allowed if dtype is np.float32 else min(allowed, 1))
    if name not in ("sign", "frac"):
        np.testing.assert_array_equal(np.signbit(result[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("name", "allowed"), [("power", 2), ("fmod", 0)])
def test_functions_of_two_operands_are_accurate(name, allowed, dtype):
    with np.errstate(all="ignore"):
        grid = [axis.ravel().astype(dtype) for axis in np.meshgrid(SPECIAL, SPECIAL)]
        second = np.random.default_rng(1).permutation(spread(dtype, 1))
        second[::6] = np.round(second[::6])
        x, y = np.append(grid[0], spread(dtype)[::2]), np.append(grid[1], second[::2])
        result, *_ = run(lambda *tensors: getattr(adv, name)(*tensors, x.size), Blank(x.shape, dtype), x, y)
        assert steps(result, getattr(np, name)(x.astype(float), y.astype(float))) <= allowed


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_power_takes_a_scalar_on_either_side(dtype):
    x = np.arange(24).astype(dtype)

    def body(cubes, squares, powers, src):
        adv.power(cubes, src, 3)
        adv.power(squares, src, 2)
        adv.power(powers, -2, src)

    cubes, squares, powers, _ = run(body, *(Blank(24, dtype) for _ in range(3)), x)
    assert_close(np.stack([cubes, squares]), [x**3, x**2])
    np.testing.assert_allclose(powers, (-2.0) ** x, rtol=3e-7)


def test_integer_powers_below_zero_are_cut_off():
    base, exponent = np.array([[1, -1, -1, 2, 0, 7, 3, -3], [-5, -3, -4, -1, 0, 11, 19, 5]], np.int32)
    result, *_ = run(adv.power, Blank(8, np.int32), base, exponent)
    assert result.tolist() == [1, -1, 1, 0, 1, 7**11, 3**19, -243]


ACTIVATIONS = {
    "gelu": (
        lambda dst, x, y: adv.gelu(dst, x),
        lambda x, y: torch.nn.functional.gelu(torch.tensor(x), approximate="tanh"),
    ),
    "faster_gelu": (lambda dst, x, y: adv.faster_gelu(dst, x), lambda x, y: x * logistic(1.702 * x)),
    "faster_gelu_v2": (
        lambda dst, x, y: adv.faster_gelu_v2(dst, x),
        lambda x, y: x * (np.sign(x) * (0.5 - 0.1444 * (np.minimum(abs(x), 1.769) - 1.769) ** 2) + 0.5),
    ),
    "swish": (lambda dst, x, y: adv.swish(dst, x, 1.5), lambda x, y: x * logistic(1.5 * x)),
    "swiglu": (lambda dst, x, y: adv.swiglu(dst, x, y, 1.702), lambda x, y: x * y * logistic(1.702 * y)),
    "geglu": (adv.geglu, lambda x, y: x * tanh_gelu(y)),
    "reglu": (adv.reglu, lambda x, y: x * np.maximum(y, 0)),
    "clamp_max": (lambda dst, x, y: adv.clamp_max(dst, x, 0.5), lambda x, y: np.minimum(x, 0.5)),
    "clamp_min": (lambda dst, x, y: adv.clamp_min(dst, x, 0.5), lambda x, y: np.maximum(x, 0.5)),
    "exp": (lambda dst, x, y: adv.exp(dst, x, 208, 15), lambda x, y: np.exp(x)),
    "rough_exp": (
        lambda dst, x, y: adv.exp(dst, x, 208, 2),
        lambda x, y: np.exp(x // 1) * (1 + x % 1 + (x % 1) ** 2 / 2),
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name, dtype):
    call, reference = ACTIVATIONS[name]
    x, y = normal(208, dtype), normal(208, dtype, 1)
    result, *_ = run(call, Blank(208, dtype), x, y)
    assert_close(result, reference(x.astype(float), y.astype(float)))


def test_axpy_xor_and_reglu_in_their_other_types():
    total, halves, bits = normal(32), normal(32, np.float16, 1), np.arange(-16, 16, dtype=np.int16) * 997
    coarse = normal(32, ml_dtypes.bfloat16)

    def body(total, halves, bits, other_bits, coarse):
        adv.axpy(total, halves, 3, 32)
        adv.xor(bits, bits, other_bits)
        adv.reglu(coarse, coarse, coarse)

    results = run(body, total, halves, bits, bits[::-1], coarse)
    assert_close(results[0], total + 3 * halves.astype(float))
    np.testing.assert_array_equal(results[2], bits ^ bits[::-1])
    assert_close(results[4], np.maximum(coarse.astype(float), 0) ** 2)
