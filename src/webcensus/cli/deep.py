"""The deep-web survey, and the two older methods."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from typer import Argument, Option

import webcensus
from webcensus.cli.figures import AsJson
from webcensus.cli.options import with_network_options
from webcensus.cli.status import busy, resumable_work
from webcensus.cli.survey import NoReport, Out
from webcensus.estimate.deep.settings import DEFAULT_DEPTH, DEFAULT_PAGES
from webcensus.options.commands import DEFAULT_BUDGET, DEFAULT_SEED, Design
from webcensus.present.tables.counts import total
from webcensus.present.terminal.deep import print_deep
from webcensus.present.terminal.sheet import Sheet

if TYPE_CHECKING:
    from webcensus.estimate.intervals import Estimate

Depth = Annotated[
    int | None,
    Option(metavar="N", help="Links to follow from the front page.", show_default=str(DEFAULT_DEPTH)),
]
Pages = Annotated[
    int | None, Option(metavar="N", help="Most pages to fetch of one site.", show_default=str(DEFAULT_PAGES))
]
Listing = Annotated[str, Argument(metavar="LIST", help="A listing of sites, in any shape that `run` takes.")]


@with_network_options
def deep(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a finished run or import.")],
    budget: Annotated[
        int | None, Option(metavar="N", help="Families to draw.", show_default=str(DEFAULT_BUDGET))
    ] = None,
    design: Annotated[
        Design | None,
        Option(
            help="host-ip is the published design; families has less error.", show_default=Design.FAMILIES
        ),
    ] = None,
    depth: Depth = None,
    pages: Pages = None,
    sizes: Annotated[
        bool, Option("--sizes", help="Also query GET forms, 75 times at most, to count records.")
    ] = False,
    suffix: Annotated[
        str | None,
        Option(
            "--suffix",
            metavar="SUFFIX",
            help="With host-ip, also crawl hosts found under it.",
            show_default="the list's commonest",
        ),
    ] = None,
    no_report: NoReport = False,
    **network: Any,
) -> None:
    """Estimate how many of a run's sites put a searchable database online. The same command resumes it.

    The network options start from those of the run. An import is counted from its archives, with no network.
    """
    options: dict[str, Any] = {
        "budget": budget,
        "design": design,
        "depth": depth,
        "pages": pages,
        "suffix": suffix,
    }
    with resumable_work() as progress:
        survey = webcensus.deep(
            folder, report=not no_report, progress=progress, sizes=sizes, **(network | options)
        )
    with busy("Counting"):
        figures = survey.summary()["deep"]
    assert figures is not None
    print_deep(figures, Console())


@with_network_options
def rsip(
    ranges: Annotated[
        list[str], Argument(metavar="CIDR", help="The IPv4 ranges to sample. There is no default.")
    ],
    sample: Annotated[int, Option(metavar="N", help="Addresses to draw.")],
    out: Out,
    seed: Annotated[str, Option(metavar="TEXT", help="Another seed draws other addresses.")] = DEFAULT_SEED,
    depth: Depth = None,
    pages: Pages = None,
    as_json: AsJson = False,
    **network: Any,
) -> None:
    """An older method: estimate the deep web from random addresses, asked on the web ports alone."""
    options: dict[str, Any] = {"seed": seed, "depth": depth, "pages": pages}
    with resumable_work() as progress:
        figures = webcensus.rsip(ranges, out, sample=sample, progress=progress, **(network | options))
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
    page = Sheet(Console())
    page.say(counts)
    page.totals(total(label, figure) for label, figure in figures.items())
    page.gap()
    page.say(assumption)
