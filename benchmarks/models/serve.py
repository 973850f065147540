"""Serves the MiniLM file from save.py with Triton, and holds it to its targets."""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy
import tritonclient.grpc as triton
import tritonclient.http
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "triton"))
os.environ["no_proxy"] = "127.0.0.1"

from local_server import Server  # noqa: E402

CLIENTS = 32
SECONDS = 2
MODEL = "minilm.reprise"
BATCHED = 'parameters {key: "independent_rows" value {string_value: "true"}}'


def sentences(rows: int, length: int, seed: int = 0) -> dict[str, NDArray[numpy.int64]]:
    ids = numpy.random.default_rng(seed).integers(1000, 30000, (rows, length))
    return {"input_ids": ids, "attention_mask": numpy.ones_like(ids)}


def tensors(arrays: dict[str, NDArray[numpy.int64]], protocol: str = "grpc") -> list[object]:
    return [
        getattr(tritonclient, protocol)
        .InferInput(name, array.shape, "INT64")
        .set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def count_answers(protocol: str, address: str, seed: int, ready: threading.Barrier) -> int:
    """One client, which waits for each answer before it asks again."""
    client = getattr(tritonclient, protocol).InferenceServerClient(address)
    inputs = tensors(sentences(1, 16, seed), protocol)
    ready.wait(60)
    count, start = 0, time.time() + 0.5  # after a warm-up
    while time.time() < start + SECONDS:
        client.infer(MODEL, inputs)
        count += time.time() >= start
    return count


def equals_library(client: triton.InferenceServerClient, command: Path, file: Path) -> bool:
    """Whether every output has the bits that the `reprise` command gives at the same shape."""
    for rows, length in [(1, 16), (5, 32), (32, 128)]:
        arrays = sentences(rows, length)
        answer = client.infer(MODEL, tensors(arrays))
        with tempfile.TemporaryDirectory() as folder:
            numpy.savez(f"{folder}/in.npz", **arrays)
            flags = [f"--inputs={folder}/in.npz", f"--output-dir={folder}"]
            subprocess.run([command, "run", file, *flags], check=True, stdout=subprocess.DEVNULL)
            for output in answer.get_response().outputs:
                expected = numpy.load(f"{folder}/{output.name}.npy")
                if answer.as_numpy(output.name).tobytes() != expected.tobytes():
                    return False
    return True


def measure(build: Path, file: Path, repository: Path) -> Iterator[tuple[bool, str]]:
    (repository / MODEL / "1").mkdir(parents=True)
    shutil.copy(file, repository / MODEL / "1")
    rates = {}
    for name, config in {"off": "", "on": BATCHED}.items():
        (repository / MODEL / "config.pbtxt").write_text(config)
        start = time.perf_counter()
        server = Server(build / "triton/backends", repository)
        try:
            client = triton.InferenceServerClient(server.grpc)
            client.infer(MODEL, tensors(sentences(1, 16)))
            yield True, f"batching {name}: first answer {time.perf_counter() - start:.2f} s"
            same = equals_library(client, build / "tools/reprise", file)
            yield same, f"batching {name}: the library's bits at three shapes"
            context = multiprocessing.get_context("spawn")
            with context.Manager() as manager, context.Pool(CLIENTS) as pool:
                ready = manager.Barrier(CLIENTS)
                for protocol, address in {"grpc": server.grpc, "http": server.http}.items():
                    work = [(protocol, address, seed, ready) for seed in range(CLIENTS)]
                    rates[protocol, name] = sum(pool.starmap(count_answers, work, 1)) / SECONDS
            [found] = client.get_inference_statistics(MODEL).model_stats
            rows = found.inference_count / found.execution_count
            busy = sum(each.compute_infer.ns for each in found.batch_stats) / found.execution_count
            yield True, f"batching {name}: {rows:.1f} rows and {busy / 1e3:.0f} us in a call"
        finally:
            server.stop()
    for protocol in ("grpc", "http"):
        on, off = rates[protocol, "on"], rates[protocol, "off"]
        yield on >= 3 * off, f"{protocol} a second: {on:.0f} / {off:.0f} = {on / off:.2f} (3)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the one that save.py was given")
    parser.add_argument("--build", type=Path, default=ROOT / "build/default")
    options = parser.parse_args()
    status = 0
    with tempfile.TemporaryDirectory() as repository:
        file = options.folder / "minilm/model.json"
        for met, figure in measure(options.build, file, Path(repository)):
            print(f"{'met   ' if met else 'MISSED'} {figure}", flush=True)
            status |= not met
    return status


if __name__ == "__main__":
    sys.exit(main())
