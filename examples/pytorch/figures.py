"""Measures the saved ResNet-18 against its targets, and fails if it misses one.

Every time comes from a fresh process that has no recorder. Run nothing else on the GPU meanwhile.
"""

import argparse
import re
import statistics
import subprocess
import sys
from pathlib import Path

from saved_file import SavedFile

START = "load plus first result"
STEADY = "steady call"


def start(*command: object) -> subprocess.Popen[str]:
    words = [str(word) for word in command]
    return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def wait_until_ready(baseline: subprocess.Popen[str]) -> None:
    assert baseline.stdout is not None
    while baseline.stdout.readline() not in ("ready\n", ""):
        pass


def finish(name: str, process: subprocess.Popen[str]) -> dict[str, float]:
    """Gives a process its turn, and returns the times that it prints; none if it fails."""
    output = process.communicate("\n")[0]
    if process.returncode != 0:
        print(f"{name} failed with status {process.returncode}:\n{output}", flush=True)
        return {}
    times = re.findall(r"^(.+): ([\d.]+) (ms|us)$", output, re.MULTILINE)
    notes = re.findall(r"^note: .+$", output, re.MULTILINE)
    print(f"{name}: {', '.join([*map(' '.join, times), *notes])}", flush=True)
    return {what: float(value) for what, value, _ in times}


def median(runs: list[dict[str, float]], what: str) -> float:
    """NaN, which meets no target, if any run failed."""
    return statistics.median(run[what] for run in runs) if all(runs) else float("nan")


def report(figure: str, met: bool) -> bool:
    print(f"{'met   ' if met else 'MISSED'} {figure}", flush=True)
    return met


def check_sizes(folder: Path) -> list[bool]:
    file = SavedFile(folder / "executable.json")
    cubins = sum(file.cubin_bytes) / 1e6
    ratio = file.file_bytes / file.weight_bytes
    return [
        report(f"cubins: {cubins:.3f} MB (target: under 1)", cubins < 1),
        report(
            f"JSON over weights: {file.file_bytes / 1e6:.2f} / {file.weight_bytes / 1e6:.2f} MB"
            f" = {ratio:.3f} (target: under 1.5)",
            ratio < 1.5,
        ),
    ]


def check_times(options: argparse.Namespace) -> list[bool]:
    baseline = [sys.executable, Path(__file__).with_name("baselines.py"), options.folder]
    weights = ["--weights", options.weights] if options.weights else []
    waiting = {"PyTorch": [start(*baseline, *weights) for _ in range(options.runs)]}
    if options.aoti:
        waiting["AOTInductor"] = [
            start(*baseline, "--aoti", options.aoti) for _ in range(options.runs)
        ]
    for processes in waiting.values():
        for process in processes:
            wait_until_ready(process)

    # In turns, so that drift falls on all alike.
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in ("reprise", *waiting)}
    for turn in range(options.runs):
        runs["reprise"].append(finish("reprise", start(options.program, options.folder, "--time")))
        for name, processes in waiting.items():
            runs[name].append(finish(name, processes[turn]))

    ours, theirs = median(runs["reprise"], STEADY), median(runs["PyTorch"], STEADY)
    figure = f"{STEADY} over PyTorch's graph replay: {ours:.1f} / {theirs:.1f} us"
    met = [report(f"{figure} = {ours / theirs:.3f} (target: 1.02 at most)", ours / theirs <= 1.02)]
    if options.aoti:
        ours, theirs = median(runs["reprise"], START), median(runs["AOTInductor"], START)
        figure = f"{START}, AOTInductor's over reprise's: {theirs:.1f} / {ours:.1f} ms"
        met += [report(f"{figure} = {theirs / ours:.2f} (target: 10 or more)", theirs / ours >= 10)]
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export.py put ResNet-18")
    parser.add_argument("--program", type=Path, required=True, help="pytorch_run")
    parser.add_argument("--aoti", type=Path, help="build_aoti.py's package, to compare starts")
    parser.add_argument("--weights", type=Path, help="ResNet-18's, in place of the hub's")
    parser.add_argument("--runs", type=int, default=3, help="processes behind each median")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    options.program = options.program.resolve()
    return 0 if all(check_sizes(options.folder) + check_times(options)) else 1


if __name__ == "__main__":
    sys.exit(main())
