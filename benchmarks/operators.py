"""The built-in `add` on each kind of operand, first and repeated, beside NumPy. Both write into an existing array."""

import numpy as np
from harness import arrays, best, show

import toprope

OPERANDS = {
    "dense": lambda x, y: (x, y),
    "int32": lambda x, y: (x.astype(np.int32), y.astype(np.int32)),
    "fp32 + fp16": lambda x, y: (x, y.astype(np.float16)),
    "a row": lambda x, y: (x, y[0]),
    "a column": lambda x, y: (x, y[:, :1].copy()),
    "one element": lambda x, y: (x, y[0, :1]),
    "transposed": lambda x, y: (x, y.T),
    "every other element": lambda x, y: (x[:, ::2], y[:, ::2]),
}

for shape in ((30, 30), (3900, 3900)):
    for name, make in OPERANDS.items():
        x, y = make(*arrays(2, shape))
        out, theirs = x + y, np.empty_like(x + y)
        numpy = best(lambda: np.add(x, y, out=theirs))
        with toprope.session(replay=False):
            show(f"{shape} {name}, first", best(lambda: toprope.ops.add(x, y, out=out), 2, 1), numpy=numpy)
        show(f"{shape} {name}, repeated", best(lambda: toprope.ops.add(x, y, out=out)), numpy=numpy)
        np.testing.assert_array_equal(out, theirs)
