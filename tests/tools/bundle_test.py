"""The command on a file of several functions."""

import json
import unittest

import numpy
from support import QUICKLY, CommandTest

FILE = "bundle_cpu.json"
CHOOSE = "has the functions [feed, read]; choose one with --entry"


class Bundle(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.copy_fixtures()

    def inspected(self, *words: str) -> dict:
        return json.loads(self.succeeds("inspect", *words, "--json"))

    def test_inspect_lists_the_functions_and_counts_shared_memory_once(self) -> None:
        text = self.succeeds("inspect", FILE)
        self.assertRegex(text, r"\nFunctions\n  feed +\(x: \w+\[2\]\).*\n  read +\(x: \w+\[n\]\)")
        found = self.inspected(FILE)
        self.assertEqual([each["name"] for each in found["functions"]], ["feed", "read"])
        self.assertEqual((found["bytes"]["weights"], found["bytes"]["state"]), (24, 8))
        self.assertNotIn("signature", found)
        plain = self.inspected("shapes_cpu.json")
        self.assertEqual(plain["functions"], [{"name": "main", "signature": plain["signature"]}])

    def test_inspect_describes_one_function(self) -> None:
        self.assertRegex(self.succeeds("inspect", FILE, "--entry", "feed"), "^Function +feed\n")
        feed = self.inspected(FILE, "--entry", "feed")
        read = self.inspected(FILE, "--entry", "read", "--dim", "n=3")
        self.assertEqual((feed["function"], feed["metadata"]), ("feed", {"does": "feed"}))
        self.assertEqual([each["name"] for each in feed["state"]], ["total"])
        self.assertEqual((read["state"], read["dims"][0]["counted_at"]), ([], 3))
        for found in [feed, read]:
            self.assertTrue(all(kernel["launches"] > 0 for kernel in found["kernels"]))
        self.assertIn("digraph", self.succeeds("inspect", FILE, "--entry", "read", "--dot"))

    def test_run_and_bench_call_the_chosen_function(self) -> None:
        given = self.given({"x": numpy.float32([1, 2, 0])})
        [found] = self.call(FILE, "--entry", "read", *given)
        self.assert_same(found, numpy.float32([24, 28, 20]))
        self.assertIn("call", self.succeeds("bench", FILE, "--entry", "feed", *QUICKLY))
        nodes = self.succeeds("bench", FILE, "--entry", "read", "--per-node", *QUICKLY)
        self.assertIn("kernel/", nodes)

    def test_verify_checks_all_functions_or_one(self) -> None:
        self.assertRegex(self.succeeds("verify", FILE), "of feed gives .*\n.* of read gives ")
        self.assertNotIn("feed", self.succeeds("verify", FILE, "--entry", "read"))

    def test_a_missing_or_unknown_entry_is_misuse(self) -> None:
        for words in [["run", "--output-dir", "out"], ["bench"], ["inspect", "--dot"]]:
            self.fails(2, CHOOSE, *words, FILE)
        self.fails(2, CHOOSE, "inspect", FILE, "--dim", "n=2")
        for words in [["run", "--output-dir", "out"], ["bench"], ["inspect"], ["verify"]]:
            self.fails(2, "'other'; the names are [feed, read]", *words, FILE, "--entry", "other")
        self.fails(2, "the names are [main]", "inspect", "shapes_cpu.json", "--entry", "")


if __name__ == "__main__":
    unittest.main()
