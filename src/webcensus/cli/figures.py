"""The commands that read a survey."""

import json
import logging
import sys
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import webcensus
from webcensus.cli.options import AsJson, SurveyFolder, with_options
from webcensus.cli.status import busy, tell
from webcensus.estimators.measures import Measure
from webcensus.options import commands
from webcensus.present.figures import number
from webcensus.present.plain_text import Format, print_rows
from webcensus.present.terminal import Sheet

RowFormat = Annotated[Format, Option(help="JSON is an array of objects.")]


@with_options(commands.SummaryKeywords)
def summary(folder: SurveyFolder, as_json: AsJson = False, **options: Any) -> None:
    """Print a survey's figures, with bounds."""
    from webcensus.present.sections.summary import summary_blocks

    with busy("Counting"):
        figures = webcensus.open_survey(folder, memory=options.pop("memory", None)).summary(**options)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        Sheet().show(summary_blocks(figures, options.get("by", ())))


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


def _tell_of_joins(notes: Iterable[Mapping[str, Any]]) -> None:
    for note in notes:
        matched = f"{number(note['matched'])} of the {number(note['keys'])} keys of {note['file']} matched"
        columns = textwrap.shorten(", ".join([note["flag"], *note["columns"]]), 300, placeholder=" ...")
        tell("joined", f"{matched}. Its columns are {columns}")


@with_options(commands.EstimateKeywords)
def estimate(
    folders: Annotated[
        list[Path],
        Argument(metavar="DIR", help="A survey's folder. Several, or a folder of them, add the key date."),
    ],
    count: Annotated[
        Measure, Option(help="Registrations are the registered domains, with a site or not.")
    ] = Measure.SITES,
    format: RowFormat = Format.TABLE,
    **options: Any,
) -> None:
    """Print any table of one survey or several, with bounds."""
    from webcensus import api
    from webcensus.present.sections.breakdowns import estimated

    with busy("Counting"):
        found = api.estimated([str(folder) for folder in folders], count, options)
    _tell_of_joins(found.joins)
    if format is Format.TABLE:
        by = found.rows.column_names[: found.rows.column_names.index("seen")]
        Sheet().show(
            estimated(found.rows.to_pylist(), by, count, found.whole, options.get("sum"), found.kept)
        )
    else:
        print_rows(found.rows.to_reader(), format, sys.stdout)


@with_options(commands.CompareKeywords)
def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="The earlier survey's folder.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The later survey's folder.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Print what changed between two surveys, with intervals."""
    from webcensus.present.sections.changes import comparison

    with busy("Comparing"):
        found = webcensus.compare(old, new, **options)
    _tell_of_joins(found["joins"])
    if as_json:
        for warning in found["warnings"]:
            logging.getLogger("webcensus").warning(warning)
        print(json.dumps(found, indent=2))
    else:
        Sheet().show(comparison(found))
