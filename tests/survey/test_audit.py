import csv
import shutil
from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import webcensus
from tests.report.deep_surveys import audit_sample, deep_summary, deep_survey, save_labels, silent, site
from tests.scenarios import cli, run_in
from tests.survey.audited_web import audited_web, drop_chances
from webcensus import audit
from webcensus.audits.descriptions import AuditOfDeepWeb
from webcensus.audits.sheet import Label, read_sheet
from webcensus.errors import InputError
from webcensus.estimators.deep import units
from webcensus.estimators.intervals import ENDS
from webcensus.estimators.sample import u
from webcensus.lab import Lab
from webcensus.store.folder import Folder
from webcensus.store.tables import CRAWLS

# The classifier flags 40 sites, half of them wrongly, and misses 10 of the 100 that have another form.
TIERS = {f"s{n}.com": 12 if n < 40 else 4 if n < 140 else 1 for n in range(300)}
DEEP = {f"s{n}.com" for n in (*range(20), *range(40, 50))}
ORDER = sorted(TIERS, key=lambda host: u("demo", "audit", host[:-4]) / TIERS[host])


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    sites = [site(host, int(t == 12), forms=int(t > 1), title="=1+1\x1b, да") for host, t in TIERS.items()]
    path = deep_survey(tmp_path_factory.mktemp("crawled"), [*sites, site("dead.com", distinct_site=False)])
    form = {"action": "https://s0.com/find", "kind": "database", "form": "one"}
    forms = [form | {"url": f"https://s0.com/{depth}", "depth": depth} for depth in (2, 1)]
    crawls = pa.Table.from_pylist([{"host": "s0.com", "step": 2, "forms": forms}], CRAWLS.schema)
    pq.write_table(crawls, path / CRAWLS.name / "000002.parquet")
    return path


@pytest.fixture
def survey(crawled, tmp_path):
    return shutil.copytree(crawled, tmp_path / "survey")


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def truthful(hosts):
    return {host: Label("yes" if host in DEEP else "no") for host in hosts}


def weighted(hosts, c):
    return sum(1 / min(1, c * TIERS[host]) for host in hosts if host in DEEP)


def test_a_sheet_goes_out_and_its_labels_correct_the_estimate(survey):
    audit(survey, labels=96)
    sheet = survey / "audit.csv"
    assert f"Wrote {sheet}" in " ".join(
        cli("audit", survey).stdout.split()
    )  # an untouched sheet is no obstacle
    rows = rows_of(sheet)
    c = 0.1  # 40 + 100 * 0.4 + 160 * 0.1 = 96
    hosts = [host for host in ORDER if u("demo", "audit", host[:-4]) < c * TIERS[host]]
    assert [row["host"] for row in rows] == hosts
    assert rows[hosts.index("s0.com")] == {
        "order": str(hosts.index("s0.com") + 1),
        "host": "s0.com",
        "url": "https://s0.com/",
        "deep": "",
        "databases": "",
        "title": "'=1+1\\x1b, да",
        "forms": "1",
        "form_pages": "https://s0.com/1 (to https://s0.com/find)",
    }
    sheet.write_text("host;deep\n" + "".join(f"{host};{host in DEEP}\n" for host in sorted(hosts)))
    with pytest.raises(InputError, match="may hold edits"):
        audit(survey)
    printed = cli("audit", survey, sheet).stdout
    deep = deep_summary(survey)
    assert deep["audited"]
    assert [deep[key]["estimate"] for key in ("sites", "databases", "forms")] == pytest.approx(
        [weighted(hosts, c)] * 3
    )
    assert deep["sites"]["low"] <= 30 <= deep["sites"]["high"]
    assert deep["audit"]["classifier_sites"]["estimate"] == 40
    assert "Deep web, audited" in printed
    audit(survey, out=survey / "more.csv", labels=200)
    assert [row["deep"] for row in rows_of(survey / "more.csv")[: len(hosts) + 1]] == [
        *("yes" if host in DEEP else "no" for host in hosts),
        "",
    ]
    assert not deep_summary(survey)["audited"]


def test_labels_for_a_whole_census_give_the_truth(survey):
    save_labels(survey, truthful(TIERS))
    save_labels(survey, {"s40.com": Label("yes", 4)})
    deep = deep_summary(survey)
    assert deep["sites"] == {"seen": 30, "rough": False} | dict.fromkeys(ENDS, 30)
    assert deep["databases"]["estimate"] == 33
    labels = pq.read_table(survey / "audit.parquet")
    pq.write_table(labels.filter(pc.field("host") != "s40.com"), survey / "audit.parquet")
    assert not deep_summary(survey)["audited"]


def test_only_the_labels_before_the_first_gap_count(survey, tmp_path):
    picked = [*ORDER[:50], *(host for host in ORDER[51:] if host in DEEP)]
    (tmp_path / "part.csv").write_text("host,deep\n" + "".join(f"{host},{host in DEEP}\n" for host in picked))
    printed = cli("audit", survey, "--import", tmp_path / "part.csv").stdout
    deep = deep_summary(survey)
    assert (deep["audited"], deep["sites"]["estimate"], deep["audit"]["usable"]) == (False, 40, 50)
    threshold = u("demo", "audit", ORDER[50][:-4]) / TIERS[ORDER[50]]
    assert deep["audit"]["interim_sites"]["estimate"] == pytest.approx(weighted(ORDER[:50], threshold))
    assert f"unfinished: {len(picked)} of 300" in " ".join(printed.split())


def test_a_skipped_site_is_made_up_for_by_its_tier_unless_all_of_that_is_skipped(survey):
    save_labels(survey, truthful(TIERS) | {"s39.com": Label("skip")})
    assert deep_summary(survey)["sites"]["estimate"] == pytest.approx(20 * 40 / 39 + 10)
    save_labels(survey, {host: Label("skip") for host, tier in TIERS.items() if tier == 4})
    deep = deep_summary(survey)
    assert (deep["audited"], deep["audit"]["interim_sites"], len(deep["warnings"])) == (False, None, 1)


@pytest.mark.parametrize(
    ("labelled", "audited", "warning"), [(5, False, "no fair sample"), (40, True, "only if")]
)
def test_many_skips_are_warned_of_and_no_bound_passes_the_list(survey, labelled, audited, warning):
    audit(survey, labels=60)
    hosts = [site.host for site in audit_sample(survey)]
    spread = sorted(
        hosts, key=lambda host: [peer for peer in hosts if TIERS[peer] == TIERS[host]].index(host)
    )
    save_labels(survey, truthful(spread[:labelled]) | dict.fromkeys(spread[labelled:], Label("skip")))
    deep = deep_summary(survey)
    assert (deep["audited"], [warning in text for text in deep["warnings"]]) == (audited, [True])
    assert deep["sites"]["high"] <= len(TIERS) + 1


def finish(survey, labels):
    audit(survey, out=survey.parent / f"{labels}.csv", labels=labels)
    hosts = [asked.host for asked in audit_sample(survey)]
    save_labels(survey, truthful(hosts))
    return hosts


def test_a_finished_audit_keeps_its_chances_under_other_tiers_and_can_still_grow(survey, monkeypatch):
    first = finish(survey, 96)
    before = deep_summary(survey)
    monkeypatch.setattr(
        units, "DeepTier", IntEnum("Flat", {"NO_SITE": 0, "NO_FORM": 1, "FORM": 1, "FLAGGED": 1})
    )
    save_labels(survey, truthful(first[:1]))
    assert (before["audited"], deep_summary(survey)) == (True, before)
    hosts = finish(survey, 150)  # with a chance of a half for all
    later = {host for host in TIERS if u("demo", "audit", host[:-4]) < 0.5}
    assert (hosts[: len(first)], set(hosts)) == (first, {*first, *later})
    deep = deep_summary(survey)
    assert deep["audited"]
    assert deep["sites"]["estimate"] == pytest.approx(
        sum(1 / min(1, max(0.5, 0.1 * TIERS[host])) for host in hosts if host in DEEP)
    )


@pytest.mark.long
def test_a_larger_budget_reopens_a_finished_audit_and_keeps_its_labels(tmp_path):
    world, names = audited_web(real=20)
    with Lab(world) as lab:
        survey = run_in(lab, tmp_path, [name for name in names if name.startswith("own")]).survey
        webcensus.deep(survey.path, budget=8, depth=0, report=False)
        first = finish(survey.path, 5)
        assert deep_summary(survey.path)["audited"]
        chances = survey.query("FROM audit_chances")
        drop_chances(survey.path)
        webcensus.deep(survey.path, budget=20, report=False)
    assert (survey.query("FROM audit_chances"), deep_summary(survey.path)["audited"]) == (chances, False)
    asked = audit_sample(survey.path)
    assert [row.host for row in asked if row.label] == [row.host for row in asked[: len(first)]] == first
    save_labels(survey.path, truthful(row.host for row in asked))
    assert deep_summary(survey.path)["audited"]


def test_a_label_of_a_name_that_has_left_the_sample_is_kept_and_moves_no_figure(survey, tmp_path, caplog):
    hosts = finish(survey, 96)
    before = deep_summary(survey)
    (tmp_path / "a.csv").write_text(f"host,deep\ndead.com,yes\n{hosts[0]},{hosts[0] in DEEP}\n")
    assert (audit(survey, tmp_path / "a.csv").stored, deep_summary(survey)) == (2, before)
    assert "lacks dead.com." in caplog.text
    assert "dead.com" in pq.read_table(survey / "audit.parquet")["host"].to_pylist()


def test_a_family_is_labelled_once_all_its_sites_are(tmp_path):
    deep_survey(tmp_path, [site("a.com", 1), site("a.org"), site("b.com"), silent("b.org")])
    assert [asked.host for asked in audit_sample(tmp_path)] == ["a.com", "a.org"]
    save_labels(tmp_path, {"a.com": Label("yes")})
    assert not deep_summary(tmp_path)["audited"]
    save_labels(tmp_path, {"a.org": Label("yes")})
    assert deep_summary(tmp_path)["sites"]["seen"] == 2


@pytest.mark.parametrize(
    "content",
    [
        b"host,deep,databases\na.com,yes,2\nb.com,no,\nc.com,,\n",
        '\ufeffAudit\r\n\r\nnote;Databases; DEEP ;Host\r\n"#1;\nx";0;НЕТ;B.com\r\n;2,00;Да;a.com\r\n;;;\r\n'.encode(),
        b"sep=\t\nhost\tdeep\tdatabases\ttitle\na.com\tx\t2\tcaf\xe9\nb.com\tFALSE\nTotal\n",
        b"host,deep,databases\ra.com,1.0,2\rhost,deep,databases\rb.com,nein\ra.com,JA,2\r",
    ],
)
def test_a_sheet_is_read_as_spreadsheets_save_it(crawled, tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    deep = AuditOfDeepWeb(Folder.open(crawled))
    filled = read_sheet(tmp_path / "a.csv", deep.columns, deep.read_label)
    assert {host: (row.label.word, row.label.number or 0) for host, row in filled.items()} == {
        "a.com": ("yes", 2),
        "b.com": ("no", 0),
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("s2.com,maybe,", "line 3: the label 'maybe' is unclear"),
        ("s2.com,,3", "line 3: the label '' is unclear"),
        ("other.com,no,", "line 3: 'other.com' is no site"),
        ("s2.com,no,2", "line 3: deep is 'no' but databases is '2'"),
        ("s2.com,yes,1.000", "line 3: '1.000' is no number"),
        ("s1.com,no,", "line 3: s1.com has another label on line 2"),
        ('"s2.com,no,\ns3.com,no,', "line 3: a quote is out of place"),
    ],
)
def test_a_bad_row_is_named_and_nothing_changes(survey, tmp_path, row, message):
    (tmp_path / "a.csv").write_text(f"host,deep,databases\ns1.com,yes,\n{row}\n")
    before = {path: path.read_bytes() for path in survey.glob("*.*")}
    with pytest.raises(InputError, match=message):
        audit(survey, tmp_path / "a.csv", labels=5)
    assert {path: path.read_bytes() for path in survey.glob("*.*")} == before


def test_labels_need_a_known_site_a_finished_survey_and_the_lock(survey):
    with pytest.raises(InputError, match="is no site"):
        save_labels(survey, {"other.com": Label("yes")})
    with Folder.claim(survey, Folder.open(survey).manifest) as folder:
        with pytest.raises(InputError, match="another webcensus"):
            save_labels(survey, {"s1.com": Label("yes")})
        folder.manifest.deep = None
        folder.save()
    with pytest.raises(InputError, match="no finished deep-web survey"):
        audit(survey)
