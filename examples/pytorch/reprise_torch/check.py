"""Holds a saved file, loaded in a fresh process, to eager PyTorch."""

import json
import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import torch
from torch import Tensor

from .errors import RepriseError
from .function import Function, row_major
from .layout import Layout, bytes_of

Call = tuple[str, Mapping[str, Tensor]]
"""The name of a function, and inputs for it."""

Trial = Sequence[Call]
"""Calls that are made in turn, from the state that the file holds."""

Results = list[tuple[str, Tensor]]
"""Flat tensors on the host, each with the words for it in a message."""

_RERUNS = 4  # sums in any order can agree by chance


def _new_floats(example: Tensor, generator: torch.Generator) -> Tensor:
    """Other numbers in the example's range, which is all that is known to be valid."""
    if example.is_complex():
        return torch.view_as_complex(_new_floats(torch.view_as_real(example), generator))
    if not example.is_floating_point() or example.itemsize == 1:
        return example
    values = example.cpu().double()
    finite = values[values.isfinite()]
    low, high = finite.aminmax() if len(finite) else (0, 0)
    if low == high:
        low, high = 0, 1
    share = torch.rand(values.shape, dtype=torch.double, generator=generator)
    return values.where(~values.isfinite(), low + (high - low) * share).to(example.dtype)


def default_trials(functions: Mapping[str, Function]) -> list[Trial]:
    """One call of each function at its example's shape, its largest and its smallest."""
    generator = torch.Generator().manual_seed(0)
    trials: list[Trial] = []
    for name, function in functions.items():
        shapes = function.shapes()
        chosen = [function.sizes_of(function.inputs), shapes[0], shapes[-1]]
        for sizes in {tuple(sorted(sizes.items())): sizes for sizes in chosen}.values():
            inputs = function.inputs_at(sizes, torch.device("cpu"))
            trials.append([(name, {key: _new_floats(t, generator) for key, t in inputs.items()})])
    return trials


def on_host(data: Tensor, dtype: torch.dtype) -> Tensor:
    """A copy of some bytes, as elements."""
    return data.to("cpu", copy=True).view(dtype) if len(data) else torch.empty(0, dtype=dtype)


def run_eagerly(functions: Mapping[str, Function], trial: Trial, device: torch.device) -> Results:
    """The outputs and the in-place inputs of each call."""
    results = []
    for number, (name, given) in enumerate(trial):
        function = functions[name]
        inputs = {key: row_major(given[key]).to(device, copy=True) for key in function.inputs}
        outputs = function.run(inputs)
        call = f" of {name}" * bool(name) + f" in call {number + 1}" * (len(trial) > 1)
        tensors = [*outputs.items(), *((k, t) for k, t in inputs.items() if k in function.in_place)]
        results += [(f"'{key}'{call}", on_host(bytes_of(t), t.dtype)) for key, t in tensors]
    return results


def write_calls(
    folder: Path, functions: Mapping[str, Function], trials: Sequence[Trial], state: Sequence[str]
) -> None:
    """Writes what `reprise_replay` reads."""
    with (folder / "inputs").open("wb") as file:

        def write(tensor: Tensor) -> object:
            tensor = row_major(tensor).cpu()
            file.write(struct.pack("=Q", tensor.nbytes))
            file.write(bytes_of(tensor).numpy().data)
            return Layout.of(tensor).describe()

        described = [
            [
                {"function": name, "inputs": [write(given[key]) for key in functions[name].inputs]}
                for name, given in trial
            ]
            for trial in trials
        ]
    calls = {"device": torch.cuda.current_device(), "trials": described, "state": list(state)}
    (folder / "calls.json").write_text(json.dumps(calls))


def _read(file: BinaryIO, dtype: torch.dtype) -> Tensor:
    (size,) = struct.unpack("=Q", file.read(8))
    data = bytearray(file.read(size))
    return torch.frombuffer(data, dtype=dtype) if size else torch.empty(0, dtype=dtype)


def _difference(expected: Results, found: Sequence[Tensor], tolerance: float | None) -> str | None:
    for (label, wanted), got in zip(expected, found, strict=True):
        if len(wanted) != len(got):
            return f"{label} has {len(got):,} elements, and not {len(wanted):,}"
        wrong = (bytes_of(wanted) != bytes_of(got)).view(len(got), got.itemsize).any(1)
        if tolerance is not None and (got.is_complex() or got.is_floating_point()):
            wide = torch.cdouble if got.is_complex() else torch.double
            a, b = wanted.to(wide), got.to(wide)
            wrong &= ~((a - b).abs() <= tolerance * a.abs().clamp(min=1)) | a.isinf()
        if wrong.any():
            return f"{label} differs in {int(wrong.sum()):,} of {len(got):,} elements"
    return None


def require_same(file: BinaryIO, eager: Callable[[], Results], tolerance: float | None) -> None:
    """Compares the next trial's results in `file`, bit for bit unless eager runs differ too."""
    expected = eager()
    found = [_read(file, tensor.dtype) for _, tensor in expected]
    difference = _difference(expected, found, None)
    if difference is None:
        return
    if not any(_difference(expected, [t for _, t in eager()], None) for _ in range(_RERUNS)):
        raise RepriseError(
            f"the file, in a fresh process, is not as eager PyTorch: {difference}. A saved call "
            "repeats the same GPU work each time, so that work must not depend on Python values "
            "that change. If the first call makes a tensor that later ones use, make that call "
            "before the export"
        )
    if tolerance is None or (difference := _difference(expected, found, tolerance)):
        raise RepriseError(
            f"the result changes from run to run ({difference}); if the cause is rounding, pass "
            + (
                "tolerance=1e-3 or the like"
                if tolerance is None
                else f"a tolerance over {tolerance}"
            )
        )
