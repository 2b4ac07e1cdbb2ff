"""When a name that is never answered is lame, and when the absence of a redirect's target cannot be believed."""

from webcensus.observe.controls.crowds import MANY_UNRELATED, NEARLY_ALL
from webcensus.observe.resolving.shard import LEAST_PASSES
from webcensus.outcomes import UNANSWERED, Outcome
from webcensus.store.commits import append_missing
from webcensus.store.database import as_table, host_in, literals, scalar
from webcensus.store.folder import Folder
from webcensus.store.tables import Table, VisitState

_MOST_LAME = 0.2  # of the names. More than that is likelier to be the resolver's doing
_ABSENT = [outcome for outcome in Outcome if outcome.stage == "dns" and not outcome.could_not_tell]


def _too_many(lame: int, names: int) -> bool:
    """One name alone shows nothing of the resolver, however short the list."""
    return lame > max(1, _MOST_LAME * names)


def find_lame(folder: Folder, table: Table, names: str) -> None:
    """Give the verdict on those of `names` that went unanswered in each of the last passes."""
    unanswered = f"outcome IN {literals(UNANSWERED)}"
    with folder.connect(writer=True) as db:
        select = f"FROM {table.name} SEMI JOIN ({names}) USING (host) WHERE {unanswered} OR outcome = '{Outcome.LAME}'"
        failing = as_table(db, "failing", select)
        count = scalar(db, f"SELECT count(*) FROM {failing}")
        if not count or _too_many(count, scalar(db, f"SELECT count(*) FROM ({names})")):
            return
        in_a_row = f"""
            SELECT host FROM {table.name}_log AS tries JOIN (SELECT host, step AS last FROM {failing}) USING (host)
            WHERE step > last - {LEAST_PASSES} AND {unanswered} GROUP BY host HAVING count(*) = {LEAST_PASSES}
        """
        lame = f"""
            SELECT * REPLACE (step + 1 AS step, '{Outcome.LAME}' AS outcome)
            FROM {failing} SEMI JOIN ({in_a_row}) USING (host) ANTI JOIN ({_at_failing_hosters(failing)}) USING (host)
        """
        append_missing(folder, db, table, lame)


def _at_failing_hosters(failing: str) -> str:
    """The names whose DNS hoster fails for nearly all its domains, so that it may be refusing our resolver."""
    return f"""
        WITH delegated AS NOT MATERIALIZED (
            SELECT names.host, domain, family, value[strpos(value, '.'):] AS hoster
            FROM names JOIN zone_records ON zone_records.host = domain WHERE type = 'NS'
        ), failed AS (
            FROM delegated SEMI JOIN {failing} USING (host)
        ), crowds AS (
            SELECT hoster, count(*) AS failures FROM failed GROUP BY hoster
            HAVING least(count(DISTINCT family), count(DISTINCT domain)) >= {MANY_UNRELATED}
        )
        SELECT host FROM failed WHERE hoster IN (
            SELECT hoster FROM crowds JOIN delegated USING (hoster) GROUP BY hoster, failures
            HAVING failures >= {NEARLY_ALL} * count(*)
        )
    """


def doubt_absent_targets(folder: Folder, table: Table) -> None:
    """A redirect's target is not absent if the survey has had an address for it, nor lame if too many are."""
    with folder.connect(writer=True) as db:
        select = f"""
            SELECT host, step, outcome, status, headers, final_url, {host_in("final_url")} AS target
            FROM {table.name} WHERE state = '{VisitState.DONE}' AND outcome IN {literals(_ABSENT)}
        """
        lost = as_table(db, "lost", select)
        if not scalar(db, f"SELECT count(*) FROM {lost}"):
            return
        is_lame = f"outcome = '{Outcome.LAME}'"
        lame = scalar(db, f"SELECT count(*) FROM {lost} WHERE {is_lame}")
        too_many = _too_many(lame, scalar(db, f"SELECT count(*) FROM {table.name}"))
        had_address = f"""
            SELECT coalesce(resolved_as, host) FROM all_answers WHERE ip NOTNULL
            UNION ALL SELECT {host_in("url")} FROM requests
        """
        doubted = f"""
            SELECT host, step + 1 AS step, 1 AS attempt, '{VisitState.DONE}' AS state, status, headers, final_url,
                   '{Outcome.STOPPED_ANSWERING}' AS outcome, 'at ' || target || ': ' || outcome AS evidence
            FROM {lost} WHERE ({is_lame} AND {too_many}) OR target IN (
                SELECT host FROM ({had_address}) AS hosts(host) SEMI JOIN {lost} ON hosts.host = target
            )
        """
        append_missing(folder, db, table, doubted)
