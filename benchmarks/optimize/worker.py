"""Does one job on one model, for run.py. Many of these get ready at once, and then take turns.

It prints "ready", waits for a line on its standard input, and prints its figures as JSON.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import models
import torch
from models import Model

# isort: split
from capture import capture
from reprise_torch import Function, Recorder, capture_path

Figures = dict[str, float]
Job = Callable[[], Figures]


def exporting(recorder: Recorder, model: Model, folder: Path) -> Job:
    """Writes the inputs and PyTorch's results now, so that they owe nothing to the export."""
    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad(), capture_path():
        model.call(model.inputs[0])
        model.reset()
        outputs = torch.stack([model.call(each) for each in model.inputs])
        model.reset()
    if not outputs.isfinite().all() or torch.equal(outputs[0], outputs[1]):
        raise ValueError("the results are not finite, or all alike, so equal bits prove little")
    torch.stack(model.inputs).cpu().numpy().tofile(folder / "inputs.bin")
    outputs.cpu().numpy().tofile(folder / "outputs.bin")

    def export() -> Figures:
        functions = {"call": Function(model.call, {"x": model.inputs[0]}, ["y"])}
        if model.state is not None:
            functions["reset"] = Function(model.reset, {})
        start = time.perf_counter()
        recorder.save_bundle(
            functions,
            folder / "model.json",
            state=model.state,
            safetensors=True,
            uses_no_textures=True,
        )
        return {"export_s": time.perf_counter() - start}

    return export


def microseconds(call: Callable[[], object], calls: int, model: Model) -> float:
    """The median of some rounds of calls, as calls.cpp takes it."""
    rounds = []
    with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
        for _ in range(1 + 5):
            model.reset()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                call()
            torch.cuda.synchronize()
            rounds.append((time.perf_counter() - start) / calls * 1e6)
    return statistics.median(rounds[1:])


def timing(model: Model) -> Job:
    """PyTorch's graph keeps its one input, so it pays for no copy."""
    captured = capture(model.call, model.inputs[:1])
    return lambda: {
        "eager_us": microseconds(lambda: model.call(model.inputs[0]), 5, model),
        "graph_us": microseconds(captured.graph.replay, 100, model),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["export", "time"])
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shim", type=Path, required=True)
    parser.add_argument("--local", type=Path)
    options = parser.parse_args()
    if options.job == "export":
        recorder = Recorder(options.shim)
        job = exporting(recorder, models.make(options.model, options.local), options.folder)
    else:
        job = timing(models.make(options.model, options.local))
    print("ready", flush=True)
    input()
    print(json.dumps(job()))


if __name__ == "__main__":
    main()
