"""Charts, drawn by Vega as inline SVG. Colours are the stylesheet's, so they follow light, dark and print.

The specifications are Vega's own: starting the Vega-Lite compiler would double the cost of a small report.
Strangers' text enters them only as data, never in an expression.
"""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import vl_convert
from markupsafe import Markup

from webcensus.report.plain_text import printable
from webcensus.report.rows import Share

_WIDTH = 400  # about a phone's, so that one drawing serves there and in two columns
_INK, _MUTED, _RULE = "var(--ink)", "var(--muted)", "var(--rule)"
_COLOURS = ["var(--accent)", "var(--second)", "var(--third)", "var(--fourth)", "var(--muted)"]
_DASHES = [[1, 0], [6, 2], [2, 2], [8, 2, 2, 2], [1, 3]]  # lines differ in a grey print too
_CONFIG = {
    "axis": {"domain": False, "ticks": False, "gridColor": _RULE, "labelColor": _MUTED, "labelFontSize": 12},
    "legend": {"labelColor": _INK, "labelFontSize": 12, "columnPadding": 16, "rowPadding": 3},
    "text": {"fontSize": 13, "fill": _INK},
}

Spec = dict[str, Any]


class Chart(NamedTuple):
    title: str
    svg: Markup


class Bar(NamedTuple):
    figure: Share
    text: str
    alone: bool = False
    """Draw the bounds and no bar."""


def bars(
    title: str, rows: Sequence[tuple[str, Sequence[Bar]]], *, ticks: str, series: Sequence[str] = ()
) -> Chart:
    """Under each row's label a bar for each series, with a whisker for its bounds."""
    step = 23 + 14 * max(1, len(series))
    labels = [{"text": _clipped(label, 52), "y": at * step + 13} for at, (label, _) in enumerate(rows)]
    values = [
        {**bar.figure, "bar": 0 if bar.alone else bar.figure["estimate"], "text": bar.text}
        | {"y": at * step + 24 + 14 * place, "colour": _COLOURS[place]}
        for at, (_, row) in enumerate(rows)
        for place, bar in enumerate(row)
    ]
    figures = [bar.figure for _, row in rows for bar in row]
    low, high = min([0, *(it["low"] for it in figures)]), max([0, *(it["high"] for it in figures)])
    y = _field("y")
    ends = {"x": _field("low", "x"), "x2": _field("high", "x")}
    cap = {"y": y | {"offset": -3.5}, "y2": y | {"offset": 3.5}, "stroke": _INK}
    uncertain = [{"type": "filter", "expr": "datum.high - datum.low > 1e-9"}]
    spec = {
        "data": [
            {"name": "labels", "values": labels},
            {"name": "bars", "values": values},
            {"name": "whiskers", "source": "bars", "transform": uncertain},
        ],
        "scales": [{"name": "x", "domain": [low, high if high > low else 1], "range": "width"}],
        "axes": [_axis("x", "bottom", ticks, tickCount=4, labelFlush=True, grid=True)],
        "marks": [
            _mark(
                "rect",
                "bars",
                x={"scale": "x", "value": 0},
                x2=_field("bar", "x"),
                yc=y,
                height=11,
                fill=_field("colour"),
                fillOpacity=0.8,
            ),
            _mark("rule", "whiskers", **ends, y=y, stroke=_INK, strokeWidth=1.2),
            *(_mark("rule", "whiskers", x=end, **cap) for end in ends.values()),
            _mark("text", "labels", y=y, text=_field("text")),
            _mark(
                "text",
                "bars",
                x={"signal": "scale('x', max(0, datum.high)) + 6"},
                y=y | {"offset": 4},
                text=_field("text"),
                fontSize=12,
                fill=_MUTED,
            ),
        ],
    }
    room = 10 + 7 * max((len(bar.text) for _, row in rows for bar in row), default=0)
    return _draw(title, spec, step * len(rows), series, left=1, right=room)


def lines(
    title: str,
    dates: Sequence[str],
    series: Mapping[str, Sequence[Bar]],
    *,
    ticks: str,
    breaks: Sequence[str] = (),
) -> Chart:
    """A line in a band for each series. A dashed rule marks each of the dates in `breaks`."""
    days = [datetime.date.fromisoformat(date).toordinal() for date in dates]
    x, data, marks = _field("day", "x"), list[Spec](), list[Spec]()
    for place, points in enumerate(series.values()):
        name, colour = f"series{place}", _COLOURS[place]
        values = [
            {**it.figure, "day": day, "told": not it.alone} for day, it in zip(days, points, strict=True)
        ]
        data.append({"name": name, "values": values})
        band, at = {"x": x, "y": _field("low", "y"), "y2": _field("high", "y")}, _field("estimate", "y")
        marks += [
            _mark("area", name, **band, fill=colour, fillOpacity=0.16),
            _mark("rule", name, **band, stroke=colour, strokeOpacity=0.6),
            _mark("line", name, x=x, y=at, defined=_field("told"), stroke=colour, strokeDash=_DASHES[place]),
            _mark("symbol", name, x=x, y=at, fill=colour, size={"signal": "datum.told ? 28 : 0"}),
        ]
    flagged = [{"day": day} for day, date in zip(days, dates, strict=True) if date in breaks]
    marks.append(_mark("rule", "breaks", x=x, y=0, y2={"signal": "height"}, stroke=_MUTED, strokeDash=[3, 3]))
    top = max((it.figure["high"] for points in series.values() for it in points), default=0)
    spec = {
        "data": [*data, {"name": "breaks", "values": flagged}],
        "scales": [
            {"name": "x", "domain": [days[0], days[-1]], "range": "width", "zero": False, "padding": 8},
            {"name": "y", "domain": [0, top or 1], "range": "height", "nice": True},
            {"name": "date", "type": "ordinal", "domain": days, "range": list(dates)},
        ],
        "axes": [
            _axis("y", "left", ticks, tickCount=4, grid=True),
            _axis("x", "bottom", "d", values=days[:: -(-len(days) // 3)] if len(days) > 3 else days)
            | {"encode": {"labels": {"update": {"text": _field("value", "date")}}}},
        ],
        "marks": marks,
    }
    return _draw(title, spec, 200, list(series), left=44, right=30)


def _draw(title: str, spec: Spec, height: int, series: Sequence[str], *, left: int, right: int) -> Chart:
    top = 6
    if series:
        top = 12 + 16 * -(-len(series) // 3)
        names = [_clipped(name, 16) for name in series]
        places = list(range(len(series)))
        spec["scales"] += [
            {"name": "colour", "type": "ordinal", "domain": places, "range": _COLOURS},
            {"name": "name", "type": "ordinal", "domain": places, "range": names},
        ]
        spec["legends"] = [
            {"fill": "colour", "orient": "none", "legendX": 1 - left, "legendY": 2 - top, "columns": 3}
            | {"direction": "horizontal", "symbolType": "square", "symbolStrokeWidth": 0}
            | {"encode": {"labels": {"update": {"text": _field("value", "name")}}}}
        ]
    frame = {
        "width": _WIDTH - left - right,
        "height": height,
        "padding": {"left": left, "right": right, "top": top, "bottom": 22},
        "autosize": "none",
        "config": _CONFIG | {"aria": False},
    }
    return Chart(title, Markup(vl_convert.vega_to_svg(spec | frame, allowed_base_urls=[])))


def _axis(scale: str, orient: str, ticks: str, **more: object) -> Spec:
    whole = {} if "%" in ticks else {"tickMinStep": 1}
    return {"scale": scale, "orient": orient, "format": ticks, "labelPadding": 6, **whole, **more}


def _mark(kind: str, source: str, **channels: object) -> Spec:
    encoding = {name: it if isinstance(it, dict) else {"value": it} for name, it in channels.items()}
    return {"type": kind, "from": {"data": source}, "encode": {"update": encoding}}


def _field(name: str, scale: str | None = None) -> Spec:
    return {"field": name, "scale": scale} if scale else {"field": name}


def _clipped(label: str, most: int) -> str:
    text = printable(label)
    return text if len(text) <= most else text[: most - 1] + "…"
