"""reprise_bench and its scripts agree on names and keys. The GPU's times here are made up."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

PROGRAM = os.environ["REPRISE_BENCH"]
SCRIPTS = Path(__file__).parents[2] / "benchmarks"


def start(*words: object) -> subprocess.CompletedProcess[str]:
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, env=hidden)


def ideal_entry(name: str) -> dict[str, object]:
    """A spin takes its length, PyTorch 50 us, and all else 5 us."""
    parts = name.split("/")
    spins = parts[1] in ("spin", "slow_host")
    time = 1000 * (int(parts[2]) if spins else 50 if "torch" in name else 5)
    ratio = {"call/copying/1": 6, "streams/four": 0.3, "device/allocate": 0.1}.get(name, 1)
    return {"name": name, "real_time": time, "host_time": time, "gated": True, "ratio": ratio,
            "bytes_per_second": 1e12, "counters": {"peak_bytes_per_second": 1.1e12}}


class Scripts(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name, "report.json")
        names = start(PROGRAM, "--benchmark_list_tests").stdout.split() + ["linear/torch_graph"]
        self.entries = {name: ideal_entry(name) for name in names}

    def script(self, name: str) -> subprocess.CompletedProcess[str]:
        return start(sys.executable, "-B", SCRIPTS / name, self.file)

    def write(self, **more: object) -> None:
        report = {"context": {"gpu": "<made up>"}, "benchmarks": list(self.entries.values())}
        self.file.write_text(json.dumps(report | more))

    def test_with_no_gpu_the_cpu_cases_run_and_no_target_is_met(self) -> None:
        quickly = ["--benchmark_min_time=0", "--benchmark_min_warmup_time=0"]
        result = start(PROGRAM, *quickly, f"--benchmark_out={self.file}")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        timed = {entry["name"] for entry in json.loads(self.file.read_text())["benchmarks"]}
        self.assertEqual(timed, {name for name in self.entries if "cpu" in name})
        verdict = self.script("targets.py")
        self.assertEqual(verdict.returncode, 1)
        self.assertIn("\n0 of ", verdict.stdout)
        self.assertIn("run reprise_bench on a GPU", self.script("chart.py").stderr)

    def test_the_program_has_a_case_for_every_target(self) -> None:
        self.write()
        verdict = self.script("targets.py")
        self.assertEqual(verdict.returncode, 0, verdict.stdout + verdict.stderr)

    def test_a_miss_or_a_failed_benchmark_fails_the_verdict(self) -> None:
        self.write(failed=[{"name": "shapes/reprise", "reason": "boom"}])
        verdict = self.script("targets.py")
        self.assertEqual(verdict.returncode, 1)
        self.assertIn("FAILED  shapes/reprise: boom", verdict.stdout)

        self.entries["call/reprise/10"]["real_time"] = 5300
        self.write()
        verdict = self.script("targets.py")
        self.assertEqual(verdict.returncode, 1)
        self.assertRegex(verdict.stdout, r"MISSED +10 kernels .* 1\.060x")

    def test_ratios_are_bounded_on_the_right_side(self) -> None:
        self.entries["call/reprise/1"]["ratio"] = 1.11
        self.entries["call/copying/1"]["ratio"] = 4.9
        self.entries["device/record"] |= {"ratio": 1.2, "real_time": 180}
        self.entries["device/wait_event"] |= {"ratio": 1.2, "real_time": 60}  # 10 ns more
        self.write()
        lines = self.script("targets.py").stdout.splitlines()
        missed = [line.split()[1] for line in lines if line.startswith("MISSED")]
        self.assertEqual(missed, ["one", "copying", "record"])

    def test_the_chart_has_a_bar_for_reprise_in_each_panel(self) -> None:
        self.write()
        words = list(ElementTree.fromstring(self.script("chart.py").stdout).itertext())
        self.assertEqual(words.count("reprise"), 4)


if __name__ == "__main__":
    unittest.main()
