"""From a view's record to HTML."""

import contextlib
import dataclasses
import datetime
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from webcensus.outcomes import Outcome
from webcensus.present import table
from webcensus.present.plain_text import printable
from webcensus.web.endpoint import Need
from webcensus.web.explorer import Context
from webcensus.web.hosts import PAGE
from webcensus.web.links import Links
from webcensus.web.refusal import Refusal

_CHANGES = 8
_HEADINGS = {"os": "Operating system", "ip": "Address"}


def render(template: str, context: Context, path: str, query: Any, record: object) -> str:
    """`query` is None on the page of a request that could not be read."""
    settings, month = context.explorer.settings, None
    given = dataclasses.asdict(query) if query else {}
    with contextlib.suppress(Refusal):
        month = context.shelf.month(given.get("survey"))
    return (
        _templates()
        .get_template(template)
        .render(
            it=record,
            given=given,
            asked=_asked(query, path) if query else {},
            path=path,
            month=month,
            months=context.shelf.months,
            links=Links(month.id if month else None, given.get("domain"), settings.names_sites),
            on={need.name.lower(): need.is_met(settings) for need in Need},
            added=None if settings.public else str(settings.added),
        )
    )


def _asked(query: Any, path: str) -> dict[str, object]:
    """The parameters that are not at their defaults, and not in the path."""
    values = ((field, getattr(query, field.name)) for field in dataclasses.fields(query))
    return {
        field.name: value
        for field, value in values
        if value != field.default and not (field.default is dataclasses.MISSING and path.count("/") > 1)
    }


def _largest(changes: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """News first."""
    return sorted(changes, key=lambda row: (not row.get("news", True), -abs(row["change"])))[:_CHANGES]


def _as_text(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _meaning(outcome: str) -> str:
    return next((each.meaning.replace("`", "") for each in Outcome if each == outcome), outcome)


def _signed(value: float, decimals: int = 0) -> str:
    return f"{value:+,.{decimals}f}".replace("-", "−") if round(value, decimals) else f"{0:.{decimals}f}"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("webcensus.web"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        day=lambda date: "{0.day} {0:%B %Y}".format(datetime.date.fromisoformat(date)),
        heading=lambda column: _HEADINGS.get(column, column.capitalize()),
        meaning=_meaning,
        number=table.number,
        signed=_signed,
    )
    # A stranger's URL may be `javascript:`.
    templates.tests["web_url"] = lambda url: bool(url) and url.startswith(("http://", "https://"))
    templates.globals.update(cells=table, largest=_largest, PAGE=PAGE)
    return templates
