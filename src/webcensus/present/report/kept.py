"""What a survey's folder remembers of the reports that lie in it, so that each can be written again as it was."""

import json
from dataclasses import asdict, dataclass, field, replace

import msgspec

from webcensus.errors import require_damage
from webcensus.present.report.options import USUAL, ReportOptions
from webcensus.store.folder import REPORT, REPORT_OPTIONS, Folder
from webcensus.store.holdings import Loss


@dataclass(frozen=True, slots=True)
class KeptReport:
    """Its paths are relative to the folder. That it listed sites is never kept."""

    page: str | None = REPORT
    """None where only its tables lie in the folder."""
    options: ReportOptions = USUAL
    domain: str | None = None
    where: tuple[str, ...] = ()
    other_surveys: tuple[str, ...] = ()
    csv: str | None = None
    csv_files: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Stored:
    reports: list[KeptReport] = field(default_factory=list)


def kept_reports(folder: Folder) -> list[KeptReport]:
    """The folder's own report comes first. Its options stand at the top of the file, as they did in 0.2.0."""
    path = folder.path / REPORT_OPTIONS
    if not path.exists() and REPORT_OPTIONS not in (folder.manifest.files or ()):
        return [KeptReport()]
    try:
        text = path.read_bytes()
        own, *others = msgspec.json.decode(text, type=_Stored).reports or [KeptReport()]
        return [replace(own, options=msgspec.json.decode(text, type=ReportOptions)), *others]
    except (ValueError, msgspec.DecodeError, OSError) as error:
        require_damage(path, error)
        raise Loss(None, path).refusal(folder.manifest) from None


def keep_report(folder: Folder, report: KeptReport) -> None:
    """It takes the place of the one that had its page, and the tables of one that had its folder of CSV files."""
    before = kept_reports(folder)
    reports = [
        replace(other, csv=None, csv_files=()) if other.csv == report.csv else other for other in before
    ]
    own, *others = reports
    others = [
        other
        for other in others
        if (other.page or other.csv) and not (other.page and other.page == report.page)
    ]
    if report.page == REPORT:
        own = report
    else:
        others.append(report)
    if [own, *others] != before:
        stored = asdict(own.options) | asdict(_Stored([replace(own, options=USUAL), *others]))
        with folder.writing(folder.path / REPORT_OPTIONS) as draft:
            draft.write_text(json.dumps(stored), encoding="utf-8")
