"""What is done with any audit: its sample is handed out, and its labels are taken back and kept.

An audit is a subclass of `Audit`, which describes its sample, its columns and choices, and its table.
"""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import pyarrow as pa

from webcensus.audits.pages import page_texts, rendered_titles
from webcensus.audits.sheet import HOST, SKIP, Label, no_such_site, read_sheet, writing_sheet
from webcensus.erasures import Erasures
from webcensus.errors import InputError, reason_of
from webcensus.estimators.audit.sample import AuditSample
from webcensus.present.redaction import without_opt_outs
from webcensus.present.report.publish import renew_report
from webcensus.progress import log
from webcensus.store.database import literals, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.store.opening import open_to_write
from webcensus.store.opt_outs import OptOuts
from webcensus.store.tables import Table

TableRows = dict[str, dict[str, Any]]
"""By the host that was labelled."""

_MOST_NAMED = 5


class FormPlace(NamedTuple):
    page: str
    action: str | None


class AskedSite(NamedTuple):
    """What a person is shown. The classifier's verdict is left out, so as not to lead them."""

    host: str
    url: str | None
    title: str | None
    label: Label | None
    template: str | None = None
    """The one for which it stands, if its label counts for other sites too."""
    sites: float = 1
    forms: Sequence[FormPlace] = ()

    @property
    def word(self) -> str | None:
        return self.label.word if self.label else None

    @property
    def key(self) -> str:
        """What its label is stored for."""
        return self.template or self.host

    @property
    def settles(self) -> int | None:
        return round(self.sites) if self.template else None


class Audit(ABC):
    """One audit of one survey, as it stood when it was first looked at."""

    of: str
    """Its name in `--of`."""
    sheet: str
    """The usual name of its CSV."""
    columns: tuple[str, ...]
    """Those that a person fills in: the choice, and then the number, if it asks for one."""
    choices: Mapping[str, str]
    """Each word with its meaning. Every audit also takes `skip`."""
    nothing_to_label: ClassVar[str]
    sites: ClassVar[str]
    """The view that has the sites to be labelled."""
    table: ClassVar[Table]
    key: ClassVar[str]
    """The column of `table` that says what a label is for."""

    def __init__(self, folder: Folder, opt_outs: OptOuts | None = None) -> None:
        """The survey's own opt-outs are added to those given."""
        self.folder = folder
        self.opt_outs = (opt_outs or OptOuts()).with_those_of([folder.manifest])

    def afresh(self) -> Self:
        return type(self)(Folder.open(self.folder.path), self.opt_outs)

    @cached_property
    def asked(self) -> list[AskedSite]:
        """The sites to label, ordered so that the first n of them are a fair sample for any n."""
        titles = rendered_titles(self.folder)
        shown = [
            site._replace(title=titles.get(site.host, site.title))
            for site in self._drawn
            if site.host not in self._withheld
        ]
        return without_opt_outs(shown, self.opt_outs, public=[site.host for site in shown])

    @cached_property
    def passed_over(self) -> dict[str, Label]:
        """A site that has opted out stays in the sample, as one that was skipped unless it has a label."""
        return {
            site.host: Label(SKIP) for site in self._drawn if site.host in self._withheld and not site.label
        }

    @cached_property
    def _drawn(self) -> list[AskedSite]:
        return self.draw()

    @cached_property
    def _withheld(self) -> set[str]:
        return self.opted_out([site.host for site in self._drawn])

    def opted_out(self, hosts: Sequence[str]) -> set[str]:
        rows = f"(FROM {self.sites} WHERE host IN {literals(['', *hosts])})"
        with self.folder.connect() as db:
            return set(stream(db, f"SELECT host FROM {rows} WHERE NOT ({self.opt_outs.shown_sql(db, rows)})"))

    @abstractmethod
    def draw(self) -> list[AskedSite]: ...

    @abstractmethod
    def sample(self) -> AuditSample: ...

    def texts(self) -> dict[str, str]:
        """By host, the text of the pages that the survey holds."""
        return page_texts(self.folder, [site.host for site in self.asked], self.opt_outs)

    def unknown(self, hosts: Iterable[str]) -> list[str]:
        """Those that the survey lacks. Any other takes a label, since it may have been asked about earlier."""
        asked = {site.host for site in self.asked}
        if not (others := [host for host in hosts if host not in asked]):
            return []
        with self.folder.connect() as db:
            names = "SELECT host FROM hosts UNION ALL SELECT host FROM deep_sites"
            known = set(stream(db, f"FROM ({names}) WHERE host IN {literals(others)}"))
        return [host for host in others if host not in known]

    @abstractmethod
    def details(self) -> Iterator[dict[str, object]]:
        """For each site that is asked about, the sheet's cells that follow its label."""

    @abstractmethod
    def read_label(self, *cells: str) -> Label:
        """The label in a row's `columns`. It raises RowFault if that is unclear."""

    @abstractmethod
    def rows_of(self, labels: Mapping[str, Label], settles: Mapping[str, bool | None]) -> TableRows:
        """Labels as rows of `table`. `settles` has what a sheet says of its rows, as in `FilledRow`."""

    @staticmethod
    @abstractmethod
    def label_in(row: Mapping[str, Any]) -> Label: ...

    @abstractmethod
    def aim(self, manifest: Manifest, numbers: Mapping[str, int]) -> None:
        """Set the `labels` or `templates` at which the audit is complete."""

    @abstractmethod
    def keep_chances(self, folder: Folder) -> None: ...

    def after_labels(self, folder: Folder) -> None:  # noqa: B027 - most audits have nothing more to write
        """Write what follows from the stored labels."""


class Audited(NamedTuple):
    """What `audit` did."""

    of: str
    sheet: Path
    sites: int
    """The rows of the audit's sample."""
    templates: int
    """Those of them that stand for a template."""
    settled_sites: int
    """The sites that show those templates."""
    unlabelled: int
    stored: int
    replaced: dict[str, str]
    """By host, the earlier labels that said otherwise. They may be another person's."""


def hand_out(audit: Audit, out: Path, numbers: Mapping[str, int]) -> Audited:
    """`numbers` are the `labels` and `templates` that were given."""
    audit.aim(audit.folder.manifest, numbers)
    if not audit.asked:
        raise InputError(f"{audit.folder.path} has {audit.nothing_to_label}")
    rows = []
    for order, (site, details) in enumerate(zip(audit.asked, audit.details(), strict=True), 1):
        label = dict(zip(audit.columns, site.label or (None, None), strict=False))
        rows.append({"order": order, HOST: site.host, "url": site.url, **label, **details})
    with writing_sheet(out, rows, taking_back(audit.folder.path, out, audit.of)):
        if numbers or audit.passed_over:
            keep(audit, {}, numbers)
    return _record(audit, out, {}, {})


def take_back(audit: Audit, edited: Path, numbers: Mapping[str, int]) -> Audited:
    audit.aim(audit.folder.manifest, numbers)
    filled = read_sheet(edited, audit.columns, audit.read_label)
    erasures = Erasures(audit.folder.manifest.forgotten)
    forgotten = [filled.pop(host).line for host in list(filled) if erasures.of(host)]
    if unknown := audit.unknown(filled):
        raise InputError(f"{edited}, line {filled[unknown[0]].line}: {no_such_site(unknown[0])}")
    labels = {host: row.label for host, row in filled.items()}
    rows = audit.rows_of(labels, {host: row.settles for host, row in filled.items()})
    replaced = _keep_rows(audit, rows, numbers)
    renew_report(Folder.open(audit.folder.path))
    if forgotten:
        log.warning(f"{edited} has rows of forgotten names, which are left out: line {_some(forgotten)}")
    if _outside(audit, rows):  # storing them may have moved the sample
        audit = audit.afresh()
    if outside := _outside(audit, rows):
        log.warning(
            f"the sample, as it is now, lacks {_some(outside)}. Their labels are kept, and count once it takes them in"
        )
    return _record(audit, edited, rows, replaced)


def _outside(audit: Audit, given: TableRows) -> list[str]:
    """The hosts whose labels are for a site or template that is not asked about."""
    asked = {site.key for site in audit.asked}
    return [host for host, row in given.items() if row[audit.key] not in asked]


def _some(items: Sequence[object]) -> str:
    named = ", ".join(map(str, items[:_MOST_NAMED]))
    return f"{named} and {len(items) - _MOST_NAMED:,} more" if len(items) > _MOST_NAMED else named


def taking_back(survey: Path, sheet: Path, of: str) -> str:
    """The command that reads a sheet."""
    return shlex.join(["webcensus", "audit", str(survey), str(sheet), "--of", of])


def keep(
    audit: Audit, labels: Mapping[str, Label], numbers: Mapping[str, int] | None = None
) -> dict[str, str]:
    """Store labels in place of those hosts' earlier ones, all or none. It gives the earlier that said otherwise."""
    if unknown := audit.unknown(labels):
        raise InputError(f"{unknown[0]!r} is no site of this survey: label those that audit lists")
    return _keep_rows(audit, audit.rows_of(labels, {}), numbers)


def _keep_rows(audit: Audit, given: TableRows, numbers: Mapping[str, int] | None) -> dict[str, str]:
    given = audit.rows_of(audit.passed_over, {}) | given
    is_finished = not _unlabelled(audit, given)
    try:
        with open_to_write(audit.folder.path, needs_pages=False) as folder:
            replaced = _store(audit, folder, given) if given else {}
            if numbers:
                audit.aim(folder.manifest, numbers)
                folder.save()
            if is_finished:
                audit.keep_chances(folder)
    except OSError as error:
        raise InputError(
            f"cannot write in {audit.folder.path} ({reason_of(error)}): mend that, and try again"
        ) from None
    return replaced


def _store(audit: Audit, folder: Folder, given: TableRows) -> dict[str, str]:
    def key_of(row: Mapping[str, Any]) -> tuple[str | None, str]:
        return row.get("question"), row[audit.key]  # all questions share a table

    replaced = {}
    with folder.connect(writer=True) as db:
        rows = {key_of(row): row for row in db.table(audit.table.name).to_arrow_table().to_pylist()}
        for host, row in given.items():
            earlier = audit.label_in(rows.get(key_of(row), row))
            if earlier != audit.label_in(row):
                replaced[host] = str(earlier)
            rows[key_of(row)] = row
        db.register("labels", pa.Table.from_pylist(list(rows.values()), audit.table.schema))
        folder.write(db, audit.table.name, "FROM labels ORDER BY ALL")
    audit.after_labels(folder)
    return replaced


def _unlabelled(audit: Audit, given: TableRows) -> int:
    keys = {row[audit.key] for row in given.values()}
    return sum(site.label is None and site.key not in keys for site in audit.asked)


def _record(audit: Audit, sheet: Path, given: TableRows, replaced: dict[str, str]) -> Audited:
    templates = [site for site in audit.asked if site.template]
    return Audited(
        of=audit.of,
        sheet=sheet,
        sites=len(audit.asked),
        templates=len(templates),
        settled_sites=round(sum(site.sites for site in templates)),
        unlabelled=_unlabelled(audit, given),
        stored=len(given),
        replaced=replaced,
    )
