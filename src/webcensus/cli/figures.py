"""The commands that read a survey."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from typer import Argument, Option

import webcensus
from webcensus.cli.options import MemoryOption
from webcensus.cli.status import busy, tell
from webcensus.cli.survey import Column, SheetOption
from webcensus.estimate.measures import Measure
from webcensus.present.figures import bounds, number, percent, share_bounds
from webcensus.present.terminal.rows import Format, print_rows
from webcensus.present.terminal.sheet import Sheet
from webcensus.present.terminal.summary import print_summary

if TYPE_CHECKING:
    import pyarrow as pa


# The commands that read a survey.

SurveyFolder = Annotated[Path, Argument(metavar="DIR", help="A survey's folder.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="EXPR", help="Only the names that meet this condition in SQL; repeatable."),
]


def summary(
    folder: SurveyFolder,
    domain: Annotated[str | None, Option(metavar="SUFFIX", help="Only the names under this suffix.")] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Break the figures down by a column of hosts; repeatable."),
    ] = None,
    where: Where = None,
    as_json: AsJson = False,
    memory: MemoryOption = None,
) -> None:
    """Print a survey's figures, with bounds."""
    with busy("Counting"):
        figures = webcensus.open_survey(folder, memory=memory).summary(domain, by=by or (), where=where or ())
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        print_summary(figures, Console(), by=by or ())


def query(
    folder: SurveyFolder,
    sql: Annotated[
        str, Argument(metavar="SQL", help="One SELECT, in DuckDB's dialect. SHOW TABLES lists the views.")
    ],
    format: Annotated[Format, Option(help="JSON is an array of objects.")] = Format.TABLE,
    memory: MemoryOption = None,
) -> None:
    """Run read-only SQL over a survey. The view hosts has a row for every name."""
    with webcensus.open_survey(folder, memory=memory).query_batches(sql) as batches:
        print_rows(batches, format, sys.stdout)


# The command `estimate`.


def estimate(
    folder: SurveyFolder,
    by: Annotated[
        list[str] | None,
        Option(metavar="EXPR", help="A column or an SQL expression. Repeat it to cross them."),
    ] = None,
    where: Where = None,
    join: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table keyed by name or domain, whose columns can then be used."),
    ] = None,
    column: Column = None,
    sheet: SheetOption = None,
    count: Annotated[
        Measure, Option(help="Registrations are the registered domains, with a site or not.")
    ] = Measure.SITES,
    format: Annotated[Format, Option(help="JSON is an array of objects.")] = Format.TABLE,
    memory: MemoryOption = None,
) -> None:
    """Print any table of a survey, with bounds."""
    with busy("Counting"):
        table = webcensus.open_survey(folder, memory=memory).estimate(
            by or (), where=where or (), join=join, count=count, column=column, sheet=sheet
        )
    if about := {key.decode(): it.decode() for key, it in (table.schema.metadata or {}).items()}:
        matched, keys = (number(int(about[it])) for it in ("join_matched", "join_keys"))
        tell(
            "joined",
            f"{matched} of the {keys} keys of {join} matched. Its columns are {about['join_columns']}",
        )
    if format is Format.TABLE:
        _print(table, len(by or ()), count.replace("_", " ").capitalize())
    else:
        print_rows(table.to_reader(), format, sys.stdout)


def _print(table: "pa.Table", keys: int, counted: str) -> None:
    sheet, titles, lines = Sheet(Console()), table.column_names[:keys], []
    for row in table.to_pylist():
        texts = ("(no value)" if (it := row[title]) is None else str(it) for title in titles)
        ends = {end: row[f"share_{end}"] for end in ("low", "high")}
        shares = ["", ""] if row["share"] is None else [percent(row["share"]), share_bounds(ends).short]
        lines.append(
            [
                " / ".join(texts) or "all",
                number(row["estimate"]),
                bounds(row).short,
                *shares,
                number(row["seen"]),
            ]
        )
    sheet.table([" / ".join(titles), counted, "Bounds", "Share", "Bounds", "Seen"], lines)
    if keys > 1 or not lines:
        sheet.gap()
        sheet.say(
            f"Shares are within each {' and '.join(titles[:-1])}." if lines else "There is nothing to count."
        )


# The command `compare`.


def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="The earlier survey's folder.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The later survey's folder.")],
    domain: Annotated[str | None, Option(metavar="SUFFIX", help="Only the names under this suffix.")] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Show the changes by a fact or a kept column; repeatable."),
    ] = None,
    where: Where = None,
    as_json: AsJson = False,
    memory: MemoryOption = None,
) -> None:
    """Print what changed between two surveys, with intervals."""
    from webcensus.present.terminal.comparison import print_comparison

    with busy("Comparing"):
        found = webcensus.compare(old, new, domain=domain, by=by or (), where=where or (), memory=memory)
    if as_json:
        for warning in found["warnings"]:
            logging.getLogger("webcensus").warning(warning)
        print(json.dumps(found, indent=2))
    else:
        print_comparison(found, Console(), by=by or ())
