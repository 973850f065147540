import base64
import json

import torch
from torch import nn

MARK = 1234.5678


def raw(*tensors):
    """The bytes of each tensor, as `run_saved` gives them."""
    return [t.detach().cpu().flatten().view(torch.uint8).numpy().tobytes() for t in tensors]


def randn(*shape):
    return torch.randn(*shape, device="cuda")


def marked(*shape):
    return torch.full(shape, MARK, device="cuda")


def holds_mark(path):
    """Whether any blob of a file has the mark in it."""
    blobs = json.loads(path.read_bytes())["blobs"]
    chunks = [chunk["base64"] for blob in blobs for chunk in blob["chunks"] if "base64" in chunk]
    assert chunks
    (mark,) = raw(torch.full((2,), MARK))
    return any(mark in base64.b64decode(chunk) for chunk in chunks)


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4)).cuda()


def small_gpt2():
    import transformers

    tokens = {"vocab_size": 500, "bos_token_id": 499, "eos_token_id": 499}
    config = transformers.GPT2Config(n_layer=2, n_embd=64, n_head=2, **tokens)
    config.initializer_range = 0.3  # or the likeliest token is always the last one again
    return transformers.GPT2LMHeadModel(config).eval().cuda()
