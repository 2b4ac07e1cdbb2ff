"""How a count of sites, or a share of them, moved between two surveys. docs/guides/reports.md explains the formulas."""

import math
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

from webcensus.estimate.deep.figures import DeepEstimate
from webcensus.estimate.dimensions import TableNotes
from webcensus.estimate.intervals import Z_95


class Change(NamedTuple):
    """A change with its 95% interval."""

    estimate: float
    low: float
    high: float
    untold_below: float = 0.0
    """How much further the full bounds reach, for what we could not tell."""
    untold_above: float = 0.0


class Moments(NamedTuple):
    """The sampling covariances of two counts, y and x, within and between the old (1) and the new survey (2)."""

    y1x1: float = 0.0
    y2x2: float = 0.0
    y1x2: float = 0.0
    y2x1: float = 0.0

    def of_difference(self, y: tuple[float, float] = (1, 1), x: tuple[float, float] = (1, 1)) -> float:
        """The covariance of the two changes, with each count multiplied by its factors for (old, new)."""
        within = y[0] * x[0] * self.y1x1 + y[1] * x[1] * self.y2x2
        return within - y[0] * x[1] * self.y1x2 - y[1] * x[0] * self.y2x1


class TwoCounts(NamedTuple):
    """What two surveys show of one row, or of all sites."""

    old: float = 0.0
    new: float = 0.0
    old_hidden: float = 0.0
    """The sites that the old survey may have missed because it could not tell."""
    new_hidden: float = 0.0
    own: Moments = Moments()
    with_whole: Moments = Moments()
    weight: float = 0.0
    """What one change that the samples missed would have added; 0 for two censuses."""
    from_list: float = 0.0
    """The sites on added names less those on removed ones."""


# What `compare --json` prints. docs/guides/reports.md says what each key means.


class Movement(TypedDict):
    old: float
    new: float
    change: float
    low: float
    high: float
    news: bool
    """Whether the full bounds, `low` to `high`, exclude 0."""
    ci_low: float
    """With `ci_high`, the 95% interval for what we could tell."""
    ci_high: float


class CountChange(Movement):
    on_both_lists: float
    from_list: float
    """The sites on added names less those on removed ones. With `on_both_lists` it adds up to `change`."""


class Cause(TypedDict):
    network: str
    change: float
    share: float
    """Of the row's change. Above 1 where other networks moved the other way."""


class ChangeRow(CountChange):
    key: str
    share: Movement
    """In per cent of all sites, and points."""
    networks: NotRequired[list[Cause]]
    """For a top gainer or loser."""


class Growth(TypedDict):
    old: int
    new: int
    added: int
    removed: int


class Turnover(TypedDict):
    """Sites. `new` and `gone` include those on added and removed names."""

    new: float
    new_on_added_names: float
    gone: float
    gone_with_removed_names: float
    switched: float
    switched_vendor: float
    switched_network: float


Switch = TypedDict("Switch", {"from": str, "to": str, "sites": float, "seen": int})


class Swing(TypedDict):
    table: str
    key: str
    change: float
    networks: list[Cause]


class InconclusiveNames(TypedDict):
    """Names of which we could not tell whether they are sites."""

    old: int
    new: int
    both: int


class DeepMovement(Movement):
    rough: bool
    """Whether either figure rests on too few families, so that people are shown ranges alone."""
    before: DeepEstimate
    after: DeepEstimate


class DeepChange(TypedDict):
    audited: bool
    sites: DeepMovement
    databases: DeepMovement
    forms: DeepMovement


class Difference(TypedDict):
    """Something other than the web that differs between the surveys, and the tables that it may move."""

    what: str
    old: str
    new: str
    tables: list[str]


class Described(TypedDict):
    date: str
    command: str
    method: str | None
    seed: str | None


class Comparison(TableNotes):
    format: int
    old: Described
    new: Described
    domain: str | None
    where: list[str]
    samples: str
    """`census`, `paired` or `independent`."""
    differences: list[Difference]
    not_compared: list[str]
    """The facts that differ in their rules, or that one survey lacks. Their tables in `by` are empty."""
    warnings: list[str]
    names: Growth
    could_not_tell: InconclusiveNames
    sites: CountChange
    turnover: Turnover
    by: dict[str, list[ChangeRow]]
    switches: dict[str, list[Switch]]
    swings: list[Swing]
    deep: DeepChange | None


class ChangeSubtotal(NamedTuple):
    new: float
    change: float
    from_list: float
    points: float


def rows_together(rows: Sequence[ChangeRow]) -> ChangeSubtotal:
    """Changes add up over the rows of a table, and their intervals do not."""
    return ChangeSubtotal(
        new=sum(row["new"] for row in rows),
        change=sum(row["change"] for row in rows),
        from_list=sum(row["from_list"] for row in rows),
        points=sum(row["share"]["change"] for row in rows),
    )


def sites_switched(switches: Sequence[Switch]) -> float:
    return sum(switch["sites"] for switch in switches)


def tidy(value: float) -> float:
    """Without the noise that the order of a sum leaves, which must never pass for a change."""
    return round(value, 6) + 0.0


def movement(old: float, new: float, change: Change, *, unit: float = 1.0) -> Movement:
    low = tidy(unit * (change.low - change.untold_below))
    high = tidy(unit * (change.high + change.untold_above))
    return Movement(
        old=tidy(unit * old),
        new=tidy(unit * new),
        change=tidy(unit * change.estimate),
        low=low,
        high=high,
        news=low > 0 or high < 0,
        ci_low=tidy(unit * change.low),
        ci_high=tidy(unit * change.high),
    )


def reach(variance: float, weight: float) -> float:
    """Half the width of a change's 95% interval."""
    return Z_95 * math.sqrt(max(0.0, variance) + weight**2)


def count_change(row: TwoCounts) -> CountChange:
    change, error = row.new - row.old, reach(row.own.of_difference(), row.weight)
    interval = Change(change, change - error, change + error, row.old_hidden, row.new_hidden)
    return {
        **movement(row.old, row.new, interval),
        "on_both_lists": tidy(change - row.from_list),
        "from_list": tidy(row.from_list),
    }


def _share(part: float, whole: float) -> float:
    return min(1.0, part / whole) if whole else 0.0


def share_change(row: TwoCounts, whole: TwoCounts) -> Movement:
    """The change in the row's share of all sites, in points. Its variance is that of a linearised ratio."""
    old, new = _share(row.old, whole.old), _share(row.new, whole.new)
    if not (whole.old and whole.new):
        return movement(old, new, Change(new - old, -1.0, 1.0), unit=100)
    part, rest = (1 / whole.old, 1 / whole.new), (old / whole.old, new / whole.new)
    variance = (
        row.own.of_difference(part, part)
        - 2 * row.with_whole.of_difference(part, rest)
        + whole.own.of_difference(rest, rest)
    )
    error = reach(variance, row.weight * max(part))
    low = _share(row.new, whole.new + whole.new_hidden) - _share(row.old + row.old_hidden, whole.old)
    high = _share(row.new + row.new_hidden, whole.new) - _share(row.old, whole.old + whole.old_hidden)
    ci_low, ci_high = max(-1.0, new - old - error), min(1.0, new - old + error)
    untold = ci_low - max(-1.0, low - error), min(1.0, high + error) - ci_high
    return movement(old, new, Change(new - old, ci_low, ci_high, *untold), unit=100)
