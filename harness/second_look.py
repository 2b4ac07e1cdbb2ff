"""A second look in simulation: python -m benchmarks.second_look [--runs N] [--sites N] [--budget N].

A fifth of each zone's sites are shells, and what they hide differs by registrar. It is all but decided by the
reseller, of which no sample knows, so that table has many cells that are small or truly 0. Odd seeds have a crowded
address that was sampled. The samples and the estimator are the product's. The browser and the person are never wrong,
but the browser skips some sites.
"""

import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.estimators.audit.questions import read_question
from webcensus.estimators.cells.estimator import answer
from webcensus.estimators.cells.questions import Question
from webcensus.estimators.intervals import NOTHING, Figure
from webcensus.estimators.measures import Measure
from webcensus.estimators.surveys import columns_of
from webcensus.facts.core.registry import built_in
from webcensus.store.database import literal
from webcensus.store.folder import Folder
from webcensus.store.holdings import part_name
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.tables import HOSTS, QUESTION_LABELS, RENDER_SAMPLE, RENDERS, Stamp
from webcensus.survey.rendering import sample_sql

FACTS = {
    fact.declaration.name: fact.stamped()
    for fact in built_in()
    if fact.declaration.name in ("category", "template", "language", "technologies", "use")
}
REGISTRARS, LANGUAGES, SECTORS = ("a", "b", "c", "d"), ("en", "de", "fr", "pl"), ("trade", "health", "law")
GROUPS = ("registrar", "reseller")
SKIPPED, LABELS = 0.05, 200
# By registrar.
_SIZES, _SHELLS, _PARKED_SHELLS = (0.55, 0.3, 0.12, 0.03), (0.15, 0.2, 0.4, 0.3), (0.1, 0.4, 0.8, 0.0)
_LANGUAGES = np.array([(0.7, 0.2, 0.08, 0.02), (0.3, 0.6, 0.08, 0.02), (0.5, 0.2, 0.3, 0), (0.1, 0, 0, 0.9)])
_SECTORS = np.array([(0.7, 0.25, 0.05), (0.4, 0.5, 0.1), (0.6, 0.3, 0.1), (0.1, 0.1, 0.8)])
# Each reseller's share of the sites. All the sites of one have one sector and language, but for those of reseller 0.
_RESELLERS = (0.5, 0.2, 0.1, 0.08, 0.05, 0.03, 0.02, 0.01, 0.005, 0.003, 0.002)


def zone(seed: int, sites: int) -> pa.Table:
    """Each name's truth. A script adds `React` to most shells and to a few other pages."""
    rng = np.random.default_rng(seed)
    registrar = rng.choice(len(REGISTRARS), sites, p=_SIZES)
    reseller = rng.choice(len(_RESELLERS), sites, p=_RESELLERS)

    def chosen(chances: np.ndarray, values: tuple[str, ...]) -> np.ndarray:
        places: np.ndarray = (rng.random((sites, 1)) > chances.cumsum(axis=1)[registrar, :-1]).sum(axis=1)
        return np.asarray(np.array(values)[np.where(reseller, reseller % len(values), places)])

    shell = rng.random(sites) < np.take(_SHELLS, registrar)
    parked = rng.random(sites) < np.where(shell, np.take(_PARKED_SHELLS, registrar), 0.2)
    parked = np.where(shell & (reseller > 0), reseller % 5 == 2, parked)
    react = ~parked & (rng.random(sites) < np.where(shell, 0.6, 0.08))
    crowded = (np.arange(sites) < sites // 5) & bool(seed % 2)
    columns = {
        "host": [f"s{number}.test" for number in range(sites)],
        "registrar": np.take(REGISTRARS, registrar),
        "reseller": reseller.astype(str),
        "shell": shell,
        "truth": np.where(parked, "parked", "content"),
        "spoken": chosen(_LANGUAGES, LANGUAGES),
        "sector": chosen(_SECTORS, SECTORS),
        "react": react,
        "shows_react": react & ~shell & (rng.random(sites) < 0.6),
        "short": rng.random(sites) < 0.1,
        "crowded": crowded,
        "sampled": ~crowded | (np.arange(sites) % 4 == 0),
        "skipped": rng.random(sites) < SKIPPED,
    }
    return pa.table(columns)


_HOSTS = """
    SELECT host, host AS domain, host AS family, 0.5 AS priority, 'test' AS suffix, registrar, reseller, sampled,
           sampled AS site, sampled AS visited, if(crowded, 'crowded', host) AS ip,
           count(*) OVER (PARTITION BY ip) AS families,
           count_if(sampled) OVER (PARTITION BY ip)::BIGINT AS sampled_families,
           false AS could_not_tell, true AS heads_domain, if(sampled, 'ok', 'not_sampled') AS outcome,
           if(sampled, if(crowded, 4, 1), NULL)::DOUBLE AS weight, if(sampled, 200, NULL) AS status,
           if(sampled, if(shell, 'content', truth), NULL) AS category, '' AS evidence, '' AS title, '' AS final_url,
           NULL::TEXT AS redirect, shell, if(category = 'parked', 'lander', if(sampled, host, NULL)) AS template,
           template AS structure, if(category = 'content', host, NULL) AS content,
           if(sampled, 1, NULL) AS structure_families, if(category = 'content', 1, NULL) AS content_families,
           if(sampled AND NOT shell, spoken, NULL) AS language,
           if(sampled, if(shows_react, ['React'], []), NULL) AS technologies,
           category AS use, category AS use_detail, template AS use_template,
           CASE WHEN category = 'parked' THEN 'parked rule common'
                WHEN sampled THEN 'content ' || if(shell, 'shell', if(short, 'short', 'long')) || ' own' END AS _stratum
    FROM zone
"""


def survey(truth: pa.Table, seed: int, budget: int, path: Path) -> Folder:
    """With a finished `render`, and the question `sector` answered."""
    manifest = Manifest("run", "2026-01-01", settings={"seed": str(seed)}, kept_columns=list(GROUPS))
    manifest.stages[Stage.DERIVE] = "done"
    path.mkdir()
    with Folder(path, Manifest("run", manifest.date)).connect() as db:
        db.register("zone", truth)
        folder = Folder(path, manifest)
        folder.write(db, HOSTS, _HOSTS, Stamp(tuple(FACTS.values())))
        db.execute(f"CREATE VIEW hosts AS FROM {folder.hosts().source()}")
        folder.write(db, RENDER_SAMPLE.name, sample_sql(folder, budget))
        drawn = f"FROM zone SEMI JOIN {literal(folder.file(RENDER_SAMPLE.name))} USING (host)"
        rows = [_rendered(site) for site in db.sql(drawn).to_arrow_table().to_pylist()]
    (path / RENDERS.name).mkdir()
    pq.write_table(pa.Table.from_pylist(rows, RENDERS.schema), path / part_name(RENDERS, 1))
    manifest.render = {"budget": budget, "finished": manifest.date}
    manifest.questions["sector"] = {
        "choices": list(SECTORS),
        "where": "NOT shell AND category = 'content'",
        "labels": LABELS,
    }
    sectors = dict(zip(truth["host"].to_pylist(), truth["sector"].to_pylist(), strict=True))
    question = read_question(folder, "sector")
    asked = [question.hosts[place] for place in question.sample.asked]
    labels = [("sector", host, sectors[host]) for host in asked]
    pq.write_table(pa.Table.from_batches([QUESTION_LABELS.batch(labels)]), folder.file(QUESTION_LABELS.name))
    return folder


def _rendered(site: dict[str, object]) -> dict[str, object]:
    row = {"host": site["host"], "step": 1, "state": "done"}
    if site["skipped"]:
        return row | {"outcome": "not_rendered"}
    values = {"language": site["spoken"], "technologies": ["React"] if site["react"] else []}
    facts = {FACTS[name].key: [values.get(column.field) for column in FACTS[name].columns] for name in values}
    return row | {"outcome": "ok", "category": site["truth"], "title": "Drawn", "facts": json.dumps(facts)}


def run(seed: int, sites: int, budget: int, path: Path) -> Iterator[tuple[str, int, Figure]]:
    """Each figure's name, its truth and its estimate."""
    truth = zone(seed, sites)
    folder = survey(truth, seed, budget, path)
    counts = Counter[tuple[str, ...]]()
    for site in truth.to_pylist():
        rows = [("category", site["truth"])]
        if site["truth"] == "content":
            rows += [("language", site["spoken"]), *[("technologies", "React")] * site["react"]]
            rows += [("sector", site["sector"])] * (not site["shell"])
        counts.update([*rows, *((*row, group, site[group]) for row in rows for group in GROUPS)])
    with folder.connect() as db:
        columns = columns_of(db, folder, asked=["sector"])
        population = columns.population()
        questions = {
            (name, *by): Question(
                population,
                tuple(columns.dimension(column).key for column in (name, *by)),
                (Measure.CONTENT_SITES if name in ("language", "technologies") else Measure.SITES,),
                with_empty=True,
            )
            for name in ("category", "language", "technologies", "sector")
            for by in ((), *zip(GROUPS))
        }
        answers = answer(db, questions.values())

    def figure(name: str, value: str, *group: str) -> Figure:
        question = questions[name, *group[:1]]
        return answers[question].get((value, *group[1:]), {}).get(question.measures[0], NOTHING)

    for name, value in sorted({cell[:2] for cell in counts}):
        yield f"{name} {value}", counts[name, value], figure(name, value)
        for group in sorted({cell[2:] for cell in counts if cell[2:]}):
            count = counts[name, value, *group]
            size = "0" if not count else "1 to 50" if count <= 50 else "over 50"
            yield f"{name} by {group[0]}, {size}", count, figure(name, value, *group)


def figures(runs: int, sites: int, budget: int) -> dict[str, tuple[float, ...]]:
    """How often the 95% interval held, in percent. Then the mean truth, error and width, in sites."""
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(runs):
            for name, truth, figure in run(seed, sites, budget, Path(scratch, str(seed))):
                low, high = figure["ci_low"], figure["ci_high"]
                found[name].append(
                    (100 * (low <= truth <= high), truth, figure["estimate"] - truth, high - low)
                )
    return {name: tuple(np.mean(rows, axis=0)) for name, rows in sorted(found.items())}
