"""Prints each speed target as met, missed or absent, from the JSON of one run of reprise_bench and
frameworks.py. Exits with 1 unless all are met and no benchmark failed.
Usage: targets.py FILE.json...

Times depend on the machine and its load, so this is no test."""

import math
import sys
from functools import partial

from results import microseconds, read

SPIN_LENGTHS = (10, 100, 1000)
MODES = ("batch", "graph", "cold")
DEVICE_CALLS = ("record", "query_stream", "query_event", "wait_event", "wait_stream",
                "synchronize_stream", "synchronize_event", "elapsed_time")


def spin_reads_true(length, mode, results):
    entry = results[f"calibrate/spin/{length}/{mode}"]
    overhead = microseconds(results["calibrate/empty/cold"]) if mode == "cold" else 2
    allowed = 0.02 * length + overhead
    error = microseconds(entry) - length
    return (abs(error) <= allowed and entry["gated"],
            f"{microseconds(entry):.2f} us, off by {error:+.2f} of {allowed:.2f} allowed")


def slow_host_is_unseen(length, mode, results):
    usual = results[f"calibrate/spin/{length}/{mode}"]
    slow = results[f"calibrate/slow_host/{length}/{mode}"]
    moved = microseconds(slow) - microseconds(usual)
    allowed = 0.02 * length + 0.5
    return (abs(moved) <= allowed and slow["gated"],
            f"moved {moved:+.2f} us of {allowed:.2f} allowed; host time "
            f"{microseconds(usual, 'host_time'):.1f} to {microseconds(slow, 'host_time'):.1f} us")


def copy_reaches_bandwidth(results):
    ours = results["calibrate/copy"]["bytes_per_second"]
    others = [results["calibrate/bandwidth"], results.get("calibrate/torch_copy")]
    best = max(entry["bytes_per_second"] for entry in others if entry)
    peak = others[0]["counters"]["peak_bytes_per_second"]
    return (abs(ours / best - 1) <= 0.03,
            f"{ours / 1e9:.0f} GB/s; {best / 1e9:.0f} by host clock, {peak / 1e9:.0f} in theory")


def linear_beats_torch(results):
    ours, torch = (microseconds(results[f"linear/{name}"]) for name in ("reprise", "torch_graph"))
    return torch / ours >= 5, f"{torch / ours:.2f}x: {ours:.2f} us against {torch:.2f}"


def chain_nears_floor(kernels, results):
    ours, floor = (microseconds(results[f"call/{name}/{kernels}"]) for name in ("reprise", "floor"))
    return ours / floor <= 1.05, f"{ours / floor:.3f}x: {ours:.2f} us against {floor:.2f}"


def ratio_is_within(name, results, least=0, most=math.inf, or_more_ns=-math.inf):
    """Judges the ratio to the case's baseline, whose samples were interleaved with its own."""
    ratio = results[name]["ratio"]
    extra_ns = results[name]["real_time"] * (1 - 1 / ratio)
    return least <= ratio <= most or extra_ns <= or_more_ns, f"{ratio:.3f}x"


def targets():
    """Yields each target's words, and a function of the results that gives (met, figures)."""
    for mode in MODES:
        slack = "an empty kernel's time" if mode == "cold" else "2 us"
        for length in SPIN_LENGTHS:
            yield (f"{length} us in {mode} mode reads within 2% + {slack}",
                   partial(spin_reads_true, length, mode))
    for mode in MODES:
        for length in SPIN_LENGTHS:
            yield (f"a slow host does not move {length} us in {mode} mode",
                   partial(slow_host_is_unseen, length, mode))
    yield "a large copy is within 3% of the card's bandwidth", copy_reaches_bandwidth
    yield "Linear(2, 3) is 5x PyTorch's copy, replay and clone", linear_beats_torch
    for kernels in (10, 100):
        yield (f"{kernels} kernels are within 1.05x of raw graph launches",
               partial(chain_nears_floor, kernels))
    yield ("one kernel is within 1.1x of patching by hand",
           partial(ratio_is_within, "call/reprise/1", most=1.1))
    yield ("copying in and out of a graph takes 5x as long",
           partial(ratio_is_within, "call/copying/1", least=5))
    yield ("32 shapes are within 1.15x of patching by hand",
           partial(ratio_is_within, "shapes/reprise", most=1.15))
    yield ("four streams take half the time of one",
           partial(ratio_is_within, "streams/four", most=1 / 2))
    for call in DEVICE_CALLS:
        yield (f"{call} is within 1.1x or 20 ns of CUDA's",
               partial(ratio_is_within, f"device/{call}", most=1.1, or_more_ns=20))
    yield ("a cached allocation takes an eighth of cudaMallocAsync's time",
           partial(ratio_is_within, "device/allocate", most=1 / 8))


def main(paths):
    context, results, failures = read(paths)
    print(f"GPU: {context.get('gpu', 'none')}")
    verdicts = []
    for words, judge in targets():
        try:
            met, figures = judge(results)
            verdicts.append("met" if met else "MISSED")
        except KeyError as missing:
            figures = f"no {missing}"
            verdicts.append("ABSENT")
        print(f"{verdicts[-1]:<8}{words}: {figures}")
    for name, entry in results.items():
        for warning in entry.get("warnings", []):
            print(f"warning {name}: {warning}")
    for name, reason in failures.items():
        print(f"FAILED  {name}: {reason}")
    print(f"{verdicts.count('met')} of {len(verdicts)} targets met")
    return 0 if set(verdicts) == {"met"} and not failures else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
