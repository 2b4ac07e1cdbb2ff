"""How a figure, or a share of one, moved between two surveys. docs/method/changes.md explains the formulas."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

from webcensus.estimators.deep.figures import DeepEstimate
from webcensus.estimators.dimensions import UNKNOWN, TableNotes
from webcensus.estimators.intervals import Z_95, Estimate
from webcensus.estimators.joins import JoinNote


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


class Sampling(NamedTuple):
    """What the two samples do to one row."""

    own: Moments = Moments()
    with_whole: Moments = Moments()
    old_unseen: float = 0.0
    """What the old survey's drawn names stand for beyond themselves."""
    new_unseen: float = 0.0
    heaviness: float = 0.0
    """The same for both surveys, with each name multiplied by its weight."""

    def plus(self, other: "Sampling") -> "Sampling":
        return Sampling(
            Moments(*map(operator.add, self.own, other.own)),
            Moments(*map(operator.add, self.with_whole, other.with_whole)),
            self.old_unseen + other.old_unseen,
            self.new_unseen + other.new_unseen,
            self.heaviness + other.heaviness,
        )


class Margins(NamedTuple):
    below: float = 0.0
    above: float = 0.0


class TwoCounts(NamedTuple):
    """What two surveys show of one row, or of a table's whole."""

    old: Estimate
    new: Estimate
    old_hidden: float
    """What the old survey may have missed because it could not tell."""
    new_hidden: float
    sampling: Sampling
    weight: float
    """The standard error that is added for changes which the samples missed; 0 for two censuses."""
    misjudged: Margins
    """The classifier's part of the change's interval."""
    leanings: tuple[float, float]
    """For a count of distinct things, how much more than the estimate its floor moved, and its ceiling."""
    from_list: float
    """What added names have, less what removed ones had."""


# What `compare --json` prints. docs/reference/tables.md says what each key means.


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
    share_of_gross: float
    """Of all the networks that moved the row the same way."""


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


class AppliedLook(TypedDict):
    """The audit of categories by which both surveys were judged: always the new one's, which may be empty."""

    date: str
    templates: int
    """Those that have a label."""
    corrected: bool
    """Whether its sample is complete, and corrects the figures."""
    set_aside: bool
    """Whether the old survey has another audit, which was not used."""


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
    asked: list[str]
    """The tables of `by` that `--by` asked for."""
    sum: str | None
    """The number that the tables add up, in place of a count."""
    totals: dict[str, CountChange]
    """The whole of the tables, in each of their measures."""
    by_measure: dict[str, dict[str, list[ChangeRow]]]
    """For each measure of `--count`, the tables that were asked for, or else all."""
    second_look: AppliedLook | None
    joins: list[JoinNote]
    """What each file gave the new survey."""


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


def main_cause(causes: Sequence[Cause]) -> Cause | None:
    """The network that has over half of a change, also of what moved that way before any moved back."""
    if (
        causes
        and causes[0]["network"] != UNKNOWN
        and min(causes[0]["share"], causes[0]["share_of_gross"]) > 0.5
    ):
        return causes[0]
    return None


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


def _margins(sampling: float, misjudged: Margins, leanings: Sequence[float]) -> Margins:
    """The two errors are independent. A bias is not an error that may cancel, so it is added in full."""
    return Margins(
        math.hypot(sampling, misjudged.below) - min(0.0, *leanings),
        math.hypot(sampling, misjudged.above) + max(0.0, *leanings),
    )


def count_change(row: TwoCounts) -> CountChange:
    old, new = row.old, row.new
    change = new["estimate"] - old["estimate"]
    below, above = _margins(reach(row.sampling.own.of_difference(), row.weight), row.misjudged, row.leanings)
    # No change is less certain than its two figures are. So that of two exact figures is exact.
    ci_low = max(change - below, new["ci_low"] - old["ci_high"])
    ci_high = min(change + above, new["ci_high"] - old["ci_low"])
    untold_below = min(row.old_hidden, ci_low - (new["low"] - old["high"]))
    untold_above = min(row.new_hidden, (new["high"] - old["low"]) - ci_high)
    return {
        **movement(
            old["estimate"], new["estimate"], Change(change, ci_low, ci_high, untold_below, untold_above)
        ),
        "on_both_lists": tidy(change - row.from_list),
        "from_list": tidy(row.from_list),
    }


def _share(part: float, whole: float) -> float:
    return min(1.0, part / whole) if whole else 0.0


def share_change(row: TwoCounts, whole: TwoCounts) -> Movement:
    """The change in the row's share of its table, in points. Its interval is that of a linearised ratio."""
    y1, y2, x1, x2 = (figure["estimate"] for figure in (row.old, row.new, whole.old, whole.new))
    old, new = _share(y1, x1), _share(y2, x2)
    change = new - old
    if not (x1 and x2):
        return movement(old, new, Change(change, -1.0, 1.0), unit=100)
    part, rest = (1 / x1, 1 / x2), (old / x1, new / x2)
    variance = (
        row.sampling.own.of_difference(part, part)
        - 2 * row.sampling.with_whole.of_difference(part, rest)
        + whole.sampling.own.of_difference(rest, rest)
    )
    by_row, by_whole = max(part), max(rest)
    misjudged = Margins(
        math.hypot(by_row * row.misjudged.below, by_whole * whole.misjudged.above),
        math.hypot(by_row * row.misjudged.above, by_whole * whole.misjudged.below),
    )
    leanings = [
        by_row * own - by_whole * of_all for own, of_all in zip(row.leanings, whole.leanings, strict=True)
    ]
    weight = max(by_row * row.weight, by_whole * whole.weight)
    below, above = _margins(reach(variance, weight), misjudged, leanings)
    ci_low, ci_high = max(-1.0, change - below), min(1.0, change + above)
    least = _share(y2, x2 + whole.new_hidden) - _share(y1 + row.old_hidden, x1)
    most = _share(y2 + row.new_hidden, x2) - _share(y1, x1 + whole.old_hidden)
    untold_below, untold_above = ci_low - max(-1.0, least - below), min(1.0, most + above) - ci_high
    return movement(old, new, Change(change, ci_low, ci_high, untold_below, untold_above), unit=100)
