"""Holds a model from save.py to its targets. Run nothing else on the GPU meanwhile."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

Verdict = tuple[bool, str]

FIRST_TOKEN_IN_PYTHON = """
import sys, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="float16").cuda()
with torch.no_grad():
    ids = torch.tensor([list(map(int, input().split()))], device="cuda")
    print(model(ids).logits[0, -1].argmax().item(), flush=True)
"""


def seconds_to_first_line(command: Sequence[str | Path], prompt: Sequence[int]) -> float:
    start = time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdin and process.stdout
        with process.stdin:
            print(*prompt, file=process.stdin)
        int(process.stdout.readline())
        return time.perf_counter() - start


def serve(build: Path, path: Path) -> dict[str, float]:
    output = subprocess.check_output([build / "benchmarks/reprise_serving", path], text=True)
    return {name: float(value) for name, value in re.findall(r"(.+): (.+)", output)}


def language_model(build: Path, folder: Path) -> Iterator[Verdict]:
    program: list[str | Path] = [build / "examples/generate_tokens", folder / "model.json"]

    def generate(prompts: Sequence[Sequence[int]], *flags: str) -> tuple[list[list[int]], float]:
        """Each prompt's tokens, and the tokens a second."""
        lines = "\n".join(" ".join(map(str, prompt)) for prompt in prompts)
        command = [*program, "--ignore-end", *flags]
        result = subprocess.run(command, input=lines, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(result.stderr)
        count, _, _, seconds, _ = result.stderr.split()
        tokens = [list(map(int, line.split())) for line in result.stdout.splitlines()]
        return tokens, int(count) / float(seconds)

    expected = json.loads((folder / "expected.json").read_text())
    prompts = expected["prompts"]
    tokens, _ = generate(prompts, f"--logits={folder / 'found.bin'}")
    same = sum(a == b for a, b in zip(tokens, expected["usual_tokens"], strict=True))
    yield tokens == expected["tokens"], f"greedy tokens ({same} of 3 are also model.generate's)"
    found, wanted = (folder / "found.bin").read_bytes(), (folder / "logits.bin").read_bytes()
    yield found == wanted, "logits, bit for bit"

    both, alone = (
        serve(build, folder / f"{name}.json")["memory MB"] for name in ("model", "decode")
    )
    yield both <= 1.15 * alone, f"memory: {both:.0f} / {alone:.0f} MB = {both / alone:.3f} (1.15)"

    four = [*prompts, prompts[-1][:50]]
    in_turn, one_rate = generate(four, "--tokens=256", "--threads=1")
    at_once, four_rate = generate(four, "--tokens=256", "--threads=4")
    yield at_once == in_turn, "four conversations at once give what each gives alone"
    gain = four_rate / one_rate
    yield gain >= 2, f"tokens a second: {four_rate:.0f} / {one_rate:.0f} = {gain:.2f} (2)"

    ours = statistics.median(
        seconds_to_first_line([*program, "--tokens=1"], prompts[1]) for _ in range(3)
    )
    python: list[str | Path] = [sys.executable, "-c", FIRST_TOKEN_IN_PYTHON, folder / "pytorch"]
    theirs = seconds_to_first_line(python, prompts[1])
    yield (
        theirs >= 15 * ours,
        f"first token: {theirs:.2f} / {ours:.3f} s = {theirs / ours:.1f} (15)",
    )


def export_time(folder: Path, limit: int) -> Verdict:
    seconds = float((folder / "export_seconds").read_text())
    return seconds < limit, f"export: {seconds:.1f} s ({limit})"


def encoder(build: Path, folder: Path) -> Iterator[Verdict]:
    yield export_time(folder, 60)
    figures = serve(build, folder / "model.json")
    yield figures["load ms"] < 200, f"load: {figures['load ms']:.0f} ms (200)"
    one, four = (figures[f"requests a second on {threads}"] for threads in (1, 4))
    yield four >= 2 * one, f"requests a second: {four:.0f} / {one:.0f} = {four / one:.2f} (2)"


def large(_: Path, folder: Path) -> Iterator[Verdict]:
    yield export_time(folder, 45)


def main() -> int:
    measures = {
        "gpt2": language_model,
        "smollm2": language_model,
        "minilm": encoder,
        "large": large,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=measures)
    parser.add_argument("folder", type=Path, help="the one that save.py was given")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build/default")
    options = parser.parse_args()
    status = 0
    for met, figure in measures[options.model](options.build, options.folder / options.model):
        print(f"{'met   ' if met else 'MISSED'} {options.model}: {figure}", flush=True)
        status |= not met
    return status


if __name__ == "__main__":
    sys.exit(main())
