"""Saves one workload in a folder, with new inputs and PyTorch's results for them as raw files."""

import argparse
import logging
from pathlib import Path

import workloads
from capture import call
from reprise_torch import Recorder
from saved_file import SavedFile

log = logging.getLogger("export")


def write_expected(workload: workloads.Workload, folder: Path) -> None:
    """Runs the new inputs eagerly, so that the results owe nothing to the capture."""
    results = call(workload.function, [tensor.cuda() for tensor in workload.inputs.values()])
    outputs = dict(zip(workload.output_names, results, strict=True))
    for name, tensor in (workload.inputs | outputs).items():
        if not tensor.isfinite().all():
            raise ValueError(f"'{name}' is not finite, so equal bits would prove little")
        tensor.cpu().numpy().tofile(folder / f"{name}.bin")
    if "logits" in outputs:
        log.info("PyTorch's label: %d", outputs["logits"].argmax().item())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["encoder", "triton", "resnet18"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shim", type=Path, required=True, help="libpytorch_shim.so")
    parser.add_argument("--weights", type=Path, help="ResNet-18's, in place of the hub's")
    parser.add_argument("--safetensors", action="store_true", help="save weights beside the JSON")
    options = parser.parse_args()
    logging.basicConfig(format="%(relativeCreated)6d ms  %(message)s")
    log.setLevel(logging.INFO)

    recorder = Recorder(options.shim)
    log.info("recording")
    if options.workload == "resnet18":
        workload = workloads.resnet18(options.weights)
    else:
        workload = getattr(workloads, options.workload)()
    log.info("made the %s workload", options.workload)

    options.folder.mkdir(parents=True, exist_ok=True)
    write_expected(workload, options.folder)
    log.info("wrote the new inputs and PyTorch's results")

    path = options.folder / "executable.json"
    recorder.save(
        workload.function,
        workload.sample,
        workload.output_names,
        path,
        weights=workload.weights,
        safetensors=options.safetensors,
        uses_no_textures=True,
    )
    print(SavedFile(path), flush=True)


if __name__ == "__main__":
    main()
