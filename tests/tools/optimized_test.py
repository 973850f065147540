"""What `inspect` shows of an optimized file."""

import json
import re
import unittest

from support import CommandTest

FILE = "tunings_cpu.json"


class Optimized(CommandTest):
    def test_inspect_says_what_was_done_and_gained(self) -> None:
        self.copy_fixtures()
        text = self.succeeds("inspect", FILE)
        self.assertRegex(text, r"\nOptimized\n  order +on 2 chains\n  critical path +3 nodes\n")
        self.assertRegex(text, r"time when tuned +6\.000 us, from 9\.000 us: 1\.50 times as fast")
        found = json.loads(self.succeeds("inspect", FILE, "--json"))
        self.assertEqual(found["critical_path"], 3)
        self.assertEqual(found["optimized"]["captured_ns"], 9000)
        self.assertEqual(found["optimized"]["scratch_bytes"], found["bytes"]["scratch"])

    def test_a_plain_file_shows_nothing_of_it(self) -> None:
        self.copy_fixtures()
        self.assertNotIn("Optimized", self.succeeds("inspect", "context_cpu.json"))
        found = json.loads(self.succeeds("inspect", "context_cpu.json", "--json"))
        self.assertIsNone(found["optimized"])

    def test_dot_frames_each_chain(self) -> None:
        self.copy_fixtures()
        source = self.succeeds("inspect", FILE, "--dot")
        chains = re.findall(r"subgraph cluster\w+ \{ color=gray; (.*) \}", source)
        self.assertEqual(chains, ["node0; node1; node3;"])


if __name__ == "__main__":
    unittest.main()
