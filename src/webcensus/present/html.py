"""Blocks as HTML, and the template environment that the report and the explorer share."""

import base64
from collections.abc import Callable, Iterable
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from webcensus.names.clean import readable
from webcensus.present import blocks, charts, figures
from webcensus.present.blocks import Block, Cell, ShownColumn
from webcensus.present.headings import heading, label, labels
from webcensus.present.plain_text import printable

Href = Callable[[Cell], str | None]
"""It gives the URL, if any, of a cell that holds a value of a column."""


def as_html(shown: Iterable[Block], href: Href, csv_rows: int | None = None) -> Markup:
    """Each table has a link to its CSV, which is inside the page and has at most `csv_rows` rows."""
    template = own_templates().get_template("blocks.html")
    return Markup(template.render(blocks=blocks.settled(shown), href=href, csv_rows=csv_rows))


def environment(*packages: str, **names: object) -> Environment:
    """It finds the templates of `packages` and those of this one. They can all use `names`."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "webcensus.present")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        base64=lambda text: base64.b64encode(text.encode()).decode(),
        day=figures.day,
        heading=heading,
        kind=lambda block: type(block).__name__,
        label=lambda key, column: label(column, key),
        labelled=_labelled,
        number=figures.number,
        quantity=figures.quantity,
        readable=readable,
        svg=charts.svg,
        typeset=lambda figure: figure.replace("-", "−"),
    )
    templates.globals.update(names, as_html=as_html, cells=blocks)
    return templates


@cache
def own_templates() -> Environment:
    return environment()


def _labelled(column: ShownColumn) -> ShownColumn:
    """No two of its values get the same label."""
    values = [cell for cell in column.cells if cell.column and not cell.label]
    found = labels(values[0].column, [cell.text for cell in values]) if values else {}
    cells = [cell._replace(label=cell.label or found.get(cell.text, "")) for cell in column.cells]
    return column._replace(cells=cells)


def _as_text(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
