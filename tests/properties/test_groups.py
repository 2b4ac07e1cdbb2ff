"""What must hold of any group's figures, and how the estimator does in simulation."""

import random

import pytest

from harness.groups import registrars, samples
from harness.registrars import surveyed, zone
from tests.report.surveys import FACTS, blocked, dead, hosts_of, site, summary_of, undrawn, unresolved
from tests.scenarios import count_of, exactly
from webcensus.errors import RunError
from webcensus.estimate.cells.estimator import answer
from webcensus.estimate.cells.questions import Key, Question
from webcensus.estimate.columns import Columns
from webcensus.estimate.cross_tables import arrow_table, cross_table
from webcensus.estimate.measures import Measure
from webcensus.options.commands import Method


def table(db, columns, by, measure):
    axes = [columns.axis(text) for text in by]
    return arrow_table(db, axes, cross_table(db, columns.population(), axes, measure))


def cells(db, question):
    return answer(db, [question])[question]


@pytest.mark.parametrize("seed", range(6))
def test_the_classes_of_random_groups_add_up_to_them_and_nothing_passes_the_list(seed):
    chance = random.Random(seed)
    group = f"hash({chance.choice(['host', 'domain', 'ip', 'registrar'])} || {seed}) % {chance.choice([3, 40, 300])}"
    with surveyed(zone(4000, seed), str(seed)) as (db, columns):
        for measure, unit in ((Measure.NAMES, "true"), (Measure.REGISTRATIONS, "heads_domain")):
            listed = dict(
                db.execute(f"SELECT {group}, count(*) FILTER ({unit}) FROM hosts GROUP BY 1").fetchall()
            )
            sums = dict.fromkeys(listed, 0.0)
            for row in table(db, columns, [f"{group} AS g", "shown"], measure).to_pylist():
                assert row["seen"] <= row["low"] <= row["estimate"] <= row["high"] <= listed[row["g"]]
                assert 0 <= row["share_low"] <= row["share"] <= row["share_high"] <= 1
                sums[row["g"]] += row["estimate"]
            assert sums == pytest.approx(listed, abs=1e-4)
        whole, split = (table(db, columns, by, Measure.SITES) for by in ([group], [group, "shown"]))
    assert sum(split["estimate"].to_pylist()) == pytest.approx(sum(whole["estimate"].to_pylist()))


@pytest.mark.parametrize("share", [1.0, 0.5])
def test_a_measure_asked_alone_has_the_figures_that_it_has_among_all(share):
    keys = [Key("registrar"), Key("shown", on_visit=True, unknown="shown = 'parked'")]
    with surveyed(zone(4000), "seed", share) as (db, columns):
        db.execute("UPDATE hosts SET could_not_tell = sampled AND hash(host) % 9 = 0")
        together = cells(db, Question(columns.population(), tuple(keys)))
        for measure in (Measure.REGISTRATIONS, Measure.SITES, Measure.ACTIVE_SITES):
            alone = cells(db, Question(columns.population(), tuple(keys), (measure,)))
            assert alone == {values: {measure: pytest.approx(it[measure])} for values, it in together.items()}
            assert any(it[measure]["low"] < it[measure]["high"] for it in alone.values())


def test_where_all_drawn_families_are_alike_the_lower_bound_allows_for_others():
    rows = [(site if n < 200 else undrawn)(f"n{n}.com", drawn=(200, 1000)) for n in range(1000)]
    sites = summary_of(rows)["sites"]
    assert (sites["estimate"], sites["high"]) == (1000, 1000)
    assert 980 < sites["low"] < 990


def test_an_unknown_value_raises_only_the_cells_that_it_could_fall_in():
    rows = [site("a.com"), site("b.net"), blocked("c.com"), dead("d.com"), dead("e.net")]
    highs = {
        it: summary_of(rows, where=[f"suffix = '{it}' AND category = 'content'"])["sites"]["high"]
        for it in ("com", "net")
    }
    assert highs == {"com": 2, "net": 1}


@pytest.mark.long
def test_in_a_small_simulation_the_bounds_hold_and_the_error_is_below_that_of_plain_weights():
    found = registrars(20_000, runs=8)
    assert found["registrars whose classes do not add up"] == found["bounds above the listed count"] == 0
    assert found["mean coverage"] >= 95
    assert found["error"] <= 0.8 * found["error of plain weights"]
    assert min(coverage for *_, coverage, _ in samples(30_000, 8, 0.2)) >= 75


def true_addresses(db, by):
    rows = db.execute(f"SELECT {by}, count(DISTINCT ip) FROM hosts WHERE site GROUP BY ALL").fetchall()
    return {tuple(keys): count for *keys, count in rows}


@pytest.mark.parametrize("by", [["registrar"], ["shown"], ["shown", "registrar"]])
def test_addresses_with_a_site_are_exact_in_a_census_and_within_the_bounds_of_a_sample(by):
    def figures(db, columns):
        axes = [columns.axis(text) for text in by]
        return cross_table(db, columns.population(), axes, Measure.SITE_ADDRESSES)

    names = zone(4000)
    with surveyed(names, "", method=Method.CENSUS) as (db, columns):
        truth = true_addresses(db, ", ".join(by))
        found = {keys: count_of(figure) for keys, figure in figures(db, columns).items() if figure["high"]}
    assert found == {keys: exactly(count) for keys, count in truth.items()}
    for share in (1.0, 0.3):
        with surveyed(names, "seed", share) as (db, columns):
            for keys, figure in figures(db, columns).items():
                assert figure["low"] <= figure["estimate"] <= figure["high"]
                assert figure["low"] <= truth.get(keys, 0) <= figure["high"], keys


def test_a_name_in_doubt_may_add_its_address_only_to_rows_that_lack_it():
    rows = [
        site("a.com", ip="10.0.0.1"),
        site("b.com", ip="10.0.0.1", vendor="Apache"),
        site("c.com", ip="10.0.0.2"),
        dead("d.com", ip="10.0.0.2", could_not_tell=True),
        unresolved("e.com"),
    ]
    with hosts_of(rows) as db:
        by_vendor = table(db, Columns(db, "hosts", FACTS), ["vendor"], Measure.SITE_ADDRESSES).to_pylist()
    found = {row["vendor"]: (row["estimate"], row["high"], row["share"]) for row in by_vendor}
    assert found == {"nginx": (2, 3, 1.0), "Apache": (1, 3, 0.5)}


def test_a_table_with_more_cells_than_the_budget_holds_is_refused(monkeypatch):
    with surveyed(zone(4000), "seed") as (db, columns):
        monkeypatch.setattr("webcensus.store.memory.database_bytes", lambda: 10**5)
        monkeypatch.setattr("webcensus.store.memory.slice_rows", lambda: 10**5)
        with pytest.raises(RunError, match="higher --memory"):
            table(db, columns, ["domain", "shown"], Measure.SITES)
