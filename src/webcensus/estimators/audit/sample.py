"""The sample of any audit: which labels count so far, and what chance each stands for.

Units are taken in the order of `u / size`, so the first n are a fair sample for any n (priority sampling). A unit's
size follows from its stratum, which `analyse` or a later release can change. So once a sample is labelled to its end,
its units are stored with their chances, in the table `audit_chances`.

If more is then asked for, the sample is the stored one together with the start of the present order. Both take a unit
whose `u` is under some limit, so its chance of being in either is the larger of its two chances.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from webcensus.estimators.intervals import Floats
from webcensus.store.folder import Folder
from webcensus.store.tables import AUDIT_CHANCES

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

FEWEST_LABELS = 30
_MANY_SKIPS = 0.2
_TOO_MANY_SKIPS = 0.5


class AuditFrame(NamedTuple):
    """The units from which an audit draws."""

    keys: Sequence[str]
    size: Floats
    stratum: Ints
    u: Floats
    answered: Flags
    skipped: Flags
    """Those of the answered at which the person looked, and could not tell."""


class Aim(NamedTuple):
    """What a sample is drawn for."""

    labels: int
    templates: int
    frame: int
    """A count that changes when the survey gains units, which had no chance in an earlier sample."""


class StoredChance(NamedTuple):
    unit: str
    stratum: int
    """0 for a template, which is asked about for certain."""
    chance: float


class FinishedSample(NamedTuple):
    """A sample that was labelled to its end: one audit's rows of `audit_chances`."""

    units: list[StoredChance]
    scale: float
    aim: Aim

    def covers(self, aim: Aim) -> bool:
        """Whether it is all the sample that is asked for."""
        return self.aim.frame == aim.frame and self.aim.labels >= aim.labels


@dataclass(frozen=True, slots=True)
class AuditSample:
    """An audit as far as it has come. Only the units before the first gap in its order are a fair sample."""

    order: Ints
    """The units that can be drawn, in the order in which a growing audit takes them in."""
    wanted: int
    """How many of them make the audit sample."""
    done: int
    """How many are labelled or skipped before the first that is neither."""
    usable: int
    """Those of `done` that are labelled."""
    scale: float
    """The chance of a unit of size 1, before it is cut off at 1."""
    stratum: Ints
    chance: Floats
    """A unit's chance of being among those `done`."""
    kept: Floats
    """A unit's chance of being labelled, if its label counts. It is 1 for a unit of no size, and else 0."""
    has_all_strata: bool
    """False if the person skipped every unit that they reached in some stratum, so that no label stands for it."""

    @property
    def asked(self) -> Ints:
        return self.order[: max(1, self.wanted, self.done)]

    @property
    def finished(self) -> bool:
        return self.done >= max(1, self.wanted)

    @property
    def representative(self) -> bool:
        return self.has_all_strata and self.done - self.usable <= _TOO_MANY_SKIPS * self.done

    @property
    def complete(self) -> bool:
        return self.finished and self.representative

    def chances(self, keys: Sequence[str]) -> list[StoredChance]:
        done = self.order[: self.done]
        return [StoredChance(keys[unit], int(self.stratum[unit]), float(self.chance[unit])) for unit in done]

    def warnings(self) -> Iterator[str]:
        skipped = f"The audit skipped {self.done - self.usable:,} of {self.done:,}"
        if not self.representative:
            cause = f"{skipped}, more than half" if self.has_all_strata else f"{skipped}, and all of one kind"
            yield f"{cause}, so its labels are no fair sample and correct nothing: label some of the skipped sites."
        elif self.complete and self.done - self.usable > _MANY_SKIPS * self.done:
            yield f"{skipped}. The bounds hold only if the skipped sites are like the labelled ones."
        if self.complete and self.usable < FEWEST_LABELS and self.done < len(self.order):
            yield f"The audit rests on only {self.usable} labels, so its bounds are wide: raise audit --labels."


def audit_so_far(
    frame: AuditFrame,
    wanted: int,
    *,
    scale: float | None = None,
    earlier: FinishedSample | None = None,
    is_final: bool = False,
) -> AuditSample:
    """`scale` is given where the `wanted` units are those with `u < scale * size`, and not a fixed number of them.

    The units of an `earlier` sample come first. If it `is_final`, they are the whole sample.
    """
    size, u = frame.size, frame.u
    stratum, chance = frame.stratum.copy(), np.zeros(len(size))
    places = {key: place for place, key in enumerate(frame.keys)}
    stored = [row for row in earlier.units if row.unit in places] if earlier else []
    first = np.array([places[row.unit] for row in stored], np.int64)
    stratum[first] = [row.stratum for row in stored]
    chance[first] = [row.chance for row in stored]

    sized = np.flatnonzero(size)
    ranked = sized[np.argsort(u[sized] / size[sized], kind="stable")]
    is_new = ~np.isin(ranked, first)
    order = np.concatenate([first, ranked[is_new]])
    if earlier and stored and is_final:
        wanted = done = len(stored)
        scale = earlier.scale
    else:
        wanted = len(stored) + int(is_new[:wanted].sum())
        done = int(np.argmin(np.append(frame.answered[order], False)))
        if scale is None or done != wanted:
            # The rank of the first unit left out is the threshold that keeps a total unbiased.
            scale = float(u[order[done]] / size[order[done]]) if done < len(order) else np.inf
        chance[sized] = np.clip(scale * size[sized], chance[sized], 1.0)

    reached = order[:done]
    kept = (size == 0).astype(np.float64)
    has_all_strata = True
    for tier in np.unique(stratum[reached]):
        peers = reached[stratum[reached] == tier]
        told = peers[~frame.skipped[peers]]
        # The others of its stratum stand in for a skipped unit: with 2 of 10 skipped, each label weighs 10/8 as much.
        kept[peers] = 0.0
        kept[told] = chance[told] * len(told) / len(peers)
        has_all_strata &= len(told) > 0
    usable = int(np.count_nonzero(~frame.skipped[reached]))
    return AuditSample(order, wanted, done, usable, scale, stratum, chance, kept, has_all_strata)


def read_finished(db: DuckDBPyConnection, audit: str) -> FinishedSample | None:
    of_audit = f"FROM {AUDIT_CHANCES.name} WHERE audit = ? ORDER BY place"
    rows = db.execute(f"SELECT unit, stratum, chance {of_audit}", [audit]).fetchall()
    if not rows:
        return None
    [(scale, *aim)] = db.execute(
        f"SELECT scale, labels, templates, frame {of_audit} LIMIT 1", [audit]
    ).fetchall()
    return FinishedSample([StoredChance(*row) for row in rows], scale, Aim(*aim))


def store_finished(db: DuckDBPyConnection, folder: Folder, audit: str, sample: FinishedSample) -> None:
    """In place of that audit's earlier one. The caller holds the folder's lock."""
    earlier = read_finished(db, audit)
    if earlier and earlier.aim.frame == sample.aim.frame:  # an aim that was met stays met
        sample = sample._replace(aim=Aim(*map(max, earlier.aim, sample.aim)))
    if sample == earlier:
        return
    rows = [(audit, place, *row, sample.scale, *sample.aim) for place, row in enumerate(sample.units, 1)]
    db.register("finished", pa.Table.from_batches([AUDIT_CHANCES.batch(rows)]))
    others = f"FROM {AUDIT_CHANCES.name} WHERE audit NOT IN (SELECT audit FROM finished)"
    folder.write(db, AUDIT_CHANCES.name, f"{others} UNION ALL BY NAME FROM finished ORDER BY audit, place")
