"""A rendered sample and a question of one's own, on a made-up survey whose truth is known."""

import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import webcensus
from harness.second_look import run, survey, zone
from webcensus.errors import InputError
from webcensus.estimators.audit.categories import read_plan
from webcensus.estimators.audit.questions import read_question
from webcensus.estimators.cross_tables import Asked, cross_table, long_table
from webcensus.estimators.joins import Joins
from webcensus.estimators.measures import Measure
from webcensus.estimators.surveys import columns_of, second_look
from webcensus.store.commits import append_missing
from webcensus.store.folder import Folder
from webcensus.store.opening import open_to_write
from webcensus.store.tables import CATEGORY_LABELS, QUESTION_LABELS, RENDER_SAMPLE, RENDERS
from webcensus.survey.rendering import sample_sql

RELEASES = Path(__file__).parents[1] / "release"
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


def test_the_intervals_hold_where_the_answers_follow_a_column_of_which_no_sample_knows(tmp_path):
    """The quick form of `benchmarks.second_look`."""
    found = list(run(1, 2000, 150, tmp_path / "survey"))
    for kind in ("reseller, 0", "reseller, 1 to 50", "reseller, over 50"):
        held = [
            each["ci_low"] <= truth <= each["ci_high"] for name, truth, each in found if name.endswith(kind)
        ]
        assert sum(held) >= 0.95 * len(held) > 10
    assert not any(each["share_ci_low"] for _, _, each in found if not each["ci_low"])


@pytest.mark.parametrize(
    ("column", "truth"), [("language", "spoken"), pytest.param("sector", "sector", marks=pytest.mark.long)]
)
def test_tables_add_up_and_agree(made, column, truth):
    crossed, sizes = table(made, "reseller", column), Counter()
    true_cells = {(site["reseller"], site[truth]) for site in SITES.values()}
    for (reseller, value), figure in crossed.items():
        assert 0 <= figure["ci_low"] <= figure["estimate"] <= figure["ci_high"]
        sizes[reseller] += figure["estimate"]
        if value and (reseller, value) not in true_cells:
            assert figure["estimate"] == figure["ci_low"] == 0 < figure["ci_high"]
    assert sizes == pytest.approx(Counter(site["reseller"] for site in SITES.values()))
    assert sum(figure["share"] for keys, figure in crossed.items() if keys[0] == "0") == pytest.approx(1)
    by_reseller = table(made, "reseller", where=[f"{column} IS NOT NULL"])
    assert sum(figure["share"] for figure in by_reseller.values()) == pytest.approx(1)
    value = next(value for reseller, value in true_cells if reseller == "1")
    alone = table(made, where=[f"{column} = '{value}'", "reseller = '1'"])[()]
    for end in ("estimate", "ci_low", "ci_high"):
        assert alone[end] == pytest.approx(crossed["1", value][end])


def test_a_joined_column_and_a_total_follow_the_answers_of_their_own_sites(made, tmp_path):
    frame = {host: site for host, site in SITES.items() if site["truth"] == "content" and not site["shell"]}
    lines = (f"{host},{site['sector']},{len(host)}\n" for host, site in frame.items())
    (register := tmp_path / "register.csv").write_text("host,line,staff\n" + "".join(lines))
    with made.connect() as db:
        asked = Asked(["line", "sector"], ["in_register"], Measure.SITES, "staff")
        rows = long_table(db, [made], asked, Joins(db, [str(register)]), dated=False).rows
    staff = Counter()
    for host, site in frame.items():
        staff[site["sector"], site["sector"]] += len(host)
    assert {
        (row["line"], row["sector"]): row["estimate"] for row in rows.to_pylist() if row["estimate"]
    } == staff


@pytest.mark.long
def test_a_question_divides_the_deep_web_and_the_addresses(tmp_path):
    path = shutil.copytree(RELEASES / "format-2-full", tmp_path / "survey")
    answer_all(path, labels=6)
    survey = webcensus.open_survey(path)
    for measure in ("deep_sites", "site_addresses"):
        [whole] = survey.estimate(where="category = 'content'", count=measure).to_pylist()
        rows = survey.estimate("sector", where="category = 'content'", count=measure).to_pylist()
        assert sum(row["estimate"] for row in rows if row["sector"]) >= whole["estimate"] - 1e-3 > 0
        assert all(row["ci_low"] <= row["estimate"] <= row["ci_high"] for row in rows)


def answer_all(path, labels):
    """The hosts that were asked about."""
    webcensus.audit(path, of="sector", choices="a,b", labels=labels)
    question = read_question(Folder.open(path), "sector")
    hosts = [question.hosts[place] for place in question.sample.asked]
    lines = (f"{host},{'ab'[place % 2]}\n" for place, host in enumerate(hosts))
    (sheet := path.parent / "answers.csv").write_text("host,sector\n" + "".join(lines))
    webcensus.audit(path, sheet, of="sector")
    return hosts


def test_forget_moves_no_figure(tmp_path):
    path = shutil.copytree(RELEASES / "format-3", tmp_path / "survey")
    with open_to_write(path) as folder, folder.connect(writer=True) as db:
        folder.write(db, RENDER_SAMPLE.name, sample_sql(folder, 12))
        drawn = f"SEMI JOIN '{folder.file(RENDER_SAMPLE.name)}' USING (host)"
        parked = (
            f"SELECT * REPLACE (if(len(host) % 2, category, 'parked') AS category) FROM visits_log {drawn}"
        )
        append_missing(folder, db, RENDERS, f"{parked} QUALIFY step = max(step) OVER (PARTITION BY host)")
        folder.manifest.render = {"budget": 12, "finished": "2026-01-01"}
        folder.save()
    answered = answer_all(path, labels=12)

    def figures():
        survey = webcensus.open_survey(path)
        return [survey.estimate(by).to_pylist() for by in (["suffix", "use"], ["category", "sector"])]

    before = figures()
    assert any(row["seen"] != row["estimate"] for row in before[0])
    moved = "SELECT min(host) AS host FROM hosts WHERE category = 'parked' AND _stratum LIKE 'content%'"
    left_out = (
        f"SELECT min(host) FROM hosts WHERE category = 'content' AND NOT rendered AND host NOT IN {answered}"
    )
    others = webcensus.open_survey(path).query(f"{moved} UNION ALL {left_out}")["host"].to_pylist()
    webcensus.forget(path, [answered[0], *others])
    assert figures() == before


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
