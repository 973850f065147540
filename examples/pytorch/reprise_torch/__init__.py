"""Saves PyTorch modules and functions as reprise files. docs/pytorch.md is the manual."""

from .errors import RepriseError
from .function import Dim, Function, capture_path
from .recorder import Recorder

__all__ = ["Dim", "Function", "Recorder", "RepriseError", "capture_path"]
