"""Checks who includes what among the library's headers. Usage: layers.py INCLUDE_FOLDER"""

import os
import re
import sys
from pathlib import Path

# What each folder under detail/ may include, besides itself and all that those may.
ALLOWED = dict(
    base=[],
    cubin=["base"],
    program=["base"],
    passes=["program", "cubin"],
    format=["program", "cubin"],
    backend=["program"],
    cuda=["backend", "cubin"],
    cpu=["backend"],
    device=["cuda", "cpu"],
    runtime=["device", "passes"],
    proof=["runtime"],
    capture=["proof"],
    package=["proof", "format"],
    api=["capture", "package"],
)

# The public headers that any folder may include: plain values, which name no back end. Only `api`
# may include the others.
VALUE_TYPES = {
    f"reprise/{name}.hpp" for name in
    "complex device_properties dim dtype error event_flags float4 float8 float16 ipc_event_handle "
    "save_options scalar shape signature tags".split()}

# Third-party headers, and the folders and files that may include them.
RESTRICTED = {
    r"(cuda|cupti|cublas|cufft|curand|cudnn|cusolver|cusparse|nvrtc|nvtx|nvml|cooperative_groups"
    r"|cu[A-Z]|cub/|thrust/|nv/|(driver|vector|library)_types\.h)":
        ("detail/cuda/", "bench/detail/cuda/"),
    r"nlohmann/": ("detail/format/", "bench/"),
}


def read_includes(root):
    """Maps each header to its (line, included name) pairs, with our own names relative to root."""
    headers = {}
    for path in sorted(root.rglob("*.*pp")) + sorted(root.rglob("*.cuh")):
        includes = headers[f"reprise/{path.relative_to(root)}"] = []
        for line, text in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if match := re.match(r'\s*#\s*include\s*([<"])(.+?)[>"]', text):
                name = match[2]
                if match[1] == '"' and (path.parent / name).exists():
                    name = os.path.relpath(path.parent / name, root.parent)
                includes.append((line, name))
    return headers


def layer_of(name):
    """The folder under detail/ that holds a header, or None for a public one."""
    if name in VALUE_TYPES:
        return "base"
    return name.split("/")[2] if name.startswith("reprise/detail/") else None


def reach(layer):
    """The folders that a folder may include."""
    return {layer}.union(*map(reach, ALLOWED[layer]))


def violation(header, included):
    """Why header may not include the other, or None if it may."""
    for pattern, owners in RESTRICTED.items():
        if re.match(pattern, included) and not header.removeprefix("reprise/").startswith(owners):
            return f"only {', '.join(owners)} may"
    if included.startswith("reprise/bench") and not header.startswith("reprise/bench"):
        return "only the harness may"
    own, other = layer_of(header), layer_of(included)
    if own not in ALLOWED or not included.startswith("reprise/"):
        return None
    if other is None:
        return None if own == "api" else "that public header is no plain value type"
    return None if other in reach(own) else f"{own} may not include {other}"


def kind_tests(root):
    """Each place that asks for a node's kind, and so would take a new kind for none of them."""
    for path in sorted(root.rglob("*.*pp")):
        for line, text in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if re.search(r"(get_if|holds_alternative)<[\w:]*Op>", text):
                yield f"{path}:{line}: use visit_op, which covers every kind of node"


def main(folder):
    headers = read_includes(Path(folder) / "reprise")
    problems = [] if headers else [f"{folder}: no headers found"]
    for header, includes in headers.items():
        if layer_of(header) not in (None, *ALLOWED):
            problems.append(f"{folder}/{header}: not in one of the folders {', '.join(ALLOWED)}")
        for line, included in includes:
            if reason := violation(header, included):
                problems.append(f"{folder}/{header}:{line}: may not include {included}: {reason}")
    problems += kind_tests(Path(folder))
    print("\n".join(problems) or f"layers: {len(headers)} headers in order")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
