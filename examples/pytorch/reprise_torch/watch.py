"""Sees which tensors one eager run reads and writes, before it does so."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .errors import RepriseError
from .layout import Layout, is_plain


def storage_of(tensor: Tensor) -> StorageWeakRef:
    """Identifies a tensor's storage, without keeping its memory."""
    return StorageWeakRef(tensor.untyped_storage())


def _tensors(value: object) -> list[Tensor]:
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if isinstance(each, Tensor) and is_plain(each)]


class _Operator(NamedTuple):
    name: str = ""
    parameters: Sequence[str] = ()
    written: frozenset[str] = frozenset()
    is_view: bool = False
    reads_no_elements: bool = False
    may_draw: bool = False


@cache
def _describe(operator: object) -> _Operator:
    if not isinstance(operator, torch._ops.OpOverload):
        return _Operator()
    name, parameters = operator._opname, operator._schema.arguments
    reshapes_in_place = torch.Tag.inplace_view in operator.tags
    return _Operator(
        name,
        [each.name for each in parameters],
        frozenset(each.name for each in parameters if each.is_write and not reshapes_in_place),
        is_view=operator.is_view and name != "lift_fresh",  # which brings in a new tensor
        reads_no_elements=reshapes_in_place
        or (operator.namespace == "aten" and (name.endswith("_like") or name.startswith("new_")))
        or name in ("lift_fresh", "record_stream"),
        may_draw=torch.Tag.nondeterministic_seeded in operator.tags,
    )


def _adds_in_any_order(operator: _Operator, arguments: Mapping[str, Any]) -> bool:
    """Whether a call adds with atomics, so that its last bits may change from run to run."""
    if operator.name == "_scaled_dot_product_cudnn_attention":
        return bool(arguments["query"].shape[-2] == 1)
    return operator.name.startswith(("index_add", "index_reduce", "scatter_add", "scatter_reduce"))


class Watch(TorchDispatchMode):
    """While it is entered, it notes each use of a tensor that the run did not make."""

    supports_higher_order_operators = True

    def __init__(self, generator: torch.Generator, before_write: Callable[[Tensor], None]) -> None:
        super().__init__()
        self._generator = generator
        self._before_write = before_write
        self.used: dict[StorageWeakRef, set[Layout]] = {}
        self.made: set[StorageWeakRef] = set()
        self.written: set[StorageWeakRef] = set()
        self.unordered_types: set[torch.dtype] = set()

    def note(self, tensor: Tensor, *, writes: bool = False) -> None:
        if tensor.numel() == 0:
            return
        storage = storage_of(tensor)
        if writes:
            self.written.add(storage)
        if storage in self.made:
            return
        if writes:
            self._before_write(tensor)
        if tensor.device == self._generator.device:
            self.used.setdefault(storage, set()).add(Layout.of(tensor))

    def __torch_dispatch__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        operator, kwargs = _describe(func), kwargs or {}
        names = operator.parameters or map(str, range(len(args)))
        given: dict[str, Any] = {**dict(zip(names, args, strict=False)), **kwargs}
        written = operator.written
        if "_norm" in operator.name and (given.get("training") or given.get("use_input_stats")):
            written |= {"running_mean", "running_var"}  # which their schemas leave out
        tensors = [(name, each) for name, value in given.items() for each in _tensors(value)]
        if not operator.is_view and not operator.reads_no_elements:
            for name, tensor in tensors:
                self.note(tensor, writes=name in written)

        with self._refusing_draws(operator, given.get("generator") or self._generator):
            result = func(*args, **kwargs)

        made = set(map(storage_of, _tensors(result)))
        if operator.name != "lift_fresh":
            made -= {storage_of(tensor) for _, tensor in tensors}
        self.made |= made
        if operator.is_view and made:  # as `reshape` does when it must copy
            for _, tensor in tensors:
                self.note(tensor)
        if _adds_in_any_order(operator, given):
            self.unordered_types |= {t.dtype for t in _tensors(result) if t.is_floating_point()}
        return result

    @contextlib.contextmanager
    def _refusing_draws(self, operator: _Operator, generator: torch.Generator) -> Iterator[None]:
        if not operator.may_draw or generator.device.type != self._generator.device.type:
            yield
            return
        before = generator.get_state()
        yield
        if not torch.equal(before, generator.get_state()):
            generator.set_state(before)
            raise RepriseError(
                f"the function draws random numbers, in {operator.name}, and a saved call would "
                "repeat them. For dropout, call model.eval(). Otherwise take noise as an input: "
                "with uniform noise u, dropout is x * (u >= p) / (1 - p), and multinomial is "
                "(probabilities / -u.log()).argmax(-1)"
            )


@contextlib.contextmanager
def watching_addresses(taken: Callable[[Tensor], None]) -> Iterator[None]:
    """Reports each tensor whose address is taken, as Triton's kernels take those of theirs."""

    def data_ptr(tensor: Tensor) -> int:
        if is_plain(tensor):
            with _disable_current_modes():
                taken(tensor)
        return int(torch._C.TensorBase.data_ptr(tensor))

    with mock.patch.object(Tensor, "data_ptr", data_ptr):
        yield
