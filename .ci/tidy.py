"""Runs clang-tidy on all that a build compiles.

Usage: tidy.py CLANG CLANG_TIDY BUILD_FOLDER [FILE...]

clang-tidy cannot read nvcc's command lines, so only their macros and include paths are kept. The
library is checked through umbrella files; other files see it as system headers, which clang-tidy
passes over. Given files, checks only those; name the include folder for the library.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = ROOT / "include"


def preprocessor_flags(entry):
    """The macros and include paths of one compile command."""
    # With Makefiles, nvcc is given its include paths in a file.
    command = re.sub(r"--options-file (\S+)",
                     lambda match: Path(entry["directory"], match[1]).read_text(), entry["command"])
    words = shlex.split(re.sub(r"-isystem[ =]", "-isystem", command))
    return [word for word in words if re.match("-D(?!NDEBUG)|-I|-isystem", word)]


def language_flags(source, build):
    """Has clang read a .cu file as nvcc's host pass would, if the build has CUDA."""
    cache = (build / "CMakeCache.txt").read_text()
    nvcc = re.search(r"^CMAKE_CUDA_COMPILER:\w+=(.+)$", cache, re.MULTILINE)
    if source.suffix != ".cu" or not nvcc:
        return ["-xc++"]
    toolkit = Path(nvcc[1]).resolve().parent.parent
    return ["-xcuda", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version",
            f"--cuda-path={toolkit}", f"-isystem{toolkit}/include/cccl"]  # nvcc adds the latter


def umbrella(path, headers):
    path.write_text("".join(f"#include <{h.relative_to(INCLUDE)}>\n" for h in sorted(headers)))
    return path


def settings(flags):
    """The macros that change the library's headers."""
    return sorted(flag for flag in flags if re.match("-DREPRISE_(WITH_|COMPILED)", flag))


def precompile(clang, source, build, flags):
    """Parses the usual headers once, which halves the time of most files in their language."""
    umbrella(source, [INCLUDE / "reprise" / f"{name}.hpp" for name in ("reprise", "recorder")])
    result = source.with_name(f"{source.name}.pch")
    subprocess.run([clang, "-std=c++20", *language_flags(source, build), *flags,
                    f"-isystem{INCLUDE}", "-S", "-Xclang", "-emit-pch",
                    "-fpch-instantiate-templates", source, "-o", result], check=True)
    return ["-include-pch", result]


def jobs(clang, build, only):
    """Yields each file to check, with its preprocessor flags."""
    entries = json.loads((build / "compile_commands.json").read_text())
    files = {Path(entry["file"]).resolve(): preprocessor_flags(entry) for entry in entries}

    if not only or INCLUDE in only:
        flags = files[ROOT / "tests/support/main.cpp"]  # linked to every target
        headers = set(INCLUDE.rglob("*.hpp"))
        if "-DREPRISE_WITH_CUDA=1" in flags:
            yield umbrella(build / "library.cu", headers), flags
        yield (umbrella(build / "library.cpp", headers - set(INCLUDE.rglob("detail/cuda/**/*"))),
               [flag.replace("REPRISE_WITH_CUDA=1", "REPRISE_WITH_CUDA=0") for flag in flags])

    usual = files[ROOT / "src/reprise.cpp"]
    parsed = {}  # by suffix
    for source, flags in files.items():
        ours = source.is_relative_to(ROOT) and not source.is_relative_to(build)
        ours = ours or source.parent == build / "tests/joined"
        if ours and "compile_fail" not in source.parts and (not only or source in only):
            if settings(flags) == settings(usual):
                if source.suffix not in parsed:
                    parsed[source.suffix] = precompile(clang, build / f"usual{source.suffix}",
                                                       build, usual)
                flags = [*flags, *parsed[source.suffix]]
            yield source, [*flags, f"-isystem{INCLUDE}"]


def main(clang, clang_tidy, build, *only):
    build = Path(build).resolve()

    def check(job):
        source, flags = job
        command = [clang_tidy, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", source, "--",
                   "-std=c++20", *language_flags(source, build), *flags]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout + result.stderr, end="", flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(check, jobs(clang, build, {Path(name).resolve() for name in only})))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} files clean")
    return 0 if clean and all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) >= 4 else __doc__)
