"""Each name of one survey beside itself in another: what came, went or switched, and what only one could tell."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from webcensus.estimators.cells.arrays import Array, Pile, Rows
from webcensus.estimators.compare.change import Cause, Growth, InconclusiveNames, Switch, Turnover, tidy
from webcensus.estimators.compare.sides import BOTH, FLAGS, NEW, OLD, STATE, WHOLE, Sides, Table
from webcensus.estimators.dimensions import UNKNOWN
from webcensus.estimators.intervals import Floats
from webcensus.estimators.measures import Measure

# Under two seeds, a name rarer than this in both samples would stand for too many to be worth counting.
_LEAST_JOINT_CHANCE = 0.01
_CAUSES = 3
SITES = Table(WHOLE, Measure.SITES)
PAIRED_COLUMNS = ("side", "ip", "q", *STATE)
"""Beside `unit`."""


class _Counted(NamedTuple):
    """What one survey's names add to the tables of a measure."""

    names: Rows
    is_read: Array
    chance: Floats
    is_counted: Array
    stands_for: Floats
    """If it is counted. A page that several families show is no sample of more."""
    is_open: Array
    """Whether it is in doubt in any table."""
    may_move: Array
    """Whether it is in doubt in a table whose key it lacks."""

    @classmethod
    def of(cls, sides: Sides, table: Table, names: Rows) -> "_Counted":
        is_read, chance, shows = (
            sides.is_read(table, names),
            sides.chance(table, names),
            sides.shows(table, names),
        )
        may_count = is_read & (names["in_class"] | names["no_class"])
        may_move = may_count & names["is_unit"] & (shows > 0)
        is_open = (may_count & sides.might_count(table, names)) | (
            may_move & (names["no_group"] | names["no_class"])
        )
        stands_for = (names["number"] if table.is_summed else 1.0) / np.where(shows > 1, 1.0, chance)
        is_counted = may_move & names["in_group"] & names["in_class"]
        return cls(names, is_read, chance, is_counted, stands_for, is_open, may_move)


_Both = tuple[_Counted, _Counted]


class Pairs:
    """Sums over the names that differ between the surveys, or are in doubt. Most names are neither."""

    def __init__(self, sides: Sides, slices: Iterable[Rows], *, are_independent: bool) -> None:
        """The `slices` have the names that a survey lists, or may list, in the scope. A unit is in one of them."""
        self._sides = sides
        self._are_independent = are_independent
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._hidden = {table: Pile(by=["side", "key"], sums=["doubt"]) for table in sides.tables}
        tables = [
            table for table in sides.tables if table.name != WHOLE and not table.measure.counting.per_address
        ]
        self._moves = {table: Pile(by=["key", "network"], sums=["sites"]) for table in tables}
        self._switches = {
            table: Pile(by=["key", "to"], sums=["sites", "seen"])
            for table in tables
            if not (table.is_summed or sides.is_list(table.name))
        }
        for names in slices:
            self._add(*self._paired(names))

    def _paired(self, names: Rows) -> tuple[Rows, Rows]:
        """Where a survey lacks the name, none of its flags is set."""
        units = names.groups("unit")
        places = np.full((len(BOTH), units.count), -1)
        places[names["side"], units.of] = np.arange(names.count)
        old, new = map(names.take, places)
        # An undrawn name's chance moves whenever its address gains a family, and changes nothing.
        is_kept = (places < 0).any(axis=0) | _is_inconclusive(old) | (old["drawn"] & (old["q"] != new["q"]))
        for column in STATE:
            differs = old[column] != new[column]
            is_kept[np.flatnonzero(differs) // (differs.size // units.count)] = True
        if self._are_independent:
            is_kept |= self._sides.chance(SITES, old) * self._sides.chance(SITES, new) < _LEAST_JOINT_CHANCE
        sides = []
        for n, kept in zip(BOTH, places[:, is_kept], strict=True):
            self._sums[f"names {n}"] += float(names["s"] @ (names["in_group"] & (names["side"] == n)))
            side, has = names.take(kept), kept >= 0
            sides.append(side.beside(has=has, **{flag: side[flag] & has for flag in FLAGS}))
        return sides[OLD], sides[NEW]

    def _add(self, old: Rows, new: Rows) -> None:
        sides = self._sides
        self._sums["added"] += float(new["s"] @ _is_only_in(new, old))
        self._sums["removed"] += float(old["s"] @ _is_only_in(old, new))
        counted: dict[tuple[Table, bool], _Both] = {}
        for table in sides.tables:
            if (alike := (table.whole, sides.is_listed(table))) not in counted:
                counted[alike] = _Counted.of(sides, table, old), _Counted.of(sides, table, new)
            both = counted[alike]
            self._add_hidden(table, both)
            if table in self._moves:
                self._add_moves(table, both)
            if table in self._switches:
                joint = self._joint_weight(both)
                keys = {"key": sides.key(table.name, old), "to": sides.key(table.name, new)}
                switches = old.beside(**keys, sites=joint, seen=np.ones(old.count))
                self._switches[table].add(switches.where(self._has_switched(table, both) & (joint > 0)))
            if table == SITES:
                self._add_turnover(both)

    def _add_hidden(self, table: Table, both: _Both) -> None:
        """A site is in doubt only for the facts that it hid. One behind a bot wall still showed its banner."""
        sides, name = self._sides, table.name
        doubts = [
            side.stands_for * (side.is_open | (side.may_move & sides.no_key(name, side.names)))
            for side in both
        ]
        for n, other in ((OLD, NEW), (NEW, OLD)):
            if not len(places := np.flatnonzero(doubts[n] > doubts[other])):
                continue
            ours, theirs, is_shown = both[n].names, both[other].names, both[other].is_counted
            key = np.where(is_shown, sides.key(name, theirs), sides.key(name, ours))
            rows = ours.beside(side=np.full(ours.count, n), key=key, doubt=doubts[n] - doubts[other]).take(
                places
            )
            is_known = (is_shown | ~sides.no_key(name, ours))[places]
            self._hidden[table].add(sides.codes[name].spread(rows.where(is_known), "key"))
            self._sums[f"hidden {n} {table}"] += float(rows["doubt"] @ ~is_known)

    def _add_moves(self, table: Table, both: _Both) -> None:
        sides = self._sides
        columns = [
            {
                "key": sides.key(table.name, side.names),
                "network": sides.key("network" if "network" in sides.codes else WHOLE, side.names),
                "sites": side.stands_for * side.is_counted,
            }
            for side in both
        ]
        has_moved = np.logical_or.reduce([columns[OLD][name] != columns[NEW][name] for name in columns[OLD]])
        columns[OLD]["sites"] = -columns[OLD]["sites"]
        moves = [
            side.names.beside(**own).where(has_moved & side.is_counted)
            for side, own in zip(both, columns, strict=True)
        ]
        self._moves[table].add(sides.codes[table.name].spread(Rows.of(moves), "key"))

    def _add_turnover(self, both: _Both) -> None:
        before, after = both
        old, new, was, is_now = before.names, after.names, before.is_counted, after.is_counted
        joint, one = self._joint_weight(both), np.ones(old.count)
        vendor, network = (
            self._has_switched(SITES._replace(name=name), both) for name in ("vendor", "network")
        )
        untold_before, untold_after = _is_inconclusive(old) & ~was, _is_inconclusive(new) & ~is_now
        terms = {
            "on added": (after.stands_for, is_now & _is_only_in(new, old)),
            "on removed": (before.stands_for, was & _is_only_in(old, new)),
            "born": (joint, is_now & old["in_group"] & ~was & ~_is_inconclusive(old)),
            "died": (joint, was & new["in_group"] & ~is_now & ~_is_inconclusive(new)),
            "switched": (joint, vendor | network),
            "switched vendor": (joint, vendor),
            "switched network": (joint, network),
            "untold before": (one, untold_before),
            "untold after": (one, untold_after),
            "untold in both": (one, untold_before & untold_after),
            "beyond reach": (one, old["has"] & new["has"] & _is_beyond_reach(both)),
        }
        for name, (values, is_included) in terms.items():
            self._sums[name] += float(values @ is_included)

    def _has_switched(self, table: Table, both: _Both) -> Array:
        """A switch needs a value that both surveys could tell."""
        sides, old, new = self._sides, both[OLD].names, both[NEW].names
        if table.name not in sides.codes:
            return np.zeros(old.count, bool)
        [unknown] = sides.codes[table.name].items.of([UNKNOWN])
        switched: Array = sides.key(table.name, old) != sides.key(table.name, new)
        for side in both:
            is_told = (sides.key(table.name, side.names) != unknown) & ~sides.no_key(table.name, side.names)
            switched &= side.is_counted & is_told
            if not sides.is_listed(table):
                switched &= ~side.names["untold"]
        # An address that a newer database gives to another network has moved no site.
        if table.name == "network":
            switched &= (old["ip"] != new["ip"]) & (old["ip"] > 0) & (new["ip"] > 0)
        return switched

    def _joint_weight(self, both: _Both) -> Floats:
        """What a name stands for that both surveys read. It is 0 for any other."""
        old, new = both
        is_read = old.is_read & new.is_read
        if self._are_independent:
            return np.where(is_read & ~_is_beyond_reach(both), 1 / (old.chance * new.chance), 0.0)
        return np.where(
            is_read, 1 / np.minimum(old.chance, new.chance), 0.0
        )  # the smaller sample is in the larger

    # What the sums say.

    def hidden(self, table: Table) -> defaultdict[tuple[int, str | None], float]:
        """By survey and row, what it could not tell and the other could. Under None is what may belong to any row."""
        found: defaultdict[tuple[int, str | None], float] = defaultdict(float)
        for rows in self._hidden[table]:
            keys = zip(rows["side"].tolist(), self._sides.codes[table.name].values(rows["key"]), strict=True)
            found.update(zip(keys, rows["doubt"].tolist(), strict=True))
        found.update({(n, None): self._sums[f"hidden {n} {table}"] for n in BOTH})
        return found

    def growth(self, *, same_draw: bool = True) -> Growth:
        """Between two different samples of a list, only the net change can be told."""
        old, new, added, removed = map(
            round, self._totals(f"names {OLD}", f"names {NEW}", "added", "removed")
        )
        if not same_draw:
            return Growth(old=old, new=new, added=max(0, new - old), removed=max(0, old - new))
        return Growth(old=old, new=new, added=added, removed=removed)

    def inconclusive(self) -> InconclusiveNames:
        old, new, both = map(int, self._totals("untold before", "untold after", "untold in both"))
        return InconclusiveNames(old=old, new=new, both=both)

    def turnover(self, *, same_draw: bool) -> Turnover:
        """Between two different samples of a list, a name that only one of them has was not added or removed."""
        added, removed = self._totals("on added", "on removed") if same_draw else (0.0, 0.0)
        born, died, either, by_vendor, by_network = self._totals(
            "born", "died", "switched", "switched vendor", "switched network"
        )
        return Turnover(
            new=tidy(added + born),
            new_on_added_names=added,
            gone=tidy(removed + died),
            gone_with_removed_names=removed,
            switched=either,
            switched_vendor=by_vendor,
            switched_network=by_network,
        )

    def beyond_reach(self) -> int:
        """The names of both lists that two independent samples are too unlikely to share."""
        return int(self._sums["beyond reach"])

    def switches(self, table: Table) -> list[Switch]:
        values = self._sides.codes[table.name].values
        found: list[Switch] = [
            {"from": before, "to": after, "sites": tidy(sites), "seen": int(seen)}
            for rows in self._switches[table]
            for before, after, sites, seen in zip(
                values(rows["key"]),
                values(rows["to"]),
                rows["sites"].tolist(),
                rows["seen"].tolist(),
                strict=True,
            )
        ]
        return sorted(found, key=lambda switch: (-switch["sites"], switch["from"], switch["to"]))

    def causes(self, table: Table, changes: Mapping[str, float]) -> dict[str, list[Cause]]:
        """For some rows' changes, the networks that moved each most in its direction."""
        codes = self._sides.codes
        parts: dict[str, list[tuple[str, float]]] = {key: [] for key in changes}
        for rows in self._moves.get(table, ()):  # an address is not the sum of its names
            rows = rows.where(np.isin(rows["key"], codes[table.name].items.of(changes)))
            networks = (
                codes["network"].values(rows["network"]) if "network" in codes else [UNKNOWN] * rows.count
            )
            keys = codes[table.name].values(rows["key"])
            for key, network, part in zip(keys, networks, map(tidy, rows["sites"].tolist()), strict=True):
                if part * changes[key] > 0:
                    parts[key].append((network, part))
        return {key: _largest(parts[key], change) for key, change in changes.items()}

    def _totals(self, *names: str) -> list[float]:
        return [tidy(self._sums[name]) for name in names]


def _largest(parts: list[tuple[str, float]], change: float) -> list[Cause]:
    gross = sum(part for _, part in parts)
    return [
        Cause(network=network, change=part, share=tidy(part / change), share_of_gross=tidy(part / gross))
        for network, part in sorted(parts, key=lambda cause: (-abs(cause[1]), cause[0]))[:_CAUSES]
    ]


def _is_beyond_reach(both: _Both) -> Array:
    return both[OLD].chance * both[NEW].chance < _LEAST_JOINT_CHANCE


def _is_only_in(ours: Rows, theirs: Rows) -> Array:
    return np.logical_and(ours["in_group"], ~theirs["in_group"])


def _is_inconclusive(names: Rows) -> Array:
    return np.logical_and(names["drawn"], names["untold"] | names["no_class"])
