import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import toprope
from toprope import AclError, Input, OpDef, Operator, Output, ops
from toprope.dtypes import as_dtype
from toprope.ops import primitives
from toprope.ops.arithmetic import DTYPES

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def sample(shape, dtype, seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * 20
    return values > 0 if dtype == "bool" else (values.abs() if dtype == "uint8" else values).to(getattr(torch, dtype))


def same(result, expected):
    return result.dtype == expected.dtype and torch.equal(result, expected)


def composite(function):
    return Operator(OpDef("Chain", [Input("x")], [Output("y")], compose=function))


@pytest.mark.parametrize("first", DTYPES)
def test_promotion_and_values_match_pytorch(first):
    for second in DTYPES:
        x, y = sample((3, 37), first), sample(37, second, 1)
        assert same(ops.add(x, y), x + y), second
        assert same(ops.mul(y, x), y * x), second


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != "bool"])
def test_alpha(dtype):
    x, y = sample(5000, dtype), sample(5000, dtype, 1)
    alpha = 0.3 if "float" in dtype else 3
    wide = torch.float32 if dtype in ("float16", "bfloat16") else x.dtype
    assert same(ops.add(x, y, alpha), (x.to(wide) + y.to(wide) * alpha).to(x.dtype))
    arrays = [toprope.as_tensor(tensor).numpy() for tensor in (x, y)]
    assert ops.add(*arrays, alpha).tobytes() == ops.add.definition.reference(*arrays, alpha).tobytes()


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (4097,), (300_001,)])
def test_sizes_on_first_and_repeated_calls(shape):
    for seed in range(2):
        x, y = sample(shape, "float32", seed), sample(shape, "float32", 9)
        assert same(ops.add(x, y), x + y)


def test_output_may_be_strided_wider_or_an_input():
    x, y = np.arange(12_000, dtype=np.float32).reshape(3, -1), np.float32([[1], [2], [3]])
    wide = np.zeros((8000, 3))
    assert ops.add(x, y, out=(out := wide[::2].T)) is out
    assert np.array_equal(out, x + y) and not wide[1::2].any()
    expected = x * y
    assert np.array_equal(ops.mul(x, y, out=x), expected)
    flat = np.arange(20_000, dtype=np.float32)
    ops.add(flat[:-1], flat[:-1], out=flat[1:])
    assert np.array_equal(flat[1:], 2 * np.arange(19_999))


def test_dense_operands_need_one_kernel_and_no_workspace():
    x = np.ones(8, np.float32)
    executor = ops.add.prepare(x, x, out=np.empty_like(x))
    assert (executor.kernels, executor.workspace_size) == (["Add"], 0)


@pytest.mark.parametrize(
    ("arguments", "out", "cause"),
    [
        ((np.ones(3), np.ones(4)), None, "do not broadcast"),
        ((np.ones(3), np.ones(3)), np.zeros(3, np.int32), "cannot be stored"),
        ((np.ones(3), np.ones(3)), np.zeros(4), "out has shape"),
        ((np.ones(3), np.ones(3)), np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,)), "overlap"),
        ((np.ones(3, int), np.ones(3, int), 0.5), None, "alpha is 0.5"),
        ((np.ones(3), np.ones(3), "2"), None, "alpha must be a number"),
        ((np.ones(3), np.ones(3, np.uint32)), None, "y is uint32"),
        ((np.ones(3), np.ones(3, complex)), None, "y: no Ascend element type"),
    ],
)
def test_refusals(arguments, out, cause):
    with pytest.raises(AclError, match=cause) as refused:
        ops.add(*arguments, out=out)
    assert refused.value.code == 161002
    assert out is None or not out.any()


@st.composite
def views(draw, shape, dtype, broadcasts):
    """A view of `shape` into a larger array, and that array."""
    steps = [draw(st.sampled_from([1, 1, 1, 2, 3, -1] + [0] * 2 * broadcasts)) for _ in shape]
    order = draw(st.permutations(range(len(shape))))
    stored = [shape[axis] * abs(steps[axis]) + draw(st.integers(not steps[axis], 2)) for axis in order]
    base = np.random.default_rng(sum(stored)).integers(1, 100, stored).astype(dtype)
    view = base.transpose(np.argsort(order))[tuple(slice(None, None, step or 1) for step in steps)]
    return np.broadcast_to(
        view[tuple(slice(n if step else 1) for n, step in zip(shape, steps, strict=True))], shape
    ) if broadcasts else view[tuple(map(slice, shape))], base


@quick
@given(st.data(), st.lists(st.sampled_from([1, 2, 3, 8, 33]), min_size=1, max_size=4), st.sampled_from("bhfd"))
def test_copies_between_any_views(data, shape, dtype):
    (source, _), (destination, base) = (data.draw(views(shape, dtype, broadcasts)) for broadcasts in (True, False))
    copy, before = composite(lambda builder, x: x), base.copy()
    destination[...] = source
    expected = base.copy()
    for _ in range(2):
        base[...] = before
        copy(source, out=destination)
        assert np.array_equal(base, expected)


@pytest.mark.parametrize("auto_sync", [True, False])
def test_layout_primitives(auto_sync):
    x = np.arange(2 * 70 * 300, dtype=np.int32).reshape(2, 70, 300)
    cases = [
        (lambda b, x: primitives.transpose(b, x, (2, 0, 1)), x.transpose(2, 0, 1)),
        (lambda b, x: primitives.reshape(b, x.permute((1, 0, 2)), (-1, 20)), x.transpose(1, 0, 2).reshape(-1, 20)),
        (lambda b, x: primitives.broadcast(b, x[:, :1], (3, 2, 9, 300)), np.broadcast_to(x[:, :1], (3, 2, 9, 300))),
        (lambda b, x: primitives.broadcast(b, x[0, :, :1], (70, 999)), np.broadcast_to(x[0, :, :1], (70, 999))),
        (lambda b, x: primitives.contiguous(b, x[1, ::-1, 5]), x[1, ::-1, 5]),
        (lambda b, x: primitives.fill(b, (5, 9001), -1.5, "float16"), np.full((5, 9001), -1.5)),
        (lambda b, x: primitives.broadcast(b, x[1, 2, 3], 16_385), np.full(16_385, x[1, 2, 3])),
        (lambda b, x: primitives.fill(b, 5, 7, "int64"), np.full(5, 7)),
        (lambda b, x: primitives.axpy(b, *[primitives.cast(b, x, "float32")] * 2, 2), 3 * x),
        (lambda b, x: primitives.sqrt(b, primitives.fill(b, 500_000, 9, "bfloat16")), np.full(500_000, 3)),
    ]
    with toprope.session(auto_sync=auto_sync) as session:
        for function, expected in cases:
            operator = composite(function)
            assert np.array_equal(operator(x), expected) and np.array_equal(operator(x), expected)
    assert not session.findings


def test_casts_match_pytorch():
    for source, to in itertools.permutations(DTYPES, 2):
        x = sample(100, source).abs() if source != "bool" else sample(100, source)
        assert same(composite(lambda b, x, to=to: primitives.cast(b, x, to))(x), x.to(getattr(torch, to))), (source, to)
        promoted = primitives.promote_types(as_dtype(source), as_dtype(to))
        assert promoted is as_dtype(torch.promote_types(x.dtype, getattr(torch, to)))


STEPS = {
    "add": (primitives.add, np.add),
    "mul": (primitives.mul, np.multiply),
    "sub": (primitives.sub, np.subtract),
    "turn": (lambda b, x, _: primitives.transpose(b, x, (1, 0)), lambda x, _: x.T),
    "row": (lambda b, x, y: primitives.add(b, x, y[1]), lambda x, y: x + y[1]),
    "round": (
        lambda b, x, _: primitives.cast(b, primitives.cast(b, x, "float16"), "float32"),
        lambda x, _: x.astype(np.float16).astype(np.float32),
    ),
}


@settings(quick, max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 5), st.integers(0, 9)), min_size=3, max_size=14))
def test_random_composites_give_the_same_bits_under_every_planner(program):
    def evaluate(x, apply):
        values = [x]
        for name, first, second in program:
            values.append(apply(name, values[-1 - first % len(values)], values[second % len(values)]))
        return apply("add", values[-1], values[len(values) // 2])

    x = np.random.default_rng(0).uniform(-0.5, 0.5, (24, 24)).astype(np.float32)
    expected = evaluate(x, lambda name, *operands: STEPS[name][1](*operands))
    chain = composite(lambda b, x: evaluate(x, lambda name, *operands: STEPS[name][0](b, *operands)))
    sizes = []
    for planner in ("best", "max", "linear"):
        executor = chain.prepare(x, planner=planner)
        sizes.append(executor.workspace_size)
        assert executor.run(toprope.empty(executor.workspace_size, "uint8")).tobytes() == expected.tobytes()
    assert sizes == sorted(sizes)
