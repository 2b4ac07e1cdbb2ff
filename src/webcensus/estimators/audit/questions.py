"""A user's own questions, such as a site's sector: which sites are asked about, and which answers count.

The manifest's `questions` has each one's definition, and the table `question_labels` its answers.
`read_question(folder, name)` gives an `OwnQuestion`, which has all that an estimator needs.

The **frame** is the sites of `hosts` that meet the question's `--where`: by default the content sites, and the deep-web
sites of a finished `deep`, which the run may not have visited. A site outside it had no chance, and has no answer.

A site's **chance** is that of having a usable answer, given that it is in the frame. It allows for skips, and for an
audit that is partly done. It leaves out how the site came into the frame. So an answered site stands for
`weight / chance` sites of the run, and for its deep-web weight over `chance` deep-web sites. The sample is a priority
sample, so the sites may be taken as drawn independently. Where all the frame is answered, each chance is 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from duckdb import ConversionException, DuckDBPyConnection, InvalidInputException, OutOfRangeException

from webcensus.errors import InputError
from webcensus.estimators.audit.sample import (
    Aim,
    AuditFrame,
    AuditSample,
    FinishedSample,
    audit_so_far,
    read_finished,
    store_finished,
)
from webcensus.estimators.columns import Columns, parse
from webcensus.estimators.sample import QUESTION, u_sql
from webcensus.facts.category.categories import Category
from webcensus.options.commands import DEFAULT_SEED
from webcensus.store.database import cause_of, parquet
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import AUDIT, DEEP_SITES, DEEP_UNITS, QUESTION_LABELS
from webcensus.store.views import rows_in

DEFAULT_LABELS = 400
DEEP_SITE = "deep_site"  # the column that a question's --where has beside those of `hosts`
_DEFAULT_WHERE = f"category = '{Category.CONTENT}' OR {DEEP_SITE}"
_LEAST_LEANING = 4  # to a deep-web site. It is raised until those have half of the sample
_MOST_GROWTH = (
    2  # of a finished sample, by sites that enter its frame, before it is drawn at its usual size again
)


class AnsweredSite(NamedTuple):
    host: str
    answer: str
    chance: float


@dataclass(frozen=True)
class OwnQuestion:
    name: str
    choices: tuple[str, ...]
    """As the user spelled and ordered them. They are a user's text: bind or quote them."""
    frame: str
    """SQL that may follow FROM, with the `host` and `weight` of each site that had a chance, and `deep_site`.

    It reads the survey's files, so it works on any connection.
    """
    hosts: list[str]
    """The start of the frame, in no order. The arrays of `sample` go by it."""
    sample: AuditSample
    """Its `warnings()` tell of many skips and few labels."""
    answers: Mapping[str, str | None]
    """By host, all that are stored, whether they count or not. None is a skip."""
    labels: int
    """The size of sample that is asked for."""

    @property
    def is_complete(self) -> bool:
        """Whether every sampled site has an answer or a skip, with few enough skips."""
        return self.sample.complete

    @cached_property
    def answered(self) -> list[AnsweredSite]:
        """The sites whose answers count, by host. They are all in the frame.

        Of an unfinished audit, they are those before the first gap in its order. That is a fair sample too, if
        `sample.representative`, but a short one may have no site of a small stratum.
        """
        return sorted(
            AnsweredSite(host, answer, float(chance))
            for host, chance in zip(self.hosts, self.sample.kept, strict=True)
            if chance and (answer := self.answers.get(host))
        )


def answers_to(db: DuckDBPyConnection, name: str) -> dict[str, str | None]:
    return dict(
        db.execute(f"SELECT host, answer FROM {QUESTION_LABELS.name} WHERE question = ?", [name]).fetchall()
    )


def read_question(folder: Folder, name: str) -> OwnQuestion:
    """`name` is a key of the manifest's `questions`: an SQL word in lower case, which is no column of `hosts`."""
    stored = folder.manifest.questions[name]
    with folder.connect() as db:
        answers = answers_to(db, name)
        earlier = read_finished(db, name)
        if earlier and any(row.unit not in answers for row in earlier.units):
            earlier = None  # its labels were deleted
        frame, labels = _frame_sql(db, folder, stored["where"]), stored["labels"]
        first = _first_sites(
            db, folder, frame, earlier, answers, max(_MOST_GROWTH * labels, len(answers)) + 1
        )
    wanted, scale = min(labels, len(first.keys)), None
    if earlier and earlier.aim.labels >= labels:
        # A site that has entered the frame since is drawn with the chance that it would have had.
        under = int(np.count_nonzero(first.u / first.size < earlier.scale))
        if under <= _MOST_GROWTH * labels:
            wanted, scale = under, earlier.scale
    sample = audit_so_far(first, wanted, scale=scale, earlier=earlier)
    in_frame = f"(SELECT host, {DEEP_SITE}, coalesce(deep_weight, weight) AS weight FROM {frame})"
    return OwnQuestion(name, tuple(stored["choices"]), in_frame, list(first.keys), sample, answers, labels)


def _frame_sql(db: DuckDBPyConnection, folder: Folder, where: str | None) -> str:
    """With each site's `weight` in the run, and `deep_weight` in the deep web's sample if it is a deep-web site."""
    hosts = folder.hosts()
    deep = "SELECT '' AS host, 1.0 AS weight LIMIT 0"
    if folder.manifest.is_done(Stage.DEEP_SITES):
        sites, audit = (rows_in(table, folder.files(table)) for table in (DEEP_SITES, AUDIT))
        deep = f"""
            SELECT host, max(1 / pi) AS weight
            FROM ({sites}) AS sites JOIN {parquet(folder.files(DEEP_UNITS))} USING (unit)
            LEFT JOIN ({audit}) USING (host)
            WHERE distinct_site AND (sites.databases > 0 OR deep) GROUP BY host
        """
    source = f"""(
        SELECT COLUMNS(lambda name: name <> '{DEEP_SITE}'), "deep weight" NOTNULL AS {DEEP_SITE}
        FROM {hosts.source()} LEFT JOIN ({deep}) AS _(host, "deep weight") USING (host)
    )"""
    columns = Columns(
        db, source, hosts.facts, [name for name in folder.manifest.kept_columns if name != DEEP_SITE]
    )
    condition, sql_type = columns.key(parse(db, where or _DEFAULT_WHERE))
    if sql_type != "BOOLEAN":
        raise InputError(f"--where takes a condition such as category = 'content', not {where!r}")
    return f"""(
        SELECT host, {DEEP_SITE}, weight::DOUBLE AS weight, "deep weight"::DOUBLE AS deep_weight FROM {source}
        WHERE ({DEEP_SITE} OR (site AND weight > 0 AND NOT could_not_tell)) AND {condition.sql}
    )"""


def _first_sites(
    db: DuckDBPyConnection,
    folder: Folder,
    frame: str,
    earlier: FinishedSample | None,
    answers: Mapping[str, str | None],
    more: int,
) -> AuditFrame:
    """The frame's sites that were drawn before, and the first `more` of the others."""
    manifest = folder.manifest
    drawn = [row.unit for row in earlier.units] if earlier else []
    u = u_sql(manifest.settings.get("seed", DEFAULT_SEED), QUESTION, "host", manifest.places.get(QUESTION))
    # A sum in floating point would differ from one reading to the next, and so would the sample.
    others, deep = "sum(weight::DECIMAL) FILTER (deep_weight ISNULL)", "sum(deep_weight::DECIMAL)"
    query = f"""
        SELECT host, {DEEP_SITE}::BIGINT + 1 AS stratum, {u} AS u, greatest(weight, deep_weight * leaning) AS size
        FROM {frame}, (SELECT greatest({_LEAST_LEANING}, {others} / {deep}) AS leaning FROM {frame})
        ORDER BY host NOT IN (SELECT unnest(?::TEXT[])), u / size, host LIMIT {len(drawn) + more:d}
    """
    try:
        column = db.execute(query, [drawn]).fetchnumpy()
    except (ConversionException, InvalidInputException, OutOfRangeException) as error:
        raise InputError(f"cannot use the question's --where: {cause_of(error)}") from None
    hosts = column["host"].tolist()
    return AuditFrame(
        hosts,
        size=np.asarray(column["size"], np.float64),
        stratum=np.asarray(column["stratum"], np.int64),
        u=np.asarray(column["u"], np.float64),
        answered=np.array([host in answers for host in hosts], np.bool_),
        skipped=np.array([answers.get(host) is None for host in hosts], np.bool_),
    )


def keep_question_chances(folder: Folder, name: str) -> None:
    """Store the sample of a question that is answered to its end. The caller holds the folder's lock."""
    question = read_question(folder, name)
    sample = question.sample
    if sample.finished:
        finished = FinishedSample(
            sample.chances(question.hosts), sample.scale, Aim(question.labels, 0, frame=0)
        )
        with folder.connect(writer=True) as db:
            store_finished(db, folder, name, finished)
