import csv
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.report.deep_surveys import deep_summary, deep_survey, silent, site
from webcensus.cli.audit.command import audit
from webcensus.deepweb.audit.labels import Label, audit_sample, save_labels
from webcensus.deepweb.audit.sheet import read_labels
from webcensus.errors import InputError
from webcensus.estimate.sample import u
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
    (path / CRAWLS.name).mkdir()
    crawls = pa.Table.from_pylist([{"host": "s0.com", "step": 1, "forms": forms}], CRAWLS.schema)
    pq.write_table(crawls, path / CRAWLS.name / "0.parquet")
    return path


@pytest.fixture
def survey(crawled, tmp_path):
    return shutil.copytree(crawled, tmp_path / "survey")


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def truthful(hosts):
    return [Label(host, host in DEEP) for host in hosts]


def weighted(hosts, c):
    return sum(1 / min(1, c * TIERS[host]) for host in hosts if host in DEEP)


def test_a_sheet_goes_out_and_its_labels_correct_the_estimate(survey, capsys):
    audit(survey, labels=96)
    audit(survey)  # an untouched sheet is no obstacle
    sheet = survey / "audit.csv"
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
    audit(survey, sheet)
    deep = deep_summary(survey)
    assert deep["audited"]
    assert [deep[key]["estimate"] for key in ("sites", "databases", "forms")] == pytest.approx(
        [weighted(hosts, c)] * 3
    )
    assert deep["sites"]["low"] <= 30 <= deep["sites"]["high"]
    assert deep["audit"]["classifier_sites"]["estimate"] == 40
    assert "Deep web, audited" in capsys.readouterr().out
    audit(survey, out=survey / "more.csv", labels=200)
    assert [row["deep"] for row in rows_of(survey / "more.csv")[: len(hosts) + 1]] == [
        *("yes" if host in DEEP else "no" for host in hosts),
        "",
    ]
    assert not deep_summary(survey)["audited"]


def test_labels_for_a_whole_census_give_the_truth(survey):
    save_labels(survey, truthful(TIERS))
    save_labels(survey, [Label("s40.com", True, 4)])
    deep = deep_summary(survey)
    assert deep["sites"] == {"seen": 30, "estimate": 30, "low": 30, "high": 30}
    assert deep["databases"]["estimate"] == 33
    save_labels(survey, [], withdrawn=["s40.com"])
    assert not deep_summary(survey)["audited"]


def test_only_the_labels_before_the_first_gap_count(survey, tmp_path, capsys):
    picked = [*ORDER[:50], *(host for host in ORDER[51:] if host in DEEP)]
    (tmp_path / "part.csv").write_text("host,deep\n" + "".join(f"{host},{host in DEEP}\n" for host in picked))
    audit(survey, imported=tmp_path / "part.csv")
    deep = deep_summary(survey)
    assert (deep["audited"], deep["sites"]["estimate"], deep["audit"]["usable"]) == (False, 40, 50)
    threshold = u("demo", "audit", ORDER[50][:-4]) / TIERS[ORDER[50]]
    assert deep["audit"]["interim_sites"]["estimate"] == pytest.approx(weighted(ORDER[:50], threshold))
    assert f"unfinished: {len(picked)} of 300" in " ".join(capsys.readouterr().out.split())


def test_a_skipped_site_is_made_up_for_by_its_tier_unless_all_of_that_is_skipped(survey):
    save_labels(survey, [*truthful(TIERS), Label("s39.com", None)])
    assert deep_summary(survey)["sites"]["estimate"] == pytest.approx(20 * 40 / 39 + 10)
    save_labels(survey, [Label(host, None) for host, tier in TIERS.items() if tier == 4])
    deep = deep_summary(survey)
    assert (deep["audited"], deep["audit"]["interim_sites"], len(deep["warnings"])) == (False, None, 1)


@pytest.mark.parametrize(
    ("labelled", "audited", "warning"), [(5, False, "no fair sample"), (40, True, "only if")]
)
def test_many_skips_are_warned_of_and_no_bound_passes_the_list(survey, labelled, audited, warning):
    audit(survey, labels=60)
    hosts = [site.host for site in audit_sample(survey)]
    spread = sorted(hosts, key=lambda host: [it for it in hosts if TIERS[it] == TIERS[host]].index(host))
    save_labels(survey, [*truthful(spread[:labelled]), *(Label(host, None) for host in spread[labelled:])])
    deep = deep_summary(survey)
    assert (deep["audited"], [warning in it for it in deep["warnings"]]) == (audited, [True])
    assert deep["sites"]["high"] <= len(TIERS) + 1


def test_a_family_is_labelled_once_all_its_sites_are(tmp_path):
    deep_survey(tmp_path, [site("a.com", 1), site("a.org"), site("b.com"), silent("b.org")])
    assert [each.host for each in audit_sample(tmp_path)] == ["a.com", "a.org"]
    save_labels(tmp_path, [Label("a.com", True)])
    assert not deep_summary(tmp_path)["audited"]
    save_labels(tmp_path, [Label("a.org", True)])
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
def test_a_sheet_is_read_as_spreadsheets_save_it(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    labels = read_labels(tmp_path / "a.csv", {"a.com", "b.com", "c.com"})
    assert {host: (deep, count or 0) for host, deep, count in labels} == {
        "a.com": (True, 2),
        "b.com": (False, 0),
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
        save_labels(survey, [Label("dead.com", True)])
    with Folder.claim(survey, Folder.open(survey).manifest) as folder:
        with pytest.raises(InputError, match="another webcensus"):
            save_labels(survey, [Label("s1.com", True)])
        folder.manifest.deep = None
        folder.save()
    with pytest.raises(InputError, match="no finished deep-web survey"):
        audit(survey)
