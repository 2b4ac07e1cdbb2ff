"""What `summary` prints: a choice of the report's blocks, with breakdowns that are cut to a terminal's width."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from webcensus.estimators.dimensions import STANDARD_COLUMNS
from webcensus.estimators.measures import OF_SITES
from webcensus.estimators.summary import is_mostly_inconclusive
from webcensus.present.blocks import (
    Block,
    Paragraph,
    Section,
    Style,
    TableBlock,
    TableColumn,
    amount,
    bounded_percentage,
    sentences,
    warnings,
)
from webcensus.present.figures import number, percent
from webcensus.present.sections import breakdowns, deep, hosting, overview
from webcensus.present.sections.breakdowns import share
from webcensus.results import Summary

_TOP_ROWS = 5
_MOST_NETWORKS = 20
_OWN_TOP_ROWS = {"vendor": 8, "category": None}
_ONLY_IF_ASKED = ("product", "suffix", "redirect", "technology_kinds")
_WITH_ACTIVE_SHARE = ("network", "country")


def summary_blocks(summary: Summary, by: Sequence[str] = ()) -> Iterator[Block]:
    """The totals, and then the tables named in `by`, or else the tops of the main ones."""
    yield Section("totals", _title(summary), _totals(summary))
    wanted = {column.casefold() for column in by}
    further = breakdowns.topics(
        summary, [column for column in summary["headings"] if column not in STANDARD_COLUMNS]
    )
    for column in dict.fromkeys(chain(STANDARD_COLUMNS, *further.values(), summary["by"])):
        if column.casefold() in wanted:
            yield _every_row(summary, column)
        elif not by and column not in _ONLY_IF_ASKED and breakdowns.known(summary, column):
            yield _top_rows(summary, column)
    if not by:
        yield hosting.concentration(summary)
    if "network" in wanted:
        yield hosting.hosters_by_system(summary)
        yield hosting.in_bands(summary, "active_sites")
        yield hosting.largest(summary, "names")
        yield hosting.largest(summary, "active_sites")
    if not by or "category" in wanted:
        yield from overview.category_audit(summary)
    yield from overview.rendering(summary)
    yield from overview.could_not_tell(summary, _MOST_NETWORKS)
    yield from warnings(summary["warnings"])
    yield hosting.widest(summary)
    if not by:
        yield deep.deep_web(summary["deep"])


def closing_blocks(summary: Summary) -> Iterator[Block]:
    """What a command that fills a survey ends with."""
    yield Section("totals", _title(summary), _totals(summary))
    if untold := summary["could_not_tell"]:
        share = percent(summary["could_not_tell_share"])
        yield Paragraph(
            f"Names of which we could not tell: {number(untold)}, which stand for {share} of all."
        )
    yield from overview.rendering(summary)
    yield from warnings(summary["warnings"])


def _title(summary: Summary) -> str:
    under = f", names under {summary['domain']}" if summary["domain"] else ""
    return f"Survey of {summary['date']}{under}" + "".join(
        f", where {condition}" for condition in summary["where"]
    )


def _totals(summary: Summary) -> Iterator[Block]:
    counts = {
        "Names": summary["names"],
        "Resolved": summary["resolved"],
        "Addresses": summary["addresses"],
        "Visited": summary["visited"],
    }
    if summary["invalid"]:
        counts["Invalid lines in the list"] = summary["invalid"]
    texts = [f"{label}: {number(value)}." for label, value in counts.items()]
    if days := summary.get("captured"):
        texts.insert(0, f"Captured: {' to '.join(dict.fromkeys(days))}.")
    yield sentences(texts)
    if not summary["complete"]:
        text = "This survey is unfinished, so the estimates are low. Repeat its command to go on."
        yield Paragraph(text, style=Style.NOTICE)
    figures: Mapping[str, Any] = summary
    bounds_alone = is_mostly_inconclusive(summary)
    alone = [measure.label for measure in OF_SITES if bounds_alone and measure.counting.is_distinct]
    yield overview.totals({measure.label: figures[measure] for measure in OF_SITES}, alone)
    if summary["domain"] or summary["where"]:
        yield Paragraph(overview.SHARED_PAGES)
    if bounds_alone:
        yield Paragraph("Most sites showed no front page, so active and content sites have bounds alone.")


def _top_rows(summary: Summary, column: str) -> TableBlock:
    bounds_alone = is_mostly_inconclusive(summary)
    figures = [
        TableColumn("sites", "Sites", amount),
        TableColumn("sites_percent", "Share", share, of="sites"),
    ]
    if column not in _WITH_ACTIVE_SHARE:
        figures += [
            TableColumn("domains", "Domains", amount),
            TableColumn("domains_percent", "Share", share, of="domains"),
        ]
    if bounds_alone or column in _WITH_ACTIVE_SHARE:  # a hoster's active sites never stand without bounds
        figures.append(
            TableColumn("active_bounds", "Active sites", partial(amount, alone=True), of="active_sites")
        )
    else:
        figures.append(TableColumn("active_sites", "Active sites", amount))
        figures.append(TableColumn("active_sites_percent", "Share", share, of="active_sites"))
    if column in _WITH_ACTIVE_SHARE and not bounds_alone:
        figures.append(
            TableColumn("active_share", "Active", lambda part: bounded_percentage(part, 0)._replace(text=""))
        )
    table = breakdowns.breakdown(summary, column, figures, _OWN_TOP_ROWS.get(column, _TOP_ROWS))
    return replace(table, title="")


def _every_row(summary: Summary, column: str) -> Block:
    """With bounds: a single hoster's estimate can be far off, and must not stand without them."""
    bounds_alone = is_mostly_inconclusive(summary)
    listed = breakdowns.listed_columns(summary, column)
    figures = [
        *listed,
        TableColumn("sites", "Sites", amount),
        TableColumn("percent", "Share", breakdowns.bounded_share, of="sites"),
    ]
    if not listed:
        figures.append(TableColumn("domains", "Domains", amount))
    figures.append(TableColumn("active_sites", "Active sites", partial(amount, alone=bounds_alone)))
    if column in _WITH_ACTIVE_SHARE and not bounds_alone:
        figures.append(TableColumn("active_share", "Active", partial(bounded_percentage, decimals=0)))
    table = breakdowns.breakdown(summary, column, figures, None)
    return table if table.records else Paragraph(f"There are no sites to show by {column}.")
