"""A rendered sample and a question of one's own, on a made-up survey whose truth is known."""

import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.second_look import survey, zone
from webcensus.errors import InputError
from webcensus.estimators.audit.categories import read_plan
from webcensus.estimators.cross_tables import cross_table
from webcensus.estimators.measures import Measure
from webcensus.estimators.surveys import columns_of, second_look
from webcensus.store.folder import Folder
from webcensus.store.tables import CATEGORY_LABELS, QUESTION_LABELS

ZONE = zone(0, 2000)
SITES = {site["host"]: site for site in ZONE.to_pylist()}
PARKED = sum(site["truth"] == "parked" for site in SITES.values())
SHOWN_PARKED = sum(site["truth"] == "parked" and not site["shell"] for site in SITES.values())


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = survey(ZONE, 0, 150, tmp_path_factory.mktemp("looked") / "survey")
    folder.save()
    return folder


@pytest.fixture
def copy(made, tmp_path):
    return Folder.open(shutil.copytree(made.path, tmp_path / "copy"))


def table(folder, *by, where=(), look=None):
    with folder.connect() as db:
        columns = columns_of(db, folder, look, asked=[*by, *where])
        return cross_table(db, columns.population(where=where), list(map(columns.axis, by)), Measure.SITES)


def label(folder, rows):
    batch = CATEGORY_LABELS.batch([(*row, None) for row in rows])
    pq.write_table(pa.Table.from_batches([batch]), folder.file(CATEGORY_LABELS.name))


def test_a_rendered_site_shows_its_rendered_page(made):
    with made.connect() as db:
        shown = "host, category, use_detail, language, technologies, title, _stratum"
        rows = db.execute(f"SELECT {shown} FROM hosts WHERE rendered AND shell").fetchall()
        [(rendered,)] = db.execute("SELECT count_if(rendered) - count_if(title <> '') FROM hosts").fetchall()
    assert len(rows) > 100
    assert rendered == 0
    for host, *row in rows:
        site = SITES[host]
        truth = [site["truth"], site["truth"], site["spoken"], ["React"] * site["react"]]
        assert row == [*truth, "Drawn", "content shell own"]


@pytest.mark.parametrize(("column", "value"), [("language", "de"), ("sector", "law")])
def test_tables_add_up_and_agree(made, column, value):
    whole, crossed = table(made, column), table(made, "registrar", column)
    by_registrar, by_value = Counter(), Counter()
    for (registrar, key), figure in crossed.items():
        assert 0 <= figure["ci_low"] <= figure["estimate"] <= figure["ci_high"]
        by_registrar[registrar] += figure["estimate"]
        by_value[key,] += figure["estimate"]
    assert by_registrar == Counter(site["registrar"] for site in SITES.values())
    assert by_value == {keys: figure["estimate"] for keys, figure in whole.items()}
    alone = table(made, where=[f"{column} = '{value}'"])[()]
    for end in ("estimate", "ci_low", "ci_high"):
        assert alone[end] == pytest.approx(whole[value,][end])


def test_only_the_frame_has_answers(made):
    frame = sum(site["truth"] == "content" and not site["shell"] for site in SITES.values())
    assert table(made, "sector")[None,]["estimate"] == len(SITES) - frame


def test_an_unfinished_question_is_refused(copy):
    pq.write_table(QUESTION_LABELS.schema.empty_table(), copy.file(QUESTION_LABELS.name))
    with pytest.raises(InputError, match="the question sector has too few answers"):
        table(copy, "sector")


def test_only_a_finished_rendering_of_one_survey_counts(copy):
    parked = table(copy, "category")["parked",]
    assert parked["estimate"] > SHOWN_PARKED + 80
    assert parked["ci_low"] <= PARKED <= parked["ci_high"]
    aside = table(copy, "category", look=second_look(copy).for_other_surveys)
    copy.manifest.render["finished"] = None
    assert table(copy, "category") == aside
    assert aside["parked",]["estimate"] == SHOWN_PARKED


def test_a_label_wins_over_the_rendered_page(copy):
    with copy.connect() as db:
        [(host,)] = db.execute(
            "SELECT min(host) FROM hosts WHERE rendered AND shell AND category = 'parked'"
        ).fetchall()
    label(copy, [("template", host, "content")])
    assert list(table(copy, "category", "rendered", where=[f"host = '{host}'"])) == [("content", "true")]


def test_an_audit_does_not_correct_the_shells_again(copy):
    with copy.connect() as db:
        plan = read_plan(db, copy)
    asked = [*plan.templates, *plan.sampled(plan.sample({}))]
    label(copy, [(page.kind, page.key, SITES[page.host]["truth"]) for page in asked])
    assert second_look(copy).is_audited
    assert table(copy, "category")["parked",]["estimate"] == pytest.approx(
        PARKED, abs=(PARKED - SHOWN_PARKED) / 4
    )
