"""The deep-web survey, and the two older methods."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import webcensus
from webcensus.cli.options import AsJson, Out, with_options
from webcensus.cli.status import busy, resumable_work
from webcensus.options import commands
from webcensus.present.blocks import Paragraph
from webcensus.present.terminal import Sheet

if TYPE_CHECKING:
    from webcensus.estimators.intervals import Estimate

Listing = Annotated[str, Argument(metavar="LIST", help="A listing of sites, in any shape that `run` takes.")]


@with_options(commands.DeepKeywords)
def deep(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a finished run or import.")],
    **options: Any,
) -> None:
    """Estimate how many of a run's sites put a searchable database online. The same command resumes it.

    The network options start from those of the run. An import is counted from its archives, with no network.
    """
    from webcensus.present.sections.deep import deep_web

    with resumable_work() as progress:
        survey = webcensus.deep(folder, progress=progress, **options)
    with busy("Counting"):
        figures = survey.summary()["deep"]
    Sheet().show([deep_web(figures)])


@with_options(commands.RsipKeywords)
def rsip(
    ranges: Annotated[
        list[str], Argument(metavar="CIDR", help="The IPv4 ranges to sample. There is no default.")
    ],
    sample: Annotated[int, Option(metavar="N", help="Addresses to draw.")],
    out: Out,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """An older method: estimate the deep web from random addresses, asked on the web ports alone."""
    with resumable_work() as progress:
        figures = webcensus.rsip(ranges, out, sample=sample, progress=progress, **options)
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    _print(
        "Addresses: {addresses:,}. Drawn: {sampled:,}. Could not tell: {could_not_tell:,}.".format_map(
            figures
        ),
        {
            "Web servers": figures["servers"],
            "Deep-web sites": figures["sites"],
            "Databases": figures["databases"],
            "Search forms": figures["forms"],
        },
        figures["assumption"],
    )


def overlap(first: Listing, second: Listing, as_json: AsJson = False) -> None:
    """An older method: estimate a total from the overlap of two listings. No network."""
    figures = webcensus.overlap(first, second)
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    counts = "Sites in the first: {first:,}. In the second: {second:,}. In both: {both:,}.".format_map(
        figures
    )
    _print(counts, {"Total": figures["total"]}, figures["assumption"])


def _print(counts: str, figures: dict[str, "Estimate"], assumption: str) -> None:
    from webcensus.present.sections.overview import totals

    Sheet().show([Paragraph(counts), totals(figures), Paragraph(assumption)])
