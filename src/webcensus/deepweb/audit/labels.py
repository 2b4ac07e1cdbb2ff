"""The audit: which sites a person is asked about, and keeping the answers."""

import contextlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from webcensus.audit.keeping import claimed
from webcensus.errors import InputError
from webcensus.estimate.deep.settings import deep_settings
from webcensus.estimate.deep.units import read_units
from webcensus.store.database import stream
from webcensus.store.folder import Folder
from webcensus.store.tables import AUDIT


class Label(NamedTuple):
    """A person's label for one site."""

    host: str
    deep: bool | None
    """None where the person looked and could not tell, as when the site is down."""
    databases: int | None = None

    @property
    def is_contradictory(self) -> bool:
        return self.databases is not None and (self.databases < 0 or bool(self.deep) != bool(self.databases))


class FormPlace(NamedTuple):
    page: str
    action: str | None


class AuditSite(NamedTuple):
    """What a person is shown. The classifier's verdict is left out, so as not to lead them."""

    host: str
    url: str | None
    title: str | None
    forms: list[FormPlace]
    label: Label | None


_SITES = """
    WITH chosen AS (SELECT unnest($1::TEXT[]) AS unit, generate_subscripts($1::TEXT[], 1) AS place),
    places AS (
        SELECT host, list([url, action] ORDER BY depth, url, action) AS places
        FROM (FROM forms QUALIFY row_number() OVER (PARTITION BY host, form ORDER BY depth, url) = 1) GROUP BY host
    )
    SELECT host, url, title, coalesce(places, []), audit.host NOTNULL, deep, audit.databases
    FROM chosen JOIN deep_sites USING (unit) LEFT JOIN places USING (host) LEFT JOIN audit USING (host)
    WHERE distinct_site ORDER BY place, host
"""


def audit_sample(path: Path, *, labels: int | None = None) -> list[AuditSite]:
    """The sites to label, ordered so that the first n of them are a fair sample for any n.

    `labels` is the number of families to aim at. By default it is the number stored with the survey.
    """
    folder = Folder.open(path)
    settings = deep_settings(finished_deep(folder) | ({"audit_labels": labels} if labels else {}))
    with folder.connect() as db:
        units = read_units(db, settings)
        chosen = units.audit.order[: max(1, units.audit.wanted, units.audit.done)]
        rows = db.execute(_SITES, [[units.keys[unit] for unit in chosen]]).fetchall()
    return [
        AuditSite(
            host,
            url,
            title,
            [FormPlace(*place) for place in places],
            Label(host, deep, databases) if answered else None,
        )
        for host, url, title, places, answered, deep, databases in rows
    ]


def auditable_hosts(path: Path) -> set[str]:
    """The sites that can take a label: those of this audit's sample, and of any larger one."""
    folder = Folder.open(path)
    finished_deep(folder)
    with folder.connect() as db:
        return set(stream(db, "SELECT host FROM deep_sites WHERE distinct_site AND unit NOTNULL"))


def save_labels(path: Path, labels: Sequence[Label], *, withdrawn: Collection[str] = ()) -> list[Label]:
    """Store labels in place of those hosts' earlier ones, and forget those of the `withdrawn` hosts. All or none.

    It gives the earlier labels that said otherwise.
    """
    with _claimed(path) as folder:
        known = auditable_hosts(path)
        for label in labels:
            if label.host not in known:
                raise InputError(
                    f"{label.host!r} is no site of this deep-web sample: label those that audit lists"
                )
            if label.is_contradictory:
                raise InputError(f"{label.host} has databases if it is deep, and only then: mend its label")
        latest = {label.host: label._asdict() for label in labels}
        with folder.connect(writer=True) as db:
            earlier = db.sql(f"FROM {AUDIT.name}").to_arrow_table().to_pylist()
            rows = {row["host"]: row for row in earlier if row["host"] not in withdrawn} | latest
            db.register("labels", pa.Table.from_pylist(list(rows.values()), AUDIT.schema))
            folder.write(db, AUDIT.name, "FROM labels ORDER BY host")
    return [Label(**row) for row in earlier if latest.get(row["host"], row) != row]


def aim_at(path: Path, labels: int) -> None:
    """Set the number of families at which the audit is complete."""
    with _claimed(path) as folder:
        finished_deep(folder)["audit_labels"] = labels
        folder.save()


def finished_deep(folder: Folder) -> dict[str, Any]:
    settings = folder.manifest.deep
    if not settings or not settings.get("finished"):
        raise InputError(
            f"{folder.path} has no finished deep-web survey to audit: run `webcensus deep` on it first"
        )
    return settings


def _claimed(path: Path) -> contextlib.AbstractContextManager[Folder]:
    folder = Folder.open(path)
    finished_deep(folder)
    return claimed(folder)
