"""What `run --dry-run` prints."""

import math
from typing import TYPE_CHECKING

from rich.console import Console

from webcensus.cli.status import duration
from webcensus.present.figures import number
from webcensus.present.terminal.sheet import Sheet

if TYPE_CHECKING:
    from webcensus.survey.sampling import Expectation, Plan


def print_plan(plan: "Plan", console: Console) -> None:
    page = Sheet(console)
    page.say(f"Names: {plan.names:,}. Resolved: {plan.resolved:,}. Addresses: {plan.addresses:,}.")
    if plan.largest:
        page.table(
            ["Largest addresses", "Names", "Families", "Visits", "Least time"],
            [
                [row.ip, *map(number, (row.names, row.families, row.visits)), duration(row.seconds)]
                for row in plan.largest
            ],
        )
    expected = plan.expected
    page.table(
        ["Slowest at the polite rate", "Requests", "Time"],
        [[row.place, number(row.requests), duration(row.seconds)] for row in expected.slowest],
    )
    page.gap()
    page.say(
        f"Visits: {plan.visits:,}. Requests: about {expected.requests:,}, or {plan.requests:,} with no redirects.",
        "bold",
    )
    page.say(f"Expected time: {duration(expected.seconds)}{_cause(expected)}.", "bold")
    page.say(f"Least time that politeness allows, with no redirects: {duration(plan.seconds)}.")
    tables, pages, free = map(_size, plan.disk)
    kept = f"{pages} for the pages" if plan.disk.pages else "none for pages"
    page.say(f"Disk: about {tables} for the tables and {kept}. Free: {free}.", "bold")
    page.say(
        f"Redirects and second tries are counted as in the survey of {expected.learnt_from}."
        if expected.learnt_from
        else "This assumes that half the domains redirect to www. For a closer figure, give last month's survey "
        "as --previous."
    )
    page.say("No HTTP was sent: leave out --dry-run to go on.")


def _cause(expected: "Expectation") -> str:
    if expected.slowest and expected.seconds == expected.slowest[0].seconds:
        return f", set by {expected.slowest[0].place}"
    if expected.seconds > expected.processor_seconds:
        return ", set by the wait for silent addresses"
    return ", set by the processors" if expected.seconds else ""


def _size(size: int) -> str:
    return f"{size / 10**9:,.1f} GB" if size >= 10**9 else f"{math.ceil(size / 10**6)} MB"
