"""`analyse` gives what a new run would, from what is stored."""

import gzip
import json
import shutil
import sqlite3
from types import SimpleNamespace

import pytest

import webcensus
from tests.analysis.webs import ROWS, figures, sampled_web, write_own
from tests.crashes import doomed
from tests.scenarios import FAST, cli, write_list
from webcensus.lab import Lab
from webcensus.observe.engine.deadline import DeadlineReached
from webcensus.observe.engine.rounds import RunContext
from webcensus.store import memory

QUIET = {"report": False, "workers": 2}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, (world, names, table) = tmp_path_factory.mktemp("analysis"), sampled_web()
    (folder / "ip2asn.tsv").write_text(table)
    with Lab(world) as lab:
        options = FAST | lab.options | QUIET | {"max_per_address": 20, "ip_db": folder / "ip2asn.tsv"}
        listed, own = write_list(folder, names), write_own(folder)

        def run(out, **more):
            return webcensus.run(listed, folder / out, **options | more)

        yield SimpleNamespace(
            lab=lab,
            own=own,
            run=run,
            plain=run("plain"),
            warc=run("warc", warc=True),
            fresh=run("fresh", **own),
        )


@pytest.fixture
def copy(made, tmp_path):
    return webcensus.open_survey(shutil.copytree(made.plain.path, tmp_path / "copy"))


def sites_by(survey, name):
    return {row["key"]: row["sites"] for row in survey.summary()["by"][name]}


def column(survey, name, where):
    return survey.query(f"SELECT {name} FROM hosts WHERE {where} ORDER BY host")[0].to_pylist()


@pytest.mark.parametrize("kept", ["plain", "warc"])
def test_it_sends_nothing_and_gives_the_tables_of_a_new_run(made, tmp_path, kept):
    folder, log = shutil.copytree(getattr(made, kept).path, tmp_path / "copy"), made.lab.log
    assert (folder / "pages.sqlite").exists() == (kept == "plain")
    sent = len(log.requests), len(log.queries)
    survey = webcensus.analyse(folder, **made.own, **QUIET)
    assert (len(log.requests), len(log.queries)) == sent
    assert survey.query(ROWS) == made.fresh.query(ROWS)
    assert figures(survey) == figures(made.fresh) != figures(made.plain)
    assert survey.query("FROM hosts WHERE weight > 1").num_rows > 0
    assert column(survey, "category", "host LIKE 'asleep%'") == ["parked"] * 6
    assert column(survey, "host", "company") == [
        "away.test",
        *(f"firm{n}.test" for n in range(6)),
        "framing.test",
    ]
    assert column(survey, "signer", "host = 'firm0.test'")[0].startswith("CN=")
    assert survey.query("FROM requests").num_rows == getattr(made, kept).query("FROM requests").num_rows
    assert not list(folder.glob("analysis*"))


@pytest.mark.long
def test_it_gives_the_same_in_slices_and_goes_back_without_the_rules(made, copy, monkeypatch, caplog):
    monkeypatch.setattr(memory, "slice_rows", lambda: 150)
    assert webcensus.analyse(copy.path, **made.own, **QUIET).query(ROWS) == made.fresh.query(ROWS)
    webcensus.analyse(copy.path, without=["signer", "header_names"], own_rules=False, **QUIET)
    assert "the fact company keeps its values" in caplog.text
    assert copy.query(ROWS).drop_columns("company").drop_columns("_inconclusive_facts") == made.plain.query(
        ROWS
    ).drop_columns("_inconclusive_facts")
    assert {"company" in it for it in column(copy, "_inconclusive_facts", "site") if it} == {True}
    assert sites_by(copy, "company") == sites_by(made.fresh, "company")


def test_compare_names_the_facts_whose_rules_differ_and_gives_no_trend_for_them(made):
    found = webcensus.compare(made.plain.path, made.fresh.path)
    unlike = ["category", "parking", "company", "signer", "header_names"]
    assert found["not_compared"] == unlike
    assert [found["by"][name] for name in (*unlike, "redirect")] == [[]] * 6
    assert all(any(name in warning for warning in found["warnings"]) for name in unlike)
    assert {row["change"] for name in ("vendor", "hsts", "ipv6") for row in found["by"][name]} == {0}
    assert found["swings"] == []
    same = webcensus.compare(made.fresh.path, made.fresh.path)
    summed = {row["key"]: row["sites"]["estimate"] for row in made.fresh.summary()["by"]["header_names"]}
    assert {row["key"]: row["new"] for row in same["by"]["header_names"]} == pytest.approx(summed, abs=1)
    assert "server" in summed


@pytest.mark.long
def test_a_new_server_rule_is_no_switch_of_vendor(made, copy, tmp_path):
    (tmp_path / "servers.tsv").write_text("names\tvendor\tproduct\trole\nnginx *\tF5\tNGINX\tserver\n")
    webcensus.analyse(copy.path, rules=tmp_path, **QUIET)
    assert column(copy, "vendor", "host = 'firm0.test'") == ["F5"]
    found = webcensus.compare(made.plain.path, copy.path)
    assert found["not_compared"] == ["software", "system"]
    assert (found["switches"]["vendor"], found["turnover"]["switched"], found["by"]["vendor"]) == ([], 0, [])


@pytest.mark.long
def test_a_new_address_database_changes_the_networks_and_no_other_fact(made, tmp_path):
    folder = shutil.copytree(made.fresh.path, tmp_path / "copy")
    (tmp_path / "new.tsv").write_text("127.0.0.0\t127.255.255.255\t64999\tBE\tAll\n")
    survey = made.run(folder, ip_db=tmp_path / "new.tsv")
    assert set(column(survey, "country", "ip LIKE '127.%'")) == {"BE"}
    others = ROWS.replace("tcp_signature", "asn, network, country")
    assert survey.query(others) == made.fresh.query(others)
    assert [it["what"] for it in webcensus.compare(made.fresh.path, folder)["differences"]] == [
        "address database"
    ]
    again = webcensus.analyse(folder, **made.own, ip_db=made.plain.path.with_name("ip2asn.tsv"), **QUIET)
    assert again.query(ROWS) == made.fresh.query(ROWS)


@pytest.mark.long
def test_killed_at_any_stage_it_leaves_the_old_results_or_the_new_and_goes_on(made, copy):
    old, new, options = copy.query(ROWS), made.fresh.query(ROWS), made.own | {"workers": 1}
    assert doomed.call("analyse", [copy.path], options, "Reading pages", 2, 0)
    assert (copy.query(ROWS), figures(copy)) == (old, figures(made.plain))
    for delay in (0, 0.15):
        doomed.call("analyse", [copy.path], options, "Counting", 1, delay)
        assert copy.query(ROWS) in (old, new)
        assert figures(copy) in (figures(made.plain), figures(made.fresh))
    doomed.call("analyse", [copy.path], options, "Counting", 1, 0)
    told = []
    webcensus.analyse(copy.path, progress=lambda *words: told.append(words), **made.own, **QUIET)
    [(_, done, total)] = [words for words in told if words[0] == "Reading pages"]
    assert done == total > 100
    assert copy.query(ROWS) == new


@pytest.mark.long
def test_work_done_under_other_rules_is_not_resumed(made, copy):
    assert doomed.call("analyse", [copy.path], made.own, "Counting", 1, 0)
    assert webcensus.analyse(copy.path, own_rules=False, **QUIET).query(ROWS) == made.plain.query(ROWS)


@pytest.mark.long
def test_a_retry_after_it_has_its_rules_and_needs_the_same_facts(made, copy):
    webcensus.analyse(copy.path, **made.own, **QUIET)
    with pytest.raises(webcensus.InputError, match=r"read with --facts \(company\)"):
        made.run(copy.path, retry=True)
    assert figures(copy) == figures(made.fresh)
    webcensus.analyse(copy.path, **QUIET)  # the facts keep their values through this
    assert figures(made.run(copy.path, retry=True, facts=made.own["facts"])) == figures(made.fresh)


@pytest.mark.long
def test_a_fact_that_was_edited_before_a_retry_loses_no_value_and_is_doubted(made, tmp_path):
    folder, edited = shutil.copytree(made.fresh.path, tmp_path / "copy"), tmp_path / "facts.py"
    edited.write_text(made.own["facts"].read_text().replace("KvK", "Kv[K]"))
    survey = made.run(folder, retry=True, rules=made.own["rules"], facts=edited)
    assert sites_by(survey, "company") == sites_by(made.fresh, "company")
    assert "company were not the same" in survey.summary()["warnings"][-1]


@pytest.mark.long
def test_it_makes_damaged_readings_again(made, copy):
    webcensus.analyse(copy.path, **made.own, **QUIET)
    (copy.path / "readings.parquet").write_text("torn")
    for attempt in (copy.summary, lambda: made.run(copy.path, **made.own)):
        with pytest.raises(webcensus.InputError, match="repeat the `analyse` command"):
            attempt()
    assert webcensus.analyse(copy.path, **made.own, **QUIET).query(ROWS) == made.fresh.query(ROWS)


@pytest.mark.long
def test_visits_under_two_sets_of_rules_are_not_passed_off_as_one(made, copy):
    mixed = made.run(copy.path, max_per_address=25, rules=made.own["rules"])
    assert "category were not the same" in mixed.summary()["warnings"][-2]  # the last is of parking
    assert webcensus.compare(copy.path, copy.path)["not_compared"] == ["category", "parking"]
    webcensus.analyse(copy.path, rules=made.own["rules"], **QUIET)
    assert webcensus.compare(copy.path, made.fresh.path)["by"]["category"] != []


@pytest.mark.long
def test_without_pages_it_keeps_the_categories_and_adds_what_headers_give(made, copy):
    done = cli("prune", copy.path)
    assert (done.returncode, (copy.path / "pages.sqlite").exists()) == (0, False)
    assert figures(copy) == figures(made.plain) == figures(bare := made.run("bare", pages=False))
    assert not (bare.path / "pages.sqlite").exists()
    done = cli("analyse", copy.path, "--rules", made.own["rules"], "--facts", made.own["facts"])
    assert (done.returncode, "has no pages for" in done.stderr) == (0, True)
    summary = copy.summary(by="company")
    assert summary["by"]["category"] == made.plain.summary()["by"]["category"]
    assert sites_by(copy, "header_names") == sites_by(made.fresh, "header_names")
    assert [row["key"] for row in summary["by"]["company"]] == ["not recorded"]
    assert "category" not in webcensus.compare(made.plain.path, copy.path)["not_compared"]


@pytest.mark.long
def test_prune_deletes_a_warc_only_when_told_to(made, tmp_path):
    folder = shutil.copytree(made.warc.path, tmp_path / "copy")
    size = (folder / "responses.warc.gz").stat().st_size
    assert (webcensus.prune(folder), webcensus.prune(folder, warc=True)) == (0, size)
    assert figures(made.run(folder, warc=True, retry=True)) == figures(made.warc)
    assert not (folder / "responses.warc.gz").exists()


def test_a_damaged_page_costs_only_its_site_and_a_damaged_store_is_named(made, copy):
    with sqlite3.connect(copy.path / "pages.sqlite") as db:
        db.execute("UPDATE visits SET note = 'torn' WHERE host IN ('asleep0.test', 'firm0.test')")
    db.close()
    webcensus.analyse(copy.path, **made.own, **QUIET)
    assert column(copy, "category", "host LIKE 'asleep%'") == [None, *["parked"] * 5]
    assert column(copy, "outcome", "host = 'firm0.test'") == ["not_read_again"]
    assert webcensus.compare(made.fresh.path, copy.path)["not_compared"] == []
    before = figures(copy)
    (copy.path / "pages.sqlite").write_text("torn" * 1000)
    with pytest.raises(webcensus.InputError, match=r"pages\.sqlite is damaged"):
        webcensus.analyse(copy.path, **QUIET)
    assert figures(copy) == before


def test_the_warc_of_a_sampled_run_is_not_imported(made, tmp_path):
    moved = shutil.copy(made.warc.path / "responses.warc.gz", tmp_path / "moved.warc.gz")
    unmarked = tmp_path / "format-1.warc"
    unmarked.write_bytes(gzip.decompress(moved.read_bytes()).replace(b"WebCensus-Left-Out", b"X-Nothing"))
    for archive in (moved, unmarked):
        with pytest.raises(webcensus.InputError, match="use `webcensus analyse`"):
            webcensus.import_archives(archive, tmp_path / "out", **QUIET)
        assert not (tmp_path / "out").exists()


@pytest.mark.long
def test_the_warc_of_a_run_that_met_its_deadline_is_not_imported_until_that_is_finished(
    made, tmp_path, monkeypatch
):
    def stop_midway(context, label, done, total, *_):
        if label == "Visiting" and 0 < done < total:
            context.workers.stop()
            raise DeadlineReached

    census, archive = {"method": "census", "warc": True}, tmp_path / "run/responses.warc.gz"
    with monkeypatch.context() as patch:
        patch.setattr(RunContext, "report", stop_midway)
        made.run(tmp_path / "run", **census)
    with pytest.raises(webcensus.InputError, match="use `webcensus analyse`"):
        webcensus.import_archives(archive, tmp_path / "out", **QUIET)
    sites = made.run(tmp_path / "run", **census).summary()["sites"]["seen"]
    assert webcensus.import_archives(archive, tmp_path / "out", **QUIET).summary()["sites"]["seen"] == sites


@pytest.mark.long
def test_an_import_is_analysed_from_its_archives(made, tmp_path, caplog):
    archive = made.run(tmp_path / "census", method="census", warc=True).path / "responses.warc.gz"
    plain = webcensus.import_archives(archive, tmp_path / "plain", **QUIET)
    fresh = webcensus.import_archives(archive, tmp_path / "fresh", **made.own, **QUIET)
    assert webcensus.analyse(plain.path, **made.own, **QUIET).query(ROWS) == fresh.query(ROWS)
    assert column(plain, "(company, ipv6)::TEXT", "host = 'firm0.test'") == ["(true, false)"]
    archive.unlink()
    assert webcensus.analyse(plain.path, **made.own, **QUIET).query(ROWS) == fresh.query(ROWS)
    assert "is gone or has changed" in caplog.text


def test_site_gives_the_facts_that_a_run_does(made):
    arguments = [
        *made.lab.arguments,
        "--rules",
        made.own["rules"],
        "--facts",
        made.own["facts"],
        "--per-ip-rate",
        500,
    ]
    for host in ("asleep0.test", "away.test"):
        found = json.loads(cli("site", host, "--json", *arguments).stdout)
        [row] = made.fresh.query(f"FROM hosts WHERE host = '{host}'").to_pylist()
        shared = (found.keys() & row.keys()) - {"certificate", "tcp_signature", "asn", "network", "country"}
        assert {"company", "signer", "header_names", "hsts", "ipv6", "redirect", "os"} < shared
        assert {key: found[key] for key in shared} == {key: row[key] for key in shared}
    assert "Company      yes" in cli("site", "firm0.test", *arguments).stdout
