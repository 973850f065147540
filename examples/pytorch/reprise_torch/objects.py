"""Walks the Python objects round a function, to name its tensors and to undo what it assigns."""

import contextlib
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from torch import Tensor

from .layout import Layout, is_plain

Path = tuple[str, ...]
Slots = dict[Any, Any]

_REGISTRIES = {"_parameters", "_buffers"}
_LEFT_OUT_OF_NAMES = {*_REGISTRIES, "_modules", "_orig_mod", ""}


def name_of(path: Path) -> str:
    """Joins a path as `named_parameters` would."""
    return ".".join(part for part in path if part not in _LEFT_OUT_OF_NAMES)


class Reach(IntEnum):
    """How far a walk goes. Each includes those before it."""

    DATA = 0  # items and attributes
    GRADIENTS = 1
    FUNCTIONS = 2  # the variables that they mention


class Found(NamedTuple):
    path: Path
    tensor: Tensor

    @property
    def is_registered(self) -> bool:
        """Whether it is a module's parameter or buffer."""
        return len(self.path) >= 2 and self.path[-2] in _REGISTRIES


@dataclass(frozen=True)
class _Globals:
    """The global variables that one function mentions."""

    namespace: dict[str, Any]
    names: list[str]


def _names_in(code: CodeType) -> list[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]


def _slots(holder: object) -> Slots:
    """What can be assigned to in an object, and what is there now."""
    match holder:
        case dict():
            return dict(holder)
        case list() | deque():
            return dict(enumerate(holder))
        case _Globals(namespace, names):
            return {name: namespace[name] for name in names if name in namespace}
        case CellType():
            with contextlib.suppress(ValueError):  # it is empty
                return {"": holder.cell_contents}
        case Tensor() if is_plain(holder):
            return {"data": holder.data, "grad": holder.grad if holder.is_leaf else None}
    return {}


def _assign(holder: object, slots: Slots) -> None:
    now = _slots(holder)
    match holder:
        case dict(namespace) | _Globals(namespace, _):
            for key in now.keys() - slots.keys():
                del namespace[key]
            for key, value in slots.items():
                namespace[key] = value
        case list() | deque():
            holder.clear()
            holder.extend(slots.values())
        case CellType() if slots:
            holder.cell_contents = slots[""]
        case Tensor():
            holder.data, holder.grad = slots["data"], slots["grad"]


def _in_function(function: FunctionType) -> Iterator[tuple[str, object]]:
    yield from zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    yield "", function.__defaults__
    yield "", function.__kwdefaults__
    yield "", _Globals(function.__globals__, _names_in(function.__code__))


def _parts(value: object, reach: Reach) -> Iterable[tuple[str, object]]:
    package = str(type(value).__module__).partition(".")[0]
    match value:
        case Tensor():
            grad = _slots(value).get("grad") if reach >= Reach.GRADIENTS else None
            return [] if grad is None else [("grad", grad)]
        case dict() | list() | deque() | _Globals() | CellType():
            # An optimizer's state has tensors for keys.
            slots = enumerate(_slots(value).items())
            return [(str(key if isinstance(key, str | int) else i), v) for i, (key, v) in slots]
        case tuple():
            return zip(getattr(value, "_fields", map(str, range(len(value)))), value, strict=True)
        case FunctionType() if reach >= Reach.FUNCTIONS:
            # PyTorch's functions lead to its global tables. A decorator has the user's function.
            package = str(value.__globals__.get("__name__")).partition(".")[0]
            if package in ("torch", "triton") or package in sys.stdlib_module_names:
                return [("", getattr(value, "__wrapped__", None))]
            return _in_function(value)
        case MethodType() if reach >= Reach.FUNCTIONS:
            return [("", value.__self__)]
        case partial() if reach >= Reach.FUNCTIONS:
            return [("", value.func), ("", value.args), ("", value.keywords)]
        case type() | ModuleType():
            return []
        case _ if package in sys.stdlib_module_names and not isinstance(value, SimpleNamespace):
            return []
        case _ if str(type(value).__module__).startswith(("torch._", "triton")):
            return [("", getattr(value, "_orig_mod", None))]  # torch.compile's module
    return [("", getattr(value, "__dict__", None))]


def _walk(root: object, reach: Reach) -> Iterator[tuple[Path, object]]:
    """Gives each object once, in depth-first order, but a tensor for each place that holds it."""
    seen: dict[int, object] = {}  # which also keeps each id taken
    pending: list[tuple[Path, object]] = [((), root)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, int | float | str | None):
            continue
        if id(value) not in seen or isinstance(value, Tensor):
            seen[id(value)] = value
            yield path, value
            parts = list(_parts(value, reach))
            pending += [((*path, label), part) for label, part in reversed(parts)]


def tensors_in(root: object, reach: Reach) -> list[Found]:
    """The tensors that can be reached from an object. Parameters and buffers come first."""
    walked = _walk(root, reach)
    found = [Found(path, value) for path, value in walked if isinstance(value, Tensor)]
    return sorted(found, key=lambda each: not each.is_registered)


class Change(NamedTuple):
    """A slot that was assigned to. `old` or `new` is None if it did not exist."""

    path: Path
    holder: object
    key: Any
    old: object
    new: object


def _is_same(holder: object, key: object, old: object, new: object) -> bool:
    if isinstance(holder, Tensor) and key == "data":  # a new object each time
        return isinstance(old, Tensor) and Layout.of(old) == Layout.of(holder)
    return old is new


class Snapshot:
    """What each attribute, item, variable and gradient held. It copies no tensor's elements."""

    def __init__(self, root: object) -> None:
        self._before = {
            id(holder): (path, holder, _slots(holder))
            for path, holder in reversed(list(_walk(root, Reach.FUNCTIONS)))
            if isinstance(holder, dict | list | deque | _Globals | CellType | Tensor)
        }

    def changes(self) -> list[Change]:
        return [
            Change((*path, str(key)), holder, key, before.get(key), now.get(key))
            for path, holder, before in self._before.values()
            for now in [_slots(holder)]
            for key in {**before, **now}
            if (key in before) != (key in now) or not _is_same(holder, key, before[key], now[key])
        ]

    def undo(self, changes: Iterable[Change]) -> None:
        for _, holder, key, old, _ in changes:
            slots = _slots(holder)
            if key in self._before[id(holder)][2]:
                slots[key] = old
            elif isinstance(holder, list | deque):  # its items have shifted by now
                slots = self._before[id(holder)][2]
            else:
                slots.pop(key, None)
            _assign(holder, slots)
