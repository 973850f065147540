"""One export, from the survey to the checked file."""

import contextlib
import os
import tempfile
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import check
from .declarations import Declarations, Place
from .errors import RepriseError
from .function import Function, capture_path, row_major
from .layout import Layout, bytes_of
from .objects import Reach, Snapshot, tensors_in
from .progress import Progress
from .shim import Shim, introduce_streams
from .state import State
from .survey import Survey, drop_workspaces, dropping_garbage


@dataclass(frozen=True)
class Request:
    """The arguments of `Recorder.save_bundle`. A lone function has the empty name."""

    functions: Mapping[str, Function]
    weights: Mapping[str, Tensor]
    state: object
    trials: Sequence[check.Trial]
    tolerance: float | None
    ignore_host_random: bool
    metadata: Mapping[str, str]
    save_options: Mapping[str, bool]
    optimize: bool
    early_launch: bool


def _users_line(error: BaseException) -> str:
    libraries = (os.path.dirname(torch.__file__), os.path.dirname(__file__), contextlib.__file__)
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((f for f in reversed(frames) if not f.filename.startswith(libraries)), frames[-1])
    return f"{frame.filename}:{frame.lineno}"


@contextlib.contextmanager
def _explaining_pytorch() -> Iterator[None]:
    """Adds the cure to those of PyTorch's errors that only an export causes."""
    try:
        yield
    except RepriseError:
        raise
    except RuntimeError as error:
        if "does not require grad" in str(error):
            raise RepriseError(
                "the function calls backward, but no tensor in state= requires a gradient; pass "
                "state={'model': model, 'optimizer': optimizer}"
            ) from error
        if "capturable is False" in str(error):
            raise RepriseError(
                "the optimizer counts its steps on the host; make it with capturable=True"
            ) from error
        if "captur" in str(error).partition("\n")[0]:
            raise RepriseError(
                f"at {_users_line(error)}, the function does what a CUDA graph cannot hold. It "
                "must not read a value back, as item(), nonzero(), a boolean index and "
                "`if tensor:` do, or copy from the host, as torch.tensor(..., device='cuda') does"
            ) from error
        raise


class Export:
    def __init__(self, shim: Shim, request: Request, progress: Progress) -> None:
        self._shim = shim
        self._request = request
        self._functions = list(request.functions.values())
        self._progress = progress
        self._device = torch.device("cuda", torch.cuda.current_device())
        self._state = State(request.state, self._device)
        self._calls = [function.call for function in self._functions]
        self._original = Snapshot([request.state, *self._calls])
        self._tolerance = request.tolerance

    def save(self, path: Path) -> None:
        """Writes the file beside `path`, and moves it there once it has passed its check."""
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder; name a file, such as {path}/model.json")
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        trains = any(tensor.requires_grad for tensor in self._state.tensors().values())
        with (
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".reprise") as folder,
            tempfile.TemporaryDirectory(dir=folder) as calls,
            torch.random.fork_rng([self._device]),
            torch.inference_mode(False),
            torch.set_grad_enabled(trains),
            capture_path(),
            _explaining_pytorch(),
        ):
            draft = Path(folder, path.name)
            with self._undoing():
                pieces = self._write(draft)
            self._progress.say("checking the file in a fresh process")
            self._check(draft, Path(calls), pieces)
            # Weights are in a file that is named for its contents, so an earlier one's stay whole.
            for weights in set(draft.parent.iterdir()) - {draft, Path(calls)}:
                weights.replace(path.with_name(weights.name))
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
        self._progress.say(f"saved {path}")

    @contextlib.contextmanager
    def _undoing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._original.undo(self._original.changes())

    def _write(self, path: Path) -> dict[str, Place]:
        """Returns the places of the state that the file has."""
        introduce_streams()
        drop_workspaces()
        generator = torch.cuda.default_generators[self._device.index]
        survey = Survey(
            self._functions,
            self._state,
            generator,
            ignore_host_random=self._request.ignore_host_random,
        )
        survey.run(self._progress)
        if self._tolerance is None and survey.unordered_types:
            self._tolerance = max(2e-2 if t.itemsize < 4 else 1e-4 for t in survey.unordered_types)

        reachable = [each for call in self._calls for each in tensors_in(call, Reach.FUNCTIONS)]
        declared = Declarations(survey.used, self._state, self._request.weights, reachable)
        del reachable
        examples = [
            {name: row_major(example).to(self._device) for name, example in function.inputs.items()}
            for function in self._functions
        ]

        def run(number: int, inputs: list[Tensor]) -> list[Tensor]:
            function = self._functions[number]
            outputs = function.run(dict(zip(function.inputs, inputs, strict=True)))
            survey.forget_results()
            return list(outputs.values())

        torch.cuda.synchronize()
        request = self._describe(declared, examples, survey.output_names)
        self._start_capturing(0)
        self._shim.export(request, path, run, dropping_garbage, self._report)
        return declared.state_places

    def _start_capturing(self, function: int) -> None:
        if function == len(self._functions):
            self._progress.say("writing the file")
        else:
            self._report(function, 0, len(self._functions[function].shapes()))

    def _report(self, function: int, done: int, total: int, tuning: bool = False) -> None:
        name = list(self._request.functions)[function]
        if tuning:
            self._progress.remind(f"optimizing {name}".strip() + f": {done} of {total} schedules")
        elif done == total:
            self._start_capturing(function + 1)
        else:
            self._progress.update(f"capturing {name}".strip(), done, total)

    def _describe(
        self,
        declared: Declarations,
        examples: Sequence[Mapping[str, Tensor]],
        output_names: Sequence[Sequence[str]],
    ) -> dict[str, Any]:
        options = dict(self._request.save_options)
        integers = [
            name
            for inputs in examples
            for name, tensor in inputs.items()
            if not (tensor.is_floating_point() or tensor.is_complex()) and bytes_of(tensor).any()
        ]
        if integers and options["sample"] and not options["given_sample"]:
            options["sample"] = False
            self._progress.say(
                f"saving no sample, as '{integers[0]}' holds your own integers; with "
                "given_sample=True the file keeps your examples, and each load replays them"
            )
        functions = zip(self._request.functions.items(), examples, output_names, strict=True)
        return {
            "device": self._device.index,
            "functions": [
                {"name": name, "inputs": function.describe_inputs(inputs), "outputs": outputs}
                for (name, function), inputs, outputs in functions
            ],
            "weights": [(name, layout.describe()) for name, layout in declared.weights.items()],
            "state": [(name, layout.describe()) for name, layout in declared.state.items()],
            "tolerance": self._tolerance,
            "metadata": dict(self._request.metadata),
            "optimize": self._request.optimize,
            "early_launch": self._request.early_launch,
            "options": options,
        }

    def _check(self, path: Path, folder: Path, pieces: Mapping[str, Place]) -> None:
        functions = self._request.functions
        trials = self._request.trials or check.default_trials(functions)
        check.write_calls(folder, functions, trials, list(pieces))
        self._shim.replay(path, folder)
        with (folder / "results").open("rb") as file:
            for trial in trials:
                check.require_same(file, partial(self._eager, trial, pieces), self._tolerance)

    def _eager(self, trial: check.Trial, pieces: Mapping[str, Place]) -> check.Results:
        """Runs a trial on the caller's objects as they were given, and leaves them so."""
        self._state.back_up()
        try:
            with self._undoing():
                results = check.run_eagerly(self._request.functions, trial, self._device)
                tensors = self._state.tensors()
                for name, (holder, place) in pieces.items():
                    data = torch.zeros(place.bounds[1] - place.bounds[0], dtype=torch.uint8)
                    if holder in tensors:  # or else these calls have not made it
                        start = Layout.of(tensors[holder]).address + place.address
                        data = bytes_of(tensors[holder], place._replace(address=start).bounds)
                    results.append((f"the state '{name}'", check.on_host(data, place.dtype)))
                return results
        finally:
            self._state.restore()
            self._state.drop_backups()
