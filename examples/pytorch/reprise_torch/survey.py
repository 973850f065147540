"""Runs functions eagerly at every shape, to learn which tensors they use and what they keep."""

import contextlib
import gc
import random
from collections.abc import Iterator, Mapping, Sequence

import numpy
import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from .errors import RepriseError
from .function import Function, Sizes
from .layout import Layout, is_plain
from .objects import Change, Reach, Snapshot, name_of, tensors_in
from .progress import Progress
from .state import Backup, State
from .watch import Watch, storage_of, watching_addresses


@contextlib.contextmanager
def dropping_garbage() -> Iterator[None]:
    """Frees the tensors that a run leaves in cycles, and cuBLAS's workspace.

    The next run makes a new workspace, which is then a temporary like any other.
    """
    was_enabled = gc.isenabled()
    gc.disable()  # so that all the run's objects stay in the youngest generation
    try:
        yield
    finally:
        drop_workspaces()
        gc.collect(0)
        if was_enabled:
            gc.enable()


def drop_workspaces() -> None:
    if torch.cuda.is_initialized():
        torch._C._cuda_clearCublasWorkspaces()


def _host_generators() -> object:
    """The states of Python's, NumPy's and PyTorch's generators on the host."""
    numpys = [numpy.asarray(part).tobytes() for part in numpy.random.get_state()]
    return random.getstate(), numpys, torch.get_rng_state().tolist()


def _holds_tensors(change: Change) -> bool:
    return bool(tensors_in([change.old, change.new], Reach.DATA))


class Survey:
    """A run here raises before it writes to a tensor that was not declared, and state is put back.

    The first runs may fill caches and make state. After them, `forget_results` undoes what a run
    assigns, such as gradients, so that every run starts alike.
    """

    def __init__(
        self,
        functions: Sequence[Function],
        state: State,
        generator: torch.Generator,
        *,
        ignore_host_random: bool,
    ) -> None:
        self._ignore_host_random = ignore_host_random
        self._functions = functions
        self._state = state
        self._generator = generator
        self._roots = [state.root, *(function.call for function in functions)]
        self._snapshot = Snapshot(self._roots)
        self._exposed: dict[Layout, tuple[Tensor, Backup]] = {}
        self._keeps_tensors = False
        self.used: dict[StorageWeakRef, set[Layout]] = {}
        self.unordered_types: set[torch.dtype] = set()
        self.output_names: list[list[str]] = [[] for _ in functions]

    def run(self, progress: Progress) -> None:
        cases = [(i, sizes) for i, each in enumerate(self._functions) for sizes in each.shapes()]
        self._state.back_up()
        try:
            # The operators of a compiled function are visible only while it runs uncompiled.
            with torch.compiler.set_stance("force_eager"):
                for case in progress.count("finding tensors", cases):
                    self._watch(*case, is_first=True)
                if self._keeps_tensors:  # what those runs made, later ones read
                    self._keeps_tensors = False
                    self.used.clear()
                    for case in progress.count("finding cached tensors", cases):
                        self._watch(*case, is_first=False)
            for case in progress.count("warming up", cases):
                self._warm_up(*case)
            for number, function in enumerate(self._functions):
                self._refuse_host_state(number, function.sizes_of(function.inputs))
        finally:
            self._state.restore()
            self._state.drop_backups()
            for _, backup in self._exposed.values():
                backup.restore()
            self._exposed.clear()
        self.used = {
            storage: views for storage, views in self.used.items() if not storage.expired()
        }

    def forget_results(self) -> None:
        """Takes the last run's tensors out of the objects that it put them in."""
        if self._keeps_tensors:
            self._snapshot.undo(filter(_holds_tensors, self._snapshot.changes()))

    def _watch(self, number: int, sizes: Sizes, *, is_first: bool) -> None:
        function = self._functions[number]
        inputs = function.inputs_at(sizes, self._generator.device)
        input_names = {storage_of(tensor): name for name, tensor in inputs.items()}

        def before_write(tensor: Tensor) -> None:
            name = input_names.get(storage_of(tensor))
            if name is None and not self._state.contains(tensor):
                raise self._undeclared_write(tensor)
            if name is not None and name not in function.in_place:
                raise RepriseError(
                    f"the function writes to its input '{name}'; pass in_place=['{name}'] so that "
                    "calls do so too, or write to a copy"
                )

        def address_taken(tensor: Tensor) -> None:
            watch.note(tensor)
            storage, layout = storage_of(tensor), Layout.of(tensor)
            is_outside = storage in watch.used and storage not in input_names
            if is_outside and layout not in self._exposed and not self._state.contains(tensor):
                self._exposed[layout] = tensor, Backup(tensor)

        watch = Watch(self._generator, before_write)
        with dropping_garbage(), watching_addresses(address_taken), watch:
            self.output_names[number] = self._run_watched(function, inputs, watch)
        for tensor, backup in self._exposed.values():
            if backup.has_changed():
                raise self._undeclared_write(tensor)

        if not all(storage.expired() for storage in watch.made):
            self._keeps_tensors = True
            self._refuse_replacements(watch)
            if is_first:
                self._snapshot = Snapshot(self._roots)
                self._state.back_up(after_run=True)
            else:
                self.forget_results()
        self._state.restore(watch.written)
        self.unordered_types |= watch.unordered_types
        for storage, views in watch.used.items():
            if storage not in input_names:
                self.used.setdefault(storage, set()).update(views)

    def _run_watched(
        self, function: Function, inputs: Mapping[str, Tensor], watch: Watch
    ) -> list[str]:
        outputs = function.run(inputs)
        for name, tensor in outputs.items():
            if tensor.device != self._generator.device:
                raise RepriseError(
                    f"output '{name}' is on {tensor.device}; keep it on {self._generator.device}"
                )
            watch.note(tensor)
        if not outputs and not watch.written - watch.made:
            raise RepriseError("the function returns no tensor, and writes to none")
        return list(outputs)

    def _warm_up(self, number: int, sizes: Sizes) -> None:
        """Lets torch.compile do its work, and finds the constants that it makes."""
        function = self._functions[number]
        taken: dict[StorageWeakRef, set[Layout]] = {}

        def address_taken(tensor: Tensor) -> None:
            if tensor.device == self._generator.device and tensor.numel() > 0:
                taken.setdefault(storage_of(tensor), set()).add(Layout.of(tensor))

        # The compiler also takes the addresses of other tensors, which are gone by the end.
        with dropping_garbage(), watching_addresses(address_taken):
            function.run(function.inputs_at(sizes, self._generator.device))
            self.forget_results()
        self._state.restore()
        self.used = {s: views for s, views in taken.items() if not s.expired()} | self.used

    def _refuse_host_state(self, number: int, sizes: Sizes) -> None:
        """No check can clear a counter or a random number, since it may matter only rarely."""
        self._warm_up(number, sizes)
        snapshot, generators = Snapshot(self._roots), _host_generators()
        self._warm_up(number, sizes)
        if generators != _host_generators() and not self._ignore_host_random:
            raise RepriseError(
                "the function draws random numbers on the host, which no saved call could do; take "
                "noise as an input. If they make no difference, as with layer drop after "
                "model.eval(), pass ignore_host_random=True"
            )
        for path, _, _, old, new in snapshot.changes():
            if isinstance(old, int | float) and isinstance(new, int | float) and old != new:
                raise RepriseError(
                    f"the function changes the Python number '{name_of(path[1:])}' at each call, "
                    "which no saved call could do; keep it in a tensor in state=, or change it "
                    "outside the function and pass its value as an input"
                )

    def _refuse_replacements(self, watch: Watch) -> None:
        for change in self._snapshot.changes():
            for path, old in tensors_in(change.old, Reach.DATA):
                if is_plain(old) and storage_of(old) in watch.used:
                    raise RepriseError(
                        f"the function reads '{name_of(change.path[1:] + path)}' and replaces it "
                        "with a new tensor, which no saved call could do; update it in place, as "
                        "copy_ does, and list it in state=. For transformers, use a StaticCache"
                    )

    def _undeclared_write(self, tensor: Tensor) -> RepriseError:
        layout = Layout.of(tensor)
        names = (
            f"'{name_of(path[1:])}'"
            for path, each in tensors_in(self._roots, Reach.FUNCTIONS)
            if is_plain(each) and each.device == tensor.device and Layout.of(each).overlaps(layout)
        )
        name = next(names, f"a {tensor.dtype}{list(tensor.shape)} that it did not make")
        if tensor.device != self._generator.device:
            return RepriseError(
                f"the function writes to {name}, which is on {tensor.device}, where no saved call "
                f"can; move it to {self._generator.device}. An optimizer needs capturable=True"
            )
        return RepriseError(
            f"the function writes to {name}; if that should carry over from call to call, pass "
            "it, or the module, optimizer or cache that holds it, in state=. If the model is "
            "not being trained, call model.eval()"
        )
