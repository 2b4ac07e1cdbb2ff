"""The comparison of two surveys' folders, read so that only the web can differ between them."""

from duckdb import DuckDBPyConnection

from webcensus.estimators.compare.change import AppliedLook, Comparison
from webcensus.estimators.compare.tables import Month, Request, compare_tables
from webcensus.estimators.deep.change import compare_deep
from webcensus.estimators.deep.units import DeepSurvey
from webcensus.estimators.joins import Joins
from webcensus.estimators.misjudged import SecondLook
from webcensus.estimators.surveys import columns_of, renderings_set_aside, second_look
from webcensus.store.folder import Folder
from webcensus.store.kept_rules import labels_beyond_rules


def compare_folders(
    db: DuckDBPyConnection, old: Folder, new: Folder, asked: Request, joins: Joins, smallest_group: int = 1
) -> Comparison:
    """The new survey's audit judges both, so that a change of method is no change of the web."""
    look = second_look(new).for_other_surveys
    months = []
    for folder in (old, new):
        columns = columns_of(db, folder, look, smallest_group=smallest_group)
        of_names, notes = joins.widen(columns, folder.manifest)
        of_domains = joins.widen(columns, folder.manifest, per_domain=True).columns if notes else None
        months.append(Month(folder.manifest, of_names, of_domains))
    found = compare_tables(db, months[0], months[1], asked)
    populations = [month.columns.population(asked.domain, asked.where) for month in months]
    found["deep"], warnings = compare_deep(db, [DeepSurvey(old), DeepSurvey(new)], populations)
    found["warnings"] += warnings
    found["second_look"] = _applied(look, old)
    found["warnings"] += renderings_set_aside([old, new])
    found["joins"] = notes
    return found


def _applied(look: SecondLook, old: Folder) -> AppliedLook | None:
    """None where neither survey has an audit."""
    set_aside = bool(labels_beyond_rules(old)) and set(old.hosts().labels) != set(look.answers)
    if not (look.labels or look.is_audited or set_aside):
        return None
    return AppliedLook(
        date=look.date, templates=len(look.labels), corrected=look.is_audited, set_aside=set_aside
    )
