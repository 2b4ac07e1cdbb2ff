"""How a count, a share, a change, an interval or a date is written, in every output.

An estimate is rounded to the nearest. Bounds are rounded outward, so that rounding never narrows them. A count and
its change are whole numbers. A share gets as many decimals as it takes to show that it is not 0.
"""

import datetime
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

DEEP_COUNTED = {"sites": "Deep-web sites", "databases": "Databases", "forms": "Search forms"}
_NOISE = 6  # a sum of weights holds only noise beyond this many decimals


class Bounds(NamedTuple):
    low: str
    high: str
    exact: bool

    def __str__(self) -> str:
        return f"{self.low} to {self.high}"

    @property
    def short(self) -> str:
        """With a dash, as in 25–32%, unless that could be read as a sign."""
        if self.low == self.high:
            return self.high
        if self.high.startswith("+") or self.low.startswith("-"):
            return str(self)
        return f"{self.low.removesuffix('%')}–{self.high}"


def number(value: float, decimals: int = 0) -> str:
    return f"{value:,.{decimals}f}"


def quantity(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{number(count)} {noun}s"


def singular(things: str) -> str:
    """Of what a table counts, such as "addresses with a site"."""
    return re.sub(r"(?<=ss)es\b|s\b", "", things, count=1)


def enumerated(texts: Sequence[str], conjunction: str) -> str:
    """As in "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def day(date: str) -> str:
    return "{0.day} {0:%B %Y}".format(datetime.date.fromisoformat(date))


def in_sentence(text: str) -> str:
    """A heading without its capital, unless it starts with an abbreviation such as IPv6."""
    return text[:1].lower() + text[1:] if text[1:2].islower() else text


def percent(share: float, decimals: int = 1) -> str:
    """A share too small to show is written as <0.1%, and not as none."""
    least = 10**-decimals
    return f"<{least}%" if 0 < 100 * share < least / 2 else f"{share:.{decimals}%}"


def percents_of_whole(shares: Sequence[float]) -> list[str]:
    """They add up to 100 as they are written. Where a table's figures do not, these are whole numbers.

    So no share is ever written with two different decimals.
    """
    if sum(round(float(f"{100 * share:.1f}") * 10) for share in shares) == 1000:
        return [percent(share) for share in shares]
    points = [100 * share / sum(shares) for share in shares]
    whole = list(map(math.floor, points))
    by_remainder = sorted(range(len(points)), key=lambda place: whole[place] - points[place])
    for place in by_remainder[: 100 - sum(whole)]:
        whole[place] += 1
    return [f"{point}%" if point or not share else "<1%" for point, share in zip(whole, shares, strict=True)]


def about(figure: Mapping[str, Any]) -> str:
    """A count for a sentence whose range stands close by."""
    return number(figure["estimate"]) if is_exact(figure) else f"about {number(figure['estimate'])}"


def signed(value: float, decimals: int = 0, *, significant: bool = False) -> str:
    """A change. One that has decimals and is `significant` is never rounded to 0."""
    while significant and 0 < decimals < _NOISE and not round(value, decimals):
        decimals += 1
    return f"{value:+,.{decimals}f}" if round(value, decimals) else number(0, decimals)


def signed_percent(share: float) -> str:
    return f"{signed(100 * share, 1)}%"


def is_exact(figure: Mapping[str, Any]) -> bool:
    return not round(figure["high"] - figure["low"], _NOISE)


def bounds(figure: Mapping[str, Any]) -> Bounds:
    """Those of a count: `figure` is any record with a `low` and a `high`."""
    return _outward(figure, number, 0, is_whole=True)


def change_bounds(change: Mapping[str, Any], decimals: int = 0) -> Bounds:
    """A change of whole sites that is over 0 is at least 1, so 0.4 to 9.2 is written "+1 to +10"."""
    low, high = (round(change[end], _NOISE) for end in ("low", "high"))
    if not decimals and not is_exact(change) and round(change["change"]):
        low, high = (max(end, 1) if low > 0 else min(end, -1) if high < 0 else end for end in (low, high))
    return _outward({"low": low, "high": high}, signed, decimals, is_whole=not decimals)


def share_bounds(share: Mapping[str, Any], decimals: int = 1) -> Bounds:
    """An exact share is no interval, so it is rounded as its estimate is."""
    if is_exact(share):
        return Bounds(percent(share["low"], decimals), percent(share["low"], decimals), exact=True)
    per_cent = {end: 100 * share[end] for end in ("low", "high")}
    return _outward(per_cent, lambda value, places: f"{number(value, places)}%", decimals)


def in_words(figure: Mapping[str, Any]) -> str:
    """A count for a sentence."""
    return about(figure) if is_exact(figure) else f"{about(figure)} (full bounds {bounds(figure)})"


def at_most(value: float, decimals: int = 0) -> str:
    """An upper limit, which is rounded up."""
    return number(0 - _rounded_down(-value, decimals)[0], decimals)


def _outward(
    figure: Mapping[str, Any], write: Callable[[float, int], str], decimals: int, *, is_whole: bool = False
) -> Bounds:
    low, low_decimals = _rounded_down(figure["low"], decimals, is_whole)
    high, high_decimals = _rounded_down(-figure["high"], decimals, is_whole)
    return Bounds(write(low, low_decimals), write(0 - high, high_decimals), is_exact(figure))


@lru_cache(maxsize=4096)  # the small cells of a long table have few distinct ends
def _rounded_down(value: float, decimals: int, is_whole: bool = False) -> tuple[float, int]:
    """The rounded value and its decimals, which are more than asked for if a positive share would become 0."""
    value = round(value, _NOISE)
    steps = math.floor(round(value * 10**decimals, _NOISE))
    if value > 0 and not steps and not is_whole:
        return _rounded_down(value, decimals + 1)
    return steps / 10**decimals, decimals
