"""Charts, drawn by leather as inline SVG. The stylesheet colours them, so they follow light, dark and print.

leather has no marks for uncertainty: two of its shapes are extended here, with whiskers and with a band.
"""

import datetime
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import leather  # type: ignore[import-untyped]
from markupsafe import Markup

from webcensus.estimate.rows import Share
from webcensus.present.figures import is_exact
from webcensus.present.plain_text import printable

_WIDTH = 400  # about a phone's, so that one drawing serves there and in two columns
_SLOT = 12  # the height of a bar; a row's label takes two
_COLOURS = ["var(--accent)", "var(--second)", "var(--third)", "var(--fourth)", "var(--muted)"]
_DASHES = ["none", "6 2", "2 2", "8 2 2 2", "1 3"]  # lines differ in a grey print too
_DATE_TICKS = 3


class Chart(NamedTuple):
    title: str
    svg: Markup


class Bar(NamedTuple):
    figure: Share
    text: str
    alone: bool = False
    """Draw the bounds and no bar."""


def bars(
    title: str, rows: Sequence[tuple[str, Sequence[Bar]]], *, shares: bool, series: Sequence[str] = ("",)
) -> Chart:
    """Under each row's label a bar for each series, with a whisker for its bounds."""
    slots = [f"{at} {place}" for at in range(len(rows)) for place in range(-2, len(series))]
    chart = leather.Chart()
    chart.add_x_scale(0, _top([bar for _, row in rows for bar in row], shares))
    chart.add_x_axis(tick_formatter=_ticks(shares))
    chart.set_y_scale(leather.Ordinal(slots[::-1]))
    chart.add_y_axis(ticks=slots[:1], tick_formatter=lambda *_: "")
    for place, name in enumerate(series):
        data = [
            (0 if row[place].alone else row[place].figure["estimate"], f"{at} {place}", row[place], label)
            for at, (label, row) in enumerate(rows)
        ]
        chart.add_series(leather.Series(data, name=name), _WhiskeredBars(place))
    room = 7 * max(len(bar.text) for _, row in rows for bar in row)
    return _draw(title, chart, "bars", _WIDTH - room + 24, _SLOT * len(slots) + 60 + 18 * (len(series) > 1))


def lines(
    title: str,
    dates: Sequence[str],
    series: Mapping[str, Sequence[Bar]],
    *,
    shares: bool,
    breaks: Sequence[str] = (),
) -> Chart:
    """A line in a band for each series. A dashed rule marks each of the dates in `breaks`."""
    days = [datetime.date.fromisoformat(date).toordinal() for date in dates]
    # In hundredths of the width, so that the axis ends at the surveys and not at round dates.
    xs = [4 + 92 * (day - days[0]) / (days[-1] - days[0] or 1) for day in days]
    marked = {xs[0]: dates[0]}
    for x, date in zip(xs, dates, strict=True):
        if min(x - max(marked), xs[-1] - x) > 80 / _DATE_TICKS or x == xs[-1]:
            marked[x] = date
    chart = leather.Chart()
    chart.add_x_scale(0, 100)
    chart.add_x_axis(ticks=list(marked), tick_formatter=lambda x, *_: marked[x])
    chart.add_y_scale(0, _top([point for points in series.values() for point in points], shares))
    chart.add_y_axis(tick_formatter=_ticks(shares))
    rules = [x for x, date in zip(xs, dates, strict=True) if date in breaks]
    for place, (name, points) in enumerate(series.items()):
        data = [(x, point.figure["high"], point) for x, point in zip(xs, points, strict=True)]
        shape = _BandedLine(place, [] if place else rules)
        chart.add_series(leather.Series(data, name=_clipped(name, 16)), shape)
    return _draw(title, chart, "lines", _WIDTH + 10, 300)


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
        self._colour, self._rules = _COLOURS[place], rules

    def to_svg(self, width: float, height: float, xs: Any, ys: Any, series: Any, palette: Any) -> Element:
        group, points = Element("g"), [(datum.x, datum.row[2]) for datum in series.data()]
        edge = [(x, it.figure["high"]) for x, it in points] + [
            (x, it.figure["low"]) for x, it in points[::-1]
        ]
        corners = " ".join(f"{xs.project(x, 0, width)},{ys.project(y, height, 0)}" for x, y in edge)
        _add(group, "polygon", "band", points=corners, fill=self._colour, stroke=self._colour)
        for x in self._rules:
            _add(group, "path", "break", d=f"M{xs.project(x, 0, width)} 0V{height}")
        if not all(it.alone for _, it in points):
            estimates = leather.Series([(x, None if it.alone else it.figure["estimate"]) for x, it in points])
            for draw in (super().to_svg, leather.Dots(self._colour).to_svg):
                group.append(draw(width, height, xs, ys, estimates, palette))
        return group


def _draw(title: str, chart: Any, kind: str, width: int, height: int) -> Chart:
    group = chart.to_svg_group(width, height)
    group.remove(group[0])  # the background
    for element in group.iter():
        element.attrib = {
            name: re.sub(r"(\.\d)\d+", r"\1", value)
            for name, value in element.items()
            if not name.startswith("font-")
        }
    # The view leaves out the margin that leather puts around a chart.
    svg = Element("svg", {"class": kind, "viewBox": f"16 4 {_WIDTH} {height - 18}"})
    svg.append(group)
    return Chart(title, Markup(tostring(svg, encoding="unicode")))


def _add(group: Element, tag: str, kind: str, **attributes: object) -> Element:
    return SubElement(group, tag, {"class": kind} | {name: str(it) for name, it in attributes.items()})


def _top(drawn: Sequence[Bar], shares: bool) -> float:
    return max(0.01 if shares else 4, *(max(it.figure["high"], it.figure["estimate"]) for it in drawn))


def _ticks(shares: bool) -> Callable[..., str]:
    def label(tick: float, *_: int) -> str:
        value = float(tick)
        unit, size = (
            ("%", 0.01) if shares else ("M", 1e6) if value >= 1e6 else ("k", 1e3) if value >= 1e3 else ("", 1)
        )
        return f"{value / size:g}{unit}"

    return label


def _clipped(label: str, most: int) -> str:
    text = printable(label)
    return text if len(text) <= most else text[: most - 1] + "…"
