"""Saying of a result that the tables under it have changed, until it is made again."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from webcensus.store.database import parquet, scalar
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.tables import AUDIT, CATEGORY_LABELS, DEEP_SITES, HOSTS, QUESTION_LABELS

if TYPE_CHECKING:
    from webcensus.store.folder import Folder

REPORT = "report.html"
_CHANGED = "The survey changed after this report was written, so its figures are stale."
_LABELLED = "Labels were given after this report was written, and it leaves them out."
# The tables that a report's figures rest on, with what the report says once one has changed.
UNDER_A_REPORT = {
    HOSTS: _CHANGED,
    DEEP_SITES.name: _CHANGED,
    AUDIT.name: _LABELLED,
    CATEGORY_LABELS.name: _LABELLED,
    QUESTION_LABELS.name: _LABELLED,
}
_NOTICE = '<p class="notice">'
_MEND = " Start <code>webcensus serve</code> again, or run <code>webcensus report</code>.</p>"
_OF_OUR_REPORTS = b'</title>\n<link rel="icon" href="data:,">\n<style>'
_HEAD_BYTES = 2**16

# In the manifest's `deep`, while its results are stale: a digest of the `hosts` that they were made from.
DEEP_BASIS = "made_from_other_hosts"


def reports_in(path: Path) -> list[Path]:
    """The reports of ours that lie in a survey's folder, under any name."""
    pages = (page for page in sorted(path.rglob("*.htm*")) if page.is_file() and not page.is_symlink())
    return [page for page in pages if page == path / REPORT or _is_our_report(page)]


def _is_our_report(page: Path) -> bool:
    if page.name.startswith("."):  # a draft
        return False
    with contextlib.suppress(OSError), page.open("rb") as file:
        return _OF_OUR_REPORTS in file.read(_HEAD_BYTES)
    return False


def is_stale(page: Path) -> bool:
    return page.exists() and _MEND.encode() in page.read_bytes()


def mark_reports_stale(folder: "Folder", cause: str = _CHANGED) -> None:
    """That takes no time, and renewing them can."""
    for page in reports_in(folder.path):
        if not is_stale(page):
            with folder.writing(page) as draft:
                head, body, rest = page.read_text("utf-8", "replace").partition("<body>")
                draft.write_text(head + body + _NOTICE + cause + _MEND + rest, encoding="utf-8")


def reported_entries(manifest: Manifest) -> str:
    """Those of a manifest that change a report where no table changes."""
    audits = manifest.category_audit, (manifest.deep or {}).get("audit_labels")
    has_answers = f"{QUESTION_LABELS.name}.parquet" in (manifest.files or ())
    return repr((manifest.date, audits, has_answers and manifest.questions))


@contextlib.contextmanager
def watching_deep_frame(folder: "Folder") -> Iterator[None]:
    """Around the making of `hosts`. The deep web's results are stale from now on, unless it comes out the same."""
    deep = folder.manifest.deep
    if not (deep and folder.manifest.is_done(Stage.DEEP_SITES) and _has_both_tables(folder)):
        yield
        return
    if DEEP_BASIS not in deep:
        deep[DEEP_BASIS] = _deep_basis(folder)
        folder.save()
    yield
    if deep[DEEP_BASIS] == _deep_basis(folder):
        del deep[DEEP_BASIS]
        folder.save()


def _has_both_tables(folder: "Folder") -> bool:
    return folder.file(HOSTS).exists() and folder.file(DEEP_SITES.name).exists()


def _deep_basis(folder: "Folder") -> str:
    """The frame is the names with an address. Of the pages, only those on the drawn addresses count."""
    page = "category, content, could_not_tell, sampled_families = families"
    drawn = f"SELECT ip FROM {parquet([folder.file(DEEP_SITES.name)])}"
    select = f"""
        SELECT bit_xor(hash(host, ip, if(ip IN ({drawn}), hash({page}), 0)))
        FROM {parquet([folder.file(HOSTS)])} WHERE ip NOTNULL
    """
    with folder.connect(writer=True) as db:
        return str(scalar(db, select))
