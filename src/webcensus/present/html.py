"""The template environment that the report and the explorer share."""

import datetime

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from webcensus.names.clean import readable
from webcensus.present import figures, table
from webcensus.present.headings import heading, label
from webcensus.present.plain_text import printable
from webcensus.present.tables import counts


def environment(package: str, **names: object) -> Environment:
    """It finds the templates of `package` and table.html. They can all use `names`."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("webcensus.present")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        day=lambda date: "{0.day} {0:%B %Y}".format(datetime.date.fromisoformat(date)),
        heading=heading,
        label=lambda key, column: label(column, key),
        readable=readable,
        number=figures.number,
        percent=figures.percent,
        signed=lambda value: _typeset(figures.signed(value)),
        typeset=_typeset,
    )
    templates.globals.update(names, cells=table, counts=counts)
    return templates


def _typeset(figure: str) -> str:
    return figure.replace("-", "−")


def _as_text(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
