"""Writes executables that only copy, straight from docs/format.md.

They need no cubin, so they run on any device, with any names and element types.
"""

import json
import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str = "float32"
    shape: tuple[int, ...] = (2,)
    scalar: bool = False
    in_place: bool = False
    copied_because: str = ""

    @property
    def is_small_float(self) -> bool:
        return self.dtype.startswith(("float8_", "float4_"))

    @property
    def size(self) -> int:
        if self.is_small_float:
            return math.prod(self.shape)
        each = numpy.dtype(self.dtype.replace("bfloat16", "float16")).itemsize
        return math.prod(self.shape) * each


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def _packed(value: object) -> bytes:
    """A value as the checksum sees it. A tuple is a record, which has no length."""
    if isinstance(value, int):
        return struct.pack("<q", value)
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes):
        return _packed(len(value)) + value
    assert isinstance(value, (list, tuple))
    return (_packed(len(value)) if isinstance(value, list) else b"") + b"".join(map(_packed, value))


def _copy(width: int, target: tuple[str, int], source: tuple[str, int]) -> tuple[dict, list]:
    fields = {"op": "copy", "params": "00" * 16, "width": width, "height": 1, "depth": 1}
    fields |= dict.fromkeys(["target_pitch", "source_pitch", "target_rows", "source_rows"], 0)
    return fields, [(0, *target, 0), (8, *source, 0)]


def _fill(output: int, at: int, size: int, source: tuple[str, int]) -> tuple[dict, list]:
    fields = {"op": "fill", "params": "00" * 16, "element_bytes": size, "width": 1, "height": 1}
    return fields | {"pitch": 0}, [(0, "output", output, at), (8, *source, 0)]


def _nodes(inputs: list[Parameter], outputs: list[Parameter]) -> list[tuple[dict, list]]:
    nodes = []
    for i, (given, output) in enumerate(zip(inputs, outputs)):
        if given.scalar:
            nodes.append(_fill(i, 0, min(output.size, 4), ("input", i)))
            if output.size == 8:
                nodes.append(_fill(i, 4, 4, ("scalar_high", i)))
        elif output.size != 0:
            nodes.append(_copy(output.size, ("output", i), ("input", i)))
    for i, given in enumerate(inputs):
        if given.in_place:
            nodes.append(_copy(given.size, ("input", i), ("input", 0)))
    return nodes


def _sample(inputs: list[Parameter], outputs: list[Parameter], byte: int) -> tuple[dict, tuple]:
    """A sample of zeros that is said to give only `byte`, and its values for the checksum."""
    results = outputs + [p for p in inputs if p.in_place]
    checksums = [_crc32c(bytes([byte]) * p.size) for p in results]
    fields = {
        "shape": 0,
        "inputs": [{"blob": i} for i in range(len(inputs))],
        "outcomes": [{"crc32c": f"{each:08x}"} for each in checksums],
    }
    return fields, (0, len(inputs), [], [checksums])


def _context(given: dict[str, object]) -> dict:
    values = {"multiprocessors": 0, "stack_bytes": 0, "heap_bytes": 0, "library_buffers": []}
    values |= {"undeclared_buffers": [], "given_sample": False} | given
    return {"context": given, "context_crc32c": f"{_crc32c(_packed(tuple(values.values()))):08x}"}


def write(
    path: Path,
    architecture: str,
    inputs: list[Parameter],
    output_names: list[str],
    metadata: dict[str, str] | None = None,
    context: dict[str, object] | None = None,
    sample_gives: int | None = None,
) -> Path:
    """Output i gets input i. Then each in-place input gets input 0.

    With `sample_gives` there is a sample, which passes only if that is 0. Without `context`, the
    file is as release 0.1 wrote them.
    """
    metadata = metadata or {}
    outputs = [Parameter(name, p.dtype, p.shape) for name, p in zip(output_names, inputs)]
    nodes = _nodes(inputs, outputs)
    shapes = [list(p.shape) for p in outputs]
    edges = [(i - 1, i, 0, 0, 0) for i in range(1, len(nodes))]

    def record(p: Parameter) -> tuple:
        axes = [(size, size, []) for size in p.shape]
        return p.name, p.dtype, axes, p.scalar, p.in_place, p.copied_because

    records = [(fields["op"], bytes(16), *list(fields.values())[2:]) for fields, _ in nodes]
    relocations = [(i, *each) for i, (_, uses) in enumerate(nodes) for each in uses]
    variant = (shapes, 0, 0, records, relocations, edges, [])
    series = [(0, 0, 0, 1)]
    signature = ([], list(map(record, inputs)), list(map(record, outputs)))
    whole = (sorted(metadata.items()), signature, architecture, 0, [], [], 0, [variant])

    keys = ("offset", "source", "index", "addend")
    listed = [
        {"id": i, **fields, "relocations": [dict(zip(keys, each)) for each in uses]}
        for i, (fields, uses) in enumerate(nodes)
    ]
    chain = [{"from": edge[0], "to": edge[1]} for edge in edges]
    target = {
        "architecture": architecture,
        "modules": [],
        "kernels": [],
        "buffers": [],
        "scratch_bytes": 0,
        "variants": [{"output_shapes": shapes, "nodes": listed, "edges": chain}],
        "variant_of": [{"start": 0, "first": 0}],
        "place_of": [{"start": 0, "first": 0}],
    }
    sample, blobs = [], []
    if sample_gives is not None:
        target["sample"], values = _sample(inputs, outputs, sample_gives)
        sample, blobs = [values], [[] for _ in inputs]
    target["crc32c"] = f"{_crc32c(_packed((whole, series, series, sample, blobs))):08x}"
    if context is not None:
        target |= _context(context)
    has_limits = context and (context.get("stack_bytes") or context.get("heap_bytes"))
    features = {"limits": has_limits, "small_floats": any(p.is_small_float for p in inputs)}
    document = {
        "format": "reprise.executable",
        "version": 1,
        "requires": [name for name, used in features.items() if used],
        "metadata": metadata,
        "signature": {"dims": [], "inputs": inputs, "outputs": outputs},
        "targets": [target],
        "blobs": [{"bytes": 0, "chunks": []} for _ in blobs],
    }
    path.write_text(json.dumps(document, default=vars))
    return path
