"""The sums over the drawn names, by address. Their letters are those of docs/method/estimates.md."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from webcensus.estimators.cells.arrays import Places, Rows, Values, rows_at_once, summed
from webcensus.estimators.cells.splits import KeyReader, Split
from webcensus.estimators.intervals import Floats, ratio

# Ten drawn families of an address tell as much of a group there as one of its own, and all of them as ten at most.
_NEIGHBOURS_FOR_ONE, _MOST_NEIGHBOURS_WORTH = 10, 10
_NO_BAND = 1000  # of an address with no drawn name
_OF_FAMILIES = ("y", "yy", "xy", "y_by_size", "f2")


class InBand(NamedTuple):
    """What the list has of one group, on the addresses whose sampling rates are within a factor of four."""

    listed: Floats
    scaled: Floats
    """Those that also stand for names outside a sample of the list."""
    undrawn: Floats
    w: Floats
    """The most that a family which the sample missed could add."""
    heaviest: Floats
    """The largest amount of an undrawn name."""
    neighbours: Floats
    """How many of its undrawn names its own sample must stand for, to tell as much as its neighbours do."""
    addresses: Floats
    """Those that have undrawn names of the group."""


class OnAddress(NamedTuple):
    """One cell on one sampled address. y is a family's count in the cell, and x its size in the cell's group."""

    m: Floats
    a: Floats
    family_size: Floats
    """The mean on the address, and at least 1."""
    undrawn: Floats
    """The group's names that were not drawn."""
    undrawn_squares: Floats
    """The sum of their squared amounts."""
    w: Floats
    x: Floats
    xx: Floats
    p: Floats
    p_of_whole: Floats
    """That of all the cells that differ from this one in the last class alone."""
    y: Floats
    yy: Floats
    xy: Floats
    y_by_size: Floats
    """Each y times its family's whole size, in any group."""
    f2: Floats


class DrawnNames:
    """Those of some whole addresses. The addresses that were visited in full count as one, whose number is 0.

    `units` says for each measure whether a name is one of its unit.
    """

    def __init__(self, keys: KeyReader, drawn: Rows, addresses: int) -> None:
        self._keys = keys
        units, is_alone = drawn["units"], drawn["shows"] == 1
        amounts, parts = drawn["amount"][:, None] * units, drawn["part"][:, None] * units
        families, address = drawn.groups("address", "family"), drawn["address"].astype(np.intp)
        size = families.spread_sum(amounts)
        self.squares: Floats = ((1 + drawn["a"][:, None]) * amounts * size).sum(axis=0)
        """The sum of the squared sizes of their families."""
        in_unit, in_all = summed(parts, address, addresses), summed(drawn["part"], address, addresses)
        # A name's part in its address's mean. Where no drawn name heads a domain, all names serve.
        in_mean = np.where(
            in_unit[address] > 0, ratio(parts, in_unit[address]), (drawn["part"] / in_all[address])[:, None]
        )
        # A page that several families show is a template, and the undrawn families add nothing to it.
        self._drawn = drawn.beside(
            family=families.of,
            amounts=amounts,
            size=size,
            p=in_mean * is_alone,
            y=amounts * is_alone,
            f2=drawn["amount"][:, None] * (drawn["shows"] == 2),
        )
        self._donors = self._drawn.where(address > 0)
        m, a, band = np.zeros(addresses), np.zeros(addresses), np.full(addresses, _NO_BAND)
        for values, of_donors in ((m, self._donors["m"]), (a, self._donors["a"])):
            values[self._donors["address"]] = of_donors
        band[self._donors["address"]] = np.log2(1 + self._donors["a"]) // 2
        family_size = np.maximum(1, ratio(in_unit, m[:, None]))
        columns = {"m": m[:, None], "a": a[:, None], "band": band, "family_size": family_size}
        self._addresses = Rows(addresses, columns.__getitem__)

    def in_groups(self, split: Split, listed: Rows) -> "GroupsOnAddresses":
        """`listed` has the sums of all the names that these addresses have in each group."""
        keys, by = self._keys, [*self._keys.columns(split.groups), "address"]
        listed = keys.spread(listed, split.groups)
        groups = listed.groups(*by)
        places = listed.take(groups.examples)
        units, undrawn = listed["units"], listed["units"] & listed["undrawn"][:, None]
        amounts = listed["amount"][:, None] * units
        sums = {
            "listed": groups.sum(amounts),
            "scaled": groups.sum(amounts * listed["scaled"][:, None]),
            "undrawn": groups.sum(amounts * undrawn),
            "undrawn_squares": groups.sum(listed["squares"][:, None] * undrawn),
            "heaviest": groups.largest(listed["number"][:, None] * undrawn),
        }
        addresses = self._addresses.take(places["address"])
        mean = ratio(sums["undrawn"], groups.sum(listed["part"][:, None] * undrawn))
        sums["w"] = np.maximum(addresses["a"] * addresses["family_size"] * mean, sums["heaviest"])

        members = keys.spread(self._drawn.where(self._drawn["in_group"]), split.groups)
        families = members.groups(*by[:-1], "family")
        members = members.beside(in_group_family=families.of, x=families.spread_sum(members["amounts"]))
        sampled = members.where(members["address"] > 0).merged(["in_group_family", "scaled"], ["amounts"])
        place = places.places_of(sampled, *by)
        sums["x"] = summed(sampled["amounts"], place, places.count)
        sums["xx"] = summed(sampled["amounts"] ** 2, place, places.count)
        own = {name: addresses[name] for name in ("m", "a", "band", "family_size")}
        return GroupsOnAddresses(keys, split, places.beside(**sums, **own), members, self._donors)


class GroupsOnAddresses:
    """Each group of one split on each address: its `places`, and its `members` among the drawn names."""

    def __init__(self, keys: KeyReader, split: Split, places: Rows, members: Rows, donors: Rows) -> None:
        self._keys = keys
        self._groups = split.groups
        self._places = places
        self._members = members
        self._donors = donors

    def listed(self) -> tuple[list[Values], InBand, Places]:
        """A group's values are followed by the address's band. `w` may still be above the band's undrawn names."""
        places = self._places
        worth = np.minimum(places["m"] / _NEIGHBOURS_FOR_ONE, _MOST_NEIGHBOURS_WORTH)
        worth[places["band"] == _NO_BAND] = _MOST_NEIGHBOURS_WORTH
        places = places.beside(
            neighbours=np.minimum(places["w"], places["undrawn"]) * worth,
            addresses=(places["undrawn"] > 0).astype(float),
        )
        values, cells = self._keys.cells(places, self._groups, "band")
        return values, InBand._make(places[name] for name in InBand._fields), cells

    def cells(self, split: Split) -> Iterator[tuple[list[Values], OnAddress, Places]]:
        """Each cell's values are followed by whether it meets the scope's condition, and by the address's band."""
        found = self._found(split)
        if (in_full := found.where(found["address"] == 0)).count:
            none = np.zeros_like(in_full["y"])
            sums = (in_full[name] if name in _OF_FAMILIES else none for name in OnAddress._fields)
            values, cells = self._keys.cells(
                in_full.beside(band=in_full["address"]), split.keys, "passes", "band"
            )
            yield values, OnAddress._make(sums), cells
        if self._donors.count and self._places.count:
            for pairs in self._on_sampled(split, found.where(found["address"] > 0)):
                values, cells = self._keys.cells(pairs, split.keys, "passes", "band")
                yield values, OnAddress._make(pairs[name] for name in OnAddress._fields), cells

    def _classed(self, names: Rows, split: Split) -> Rows:
        passes = names["in_class"] if split.is_filtered else np.ones(names.count, bool)
        return self._keys.spread(names.beside(passes=passes), split.classes)

    def _found(self, split: Split) -> Rows:
        """The sums over the families of each cell on each address."""
        by = [*self._keys.columns(split.classes), "passes"]
        families = self._classed(self._members, split).merged(["in_group_family", *by], ["y", "f2"])
        y = families["y"]
        families = families.beside(yy=y * y, xy=y * families["x"], y_by_size=y * families["size"])
        return families.merged([*self._keys.columns(split.groups), "address", *by], _OF_FAMILIES)

    def _means(self, split: Split) -> Rows:
        """Of each class on each address, in the order of the addresses. They are over its drawn names in any group."""
        classes = self._keys.columns(split.classes)
        means = self._classed(self._donors, split).merged(["address", "passes", *classes], ["p"])
        p = np.minimum(1, means["p"])
        of_whole = np.minimum(1, means.groups("address", "passes", *classes[:-1]).spread_sum(p))
        return means.beside(p=p, p_of_whole=of_whole).take(means["address"].argsort())

    def _on_sampled(self, split: Split, found: Rows) -> Iterator[Rows]:
        """Each group on an address meets each class that any of the address's drawn names has."""
        places, means = self._places, self._means(split)
        of_means = ["passes", *self._keys.columns(split.classes)]
        first, last = (means["address"].searchsorted(places["address"], side) for side in ("left", "right"))
        ends = (last - first).cumsum()
        shift = ends - last  # from a mean's place to that of its pair
        pair_found = shift[places.places_of(found, *self._keys.columns(split.groups), "address")]
        pair_found += means.places_of(found, "address", *of_means)
        for start in range(0, ends[-1], rows_at_once()):
            numbers = np.arange(start, min(ends[-1], start + rows_at_once()))
            place = ends.searchsorted(numbers, "right")
            its_means = means.take(numbers - shift[place])
            columns = {name: its_means[name] for name in (*of_means, "p", "p_of_whole")}
            is_here = (pair_found >= start) & (pair_found <= numbers[-1])
            here, rows = found.where(is_here), pair_found[is_here] - start
            for name in _OF_FAMILIES:
                columns[name] = np.zeros_like(columns["p"])
                columns[name][rows] = here[name]
            yield places.take(place).beside(**columns)
