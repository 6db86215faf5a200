import inspect

import numpy as np
import pytest
import torch
from runtime.host_kernels import FLOATS, HostKernel, adder, define

import toprope
from toprope import AclError, Attr, Format, Input, KernelError, OpDef, Output, Scalar, Tensor, Tiling, asc
from toprope.errors import UsageError
from toprope.runtime import operators

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def refused(code, cause=None):
    return pytest.raises(AclError, match=cause, check=lambda error: error.code == code)


def copy(x, y, *_):
    y[:] = x


def copier(x=None, y=None, **fields):
    return define(copy, [x or Input("x")], [y or Output("y", follows="x")], **fields)


def with_format(array, layout):
    tensor = toprope.as_tensor(array)
    tensor.format = layout
    return tensor


def test_dtypes_are_positional():
    inputs = [Input("x", ["float32", "float16"]), Input("index", ["int32", "int64"])]
    operator = define(lambda *_: None, inputs, [Output("y", ["int8", "int16"], follows="x", follow="shape")])
    assert operator(X, X.astype("i4")).dtype == np.int8
    assert operator(X.astype("f2"), X.astype("i8")).dtype == np.int16
    with refused(161002, r"index is int64, but must be int32 \(with x float32\)"):
        operator(X, X.astype("i8"))
    with refused(161002, "y is int16"):
        operator(X, X.astype("i4"), out=X.astype("i2"))


def test_any_dtype_multiplies_with_the_other_choices():
    inputs = [Input("x", FLOATS), Input("index", any_dtype=["int32", "int64"]), Input("z", follows="x")]
    operator = define(lambda *_: None, inputs, [Output("y", follows="index")])
    choices = operator.definition.combinations()
    assert len(choices) == 4
    for choice in choices:
        assert operator(*(X.astype(choice[name].numpy) for name in ("x", "index", "z"))).dtype == choice["y"].numpy
    with refused(161002, "z is float16"):
        operator(X, X.astype("i4"), X.astype("f2"))


def test_plain_formats_count_as_nd_unless_strict():
    assert copier()(with_format(X, Format.NCHW)).format == Format.NCHW
    with refused(161002, "x is NCHW, but must be ND"):
        copier(strict_formats=True)(with_format(X, Format.NCHW))
    with refused(161002, "x is FRACTAL_NZ"):
        copier()(with_format(X, Format.FRACTAL_NZ))
    paired = copier(Input("x", FLOATS, formats=[Format.ND, Format.FRACTAL_NZ]))
    assert paired(with_format(X.astype("f2"), Format.FRACTAL_NZ)).shape == (2, 3)
    with refused(161002, "x is FRACTAL_NZ"):
        paired(with_format(X, Format.FRACTAL_NZ))


def test_chips_are_configured_one_by_one():
    operator = copier(chips={"ascend910_93": {"inputs": [Input("x", ["int32"])]}})
    with refused(561003, "Ascend910B1 is an ascend910b"):
        operator(X)
    with toprope.session(soc="Ascend910_9391"):
        assert operator(X.astype("i4")).tolist() == X.tolist()
        with refused(161002):
            operator(X)


def test_required_optional_and_list_parameters():
    def total(base, parts, bias, out):
        out[:] = base + sum(parts) + (0 if bias is None else bias)

    inputs = [Input("base"), Input("parts", is_list=True), Input("bias", optional=True)]
    operator = define(total, inputs, [Output("out", follows="base")])
    assert np.array_equal(operator(X, [X, X]), 3 * X)
    assert np.array_equal(operator(X, bias=X, parts=[]), 2 * X)
    for arguments in [(None, [X]), (X, None), (X, [X, None])]:
        with refused(161001):
            operator(*arguments)
    assert np.array_equal(operator(X, [X] * 256), 257 * X)
    with refused(161002, "257 tensors"):
        operator(X, [X] * 257)
    with refused(161002, "must be a list"):
        operator(X, X)
    with refused(161002, "base: expected a NumPy array"):
        operator((X,), [])


def test_list_and_optional_outputs():
    def spread(parts, copies, count):
        for part, out in zip(parts, copies, strict=True):
            out[:] = part
        if count is not None:
            count[:] = len(parts)

    outputs = [Output("copies", is_list=True, follows="parts"), Output("count", ["int64"], optional=True)]
    shapes = lambda context: [[part.shape for part in context["parts"]], ()]  # noqa: E731
    operator = define(spread, [Input("parts", is_list=True)], outputs, infer_shape=shapes)
    (first, second), count = operator([X, X[0]])
    assert (first.tolist(), second.tolist(), count) == (X.tolist(), [0, 1, 2], 2)
    assert operator([X], out=([np.empty_like(X)], None))[1] is None


def test_strided_inputs_need_auto_contiguous_on_one_input():
    with refused(561000, "y is not contiguous"):
        adder()(X.T.copy(), X.T)
    executor = adder(workspace=100, auto_contiguous=True).prepare(X.T.copy(), X.T)
    assert executor.kernels == ["ViewCopy", "Sum"]
    assert executor.layout.offsets == (512, 0)  # the copy comes after what tiling asked for
    assert np.array_equal(executor.run(toprope.empty(executor.workspace_size, "uint8")), 2 * X.T)


def test_ignore_contiguous_hands_over_the_strides():
    tiling = lambda context: Tiling(1, context["x"].strides)  # noqa: E731
    inputs, outputs = [Input("x", ignore_contiguous=True)], [Output("y", follows="x")]
    operator = define(lambda x, y, step: np.copyto(y, x[::step]), inputs, outputs, tiling=tiling)
    assert operator.prepare(X[:, 1]).kernels == ["Demo"]
    assert operator(X[:, 1]).tolist() == [1, 4]


def test_strided_outputs_keep_the_elements_between_them():
    out = np.full((2, 6), -1, np.float32)
    copier()(X, out=out[:, ::2])
    assert np.array_equal(out[:, ::2], X) and (out[:, 1::2] == -1).all()


@pytest.mark.parametrize("index", [np.s_[:], np.s_[:, ::2]])
def test_in_place_parameter_appears_once(index):
    inputs = [Input("x", auto_contiguous=True), Input("step")]
    operator = define(lambda x, step, out: np.add(x, step, out), inputs, [Output("x", follows="x")])
    x, expected = X.copy(), X.copy()
    expected[index] += 1
    view = x[index]
    assert operator(view, np.ones(view.shape, "f")) is view
    assert np.array_equal(x, expected)
    assert str(inspect.signature(operator)) == "(x, step)"
    view.flags.writeable = False
    with refused(161002, "x is read-only"):
        operator(view, np.ones(view.shape, "f"))


def test_shape_inference_overrides_followed_shapes_and_checks_outputs():
    operator = copier(infer_shape=lambda context: [(context["x"].size,)])
    assert operator(X).shape == operator.infer(Tensor.at(0, (2, 3), "float32")).shape == (6,)
    with refused(161002, r"y has shape \(2, 3\), but must have \(6,\)"):
        operator(X, out=np.empty_like(X))
    lenient = copier(infer_shape=lambda context: [(6,)], checks_output_shapes=False)
    assert np.array_equal(lenient(X, out=np.empty_like(X)), X)


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"infer_shape": lambda context: 1 / 0}, 561001, "shape inference failed: ZeroDivisionError"),
        ({"infer_shape": lambda context: context["x"].shape}, 561001, "one for each output"),
        ({"y": Output("y", ["float32"])}, 561001, "cannot infer the shape of y"),
        ({"tiling": lambda context: context["nothing"]}, 561002, "tiling failed: KeyError"),
        ({"tiling": lambda context: Tiling(0)}, 561002, "at least one core"),
        ({"tiling": lambda context: context["x"].numpy()}, 161001, "value-dependent"),
        ({"kernel": {1: HostKernel(copy)}}, 561003, "no kernel for tiling key 0"),
    ],
)
def test_failures_have_their_codes(fields, code, cause):
    with refused(code, cause):
        copier(**fields)(X)


def test_tiling_sees_the_chip_and_its_tunables_and_picks_a_kernel_by_key():
    def tiling(context):
        return Tiling(context.cores, (context.ub_bytes,), key=context.tuning["variant"], workspace=1000)

    kernels = {0: HostKernel(copy), 1: HostKernel(lambda x, y, *_: np.negative(x, y))}
    operator = copier(tiling=tiling, kernel=kernels, tunables={"variant": (0, 1)})
    assert operator.tile(X) == Tiling(48, (196608,), 0, 1000)
    assert operator.prepare(X).workspace_size == 1000
    assert np.array_equal(operator(X), X) and np.array_equal(operator.tuned(variant=1)(X), -X)
    with toprope.session(soc="910B4"):
        assert operator.tile(X).cores == 40
    with pytest.raises(UsageError, match="no tunable colour"):
        operator.tuned(colour=1)


@pytest.mark.parametrize("launches", [False, True])
def test_empty_outputs_skip_tiling_and_launch_unless_asked(launches):
    operator = copier(workspace=64, launches_empty=launches)
    assert operator.prepare(X[:0]).workspace_size == 64 * launches
    assert operator(X[:0]).shape == (0, 3)
    assert operator.definition.kernel.launches == launches


def test_attributes():
    seen = []
    attrs = [
        Attr("axis", int),
        Attr("scale", float, 0.1),
        Attr("mode", str, "sum"),
        Attr("lambda", list[list[int]], []),
    ]
    operator = define(lambda x, y, *values: seen.append(values), [Input("x")], [Output("y", follows="x")], attrs)
    operator(X, np.int8(1))
    operator(X, 2, 3, None, lambda_=[[1], [2, 3]])
    assert seen == [(1, float(np.float32(0.1)), "sum", []), (2, 3.0, "sum", [[1], [2, 3]])]
    with refused(161001, "axis is required"):
        operator(X)
    with refused(161002, "axis must be int, not 1.5"):
        operator(X, 1.5)
    for wrong in ({"axes": 1}, {"x": X}):
        with pytest.raises(TypeError, match=next(iter(wrong))):
            operator(X, 1, **wrong)


def test_scalar_and_value_dependent_inputs():
    seen = []
    inputs = [
        Input("x"),
        Input("like_x", scalar=True, to="x"),
        Input("typed", any_dtype=["int32", "float16"], scalar=True, is_list=True),
        Input("shape", ["int64"], value_depend=True),
    ]
    operator = define(
        lambda x, *arrays: seen.append([(array.dtype.name, array.tolist()) for array in arrays[:3]]),
        inputs,
        [Output("y", follows="x")],
        infer_shape=lambda context: [context["shape"].numpy()],
    )
    assert operator(X, 2, [1, 2], [3, 2]).shape == (3, 2)
    shape = np.array([6])
    assert operator(X, Scalar(2, asc.int8), [0.5], shape).shape == (6,)
    shape[0] = 7
    assert operator(X, 2, [0.5], toprope.to_device(shape)).shape == (7,)
    assert seen[0] == [("float32", [2]), ("int32", [1, 2]), ("int64", [3, 2])]
    assert seen[1] == [("float32", [2]), ("float16", [0.5]), ("int64", [6])]
    with refused(161002, "typed does not fit int32"):
        operator(X, 2, [1 << 40], [1])


def test_older_versions_hide_later_parameters_and_their_slots():
    def shift(x, bias, y, step):
        y[:] = x + step + (0 if bias is None else bias)

    inputs, attrs = [Input("x"), Input("bias", optional=True, version=1)], [Attr("step", int, 5, version=2)]
    operator = define(shift, inputs, [Output("y", follows="x")], attrs)
    assert np.array_equal(operator(X, X, 1), 2 * X + 1)
    assert str(inspect.signature(operator.version(1))) == "(x, bias=None, *, out=None)"
    executor = operator.version(0).prepare(X)
    executor.set_tensor_addr(1, out := np.empty_like(X))
    executor.run()
    assert np.array_equal(out, X + 5)


@asc.jit
def write_eight(x, y):
    out, local = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, 8)
    out.set_global_buffer(y)
    asc.duplicate(local, 1.0, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(out, local, 8)


def test_outputs_must_be_written_unless_partial_or_initialised():
    x = np.zeros(16, np.float32)
    with pytest.raises(KernelError, match="unwritten"):
        copier(kernel=write_eight)(x)
    partial = copier(y=Output("y", follows="x", partial=True), kernel=write_eight)
    assert partial(x, out=np.full(32, 3, "f")[::2]).tolist() == [1] * 8 + [3] * 8
    assert copier(y=Output("y", follows="x", initial=2), kernel=write_eight)(x).tolist() == [1] * 8 + [2] * 8


def test_data_dependent_shapes_keep_a_composite_from_repeating():
    def first_two(x, y, shapes):
        y[:2], shapes[:2] = x[:2], (1 << 31 | 1, 2)

    operator = define(first_two, [Input("x")], [Output("y", follows="x", data_dependent=True)])
    assert operator(torch.ones(2, 3)).tolist() == [1, 1]
    wrapped = OpDef("Wrapped", [Input("x")], [Output("y")], compose=lambda b, x: b.call(operator, x))
    assert toprope.Operator(wrapped)(X).tolist() == [0, 1]
    with refused(561000, "depends on data"):
        toprope.Operator(wrapped).prepare(X, repeatable=True)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Input("x", FLOATS, any_dtype=FLOATS), "both"),
        (lambda: Input("x", auto_contiguous=True, ignore_contiguous=True), "both"),
        (lambda: Input("x", follows="w", follow="shape"), "only outputs"),
        (lambda: Attr("a", dict), "cannot be of type"),
        (lambda: copier(Input("x", FLOATS), Output("y", ["int8"])), "y lists 1 combinations, not 2"),
        (lambda: copier(y=Output("y", follows="w")), "not an earlier input"),
        (lambda: copier(attrs=[Attr("x", int)]), "declared twice"),
        (lambda: copier(kernel=None), "give it a kernel"),
        (lambda: copier(tiling=None), "needs a tiling"),
        (
            lambda: define(copy, [Input("a"), Input("b", follows="a", follow="dtype")], [Output("c", follows="b")]),
            "chain",
        ),
    ],
)
def test_bad_definitions_are_refused(make, cause):
    with pytest.raises(UsageError, match=cause):
        make()


def test_registered_operators_have_signatures_and_shadow_built_ins(monkeypatch):
    built_in = toprope.find_operator("aclnnAdd")
    assert built_in is toprope.ops.add
    assert str(inspect.signature(built_in.prepare)) == "(x, y, alpha=1, *, out=None, repeatable=False, planner='best')"
    assert "x + alpha * y" in built_in.__doc__ and "alpha: number" in built_in.__doc__
    monkeypatch.setattr(operators, "_registry", dict(operators._registry))
    mine = toprope.register(copier(name="Add").definition)
    assert toprope.find_operator("add") is mine
    with pytest.raises(UsageError, match="adam_apply_one_with_decay_assign"):
        toprope.find_operator("AdamApplyOneWithDecay")
