"""A list that has a forgotten name gives its stand-in in its place."""

from duckdb import DuckDBPyConnection

from webcensus.erasures import is_stand_in_sql
from webcensus.names.clean import split_name
from webcensus.names.eraser import Eraser
from webcensus.store.database import literal, stream
from webcensus.store.tables import NAMES
from webcensus.survey.listing import listed_digest

_IS_STAND_IN = is_stand_in_sql("host")


def put_stand_ins(db: DuckDBPyConnection, eraser: Eraser) -> dict[str, str]:
    """Change the views that `read_lists` has made. It gives each forgotten host's stand-in.

    This comes after the draw of a `--sample`, so that the same names are drawn in every month. A stand-in that the
    survey has already keeps its row.
    """
    if not eraser:
        return {}
    covered = f"SELECT host, domain, suffix, family FROM listed WHERE {eraser.erasures.covers_sql('host')}"
    stand_ins = {row[0]: _stand_in_row(eraser, *row) for row in db.execute(covered).fetchall()}
    db.from_arrow(NAMES.batch(list(stand_ins.values()))).create("new_stand_ins")
    db.execute("CREATE TABLE forgotten_hosts AS SELECT unnest(?::TEXT[]) AS host", [list(stand_ins)])
    cell = _erased_sql(db, eraser, "cell", "(SELECT unnest(kept) AS cell FROM listed)")
    listed = f"""
        WITH others AS (
            SELECT host, domain, suffix, family, [{cell} FOR cell IN kept] AS kept
            FROM listed_as_given ANTI JOIN forgotten_hosts USING (host)
        ), stand_ins AS (
            SELECT *, 1 AS rank FROM names WHERE {_IS_STAND_IN}
            UNION ALL BY NAME SELECT *, 2 AS rank FROM new_stand_ins
            UNION ALL BY NAME SELECT *, 3 AS rank FROM others WHERE {_IS_STAND_IN}
        )
        FROM others WHERE NOT {_IS_STAND_IN}
        UNION ALL BY NAME
        SELECT * EXCLUDE (rank) FROM stand_ins QUALIFY rank = min(rank) OVER (PARTITION BY host)
    """
    text, value = _erased_sql(db, eraser, "text", "unusable"), _erased_sql(db, eraser, "value", "of_zones")
    views = {
        "listed": listed,
        "unusable": f"SELECT * REPLACE ({text} AS text) FROM unusable_as_given",
        "of_zones": f"""
            SELECT * REPLACE ({value} AS value) FROM of_zones_as_given ANTI JOIN forgotten_hosts USING (host)
        """,
    }
    for name, select in views.items():
        db.execute(f"ALTER VIEW {name} RENAME TO {name}_as_given; CREATE VIEW {name} AS {select}")
    return {host: eraser.host(host) for host in stand_ins}


def _stand_in_row(eraser: Eraser, host: str, domain: str, suffix: str, family: str) -> tuple[str | None, ...]:
    """A row of `names`, with no kept cells. A family is called after a host, or after its domains' first label."""
    stand_in = eraser.host(host)
    family = eraser.host(family) if "." in family else split_name(stand_in).key
    return stand_in, eraser.host(domain), suffix, None, family


def lists_the_same_others(db: DuckDBPyConnection) -> bool:
    """Whether the list differs from the survey's in forgotten names alone, as it does once they are deleted from it."""
    listed, stored = (listed_digest(db, f"{table} WHERE NOT {_IS_STAND_IN}") for table in ("listed", "names"))
    return listed == stored


def _erased_sql(db: DuckDBPyConnection, eraser: Eraser, column: str, source: str) -> str:
    """SQL for a column of text, with stand-ins in the few values that mention a forgotten name."""
    texts = stream(db, f"SELECT DISTINCT {column} FROM {source} WHERE contains({column}, '.')")
    cases = [
        f"WHEN {literal(text)} THEN {literal(new)}" for text in texts if (new := eraser.text(text)) != text
    ]
    return f"CASE {column} {' '.join(cases)} ELSE {column} END" if cases else column
