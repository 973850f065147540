"""The C interface of shim.cpp."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# Before the shim is opened. A process has one libcupti.so.13, the first to be loaded, and PyTorch
# should get the one that it was built with. The recorder works with either.
import torch
from torch import Tensor

from .errors import RepriseError, reworded
from .layout import Layout, from_bytes

Run = Callable[[int, list[Tensor]], list[Tensor]]
"""Runs the function of this number on these inputs, and gives its outputs."""

_Callback = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p)

# The process that checks a file imports no PyTorch.
_REPLAY = """
import ctypes, os, sys
replay = ctypes.CDLL(sys.argv[1]).reprise_replay
replay.restype = ctypes.c_char_p
error = replay(*map(os.fsencode, sys.argv[2:]))
sys.exit(error and error.decode(errors="replace"))
"""


def _encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def _check(error: bytes | None) -> None:
    if error is not None:
        raise reworded(error.decode(errors="replace"))


def _tensor_at(address: int, dtype: str, shape: list[int], size: int) -> Tensor:
    if size == 0:
        return torch.empty(shape, dtype=getattr(torch, dtype), device="cuda")
    interface = {"data": (address, False), "typestr": "|u1", "shape": (size,), "version": 2}
    data = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
    return from_bytes(data, getattr(torch, dtype), shape)


class Shim:
    """Opening it starts the recorder, and makes reprise's allocator PyTorch's."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._library = library = ctypes.CDLL(str(self._path))
        library.reprise_export.argtypes = (ctypes.c_char_p, ctypes.c_char_p, _Callback, _Callback)
        library.reprise_return.argtypes = (ctypes.c_char_p,)
        for function in (library.reprise_record, library.reprise_export, library.reprise_return):
            function.restype = ctypes.c_char_p
        _check(library.reprise_record())

        allocator = torch.cuda.memory.CUDAPluggableAllocator(
            str(self._path), "reprise_allocate", "reprise_release"
        )
        share = ctypes.cast(library.reprise_record_stream, ctypes.c_void_p)
        allocator.allocator().set_record_stream_fn(share.value)
        torch.cuda.memory.change_current_allocator(allocator)

    def export(
        self,
        request: Mapping[str, Any],
        path: Path,
        run: Run,
        around_run: Callable[[], contextlib.AbstractContextManager[None]],
        progress: Callable[[int, int, int, bool], None],
    ) -> None:
        """Compiles the request's functions, and saves them. Raises what a callback raises.

        Each run is inside `around_run()`, which ends once its tensors have been handed over.
        """
        raised: list[BaseException] = []

        def callback(function: Callable[..., None]) -> object:
            def call(arguments: bytes) -> bool:
                try:
                    function(**json.loads(arguments))
                except BaseException as error:  # ctypes would only print it
                    raised.append(error)
                    return False
                return True

            return _Callback(call)

        def run_and_return(function: int, inputs: list[dict[str, Any]]) -> None:
            outputs = run(function, [_tensor_at(**each) for each in inputs])
            _check(
                self._library.reprise_return(_encode([Layout.of(t).describe() for t in outputs]))
            )

        def on_stream(stream: int, function: int, inputs: list[dict[str, Any]]) -> None:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream)), around_run():
                run_and_return(function, inputs)

        error = self._library.reprise_export(
            _encode(request), os.fsencode(path), callback(on_stream), callback(progress)
        )
        if error is not None and raised:
            raise raised[-1]
        _check(error)

    def replay(self, path: Path, folder: Path) -> None:
        """Loads a file in a fresh process, and makes the calls that the folder describes."""
        command = [sys.executable, "-I", "-S", "-c", _REPLAY, *map(str, (self._path, path, folder))]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if process.returncode != 0:
            cause = process.stderr.strip() or f"the process ended with status {process.returncode}"
            raise RepriseError(f"the file failed in a fresh process: {reworded(cause)}")


def introduce_streams() -> None:
    """Shows reprise each stream that `torch.cuda.Stream()` can give.

    It cannot take in a stream for the first time while that is being captured.
    """
    for priority in (0, -1):
        streams = set()
        while (stream := torch.cuda.Stream(priority=priority)) not in streams:
            streams.add(stream)
            with torch.cuda.stream(stream):
                torch.empty(1, device="cuda")
