"""Writes a folder of first inputs for each fuzzer. Usage: seeds.py FOLDER"""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
# A kernel to keep and one to drop, with variables, a call and a function's address.
KERNELS = """
__device__ int zeros[4], seven = 7, *pointer = zeros;
__constant__ int six = 6;
__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ int (*chosen)(int) = twice;
__global__ void first(int* out) { *out = twice(seven) + *pointer; }
__global__ void second(int* out) { *out = chosen(six); }
"""


def from_fixtures(root: Path) -> None:
    for path in FIXTURES.glob("*/*.json"):
        document = json.loads(path.read_bytes())
        if "weights" in document:
            weights = path.with_name(document["weights"]["file"]).read_bytes()
            document["weights"]["file"] = "w.safetensors"
            text = json.dumps(document).encode()
            (root / "safetensors" / path.name).write_bytes(text + b"\0" + weights)
            continue
        shutil.copy(path, root / "json")
        # Only in a document this long does the reader predict where base64 ends.
        (root / "json" / f"long_{path.name}").write_bytes(path.read_bytes().ljust(16384))
        for module in document["targets"][0]["modules"]:
            chunks = document["blobs"][module["blob"]]["chunks"]
            image = b"".join(base64.b64decode(chunk["base64"]) for chunk in chunks)
            (root / "cubin" / f"{path.stem}_{module['blob']}").write_bytes(image)


def from_nvcc(root: Path) -> None:
    source = root / "kernels.cu"
    source.write_text(KERNELS)
    for target in ["sm_75", "sm_90", "sm_100"]:
        command = ["nvcc", "-cubin", f"-arch={target}", source, "-o", root / "cubin" / target]
        subprocess.run(command, check=True)


def from_numpy(root: Path) -> None:
    for i, dtype in enumerate(["?", "u1", ">i4", "<f2", ">c16"]):
        array = numpy.arange(6).astype(dtype).reshape(2, 1, 3)
        for j, each in enumerate([array, array.T, array[:0], array[0, 0, 1, ...]]):
            with open(root / "npy" / f"{i}_{j}", "wb") as file:
                numpy.lib.format.write_array(file, each, version=(1 + j % 3, 0))
        (numpy.savez, numpy.savez_compressed)[i % 2](root / "npy" / f"{i}.npz", a=array, b=array.T)
    for path in FIXTURES.glob("*/*.safetensors"):
        shutil.copy(path, root / "npy")


def main(folder: str) -> None:
    root = Path(folder)
    for name in ["json", "safetensors", "cubin", "npy"]:
        (root / name).mkdir(parents=True, exist_ok=True)
    from_fixtures(root)
    from_numpy(root)
    if shutil.which("nvcc"):
        from_nvcc(root)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
