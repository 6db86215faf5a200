"""Adam chained from primitives, beside the fused kernel: the same bits, for 14 launches and a workspace.

Run it with `python examples/composed_adam.py [PLAN.svg]`.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import toprope
from toprope import Builder, Input, OpDef, Output, Tensor, ops
from toprope.ops import primitives
from toprope.report.plan_drawing import draw


def compose(builder: Builder, g: Tensor, v: Tensor, m: Tensor, p: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    """One step of Adam with weight decay. Unlike the fused operator, it broadcasts its coefficients."""
    lr, c0, c1, c2, c3, c4, eps = rest
    add, sub, mul, div, sqrt = (
        partial(primitive, builder)
        for primitive in (primitives.add, primitives.sub, primitives.mul, primitives.div, primitives.sqrt)
    )
    v = add(mul(mul(g, g), c3), mul(v, c2))
    m = add(mul(m, c0), mul(g, c1))
    update = add(div(m, add(sqrt(v), eps)), mul(p, c4))
    return v, m, sub(p, mul(update, lr))


composed_adam = toprope.register(
    OpDef(
        "ComposedAdam",
        [Input(name, ["float32", "float16"]) for name in "g v m p lr c0 c1 c2 c3 c4 eps".split()],  # noqa: SIM905
        [Output(name) for name in ("new_v", "new_m", "new_p")],
        compose=compose,
        reference=ops.adam_apply_one_with_decay_assign.definition.reference,
    )
)


def main(drawing: str | None = None) -> None:
    inputs = np.random.default_rng(0).uniform(0.1, 1, (11, 100_000)).astype(np.float32)
    fused = ops.adam_apply_one_with_decay_assign.prepare(*inputs)
    executors = {"fused": fused}
    for planner in ("best", "max", "linear"):
        executors[f"composed, {planner}"] = composed_adam.prepare(*inputs, planner=planner)

    results = set()
    for name, executor in executors.items():
        outputs = executor.run(toprope.empty(executor.workspace_size, "uint8"))
        results.add(np.stack(outputs).tobytes())
        print(f"{name:<17} launches: {len(executor.kernels):>2}   workspace: {executor.workspace_size:>9,} bytes")
    assert len(results) == 1
    print("All four give the same bits.")
    if drawing:
        best = executors["composed, best"]
        Path(drawing).write_text(draw(best.layout, best.kernels), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
