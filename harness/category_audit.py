"""The audit of categories in simulation: python -m benchmarks.category_audit [--runs N] [--sites N].

Each run draws a zone and a classifier that misses some of its templates. The plan, the sample and the estimator are
the product's, and a person who is never wrong gives the labels.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.estimators.audit.categories import read_plan
from webcensus.estimators.cells.estimator import answer
from webcensus.estimators.cells.questions import Question
from webcensus.estimators.measures import Measure
from webcensus.estimators.surveys import columns_of
from webcensus.facts.category.read import category
from webcensus.facts.template import template
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.store.tables import CATEGORY_LABELS, HOSTS, Stamp

MISSED, LOST = 0.3, 0.005  # of the templates of placeholders, and of the real sites
_PLACEHOLDERS, _ONE_OFFS, _TEMPLATES = 0.45, 0.15, 500  # one-offs are a share of the placeholders


class Run(NamedTuple):
    """Shares of content among sites."""

    truth: float
    unaudited: float
    low: float
    estimate: float
    high: float


def run(seed: int, sites: int, path: Path) -> Run:
    rng, number = np.random.default_rng(seed), np.arange(sites)
    is_real = rng.random(sites) >= _PLACEHOLDERS
    sizes = 1 / np.arange(1, _TEMPLATES + 1)  # Zipf's law
    page = np.where(
        is_real | (rng.random(sites) < _ONE_OFFS),
        _TEMPLATES + number,
        rng.choice(_TEMPLATES, sites, p=sizes / sizes.sum()),
    )
    luck = rng.random(_TEMPLATES + sites)[page]
    is_given = np.where(is_real, luck >= LOST, luck < MISSED)
    folder = Folder(path, Manifest("run", "2026-01-01", settings={"seed": str(seed)}))
    path.mkdir()
    with folder.connect() as db:
        db.register("zone", pa.table({"n": number, "page": page, "is_given": is_given}))
        folder.write(db, HOSTS, _HOSTS, Stamp((category.stamped(), template.stamped())))
        plan = read_plan(db, folder)
        asked = [*plan.templates, *plan.sampled(plan.sample({}))]
        rows = [
            (site.kind, site.key, "content" if is_real[int(site.host)] else "parked", None) for site in asked
        ]
        pq.write_table(
            pa.Table.from_batches([CATEGORY_LABELS.batch(rows)]), folder.file(CATEGORY_LABELS.name)
        )
        columns = columns_of(db, folder)
        content = Question(columns.population(where=["category = 'content'"]), measures=(Measure.SITES,))
        figure = answer(db, [content])[content][()][Measure.SITES]
    ends = (figure["ci_low"], figure["estimate"], figure["ci_high"])
    return Run(float(is_real.mean()), float(is_given.mean()), *(end / sites for end in ends))


_HOSTS = """
    SELECT n::TEXT AS host, host AS domain, host AS family, 't' || page AS template, template AS structure,
           template AS content, if(is_given, 'content', 'parked') AS category, '' AS evidence, 'ok' AS outcome,
           true AS site, false AS could_not_tell, true AS heads_domain, 1.0 AS weight, '' AS final_url, '' AS title,
           NULL::TEXT AS redirect, 1 AS structure_families, 1 AS content_families, false AS shell, host AS ip,
           200 AS status, true AS sampled, 1 AS families, 1 AS sampled_families
    FROM zone
"""


def figures(runs: int, sites: int) -> dict[str, float]:
    """In percent, or in points of the share."""
    with tempfile.TemporaryDirectory() as scratch:
        truth, unaudited, low, estimate, high = (
            100 * np.array([run(seed, sites, Path(scratch, str(seed))) for seed in range(runs)]).T
        )
    return {
        "mean error without the audit": float(np.mean(unaudited - truth)),
        "mean error": float(np.mean(estimate - truth)),
        "worst error": float(np.max(np.abs(estimate - truth))),
        "runs within 2 points": float(100 * np.mean(np.abs(estimate - truth) <= 2)),
        "runs whose bounds hold": float(100 * np.mean((low <= truth) & (truth <= high))),
        "mean width of the bounds": float(np.mean(high - low)),
    }
