"""Where a tensor's elements lie in memory."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

Span = tuple[int, int]
"""The addresses of a first byte, and of the byte after the last."""


def is_plain(value: object) -> bool:
    """Whether a value is a tensor with strided memory of its own, as a sparse one is not."""
    return (
        isinstance(value, Tensor)
        and type(value).__torch_dispatch__ is Tensor.__torch_dispatch__
        and value.layout == torch.strided
        and not value.is_nested
        and not torch.nn.parameter.is_lazy(value)
    )


class Layout(NamedTuple):
    """A tensor's place in memory. Unlike the tensor, it can be compared, and holds nothing."""

    address: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        address = torch._C.TensorBase.data_ptr(tensor)  # a survey watches Tensor.data_ptr
        return cls(address, tensor.dtype, tuple(tensor.shape), tensor.stride())

    @classmethod
    def flat(cls, span: Span, dtype: torch.dtype) -> Self:
        """A row of elements that fills a span, or of bytes if such elements do not."""
        start, end = span
        if start % dtype.itemsize != 0 or end % dtype.itemsize != 0:
            dtype = torch.uint8
        return cls(start, dtype, ((end - start) // dtype.itemsize,), (1,))

    @property
    def bounds(self) -> Span:
        if 0 in self.shape:
            return self.address, self.address
        last = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return self.address, self.address + (last + 1) * self.dtype.itemsize

    def contains(self, other: "Layout") -> bool:
        return self.bounds[0] <= other.bounds[0] and other.bounds[1] <= self.bounds[1]

    def overlaps(self, other: "Layout") -> bool:
        return self.bounds[0] < other.bounds[1] and other.bounds[0] < self.bounds[1]

    def _runs(self) -> tuple[int, list[range]]:
        """The bytes in each gapless run of elements, and the offsets along the axes outside one."""
        size = run = self.dtype.itemsize
        outer: list[range] = []
        for stride, count in sorted(zip(self.strides, self.shape, strict=True)):
            if stride * size <= run and not outer:
                run += (count - 1) * stride * size
            elif count > 1:
                outer.append(range(0, count * stride * size, stride * size))
        return run, outer

    @property
    def span_count(self) -> int:
        return math.prod(map(len, self._runs()[1]))

    def spans(self) -> list[Span]:
        """The memory under the elements, without the gaps between them."""
        run, outer = self._runs()
        starts = (self.address + sum(offsets) for offsets in itertools.product(*outer))
        return merged((start, start + run) for start in starts)

    def dense(self) -> "Layout | None":
        """The same memory as a row-major tensor, if it has no gaps and no repeats.

        Its axes are in memory order, so channels_last gives NHWC.
        """
        start, end = self.bounds
        if self.span_count != 1 or end - start != math.prod(self.shape) * self.dtype.itemsize:
            return None
        axes = [axis for axis, size in enumerate(self.shape) if size > 1]
        if all(self.strides[a] > self.strides[b] for a, b in itertools.pairwise(axes)):
            return self
        order = sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])
        return self._replace(
            shape=tuple(self.shape[axis] for axis in order),
            strides=tuple(self.strides[axis] for axis in order),
        )

    def describe(self) -> dict[str, Any]:
        """A row-major layout, as the shim reads it."""
        dtype = str(self.dtype).removeprefix("torch.")
        return {"address": self.address, "dtype": dtype, "shape": self.shape}


def merged(spans: Iterable[Span]) -> list[Span]:
    """The same bytes as sorted spans that do not touch."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    """The parts of `spans` that lie in none of `holes`."""
    result = []
    pending = merged(holes)[::-1]
    for start, end in merged(spans):
        while pending and pending[-1][0] < end:
            low, high = pending[-1]
            if start < low:
                result.append((start, low))
            start = max(start, high)
            if high > end:
                break
            pending.pop()
        if start < end:
            result.append((start, end))
    return result


def bytes_of(tensor: Tensor, span: Span | None = None) -> Tensor:
    """A uint8 view of some of a tensor's storage: by default, from its first element to its last.

    Writing to it does not concern autograd.
    """
    storage = tensor.untyped_storage()
    start, end = span or Layout.of(tensor).bounds
    view = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    return view.set_(storage, start - storage.data_ptr(), (end - start,)) if start < end else view


def from_bytes(data: Tensor, dtype: torch.dtype, shape: Iterable[int]) -> Tensor:
    """A row-major tensor over the storage of `data`. torch.compile sees no view in it."""
    tensor = torch.empty(0, dtype=dtype, device=data.device)
    return tensor.set_(data.untyped_storage(), 0, tuple(shape))
