"""Prints the CPU time that nvcc takes over the README's first program, with and without
reprise::compiled, and that of the library's own build. Arguments go to both compilers, in place of
-O3."""

import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMPILED = "-DREPRISE_COMPILED=1"


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(flags: list[str]) -> None:
    nvcc = shutil.which("nvcc")
    program = re.search(r"^```cpp\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    if nvcc is None or program is None:
        sys.exit("this needs nvcc on PATH, and a program in README.md")
    toolkit = Path(nvcc).resolve().parent.parent

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "first.cu")
        source.write_text(program[1])
        common = ["-std=c++20", f"-I{ROOT}/include", *flags, "-c", "-o", f"{folder}/out.o"]
        header_only = cpu_seconds([nvcc, "-arch=sm_90", *common, str(source)])
        compiled = cpu_seconds([nvcc, "-arch=sm_90", *common, COMPILED, str(source)])
        library = cpu_seconds(
            ["c++", *common, f"-I{toolkit}/include", COMPILED, f"{ROOT}/src/reprise.cpp"])
    print(f"header-only {header_only:.1f} s, compiled {compiled:.1f} s: "
          f"{header_only / compiled:.1f} times faster. The library itself: {library:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1:] or ["-O3"])
