"""The estimators against R's `survey` package, on its samples of California schools."""

import csv
import json
import re

import numpy as np
import pytest

from webcensus.estimators.deep.units import Sample, Stages, share_interval


def codes(values):
    return np.unique(values, return_inverse=True)[1]


def staged(stratum, address, stratum_size, address_size=None):
    stratum, address = codes(stratum), codes(address)
    drawn = np.array([len(set(address[stratum == each])) for each in stratum])
    first = drawn / stratum_size
    second = np.ones(len(address)) if address_size is None else np.bincount(address)[address] / address_size
    return Sample.drawn(first * second, 6194, Stages(stratum, address, first, second))


def poisson(rows):
    stratum = codes(rows["stype"])
    return Sample.drawn(np.bincount(stratum)[stratum] / rows["fpc"], 6194)


DESIGNS = {
    "apistrat": lambda rows: staged(rows["stype"], rows["snum"], rows["fpc"]),
    "apiclus1": lambda rows: staged(rows["dnum"] * 0, rows["dnum"], rows["fpc"]),
    "apiclus2": lambda rows: staged(rows["dnum"] * 0, rows["dnum"], rows["fpc1"], rows["fpc2"]),
    "apiclus2_stratified": lambda rows: staged(
        rows["dnum"] % 2, rows["dnum"], 378 + rows["dnum"] % 2, rows["fpc2"]
    ),
    "apistrat_poisson": poisson,
}


def read(path):
    rows = list(csv.DictReader(path.read_text().splitlines()))
    words = {"stype", "awards"}
    return {
        name: np.array([row[name] if name in words else float(row[name] or "nan") for row in rows])
        for name in rows[0]
    }


def answer(call, rows, sample):
    """What the product gives for an R call, under the keys of the reference."""
    names = re.findall(r"~([\w.]+)", call)
    groups = rows[names.pop(1)] if call.startswith("svyby") else None
    y, x = rows[names[0]], rows[names[1]] if len(names) > 1 else np.ones(len(sample.pi))
    known = ~np.isnan(y + x)

    def estimate(part):
        above, below = (np.where(part & known, each, 0.0) for each in (y, x))
        return sample.total(above) if "svytotal" in call else sample.ratio(above, below)

    if groups is not None:
        domains = sorted(set(groups))
        totals = [estimate(groups == each) for each in domains]
        return {
            "domain": domains,
            "estimate": [total.estimate for total in totals],
            "se": [total.variance**0.5 for total in totals],
            "domain_df": [sample.degrees_of_freedom(groups == each) for each in domains],
        }
    total = estimate(known)
    if call.startswith("svyciprop"):
        bounds = share_interval(total, units=len(y), freedom=sample.degrees_of_freedom(known))
        return {"estimate": total.estimate, "ci95": list(bounds)}
    return {"estimate": total.estimate, "se": total.variance**0.5}


@pytest.mark.parametrize("name", DESIGNS)
def test_every_reference_value_is_matched(data, name):
    folder = data / "survey-reference"
    designs = json.loads((folder / "reference.json").read_text())["designs"]
    assert designs.keys() == DESIGNS.keys()
    rows = read(folder / f"{name.partition('_')[0]}.csv")
    sample = DESIGNS[name](rows)
    assert sample.weights.sum() == pytest.approx(designs[name]["sum_weights"], rel=1e-9)
    assert sample.degrees_of_freedom(sample.kept > 0) == designs[name]["df"]
    for expected in designs[name]["results"]:
        call = expected.pop("call")
        ours = answer(call, rows, sample)
        assert ours.pop("domain", None) == expected.pop("domain", None)
        assert ours == {key: pytest.approx(value, rel=1e-9) for key, value in expected.items()}, call
