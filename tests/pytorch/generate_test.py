"""examples/generate, on a small model with seeded weights."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import small_gpt2

EXPORT = Path(__file__).resolve().parents[2] / "examples/generate/export.py"
PROMPTS = ["5", "1 2 3", "[9, 8, 7, 6, 5, 4, 3, 2]", "400,300"]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return small_gpt2()


@pytest.fixture(scope="module")
def generate(model, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generate")
    model.save_pretrained(folder / "model")
    options = ["--shim", build / "examples/libpytorch_shim.so", "--dtype=float32"]
    options += ["--max-prompt=8", "--context=32"]
    path = folder / "model.json"
    subprocess.run([sys.executable, EXPORT, folder / "model", path, *options], check=True)

    def run(lines, *flags, tokens=20):
        flags = [f"--tokens={tokens}", *flags]
        command = [build / "examples/generate_tokens", path, "--ignore-end", *flags]
        result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
        return result.stdout.splitlines() if result.returncode == 0 else result.stderr

    return run


def test_greedy_tokens_are_those_of_transformers(model, generate):
    for prompt, line in zip(PROMPTS, generate(PROMPTS), strict=True):
        ids = torch.tensor([list(map(int, prompt.strip("[]").replace(",", " ").split()))]).cuda()
        expected = model.generate(ids, max_new_tokens=20, do_sample=False, eos_token_id=None)
        assert list(map(int, line.split())) == expected[0, -20:].tolist()


def test_sampling_follows_the_seed_and_not_the_threads(generate):
    together = generate(["1 2 3"] * 4, "--temperature=1", "--seed=10")
    assert len(set(together)) == 4
    assert generate(["1 2 3"] * 4, "--temperature=1", "--seed=10", "--threads=1") == together
    assert generate(["1 2 3"], "--temperature=1", "--seed=12") == together[2:3]


def test_bad_prompts_are_refused_before_any_kernel_runs(generate):
    assert "line 2: the model has no token 500" in generate(["1", "500"])
    assert "word 2 is no token id" in generate(["1 hello"])
    assert "line 1: it has no token ids" in generate(["", "1"])
    assert "length" in generate(["1 " * 9])
    assert "room for 31 tokens" in generate(["1 2"], tokens=32)
