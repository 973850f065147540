"""The models of the `optimize` benchmark, in fp16. Their weights are seeded, not trained."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "examples"), str(ROOT / "examples/pytorch")]

INPUTS = 8
"""How many different inputs each model is called on, in turn."""


@dataclass(frozen=True)
class Model:
    call: Callable[[Tensor], Tensor]
    inputs: list[Tensor]
    state: object = None
    reset: Callable[[], None] = lambda: None


def noise(*shape: int) -> list[Tensor]:
    return [torch.randn(shape, device="cuda").half() for _ in range(INPUTS)]


def vision(name: str, batch: int = 1, **options: bool) -> Model:
    network = getattr(importlib.import_module("torchvision.models"), name)(**options).cuda()
    # Untrained networks shrink their signal to nothing, unless the normalisations fit the data.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        network(torch.randn(4, 3, 224, 224, device="cuda"))
    network.eval().half().to(memory_format=torch.channels_last)
    return Model(lambda x: network(x.permute(0, 3, 1, 2)), noise(batch, 224, 224, 3))


def encoder() -> Model:
    def layer() -> torch.nn.Module:
        return torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True, activation="gelu")

    with torch.device("cuda"):
        network = torch.nn.Sequential(*(layer() for _ in range(12))).eval().half()
    return Model(network, noise(1, 128, 768))


def chain() -> Model:
    def add(x: Tensor) -> Tensor:
        for _ in range(100):
            x = x + 0.125
        return x

    return Model(add, noise(1024))


def decoder(source: str) -> Model:
    transformers = importlib.import_module("transformers")
    config = transformers.AutoConfig.from_pretrained(source)
    with torch.device("cuda"):
        network = transformers.AutoModelForCausalLM.from_config(config).half().eval()
    talk = importlib.import_module("generate.export").Conversation(network, context=512)
    tokens = [torch.randint(config.vocab_size, (1,), device="cuda") for _ in range(INPUTS)]
    return Model(talk.decode, tokens, talk.cache, lambda: talk.cache.reset())


def make(name: str, local: Path | None) -> Model:
    """A name that ends in `_compiled` gives the model's `torch.compile`d form."""
    if name.endswith("_compiled"):
        eager = make(name.removesuffix("_compiled"), local)
        return replace(eager, call=torch.compile(eager.call))
    makers: dict[str, Callable[[], Model]] = {
        "resnet18": partial(vision, "resnet18"),
        "googlenet": partial(vision, "googlenet", aux_logits=False, init_weights=False),
        "mobilenet": partial(vision, "mobilenet_v3_large"),
        "smollm2": partial(decoder, str(local / name) if local else "HuggingFaceTB/SmolLM2-135M"),
        "encoder": encoder,
        "chain": chain,
        "resnet18_batch64": partial(vision, "resnet18", 64),
    }
    torch.manual_seed(0)
    return makers[name]()
