"""Decides which memory a file holds, and under which names."""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from .errors import RepriseError
from .layout import Layout, Span, is_plain, without
from .objects import Found, name_of
from .state import State
from .watch import storage_of

# A view with gaps is declared run by run, so that the file holds nothing from the gaps.
_MAX_PIECES = 1 << 14


def _spans(name: str, layouts: Iterable[Layout]) -> list[Span]:
    layouts = list(layouts)
    if any(layout.span_count > _MAX_PIECES for layout in layouts):
        raise RepriseError(
            f"'{name}' is used through a view with over {_MAX_PIECES:,} gaps; make a contiguous "
            "copy of the view before the export, or list the whole tensor in weights="
        )
    return [span for layout in layouts for span in layout.spans()]


class Place(NamedTuple):
    """Where a piece of state lies in its tensor, which each first run may make anew."""

    tensor: str
    layout: Layout  # whose address counts from the tensor's


class Declarations:
    """Named weights and state, which cover what the functions use and nothing unrelated.

    A parameter, a buffer or a part of the state is declared whole if any of it is used. Of another
    tensor, only the elements that operators were given are declared.
    """

    def __init__(
        self,
        used: Mapping[StorageWeakRef, set[Layout]],
        state: State,
        weights: Mapping[str, Tensor],
        reachable: Iterable[Found],
    ) -> None:
        self.weights: dict[str, Layout] = {}
        self.state: dict[str, Layout] = {}
        self.state_places: dict[str, Place] = {}
        self._used = used
        self._declared: dict[StorageWeakRef, list[Layout]] = {}

        listed = state.listed()
        for name, tensor in state.tensors().items():
            if Layout.of(tensor) in listed or self._is_used(tensor):
                self._declare(self.state, name, tensor)
        for name, tensor in weights.items():
            self._declare(self.weights, name, tensor)

        others: dict[StorageWeakRef, list[tuple[str, Layout]]] = {}
        for found in reachable:
            if not is_plain(found.tensor) or not self._is_used(found.tensor):
                continue
            name, layout = name_of(found.path) or "constant", Layout.of(found.tensor)
            if found.is_registered:
                self._declare(self.weights, name, found.tensor)
            else:
                others.setdefault(storage_of(found.tensor), []).append((name, layout))
        for storage in used:
            self._declare_rest(storage, others.get(storage, []))

    def _is_used(self, tensor: Tensor) -> bool:
        return any(map(Layout.of(tensor).overlaps, self._used.get(storage_of(tensor), ())))

    def _declare(self, group: dict[str, Layout], name: str, tensor: Tensor) -> None:
        layout = Layout.of(tensor)
        known = self._declared.setdefault(storage_of(tensor), [])
        if tensor.numel() == 0 or any(each.bounds == layout.bounds for each in known):
            return  # a tied tensor goes by its first name
        dense = layout.dense()
        pieces = (
            [dense] if dense else [Layout.flat(s, layout.dtype) for s in _spans(name, [layout])]
        )
        known += pieces
        for piece in pieces:
            unique = self._unique(name)
            group[unique] = piece
            if group is self.state:
                offset = piece.address - layout.address
                self.state_places[unique] = Place(name, piece._replace(address=offset))

    def _declare_rest(self, storage: StorageWeakRef, names: list[tuple[str, Layout]]) -> None:
        known = self._declared.get(storage, [])
        views = sorted(
            (view for view in self._used[storage] if not any(k.contains(view) for k in known)),
            key=lambda view: (view.bounds, str(view.dtype)),
        )
        spans = _spans(names[0][0] if names else "a constant", views)
        for span in without(spans, (each.bounds for each in known)):
            piece = Layout.flat(span, views[0].dtype)
            name, whole = next((n for n in names if n[1].contains(piece)), ("constant", views[0]))
            dense = whole.dense() if whole.bounds == span else None
            self.weights[self._unique(name)] = dense or piece

    def _unique(self, name: str) -> str:
        number = len(self.weights) + len(self.state)
        names = itertools.chain([name], (f"{name}#{n}" for n in itertools.count(number)))
        return next(each for each in names if each not in self.weights and each not in self.state)
