"""Train a small PyTorch model with the simulated Adam kernel, and follow torch.optim.AdamW step for step.

Run it with `python examples/train_with_adam.py`. It needs PyTorch.
"""

import copy
import math

import torch

from toprope import ops

LR, BETA1, BETA2, EPS, DECAY = 1e-2, 0.9, 0.999, 1e-8, 1e-2
STEPS = 200


class SimulatedAdamW:
    """One repeatable executor for each parameter. A step changes only addresses and tensor contents."""

    def __init__(self, parameters: list[torch.nn.Parameter]) -> None:
        self.steps = 0
        self.states = []
        for p in parameters:
            # The operator does not broadcast, so every coefficient is a whole tensor.
            g, v, m, lr, decay, eps = (torch.zeros_like(p) for _ in range(6))
            betas = [torch.full_like(p, value) for value in (BETA1, 1 - BETA1, BETA2, 1 - BETA2)]
            executor = ops.adam_apply_one_with_decay_assign.prepare(
                g, v, m, p, lr, *betas, decay, eps, out=(v, m, p), repeatable=True
            )
            self.states.append((p, executor, lr, decay, eps))

    def step(self) -> None:
        # The operator has no bias correction, so that is folded into its coefficients.
        self.steps += 1
        first, second = 1 - BETA1**self.steps, math.sqrt(1 - BETA2**self.steps)
        for p, executor, lr, decay, eps in self.states:
            lr.fill_(LR * second / first)
            decay.fill_(DECAY * first / second)
            eps.fill_(EPS * second)
            executor.set_tensor_addr(0, p.grad)  # each backward pass makes a new gradient
            executor.run()


def main() -> None:
    torch.manual_seed(0)
    x = torch.linspace(-3, 3, 256).unsqueeze(1)
    ours = torch.nn.Sequential(torch.nn.Linear(1, 33), torch.nn.Tanh(), torch.nn.Linear(33, 1))
    theirs = copy.deepcopy(ours)
    optimizers = (
        SimulatedAdamW(list(ours.parameters())),
        torch.optim.AdamW(theirs.parameters(), LR, (BETA1, BETA2), EPS, DECAY),
    )

    print("step   toprope     AdamW  largest difference in a weight")
    for step in range(1, STEPS + 1):
        losses = []
        for model, optimizer in zip((ours, theirs), optimizers, strict=True):
            model.zero_grad()
            loss = torch.nn.functional.mse_loss(model(x), x.sin())
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        gap = max((a - b).abs().max().item() for a, b in zip(ours.parameters(), theirs.parameters(), strict=True))
        assert gap < 1e-4
        if step == 1 or step % 40 == 0:
            print(f"{step:4} {losses[0]:9.6f} {losses[1]:9.6f}  {gap:.1e}")
    assert losses[0] < 0.01


if __name__ == "__main__":
    main()
