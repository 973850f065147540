"""Exports one whole model into a folder, with PyTorch's results beside it, for measure.py."""

import argparse
import importlib
import itertools
import json
import re
import sys
import time
from pathlib import Path

import torch
import transformers
from torch import Tensor
from torch.nn.attention import sdpa_kernel

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "examples"), str(ROOT / "examples/pytorch")]

from reprise_torch import Dim, Recorder, capture_path  # noqa: E402

generate = importlib.import_module("generate.export")

MODELS = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
PROMPT_LENGTHS = (1, 17, 128)
TOKENS = 64


def save_language_model(recorder: Recorder, source: str, folder: Path, *, seeded: bool) -> None:
    kind = transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    if seeded:
        with torch.device("cuda"):
            model = kind.from_config(transformers.AutoConfig.from_pretrained(source)).half()
    else:
        model = kind.from_pretrained(source, dtype=torch.half).cuda()
    model.eval().save_pretrained(folder / "pytorch")
    conversation = generate.Conversation(model, context=512)
    generate.export(recorder, conversation, max(PROMPT_LENGTHS), folder / "model.json")
    token = {"ids": torch.zeros(1, dtype=torch.long)}
    options = {"state": conversation.cache, "safetensors": True}
    recorder.save(conversation.decode, token, None, folder / "decode.json", **options)

    prompts = [torch.randint(model.config.vocab_size, (n,), device="cuda") for n in PROMPT_LENGTHS]
    logits = []
    with torch.no_grad(), capture_path():
        for prompt in prompts:
            logits.append(conversation.prefill(prompt))
            for _ in range(TOKENS - 1):
                logits.append(conversation.decode(logits[-1].argmax()[None]))
    torch.stack(logits).cpu().numpy().tofile(folder / "logits.bin")
    # The usual way, with a growing cache, which runs other kernels.
    with sdpa_kernel(generate.REPEATABLE_ATTENTION):
        usual = [
            model.generate(prompt[None], max_new_tokens=TOKENS, do_sample=False, eos_token_id=None)
            for prompt in prompts
        ]
    expected = {
        "prompts": [prompt.tolist() for prompt in prompts],
        "tokens": torch.stack(logits).argmax(1).view(-1, TOKENS).tolist(),
        "usual_tokens": [each[0, -TOKENS:].tolist() for each in usual],
    }
    (folder / "expected.json").write_text(json.dumps(expected))


def save_encoder(recorder: Recorder, source: str, folder: Path) -> float:
    """The export checks the file at every shape, on the sentences of this project's manual."""
    model = transformers.AutoModel.from_pretrained(source, dtype=torch.half).eval().cuda()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    text = (ROOT / "docs/concepts.md").read_text()
    sentences = itertools.cycle(re.findall(r"[A-Z][\w\s,']{20,}\.", text))

    def encode(batch: int, length: int) -> dict[str, Tensor]:
        some = list(itertools.islice(sentences, batch))
        options = {"padding": "max_length", "max_length": length, "truncation": True}
        encoded = tokenizer(some, return_tensors="pt", **options)
        return {name: encoded[name] for name in ("input_ids", "attention_mask")}

    batch, length = Dim("batch", range(1, 33)), Dim("length", [16, 32, 64, 128])
    inputs = [encode(*sizes) for sizes in itertools.product(batch.sizes, length.sizes)]
    dims = {name: {0: batch, 1: length} for name in inputs[0]}
    start = time.perf_counter()
    path = folder / "model.json"
    recorder.save(
        model, encode(4, 32), None, path, dims=dims, check_inputs=inputs, given_sample=True
    )
    seconds = time.perf_counter() - start
    print(f"bit-equal to PyTorch at {len(inputs)} shapes, in a fresh process")
    weights = sum(parameter.nbytes for parameter in model.parameters())
    print(f"the file has {path.stat().st_size:,} bytes, and the weights {weights:,}")
    return seconds


def save_large(recorder: Recorder, folder: Path) -> float:
    """Six gigabytes of linear layers, to JSON."""
    layers = [torch.nn.Linear(8192, 8192, device="cuda", dtype=torch.half) for _ in range(45)]
    model = torch.nn.Sequential(*layers)
    torch.cuda.synchronize()
    start = time.perf_counter()
    recorder.save(model, {"x": torch.randn(8, 8192).half()}, None, folder / "model.json")
    seconds = time.perf_counter() - start
    (folder / "model.json").unlink()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=[*MODELS, "large"])
    parser.add_argument("folder", type=Path, help="where the model gets a folder of its name")
    parser.add_argument("--build", type=Path, default=ROOT / "build/default")
    parser.add_argument(
        "--local",
        type=Path,
        help="has a folder of the model's name, in place of the hub; a language model whose "
        "folder has only config.json gets seeded weights",
    )
    options = parser.parse_args()
    recorder = Recorder(options.build / "examples/libpytorch_shim.so")
    folder = options.folder / options.model
    folder.mkdir(parents=True, exist_ok=True)
    local = options.local and options.local / options.model
    source = str(local or MODELS.get(options.model))

    if options.model in ("gpt2", "smollm2"):
        seeded = bool(local) and not any(local.glob("*.safetensors"))
        return save_language_model(recorder, source, folder, seeded=seeded)
    is_large = options.model == "large"
    seconds = save_large(recorder, folder) if is_large else save_encoder(recorder, source, folder)
    (folder / "export_seconds").write_text(str(seconds))


if __name__ == "__main__":
    main()
