"""Which of a figure's two intervals people see. This is the one place that decides it.

A headline figure or a sentence shows the full bounds, `low` to `high`. A table and its chart show the 95% interval,
`ci_low` to `ci_high`, and say once how much any row could gain from what we could not tell. Where that is over a
quarter of the table, the 95% interval would mislead, and they show the full bounds.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from webcensus.present.figures import at_most, enumerated, singular

Interval = Mapping[str, Any]
"""Any record with an `estimate`, a `low` and a `high`, and a `ci_low` and a `ci_high`."""

MOST_UNTOLD = 0.25


class Range(StrEnum):
    """The values are what people call them."""

    INTERVAL = "95% interval"
    FULL = "full bounds"

    def of(self, figure: Interval) -> Interval:
        """The figure with this range as its `low` and `high`."""
        if self is Range.FULL:
            return figure
        return {**figure, "low": figure["ci_low"], "high": figure["ci_high"]}


def gain(figure: Interval) -> float:
    """The most that what we could not tell may add."""
    return float(round(figure["high"] - figure["ci_high"], 6))


class Doubt(NamedTuple):
    """What we could not tell, for one column of a table."""

    unit: str
    """What the column counts. It is empty for shares."""
    most: float
    """For any one row."""
    part: float
    """That, as a part of the table."""

    @classmethod
    def of_counts(cls, unit: str, figures: Sequence[Interval], whole: Interval | None) -> "Doubt":
        most = max(map(gain, figures))
        total = whole["estimate"] if whole else _total(figures)
        return cls(unit, most, most / max(1, total))

    @classmethod
    def of_shares(cls, shares: Sequence[Interval]) -> "Doubt":
        """A share can fall too, as its whole gains."""
        most = max(
            (max(gain(share), round(share["ci_low"] - share["low"], 6)) for share in shares), default=0
        )
        return cls("", most, most)


def _total(figures: Sequence[Interval]) -> float:
    """The rows may be only some of a table's, and then their shares tell its size."""
    sizes = (figure["estimate"] / figure["share"] for figure in figures if figure.get("share"))
    return float(max([sum(figure["estimate"] for figure in figures), *sizes]))


def range_for(doubts: Sequence[Doubt]) -> Range:
    return Range.FULL if any(doubt.part > MOST_UNTOLD for doubt in doubts) else Range.INTERVAL


def explanation(shown: Range, doubts: Sequence[Doubt], *, has_ranges: bool) -> Iterator[str]:
    """The sentences under a table."""
    most = gains(doubts)
    if shown is Range.INTERVAL:
        if has_ranges:
            yield "Ranges are 95% intervals."
        if most:
            verb = "gain" if doubts[0].unit else "gain or lose"
            yield f"Any row could {verb} up to {most} from what we could not tell."
    elif range_for(doubts) is Range.FULL:
        yield f"Ranges are full bounds, since what we could not tell is over a quarter of the table: up to {most}."
    elif has_ranges:
        yield "Ranges are full bounds: a 95% interval, widened by all that we could not tell."


def gains(doubts: Sequence[Doubt]) -> str:
    by_unit: dict[str, float] = {}
    for doubt in doubts:
        by_unit[doubt.unit] = max(doubt.most, by_unit.get(doubt.unit, 0))
    return enumerated([_amount(most, unit) for unit, most in by_unit.items() if most], "or")


def _amount(most: float, unit: str) -> str:
    if not unit:
        return f"{at_most(100 * most, 1)} percentage points"
    return f"{at_most(most)} {singular(unit) if most <= 1 else unit}"
