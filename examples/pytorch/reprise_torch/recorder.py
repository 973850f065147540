"""The exporter's entry points."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypedDict, Unpack

import torch
from torch import Tensor

from .check import Call
from .errors import RepriseError
from .export import Export, Request
from .function import Dim, Function
from .layout import is_plain
from .progress import Progress, to_stderr
from .shim import Shim


class Options(TypedDict, total=False):
    """The keyword arguments that `save` and `save_bundle` share."""

    state: object
    """What the function writes to: tensors, modules, optimizers or caches, in a dict or alone."""
    weights: Mapping[str, Tensor] | None
    """Tensors to name, or to save although the exporter does not see them used."""
    tolerance: float | None
    """How far floats may differ, as a fraction of max(1, |x|), if eager runs differ too."""
    ignore_host_random: bool
    """Says that the random numbers which the function draws on the host make no difference."""
    metadata: Mapping[str, str]
    optimize: bool
    """Closes the gaps between kernels, with no change to any result. It is on by default."""
    early_launch: bool
    """Lets `optimize` patch copies of kernels. It is on by default."""
    progress: Callable[[str], None] | None
    """It gets each line of progress, which otherwise goes to stderr. None shows nothing."""
    # The rest are those of reprise::SaveOptions.
    safetensors: bool
    sample: bool
    uses_no_textures: bool
    given_sample: bool
    undeclared_memory: bool


_SAVE_OPTIONS = {
    "safetensors": False,
    "sample": True,
    "uses_no_textures": False,
    "given_sample": False,
    "undeclared_memory": False,
}


@cache
def _open(path: Path) -> Shim:
    if torch.cuda.is_initialized():
        raise RepriseError("PyTorch has already used the GPU; make the Recorder before that")
    return Shim(path)


class Recorder:
    """Keeps every kernel that the process loads from now on. Make it before any CUDA work.

    From then on, PyTorch takes its GPU memory from reprise, and graph launches are slower.
    """

    def __init__(self, shim: str | os.PathLike[str]) -> None:
        self._shim = _open(Path(shim).resolve())

    def save(
        self,
        function: Callable[..., object],
        inputs: Mapping[str, Tensor],
        output_names: Sequence[str] | None,
        path: str | os.PathLike[str],
        *,
        dims: Mapping[str, Mapping[int, Dim]] | None = None,
        in_place: Collection[str] = (),
        check_inputs: Sequence[Mapping[str, Tensor]] = (),
        **options: Unpack[Options],
    ) -> None:
        """Saves what a module or function does on the current GPU, and checks the file.

        `inputs` has an example of each input. They are passed by keyword if the function has
        parameters of those names, and otherwise in order. `output_names` names the tensors in the
        result, however nested; None names them by their keys. `dims` gives the axes that vary, and
        `in_place` the inputs that are written to. The file is checked on `check_inputs`, in turn.
        """
        declared = Function(function, inputs, output_names, dims or {}, in_place)
        self._export({"": declared}, path, [("", each) for each in check_inputs], options)

    def save_bundle(
        self,
        functions: Mapping[str, Function],
        path: str | os.PathLike[str],
        *,
        check_calls: Sequence[Call] = (),
        **options: Unpack[Options],
    ) -> None:
        """Saves several functions in one file, where they share their weights and state.

        The file is checked on `check_calls`, in turn. Each is a function's name and its inputs.
        """
        if not functions or not all(f and isinstance(functions[f], Function) for f in functions):
            raise ValueError("functions must map one or more names, none empty, to a Function each")
        self._export(functions, path, check_calls, options)

    def _export(
        self,
        functions: Mapping[str, Function],
        path: str | os.PathLike[str],
        calls: Sequence[Call],
        options: Options,
    ) -> None:
        for unknown in options.keys() - Options.__optional_keys__:
            raise TypeError(f"there is no option '{unknown}'")
        weights, metadata = options.get("weights") or {}, options.get("metadata", {})
        for name, tensor in weights.items():
            if not is_plain(tensor) or not tensor.is_cuda:
                raise TypeError(f"weight '{name}' is no dense tensor on the GPU")
        if not all(isinstance(text, str) for pair in metadata.items() for text in pair):
            raise TypeError("the keys and values of metadata must be strings")
        for name, inputs in calls:
            if name not in functions:
                raise ValueError(f"cannot check '{name}'; the functions are {list(functions)}")
            if not isinstance(inputs, Mapping):
                raise TypeError("each call to check needs a dict of inputs, like the examples'")
            functions[name].sizes_of(inputs)

        request = Request(
            functions,
            weights,
            options.get("state"),
            [calls] if calls else [],
            options.get("tolerance"),
            options.get("ignore_host_random", False),
            metadata,
            {name: bool(options.get(name, usual)) for name, usual in _SAVE_OPTIONS.items()},
            optimize=bool(options.get("optimize", True)),
            early_launch=bool(options.get("early_launch", True)),
        )
        Export(self._shim, request, Progress(options.get("progress", to_stderr))).save(Path(path))
