"""What `run --dry-run` prints."""

import math
from typing import TYPE_CHECKING

from rich.console import Console

from webcensus.present.figures import number
from webcensus.present.terminal.sheet import Sheet

if TYPE_CHECKING:
    from webcensus.survey.sampling import Plan


def print_plan(plan: "Plan", console: Console) -> None:
    page = Sheet(console)
    page.say(f"Names: {plan.names:,}. Resolved: {plan.resolved:,}. Addresses: {plan.addresses:,}.")
    if plan.largest:
        page.table(
            ["Largest addresses", "Names", "Families", "Visits", "Least time"],
            [
                [row.ip, *map(number, (row.names, row.families, row.visits)), _duration(row.seconds)]
                for row in plan.largest
            ],
        )
    page.gap()
    page.say(f"Visits: {plan.visits:,}. Requests: at least {plan.requests:,}.", "bold")
    page.say(f"Least time that politeness allows: {_duration(plan.seconds)}.", "bold")
    tables, pages, free = map(_size, plan.disk)
    kept = f"{pages} for the pages" if plan.disk.pages else "none for pages"
    page.say(f"Disk: about {tables} for the tables and {kept}. Free: {free}.", "bold")
    page.say(
        "Redirects, frames and slow servers add to the requests and the time. "
        "No HTTP was sent: leave out --dry-run to go on."
    )


def _size(size: int) -> str:
    return f"{size / 10**9:,.1f} GB" if size >= 10**9 else f"{math.ceil(size / 10**6)} MB"


def _duration(seconds: float) -> str:
    hours, rest = divmod(math.ceil(seconds), 3600)
    minutes, rest = divmod(rest, 60)
    return (
        f"{hours} h {minutes:02} min" if hours else f"{minutes} min {rest:02} s" if minutes else f"{rest} s"
    )
