"""What the command shows of a file's context, and what it checks while it loads."""

import json
import unittest
from pathlib import Path

import numpy
from copy_files import Parameter
from support import QUICKLY, CommandTest

X = numpy.float32([1, 2])
NOTHING = {"buffers": 0, "bytes": 0}


class Context(CommandTest):
    def file_with(self, **more: object) -> Path:
        return self.copier([Parameter("x")], ["y"], **more)

    def shown(self, file: object) -> tuple[str, dict]:
        as_json = self.succeeds("inspect", file, "--json")
        return self.succeeds("inspect", file), json.loads(as_json)

    def calls(self) -> list[list[str]]:
        run = ["run", "--output-dir", "out", *self.given({"x": X})]
        return [run, ["bench", *QUICKLY], ["bench", "--per-node", *QUICKLY]]

    def test_inspect_shows_what_was_saved_on_request(self) -> None:
        self.copy_fixtures()
        text, found = self.shown("context_cpu.json")
        self.assertIn(
            "\nContents\n"
            "  declared memory    32 B in 3 buffers\n"
            "  library memory     none\n"
            "  undeclared memory  16 B in 1 buffer\n"
            "  sample values      given by the author\n",
            text,
        )
        declared, undeclared = {"buffers": 3, "bytes": 32}, {"buffers": 1, "bytes": 16}
        self.assertEqual(
            found["contents"],
            {"declared": declared, "library": NOTHING, "undeclared": undeclared, "sample": "given"},
        )

    def test_inspect_tells_a_generated_sample_from_none(self) -> None:
        for sample, name in [(0, "generated"), (None, "none")]:
            text, found = self.shown(self.file_with(context={}, sample_gives=sample))
            self.assertRegex(text, f"\n  sample values +{name}\n")
            self.assertEqual(found["contents"]["sample"], name)

    def test_inspect_shows_what_a_file_asks_of_a_gpu(self) -> None:
        self.architecture = "sm_10"
        needs = {"multiprocessors": 132, "stack_bytes": 8192, "heap_bytes": 128_000_000}
        text, found = self.shown(self.file_with(context=needs))
        self.assertRegex(text, r"processors +132\n  stack limit +8.192 kB\n  heap limit +128.* MB")
        self.assertEqual(found["requirements"], needs)
        text, found = self.shown(self.file_with(context={}))
        self.assertRegex(text, r"processors +any\n  stack limit +default\n  heap limit +default\n")
        self.assertEqual(found["requirements"], dict.fromkeys(needs, 0))

    def test_inspect_says_that_the_first_release_recorded_neither(self) -> None:
        self.copy_fixtures()
        text, found = self.shown("kernels_sm_90.json")
        self.assertRegex(text, "\nContents\n  not recorded .*\n\nRequirements\n  not recorded ")
        self.assertEqual((found["contents"], found["requirements"]), (None, None))

    def test_a_differing_sample_stops_a_call_unless_it_is_skipped(self) -> None:
        file = self.file_with(context={}, sample_gives=1)
        for words in self.calls():
            with self.subTest(words):
                self.fails(1, "fails its saved sample: the output 'y' differs", *words, file)
                self.assertFalse((self.folder / "out" / "y.npy").exists())
        for words in self.calls():
            self.succeeds(*words, file, "--no-verify")
        self.assert_same(numpy.load(self.folder / "out" / "y.npy"), X)

    def test_a_call_does_not_replay_a_sample_of_the_first_release(self) -> None:
        [found] = self.call(self.file_with(sample_gives=1), *self.given({"x": X}))
        self.assert_same(found, X)

    def test_verify_checks_the_sample_of_any_release_after_loading(self) -> None:
        for context in [{}, None]:
            file = self.file_with(context=context, sample_gives=0)
            self.assertIn("gives the saved result", self.succeeds("verify", file))
            file = self.file_with(context=context, sample_gives=1)
            message = self.fails(1, "saved sample: the output 'y' differs", "verify", file)
            self.assertNotIn("cannot load", message)
            self.fails(2, "--no-verify", "verify", file, "--no-verify")

    def test_a_call_starts_from_the_saved_state_despite_the_replay(self) -> None:
        self.copy_fixtures()
        words = self.given({"x": numpy.float32([1, 1, 1])})
        for more in [[], ["--no-verify"]]:
            [found] = self.call("context_cpu.json", *words, *more)
            self.assert_same(found, numpy.float32([13, 14, 15]))

    def test_a_smaller_device_needs_a_flag(self) -> None:
        file = self.file_with(context={"multiprocessors": 132}, sample_gives=0)
        for words in [*self.calls(), ["verify"]]:
            with self.subTest(words):
                self.assertIn("132", self.fails(1, "--fewer-multiprocessors", *words, file))
                self.succeeds(*words, file, "--fewer-multiprocessors")


if __name__ == "__main__":
    unittest.main()
