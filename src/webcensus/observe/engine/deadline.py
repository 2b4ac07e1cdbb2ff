"""Stopping a run in time, and the sample that its visits so far make."""

import datetime
import re
import time

import duckdb

from webcensus.errors import InputError
from webcensus.store.database import Cut, by_slices
from webcensus.store.tables import VisitState

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*([smhd]?)\s*"


class DeadlineReached(Exception):
    pass


def parse_deadline(deadline: str | float | datetime.datetime) -> float:
    """The Unix time that a duration from now, a time of day or a date and time stands for."""
    text = str(deadline).strip()
    now = datetime.datetime.now().astimezone()
    try:
        if re.fullmatch(f"(?:{_PART}){{1,4}}", text):
            moment = time.time() + sum(
                float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text)
            )
        elif re.fullmatch(r"\d\d?:\d\d", text):
            today = datetime.datetime.combine(now, datetime.time.fromisoformat(text.zfill(5))).astimezone()
            moment = (today + datetime.timedelta(days=today <= now)).timestamp()
        else:
            moment = datetime.datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise InputError(f"--deadline takes 90m, 6h30m, 06:00 or 2026-12-02T06:00, not {text!r}") from None
    if moment <= time.time():
        raise InputError(f"--deadline {text} has passed: give a later one")
    return moment


# An address's families are visited in their sampling order, so those before the first with a name not yet begun
# are a smaller sample of the same kind. With fewer than two there is no variance, and the rest stay pending.
_SAMPLE_SO_FAR = f"""
    WITH cuts AS (
        SELECT ip, min(priority) AS cut FROM begun WHERE sampled AND state IS NULL AND families > 1 GROUP BY ip
    ), reached AS (
        SELECT ip, cut, count(DISTINCT priority) AS reached FROM begun JOIN cuts USING (ip)
        WHERE priority < cut AND families > 1 GROUP BY ALL
        HAVING count(DISTINCT priority) FILTER (state = '{VisitState.DONE}') >= 2
    )
    SELECT host, ip, priority, sampled AND priority < coalesce(cut, 2) AS sampled, families,
           coalesce(reached, sampled_families) AS sampled_families
    FROM begun LEFT JOIN (SELECT ip AS its_ip, cut, reached FROM reached) ON its_ip = if(families > 1, ip, NULL)
"""


def sample_so_far(db: duckdb.DuckDBPyConnection, names: int) -> str:
    """A source like the table `sample`, for a run whose visits are not all made."""
    begun = "(SELECT sample.*, state FROM sample LEFT JOIN visits USING (host))"
    return by_slices(db, names, lambda: _SAMPLE_SO_FAR, begun=Cut(begun, "ip"))
