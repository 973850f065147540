"""The command on files that another program compiled and saved. Usage: saved_test.py cpu|gpu

Each process takes a few tenths of a second to start a GPU, so these start few.
"""

import csv
import io
import json
import os
import re
import subprocess
import sys
import unittest

import numpy

from copy_files import Parameter
from support import COMMAND, QUICKLY, CommandTest, saved, skip_all

TAG = sys.argv.pop(1)


def find_architecture() -> str:
    listing = subprocess.run([COMMAND, "devices"], stdout=subprocess.PIPE, text=True, check=True)
    if found := re.search(rf"^{TAG}:0 +(\S+)", listing.stdout, re.MULTILINE):
        return found[1]
    if os.environ.get("REPRISE_REQUIRE_GPU") == "1":
        sys.exit(listing.stdout)
    skip_all("no GPU")


class Saved(CommandTest):
    architecture = find_architecture()
    sums = saved("threads", TAG)  # x + step * ones, of 64 integers
    layers = saved("mlp_bfloat16", TAG)  # four, the last with 10 outputs
    decoder = saved("decoder", TAG)

    def inspected(self, *words: object) -> dict:
        return json.loads(self.succeeds("inspect", *words, "--json"))

    def timed(self, *words: object) -> dict:
        return json.loads(self.succeeds("bench", *words, *QUICKLY, "--benchmark_format=json"))

    def test_inspect_agrees_with_the_file(self) -> None:
        document = json.loads(self.decoder.read_text())
        target = document["targets"][0]
        found = self.inspected(self.decoder)
        self.assertEqual(found["architecture"], self.architecture)
        self.assertEqual(*([k["name"] for k in each["kernels"]] for each in (found, target)))
        self.assertEqual(sum(found["nodes"].values()), len(target["variants"][0]["nodes"]))
        paths = [1] * len(target["variants"][0]["nodes"])
        for edge in target["variants"][0]["edges"]:
            paths[edge["to"]] = max(paths[edge["to"]], paths[edge["from"]] + 1)
        self.assertEqual(found["critical_path"], max(paths))
        self.assertEqual(sum(k["launches"] for k in found["kernels"]), found["nodes"]["kernel"])
        cubins = sum(document["blobs"][module["blob"]]["bytes"] for module in target["modules"])
        self.assertEqual(found["bytes"]["cubins"], cubins)
        [values] = [state for state in found["state"] if state["name"] == "values"]
        self.assertEqual((values["shape"], values["bytes"]), ([200, 32], 25_600))
        self.assertRegex(self.succeeds("inspect", self.decoder), r"keys +float32\[200, 32\] +in pl")

    def test_a_file_saved_with_no_option_holds_nothing_undeclared(self) -> None:
        found = self.inspected(self.layers)
        contents = found["contents"]
        self.assertEqual(contents["undeclared"], {"buffers": 0, "bytes": 0})
        self.assertEqual(contents["sample"], "generated")
        held = contents["declared"]["bytes"] + contents["library"]["bytes"]
        self.assertEqual(held, found["bytes"]["weights"] + found["bytes"]["state"])
        self.assertEqual(found["requirements"]["multiprocessors"] > 0, TAG == "gpu")

    def test_inspect_counts_at_the_chosen_shape(self) -> None:
        self.assertEqual(self.inspected(self.layers)["dims"][0]["counted_at"], 8)
        self.assertIn("Nodes at batch=3", self.succeeds("inspect", self.layers, "--dim", "batch=3"))
        self.fails(2, "not a size of batch in 1..", "inspect", self.layers, "--dim", "batch=0")

    def test_verify_repeats_the_sample(self) -> None:
        self.assertIn(f"saved result on {TAG}:0", self.succeeds("verify", self.layers))

    def test_run_gives_the_right_result(self) -> None:
        x = numpy.arange(64, dtype="int32")
        [found] = self.call(self.sums, *self.given({"step": (x * x).astype(">i4"), "x": x}))
        self.assert_same(found, x + x * x)

    def test_run_takes_its_shape_from_the_input(self) -> None:
        width = self.inspected(self.layers)["inputs"][0]["shape"][1]
        x = numpy.asfortranarray(numpy.linspace(-1, 1, 3 * width, dtype="f4").reshape(3, width))
        x[2] = x[0]
        [found] = self.call(self.layers, *self.given({"x": x}))
        self.assertEqual((found.dtype, found.shape), ("float32", (3, 10)))
        numpy.testing.assert_allclose(found[2], found[0], atol=0.05)
        self.assertTrue((found[1] != found[0]).any())
        self.fails(2, "given as 4", "bench", self.layers, "--input=x=input0.npy", "--dim=batch=4")

    def test_run_copies_empty_and_scalar_inputs(self) -> None:
        given = {"none": numpy.zeros((0, 3), "f4"), "t": 0.1}
        inputs = [Parameter("none", shape=(0, 3)), Parameter("t", "float64", (), scalar=True)]
        none, t = self.call(self.copier(inputs, list(given)), *self.given(given))
        self.assert_same(none, given["none"])
        self.assert_same(t, numpy.array(0.1))

    def test_bench_times_each_mode(self) -> None:
        report = self.timed(self.layers, "--dim", "batch=3")
        self.assertRegex(report["context"]["inputs"], r"^x: bfloat16\[3, ")
        names = [row["name"] for row in report["benchmarks"] if row["real_time"] > 0]
        self.assertEqual(names, ["call/batch", "call/cold", "call/graph"])

    def test_per_node_has_a_row_for_each_node_and_kernel(self) -> None:
        file = self.decoder if TAG == "gpu" else self.layers
        words = ["--per-node", "--benchmark_out=nodes.csv", "--benchmark_out_format=csv"]
        total, overhead, *rows = self.timed(file, *words)["benchmarks"]
        self.assertEqual((total["name"], overhead["name"]), ("total", "overhead"))
        count = sum(self.inspected(file)["nodes"].values())
        kinds, nodes = rows[:-count], rows[-count:]
        self.assertEqual([int(row["name"].split("/")[1]) for row in nodes], list(range(count)))
        self.assertEqual(sum(row["counters"]["nodes"] for row in kinds), count)
        times = [row["real_time"] for row in kinds]
        self.assertEqual(times, sorted(times, reverse=True))
        self.assertTrue(0 < times[0] <= total["real_time"])
        table = csv.DictReader(io.StringIO((self.folder / "nodes.csv").read_text()))
        self.assertEqual([row["name"] for row in table][2:], [row["name"] for row in rows])

    def test_per_node_spans_several_gates(self) -> None:
        names = [f"x{i}" for i in range(150)]
        rows = self.timed(self.copier(list(map(Parameter, names)), names), "--per-node")
        self.assertEqual(rows["benchmarks"][-1]["name"], "node/149/copy (8 bytes)")

    if TAG == "cpu":

        def test_a_kernel_that_the_command_lacks_is_named(self) -> None:
            self.fails(1, "the cpu kernel 'decoder.", "verify", self.decoder)

    else:

        def test_the_seed_decides_what_is_drawn(self) -> None:
            keys = numpy.zeros((200, 32), "f4")
            given = {"token": numpy.int32([1]), "position": 5, "temperature": 1000, "keys": keys}
            words = self.given(given)
            runs = [self.call(self.decoder, *words, "--seed", seed) for seed in (1, 1, 2)]
            tokens = [token.item() for token, _ in runs]
            self.assertEqual(tokens[0], tokens[1])
            self.assertNotEqual(tokens[0], tokens[2])
            self.assertEqual(numpy.flatnonzero(runs[0][1].any(axis=1)).tolist(), [5])


if __name__ == "__main__":
    unittest.main()
