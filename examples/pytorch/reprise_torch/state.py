"""The tensors that an export may write to, and their values from before it."""

from collections.abc import Collection, Mapping

from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from .layout import Layout, bytes_of, is_plain
from .objects import Reach, name_of, tensors_in
from .watch import storage_of


class Backup:
    """A copy of the memory under a tensor."""

    def __init__(self, tensor: Tensor) -> None:
        self._live = bytes_of(tensor)
        self._copy = self._live.clone()

    def has_changed(self) -> bool:
        return not self._live.equal(self._copy)

    def restore(self) -> None:
        self._live.copy_(self._copy)

    def zero(self) -> None:
        self._copy.zero_()


class State:
    """The tensors in what the author passed as `state`. A first run may add some."""

    def __init__(self, root: object, device: object) -> None:
        self.root = root
        self._device = device
        self._backups: dict[StorageWeakRef, dict[Layout, Backup]] = {}
        self._new: set[StorageWeakRef] = set()

    def tensors(self) -> dict[str, Tensor]:
        """By name. One that has several names goes by its first."""
        named: dict[Layout, tuple[str, Tensor]] = {}
        for path, tensor in tensors_in(self.root, Reach.GRADIENTS):
            if is_plain(tensor) and tensor.device == self._device and tensor.numel() > 0:
                named.setdefault(Layout.of(tensor), (name_of(path) or "state", tensor))
        tensors = dict(named.values())
        if len(tensors) != len(named):
            raise ValueError("two tensors in state have one name")
        return tensors

    def listed(self) -> set[Layout]:
        """The tensors that the author listed one by one, and not as parts of some object."""
        root = self.root.values() if isinstance(self.root, Mapping) else self.root
        items = root if isinstance(root, Collection) and not isinstance(root, Tensor) else [root]
        return {Layout.of(item) for item in items if is_plain(item)}

    def back_up(self, *, after_run: bool = False) -> None:
        """Backs up the tensors that have no backup yet."""
        for tensor in self.tensors().values():
            storage, layout = storage_of(tensor), Layout.of(tensor)
            if after_run and storage not in self._backups:
                self._new.add(storage)
            if layout not in self._backups.setdefault(storage, {}):
                self._backups[storage][layout] = Backup(tensor)

    def contains(self, tensor: Tensor) -> bool:
        layout = Layout.of(tensor)
        return any(each.contains(layout) for each in self._backups.get(storage_of(tensor), ()))

    def restore(self, written: Collection[StorageWeakRef] = ()) -> None:
        """Puts the values back. Tensors that a run made, and one has `written` to, get zeros.

        Optimizers and caches make theirs from zeros. The check of the file shows if one does not.
        """
        for storage, backups in self._backups.items():
            for backup in backups.values():
                if storage in self._new and storage in written:
                    backup.zero()
                backup.restore()

    def drop_backups(self) -> None:
        self._backups.clear()
        self._new.clear()
