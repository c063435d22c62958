"""Line charts over one time axis, as a small SVG file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

_WIDTH, _LEFT, _RIGHT, _PANEL, _ABOVE, _BELOW = 720, 48, 700, 140, 40, 44


@dataclass
class Line:
    name: str
    colour: str
    points: list[tuple[float, float]] = field(default_factory=list)


@dataclass
class Panel:
    title: str
    lines: list[Line]


def draw(panels: list[Panel], band: str, start: float, end: float) -> str:
    """The seconds from `start` to `end` are shaded, and labelled `band`."""
    last = max(at for panel in panels for line in panel.lines for at, _ in line.points)
    scale, bottom = (_RIGHT - _LEFT) / last, len(panels) * (_ABOVE + _PANEL)
    shapes = [f'<rect width="{_WIDTH}" height="{bottom + _BELOW}" fill="#fff"/>']
    for number, panel in enumerate(panels):
        left, top = _LEFT + start * scale, _ABOVE + number * (_ABOVE + _PANEL)
        shapes.append(
            f'<rect x="{left:.0f}" y="{top}" width="{(end - start) * scale:.0f}" height="{_PANEL}" fill="#eee"/>'
        )
        shapes += [*_panel(panel, top, scale), _text(left + 6, top + 16, band, "start")]
    shapes += [_text(_LEFT + at * scale, bottom + 18, at, "middle") for at in range(0, int(last) + 1, _step(last, 10))]
    shapes.append(_text(_WIDTH / 2, bottom + 36, "Seconds", "middle"))
    size = f'width="{_WIDTH}" viewBox="0 0 {_WIDTH} {bottom + _BELOW}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _panel(panel: Panel, top: int, scale: float) -> Iterator[str]:
    highest = max(1, *(value for line in panel.lines for _, value in line.points))
    step = _step(highest, 5)
    ceiling = math.ceil(highest / step) * step

    def y(value: float) -> float:
        return top + _PANEL * (1 - value / ceiling)

    yield _text(_LEFT, top - 10, panel.title, "start")
    for value in range(0, ceiling + 1, step):
        yield f'<path d="M{_LEFT} {y(value):.0f}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 6, y(value) + 4, value, "end")
    for number, line in enumerate(panel.lines):
        # Earlier lines are wider, so that they show where a later one covers them.
        width = 2 * (len(panel.lines) - number)
        points = " ".join(f"{_LEFT + at * scale:.1f},{y(value):.1f}" for at, value in line.points)
        yield f'<polyline points="{points}" fill="none" stroke="{line.colour}" stroke-width="{width}"/>'
        yield _text(_RIGHT - 130 * number, top - 10, line.name, "end", line.colour)


def _step(highest: float, most_ticks: int) -> int:
    steps: Iterator[int] = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
    return next(step for step in steps if step * most_ticks >= highest)


def _text(x: float, y: float, text: object, anchor: str, colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'
