"""Runs one command of docs/tutorial.md, and requires the output that the page shows.

Usage: tutorial_test.py BLOCK REPRISE, in the tutorial's folder. BLOCK is a file that holds the
page's console block, and REPRISE is the path of the command.
"""

import difflib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

SKIPPED = 77


def missing_gpu(reprise: Path) -> str:
    """Why there is no GPU; empty if there is one."""
    devices = subprocess.run([reprise, "devices"], stdout=subprocess.PIPE, text=True, check=True)
    reason = re.search(r"^No GPU: .*", devices.stdout, re.MULTILINE)
    return reason[0] if reason else ""


def comparable(output: str) -> list[str]:
    """The lines of an output, without what depends on the GPU and the toolkit."""
    output = re.sub(r"^(Device +)sm_\w+$", r"\1ARCHITECTURE", output, flags=re.MULTILINE)
    output = re.sub(r"^(  cubins +)[1-9][\d.]* k?B$", r"\1SIZE", output, flags=re.MULTILINE)
    output = re.sub(r"^(  multiprocessors +)[1-9]\d*$", r"\1COUNT", output, flags=re.MULTILINE)
    return output.splitlines()


def main(block: Path, reprise: Path) -> int:
    if reason := missing_gpu(reprise):
        print(reason)
        return 1 if os.environ.get("REPRISE_REQUIRE_GPU") == "1" else SKIPPED

    command, _, expected = block.read_text(encoding="utf-8").partition("\n")
    os.environ["PATH"] = f"{reprise.parent}{os.pathsep}{os.environ['PATH']}"
    words = shlex.split(command.removeprefix("$ "))
    result = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    print(f"{command}\n{result.stdout}")
    if result.returncode != 0:
        print(f"The command ended with status {result.returncode}")
        return 1

    shown, printed = comparable(expected), comparable(result.stdout)
    for line in difflib.unified_diff(shown, printed, "docs/tutorial.md", "printed", lineterm=""):
        print(line)
    return 0 if shown == printed else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])) if len(sys.argv) == 3 else __doc__)
