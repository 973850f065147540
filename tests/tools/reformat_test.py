"""The fixtures after other programs have read and written their JSON. Usage: SCRIPT python|jq"""

import json
import shutil
import subprocess
import sys
import unittest

from support import CommandTest, skip_all

# One for each run, since a skip within a run would be counted as a pass.
PROGRAM = sys.argv.pop(1)
if PROGRAM == "jq" and not shutil.which("jq"):
    skip_all("jq is not installed")


def reformatted(text: bytes) -> bytes:
    if PROGRAM == "jq":
        return subprocess.check_output(["jq", "-cS", "."], input=text)
    return json.dumps(json.loads(text), indent=1, sort_keys=True).encode()


class Reformatted(CommandTest):
    def test_the_files_read_and_run_the_same(self) -> None:
        self.copy_fixtures()
        for path in self.folder.glob("*.json"):
            before = self.succeeds("inspect", path, "--json")
            path.write_bytes(reformatted(path.read_bytes()))
            self.assertEqual(self.succeeds("inspect", path, "--json"), before)
        for name in ["shapes", "weights", "context", "bundle"]:  # these need only built-in kernels
            self.succeeds("verify", f"{name}_cpu.json")


if __name__ == "__main__":
    unittest.main()
