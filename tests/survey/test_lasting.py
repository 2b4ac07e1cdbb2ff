"""An opt-out or an erasure lasts: in its folder, in the next month's, in an audit and in a running explorer."""

import base64
import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import webcensus
from harness.explorer import serving
from tests.scenarios import FAST, addresses, cli, write_list
from tests.survey.test_forget import holders_of
from tests.survey.warcs import record, response
from tests.web.visitors import Visitor, settings
from webcensus.lab import Lab, Page, Response, Site, World, Zone, frameset, redirect
from webcensus.web import exclusion_files

HER, FIRM = "janedoe.test", "optedout.test"
NO_REPORT = {"report": False, "workers": 1}


class Month(NamedTuple):
    lab: Lab
    listed: Path
    path: Path

    def run(self, out, **options):
        given = FAST | self.lab.options | NO_REPORT | {"keep": "holder", "ask": "dns"} | options
        return webcensus.run(given.pop("listed", self.listed), out, **given)

    def copy(self, root):
        self.lab.log.queries.clear()
        self.lab.log.requests.clear()
        return shutil.copytree(self.path, root / "2026-01")

    def contacted(self, pattern):
        log = self.lab.log
        names = {query.name for query in log.queries} | {request.host for request in log.requests}
        return {name for name in names if re.search(pattern, name)}


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    folder, world, address = tmp_path_factory.mktemp("lasting"), World(), addresses()
    for number, host in enumerate([HER, f"diary.{HER}", FIRM, "bakery.test", f"not-{FIRM}"]):
        world.add(host, next(address), Site(Page(number, "Her diary" if HER in host else "A firm")))
    for name, target in (("her", HER), ("firm", FIRM)):
        link = f'<title>On {target}</title><p>Read <a href="http://{target}/cv">this</a>, it is worth your while.'
        world.add(f"links-{name}.test", next(address), Site(Response(200, link), server=target))
        world.add(f"moved-{name}.test", next(address), Site(redirect(f"http://{target}/cv")))
        world.add(f"frames-{name}.test", next(address), Site(frameset(f"http://{target}/")))
        world.add(f"alias-{name}.test", cname=target)
        world.add(f"dangles-{name}.test", cname=f"gone.{target}")
    world.zones["bakery.test"] = Zone(
        mail_hosts=(f"mail.{HER}",), dmarc=f"v=DMARC1; p=none; rua=mailto:jane@{HER}"
    )
    rows = [f"{host},{'Jane Doe' if HER in host else 'Acme'}" for host in world.hosts]
    listed = write_list(folder, ["domain,holder", *rows, f"mail@{HER},x", f"dead.test,jane@{HER}"])
    with Lab(world) as lab:
        made = Month(lab, listed, folder / "survey")
        made.run(made.path, date="2026-01-01")
        webcensus.deep(made.path, pages=1, **(FAST | lab.options | NO_REPORT))
        yield made


def column(path, sql):
    return webcensus.open_survey(path).query(sql).columns[0].to_pylist()


def stand_ins(path, condition="true"):
    return column(path, f"SELECT host FROM hosts WHERE host LIKE '%forgotten-%' AND {condition} ORDER BY 1")


def test_an_erasure_lasts_in_its_folder_and_both_pass_on(month, tmp_path):
    first, second, third = month.copy(tmp_path), tmp_path / "2026-02", tmp_path / "2026-03"
    (tmp_path / "out.txt").write_text(f"https://www.{FIRM}/")
    (tmp_path / "visit.txt").write_text(HER)
    month.run(third, dry_run=True)
    webcensus.forget(first, HER)
    month.lab.log.queries.clear()
    before = webcensus.open_survey(first).summary()
    without_her = tmp_path / "cleaned.txt"
    without_her.write_text(re.sub(rf"(?m)^.*{HER},.*\n", "", month.listed.read_text()))
    for listed in (month.listed, without_her):
        assert month.run(first, listed=listed).summary() == before
    month.run(first, visit=tmp_path / "visit.txt", retry=True, exclude=tmp_path / "out.txt")
    month.run(second, previous=first, warc=True)
    webcensus.deep(second, pages=2, **(FAST | month.lab.options | NO_REPORT))
    month.run(third, previous=second, dry_run=True)
    assert holders_of(tmp_path / "2026-03", "janedoe|jane doe") == set()

    assert month.contacted("janedoe|forgotten-") == set()
    assert not [request for request in month.lab.log.requests if request.host == FIRM]
    assert holders_of(first, "janedoe|jane doe") | holders_of(second, "janedoe|jane doe") == set()
    assert len(stand_ins(first)) == 2
    families = "SELECT DISTINCT family FROM hosts WHERE host LIKE '%forgotten-%'"
    assert column(first, families) == column(second, families)
    assert stand_ins(first) == stand_ins(second, "outcome = 'excluded' AND holder ISNULL") == stand_ins(third)
    assert (
        "forgotten-"
        not in (second / "discovered.txt").read_text() + (second / "deep-discovered.txt").read_text()
    )
    excluded = "SELECT host FROM hosts WHERE outcome = 'excluded' AND host NOT LIKE '%forgotten-%' ORDER BY 1"
    assert column(second, excluded) == [
        *("alias-firm.test", "alias-her.test", "dangles-firm.test", "dangles-her.test"),
        FIRM,
    ]
    assert json.loads((third / "survey.json").read_text())["network"]["excluded_names"] == [FIRM]


def test_an_erasure_lasts_in_a_run_that_was_killed_as_it_stored_its_list(month, tmp_path):
    month.run(tmp_path / "survey", dry_run=True)
    shutil.rmtree(tmp_path / "survey/answers")
    manifest = json.loads((file := tmp_path / "survey/survey.json").read_text())
    killed = {"parts": {}, "stages": dict.fromkeys(manifest["stages"], "pending")}
    file.write_text(json.dumps(manifest | killed))
    webcensus.forget(tmp_path / "survey", HER)
    month.lab.log.queries.clear()
    month.lab.log.requests.clear()
    month.run(tmp_path / "survey", dry_run=True)
    assert month.contacted("janedoe|forgotten-") == set()
    assert month.contacted("bakery")


@pytest.mark.long
def test_a_sampled_zone_draws_her_stand_in_as_it_drew_her_and_can_grow(tmp_path):
    world, zone = World(), tmp_path / "test.zone"
    names = [f"person{number:03}.test" for number in range(150)]
    for number, host in enumerate(names):
        world.add(host, "127.1.0.1", Site(Page(number)))
    soa = "$ORIGIN test.\n@ 60 IN SOA a.nic.test. b.nic.test. 1 1 1 1 1\n"
    zone.write_text(
        soa + "".join(f"{host}. 60 IN NS ns.{names[at // 2]}.\n" for at, host in enumerate(names))
    )
    first, second = tmp_path / "first", tmp_path / "second"
    with Lab(world) as lab:
        options = FAST | lab.options | NO_REPORT | {"sample": "30%", "max_per_address": 10}
        before = webcensus.run(zone, first, **options).summary()
        gone = column(first, "SELECT host FROM hosts ORDER BY host")[::4]
        webcensus.forget(first, gone)
        lab.log.queries.clear()
        lab.log.requests.clear()
        after = webcensus.run(zone, second, previous=first, **options).summary()
        assert stand_ins(second, "heads_domain") == stand_ins(first)
        assert after["names"] == before["names"]
        webcensus.run(zone, first, **(options | {"sample": 1, "max_per_address": 1000}))
    assert len(stand_ins(first)) == len(gone)
    assert column(first, "SELECT count(*) FROM hosts") == [len(names)]
    pattern = "|".join([*gone, "forgotten-"])
    assert Month(lab, zone, first).contacted(pattern) == set()
    assert holders_of(first, "|".join(gone)) | holders_of(second, "|".join(gone)) == set()


@pytest.mark.long
def test_our_own_archive_and_a_folder_of_any_format_pass_nobody_on(month, tmp_path):
    first = month.run(tmp_path / "first", warc=True).path
    archive = shutil.copy(first / "responses.warc.gz", tmp_path)
    webcensus.forget(first, HER)
    webcensus.import_archives(archive, tmp_path / "imported", previous=first, workers=1)
    assert holders_of(tmp_path / "imported", "janedoe|her diary") == set()
    for previous in (
        tmp_path / "imported",
        *Path(__file__).parents[1].glob("release/format-*/**/survey.json"),
    ):
        out = tmp_path / "planned"
        flags = ["--previous", previous if previous.is_dir() else previous.parent, *month.lab.arguments]
        assert cli("run", month.listed, "--out", out, "--dry-run", *flags).returncode == 0
    assert holders_of(out, "janedoe") == set()


@pytest.mark.long
def test_an_import_never_reads_her_records_again(tmp_path):
    pages = {
        HER: response(b"<title>Her diary</title><p>What I did today, at some length, with all the details."),
        "moved.test": response(status=301, more=f"Location: http://{HER}/\r\n"),
        "frames.test": response(f"<html><frameset><frame src=http://{HER}/></frameset>".encode()),
        "links.test": response(f"<title>On {HER}</title><a href=http://cv.{HER}/>Read this</a>".encode()),
    }
    warc, first, second = tmp_path / "crawl.warc", tmp_path / "first", tmp_path / "second"
    warc.write_bytes(b"".join(record(f"http://{host}/", page) for host, page in pages.items()))
    webcensus.import_archives(warc, first, **NO_REPORT)
    webcensus.forget(first, HER)
    webcensus.analyse(first, **NO_REPORT)
    webcensus.deep(first, **NO_REPORT)
    webcensus.import_archives(warc, second, previous=first, lists=write_list(tmp_path, pages), **NO_REPORT)
    assert holders_of(first, "janedoe|her diary") | holders_of(second, "janedoe|her diary") == set()
    assert stand_ins(first, "site") == stand_ins(second, "outcome = 'excluded'") != []


@pytest.mark.long
def test_a_running_explorer_follows_its_files_and_its_surveys(month, tmp_path, monkeypatch):
    path, file = month.copy(tmp_path / "root"), tmp_path / "out.txt"
    file.write_text("# nobody yet\n")
    monkeypatch.setattr(exclusion_files, "SAVING_SECONDS", -1)
    others = [
        f"{way}-{name}.test" for way in ("links", "moved", "frames", "alias") for name in ("her", "firm")
    ]
    [address] = column(path, f"SELECT ip FROM hosts WHERE host = '{FIRM}'")
    routes = ["/sites?show=names", "/vendors", f"/address/{address}", "/audit", "/audit/category", "/report"]
    routes += [
        "/site/moved-firm.test",
        "/site/moved-her.test",
        "/site/links-firm.test",
        "/estimate?by=vendor",
    ]

    with serving(settings(tmp_path / "root", month.lab, exclude=file)) as url:
        visitor = Visitor(url)

        def shown():
            answers = [visitor.send("GET", start + route) for route in routes for start in ("", "/api")]
            answers += [visitor.post("/api/lookup", name=name) for name in others]
            assert {answer.status for answer in answers} <= {200, 404}
            text = "".join(answer.text for answer in answers)
            tables = b"".join(map(base64.b64decode, re.findall(r"text/csv[^,]*,([\w+/=]*)", text))).decode()
            return set(re.findall("janedoe|(?<!not-)optedout|forgotten-", text + tables))

        assert shown() == {"janedoe", "optedout"}
        file.write_text(f"nonsense\n{FIRM}\n")
        assert shown() == {"janedoe"}
        [her_address] = column(path, f"SELECT ip FROM hosts WHERE host = '{HER}'")
        on_her_address = visitor.api(f"/address/{her_address}")["names"]
        webcensus.forget(path, HER)
        month.lab.log.queries.clear()
        month.lab.log.requests.clear()
        assert shown() == set()
        assert visitor.api(f"/address/{her_address}")["names"] == on_her_address
        while page := visitor.api("/audit/category")["page"]:
            assert visitor.post("/api/audit/category", name=page["host"], category="content").status == 200
        audit = visitor.api("/summary")["category_audit"]
        assert audit["sample"]["skipped"] + audit["sample"]["labelled"] == audit["sample"]["wanted"]
        assert audit["sample"]["skipped"] > 0
        file.unlink()
        (path / "survey.json").write_text("{")
        for name in (HER, FIRM):
            assert visitor.post("/api/lookup", name=name).json["facts"]["outcome"] == "excluded"
            assert visitor.post("/api/add", name=name).status == 403
        assert month.contacted("janedoe|^optedout|forgotten-") == set()
        file.write_text(f"{FIRM}\n")
        site = cli("site", "moved-firm.test", "--exclude", file, "--json", *month.lab.arguments).stdout
        assert "[name 1]" in site
        assert FIRM not in site
        file.write_text("# withdrawn\n")
        assert visitor.post("/api/lookup", name=FIRM).json["facts"]["outcome"] == "ok"


@pytest.mark.long
def test_a_resumed_run_takes_an_opt_out_off_its_report_and_the_explorer(month, tmp_path):
    path, file = month.copy(tmp_path / "root"), tmp_path / "out.txt"
    file.write_text(FIRM)
    month.run(path, report=True, list_sites=True)
    assert "report.html" in holders_of(path, f"(?<!not-){FIRM}")
    with serving(settings(tmp_path / "root", month.lab)) as url:
        assert FIRM in Visitor(url).hosts()
        month.run(path, report=True, exclude=file)
        assert FIRM not in Visitor(url).hosts()
    assert "report.html" not in holders_of(path, f"(?<!not-){FIRM}")


@pytest.mark.parametrize(("of", "label"), [("deep", "no"), ("category", "content")])
def test_an_audit_skips_them_and_can_be_finished(month, tmp_path, of, label):
    path, sheet = month.copy(tmp_path), tmp_path / "sheet.csv"
    drawn = webcensus.audit(path, of=of, out=sheet).sites
    sheet.unlink()
    manifest = json.loads((path / "survey.json").read_text())
    manifest["network"]["excluded_names"] = [FIRM, HER]
    (path / "survey.json").write_text(json.dumps(manifest))
    assert 0 < webcensus.audit(path, of=of, out=sheet).sites < drawn
    assert not re.search("janedoe|(?<!not-)optedout", sheet.read_text())
    hosts = [line.split(",")[1] for line in sheet.read_text().splitlines()[1:]]
    sheet.write_text(f"host,{of}\n" + "".join(f"{host},{label}\n" for host in hosts))
    assert webcensus.audit(path, sheet, of=of).unlabelled == 0
    assert column(path, f"SELECT count(*) FROM audit_chances WHERE audit = '{of}'") != [0]
