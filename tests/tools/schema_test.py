"""docs/format.schema.json against docs/format.md, the fixtures and newly saved files."""

import copy
import json
import re
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

try:
    from jsonschema import Draft202012Validator
except ImportError:
    print("skipped: jsonschema is not installed")
    sys.exit(77)

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "docs/format.schema.json").read_bytes())
PAGE = (ROOT / "docs/format.md").read_text(encoding="utf-8")
EXAMPLE = json.loads(PAGE.split("```json")[1].split("```")[0])
# The folders of tests/fresh_process. With no GPU, those that need one stay empty.
SAVED = [Path(folder, "executable.json") for folder in sys.argv[1:]]
SAVED = [path for path in SAVED if path.exists() or not path.parent.name.endswith("_gpu")]


def objects_in(value: object) -> Iterator[dict]:
    if isinstance(value, dict):
        yield value
        value = [item for key, item in value.items() if key != "metadata"]
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)


KEYS = {key for part in objects_in(SCHEMA) for key in part.get("properties", {})}


class Schema(unittest.TestCase):
    validator = Draft202012Validator(SCHEMA)

    def test_is_a_schema(self) -> None:
        Draft202012Validator.check_schema(SCHEMA)

    def test_real_files_fit_and_have_no_key_that_it_lacks(self) -> None:
        for path in [*ROOT.glob("tests/fixtures/v1/*.json"), *SAVED]:
            with self.subTest(path):
                document = json.loads(path.read_bytes())
                self.validator.validate(document)
                used = {key for part in objects_in(document) for key in part}
                self.assertEqual(used - KEYS, set())

    def test_the_page_has_the_same_keys(self) -> None:
        self.validator.validate(EXAMPLE)
        tables = "\n".join(line for line in PAGE.splitlines() if line.startswith("|"))
        self.assertEqual(set(re.findall(r"`(\w+)=", tables)) - KEYS, set())
        self.assertEqual(KEYS - set(re.findall(r'[`"](\w+)[`"=]', PAGE)), set())

    def test_a_context_fits_only_with_right_values(self) -> None:
        document = copy.deepcopy(EXAMPLE) | {"requires": ["limits"]}
        target = document["targets"][0]
        target |= json.loads("{" + PAGE.split("```json")[2].split("```")[0] + "}")
        self.validator.validate(document)
        context = target["context"]
        for key, value in [
            ("multiprocessors", -1),
            ("stack_bytes", "8k"),
            ("heap_bytes", 1.5),
            ("library_buffers", [0, 0]),
            ("undeclared_buffers", 0),
            ("given_sample", 1),
        ]:
            target["context"] = context | {key: value}
            self.assertFalse(self.validator.is_valid(document), key)

    def test_a_bundle_fits_only_with_right_values(self) -> None:
        text = (ROOT / "tests/fixtures/v1/bundle_cpu.json").read_bytes()
        member = ["targets", 0, "functions", 0]
        for *path, key, value in [
            ["requires", []],
            ["functions", []],
            ["functions", 0, "name", "a b"],
            ["targets", 0, "functions", []],
            [*member, "kernels", [0, 0]],
            [*member, "variants", []],
            [*member, "views", 0, "origin", "withheld"],
            [*member, "views", 0, "withheld", [{"offset": 0, "bytes": 0}]],
        ]:
            place = document = json.loads(text)
            for step in path:
                place = place[step]
            place[key] = value
            self.assertFalse(self.validator.is_valid(document), (*path, key))

    def test_wrong_values_do_not_fit(self) -> None:
        node = ["targets", 0, "variants", 0, "nodes", 0]
        for *path, key, value in [
            ["version", 2],
            ["requires", ["safetensors"]],
            ["requires", ["limits"]],
            ["requires", ["bundle"]],
            ["targets", 0, "context", {}],
            ["targets", 0, "context_crc32c", "00000000"],
            ["metadata", {"epoch": 1}],
            ["signature", "dims", [{"name": "n", "opt": 1}]],
            ["signature", "inputs", 0, "shape", [-1]],
            ["targets", 0, "buffers", 0, "address", "1000"],
            ["blobs", 0, "chunks", 0, "base64", "AA A"],
            ["blobs", 0, "chunks", 0, {"zeros": "0"}],
            [*node, "op", "copy"],
            [*node, "grid", [1, 1]],
            [*node, "params", "abc"],
            [*node, "relocations", 0, {"offset": 0, "source": "input"}],
        ]:
            place = document = copy.deepcopy(EXAMPLE)
            for step in path:
                place = place[step]
            place[key] = value
            self.assertFalse(self.validator.is_valid(document), (*path, key))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
