"""How the deep web changed between two surveys."""

import numpy as np

from webcensus.deepweb.estimate.audit import labelled_part
from webcensus.deepweb.estimate.sample import Design
from webcensus.deepweb.estimate.totals import Sample, change
from webcensus.deepweb.estimate.units import Units, read_units
from webcensus.deepweb.settings import deep_settings
from webcensus.estimate.audit.sample import Floats
from webcensus.estimate.compare.change import Change, DeepChange, Movement, movement, reach
from webcensus.store.folder import Folder


def compare_deep(old: Folder, new: Folder, domain: str | None) -> tuple[DeepChange | None, list[str]]:
    """Return the change, or None unless both have a finished deep-web survey, and any warnings."""
    stored = (old.manifest.deep or {}, new.manifest.deep or {})
    first, second = (deep_settings(each) if each.get("finished") else None for each in stored)
    if first is None or second is None:
        return None, ["Only one survey has a finished deep-web survey."] if first or second else []
    if any(each.get("archived") for each in stored):
        return None, ["The deep web of an archive is only a floor, so it is not compared."]
    with old.connect() as db:
        before = read_units(db, first, domain=domain)
    with new.connect() as db:
        after = read_units(db, second, domain=domain)
    paired = first.seed == second.seed and first.design == second.design == Design.FAMILIES
    return deep_change(before, after, paired=paired)


def deep_change(old: Units, new: Units, *, paired: bool) -> tuple[DeepChange | None, list[str]]:
    """Return the change and any warnings. `paired` says that both surveys drew families with the same seed."""
    if not (old.rho.any() and new.rho.any()):
        return None, ["No drawn family of one deep-web survey gave a verdict, so the two are not compared."]
    # A person's count set against the classifier's would show the classifier's errors as a change.
    audited = old.audit.complete and new.audit.complete
    before, after = (
        labelled_part(each.responding, each.audit) if audited else each.responding for each in (old, new)
    )
    keys, places = np.unique(np.array(old.keys + new.keys), return_inverse=True)

    def aligned(at: slice, *arrays: Floats) -> Floats:
        spread = np.zeros((len(arrays), len(keys)))
        spread[:, places[at]] = arrays
        return spread

    def moved(y1: Floats, y2: Floats) -> Movement:
        if paired:
            found = change(
                *aligned(slice(len(y1)), y1, before.chance),
                *aligned(slice(len(y1), None), y2, after.chance),
            )
        else:
            found = _independent(before, y1, after, y2)
        return movement(before.total(y1).estimate, after.total(y2).estimate, found)

    sites, databases, forms = map(
        moved, *(each.labelled if audited else each.classified for each in (old, new))
    )
    warnings = []
    if old.audit.complete != new.audit.complete:
        warnings.append("Only one deep-web survey is audited, so the classifier's counts are compared.")
    return DeepChange(audited=audited, sites=sites, databases=databases, forms=forms), warnings


def _independent(old: Sample, y1: Floats, new: Sample, y2: Floats) -> Change:
    before, after = old.total(y1), new.total(y2)
    weight = 0.0 if old.is_census and new.is_census else max(old.typical_weight, new.typical_weight)
    moved, error = after.estimate - before.estimate, reach(before.variance + after.variance, weight)
    return Change(moved, moved - error, moved + error)
