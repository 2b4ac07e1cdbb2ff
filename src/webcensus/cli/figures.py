"""The commands that read a survey."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from typer import Argument, Option

import webcensus
from webcensus.cli.options import AsJson, SurveyFolder, with_options
from webcensus.cli.status import busy, tell
from webcensus.estimate.measures import Measure
from webcensus.options import commands
from webcensus.present.figures import bounds, number, percent, share_bounds
from webcensus.present.terminal.rows import Format, print_rows
from webcensus.present.terminal.sheet import Sheet
from webcensus.present.terminal.summary import print_summary

if TYPE_CHECKING:
    import pyarrow as pa


# The commands that read a survey.


RowFormat = Annotated[Format, Option(help="JSON is an array of objects.")]


@with_options(commands.SummaryKeywords)
def summary(folder: SurveyFolder, as_json: AsJson = False, **options: Any) -> None:
    """Print a survey's figures, with bounds."""
    with busy("Counting"):
        figures = webcensus.open_survey(folder, memory=options.pop("memory", None)).summary(**options)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        print_summary(figures, Console(), by=options.get("by", ()))


@with_options(commands.MemoryKeywords)
def query(
    folder: SurveyFolder,
    sql: Annotated[
        str, Argument(metavar="SQL", help="One SELECT, in DuckDB's dialect. SHOW TABLES lists the views.")
    ],
    format: RowFormat = Format.TABLE,
    **options: Any,
) -> None:
    """Run read-only SQL over a survey. The view hosts has a row for every name."""
    with webcensus.open_survey(folder, **options).query_batches(sql) as batches:
        print_rows(batches, format, sys.stdout)


@with_options(commands.EstimateKeywords)
def estimate(
    folder: SurveyFolder,
    count: Annotated[
        Measure, Option(help="Registrations are the registered domains, with a site or not.")
    ] = Measure.SITES,
    format: RowFormat = Format.TABLE,
    **options: Any,
) -> None:
    """Print any table of a survey, with bounds."""
    with busy("Counting"):
        table = webcensus.open_survey(folder, memory=options.pop("memory", None)).estimate(
            count=count, **options
        )
    if about := {key.decode(): value.decode() for key, value in (table.schema.metadata or {}).items()}:
        matched, keys = number(int(about["join_matched"])), number(int(about["join_keys"]))
        tell(
            "joined",
            f"{matched} of the {keys} keys of {options['join']} matched. Its columns are {about['join_columns']}",
        )
    if format is Format.TABLE:
        _print(table, len(options.get("by", ())), count.replace("_", " ").capitalize())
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


@with_options(commands.SummaryKeywords)
def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="The earlier survey's folder.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The later survey's folder.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Print what changed between two surveys, with intervals."""
    from webcensus.present.terminal.comparison import print_comparison

    with busy("Comparing"):
        found = webcensus.compare(old, new, **options)
    if as_json:
        for warning in found["warnings"]:
            logging.getLogger("webcensus").warning(warning)
        print(json.dumps(found, indent=2))
    else:
        print_comparison(found, Console(), by=options.get("by", ()))
