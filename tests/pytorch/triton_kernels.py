import triton
import triton.language as tl


@triton.jit
def accumulate(total, x, size: tl.constexpr):
    at = tl.arange(0, size)
    tl.store(total + at, tl.load(total + at) + tl.load(x + at))
