"""How close the active-site estimate comes on simulated zones, and how often its bounds hold the truth.

Run it as `python -m benchmarks.accuracy`. It opens no connection.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import duckdb

from harness.zones import Zone
from webcensus.estimators.cells.estimator import answer
from webcensus.estimators.cells.questions import Population, Question
from webcensus.estimators.intervals import Estimate, without_share
from webcensus.estimators.measures import Measure
from webcensus.estimators.sample import bearers_sql, cuts_sql, families_sql, priority_sql, thinned_sql
from webcensus.options.commands import Method
from webcensus.store.tables import LIST_WEIGHT

METHODS = (Method.DEFAULT, Method.NETCRAFT_2000)
CAP = 999


@dataclass(frozen=True)
class Run:
    active_sites: Estimate
    visits: int


class Simulation:
    """Surveys one zone again and again, by the steps of `sample_sql` and the product's estimators.

    What no seed changes is done once: the families, the budgets, and the addresses visited in full.
    """

    def __init__(self, zone: Zone) -> None:
        self.db = duckdb.connect(config={"threads": 1})
        self.db.register("zone", zone.table())
        plans = " UNION ALL ".join(
            f"SELECT '{method}' AS method, * FROM ({thinned_sql('addresses', method=method, cap=CAP)})"
            for method in METHODS
        )
        self.db.execute(f"""
            CREATE TABLE names AS {families_sql("zone")};
            CREATE TABLE addresses AS
                SELECT ip, count(*) AS names, count(DISTINCT family) AS families FROM names GROUP BY ip;
            CREATE TABLE plans AS {plans};
            CREATE TABLE crowded AS
                SELECT ip, families, max(wanted) AS most FROM plans JOIN addresses USING (ip) GROUP BY ALL;
            -- Ranking families that lie eight standard deviations past the cut would only cost time.
            CREATE TABLE crowded_families AS
                SELECT ip, family, families, (most + 8 * sqrt(most)) / families AS horizon, count(*) AS names
                FROM names JOIN crowded USING (ip) GROUP BY ALL;
            CREATE TABLE crowded_names AS FROM names SEMI JOIN crowded USING (ip);
        """)
        self.db.execute(
            "CREATE TABLE in_full AS SELECT *, 0.5 AS priority, 1 AS families, 1 AS sampled_families "
            "FROM names ANTI JOIN crowded USING (ip)"
        )
        self._in_full = self._visit("SELECT *, true AS sampled FROM in_full")

    def survey(self, seed: str) -> dict[Method, Run]:
        self.db.execute(f"""
            CREATE OR REPLACE TABLE candidates AS
            WITH hashed AS MATERIALIZED (SELECT *, {priority_sql(seed)} AS priority FROM crowded_families)
            FROM hashed WHERE priority < horizon;
        """)
        return {method: self._survey_by(method) for method in METHODS}

    def _survey_by(self, method: Method) -> Run:
        planned = f"(FROM candidates JOIN (FROM plans WHERE method = '{method}') USING (ip))"
        crowded = self._visit(f"""
            SELECT crowded_names.*, priority, crowded.families, coalesce(kept, crowded.families) AS sampled_families,
                   (priority <= coalesce(last_priority, 1)) IS TRUE AS sampled
            FROM crowded_names JOIN crowded USING (ip) LEFT JOIN candidates USING (ip, family)
            LEFT JOIN ({cuts_sql(planned, cap=CAP)}) USING (ip)
        """)
        # The addresses that are visited in full add no error, so their figures add to the others'.
        parts: list[Any] = [crowded.active_sites, self._in_full.active_sites]
        figure = cast(Estimate, {name: sum(it[name] for it in parts) for name in parts[0]})
        return Run(figure, crowded.visits + self._in_full.visits)

    def _visit(self, names: str) -> Run:
        """Only the columns of active sites are filled."""
        self.db.execute(f"""
            CREATE OR REPLACE TABLE hosts AS
            WITH seen AS (SELECT *, CASE WHEN sampled AND NOT refuses THEN page END AS structure FROM ({names}))
            SELECT seen.*, bearers.families AS structure_families, sampled AS site, host AS domain,
                   sampled AND refuses AS could_not_tell, false AS heads_domain, NULL::INT AS content_families,
                   seen.families / sampled_families AS weight, 1 AS {LIST_WEIGHT}
            FROM seen LEFT JOIN ({bearers_sql("seen", "structure")}) AS bearers USING (host)
        """)
        with self.db.cursor() as cursor:
            question = Question(Population("hosts"), measures=(Measure.SITES, Measure.ACTIVE_SITES))
            whole = answer(cursor, [question])[question][()]
        return Run(without_share(whole[Measure.ACTIVE_SITES]), whole[Measure.SITES]["seen"])


@dataclass(frozen=True)
class Accuracy:
    """Errors and bounds are shares of the truth."""

    visits: float
    bias: float
    worst_error: float
    coverage: float
    floor: float
    ceiling: float

    @classmethod
    def of(cls, runs: Sequence[Run], truth: int) -> "Accuracy":
        figures = [run.active_sites for run in runs]
        errors = [figure["estimate"] / truth - 1 for figure in figures]
        return cls(
            visits=statistics.fmean(run.visits for run in runs),
            bias=statistics.fmean(errors),
            worst_error=max(errors, key=abs),
            coverage=statistics.fmean(figure["low"] <= truth <= figure["high"] for figure in figures),
            floor=statistics.fmean(figure["low"] / truth - 1 for figure in figures),
            ceiling=statistics.fmean(figure["high"] / truth - 1 for figure in figures),
        )


def measure(zone: Zone, runs: int) -> dict[Method, Accuracy]:
    simulation, truth = Simulation(zone), zone.active_sites()
    surveys = [simulation.survey(f"run-{number}") for number in range(runs)]
    return {method: Accuracy.of([survey[method] for survey in surveys], truth) for method in METHODS}
