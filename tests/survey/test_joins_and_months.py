"""`estimate` with `--join`, with `--sum`, and over several months."""

import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import webcensus
from tests.scenarios import FAST, cli
from webcensus.errors import InputError
from webcensus.estimators import joins
from webcensus.lab import Lab, Page, Site, World, redirect
from webcensus.store import memory

OLD = Path(__file__).parents[1] / "release/format-1"
CROWD = [f"n{n}.test" for n in range(120)]
OWN = ["moved.test", "www.moved.test", "shop.moved.test", "twin.test", "www.twin.test", "www.only.test"]
FEBRUARY = ["moved.test", "only.test", "blog.gone.test", "new.test", *CROWD]


def run(lab, out, names, ranks=range(1000), **options):
    listed = out.with_suffix(".csv")
    listed.write_text(
        "name,rank\n" + "".join(f"{name},{rank}\n" for name, rank in zip(names, ranks, strict=False))
    )
    usual = {"keep": "rank", "report": False, "scheme": "http", "max_per_address": 10, "date": out.name}
    return webcensus.run(listed, out, **FAST | lab.options | usual | options)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """January is a census, and February a sample of the crowd. Only February has Caddy, and only January Apache."""
    root, world = tmp_path_factory.mktemp("asking"), World()
    world.add("moved.test", "127.2.0.1", Site(redirect("http://www.moved.test/"), server="Apache"))
    world.add("www.moved.test", "127.2.1.1", Site(Page(1, "Moved"), server="LiteSpeed"))
    world.add("shop.moved.test", "127.2.2.1", Site(Page(2, "Shop"), server="Apache"))
    for name in ("twin.test", "www.twin.test"):
        world.add(name, "127.2.3.1", Site(Page(3, "Twin"), server="lighttpd"))
    world.add("www.only.test", "127.2.4.1", Site(Page(4, "Only"), server="Apache"))
    world.add("new.test", "127.2.5.1", Site(Page(5, "New"), server="Caddy"))
    for n, name in enumerate(CROWD):
        world.add(name, "127.1.0.1", Site(Page(10 + n, f"Firm {n}")))
    with Lab(world) as lab:
        names = [*OWN, "gone.test", *CROWD]
        run(lab, root / "2026-01", names, [7] * len(names), method="census")
        run(lab, root / "2026-02", FEBRUARY)
        (root / "more").mkdir()
        run(lab, root / "more/2026-03", FEBRUARY, sample="20%")
    return root


@pytest.fixture
def january(root):
    return webcensus.open_survey(root / "2026-01")


def written(path, *lines):
    path.parent.mkdir(exist_ok=True)
    text = "\n".join(lines).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def figures(table, figure="estimate"):
    keys = table.column_names[: table.column_names.index("seen")]
    return {tuple(row[key] for key in keys): row[figure] for row in table.to_pylist()}


def hosts_where(survey, condition, **options):
    return {
        row["host"]
        for row in survey.estimate("host", where=condition, **options).to_pylist()
        if row["estimate"]
    }


@pytest.mark.parametrize(
    ("file", "lines"),
    [
        ("next.txt", FEBRUARY[:4]),
        ("Next.txt.gz", ["# renewed", *(f"https://{name.upper()}/" for name in FEBRUARY[:4] * 2)]),
        ("next.zone", ["$ORIGIN test.", *(f"{name}. 3600 IN NS ns.host.example." for name in FEBRUARY[:4])]),
        ("next.csv", ["Domain;Plan", *(f"{name};" for name in FEBRUARY[:4])]),
    ],
)
def test_a_domain_on_a_list_speaks_for_its_names(january, tmp_path, file, lines):
    join = written(tmp_path / file, *lines)
    assert hosts_where(january, "in_next", join=join, count="names") == {*OWN[:3], "www.only.test"}
    # A sub-domain is another name, but it shows that its domain is still registered.
    renewed = january.estimate("in_next", join=join, count="registrations")
    assert figures(renewed) == {(False,): 121, (True,): 3}


def test_a_name_matches_although_the_suffix_list_has_changed(january, tmp_path, monkeypatch):
    monkeypatch.setattr(joins, "registrable_domain", lambda name: name)
    assert hosts_where(january, "in_x", join=written(tmp_path / "x.txt", OWN[2])) == {"shop.moved.test"}


def test_several_files_each_have_columns_of_their_own(january, tmp_path, caplog):
    files = [
        written(tmp_path / "a/names.csv", "site,holder,rank", "other.test,twin.test,1"),
        written(tmp_path / "b/names.txt", "elsewhere.test"),
        written(tmp_path / "2026-03.txt", "n1.test"),
    ]
    keys = ["joined_rank", "in_names", "joined_in_names", "in_2026_03"]
    table = january.estimate(keys, join=files, column="holder", count="names")
    assert figures(table) == {
        (1, True, False, False): 2,
        (None, False, False, False): 124,
        (None, False, False, True): 1,
    }
    assert "b/names.txt: none of its 1 names" in caplog.text
    about = table.schema.metadata
    assert (about[b"join_columns"], about[b"join_keys"], about[b"join_matched"]) == (
        b"joined_site, joined_rank",
        b"1",
        b"1",
    )
    assert [note["flag"] for note in json.loads(about[b"joins"])] == keys[1:]
    with pytest.raises(InputError, match="no column 'nobody'"):
        january.estimate(join=files, column="nobody")


def test_a_joined_cell_that_cannot_be_read_may_be_in_any_row(january, tmp_path):
    join = written(tmp_path / "t.csv", "domain,size", "twin.test,about 7", *(f"{name},5" for name in CROWD))
    [row] = january.estimate(where="size > 6", join=join).to_pylist()
    assert (row["estimate"], row["high"]) == (0, 2)


def test_what_a_joined_survey_did_not_see_is_unknown(root, january, caplog):
    join = root / "2026-02"
    assert hosts_where(january, "NOT in_2026_02", join=join, count="names") == {*OWN[3:5], "gone.test"}
    # What February saw at moved.test says nothing of its other names, but what its list said does.
    assert hosts_where(january, "joined_rank = 0", join=join, count="names") == {*OWN[:3]}
    assert hosts_where(january, "joined_site AND domain = 'moved.test'", join=join) == {"moved.test"}
    assert (False,) not in figures(january.estimate("joined_site", where="host LIKE 'n%'", join=join))
    [row] = january.estimate(where="joined_vendor = 'nginx'", join=join).to_pylist()
    assert row["estimate"] < len(CROWD) <= row["high"]
    assert "did not draw, or could not tell, joined_vendor" in caplog.text


def test_a_name_that_neither_survey_drew_is_estimated_from_those_that_both_did(root):
    month = root / "2026-02"
    table = webcensus.estimate(month, ["joined_vendor", "vendor"], join=month)
    alone = figures(webcensus.estimate(month, "vendor"))
    assert alone["nginx",] >= len(CROWD)
    assert {keys: count for keys, count in figures(table).items() if count} == {
        (vendor, vendor): count for (vendor,), count in alone.items() if count
    }


def test_an_audit_makes_no_change_between_a_survey_and_one_that_is_joined(caplog):
    audited = Path(__file__).parents[1] / "release" / "format-2-full"
    table = webcensus.estimate(audited, ["joined_category", "category"], join=audited)
    assert {before == after for (before, after), count in figures(table).items() if count} == {True}
    assert "sample is set aside" in caplog.text


def test_a_sample_of_a_list_is_only_joined_to_the_same_draw(root, january):
    sample = root / "more/2026-03"
    with pytest.raises(InputError, match="drew 20% of its list"):
        january.estimate("in_2026_03", join=sample)
    assert list(figures(webcensus.estimate(sample, "in_2026_03", join=sample))) == [(True,)]


TRAFFIC = ("domain,visits", "moved.test,1000.5", "twin.test,200", "only.test,30", "gone.test,4", "n1.test,")


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        ("sites", {"LiteSpeed": 1000.5, "lighttpd": 200, "Apache": 30}),
        ("active_sites", {"LiteSpeed": 1000.5, "lighttpd": 200, "Apache": 30}),
        ("names", {"LiteSpeed": 1000.5, "lighttpd": 200, "Apache": 30, None: 4}),
        ("domains", {"Apache": 1030.5, "lighttpd": 200}),
        ("registrations", {"Apache": 1030.5, "lighttpd": 200, None: 4}),
    ],
)
def test_a_domains_number_is_summed_once(january, tmp_path, count, expected):
    table = january.estimate("vendor", join=written(tmp_path / "t.csv", *TRAFFIC), sum="visits", count=count)
    for figure in ("seen", "estimate"):
        assert {key: total for (key,), total in figures(table, figure).items() if total} == expected


def test_each_row_is_summed_and_slices_change_nothing(january, tmp_path, monkeypatch):
    join = written(tmp_path / "t.csv", *TRAFFIC, "www.twin.test,50", "shop.moved.test,6")
    monkeypatch.setattr(memory, "slice_rows", lambda: 50)
    assert figures(january.estimate(join=join, sum="visits")) == {(): 1286.5}
    assert figures(january.estimate(join=join, sum="rank", where="domain = 'moved.test'")) == {(): 21}
    assert figures(january.estimate(join=join, sum="visits - 100", where="visits > 100")) == {(): 1000.5}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sum": "vendor"}, "takes a number"),
        ({"sum": "site"}, "takes a number"),
        ({"sum": "[rank]"}, "takes a number"),
        ({"sum": "rank - 8"}, r"is negative for gone.test \(-1\)"),
        ({"sum": "rank / 0"}, "division by 0"),
        ({"sum": "'nan'::DOUBLE"}, "no number"),
        ({"sum": "rank", "count": "site_addresses"}, "does not go with"),
    ],
)
def test_what_cannot_be_summed_is_refused(january, options, cause):
    with pytest.raises(InputError, match=cause):
        january.estimate(**options)


def test_each_month_has_its_own_figures_and_every_row(root):
    table = webcensus.estimate(root, ["date", "vendor"])
    assert table == webcensus.estimate([root / "2026-02", root / "2026-01"], "vendor")
    for month in ("2026-01", "2026-02"):
        rows = [row for row in table.to_pylist() if row.pop("date") == f"{month}-01"]
        own = webcensus.estimate(root / month, "vendor").to_pylist()
        assert sorted((row for row in rows if row["estimate"]), key=str) == sorted(own, key=str)
        assert len(rows) == len(table) / 2
    assert figures(table)["2026-01-01", "Caddy"] == figures(table, "high")["2026-01-01", "Caddy"] == 0
    # February did not visit every name.
    assert figures(table)["2026-02-01", "lighttpd"] == 0 < figures(table, "high")["2026-02-01", "lighttpd"]
    assert webcensus.estimate(root / "2026-01", "date").column_names[:2] == ["date", "seen"]


def test_a_kept_column_has_the_same_bands_in_all_months(root):
    ranks = figures(webcensus.estimate(root, "rank", count="names"))
    assert [(rank, names) for (date, rank), names in ranks.items() if date < "2026-02"] == [
        ("under 1", 0),
        ("1-10", 127),
        ("11-100", 0),
        ("101-1000", 0),
    ]


def test_a_break_in_a_trend_is_named(root, caplog):
    webcensus.estimate([root / "2026-02", root / "2026-02"], "vendor")
    assert not caplog.messages
    assert len(set(webcensus.estimate([OLD, root / "2026-02"], "category")["date"].to_pylist())) == 2
    assert "The trend breaks" in caplog.text and "how they read category" in caplog.text
    assert set(webcensus.estimate([OLD, root / "2026-02"], "cms")["date"].to_pylist()) == {"2026-02-01"}
    assert "has not recorded cms, so it has no rows" in caplog.text


def test_one_audit_judges_all_months_and_a_joined_survey(root, tmp_path, caplog):
    audited = shutil.copytree(root / "2026-01", tmp_path / "audited")
    [[template]] = figures(webcensus.estimate(audited, "template", where="host = 'twin.test'"))
    label = {"kind": "template", "key": template, "category": "parked", "note": ""}
    pq.write_table(pa.Table.from_pylist([label]), audited / "category_labels.parquet")
    both = figures(webcensus.estimate([audited, root / "2026-02"], "category", where="host = 'twin.test'"))
    assert both["2026-01-01", "content"] == 1
    assert "those of the earlier ones are set aside" in caplog.text
    for ours, theirs, category in (
        (audited, root / "2026-01", "parked"),
        (root / "2026-01", audited, "content"),
    ):
        table = webcensus.estimate(ours, "joined_category", where="host = 'twin.test'", join=theirs)
        assert figures(table) == {(category,): 1}


def test_the_terminal_does_not_round_small_totals_away(root):
    said = cli("estimate", root / "2026-01", "--sum", "rank / 1000", "--count", "names").stdout
    assert "(times 1,000)" in said and " 889 " in said


def test_the_command_takes_it_all_from_a_config_file(root, tmp_path):
    for month in ("2026-01", "2026-02"):
        shutil.copytree(root / month, tmp_path / "months" / month)
    (broken := tmp_path / "months/2026-03").mkdir()
    (broken / "survey.json").write_text("{")
    written(tmp_path / "traffic.csv", *TRAFFIC)
    written(tmp_path / "next.txt", "moved.test")
    options = ['join = ["traffic.csv", "next.txt"]', 'sum = "visits"', 'by = "in_next"', 'count = "names"']
    done = cli("estimate", tmp_path / "months", "--config", written(tmp_path / "own.toml", *options))
    assert "A survey is left out" in done.stderr
    assert "Total visits of names by date and in_next" in done.stdout
    assert [line.split()[:3] for line in done.stdout.splitlines() if "false" in line] == [
        ["2026-01-01", "false", "234"],
        ["2026-02-01", "false", "34"],
    ]


def test_a_renewal_rate_of_all_allows_for_what_the_other_row_may_hold(root, tmp_path):
    month = root / "2026-02"
    (tmp_path / "next.txt").write_text(
        "\n".join(
            webcensus.open_survey(month).query("SELECT host FROM hosts WHERE sampled")["host"].to_pylist()
        )
    )
    table = webcensus.estimate(
        month, "in_next", where="category = 'parked' OR host = 'moved.test'", join=tmp_path / "next.txt"
    )
    rows = {row["in_next"]: row for row in table.to_pylist()}
    assert rows[False]["estimate"] == 0 < rows[False]["share_ci_high"]
    assert rows[True]["share_ci_low"] <= 1 - rows[False]["share_ci_high"] + 1e-6
