"""Charts, drawn by leather as inline SVG. The stylesheet colours them, so they follow light, dark and print.

leather has no marks for uncertainty: two of its shapes are extended here, with whiskers and with a band.
"""

import datetime
import re
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import leather  # type: ignore[import-untyped]
from markupsafe import Markup

from webcensus.present.blocks import BarChart, LineChart, Mark
from webcensus.present.figures import is_exact
from webcensus.present.plain_text import printable
from webcensus.present.ranges import Range

_WIDTH = 400  # about a phone's, so that one drawing serves there and in two columns
_SLOT = 12  # the height of a bar; a row's label takes two
_COLOURS = ["var(--accent)", "var(--second)", "var(--third)", "var(--fourth)", "var(--muted)"]
_DASHES = ["none", "6 2", "2 2", "8 2 2 2", "1 3"]  # lines differ in a grey print too
_DATE_TICKS = 3


def svg(chart: BarChart | LineChart) -> Markup:
    return _bars(chart) if isinstance(chart, BarChart) else _lines(chart)


def _as_shown(marks: Sequence[Mark], shown: Range) -> list[Mark]:
    return [mark._replace(figure=shown.of(mark.figure)) for mark in marks]


def _bars(chart: BarChart) -> Markup:
    """Under each row's label a bar for each series, with a whisker for its bounds."""
    rows = [(label, _as_shown(bars, chart.range)) for label, bars in chart.rows]
    marks = _as_shown(chart.marks, chart.range)
    slots = [f"{row} {place}" for row in range(len(chart.rows)) for place in range(-2, len(chart.series))]
    drawing = leather.Chart()
    drawing.add_x_scale(0, _top(marks, chart.of_shares))
    drawing.add_x_axis(tick_formatter=_share_tick if chart.of_shares else _count_tick)
    drawing.set_y_scale(leather.Ordinal(slots[::-1]))
    drawing.add_y_axis(ticks=slots[:1], tick_formatter=lambda *_: "")
    for place, name in enumerate(chart.series):
        data = [
            (0 if bars[place].alone else bars[place].figure["estimate"], f"{row} {place}", bars[place], label)
            for row, (label, bars) in enumerate(rows)
        ]
        drawing.add_series(leather.Series(data, name=name), _WhiskeredBars(place))
    widest_text = 7 * max(len(mark.text) for mark in marks)
    legend = 18 if len(chart.series) > 1 else 0
    return _draw(drawing, "bars", _WIDTH - widest_text + 24, _SLOT * len(slots) + 60 + legend)


def _lines(chart: LineChart) -> Markup:
    """A line in a band for each series. A dashed rule marks each break."""
    series = {name: _as_shown(marks, chart.range) for name, marks in chart.series.items()}
    days = [datetime.date.fromisoformat(date).toordinal() for date in chart.dates]
    # In hundredths of the width, so that the axis ends at the surveys and not at round dates.
    xs = [4 + 92 * (day - days[0]) / (days[-1] - days[0] or 1) for day in days]
    ticks = {xs[0]: chart.dates[0]}
    for x, date in zip(xs, chart.dates, strict=True):
        if min(x - max(ticks), xs[-1] - x) > 80 / _DATE_TICKS or x == xs[-1]:
            ticks[x] = date
    drawing = leather.Chart()
    drawing.add_x_scale(0, 100)
    drawing.add_x_axis(ticks=list(ticks), tick_formatter=lambda x, *_: ticks[x])
    drawing.add_y_scale(0, _top(_as_shown(chart.marks, chart.range), chart.of_shares))
    drawing.add_y_axis(tick_formatter=_share_tick if chart.of_shares else _count_tick)
    rules = [x for x, date in zip(xs, chart.dates, strict=True) if date in chart.breaks]
    for place, (name, marks) in enumerate(series.items()):
        data = [(x, mark.figure["high"], mark) for x, mark in zip(xs, marks, strict=True)]
        drawing.add_series(
            leather.Series(data, name=_clipped(name, 20)), _BandedLine(place, [] if place else rules)
        )
    return _draw(drawing, "lines", _WIDTH + 10, 300)


class _WhiskeredBars(leather.Bars):  # type: ignore[misc]
    def __init__(self, place: int) -> None:
        super().__init__(_COLOURS[place])
        self._labelled = place == 0

    def to_svg(self, width: float, height: float, xs: Any, ys: Any, series: Any, palette: Any) -> Element:
        group: Element = super().to_svg(width, height, xs, ys, series, palette)
        for _, slot, bar, label in (datum.row for datum in series.data()):
            y = ys.project(slot, height, 0)
            low, high = (xs.project(bar.figure[end], 0, width) for end in ("low", "high"))
            if not is_exact(bar.figure):
                _add(group, "path", "whisker", d=f"M{low} {y - 3}v6m0 -3H{high}m0 -3v6")
            _add(group, "text", "figure", x=high + 6, y=y + 4).text = bar.text
            if self._labelled:
                _add(group, "text", "label", x=0, y=y - 10).text = _clipped(label, 50)
        return group


class _BandedLine(leather.Line):  # type: ignore[misc]
    def __init__(self, place: int, rules: Sequence[float]) -> None:
        super().__init__(_COLOURS[place], stroke_dasharray=_DASHES[place])
        self._colour = _COLOURS[place]
        self._rules = rules

    def to_svg(self, width: float, height: float, xs: Any, ys: Any, series: Any, palette: Any) -> Element:
        group = Element("g")
        for x in self._rules:
            _add(group, "path", "break", d=f"M{xs.project(x, 0, width)} 0V{height}")
        for points in _stretches([(x, mark) for x, _, mark in (datum.row for datum in series.data())]):
            edge = [(x, mark.figure["high"]) for x, mark in points]
            edge += [(x, mark.figure["low"]) for x, mark in reversed(points)]
            corners = " ".join(f"{xs.project(x, 0, width)},{ys.project(y, height, 0)}" for x, y in edge)
            _add(group, "polygon", "band", points=corners, fill=self._colour, stroke=self._colour)
            if not all(mark.alone for _, mark in points):
                estimates = leather.Series(
                    [(x, None if mark.alone else mark.figure["estimate"]) for x, mark in points]
                )
                for draw in (super().to_svg, leather.Dots(self._colour).to_svg):
                    group.append(draw(width, height, xs, ys, estimates, palette))
        return group


def _stretches(points: Sequence[tuple[float, Mark]]) -> list[list[tuple[float, Mark]]]:
    """The parts of a line between its breaks."""
    stretches: list[list[tuple[float, Mark]]] = []
    for x, mark in points:
        if mark.starts_anew or not stretches:
            stretches.append([])
        stretches[-1].append((x, mark))
    return stretches


def _draw(drawing: Any, kind: str, width: int, height: int) -> Markup:
    group = drawing.to_svg_group(width, height)
    group.remove(group[0])  # the background
    for element in group.iter():
        element.attrib = {
            name: re.sub(r"(\.\d)\d+", r"\1", value)
            for name, value in element.items()
            if not name.startswith("font-")
        }
    # The view leaves out the margin that leather puts around a chart.
    root = Element("svg", {"class": kind, "viewBox": f"16 4 {_WIDTH} {height - 18}"})
    root.append(group)
    return Markup(tostring(root, encoding="unicode"))


def _add(group: Element, tag: str, kind: str, **attributes: object) -> Element:
    return SubElement(group, tag, {"class": kind} | {name: str(value) for name, value in attributes.items()})


def _top(marks: Sequence[Mark], of_shares: bool) -> float:
    return max(
        0.01 if of_shares else 4, *(mark.figure[end] for mark in marks for end in ("estimate", "high"))
    )


def _share_tick(tick: float, *_: int) -> str:
    return f"{100 * float(tick):g}%"


def _count_tick(tick: float, *_: int) -> str:
    for unit, size in (("M", 1e6), ("k", 1e3)):
        if tick >= size:
            return f"{float(tick) / size:g}{unit}"
    return f"{float(tick):g}"


def _clipped(label: str, most: int) -> str:
    text = printable(label)
    return text if len(text) <= most else text[: most - 1] + "…"
