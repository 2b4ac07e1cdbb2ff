"""What the explorer answers, held to the surveys and to its own OpenAPI description."""

import json
import shutil
import signal
import subprocess
import sys

import pytest
from selectolax.lexbor import LexborHTMLParser

import webcensus
from harness.explorer import serving
from harness.synthetic import synthesise
from tests.scenarios import command, count_of, exactly
from tests.web.visitors import NAMES, PLAIN, Visitor, settings
from webcensus.errors import InputError
from webcensus.store.database import open_database
from webcensus.web import catalogue
from webcensus.web.app import Server
from webcensus.web.hosts import NameIndex, Selection

TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}
TYPES |= {"array": (list,), "object": (dict,)}
# The description lets any record have further keys. Only these are meant to.
OPEN_RECORDS = {"Sighting", "SiteFacts"}


def faults(value, schema, named, at=""):
    """Where a value departs from as much of JSON Schema as the description uses."""
    if "$ref" in schema:
        yield from faults(value, named[schema["$ref"].rpartition("/")[2]], named, at)
    elif "anyOf" in schema:
        tried = [list(faults(value, each, named, at)) for each in schema["anyOf"]]
        yield from tried[0] if all(tried) else ()
    elif value not in schema["enum"] if "enum" in schema else type(value) not in TYPES[schema["type"]]:
        yield f"{at} is {value!r}"
    elif isinstance(value, list):
        for each in value:
            yield from faults(each, schema["items"], named, f"{at}[]")
    elif isinstance(value, dict):
        yield from (f"{at} lacks {key}" for key in schema.get("required", ()) if key not in value)
        for key, each in value.items():
            if inner := schema.get("properties", {}).get(key, schema.get("additionalProperties")):
                yield from faults(each, inner, named, f"{at}.{key}")
            elif schema["title"] not in OPEN_RECORDS:
                yield f"{at} has {key}"


def test_every_call_answers_as_it_is_described(owner, root):
    webcensus.audit(root / "2026-02", of="sector", choices="trade,other")
    description = owner.api("/openapi.json")
    given = {
        "vendor": {"key": "Apache"},
        "network": {"key": owner.api("/networks")["rows"][0]["key"]},
        "look_up": {"name": "shop.test"},
        "add": {"name": "shop.test"},
        "label": {"name": "shop.test", "deep": "no"},
        "label_category": {"name": owner.api("/audit/category")["page"]["host"], "category": "skip"},
        "question_audit": {"of": "sector"},
        "answer_question": {"of": "sector", "name": "shop.test", "answer": "trade"},
    }
    assert len(description["paths"]) == 18
    for path, methods in description["paths"].items():
        for method, call in methods.items():
            url = path.format(ip="127.1.0.1", name="shop.test")
            answer = getattr(owner, method)(url, **given.get(call["operationId"], {}))
            assert answer.status == 200, (path, answer.text)
            schema = call["responses"]["200"]["content"]["application/json"]["schema"]
            assert list(faults(answer.json, schema, description["components"]["schemas"], path)) == []


def test_the_figures_are_those_of_the_survey(owner, root):
    for month, domain in (("2026-02", None), ("2026-01", "org")):
        summary = webcensus.open_survey(root / month).summary(domain=domain)
        assert owner.api("/summary", survey=month, domain=domain or "") == json.loads(json.dumps(summary))
    [switch] = owner.api("/changes")["switches"]["vendor"]
    assert (switch["from"], switch["to"], switch["sites"]) == ("nginx", "Apache", 1)
    vendor = owner.api("/vendor", key="Apache")
    assert [(it["survey"], count_of(it["sites"])) for it in vendor["history"]] == [
        ("2026-02", exactly(1)),
        ("2026-01", exactly(0)),
    ]
    address = owner.api("/address/127.1.0.2")
    assert (address["names"], count_of(address["figures"]["sites"])) == (2, exactly(2))
    assert [(part["key"], part["seen"]) for part in address["parts"]["vendor"]] == [
        ("Apache", 1),
        ("nginx", 1),
    ]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"q": "BAKERY"}, PLAIN),
        ({"q": "CAFÉ"}, ["shop.test"]),
        ({"q": "https://Shop.test/cart"}, ["shop.test"]),
        ({"q": "%' OR true --"}, []),
        ({"q": "gone"}, []),
        ({"q": "gone", "show": "names"}, ["gone.test"]),
        ({"vendor": "Apache", "survey": "2026-01"}, []),
        ({"vendor": "nginx", "ip": "127.1.0.2"}, ["www.apache.org"]),
        ({"country": "DE"}, ["hostile.test", "secret.test"]),
        ({"domain": ".org"}, ["www.apache.org"]),
        ({"domain": "hop.test"}, []),
        ({"own": "Apache"}, ["www.apache.org"]),
        ({"own": "No one"}, []),
    ],
)
def test_search_and_filters(owner, query, found):
    assert owner.hosts(**query) == found


def test_paging_shows_each_name_once_in_both_directions(owner):
    pages = [owner.api("/sites", show="names", limit=4)]
    while pages[-1]["next"]:
        pages.append(owner.api("/sites", show="names", limit=4, after=pages[-1]["next"]))
    assert [row["host"] for page in pages for row in page["rows"]] == sorted(NAMES)
    assert [page["offset"] for page in pages] == [0, 4, 8]
    assert [owner.api("/sites", show="names", limit=4, before=it["previous"]) for it in pages[1:]] == pages[
        :2
    ]


@pytest.mark.long
def test_each_link_of_the_main_pages_leads_somewhere(owner):
    links = set()
    for path in ("/", "/changes", "/vendor?key=nginx", "/site/gone.test", "/surveys", "/api"):
        tree = LexborHTMLParser(owner.send("GET", path).text)
        links |= {link.attributes["href"] for link in tree.css("a[href^='/']")}
    links = {link for link in links if "domain=" not in link or "domain=org" in link}  # a report is dear
    assert len(links) > 30
    assert [link for link in sorted(links) if owner.send("GET", link).status != 200] == []


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/report?survey=../2026-01", 404, "no finished survey"),
        ("/report?domain=a%20b", 400, "a suffix such as"),
        ("/changes?survey=2026-01", 404, "first survey"),
        ("/vendor", 400, "is missing"),
        ("/vendor?key=Nobody", 404, "has the vendor"),
        ("/address/shop", 400, "an IP address"),
        ("/address/127.7.7.7", 404, "has its home"),
        ("/site/absent.test", 404, "has the name"),
        ("/sites?limit=0", 400, "from 1 to 1,000"),
        ("/sites?column=host&value=x", 400, "one of: redirect"),
        ("/audit?survey=2026-01", 404, "webcensus deep"),
        ("/audit?name=gone.test", 404, "no site of this audit"),
        ("/nowhere", 404, "no such page"),
    ],
)
def test_a_bad_request_is_told_its_cause(owner, path, status, cause):
    for answer in (owner.send("GET", path), owner.send("GET", f"/api{path}")):
        assert (answer.status, cause in answer.text) == (status, True)


@pytest.mark.parametrize(
    "body", ["", "[]", '{"name": ["a"]}', '{"name": "\\ud800"}', '{"nom": "a.test"}', b"\xff"]
)
def test_a_bad_body_is_refused(owner, body):
    assert owner.send("POST", "/api/add", body).status == 400


def test_a_damaged_survey_is_set_aside_and_an_empty_root_says_so(root, lab, tmp_path):
    with serving(settings(tmp_path, lab)) as url:
        visitor = Visitor(url)
        assert "no finished survey here yet" in visitor.get("/").text
        for month in ("2026-01", "2026-02"):
            shutil.copytree(root / month, tmp_path / month)
        (tmp_path / "2026-02" / "hosts.parquet").write_text("spoilt")
        archive = visitor.api("/surveys")
    assert [it["id"] for it in archive["surveys"]] == ["2026-01"]
    [unusable] = archive["unusable"]
    assert "2026-02/hosts.parquet is damaged" in unusable["reason"]
    assert str(tmp_path) not in unusable["reason"]


def test_labels_reach_the_surveys_own_report(surveyed, lab, tmp_path):
    survey = shutil.copytree(surveyed / "2026-02", tmp_path / "survey")
    (survey / "report.html").write_text("stale")
    with serving(settings(survey, lab)) as url:
        assert Visitor(url).post("/api/audit", name="shop.test", deep="yes").status == 200
    assert "The deep web" in (survey / "report.html").read_text()


def test_the_index_of_a_large_survey_finds_what_a_scan_finds(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "SMALL", 0)
    synthesise(tmp_path / "survey", 300, deep=False)
    [month], index = catalogue.Catalogue(tmp_path).snapshot().months, NameIndex(tmp_path)
    index.build(month)
    with open_database(tmp_path / "spill") as db:
        names = Selection(db, month)
        for row in names.rows("host, ip")[::60]:
            assert index.named(names, row["host"]).rows("host, ip") == [row]
        assert index.named(names, "absent.test").conditions[1] == "(false)"


def test_the_command_serves_until_it_is_told_to_stop(root, lab):
    arguments = command("serve", root, "--port", 0, "--public", "--memory", "700MB", *lab.arguments)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            assert Visitor(url).get("/sites").status == 403
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.wait(60), "Traceback" in process.stderr.read()) == (0, False)


def test_help_loads_no_heavy_library():
    heavy = {"duckdb", "starlette", "uvicorn", "jinja2", "msgspec"}
    code = f"import sys, webcensus.cli.main; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_missing_root_and_a_taken_port_are_refused(root, lab, owner):
    with pytest.raises(InputError, match="is not a folder"):
        Server(settings(root / "absent", lab), "127.0.0.1", 0)
    with pytest.raises(InputError, match="another --host or --port"):
        Server(settings(root, lab), "127.0.0.1", int(owner.url.rpartition(":")[2]))
