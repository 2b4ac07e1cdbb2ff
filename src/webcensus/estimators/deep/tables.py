"""The deep web in the cells of a table. A summary's totals are the table that has no key."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.cells.arrays import Values
from webcensus.estimators.cells.questions import Population, Question
from webcensus.estimators.deep.figures import Count, Counting, DeepEstimate, Found, allowance_for
from webcensus.estimators.deep.placing import Placing
from webcensus.estimators.deep.units import Counted, labelled_part
from webcensus.estimators.intervals import ENDS, SHARE_KEYS, Figure, Floats, Share, fraction
from webcensus.estimators.measures import Measure

_NOISE = 1e-9  # three copies of a site count a third each, and in floating point may add up to under 1


class DeepTable:
    """One thing counted in each cell: by a person's labels if `audited`, and else by the classifier's verdicts."""

    def __init__(self, placing: Placing, counted: Counted, *, audited: bool) -> None:
        self.placing = placing
        self._counted = counted
        units, names = placing.units, placing.units.names
        known = labelled_part(units.responding, units.audit) if audited else units.responding
        self.counting = Counting(units.drawn, known, units.rho, None if audited else allowance_for(counted))
        values = names.labelled if audited else names.classified
        self._values = values[counted]
        weights = known.weights[names.unit]
        self.amounts = weights * self._values
        """What each drawn name adds to the whole."""
        # No number of databases is the worst that a site could hide, so it is given that of a usual deep-web site.
        sites = float(weights @ values[Counted.SITES])
        self._per_site = float(weights @ self._values) / sites if sites else 1.0
        hiding = names.silent if counted is Counted.SITES else np.maximum(names.silent, names.cut_short)
        self._silent = hiding * self._per_site
        if units.stored.get("archived"):  # any site may have a database on a page that the archive lacks
            self._silent = np.maximum(0, names.content_sites - self._values)
        self._may_be_site = np.maximum(names.content_sites, names.silent)
        self._is_census, self._has_verdicts = units.drawn.is_census, bool(units.rho.any())
        self._matters = (self._values + self._silent > 0).tolist()
        self._counts: dict[tuple[object, ...], Count] = {}
        self._as_whole = cache(self._whole)
        self._shares: dict[tuple[object, ...], Share] = {}

    def _added(self, values: Floats, places: Sequence[int], scale: float) -> Floats:
        """What each of the drawn names at `places` adds. A number that we could not tell is taken to be `scale`."""
        at = np.array(places, np.intp)
        numbers = self.placing.numbers[at] / scale
        added: Floats = values[at] * np.where(np.isnan(numbers), 1.0, numbers)
        return added

    def _by_unit(self, values: Floats, places: Sequence[int], scale: float = 1.0) -> Floats:
        units = self.placing.units
        added = self._added(values, places, scale)
        return np.bincount(units.names.unit[list(places)], added, len(units.keys)).astype(np.float64)

    def counted(self, keys: Values, scale: float = 1.0) -> Floats:
        return self._by_unit(self._values, self.placing.inside(keys), scale)

    def found(self, keys: Values, scale: float = 1.0) -> Found:
        names = self.placing.units.names
        inside, perhaps = self.placing.inside(keys), self.placing.perhaps_inside(keys).drawn
        return Found(
            counted=self.counted(keys, scale),
            sure=self._by_unit(np.minimum(names.sure[self._counted], self._values), inside, scale),
            other_forms=self._by_unit(names.other_forms, inside, scale),
            unplaced=self._by_unit(self._values, perhaps, scale),
            silent=self._by_unit(self._silent, [*inside, *perhaps], scale),
        )

    def scale(self, keys: Values) -> float:
        """A sum is worked out as a count in which the group's largest number is 1: one miss may add that much."""
        return self.placing.group(keys).largest or 1.0

    def count(self, keys: Values, scale: float = 1.0) -> Count:
        """In units of `scale`."""
        inside, perhaps = self.placing.inside(keys), self.placing.perhaps_inside(keys)
        # Most cells of a large table have nothing, and share their figure with many others.
        alike: tuple[object, ...] = (
            tuple(inside) if any(self._matters[place] for place in inside) else (),
            tuple(place for place in perhaps.drawn if self._matters[place]),
        )
        if any(alike):
            alike = (*alike, scale)
        if alike not in self._counts:
            self._counts[alike] = self.counting.count(self.found(keys, scale))
        count = self._within_reason(self._counts[alike], keys, [*inside, *perhaps.drawn], scale)
        return count._replace(high=count.high + perhaps.unresolved * self._per_site / scale)

    def _within_reason(self, count: Count, keys: Values, places: Sequence[int], scale: float) -> Count:
        """A group has no more sites than names, and a census has seen every site that could be deep."""
        names = self.placing.group(keys).size / scale
        if not self._has_verdicts:
            count = count._replace(ci_high=names, high=names)
        sites = names
        if self._is_census:
            sites = min(names, float(self._added(self._may_be_site, places, scale).sum()))
        if sites and self._counted is not Counted.SITES:
            return count
        if count.estimate > names:  # a heavy name in a small group, where the sample says little
            least = count.seen * count.surely_true
            count = count._replace(low=min(count.low, least), ci_low=min(count.ci_low, least))
            if not keys:  # a table's rows are left to add up
                count = count._replace(estimate=names)
        most = max(sites, count.estimate)
        return count._replace(ci_high=min(count.ci_high, most), high=min(count.high, most))

    def estimate(self, keys: Values = ()) -> DeepEstimate:
        scale = self.scale(keys)
        count = self.count(keys, scale)
        ends = {end: round(scale * getattr(count, end), 6) for end in ENDS}
        if self.counting.allowance:  # a part of one site is no lower bound
            ends |= {end: 0.0 for end in ("low", "ci_low") if getattr(count, end) < 1}
        seen = math.floor(scale * count.seen + _NOISE)
        return cast(DeepEstimate, {"seen": seen, **ends, "rough": self.counting.is_rough(count.hits)})

    def share_of_content(self) -> Share | None:
        """Both sides of the ratio are from the crawl, which counts a site once however many addresses serve it."""
        content = self._by_unit(self.placing.units.names.content_sites, self.placing.inside(()))
        if not (content * self.counting.known.kept).any():
            return None
        return self.counting.share_of_sites(self.counted(()), content, self.count(()))

    def _whole(self, keys: Values) -> tuple[float, Count]:
        return self.scale(keys), self.count(keys, self.scale(keys))

    def share(self, keys: Values, wholes: "DeepTable") -> Share:
        """Of the cell of `wholes` that has all but the last of the keys, and is not empty."""
        scale, whole = wholes._as_whole(keys[:-1])
        part = self.count(keys, scale)
        # Empty cells with the same bounds have the same share of one whole.
        alike = keys if part.estimate else (keys[:-1], part)
        if alike not in self._shares:
            y, x = self.counted(keys, scale), wholes.counted(keys[:-1], scale)
            self._shares[alike] = self.counting.share(y, x, part, whole)
        share = self._shares[alike]
        # It is the ratio of the two figures also where the whole was cut down to its names.
        printed = fraction(part.estimate, whole.estimate)
        return Share(
            estimate=printed,
            low=min(share["low"], printed),
            high=max(share["high"], printed),
            ci_low=min(share["ci_low"], printed),
            ci_high=max(share["ci_high"], printed),
        )


COUNTED = {Measure.DEEP_SITES: Counted.SITES, Measure.DATABASES: Counted.DATABASES}


def deep_cells(db: DuckDBPyConnection, question: Question) -> dict[Values, dict[Measure, Figure]]:
    """The answer to a question whose measures are all of the deep web."""
    survey = question.population.deep
    assert survey is not None, "such a question needs a population from `columns_of`"
    units = survey.units
    if units.stored.get("archived") and Measure.DATABASES in question.measures:
        raise InputError("an archive gives no upper bound on the number of databases: count deep_sites")
    by = question.by
    placing = Placing(db, question.population, by, units)
    placing_of_wholes = Placing(db, question.population, by[:-1], units) if by else placing
    cells: dict[Values, dict[Measure, Figure]] = {
        keys: {} for keys in placing.cells(with_empty=question.with_empty)
    }
    cells |= {keys: {} for keys in question.also}
    for measure in question.measures:
        table, wholes = (
            DeepTable(each, COUNTED[measure], audited=survey.is_audited)
            for each in (placing, placing_of_wholes)
        )
        has_share = {keys: wholes.estimate(keys)["estimate"] > 0 for keys in {keys[:-1] for keys in cells}}
        for keys, cell in cells.items():
            share: Mapping[str, Any] = dict.fromkeys(ENDS)
            if has_share[keys[:-1]]:
                is_all = not by or placing.is_all_of(keys, placing_of_wholes)
                found: Mapping[str, Any] = dict.fromkeys(ENDS, 1.0) if is_all else table.share(keys, wholes)
                share = {end: round(found[end], 9) for end in ENDS}
            cell[measure] = cast(
                Figure, table.estimate(keys) | {key: share[end] for end, key in SHARE_KEYS.items()}
            )
    return cells


def deep_amounts(db: DuckDBPyConnection, population: Population, measure: Measure) -> str:
    """A source with each drawn `host` and what it adds to the measure, whose name that column has after a `_`."""
    assert population.deep is not None
    units = population.deep.units
    table = DeepTable(
        Placing(db, population, (), units), COUNTED[measure], audited=population.deep.is_audited
    )
    amounts = {"host": pa.array(units.names.hosts, pa.string()), f"_{measure}": table.amounts}
    db.register(name := f"amounts_of_{measure}", pa.table(amounts))
    return name
