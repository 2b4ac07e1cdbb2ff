"""What `render` sends for a page, and what it makes of one that misbehaves."""

import csv
import json
import shutil
from types import SimpleNamespace

import certifi
import pytest

import webcensus
from harness.sequences.contents import files_in, texts_in
from tests.scenarios import addresses, cli, most_in_window, run_in
from webcensus.lab import Lab, Response, Site, World, redirect
from webcensus.lab.placeholders import PARKED
from webcensus.lab.shaped import CATALOGUE
from webcensus.lab.sites import Article, Shell, script_showing

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

GERMAN = Article(1, "joinery", language="de").html("site.test", 0)
SHOW = script_showing({"/": GERMAN}).body
RATE, CHUNKS = 8, 16


def script(code):
    return Response(body=code, headers=(("Content-Type", "text/javascript"),))


def app(code, **more):
    shell = Shell("app")
    routes = {shell.bundle: script(code), "/show.js": script(SHOW), **more.pop("routes", {})}
    return Site(shell, routes=routes, **more)


def loading(url):
    return f'document.head.append(Object.assign(document.createElement("script"), {{src: "{url}"}}))'


MEDIA = "<img src=/a.png><video src=/a.mp4></video><link rel=stylesheet href=/a.css><iframe src=/ad></iframe>"
MODULES = {"/moved": redirect("/v1/index.js"), "/v1/index.js": script("import './part.js'")}
# Each with its outcome and category.
SITES = {
    "shared.test": (app(loading("https://cdn.test/moved.js")), "ok", "content"),
    "shared-too.test": (app(loading("https://cdn.test/moved.js")), "ok", "content"),
    "media.test": (app(f"{SHOW} document.body.insertAdjacentHTML('beforeend', '{MEDIA}')"), "ok", "content"),
    "chunks.test": (
        app(f"Promise.all([...Array({CHUNKS}).keys()].map(n => fetch('/' + n))).then(() => {{ {SHOW} }})"),
        "ok",
        "content",
    ),
    "shadow.test": (
        app(f"document.body.attachShadow({{mode: 'open'}}).innerHTML = `{PARKED.replace('$', 'Jane Doe')}`"),
        "ok",
        "parked",
    ),
    "lander.test": (
        app("location = '/lan' + 'der'", routes={"/lander": Response(body=PARKED)}),
        "ok",
        "parked",
    ),
    "framed.test": (
        app(
            "document.body.innerHTML = '<iframe src=/offer></iframe>'",
            routes={"/offer": Response(body=PARKED)},
        ),
        "ok",
        "parked",
    ),
    "file.test": (
        Site(Response(body="%PDF-1.4 <script>", headers=[("Content-Type", "application/pdf")])),
        "ok",
        "content",
    ),
    "late.test": (
        app(f"const i = new Image(); i.onload = () => setTimeout(() => {{ {SHOW} }}, 4000); i.src = 'a.png'"),
        "ok",
        "content",
    ),
    "module.test": (app("import('/moved')", routes=MODULES), "not_rendered", None),
    "broken.test": (app(loading("/gone.js")), "ok", "blank"),
    "posts.test": (app("fetch('/api', {method: 'POST', body: 'x'})"), "not_rendered", None),
    "robots.test": (app(loading("/show.js"), robots="User-agent: *\nDisallow: /show"), "not_rendered", None),
    "excluded.test": (app(loading("https://opted-out.test/show.js")), "not_rendered", None),
    "challenge.test": (app("document.cookie = 'solved=1'; location.reload()"), "not_rendered", None),
    "greedy.test": (app("for (const all = []; ; ) all.push(new Array(1e7).fill(0.5))"), "not_rendered", None),
}


def world_of(sites):
    world, homes = World(), addresses()
    routes = {"/moved.js": redirect("/show.js"), "/show.js": script(SHOW)}
    for name, site in {
        **sites,
        "cdn.test": Site(routes=routes),
        "opted-out.test": Site(routes=routes),
    }.items():
        world.add(name, next(homes), site)
    return world


def findings(survey):
    rows = survey.query("SELECT host, outcome, category FROM renders").to_pylist()
    return {row["host"]: (row["outcome"], row["category"]) for row in rows}


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rendered")
    (folder / "excluded.txt").write_text("opted-out.test")
    world = world_of({name: site for name, (site, *_) in SITES.items()} | {"changed.test": app(SHOW)})
    with Lab(world) as lab:
        run_in(lab, folder, [*SITES, "changed.test"], workers=1)
        world.add("changed.test", world.hosts["changed.test"].addresses, Site(Response(body=PARKED)))
        before = len(lab.log.requests)
        survey = webcensus.render(
            folder / "survey", exclude=folder / "excluded.txt", per_ip_rate=RATE, report=False
        )
    return SimpleNamespace(survey=survey, earlier=before, requests=lab.log.requests[before:])


def test_each_page_gets_its_verdict_or_is_skipped(rendered):
    expected = {name: (outcome, category) for name, (_, outcome, category) in SITES.items()}
    assert findings(rendered.survey) == expected | {"changed.test": ("stopped_answering", None)}


def test_only_scripts_and_their_data_are_fetched_and_all_of_that_is_logged(rendered):
    sent = [(request.host, request.path) for request in rendered.requests]
    assert {request.method for request in rendered.requests} == {"GET"}
    assert {path for host, path in sent if host == "media.test"} == {"/robots.txt", "/", Shell("app").bundle}
    assert sent.count(("cdn.test", "/show.js")) == 1
    assert not {("robots.test", "/show.js"), ("posts.test", "/api")} & {*sent}
    assert "opted-out.test" not in {host for host, _ in sent}
    assert not any(request.header("cookie") for request in rendered.requests)
    [shared] = (
        request for request in rendered.requests if (request.host, request.path) == ("cdn.test", "/show.js")
    )
    assert shared.header("origin").startswith("https://shared")
    assert all("webcensus" in request.header("user-agent") for request in rendered.requests)
    assert rendered.survey.query("FROM requests").num_rows == rendered.earlier + len(sent)


def test_the_rate_holds(rendered):
    requests = [request for request in rendered.requests if request.host == "chunks.test"]
    assert len(requests) > CHUNKS
    assert most_in_window(requests, 1) <= RATE + 1


def test_analyse_reads_the_rendered_page_again(rendered, tmp_path):
    copy = shutil.copytree(rendered.survey.path, tmp_path / "survey")
    (tmp_path / "rules").mkdir()
    title = webcensus.read_page(GERMAN.encode(), "https://a.test/").title.partition(" ")[0].lower()
    (tmp_path / "rules/markers.tsv").write_text(f"category\tplace\tmarker\nsuspended\ttitle\t{title}\n")
    found = findings(webcensus.analyse(copy, rules=tmp_path / "rules", report=False, workers=1))
    assert (found["media.test"], found["lander.test"]) == (("ok", "suspended"), ("ok", "parked"))


def test_an_audit_shows_the_rendered_page(rendered, tmp_path):
    copy = shutil.copytree(rendered.survey.path, tmp_path / "survey")
    page = webcensus.read_page(GERMAN.encode(), "https://a.test/")
    for options in ({"of": "category", "templates": 0}, {"of": "sector", "choices": "a,b"}):
        sheet = webcensus.audit(copy, **options).sheet
        rows = {row["host"]: row for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())}
        assert rows["media.test"]["title"] == page.title
        assert " ".join(page.visible.text.split())[:200] in rows["media.test"]["text"]
        assert rows["posts.test"]["title"] != page.title


def test_forget_erases_the_rendered_page(rendered, tmp_path):
    copy = shutil.copytree(rendered.survey.path, tmp_path / "survey")

    def traces():
        texts = (text for data in files_in(copy).values() for text in texts_in(data))
        return {trace for text in texts for trace in (b"Jane Doe", b"shadow.test") if trace in text}

    assert len(traces()) == 2
    webcensus.forget(copy, ["shadow.test"])
    assert not traces()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--browser", "/no/such"], "is no program"),
        (["--browser", "false"], "did not start as a headless Chromium"),
    ],
)
def test_a_bad_browser_is_named(rendered, tmp_path, flags, said):
    copy = shutil.copytree(rendered.survey.path, tmp_path / "survey")
    done = cli("render", copy, "--ca-file", certifi.where(), *flags)
    assert (done.returncode, said in " ".join(done.stderr.split())) == (2, True), done.stderr


def test_no_browser_on_the_path_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(webcensus.InputError, match="apt-get install chromium"):
        webcensus.render(tmp_path)


@pytest.mark.long
def test_a_page_that_hangs_costs_only_itself(tmp_path):
    flood = "setInterval(() => new Image().src = Math.random());"
    sites = {"hangs.test": app("for (;;);"), "floods.test": app(flood)}
    with Lab(world_of(sites | {"sound.test": app(SHOW + flood)})) as lab:
        run_in(lab, tmp_path, [*sites, "sound.test"], workers=1)
        found = findings(webcensus.render(tmp_path / "survey", report=False))
    assert found == dict.fromkeys(sites, ("not_rendered", None)) | {"sound.test": ("ok", "content")}


@pytest.mark.long
def test_one_shell_for_all_customers_and_a_search_behind_a_fragment(tmp_path):
    shell, world = Shell("platform"), World()
    pages = {f"firm{n}.test": Article(n, f"firm {n}").html("site.test", 0) for n in range(3)} | {
        "sale.test": PARKED
    }
    for name, html in pages.items():
        world.add(name, "127.1.0.1", Site(shell, routes={shell.bundle: script_showing({"/": html})}))
    menu = GERMAN.replace("<ul>", '<ul><a href="#/books">Search the catalogue</a>')
    views = (
        f"document.documentElement.innerHTML = location.hash ? {json.dumps(CATALOGUE)} : {json.dumps(menu)}"
    )
    world.add("routes.test", "127.2.0.1", app(views))
    with Lab(world) as lab:
        before = run_in(lab, tmp_path, [*pages, "routes.test"], workers=1).total("content_sites")
        after = webcensus.render(tmp_path / "survey", report=False).summary()["content_sites"]
        webcensus.deep(tmp_path / "survey", sizes=True, report=False)
        survey = webcensus.deep(tmp_path / "survey", render=True, sizes=True, report=False)
    assert (before["estimate"], after["estimate"]) == (2, 4)
    assert survey.summary()["deep"]["sites"]["seen"] == 1
    assert survey.query("SELECT host FROM databases").to_pylist() == [{"host": "routes.test"}]
