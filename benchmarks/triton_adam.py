"""Adam for Triton's interpreter, which reads a kernel's source and its module's globals."""

import triton
import triton.language as tl


@triton.jit
def kernel(g, v, m, p, lr, c0, c1, c2, c3, c4, eps, out_v, out_m, out_p, size, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    inside = at < size
    g, p = tl.load(g + at, inside), tl.load(p + at, inside)
    v = g * g * tl.load(c3 + at, inside) + tl.load(v + at, inside) * tl.load(c2 + at, inside)
    m = tl.load(m + at, inside) * tl.load(c0 + at, inside) + g * tl.load(c1 + at, inside)
    step = m / (tl.sqrt(v) + tl.load(eps + at, inside)) + p * tl.load(c4 + at, inside)
    tl.store(out_v + at, v, inside)
    tl.store(out_m + at, m, inside)
    tl.store(out_p + at, p - step * tl.load(lr + at, inside), inside)
