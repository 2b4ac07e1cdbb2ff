import pytest

from harness.accuracy import CAP, METHODS, Simulation, measure
from harness.zones import hostile, plain, templated
from webcensus.estimators.columns import Columns
from webcensus.estimators.sample import bearers_sql, sample_sql
from webcensus.estimators.summary import summarise
from webcensus.options.commands import Method


@pytest.mark.parametrize(("build", "tolerance"), [(plain, 0.03), (templated, 0.08), (hostile, 0.08)])
def test_small_zones_are_estimated_closely_and_the_bounds_hold_the_truth(build, tolerance):
    found = measure(build(30_000), runs=4)[Method.DEFAULT]
    assert found.visits < 25_000
    assert abs(found.worst_error) < tolerance
    assert found.coverage == 1


def test_the_simulation_gives_what_the_whole_product_gives():
    simulation = Simulation(hostile(30_000))
    runs = simulation.survey("seed")
    for method in METHODS:
        simulation.db.execute(f"""
            CREATE OR REPLACE TABLE hosts AS
            WITH seen AS (
                SELECT *, sampled AS visited, sampled AS site, sampled AND refuses AS could_not_tell,
                       CASE WHEN sampled AND NOT refuses THEN page END AS structure,
                       CASE WHEN sampled THEN families / sampled_families END AS weight
                FROM names
                JOIN ({sample_sql("names", method=method, seed="seed", cap=CAP)}) USING (host, ip)
            )
            SELECT seen.*, bearers.families AS structure_families, NULL::INT AS content_families,
                   host AS domain, true AS heads_domain, 1 AS _list_weight, '' AS outcome, '' AS suffix, '' AS vendor,
                   '' AS product, '' AS os, '' AS network, '' AS country, '' AS category, '' AS redirect
            FROM seen LEFT JOIN ({bearers_sql("seen", "structure")}) AS bearers USING (host)
        """)
        summary = summarise(
            simulation.db, Columns(simulation.db, "hosts", ()), date="2026-12-01", complete=True, invalid=0
        )
        assert runs[method].visits == summary["visited"]
        assert runs[method].active_sites == pytest.approx(summary["active_sites"])
