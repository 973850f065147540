"""Draws run.py's figures as an SVG bar chart. Usage: draw.py figures.json > chart.svg"""

import json
import sys
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path

TITLES = {
    "resnet18": "ResNet-18",
    "googlenet": "GoogLeNet",
    "mobilenet": "MobileNetV3-large",
    "smollm2": "SmolLM2-135M, a decode step",
    "encoder": "A 12-layer encoder, 128 tokens",
    "chain": "100 small kernels",
}
WAYS = (
    ("PyTorch, eager", "", "eager_us"),
    ("PyTorch's graph", "", "graph_us"),
    ("reprise", "", "reprise_us"),
    ("torch.compile's graph", "_compiled", "graph_us"),
    ("reprise on torch.compile", "_compiled", "reprise_us"),
)
Figures = Mapping[str, Mapping[str, float]]
PANEL_WIDTH, PANEL_HEIGHT, ROW, LABELS, BARS = 400, 130, 19, 160, 160


def panel(left: int, top: int, name: str, figures: Figures) -> Iterator[str]:
    """PyTorch's graph sets the scale. A bar that would not fit fades out."""
    yield f'<text x="{left}" y="{top}" font-weight="bold">{escape(TITLES[name])}</text>'
    longest = 1.25 * figures[name]["graph_us"]
    for row, (label, suffix, key) in enumerate(WAYS, 1):
        time = figures.get(name + suffix, {}).get(key)
        x, y = left + LABELS, top + row * ROW
        yield f'<text x="{x - 8}" y="{y}" text-anchor="end">{escape(label)}</text>'
        if time is None:
            yield f'<text x="{x}" y="{y}">not measured</text>'
            continue
        width = BARS * min(time / longest, 1)
        fill = "#0b6fb8" if key == "reprise_us" else "url(#cut)" if time > longest else "#a9b1ba"
        yield f'<rect x="{x}" y="{y - 11}" width="{width:.1f}" height="13" fill="{fill}"/>'
        yield f'<text x="{x + width + 6:.1f}" y="{y}">{time:,.{int(time < 100)}f} \u00b5s</text>'


def main() -> None:
    figures = json.loads(Path(sys.argv[1]).read_text())
    names = [name for name in TITLES if "graph_us" in figures.get(name, {})]
    width, height = 2 * PANEL_WIDTH + 16, (len(names) + 1) // 2 * PANEL_HEIGHT + 40
    caption = "The time of one call, in fp16 at batch 1. Each panel has its own scale."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">',
        f"<title>{caption}</title>",
        '<linearGradient id="cut"><stop offset="0.8" stop-color="#a9b1ba"/>'
        '<stop offset="1" stop-color="white"/></linearGradient>',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for i, name in enumerate(names):
        parts += panel(16 + i % 2 * PANEL_WIDTH, 26 + i // 2 * PANEL_HEIGHT, name, figures)
    parts += [f'<text x="16" y="{height - 12}">{caption}</text>', "</svg>\n"]
    sys.stdout.buffer.write("\n".join(parts).encode())


if __name__ == "__main__":
    main()
