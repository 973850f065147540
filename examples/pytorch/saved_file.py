"""Reads the sizes of things in a saved executable. docs/format.md describes the keys."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy


def _bytes_in(buffer: Mapping[str, Any]) -> int:
    dtype = re.sub("float[48]_.*", "uint8", buffer["dtype"].replace("bfloat16", "float16"))
    return int(math.prod(buffer["shape"]) * numpy.dtype(dtype).itemsize)


class SavedFile:
    def __init__(self, path: Path) -> None:
        document = json.loads(path.read_bytes())
        self._target = document["targets"][0]
        self._weights = [
            b for b in self._target["buffers"] if b["role"] == "weight" and b.get("name")
        ]
        self.file_bytes = path.stat().st_size
        self.weight_bytes = sum(map(_bytes_in, self._weights))
        self.cubin_bytes = [document["blobs"][m["blob"]]["bytes"] for m in self._target["modules"]]

    def __str__(self) -> str:
        target = self._target
        nodes = Counter(node["op"] for node in target["variants"][0]["nodes"])
        lines = [
            f"{self.file_bytes:,} bytes of JSON; nodes: {dict(nodes)}",
            f"{len(target['kernels'])} kernels in {sum(self.cubin_bytes):,} bytes of cubins,"
            f" the largest of {sorted(self.cubin_bytes, reverse=True)[:3]}",
            f"{len(self._weights)} named weights of {self.weight_bytes:,} bytes;"
            f" {target['scratch_bytes']:,} bytes of scratch",
        ]
        lines += [
            f"{b['role']} {b.get('name') or 'with no name'} of {_bytes_in(b):,} bytes"
            f" at {b.get('address')}"
            for b in target["buffers"]
            if b not in self._weights
        ]
        return "\n".join(lines)
