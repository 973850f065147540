"""These tests need a GPU, PyTorch and transformers. `.ci/gpu FOLDER exporter` runs them."""

import os
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "examples/pytorch"))

from reprise_torch import Recorder, check  # noqa: E402


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("REPRISE_BUILD", ROOT / "build/default"))


@pytest.fixture(scope="session", autouse=True)
def recorder(build):
    return Recorder(build / "examples/libpytorch_shim.so")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture
def run_saved(recorder, tmp_path_factory):
    """Makes calls in a fresh process. Gives the bytes of their results, and then of some state."""

    def run(path, *calls, state=()):
        folder = tmp_path_factory.mktemp("calls")
        calls = [call if isinstance(call, tuple) else ("", call) for call in calls]
        functions = {name: SimpleNamespace(inputs=inputs) for name, inputs in calls}
        check.write_calls(folder, functions, [calls], state)
        recorder._shim.replay(path, folder)
        results = []
        with (folder / "results").open("rb") as file:
            while size := file.read(8):
                results.append(file.read(*struct.unpack("=Q", size)))
        return results

    return run
