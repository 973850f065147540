"""`merge`, and the command on files with several targets or with loops."""

import gzip
import json
import resource
import unittest
from pathlib import Path

import copy_files
import numpy
from copy_files import Parameter
from support import COMMAND, QUICKLY, CommandTest


class Merge(CommandTest):
    def setUp(self):
        super().setUp()
        for name, size in [("cpu", 0), ("sm_80", 108), ("sm_100", 148)]:
            context = {"multiprocessors": size}
            copy_files.write(self.folder / name, name, [Parameter("x")], ["y"], context=context)
        self.succeeds("merge", "sm_80", "cpu", "sm_100", "-o", "all.json")

    def test_inspect_shows_each_target(self):
        text = self.succeeds("inspect", "all.json")
        self.assertRegex(text, r"(?s)sm_80.*cpu.*sm_100")
        found = json.loads(self.succeeds("inspect", "all.json", "--json"))
        self.assertEqual(len(found["targets"]), 3)
        self.assertNotIn("sm_80", self.succeeds("inspect", "all.json", "--target", "sm_100:148"))
        self.fails(2, "[sm_80:108, cpu, sm_100:148]", "inspect", "all.json", "--target", "sm_90")

    def test_run_takes_the_target_that_the_machine_has(self):
        x = numpy.float32([1, 2])
        self.assert_same(self.call("all.json", *self.given({"x": x}))[0], x)

    def test_a_refusal_leaves_the_output_as_it_was(self):
        before = (self.folder / "all.json").read_bytes()
        copy_files.write(self.folder / "other", "sm_90", [Parameter("z")], ["y"])
        self.fails(2, "the signatures of 'main'", "merge", "cpu", "other", "-o", "all.json")
        self.fails(2, "both are for cpu", "merge", "cpu", "all.json", "-o", "all.json")
        self.fails(1, "missing", "merge", "cpu", "missing", "-o", "all.json")
        self.assertEqual((self.folder / "all.json").read_bytes(), before)

    def test_a_compressed_file_is_named(self):
        (self.folder / "all.gz").write_bytes(gzip.compress((self.folder / "all.json").read_bytes()))
        self.fails(1, "gzip", "inspect", "all.gz")


class Loops(CommandTest):
    def setUp(self):
        super().setUp()
        self.copy_fixtures()
        queue = numpy.array([True, True, False, True])
        inputs = self.given({"x": numpy.float32([1, 1]), "queue": queue, "grow": "true"})
        self.words = ["control_flow_cpu.json", *inputs]

    def test_inspect_shows_them(self):
        text = self.succeeds("inspect", self.words[0])
        self.assertRegex(text, r"\n  while .*at most 3 turns\n    if .*1 node, or else 1 node\n")
        found = json.loads(self.succeeds("inspect", self.words[0], "--json"))["control_flow"]
        listed = [(each["kind"], each["depth"], each["max_turns"]) for each in found]
        self.assertEqual(listed, [("while", 0, 3), ("if", 1, None)])
        self.assertEqual(self.succeeds("inspect", self.words[0], "--dot").count("cluster_body"), 3)

    def test_run_follows_them_and_bench_counts_each_nodes_runs(self):
        self.assert_same(self.call(*self.words)[0], numpy.float32([4, 9]))
        self.assertIn("call", self.succeeds("bench", *self.words, *QUICKLY))
        self.succeeds("bench", *self.words, "--per-node", "--benchmark_out=nodes.json", *QUICKLY)
        rows = json.loads((self.folder / "nodes.json").read_text())["benchmarks"]
        nodes = [each for each in rows if each["name"].startswith("node/")]
        runs = {each.get("counters", {}).get("runs", 1) for each in nodes}
        self.assertEqual(runs, {0, 1, 2})

    def test_a_limit_on_address_space_does_not_stop_a_small_file(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

        if b"san_init" in Path(COMMAND).read_bytes():
            self.skipTest("a sanitizer reserves terabytes")
        result = self.start("run", *self.words, "--output-dir", "out", preexec_fn=limit)
        self.assertEqual((result.returncode, result.stderr), (0, ""))


if __name__ == "__main__":
    unittest.main()
