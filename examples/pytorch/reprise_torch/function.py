"""A function as its author declares it, and the one way in which the exporter runs it."""

import contextlib
import inspect
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from .errors import RepriseError
from .layout import Layout, bytes_of, from_bytes, is_plain
from .objects import Reach, name_of, tensors_in

MAX_SHAPES = 1 << 20  # reprise's own default

Sizes = Mapping[str, int]
"""The size of each dimension, by name."""


@contextlib.contextmanager
def capture_path() -> Iterator[None]:
    """Makes eager code take the path that it takes in an export, and so give the same bits.

    Libraries such as transformers choose other kernels when they see that they are being captured.
    """
    # cuDNN's search asks the allocator for statistics, which only PyTorch's own has.
    searches, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        with (
            mock.patch.object(torch.cuda, "is_current_stream_capturing", lambda: True),
            torch.autograd.set_multithreading_enabled(False),  # reprise watches one thread
        ):
            yield
    finally:
        torch.backends.cudnn.benchmark = searches


@dataclass(frozen=True)
class Dim:
    """An axis whose size is chosen at each call: `Dim("batch", range(1, 33))`."""

    name: str
    sizes: Sequence[int]

    def describe(self, usual: int) -> dict[str, Any]:
        """As the shim reads it."""
        sizes = self.sizes
        if not isinstance(sizes, range):
            return {"name": self.name, "sizes": [usual, *sizes]}
        low, high = sorted((sizes[0], sizes[-1]))
        return {"name": self.name, "min": low, "opt": usual, "max": high, "step": abs(sizes.step)}


def _signature(call: Callable[..., object]) -> inspect.Signature:
    call = getattr(call, "_orig_mod", call)
    if isinstance(call, torch.nn.Module):
        call = call.forward
    elif isinstance(call, partial) and isinstance(call.func, torch.nn.Module):
        call = partial(getattr(call.func, "_orig_mod", call.func).forward, *call.args)
    return inspect.signature(call)


def row_major(tensor: Tensor) -> Tensor:
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


@dataclass(frozen=True)
class Function:
    """One function of a bundle. The fields mean what `Recorder.save`'s arguments do."""

    call: Callable[..., object]
    inputs: Mapping[str, Tensor]
    output_names: Sequence[str] | None = None
    dims: Mapping[str, Mapping[int, Dim]] = field(default_factory=dict)
    in_place: Collection[str] = ()
    _first_result: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, Mapping):
            raise TypeError('inputs must map names to example tensors, as in {"x": example}')
        for option in ("output_names", "in_place"):
            if isinstance(getattr(self, option), str):
                raise TypeError(f"{option} must be a list of names, not one string")
        for name, example in self.inputs.items():
            if not is_plain(example):
                raise TypeError(
                    f"input '{name}' is no dense tensor; fix other arguments with "
                    "functools.partial, or pass a number as a tensor"
                )
        for name in (*self.dims, *self.in_place):
            if name not in self.inputs:
                raise ValueError(f"there is no input '{name}'; the inputs are {list(self.inputs)}")
        count = math.prod(len(dim.sizes) for dim in self._dims.values())
        if count > MAX_SHAPES:
            raise ValueError(
                f"the dimensions make {count:,} shapes, each of which is captured, and the limit "
                f"is {MAX_SHAPES:,}; allow fewer sizes"
            )
        self.sizes_of(self.inputs)

    @cached_property
    def axes(self) -> dict[str, list[int | Dim]]:
        """For each input, the size or the dimension of each axis."""
        result = {name: list[int | Dim](example.shape) for name, example in self.inputs.items()}
        for name, dims in self.dims.items():
            if not isinstance(dims, Mapping) or not all(isinstance(d, Dim) for d in dims.values()):
                raise TypeError(f"dims['{name}'] must map axes to dimensions, as in {{0: batch}}")
            for axis, dim in dims.items():
                if not -len(result[name]) <= axis < len(result[name]):
                    raise ValueError(f"input '{name}' has no axis {axis}")
                result[name][axis] = dim
        return result

    @cached_property
    def _dims(self) -> dict[str, Dim]:
        dims: dict[str, Dim] = {}
        for dim in itertools.chain.from_iterable(self.axes.values()):
            if isinstance(dim, Dim) and dims.setdefault(dim.name, dim) != dim:
                raise ValueError(f"two dimensions with other sizes are both named '{dim.name}'")
        return dims

    def sizes_of(self, inputs: Mapping[str, Tensor]) -> Sizes:
        """Raises ValueError unless the saved function would accept these inputs."""
        if inputs.keys() != self.inputs.keys():
            raise ValueError(f"got the inputs {list(inputs)}, but expected {list(self.inputs)}")
        sizes: dict[str, int] = {}
        for name, axes in self.axes.items():
            tensor, dtype = inputs[name], self.inputs[name].dtype
            allowed = [
                sizes.setdefault(axis.name, size) if isinstance(axis, Dim) else axis
                for axis, size in zip(axes, tensor.shape, strict=False)
            ]
            if tensor.dim() != len(axes) or list(tensor.shape) != allowed or tensor.dtype != dtype:
                declared = [axis.name if isinstance(axis, Dim) else axis for axis in axes]
                raise ValueError(
                    f"input '{name}' is {tensor.dtype}{list(tensor.shape)}, but was declared as "
                    f"{dtype}{declared}" + (f" with {sizes}" if sizes else "")
                )
        for name, size in sizes.items():
            if size not in self._dims[name].sizes:
                raise ValueError(f"'{name}' is {size}, which is not in {self._dims[name].sizes}")
        return sizes

    def shapes(self) -> list[Sizes]:
        """Every choice of sizes, from the largest to the smallest."""
        choices = [sorted(set(dim.sizes), reverse=True) for dim in self._dims.values()]
        return [dict(zip(self._dims, sizes, strict=True)) for sizes in itertools.product(*choices)]

    def inputs_at(self, sizes: Sizes, device: torch.device) -> dict[str, Tensor]:
        """Copies of the examples, repeated or cut to fit, as `compile` makes them."""
        inputs = {}
        for name, example in self.inputs.items():
            shape = [sizes[a.name] if isinstance(a, Dim) else a for a in self.axes[name]]
            count = math.prod(shape) * example.itemsize
            data = bytes_of(row_major(example)).to(device)
            data = data.repeat(math.ceil(count / len(data))) if len(data) else data.new_zeros(count)
            inputs[name] = from_bytes(data, example.dtype, shape)
        return inputs

    @cached_property
    def _takes_keywords(self) -> bool:
        try:
            parameters = _signature(self.call).parameters.values()
        except ValueError:  # a builtin
            return False
        named = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        only_keywords = all(p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) for p in parameters)
        return only_keywords or self.inputs.keys() <= named

    def run(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The tensors in the function's result, row-major and by name."""
        if self._takes_keywords:
            result = self.call(**inputs)
        else:
            result = self.call(*(inputs[name] for name in self.inputs))
        torch.clear_autocast_cache()

        found = tensors_in(result, Reach.DATA)
        names = [name_of(path) for path, _ in found]
        names = [f"output{name}" if not name or name[0].isdigit() else name for name in names]
        if (first := self._first_result.setdefault("names", names)) != names:
            raise RepriseError(
                f"the function returns {first} in one call and {names} in another; it must return "
                "the same outputs, in the same order, at every shape"
            )
        if self.output_names is not None:
            if len(self.output_names) != len(names):
                raise ValueError(f"got the names {self.output_names} for the outputs {names}")
            names = list(self.output_names)
        if len(set(names)) != len(names):
            raise ValueError(f"the outputs need distinct names, but have {names}")
        for name, (_, tensor) in zip(names, found, strict=True):
            if not is_plain(tensor):
                raise TypeError(f"output '{name}' is no dense tensor")
        return {name: row_major(tensor) for name, (_, tensor) in zip(names, found, strict=True)}

    def describe_inputs(self, examples: Mapping[str, Tensor]) -> list[dict[str, Any]]:
        """As the shim reads them. `examples` are on the GPU."""
        usual = self.sizes_of(examples)
        return [
            {
                "name": name,
                "example": Layout.of(examples[name]).describe(),
                "axes": [a.describe(usual[a.name]) if isinstance(a, Dim) else a for a in axes],
                "in_place": name in self.in_place,
            }
            for name, axes in self.axes.items()
        ]
