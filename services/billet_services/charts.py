"""Charts as HTML with inline SVG. They need no script, and no inline style: serve `STYLE`.

Horizontal lengths are percentages and text is never scaled, so a chart reads the same at any width.
All text is escaped here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate

Point = tuple[float, float]
Words = Callable[[float], str]

COLOURS = 8
"""How many series can be told apart. Sum any others into one."""
STYLE = """
.chart { margin: 0; min-width: 0; font-size: 0.75rem; }
.chart svg { display: block; overflow: visible; }
.chart svg.cut { overflow: hidden; }
.chart > svg { width: 100%; }
.chart > svg.plot { width: calc(100% - 4.25rem); margin: 0.6rem 0.75rem 1.6rem 3.5rem; }
.chart text { fill: light-dark(#59626f, #9ba5b3); font-variant-numeric: tabular-nums; }
.chart text.name { fill: light-dark(#1b212b, #e2e6ec); font-weight: 600; }
.chart .grid { stroke: light-dark(#e1e4e9, #2a3039); }
.chart .edge { stroke: light-dark(#858e9b, #6b7685); stroke-dasharray: 2 3; }
.chart path { vector-effect: non-scaling-stroke; stroke-linejoin: round; }
.chart .line { fill: none; stroke: currentColor; stroke-width: 1.75; }
.chart .dashed { stroke-dasharray: 5 4; }
.chart .area, .chart .bar { fill: currentColor; }
.chart .area { opacity: 0.85; }
.chart .band { fill: currentColor; opacity: 0.18; }
.chart .slot { fill: transparent; }
.chart .slot:hover { fill: #8883; }
.chart ul { display: flex; flex-wrap: wrap; gap: 0.2rem 1rem; margin: 0 0 0.5rem; padding: 0; }
.chart li { display: flex; align-items: center; gap: 0.4rem; overflow-wrap: anywhere; }
.chart li svg { flex: none; }
.series-0 { color: light-dark(#2565b8, #6ea8f0); }
.series-1 { color: light-dark(#c9650a, #f2a04f); }
.series-2 { color: light-dark(#17835a, #52c596); }
.series-3 { color: light-dark(#a8449b, #e08ad3); }
.series-4 { color: light-dark(#8a7a00, #d6c64f); }
.series-5 { color: light-dark(#0b8399, #5cc8dc); }
.series-6 { color: light-dark(#c23b3b, #f58a85); }
.series-7 { color: light-dark(#6b7482, #9ba5b3); }
"""

_PLOT_HEIGHT = 180
_MOST_SLOTS = 120
_BAR_HEIGHT, _BAR_GAP, _TITLE_HEIGHT = 12, 4, 26
_LONGEST_BAR_PERCENT = 78
"""The rest of the width is for the figure beside it."""


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    """From left to right."""
    colour: int | None = None
    """From 0. By default, its position among the series."""
    is_dashed: bool = False


@dataclass(frozen=True)
class Band:
    """A shaded range between two lines."""

    lower: Sequence[Point]
    upper: Sequence[Point]
    colour: int = 0
    name: str = "Range"


@dataclass(frozen=True)
class Axis:
    """It runs from its first tick to its last, or further if some point lies beyond them."""

    ticks: Sequence[float]
    words: Words
    exact_words: Words | None = None
    """For tooltips, if `words` is too coarse."""
    cuts_off: bool = False
    """For a vertical axis: it ends at its last tick, and whatever lies above is not drawn."""


def round_ticks(largest: float, most: int = 4, unit: float = 1) -> list[float]:
    """From 0 to `largest` or just past it, in steps of 1, 2 or 5 times a power of ten of `unit`."""
    least_step = (largest or unit) / unit / most
    power = 10 ** math.floor(math.log10(least_step))
    step = unit * next(power * times for times in (1, 2, 5, 10) if power * times >= least_step)
    return [step * n for n in range(max(1, math.ceil(largest / step - 1e-9)) + 1)]


def line_chart(
    title: str,
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    bands: Sequence[Band] = (),
    marks: Sequence[tuple[float, str]] = (),
) -> str:
    """Only screen readers get `title`. Each of `marks` is a vertical line, with a label."""
    edges = [edge for band in bands for edge in (band.lower, band.upper)]
    plot = _Plot(x, y, [*(one.points for one in series), *edges])
    shapes = [plot.path([*b.lower, *reversed(b.upper)], f"band series-{b.colour}") for b in bands]
    for one, colour in zip(series, _colours(series), strict=True):
        dashed = " dashed" if one.is_dashed else ""
        shapes.append(plot.path(one.points, f"line {colour}{dashed}"))
    return plot.figure(title, series, shapes, bands=bands, marks=marks)


def stacked_chart(
    title: str, series: Sequence[Series], x: Axis, y: Axis, height: int = _PLOT_HEIGHT
) -> str:
    """Areas on top of each other, the first lowest. Every series has the same x values."""
    floor = [(at, 0.0) for at, _ in series[0].points] if series else []
    edges = list(accumulate((one.points for one in series), _on_top, initial=floor))
    plot = _Plot(x, y, edges)
    shapes = [
        plot.path([*lower, *reversed(upper)], f"area {colour}")
        for lower, upper, colour in zip(edges, edges[1:], _colours(series), strict=False)
    ]
    return plot.figure(title, series, shapes, height=height)


def bar_chart(
    title: str,
    names: Sequence[str],
    groups: Sequence[tuple[str, Sequence[float | None]]],
    words: Words,
) -> str:
    """Groups of horizontal bars. Each group has a title, and a value or None for each name."""
    largest = max((value or 0 for _, values in groups for value in values), default=0) or 1
    shapes, top = [], 0
    for group, values in groups:
        shapes.append(f'<text class="name" x="0" y="{top + 19}">{escape(group)}</text>')
        top += _TITLE_HEIGHT
        for number, (name, value) in enumerate(zip(names, values, strict=True)):
            width = f"{(value or 0) / largest * _LONGEST_BAR_PERCENT:.2f}%"
            figure = "none" if value is None else escape(words(value))
            shapes.append(
                f'<rect class="bar series-{number % COLOURS}" y="{top}" width="{width}" rx="2" '
                f'height="{_BAR_HEIGHT}"><title>{escape(name)}</title></rect>'
                f'<text x="{width}" dx="5" y="{top + _BAR_HEIGHT - 2}">{figure}</text>'
            )
            top += _BAR_HEIGHT + _BAR_GAP
    legend = _legend([Series(name, ()) for name in names])
    return _figure(legend, f'height="{top}"', title, shapes)


class _Plot:
    def __init__(self, x: Axis, y: Axis, lines: Sequence[Sequence[Point]]) -> None:
        self._x, self._y = x, y
        across = [*x.ticks, *(at for line in lines for at, _ in line)]
        up = [*y.ticks, *(value for line in lines for _, value in line if not y.cuts_off)]
        self._left, self._width = min(across), max(across) - min(across) or 1
        self._top, self._height = max(up), max(up) - min(up) or 1

    def _across(self, at: float) -> float:
        return (at - self._left) / self._width * 100

    def _down(self, value: float) -> float:
        return (self._top - value) / self._height * 100

    def path(self, points: Sequence[Point], classes: str) -> str:
        steps = " ".join(f"{self._across(at):.2f},{self._down(value):.2f}" for at, value in points)
        return f'<path class="{classes}" d="M{steps}"/>' if steps else ""

    def figure(
        self,
        title: str,
        series: Sequence[Series],
        shapes: Sequence[str],
        *,
        bands: Sequence[Band] = (),
        marks: Sequence[tuple[float, str]] = (),
        height: int = _PLOT_HEIGHT,
    ) -> str:
        parts = [*self._axes(), *(self._mark(at, name) for at, name in marks)]
        cut = ' class="cut"' if self._y.cuts_off else ""
        parts += [f'<svg{cut} viewBox="0 0 100 100" preserveAspectRatio="none">', *shapes, "</svg>"]
        parts += self._slots(series, bands)
        return _figure(_legend(series, bands), f'class="plot" height="{height}"', title, parts)

    def _axes(self) -> list[str]:
        parts = []
        for tick in self._y.ticks:
            y = f"{self._down(tick):.2f}%"
            parts.append(
                f'<line class="grid" x2="100%" y1="{y}" y2="{y}"/><text x="-6" y="{y}" dy="4" '
                f'text-anchor="end">{escape(self._y.words(tick))}</text>'
            )
        for tick in self._x.ticks:
            parts.append(
                f'<text x="{self._across(tick):.2f}%" y="100%" dy="17" text-anchor="middle">'
                f"{escape(self._x.words(tick))}</text>"
            )
        return parts

    def _mark(self, at: float, name: str) -> str:
        x = f"{self._across(at):.2f}%"
        dx, anchor = (-4, "end") if self._across(at) > 50 else (4, "start")
        return (
            f'<line class="edge" x1="{x}" x2="{x}" y2="100%"/><text x="{x}" y="100%" dy="-5" '
            f'dx="{dx}" text-anchor="{anchor}">{escape(name)}</text>'
        )

    def _slots(self, series: Sequence[Series], bands: Sequence[Band]) -> list[str]:
        """Invisible vertical strips, each with the figures at its position as a tooltip."""
        values = [(one.name, dict(one.points)) for one in series]
        ranges = [(band.name, dict(band.lower), dict(band.upper)) for band in bands]
        places = sorted({at for _, by_place in values for at in by_place})
        places = places[:: math.ceil(len(places) / _MOST_SLOTS) or 1]
        x_words, y_words = (axis.exact_words or axis.words for axis in (self._x, self._y))
        slots = []
        for before, at, after in zip(
            places[:1] + places, places, places[1:] + places[-1:], strict=False
        ):
            left, right = self._across((before + at) / 2), self._across((at + after) / 2)
            lines = [f"{name}: {y_words(of[at])}" for name, of in values if at in of]
            lines += (
                f"{name}: {y_words(lower[at])} to {y_words(upper[at])}"
                for name, lower, upper in ranges
                if at in lower and at in upper
            )
            text = escape("\n".join((x_words(at), *lines)))
            slots.append(
                f'<rect class="slot" x="{left:.2f}%" width="{right - left:.2f}%" height="100%">'
                f"<title>{text}</title></rect>"
            )
        return slots


def _on_top(lower: Sequence[Point], points: Sequence[Point]) -> list[Point]:
    return [(at, base + value) for (at, base), (_, value) in zip(lower, points, strict=True)]


def _colours(series: Sequence[Series]) -> list[str]:
    numbers = (at if one.colour is None else one.colour for at, one in enumerate(series))
    return [f"series-{number % COLOURS}" for number in numbers]


def _legend(series: Sequence[Series], bands: Sequence[Band] = ()) -> str:
    box = '<rect class="{}" width="14" height="10" rx="2"/>'
    dashes = '<path class="line dashed" d="M0,5 14,5"/>'
    keys = [
        (one.name, colour, dashes if one.is_dashed else box.format("bar"))
        for one, colour in zip(series, _colours(series), strict=True)
    ]
    keys += ((band.name, f"series-{band.colour}", box.format("band")) for band in bands)
    items = "".join(
        f'<li><svg class="{colour}" width="14" height="10" aria-hidden="true">{shape}</svg>'
        f"{escape(name)}</li>"
        for name, colour, shape in keys
    )
    return f"<ul>{items}</ul>" if len(keys) > 1 else ""


def _figure(legend: str, attributes: str, title: str, parts: Sequence[str]) -> str:
    return (
        f'<figure class="chart">{legend}<svg {attributes} role="img" '
        f'aria-label="{escape(title)}">{"".join(parts)}</svg></figure>'
    )
