"""Small `hosts` tables made by hand."""

import json
import shutil
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from webcensus.estimators.columns import Columns
from webcensus.estimators.sample import bearers_sql
from webcensus.estimators.summary import summarise
from webcensus.facts.core.registry import Registry
from webcensus.store.tables import FIRST_FACTS

TEXT = ["host", "domain", "suffix", "family", "ip", "outcome", "structure", "content"]
TEXT += ["vendor", "product", "os", "network", "country", "category", "redirect", "Registrar"]
SCHEMA = pa.schema(
    [(column, pa.string()) for column in TEXT]
    + [(column, pa.bool_()) for column in ("sampled", "visited", "site", "could_not_tell", "heads_domain")]
    + [(column, pa.int64()) for column in ("families", "sampled_families")]
    + [(column, pa.float64()) for column in ("priority", "weight", "_list_weight")]
    + [("_inconclusive_facts", pa.list_(pa.string()))]
)
FACTS = [each.declaration for each in Registry().facts if each.declaration.name in FIRST_FACTS]


def site(host, structure=None, *, ip="192.0.2.1", drawn=(1, 1), **columns):
    """A visited name that answered. `drawn` is (m, M) for its address."""
    domain = ".".join(host.split(".")[-2:])
    family, suffix = domain.split(".")
    m, families = drawn
    return {
        "host": host,
        "domain": domain,
        "suffix": suffix,
        "family": family,
        "ip": ip,
        "priority": 0.5,
        "families": families,
        "sampled_families": m,
        "sampled": True,
        "visited": True,
        "weight": families / m,
        "_list_weight": 1,
        "outcome": "ok",
        "site": True,
        "could_not_tell": False,
        "heads_domain": host == domain,
        "structure": structure,
        "content": structure,
        "vendor": "nginx",
        "category": "content",
    } | columns


def dead(host, **columns):
    return site(host, **{"site": False, "outcome": "refused", "vendor": None, "category": None} | columns)


def undrawn(host, **columns):
    return dead(host, outcome="not_sampled", sampled=False, visited=False, weight=None, **columns)


def blocked(host, **columns):
    hidden = {
        "could_not_tell": True,
        "outcome": "robots",
        "category": "blocked",
        "_inconclusive_facts": ["category"],
    }
    return site(host, **hidden | columns)


def unresolved(host, **columns):
    nothing = dict.fromkeys(["ip", "priority", "families", "sampled_families"])
    return undrawn(host, **columns) | nothing | {"could_not_tell": True, "outcome": "servfail"}


@contextmanager
def hosts_of(rows):
    with duckdb.connect(config={"threads": 1}) as db:
        db.register("given", pa.Table.from_pylist(rows, SCHEMA))
        db.execute("CREATE TABLE facts AS FROM given")
        db.execute(f"""
            CREATE TABLE hosts AS
            SELECT facts.*, s.families AS structure_families, c.families AS content_families
            FROM facts
            LEFT JOIN ({bearers_sql("facts", "structure")}) s USING (host)
            LEFT JOIN ({bearers_sql("facts", "content")}) c USING (host)
        """)
        yield db


def summary_of(rows, *, complete=True, kept=(), size=None, smallest_group=1, **options):
    with hosts_of(rows) as db:
        columns = Columns(db, "hosts", FACTS, kept, smallest_group, size)
        return summarise(db, columns, date="2026-12-01", complete=complete, invalid=3, **options) | {
            "deep": None,
            "category_audit": None,
        }


def crowded_address():
    """999 of 42,500 families drawn: 798 structures seen once, two seen twice, one template on the rest."""
    structures = [f"own{n}" for n in range(798)] + ["a", "a", "b", "b"] + ["template"] * 197
    drawn = (999, 42_500)
    return [site(f"n{n}.com", structure, drawn=drawn) for n, structure in enumerate(structures)] + [
        undrawn(f"n{n}.com", drawn=drawn) for n in range(999, 42_500)
    ]


def changed(survey, tmp_path, date, **stages):
    """A copy of a survey's folder, with another date and these states of its stages."""
    folder = shutil.copytree(survey, tmp_path / date)
    manifest = json.loads((folder / "survey.json").read_text())
    manifest |= {"date": date, "stages": manifest["stages"] | stages}
    (folder / "survey.json").write_text(json.dumps(manifest))
    return folder
