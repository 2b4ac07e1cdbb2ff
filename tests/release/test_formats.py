"""Folders that releases wrote. `format-N` is never made again or edited: later code must go on reading it.

`format-1` is a lab of 300 names with an address database, a kept column, a deep survey with sizes, and an audit.
`format-2` is the same, with its pages, and analysed with a user's rules and facts. `format-2-full` is what 0.2.0 made
with `--ask dns`, `--ask http`, `--visit`, an exclusion and both audits. The `.json` beside each is what the folder gave
when it was written. `format-2-sampled` is what 0.2.0 made of 30% of a list, which test_frozen.py reads.
`format-3` has kept rules, a report's options and a deep survey. It has forgotten two names, and was then analysed.
`format-3-full` is a month that 0.3.0 made by `monthly`, with a table of its own, a rendering, all three kinds of audit
and a forgotten name. test_frozen.py reads it.
"""

import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import webcensus
from harness.explorer import serving
from tests.analysis.webs import write_own
from tests.release import kept_web
from tests.release.frozen import differences, frozen
from tests.scenarios import FAST, cli, survey_of
from tests.web.visitors import Visitor, settings
from webcensus.lab import Lab, Page, Site, World
from webcensus.names.stand_ins import Eraser
from webcensus.store import tables
from webcensus.store.folder import Folder
from webcensus.store.manifest import FORMAT

HERE = Path(__file__).parent
FORMATS = [*range(1, FORMAT + 1), "2-full"]


@pytest.fixture(params=FORMATS)
def kept(request, tmp_path):
    expected = json.loads((HERE / f"format-{request.param}.json").read_text())
    return shutil.copytree(HERE / f"format-{request.param}", tmp_path / f"format-{request.param}"), expected


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_holds(found, expected):
    """Later releases may add keys. 0.2.0 corrected the estimator of a sample, within the old bounds."""
    if isinstance(expected, dict) and {"estimate", "low", "high"} <= expected.keys():
        assert found.get("seen") == expected.get("seen")
        assert found["low"] <= found["estimate"] <= found["high"]
        assert expected["low"] - 1e-6 <= found["estimate"] <= expected["high"] + 1e-6
        was_exact = expected["low"] == expected["high"]
        assert found["estimate"] == pytest.approx(expected["estimate"], rel=1e-6 if was_exact else 0.05)
    elif isinstance(expected, dict):
        for key, value in expected.items():
            if key == "wide_addresses":  # their order and their figures follow from the bounds
                assert {row["ip"]: row["names"] for row in found[key]} == {
                    row["ip"]: row["names"] for row in value
                }
            else:
                assert_holds(found[key], value)
    elif isinstance(expected, list):
        if expected and isinstance(expected[0], dict) and "key" in expected[0]:
            found, expected = (sorted(rows, key=lambda row: row["key"]) for rows in (found, expected))
        for each, value in zip(found, expected, strict=True):
            assert_holds(each, value)
    else:
        assert found == pytest.approx(expected)


def assert_corrected_alike(summary, expected):
    """0.2.0's audit corrected two figures, by another estimator. This takes all that an audit moves from `expected`."""
    assert summary["content_sites"]["estimate"] == pytest.approx(
        expected.pop("content_sites")["estimate"], rel=0.02
    )
    now = {row["key"]: row["sites"]["estimate"] for row in summary["by"]["category"]}
    then = {row["key"]: row["sites"]["estimate"] for row in expected["by"].pop("category")}
    assert now == pytest.approx(then, rel=0.02)
    for rows in (*expected["by"].values(), *(network["os"] for network in expected["networks_by_os"])):
        for row in rows:
            del row["content_sites"]


def assert_as_frozen(summary, folder, *keys):
    """To the last digit of each bound."""
    expected = frozen(folder.name)["summary"]
    assert list(differences(summary, {key: expected[key] for key in keys})) == []


def test_it_gives_the_figures_and_the_tables_that_it_gave(kept):
    folder, expected = kept
    before, survey = contents(folder), webcensus.open_survey(folder)
    summary = survey.summary(by="registrar")
    # Before 0.2.0 a registrar could have more sites than names. Only what was seen of it is as it was.
    registrars = summary["by"]["registrar"], expected["summary"]["by"].pop("registrar")
    seen_now, seen_then = ({row["key"]: row["sites"]["seen"] for row in rows} for rows in registrars)
    assert seen_now == seen_then
    if expected["summary"].get("category_audit"):
        assert_corrected_alike(summary, expected["summary"])
    assert_holds(summary, expected["summary"])
    for view, (rows, columns) in expected["views"].items():
        table = survey.query(f"FROM {view}")
        assert (table.num_rows, set(columns.split()) - set(table.column_names)) == (rows, set()), view
    assert contents(folder) == before


def test_a_folder_of_the_last_release_gives_the_very_estimates_that_it_gave():
    """Its bounds are now narrower, and allow for the classifier."""
    expected = json.loads((HERE / "format-2-full.json").read_text())["summary"]
    found = webcensus.open_survey(HERE / "format-2-full").summary(by="registrar")
    assert_corrected_alike(found, expected)
    for summary in (
        found,
        expected,
    ):  # rows that count as many are in the order of what the audit makes of them
        for rows in summary["by"].values():
            rows.sort(key=lambda row: row["key"])
    moved = [
        place for place in differences(found, expected) if not re.search(r"(low|high|floor|ceiling):", place)
    ]
    assert moved == []


def test_it_can_be_reported_and_compared(kept, tmp_path):
    folder, expected = kept
    webcensus.write_report(folder, tmp_path / "report.html")
    assert "The deep web" in (tmp_path / "report.html").read_text()
    changes = webcensus.compare(folder, folder)
    assert changes["sites"]["new"] == pytest.approx(expected["summary"]["sites"]["estimate"], rel=0.05)
    assert (changes["sites"]["change"], changes["deep"]["sites"]["change"]) == (0, 0)


def test_a_sample_and_a_whole_list_show_no_names_as_added_or_gone():
    said = cli("compare", HERE / "format-2-sampled", HERE / "format-2-full").stdout
    assert "Names went from" in said
    assert not re.search(r"\d+ removed|New sites|Gone", said)


def test_a_comparison_with_the_first_release_warns_that_they_count_differently(tmp_path):
    world = World()
    world.add("alfa.test", "127.1.0.1", Site(Page(1)))
    new = survey_of(world, tmp_path, ["alfa.test"]).survey.path
    for old, warned in ((HERE / "format-1", True), (new, False)):
        assert any("count differently" in it for it in webcensus.compare(old, new)["warnings"]) == warned


@pytest.mark.parametrize("kept", [1, pytest.param("2-full", marks=pytest.mark.long)], indirect=True)
def test_it_can_forget_names_and_keeps_its_figures(kept):
    folder, _ = kept
    survey = webcensus.open_survey(folder)
    names = survey.query(
        "SELECT DISTINCT domain FROM hosts WHERE NOT domain ^@ 'forgotten-' ORDER BY ALL LIMIT 40"
    )
    before = survey.summary()
    assert webcensus.forget(folder, names[0].to_pylist())[0].names >= 40
    moved = differences(webcensus.open_survey(folder).summary(), before)
    assert [place for place in moved if "/key: 'forgotten-" not in place] == []


def test_format_3_knows_its_forgotten_names_again():
    stand_in = Eraser(Folder.open(HERE / "format-3").manifest.forgotten).host("bafipubo.test")
    assert stand_in.startswith("forgotten-")
    assert (
        webcensus.open_survey(HERE / "format-3").query(f"FROM hosts WHERE host = '{stand_in}'").num_rows == 1
    )


def test_its_observations_still_give_its_figures(kept):
    folder, expected = kept
    manifest = json.loads((folder / "survey.json").read_text())
    manifest["stages"]["derive"] = "pending"
    (folder / "survey.json").write_text(json.dumps(manifest))
    (folder / "hosts.parquet").unlink()
    figures = ["sites", "domains", "active_sites"]
    if not expected["summary"].get("category_audit"):  # which corrects only a finished survey
        figures.append("content_sites")
    assert_as_frozen(webcensus.open_survey(folder).summary(), folder, *figures)


def test_it_can_be_analysed_and_keeps_its_counts(kept, tmp_path):
    folder, _ = kept
    summary = webcensus.analyse(folder, report=False, own_rules=False).summary()
    assert_as_frozen(summary, folder, "sites", "domains", "deep")
    if Folder.open(folder).manifest.forgotten:  # those sites are in doubt under other rules
        active = frozen(folder.name)["summary"]["active_sites"]["estimate"]
        assert summary["active_sites"]["seen"] + 2 == active <= summary["active_sites"]["high"]
    else:
        assert_as_frozen(summary, folder, "active_sites")
    assert all(summary["facts"][it] for it in ("category", "software", "system", "hsts", "ipv6"))


@pytest.mark.long
def test_format_1_gains_the_facts_of_dns_and_headers_in_every_output(tmp_path):
    old, new = (shutil.copytree(HERE / "format-1", tmp_path / "root" / name) for name in ("old", "new"))
    before = webcensus.open_survey(old)
    assert [row["key"] for row in before.summary(by="hsts")["by"]["hsts"]] == ["not recorded"]
    after = webcensus.analyse(new)
    verdicts = "SELECT host, category, evidence, structure, content, network, weight FROM hosts ORDER BY host"
    assert after.query(verdicts) == before.query(verdicts)
    assert {"hsts", "ipv6"} <= set(webcensus.compare(old, new)["not_compared"])
    [host] = after.query("SELECT min(host) FROM hosts WHERE site")[0].to_pylist()
    with Lab(kept_web.world()) as lab, serving(settings(tmp_path / "root", lab)) as url:
        visitor = Visitor(url)
        for name, label in (("hsts", "HSTS"), ("ipv6", "IPv6")):
            assert re.search(rf"{label} .*\nfalse +270 ", cli("summary", new, "--by", name).stdout)
            assert [(row["key"], row["new"]) for row in webcensus.compare(new, new)["by"][name]] == [
                ("false", 270)
            ]
            assert label in (new / "report.html").read_text()
            assert visitor.api("/summary", survey="new")["by"][name][0]["key"] == "false"
            assert visitor.api("/sites", survey="new", column=name, value="false")["total"] == 230
            for survey, value, text in (("new", False, "no"), ("old", None, "not recorded")):
                assert visitor.api(f"/site/{host}", survey=survey)["facts"][name] is value
                assert f"<dt>{label}</dt><dd><bdi>{text}<" in visitor.get(f"/site/{host}", survey=survey).text


def test_a_kept_column_keeps_its_name_and_a_warc_of_format_1_is_read(tmp_path):
    folder = shutil.copytree(HERE / "format-1-kept", tmp_path / "survey")
    survey, rows = (
        webcensus.open_survey(folder),
        "SELECT DISTINCT hsts, site_hsts, category FROM hosts WHERE site",
    )

    def found():
        return {tuple(row.values()) for row in survey.query(rows).to_pylist()}

    assert found() == {("asked", None, "content"), ("not asked", None, "content")}
    with pytest.raises(webcensus.InputError, match="use `webcensus analyse`"):
        webcensus.import_archives(folder / "responses.warc.gz", tmp_path / "imported")
    (tmp_path / "names.csv").write_text(kept_web.LIST)
    with Lab(kept_web.world()) as lab:
        options = FAST | lab.options | {"keep": "HSTS", "warc": True, "max_per_address": 6}
        summary = webcensus.run(tmp_path / "names.csv", folder, **options).summary(by="hsts")
    assert {row["key"]: row["sites"]["seen"] for row in summary["by"]["hsts"]} == {"asked": 3, "not asked": 3}
    assert found() == {("asked", True, "content"), ("not asked", True, "content")}
    webcensus.analyse(folder, rules=write_own(tmp_path)["rules"])
    assert found() == {("asked", True, "parked"), ("not asked", True, "parked")}


@pytest.mark.parametrize(
    "command",
    [
        "summary survey",
        "compare survey survey",
        "report survey --out report.html",
        "run names.txt --out survey --resolver 127.0.0.1:9 --within 127.0.0.0/8",
        "deep survey --resolver 127.0.0.1:9 --within 127.0.0.0/8",
    ],
)
def test_a_newer_format_is_refused_and_left_alone(tmp_path, command):
    folder = shutil.copytree(HERE / f"format-{FORMAT}", tmp_path / "survey")
    (folder / "survey.json").write_text(json.dumps({"format": FORMAT + 1, "all": "is different"}))
    (tmp_path / "names.txt").write_text("a.test\n")
    before, done = contents(folder), cli(*command.split(), cwd=tmp_path)
    message = f"error: survey is a survey of format {FORMAT + 1}, and this webcensus reads up to {FORMAT}: upgrade it\n"
    assert (done.returncode, done.stderr, contents(folder)) == (2, message, before)


@pytest.mark.parametrize(
    "table",
    [tables.ANSWERS, tables.DOMAIN_ANSWERS, tables.VISITS, tables.CONTROLS, tables.CRAWLS, tables.SIZES],
    ids=lambda table: table.name,
)
def test_a_record_gives_the_schema_that_the_release_wrote(table):
    """It may have gained a column, which is null in the release's files."""
    written = pq.read_schema(HERE / "format-2-full" / table.name / "000001.parquet")
    assert [field for field in table.schema if field.name in written.names] == list(written)
