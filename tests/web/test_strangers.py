"""A sampled survey with names and a person planted wherever text gets in, and all that is published of it."""

import csv
import html
import json
import re
import shutil
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from selectolax.lexbor import LexborHTMLParser

import webcensus
from harness.explorer import serving
from harness.servers import find_program, free_port, nginx_proxy
from tests.report.pages import Report
from tests.scenarios import cli
from tests.web.visitors import Visitor, settings, survey_options
from webcensus.lab import Lab, Page, Site, World, Zone
from webcensus.web.security import PROXY_LINE

# Listed, and shared by many as their operator. The sample has no name under .example.
DRAWN, UNDRAWN, LONE = "bighost.test", "quiethost.test", "lonehost.example"
UNLISTED = "outside.lan"
COMMON = [DRAWN, UNDRAWN, LONE, UNLISTED]
JANE = "janedoe.test"
CUSTOMERS = [f"customer{number}.test" for number in range(64)]
LISTED = [*CUSTOMERS, DRAWN, UNDRAWN, LONE, JANE]
SECRETS = [*LISTED, "janedoe", "jane doe", "0612345678"]
PLANTED = ["vendor", "product", "network", "issuer", "dns_operator", "author", "holder"]
SMALLEST = 3


@webcensus.fact(needs="headers", version="1")
def author(site: webcensus.Observation) -> str | None:
    return site.headers.get("x-author")


@webcensus.fact(needs="headers", version="1")
def partners(site: webcensus.Observation) -> list[str]:
    return (site.headers.get("x-partners") or "").split()


def world():
    made = World()

    def add(name, address, text, banner, authority):
        headers = (("X-Author", text), ("X-Partners", f"everyone {text}"))
        made.add(
            name,
            address,
            Site(Page(len(made.hosts), text), server=banner, headers=headers, authority=authority),
        )
        made.zones[name] = Zone(
            (f"ns.{text}",), mail_hosts=(f"mx.{text}",), texts=(f"v=spf1 include:{text}",)
        )

    for number, name in enumerate([*CUSTOMERS, DRAWN, UNDRAWN, LONE]):
        common = COMMON[number % len(COMMON)]
        add(name, f"127.1.{number % 3}.1", common, f"srv-{common}/2.4", f"{common.upper()} CA")
    add(JANE, "127.1.0.1", "janedoe.lan", "JaneDoe/0612345678", "Jane Doe")
    made.add("caddy.test", "127.1.0.1", Site(Page(99), server="Caddy/2.7", authority="Let's Encrypt"))
    made.add("fading.test", "127.1.0.1", Site(Page(98), server="Fading"))
    made.zones["caddy.test"] = Zone(("ns1.google.com",))
    return made


@pytest.fixture(scope="module")
def web():
    with Lab(world()) as lab:
        yield lab


@pytest.fixture(scope="module")
def root(tmp_path_factory, web):
    """The first month is a copy of the second, which costs no run. In it, many sites had the vendor Fading."""
    folder = tmp_path_factory.mktemp("sampled")
    holders = {name: f"Friends of {COMMON[number % 4]}" for number, name in enumerate(LISTED)}
    holders |= {JANE: "Jane Doe", "caddy.test": "Acme", "fading.test": "Acme"}
    (folder / "list.csv").write_text(
        "domain,holder\n" + "".join(f"{name},{of}\n" for name, of in holders.items())
    )
    (folder / "visit.txt").write_text(f"{JANE}\ncaddy.test\nfading.test\n")
    networks = (
        f"127.1.{n}.0\t127.1.{n}.255\t6451{n}\tNL\t{name} Hosting\n"
        for n, name in enumerate([UNDRAWN, LONE, "Plain"])
    )
    (folder / "ip2asn.tsv").write_text("".join(networks))
    options = {"sample": "50%", "seed": "3", "visit": folder / "visit.txt", "keep": "holder", "ask": "dns"}
    options |= {"date": "2026-12", "ip_db": folder / "ip2asn.tsv", "facts": [author, partners]}
    survey = webcensus.run(folder / "list.csv", folder / "root" / "2026-12", **survey_options(web) | options)
    held = {row["host"] for row in survey.query("SELECT host FROM hosts").to_pylist()}
    assert held & {DRAWN, UNDRAWN, LONE, JANE} == {DRAWN, JANE}
    rewrite_manifest(first := shutil.copytree(survey.path, folder / "root" / "2026-11"), date="2026-11-01")
    hosts = pq.read_table(first / "hosts.parquet")
    vendors = pc.replace_substring(hosts["vendor"], f"srv-{UNLISTED}", "Fading")
    pq.write_table(
        hosts.set_column(hosts.column_names.index("vendor"), "vendor", vendors), first / "hosts.parquet"
    )
    return folder / "root"


def rewrite_manifest(folder, **entries):
    manifest = json.loads((folder / "survey.json").read_text())
    (folder / "survey.json").write_text(json.dumps(manifest | entries))


def leaks(text):
    everything = unquote(unquote(html.unescape(Report(text).everything))).lower()
    return [secret for secret in SECRETS if secret in everything]


def calls_of(stranger, columns):
    """Each GET of the API's description, and by each of the columns where it takes one."""
    for path, methods in stranger.api("/openapi.json")["paths"].items():
        if "get" in methods:
            yield path
            taken = {parameter["name"] for parameter in methods["get"]["parameters"]}
            if "by" in taken:
                yield from (f"{path}?by={column}" for column in columns)
                yield f"{path}?by=partners&then=mail_provider&only=vendor%3Dothers&count=names"


@pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.long)])
def test_behind_real_nginx_no_page_or_call_gives_a_name_away(root, web, is_whole):
    """The short crawl keeps to one month and suffix of each page, and to the columns in which text is planted."""
    if not find_program("nginx"):
        pytest.skip("nginx is not installed")
    port = free_port(["127.0.0.1"])
    chosen = settings(root, web, public=True, smallest_group=SMALLEST)
    with serving(chosen) as url, nginx_proxy(port, url, f"proxy_set_header Host $host; {PROXY_LINE}"):
        stranger = Visitor(f"http://127.0.0.1:{port}")
        columns = stranger.api("/estimate")["headings"] if is_whole else PLANTED
        waiting, seen, answered = ["/", *calls_of(stranger, columns)], set(), set()
        while waiting:
            link = urlsplit(waiting.pop())
            query = dict(parse_qsl(link.query))
            page = link if is_whole else (link.path, query.get("key"), query.get("by"))
            if page not in seen:
                seen.add(page)
                answer = stranger.get(link.path, **query)
                assert (leaks(answer.text), answer.status < 500) == ([], True), link
                if answer.status == 200:
                    answered.add(link.path)
                waiting += [
                    each.attributes["href"] for each in LexborHTMLParser(answer.text).css("a[href^='/']")
                ]
        pages = ("/report", "/changes", "/vendor", "/network", "/estimate", "/surveys")
        assert answered >= {prefix + page for page in pages for prefix in ("", "/api")}

        history = stranger.api("/vendor", key="Fading")["history"]
        assert [standing["sites"]["seen"] for standing in history] == [1, 9]

        # The proxy is on this machine, and its visitors are strangers all the same.
        for path in ("/sites", f"/site/{JANE}", "/address/127.1.0.1", "/audit", "/audit/labels"):
            assert {stranger.get(prefix + path).status for prefix in ("", "/api")} == {403}
        assert stranger.get("/api/estimate", where="true").status == 403
        found = stranger.post("/api/lookup", name="caddy.test").json
        assert (found["facts"]["vendor"], found["history"]) == ("Caddy", [])
        assert stranger.post("/api/add", name=UNDRAWN).json == {"host": UNDRAWN}

        # Asking for a value that is there gets the same answer as for one that is not.
        for path, parameter, there in (
            ("/vendor", "key", "JaneDoe"),
            ("/vendor", "key", f"srv-{UNDRAWN}"),
            ("/vendors", "q", "janedoe"),
            ("/networks", "q", UNDRAWN),
            ("/report", "domain", JANE),
            ("/estimate", "only", "mail_provider=janedoe.lan"),
            ("/estimate", "only", "partners=janedoe.lan"),
            ("/estimate", "only", f"dns_operator={UNDRAWN}"),
        ):
            absent = there.replace("e", "x", 1) if "=" not in there else f"{there}x"
            answers = [stranger.get(f"/api{path}", **{parameter: text}).text for text in (there, absent)]
            assert answers[0].replace(there, absent) == answers[1]


def test_the_report_merges_rare_values_and_keeps_our_labels_and_the_figures(root, tmp_path):
    months = sorted(root.glob("2026-*"))
    webcensus.write_report(months, tmp_path / "report.html", smallest_group=SMALLEST)
    report = Report((tmp_path / "report.html").read_text())
    assert leaks(report.html) == []

    def keys(table, column):
        return {re.sub(r"\d+\]", "]", row[column]) for row in report.rows(table)}

    assert keys("vendor", "vendor") == {"Caddy", "[name ]", f"srv-{UNLISTED}", "others"}
    assert keys("fact-partners", "partners") >= {"everyone", "[name ]", UNLISTED, "others"}
    assert {"Google", UNLISTED, "others"} <= keys("fact-dns_operator", "dns_operator")
    assert {"Let's Encrypt", "others"} <= keys("fact-issuer", "issuer")

    survey = webcensus.open_survey(months[-1])
    [rare] = survey.estimate(where="vendor IN ('JaneDoe', 'Fading')").to_pylist()
    others = report.rows("vendor")[-1]
    assert (others["vendor"], float(others["sites"])) == ("others", rare["estimate"])
    # It fell below the threshold, and is not gone.
    assert 0 < float(report.rows("trend-vendor")[-1]["Fading_percent"]) < 2
    tops = [100 * market["top_10"]["estimate"] for market in survey.summary()["concentration"]]
    assert [float(row["top_10_percent"]) for row in report.rows("concentration")] == pytest.approx(
        tops, abs=0.01
    )


def test_a_sample_that_did_not_note_its_top_level_domains_withholds_any_name(root, tmp_path):
    rewrite_manifest(older := shutil.copytree(root / "2026-12", tmp_path / "older"), list_tlds=[])
    webcensus.export(older, tmp_path / "rows.csv", smallest_group=SMALLEST)
    text = (tmp_path / "rows.csv").read_text()
    assert (leaks(text), UNLISTED in text, "[name 1]" in text) == ([], False, True)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_with_a_key_is_repeatable_and_names_nobody(root, tmp_path, suffix):
    def exported(folder, **options):
        webcensus.export(folder, out := tmp_path / f"rows.{suffix}", smallest_group=SMALLEST, **options)
        return out.read_bytes()

    folder = root / "2026-12"
    first = exported(folder, key="open sesame")
    if suffix == "csv":
        rows = list(csv.DictReader(first.decode().splitlines()))
    else:
        rows = pq.read_table(tmp_path / "rows.parquet").to_pylist()
    assert (leaks(json.dumps(rows)), b"sesame" in first) == ([], False)
    [hers] = [row for row in rows if row["mail_provider"] == "others"]
    assert {hers[name] for name in ("vendor", "version", "issuer", "author", "holder")} == {"others"}
    assert hers["partners"] in (["everyone", "others"], '["everyone", "others"]')

    (config := tmp_path / "export.toml").write_text(f'key = "open sesame"\nsmallest-group = {SMALLEST}')
    moved = shutil.copytree(folder, tmp_path / "moved")
    cli("export", moved, "--out", tmp_path / f"again.{suffix}", "--config", config, "--memory", "1GB")
    assert (tmp_path / f"again.{suffix}").read_bytes() == first
    if suffix == "csv":
        assert len({first, exported(folder, key="another"), exported(folder), exported(folder)}) == 4
    with pytest.raises(webcensus.InputError, match="--key is empty"):
        exported(folder, key="")
