"""The l0op functions against PyTorch, called as C++ calls them."""

import numpy as np
import pytest

import toprope
from toprope.cxx.api import l0op
from toprope.cxx.api.aclnn import TensorList
from toprope.cxx.folders.executors import OpenExecutor
from toprope.runtime.inference import constant

torch = pytest.importorskip("torch")
F = torch.nn.functional

E = object()  # the executor
INT64, INT32 = 9, 3
X = torch.tensor([[3.0, -1, 3, 7], [0.5, 9, -4, 2], [8, 8, 1, -6]])
ROW = torch.tensor([2.0, -3, 1, 4])
INDEX = torch.tensor([[2, 0], [1, 1]])


def call(name, *arguments):
    executor = OpenExecutor("")

    def convert(value):
        if isinstance(value, tuple):
            return TensorList(map(convert, value))
        return executor if value is E else toprope.to_device(value) if isinstance(value, torch.Tensor) else value

    given = list(map(convert, arguments))
    made = l0op.FUNCTIONS[name, len(given)](*given)
    made = made if isinstance(made, tuple | list) else [made]
    outputs = [executor.builder.copy(one, toprope.empty(one.shape, one.dtype)) for one in made]
    executor.leave(True)
    executor.run(toprope.empty(executor.workspace_size, "uint8"))
    return [torch.from_numpy(one.numpy().copy()) for one in outputs]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("Cast", (X, INT32, E), X.int()),
        ("Transpose", (X, [1, 0], E), X.T),
        ("Slice", (X, [1, 1], [2, -1], E), X[1:, 1:]),
        ("Fill", (ROW, ROW[:1], [2, 3], E), torch.full((2, 3), 2.0)),
        ("SqueezeNd", (X[None, :, None], [-2, 1], E), X[None]),
        ("UnsqueezeNd", (X, [0, -1], E), X[None, ..., None]),
        ("Add", (X.half(), ROW, E), X + ROW),
        ("Div", (X.int(), ROW.int(), E), X.int().div(ROW.int(), rounding_mode="trunc")),
        ("Mod", (X, ROW, E), X.fmod(ROW)),
        ("Greater", (X, ROW, E), X.gt(ROW)),
        ("SelectV2", (X > 0, X, ROW, E), torch.where(X > 0, X, ROW)),
        ("Log", (X.abs(), 2.0, 3.0, 1.0, E), (3 * X.abs() + 1).log2()),
        ("ReduceSumOp", (X.half(), [-1], True, E), X.half().sum(-1, True)),
        ("ReduceMean", (X, [], False, E), X.mean()),
        ("ReduceMean", (X, [], False, True, E), X),
        ("Cumsum", (X, torch.tensor([1]), E), X.cumsum(1)),
        ("Cumsum", (X, torch.tensor([1]), True, True, E), X.flip(1).cumsum(1).flip(1) - X),
        ("Sort", (X, -1, True, True, INT64, E), X.sort(dim=-1, descending=True, stable=True)),
        ("Topk", (ROW, 2, 0, False, True, INT64, E), ROW.topk(2, largest=False)),
        ("SplitV", (X, [1, 3], 1, E), X.split([1, 3], 1)),
        ("ConcatD", ((X, X[:, :1]), -1, E), torch.cat([X, X[:, :1]], -1)),
        ("Pad", (X, constant(np.array([[0, 1], [2, 0]])), E), F.pad(X, (2, 0, 0, 1))),
        ("GatherV2", (X, 1, INDEX, E, 0, False), X[:, INDEX]),
        ("GatherV2", (X[:2], 1, INDEX, E, 1, False), X[:2].gather(1, INDEX)),
        ("GatherElements", (X, 0, INDEX, E), X.gather(0, INDEX)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values(name, arguments, expected):
    torch.testing.assert_close(call(name, *arguments), list(expected) if isinstance(expected, tuple) else [expected])


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(toprope.AclError, match="l0op::Maximum"):
        call("Maximum", X, ROW[:3], E)
