"""Draws the results of `python -m benchmarks --out` as one SVG chart."""

import argparse
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from statistics import median

from benchmarks.report import number
from benchmarks.results import Results
from mongezium.errors import Fault

_CONTESTANTS = {
    "cursor": ("Bare cursor", "#b0b0b0"),
    "loop": ("Bare loop", "#b0b0b0"),
    "mongezium": ("Mongezium", "#0072b2"),
    "debezium": ("Debezium", "#e69f00"),
    "mongo-kafka": ("MongoDB connector", "#e69f00"),
}
# Row by row: speeds on the left, costs on the right.
_PANELS = (
    ("inserts", "rate", "Insert backlog, events/s"),
    ("inserts", "cpu_us", "CPU per insert, µs"),
    ("updates", "rate", "Update backlog with both images, events/s"),
    ("inserts", "peak_mb", "Peak memory on inserts, MB"),
    ("snapshot", "rate", "Snapshot, documents/s"),
    ("start", "seconds", "Launch to first record, s"),
)
_COLUMN, _LABEL, _BAR, _ROW, _PANEL, _TOP = 430, 140, 210, 24, 164, 36


def draw(results: Results) -> str:
    shapes = [
        shape
        for place, panel in enumerate(_PANELS)
        for shape in _panel(results, *panel, 16 + place % 2 * _COLUMN, _TOP + 22 + place // 2 * _PANEL)
    ]
    if not any(shape.startswith("<rect") for shape in shapes):
        raise Fault("benchmark", "These results hold nothing to draw.", "Run inserts, updates, snapshot or start.")
    setup, width, height = results.setup, 2 * _COLUMN + 16, _TOP + 3 * _PANEL + 24
    footer = (
        f"Medians; lines span the lowest to the highest run. {setup['cores']} cores, shared with MongoDB "
        f"{setup['mongodb']} and Kafka {setup['kafka']}. The bare cursor writes nothing."
    )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}" '
            'font-family="sans-serif" font-size="13" fill="#222">',
            f'<rect width="{width}" height="{height}" fill="#fff"/>',
            _text(16, 24, "Speed: longer is better", 'fill="#666"'),
            _text(16 + _COLUMN, 24, "Cost: shorter is better", 'fill="#666"'),
            *shapes,
            _text(16, height - 12, footer, 'fill="#666" font-size="11"'),
            "</svg>\n",
        ]
    )


def _panel(results: Results, scenario: str, figure: str, title: str, left: int, top: int) -> Iterator[str]:
    shown = [who for who in _CONTESTANTS if who not in ("cursor", "loop") or figure == "rate"]
    bars = {who: values for who in shown if (values := results.values(scenario, who, figure))}
    yield _text(left, top, title if bars else f"{title}: not measured", 'font-weight="bold"')
    scale = _BAR / (max(map(max, bars.values()), default=0) or 1)
    for row, (who, values) in enumerate(bars.items()):
        (label, colour), x, y = _CONTESTANTS[who], left + _LABEL, top + 12 + row * _ROW
        yield _text(x - 8, y + 13, label, 'text-anchor="end"')
        yield f'<rect x="{x}" y="{y}" width="{median(values) * scale:.1f}" height="18" fill="{colour}"/>'
        yield f'<path d="M{x + min(values) * scale:.1f} {y + 9}H{x + max(values) * scale:.1f}" stroke="#222"/>'
        yield _text(x + max(values) * scale + 6, y + 13, number(median(values)))


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--out", type=Path, help="default: the results' name with .svg")
    options = parser.parse_args()
    out = options.out or options.results.with_suffix(".svg")
    if not out.parent.is_dir():
        parser.error(f"--out: there is no folder {out.parent}")
    out.write_text(draw(Results.read(options.results)), encoding="utf-8")
    print(out)


if __name__ == "__main__":
    try:
        main()
    except Fault as fault:
        sys.exit(str(fault))
