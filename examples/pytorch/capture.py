"""Captures a PyTorch function as a CUDA graph, for the baselines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Function = Callable[..., Tensor | Sequence[Tensor]]


@dataclass(frozen=True)
class Capture:
    """A graph, and the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: list[Tensor]


def call(function: Function, inputs: Iterable[Tensor]) -> list[Tensor]:
    """The function's results, row-major."""
    with torch.no_grad():
        results = function(*inputs)
        return [r.contiguous() for r in ([results] if isinstance(results, Tensor) else results)]


def capture(function: Function, examples: Iterable[Tensor]) -> Capture:
    """Warms the function up, and captures it on copies of the examples."""
    inputs = [example.to("cuda", copy=True) for example in examples]
    for _ in range(3):  # libraries make handles and plans, and Triton compiles, on first use
        call(function, inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = call(function, inputs)
    torch.cuda.synchronize()
    return Capture(graph, inputs, outputs)
