"""Saves a PyTorch module or function as a reprise executable, through the shim in shim.cpp."""

import ctypes
import logging
import os
from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path

# Before the shim is opened. A process has one libcupti.so.13, the first to be loaded, and PyTorch
# should get the one that it was built with. The recorder works with either.
import torch
from torch import Tensor

from capture import Function, Region, capture, region_of, scratch_of, weights_of

log = logging.getLogger(__name__)


class RepriseError(RuntimeError):
    """An exception from reprise, with its message."""


class _Role(IntEnum):
    INPUT = 0
    OUTPUT = 1
    WEIGHT = 2
    SCRATCH = 3


class _Described(ctypes.Structure):
    """`Described` in shim.cpp."""

    _fields_ = (
        ("role", ctypes.c_int),
        ("name", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_size_t),
    )


def _describe(role: _Role, name: str, region: Region) -> _Described:
    if role != _Role.WEIGHT:
        log.debug("%s %s at %016x: %s", role.name.lower(), name, region.address, region.shape)
    dtype = str(region.dtype).removeprefix("torch.")
    shape = (ctypes.c_int64 * len(region.shape))(*region.shape)
    return _Described(role, name.encode(), region.address, dtype.encode(), shape, len(shape))


def _open(path: Path) -> ctypes.CDLL:
    shim = ctypes.CDLL(str(path.resolve()))
    handle, flag = ctypes.c_void_p, ctypes.c_bool
    shim.reprise_record.argtypes = ()
    shim.reprise_adopt.argtypes = (handle, ctypes.POINTER(_Described), ctypes.c_size_t, handle)
    shim.reprise_save.argtypes = (handle, ctypes.c_char_p, flag, flag, flag, flag, flag)
    shim.reprise_free.argtypes = (handle,)
    for function in (shim.reprise_record, shim.reprise_adopt, shim.reprise_save, shim.reprise_free):
        function.restype = ctypes.c_char_p
    return shim


def _check(error: bytes | None) -> None:
    if error is not None:
        raise RepriseError(error.decode(errors="replace").replace("SaveOptions::", "save's "))


class Recorder:
    """Keeps every kernel that the process loads from now on. Make it before any CUDA work.

    It records until the process ends, and slows graph launches all that time.
    """

    def __init__(self, shim: str | os.PathLike[str]) -> None:
        if torch.cuda.is_initialized():
            raise RepriseError("PyTorch has already used the GPU; make the Recorder before that")
        self._shim = _open(Path(shim))
        _check(self._shim.reprise_record())

    def save(
        self,
        function: Function,
        inputs: Mapping[str, Tensor],
        output_names: Sequence[str],
        path: str | os.PathLike[str],
        *,
        weights: Mapping[str, Tensor] | None = None,
        safetensors: bool = False,
        sample: bool = True,
        uses_no_textures: bool = False,
        given_sample: bool = False,
        undeclared_memory: bool = False,
    ) -> None:
        """Saves what `function(*inputs.values())` does on the current device.

        The inputs fix the shapes. A module's parameters and buffers become named weights; `weights`
        names any other tensor that the function reads. The other options are those of
        `reprise::SaveOptions`. PyTorch's cuBLAS workspaces are freed, so do not replay graphs that
        were captured earlier.
        """
        captured = capture(function, inputs.values())
        log.info("warmed up and captured")
        if len(captured.outputs) != len(output_names):
            raise ValueError(f"got the names {output_names} for {len(captured.outputs)} outputs")

        segments = torch.cuda.memory_snapshot()
        segments = [s for s in segments if s["device"] == torch.cuda.current_device()]
        regions = {
            _Role.INPUT: list(zip(inputs, map(region_of, captured.inputs))),
            _Role.OUTPUT: list(zip(output_names, map(region_of, captured.outputs))),
            _Role.WEIGHT: list(weights_of(function, weights or {}).items()),
            _Role.SCRATCH: [("", r) for r in scratch_of(segments, captured.graph.pool())],
        }
        described = [_describe(role, *named) for role in regions for named in regions[role]]
        array = (_Described * len(described))(*described)

        executable = ctypes.c_void_p()
        graph = captured.graph.raw_cuda_graph()
        _check(self._shim.reprise_adopt(graph, array, len(array), ctypes.byref(executable)))
        log.info("adopted")
        try:
            options = (safetensors, sample, uses_no_textures, given_sample, undeclared_memory)
            _check(self._shim.reprise_save(executable, os.fsencode(path), *options))
            log.info("saved %s", path)
        finally:
            self._shim.reprise_free(executable)  # before `captured`, whose memory it borrows
