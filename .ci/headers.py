"""Checks that the headers compile alone, link twice and give no warnings.

Usage: headers.py CLANG BUILD_FOLDER [quick]

Every header under every compiler and setting would take hours, so each question goes to the
cheapest compiler that can answer it. `quick` leaves out nvcc, and compiling headers alone.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy import INCLUDE, ROOT, preprocessor_flags, umbrella

WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"]
HEADERS = sorted(INCLUDE.rglob("*.hpp"))
# What these need of nvcc, the host compilers never see.
KERNEL_HEADERS = [INCLUDE / "reprise" / name for name in ("launch.hpp", "ops.hpp", "blas.hpp")]


def needs_cuda(header):
    return header.parent.match("detail/cuda")


def is_public(header):
    return "detail" not in header.relative_to(INCLUDE).parts


class Checks:
    """Each check is a list of commands, all of which must succeed."""

    def __init__(self, clang, build):
        cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M))
        entries = json.loads((build / "compile_commands.json").read_text())
        main = next(e for e in entries if e["file"].endswith("tests/support/main.cpp"))
        self.paths = [part for flag in preprocessor_flags(main) if not flag.startswith("-D")
                      for part in re.split("(?<=^-isystem)", flag)]  # nvcc needs the space
        self.clang = [clang, "-Wpedantic", *WARNINGS]
        self.host = [cache["CMAKE_CXX_COMPILER"], "-Wpedantic", *WARNINGS]
        self.nvcc = None
        if nvcc := cache.get("CMAKE_CUDA_COMPILER"):
            self.nvcc = [nvcc, "-x=cu", "--Werror=all-warnings", "-Xcompiler=" + ",".join(WARNINGS)]
        self.folder = build / "headers"
        self.folder.mkdir(exist_ok=True)

    def command(self, compiler, cuda, *rest):
        return [*compiler, "-std=c++20", *self.paths, f"-DREPRISE_WITH_CUDA={cuda:d}", *rest]

    def source(self, name, headers):
        return umbrella(self.folder / f"{name}.cpp", headers)

    def together(self, compiler, cuda, link=False):
        name = f"all_{Path(compiler[0]).name}_{cuda:d}"
        source = self.source(name, [h for h in HEADERS if cuda or not needs_cuda(h)])
        compile_ = self.command(compiler, cuda, f"-DREPRISE_WITH_NVTX={cuda:d}", source)
        if not link:
            return [[*compile_, "-fsyntax-only"]]
        # One object given twice repeats every definition that is not inline.
        once, twice = source.with_suffix(".o"), source.with_suffix(".twice.o")
        return [[*compile_, "-c", "-o", once], [self.host[0], "-r", once, once, "-o", twice]]

    def alone(self, compiler, cuda, header):
        parts = header.relative_to(INCLUDE).with_suffix("").parts
        source = self.source("_".join([*parts, Path(compiler[0]).name, f"{cuda:d}"]), [header])
        mode = ["-c", "-o", os.devnull] if compiler is self.nvcc else ["-fsyntax-only"]
        return [self.command(compiler, cuda, source, *mode)]

    def quick(self):
        cuda = self.nvcc is not None
        yield self.together(self.host, cuda, link=True)
        yield self.together(self.clang, cuda)

    def thorough(self):
        # The tests instantiate the templates for the host compiler and nvcc, but not for clang.
        yield [self.command(self.clang, self.nvcc is not None, "-xc++", "-fsyntax-only",
                            ROOT / "tests/packaging/consumer/consumer.cu")]
        if self.nvcc:
            yield self.together(self.host, False, link=True)
            yield self.together(self.clang, False)
            yield self.together(self.nvcc, True, link=True)
            yield from (self.alone(self.nvcc, True, header) for header in KERNEL_HEADERS)
        for header in HEADERS:
            # clang checks the most of a template that is not instantiated, and without CUDA the
            # fewest other headers are there to cover for a missing #include.
            if not needs_cuda(header):
                yield self.alone(self.clang, False, header)
            if self.nvcc and (needs_cuda(header) or "REPRISE_WITH_" in header.read_text()):
                yield self.alone(self.clang, True, header)
        yield from (self.alone(self.host, self.nvcc is not None, header)
                    for header in HEADERS if is_public(header))


def passes(commands):
    for command in commands:
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print("FAILED:", *command, "\n" + result.stdout + result.stderr, flush=True)
            return False
    return True


def main(clang, build, quick=None):
    checks = Checks(clang, Path(build).resolve())
    cores = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(cores) as pool:
        results = list(pool.map(passes, [*checks.quick(), *([] if quick else checks.thorough())]))
    print(f"headers: {sum(results)} of {len(results)} checks passed on {len(HEADERS)} headers"
          + ("" if checks.nvcc else ", without CUDA"))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
