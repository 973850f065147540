"""Times optimized models beside PyTorch, writes FOLDER/figures.json, and fails if one misses its
target. Run nothing else on the GPU meanwhile."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
MODELS = ("resnet18", "googlenet", "mobilenet", "smollm2", "encoder", "chain")
TARGETS = {
    "resnet18": 1.3,
    "googlenet": 1.7,
    "mobilenet": 1.3,
    "smollm2": 1.25,
    "encoder": 1.12,
    "chain": 1.4,
    "resnet18_compiled": 1.05,
}
"""Over PyTorch's replay of the same graph. Any other model must reach 0.99."""

Process = subprocess.Popen[str]


def start(*command: object) -> Process:
    words = [str(word) for word in command]
    return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def finish(process: Process) -> dict[str, float]:
    """Gives a process its turn. Returns the figures on its last line, or none if it fails."""
    *others, last = process.communicate("\n")[0].splitlines() or [""]
    for line in others:
        print(line)
    return dict(json.loads(last)) if process.returncode == 0 else {}


def measure(options: argparse.Namespace) -> dict[str, dict[str, float]]:
    shim = options.build / "examples/libpytorch_shim.so"
    program = options.build / "benchmarks/reprise_model_calls"
    worker = [sys.executable, HERE / "worker.py", "--shim", shim]
    worker += ["--local", options.local] if options.local else []
    workers = [
        (name, start(*worker, job, name, options.folder / name))
        for job in ("export", "time")
        for name in options.models
    ]
    for _, process in workers:
        while process.stdout and process.stdout.readline() not in ("ready\n", ""):
            pass

    figures: dict[str, dict[str, float]] = defaultdict(dict)
    for name, process in workers:
        figures[name] |= finish(process)
    for name in options.models:
        figures[name] |= finish(start(program, options.folder / name))
        print(name, figures[name], flush=True)
    checks = [
        (name, start(program, options.folder / name, options.checked_calls))
        for name in options.models
    ]
    for name, process in checks:
        figures[name] |= finish(process)
    return figures


def meets_target(name: str, figures: dict[str, float]) -> bool:
    if not figures.keys() >= {"graph_us", "reprise_us", "right_calls"}:
        print(f"FAILED {name}")
        return False
    gain, target = figures["graph_us"] / figures["reprise_us"], TARGETS.get(name, 0.99)
    print(
        f"{'met   ' if gain >= target else 'MISSED'} {name}: {figures['graph_us']:.1f} / "
        f"{figures['reprise_us']:.1f} us = {gain:.3f} (target: {target}); "
        f"{figures['right_calls']:,} calls gave PyTorch's bits on a busy GPU"
    )
    return gain >= target


def main() -> int:
    every = [*MODELS, *(f"{name}_compiled" for name in MODELS), "resnet18_batch64"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where each model gets a folder of its name")
    parser.add_argument("--models", nargs="+", choices=every, default=every, metavar="MODEL")
    parser.add_argument("--checked-calls", type=int, default=10_000)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build/default")
    parser.add_argument("--local", type=Path, help="has smollm2/config.json, in place of the hub")
    options = parser.parse_args()
    figures = measure(options)
    (options.folder / "figures.json").write_text(json.dumps(figures, indent=2))
    met = [meets_target(name, figures[name]) for name in options.models]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
