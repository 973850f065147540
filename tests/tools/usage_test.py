"""The command line, and what is refused before anything runs."""

import os
import unittest

import numpy

from copy_files import Parameter
from support import CommandTest

FILE_COMMANDS = [["inspect"], ["run", "--output-dir", "out"], ["bench"], ["verify"]]


class Usage(CommandTest):
    def test_help_has_an_example_of_each_subcommand(self) -> None:
        overview = self.succeeds("--help")
        for name in ["inspect", "run", "bench", "verify", "merge", "devices"]:
            self.assertIn(name, overview)
            self.assertIn(f"Example:\n  reprise {name}", self.succeeds(name, "--help"))
        self.assertRegex(self.succeeds("--version"), r"^reprise \d+\.\d+\.\d+\n$")

    def test_devices_lists_the_cpu_and_says_why_there_is_no_gpu(self) -> None:
        result = self.start("devices", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stdout, r"\ncpu:0 +cpu .*\n\nNo GPU: .")

    def test_a_bad_command_line_is_misuse(self) -> None:
        file = self.copier([Parameter("x")], ["y"])
        x = self.given({"x": numpy.float32([1, 2])})
        run = ["run", file, "--output-dir", "out"]
        for message, words in [
            ("subcommand", []),
            ("inspcet", ["inspcet"]),
            ("FILE", ["inspect"]),
            ("excludes", ["inspect", file, "--json", "--dot"]),
            ("--output-dir", ["run", file, *x]),
            ("--output-dir", ["run", file, *x, "--output-dir", ""]),
            ("add --input x=FILE.npy", run),
            ("names are [x]", [*run, "--input", "z=input0.npy"]),
            ("NAME=VALUE", [*run, "--input", "input0.npy"]),
            ("'x' twice", [*run, *x, *x]),
            ("--seed", [*run, *x, "--seed=-1"]),
            ("no cpu:99", [*run, *x, "--device", 99]),
            ("names are []", ["bench", file, "--dim", "n=1"]),
            ("--benchmark_min_time", ["bench", file, "--benchmark_min_time=soon"]),
            ("no benchmark matches", ["bench", file, "--benchmark_filter=warm"]),
            ("excludes", ["bench", file, "--per-node", "--benchmark_repetitions=2"]),
            ("would replace", ["bench", file, f"--benchmark_out={file}"]),
            ("would replace", ["bench", file, *x, "--per-node", "--benchmark_out=input0.npy"]),
        ]:
            with self.subTest(words):
                self.fails(2, message, *words)

    def test_the_file_may_follow_the_flags(self) -> None:
        file = self.copier([Parameter("x")], ["y"])
        self.succeeds("run", "--output-dir", "out", *self.given({"x": numpy.ones(2, "f4")}), file)

    def test_a_missing_or_damaged_file_is_a_failure(self) -> None:
        file = self.copier([Parameter("x")], ["y"])
        words = ["--input", "x=none.npy", "--output-dir", "out"]
        self.fails(1, "'none.npy': No such file", "run", file, *words)
        self.fails(1, "has no sample", "verify", file)
        file.write_text(file.read_text().replace('"width": 8', '"width": 4'))
        for words in FILE_COMMANDS:
            self.fails(1, "'none.json': No such file", *words, "none.json")
            self.fails(1, "checksum", *words, file)

    def test_a_file_for_another_device_is_inspected_but_never_run_on_the_cpu(self) -> None:
        self.architecture = "sm_10"
        file = self.copier([Parameter("x")], ["y"])
        self.assertRegex(self.succeeds("inspect", file), "Device +sm_10")
        self.fails(1, "reprise: ", "bench", file, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})

    def test_bench_needs_no_device_to_list_or_to_refuse_a_filter(self) -> None:
        self.architecture = "sm_10"
        file = self.copier([Parameter("x")], ["y"])
        names = self.succeeds("bench", file, "--benchmark_list_tests")
        self.assertEqual(names.split(), ["call/batch", "call/cold", "call/graph"])
        self.fails(2, "no benchmark matches", "bench", file, "--benchmark_filter=warm")
        self.fails(1, "No such file", "bench", "none.json", "--benchmark_list_tests")

    def test_no_result_replaces_the_weights(self) -> None:
        self.copy_fixtures()
        (weights,) = self.folder.glob("*.safetensors")
        before = weights.read_bytes()
        (self.folder / "output0.npy").symlink_to(weights)
        for words in [
            ["bench", f"--benchmark_out={weights}"],
            ["bench", f"--benchmark_out={weights}", "--per-node"],
            ["run", "--output-dir", ".", *self.given({"x": numpy.ones(3, "f4")})],
        ]:
            self.fails(2, "would replace", *words, "weights_cpu.json")
        self.assertEqual(weights.read_bytes(), before)

    def test_bench_finds_a_bad_report_path_before_it_times(self) -> None:
        file = self.copier([Parameter("x")], ["y"])
        for words in [[], ["--per-node"]]:
            for path in ["new/report.json", f"new/../{file.name}", "."]:
                slowly = ["--benchmark_min_time=1000", f"--benchmark_out={path}"]
                self.fails(1, f"cannot open '{path}'", "bench", file, *words, *slowly)
        self.assertEqual(list(self.folder.iterdir()), [file])

    def test_bench_makes_up_no_integers(self) -> None:
        file = self.copier([Parameter("x"), Parameter("index", "int32")], ["y"])
        self.fails(2, "add --input index=FILE.npy", "bench", file)


if __name__ == "__main__":
    unittest.main()
