"""`forget`, and the cookie values that a survey never stores."""

import base64
import contextlib
import csv
import gzip
import re
import shutil
import sqlite3
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import webcensus
from tests.report.deep_surveys import audit_sample, save_labels
from tests.scenarios import FAST, survey_of, write_list
from webcensus.audits.sheet import Label
from webcensus.estimators import sample
from webcensus.lab import Lab, Page, Reset, Response, Site, World, Zone, frameset, redirect
from webcensus.store.pages import unpack
from webcensus.store.personal import DECLARED, keeps
from webcensus.store.stages import TABLES

NAME, COOKIE = "janedoe.test", "s3cr3tva1ue"
OTHERS = [f"firm{number}.test" for number in range(6)]
LOOKALIKES = ["not-janedoe.test", "maryjanedoe.test", "janedoe.test.example"]
HER_PAGE = """<title>Her diary</title><p>I am Jane Quux, and you can ring me on 555-0142 on most days.
<a href="http://janequux.blogs.test/">My blog</a>
<form action="/find/quux"><label>Search Quux's recipes <input name=q></label><input type=submit></form>"""


async def gate(request, _):
    if COOKIE in (request.header("cookie") or ""):
        return Response(200, "<title>Inside</title><p>The members' pages.")
    return Response(
        302, b"", (("Location", "http://inner.gate.test/"), ("Set-Cookie", f"id={COOKIE}; Domain=gate.test"))
    )


@contextlib.contextmanager
def surveyed(folder, *, warc):
    world = World()
    for number, host in enumerate([NAME, f"www.{NAME}", f"diary.{NAME}", *OTHERS, *LOOKALIKES]):
        world.add(
            host,
            f"127.1.{number}.1",
            Site(Page(number, "Her diary" if f".{host}".endswith(f".{NAME}") else "A firm")),
        )
    her_site = Site(Response(200, HER_PAGE), server="QuuxServe/1.0", headers=(("X-Author", "Jane Quux"),))
    world.add(NAME, site=her_site, cname="janequux.pages.test")
    world.zones[NAME] = Zone(
        ("ns1.quuxdns.test",),
        mail_hosts=("mail.janequux.example",),
        texts=("v=spf1 include:janequux.example -all",),
        dmarc="v=DMARC1; p=reject; rua=mailto:jane.quux@post.example",
    )
    world.add(f"me.{NAME}", "127.2.0.5", Site(redirect("https://social.example/janequux")))
    world.add("framer.test", "127.2.0.6", Site(frameset(f"http://{NAME}/")))
    link = f'<title>Fan</title><p>Read <a href="http://unlisted.{NAME}/her/page">this</a>, it is worth your while.'
    world.add("fan.test", "127.2.0.1", Site(Response(200, link.encode())))
    world.add(
        "moved.test",
        "127.2.0.2",
        Site(Response(301, b"", (("Location", f"http://{NAME.upper()}/her/page"),))),
    )
    escaped = f"https://elsewhere.example/?next=https%253A%252F%252F{NAME}&r=host%3D{NAME}"
    world.add("sso.test", "127.2.0.3", Site(redirect(escaped)))
    world.add(
        f"cv.{NAME}", "127.2.0.4", Site(redirect("/her/page"), routes={"/her/page": Page(20, "Her life")})
    )
    world.add("gate.test", "127.3.0.1", Site(gate))
    rows = [f"{host},{'Jane Quux' if host == NAME else 'Acme'},Ohio,Nature" for host in world.hosts]
    world.add("janequux.pages.test", "127.1.0.1")
    world.add("janequux.blogs.test", "127.4.8.1", Site(Page(30, "A blog")))
    world.add("inner.gate.test", "127.4.7.1", Site(gate))
    listed = write_list(folder, ["domain,holder,state,journal", *rows, f"mail@{NAME},Jane Quux,y,z"])
    with Lab(world) as lab:
        options = FAST | lab.options | {"warc": warc, "ask": "dns"}
        options["keep"] = ["holder", "state", "journal"]  # two of them are columns of `visits` too
        survey = webcensus.run(listed, folder / "survey", report=False, **options)
        webcensus.deep(survey.path, report=False, pages=2)
        asked = audit_sample(survey.path)[:6]
        save_labels(survey.path, {site.host: Label("yes" if n % 2 else "no") for n, site in enumerate(asked)})
        webcensus.write_report(survey.path, survey.path / "report.html", list_sites=True)
        yield survey.path, listed, options


@pytest.fixture(scope="module")
def with_store(tmp_path_factory):
    with surveyed(tmp_path_factory.mktemp("store"), warc=False) as survey:
        yield survey


@pytest.fixture(scope="module")
def with_warc(tmp_path_factory):
    with surveyed(tmp_path_factory.mktemp("warc"), warc=True) as survey:
        yield survey


@pytest.fixture(params=["store", pytest.param("warc", marks=pytest.mark.long)])
def made(request):
    """For the tests to which it matters where the pages are kept. Audits and the report's options read none."""
    return request.getfixturevalue(f"with_{request.param}")


def contents(folder):
    """Each file with all that can be unpacked from it."""
    for path in filter(Path.is_file, folder.rglob("*")):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            data += str(pq.read_table(path).to_pylist()).encode()
        elif path.suffix == ".gz":
            data = gzip.decompress(data)
        elif path.suffix == ".sqlite":
            with contextlib.closing(sqlite3.connect(path)) as db:
                packed = db.execute(
                    "SELECT packed FROM contents UNION ALL SELECT note FROM visits"
                ).fetchall()
            data += b"".join(unpack(it) for (it,) in packed)
        coded = re.findall(rb"(?:CERTIFICATE-----|base64,)([\w+/=\s\\]{40,})", data)
        yield (
            path.name,
            (data + b"".join(base64.b64decode(re.sub(rb"\\+n", b"", it)) for it in coded)).lower(),
        )


def holders_of(folder, pattern):
    return {name for name, data in contents(folder) if re.search(pattern.encode(), data)}


OWN = r"(?<!not-)(?<!mary)janedoe\.test(?!\.example)|/her/page"
SECRETS = f"{OWN}|quux|555-0142|her diary"


def hosts_with_pages(folder):
    if (folder / "pages.sqlite").exists():
        with contextlib.closing(sqlite3.connect(folder / "pages.sqlite")) as db:
            return {host for (host,) in db.execute("SELECT host FROM visits")}
    return set(
        re.findall(
            r"WebCensus-Name: (\S+)", gzip.decompress((folder / "responses.warc.gz").read_bytes()).decode()
        )
    )


def without_labels(summary):
    """Her own server, DNS operator and mail provider keep their rows under other names."""
    return sorted(
        re.sub(r"'[^']*(?:quux|forgotten-)[^']*'", "", str(summary), flags=re.IGNORECASE).split("{")
    )


def test_no_file_holds_her_and_all_else_stays(made, tmp_path, caplog):
    folder = shutil.copytree(made[0], tmp_path / "survey")
    webcensus.audit(folder)
    webcensus.audit(folder, out=folder / "mine.csv", of="category")
    (folder / "notes.txt").write_text(f"ask {NAME}")
    shutil.copytree(folder / "visits", folder / "analysis_visits")  # as a killed `analyse` leaves them
    before, with_pages = without_labels(webcensus.open_survey(folder).summary()), hosts_with_pages(folder)
    assert holders_of(folder, SECRETS) >= {
        "invalid.parquet",
        "deep-discovered.txt",
        "report.html",
        "mine.csv",
    }
    assert {path.name for path in folder.rglob("*.*") if not keeps(str(path.relative_to(folder)))} == {
        "notes.txt"
    }
    (folder / "work/staged").mkdir(parents=True)
    shutil.copy(folder / "survey.json", folder / "work/staged")  # as a killed `forget` does
    [done] = webcensus.forget(folder, f"https://WWW.{NAME}/", clear=["state"])
    assert (done.names, done.left, holders_of(folder, SECRETS)) == (5, (folder / "notes.txt",), {"notes.txt"})
    others = {host for host in hosts_with_pages(folder) if "forgotten-" not in host}
    assert others == {host for host in with_pages if not f".{host}".endswith(f".{NAME}")}
    survey = webcensus.open_survey(folder)
    kept = "SELECT DISTINCT 'forgotten-' IN host AS own, holder, state, journal FROM hosts ORDER BY ALL"
    assert [[*row.values()] for row in survey.query(kept).to_pylist()] == [
        [False, "Acme", "Ohio", "Nature"],
        [True, "Acme", None, "Nature"],
        [True, None, None, "Nature"],
    ]
    assert without_labels(survey.summary()) == before
    assert {*OTHERS, *LOOKALIKES} < set(survey.query("SELECT host FROM hosts")["host"].to_pylist())
    assert "Active sites" in (folder / "report.html").read_text()
    webcensus.run(made[1], folder, report=False, **made[2])
    assert without_labels(webcensus.analyse(folder, report=False).summary()) == before
    assert not [message for message in caplog.messages if "has no pages for" in message]
    assert holders_of(folder, SECRETS) == {"notes.txt"}
    if made[2]["warc"]:
        imported = webcensus.import_archives(
            folder / "responses.warc.gz", tmp_path / "imported", report=False
        )
        assert imported.query("FROM hosts WHERE 'forgotten-' IN host AND could_not_tell").num_rows == 5
    else:
        (tmp_path / "wording.tsv").write_text(
            f"category\tstrength\tlanguage\tphrase\nparked\tsure\ten\tby {NAME}\n"
        )
        sites = webcensus.analyse(folder, rules=tmp_path, report=False).summary()["sites"]
        assert webcensus.run(made[1], folder, retry=True, report=False, **made[2]).summary()["sites"] == sites
        assert holders_of(folder, OWN) == {"notes.txt"}


def test_each_column_is_declared(with_store):
    def names(fields):
        for field in fields:
            kind = field.type.value_type if pa.types.is_list(field.type) else field.type
            yield from names(kind) if pa.types.is_struct(kind) else [field.name]

    written = (pq.read_schema(path) for path in with_store[0].glob("*.parquet"))
    columns = {name for schema in (*(table.schema for table in TABLES), *written) for name in names(schema)}
    assert columns - DECLARED.keys() == {"holder"}


def test_finished_audits_keep_their_figures_and_lose_the_name(with_store, tmp_path):
    folder = shutil.copytree(with_store[0], tmp_path / "survey")
    for of, word in (("deep", "no"), ("category", "content")):
        sheet = webcensus.audit(folder, out=tmp_path / f"{of}.csv", of=of).sheet
        hosts = [row["host"] for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]
        sheet.write_text(f"host,{of}\n" + "".join(f"{host},{word}\n" for host in hosts))
        webcensus.audit(folder, sheet, of=of)
    before = webcensus.open_survey(folder).summary()
    assert before["deep"]["audited"] and before["category_audit"]["audited"]
    assert "audit_chances.parquet" in holders_of(folder, OWN)
    webcensus.forget(folder, NAME)
    assert holders_of(folder, SECRETS) == set()
    assert without_labels(webcensus.open_survey(folder).summary()) == without_labels(before)


def test_a_name_that_is_its_own_family_keeps_its_place_in_a_finished_audit(with_store, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "LARGEST_FAMILY", 1)
    folder = tmp_path / "survey"
    webcensus.run(with_store[1], folder, report=False, **with_store[2])
    sheet = webcensus.audit(folder, out=tmp_path / "sheet.csv", of="category", templates=0).sheet
    hosts = [row["host"] for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]
    sheet.write_text("host,category\n" + "".join(f"{host},content\n" for host in hosts))
    webcensus.audit(folder, sheet, of="category")
    webcensus.forget(folder, NAME)
    survey = webcensus.open_survey(folder)
    assert survey.query("FROM audit_chances WHERE 'forgotten-' IN unit").num_rows
    assert survey.query("FROM audit_chances ANTI JOIN category_labels ON unit = key").num_rows == 0


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252")])
def test_a_sheet_loses_the_names_rows_and_keeps_the_other_edits(with_store, tmp_path, separator, encoding):
    folder = shutil.copytree(with_store[0], tmp_path / "survey")
    webcensus.audit(folder)
    sheet = webcensus.audit(folder, of="category").sheet
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    with sheet.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "note"], delimiter=separator)
        writer.writeheader()
        writer.writerows(row | {"category": "content", "note": f"vu à Liège\nlike {NAME}"} for row in rows)
    others = [row for row in rows if not f".{row['host']}".endswith(f".{NAME}")]
    assert 0 < len(others) < len(rows)
    webcensus.forget(folder, NAME)
    assert holders_of(folder, OWN) == set()
    assert sheet.read_text(encoding).count("vu à Liège\nlike forgotten-") == len(others)
    assert webcensus.audit(folder, sheet, of="category").stored == len(others)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_sheet_that_cannot_be_read_stops_forget_before_any_change(with_store, tmp_path, encoding):
    folder = shutil.copytree(with_store[0], tmp_path / "survey")
    (folder / "audit.csv").write_text(f"{NAME},yes\n", encoding)
    before = holders_of(folder, OWN)
    with pytest.raises(webcensus.InputError, match=r"mend or delete that: .*audit\.csv"):
        webcensus.forget(folder, NAME)
    assert holders_of(folder, OWN) == before


def test_the_reports_kept_options_lose_the_name(with_store, tmp_path):
    folder = shutil.copytree(with_store[0], tmp_path / "survey")
    webcensus.analyse(folder, title=f"For {NAME}", publisher="пример.test")
    assert "report-options.json" in holders_of(folder, OWN)
    webcensus.forget(folder, [NAME, "пример.test"])
    assert holders_of(folder, f"{OWN}|пример|u043f") == set()
    assert "For forgotten-" in (folder / "report.html").read_text()


def test_only_a_warc_has_the_values_of_cookies(made):
    assert webcensus.open_survey(made[0]).query("SELECT title FROM hosts WHERE host = 'gate.test'")[
        0
    ].to_pylist() == ["Inside"]
    assert holders_of(made[0], COOKIE) == ({"responses.warc.gz"} if made[2]["warc"] else set())


def test_a_finished_run_and_a_pruned_one_have_no_page_in_their_tables(tmp_path):
    world = World()
    world.add("framing.test", "127.1.0.1", Site(frameset("http://broken.test/x")))
    world.add("broken.test", "127.1.0.2", Site(routes={"/x": Reset()}))
    steps = "SELECT count(*) > 1 AS tried_again, count(journal) AS journals FROM visits_log"
    survey = survey_of(world, tmp_path, ["framing.test"], pages=False).survey
    assert survey.query(steps).to_pylist() == [{"tried_again": True, "journals": 0}]
    old = shutil.copytree(Path(__file__).parents[1] / "release" / "format-1", tmp_path / "old")
    before = webcensus.open_survey(old).summary()
    assert webcensus.open_survey(old).query(steps)["journals"].to_pylist() != [0]
    webcensus.prune(old)
    assert webcensus.open_survey(old).query(steps)["journals"].to_pylist() == [0]
    assert webcensus.open_survey(old).summary() == before


class Killed(BaseException):
    pass


@pytest.mark.parametrize(("step", "nth"), [("rename", 1), ("replace", 4)])
def test_a_kill_leaves_the_old_survey_or_the_new(made, tmp_path, monkeypatch, step, nth):
    folder = shutil.copytree(made[0], tmp_path / "survey")
    rows = "SELECT count(*) FROM hosts JOIN names USING (host) JOIN visits USING (host) JOIN deep_sites USING (host)"
    before, real, calls = webcensus.open_survey(folder).query(rows), getattr(Path, step), []

    def dying(*arguments):
        calls.append(arguments)
        if len(calls) == nth:
            raise Killed
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, step, dying)
        webcensus.forget(folder, NAME)
    assert webcensus.open_survey(folder).query(rows) == before
    assert bool(holders_of(folder, OWN)) == (step == "rename")


@pytest.mark.parametrize("name", ["pages.sqlite", "visits"])
def test_files_that_lie_elsewhere_are_not_left_with_the_name_in_silence(with_store, tmp_path, name):
    folder = shutil.copytree(with_store[0], tmp_path / "survey")
    (folder / name).symlink_to((folder / name).rename(tmp_path / name))
    with pytest.raises(webcensus.InputError, match=f"{name} is a link"):
        webcensus.forget(folder, NAME)


def test_bad_names_are_refused(made):
    before = dict(contents(made[0]))
    for name, cause in (
        ("co.uk", "is a public suffix"),
        ("jane doe", "is no host name"),
        ("anedoe.test", "is nowhere"),
    ):
        with pytest.raises(webcensus.InputError, match=cause):
            webcensus.forget(made[0], [NAME, name])
    assert dict(contents(made[0])) == before
