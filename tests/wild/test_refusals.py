"""Refusals that depend on our pace, on our name, or on what came before."""

import pytest

import webcensus
from harness import servers
from harness.sites import Site as ServedSite
from tests.scenarios import FAST, Result, run_in, write_list
from tests.wild.test_bans import ANSWERS, FORBIDDEN, NOTICE, hoster, in_words
from webcensus.lab import Ban, InTurn, Lab, Page, Response, Site, World, redirect

QUICK = {"timeout": 1, "patience": 0, "workers": 1, "method": "census"}
LIMITERS = {
    "403": FORBIDDEN,
    "404": ANSWERS["404"],
    "503": Response(503, "Unavailable"),
    "509": Response(509, "Limit"),
    "close": ANSWERS["close"],
    "page": NOTICE,
    "redirect": ANSWERS["redirect"],
}
NOTICES = ("page", "redirect")
BY_NAME = (400, 403, 404, 406, 451, 500)
CHALLENGE = Response(403, "<title>Just a moment...</title>", headers=[("cf-mitigated", "challenge")])
DEAD_ORIGIN = Response(503, '<iframe src="//www.herokucdn.com/error-pages/application-error.html"></iframe>')
LATER_ANSWERS = ("reject", "404", "page", "redirect")
FIRST_ANSWERS = {"403": FORBIDDEN, "429": Response(429, ""), "503": Response(503, ""), "wall": CHALLENGE}


@pytest.mark.skipif(not servers.find_program("nginx"), reason="needs nginx")
@pytest.mark.long
def test_all_sites_behind_a_real_nginx_that_allows_one_request_a_second_are_read(tmp_path):
    sites = [
        ServedSite(f"site{n}.test", ("127.1.0.1",), Page(n, in_words("site", n)).html().encode())
        for n in range(24)
    ]
    port = servers.free_port(["127.1.0.1"])
    limit = (
        "limit_req_zone $binary_remote_addr zone=each:1m rate=1r/s; limit_req zone=each; error_log /dev/null;"
    )
    with servers.nsd(sites) as dns, servers.nginx(sites, port, lines=limit):
        listed = write_list(tmp_path, [site.name for site in sites])
        options = {"resolver": [f"127.0.0.1:{dns}"], "within": ["127.0.0.0/8"], "http_port": port}
        options |= {"scheme": "http", "robots": "crawl", "contact": FAST["contact"], "report": False}
        result = Result(webcensus.run([listed], tmp_path / "survey", **options), None)
    assert {row["category"] for row in result.hosts.values()} == {"content"}
    assert 0 < result.survey.query("FROM requests WHERE status = 503").num_rows <= 6  # at our own pace, half


@pytest.fixture(scope="module")
def hosters(tmp_path_factory):
    """Each has a network of its own. The second result is of a retry, before which some put us in their firewall."""
    world, names, bans, firewalled = World(), {}, [], []
    homes = (f"127.{n}.0.1" for n in range(1, 99))
    for kind, answer in LIMITERS.items():
        names["pace", kind] = hoster(world, f"pace-{kind}-", [home := next(homes)], 16)
        bans.append(Ban([home], answer, above=5))
    for kind in NOTICES:
        names["few", kind] = hoster(world, f"few-{kind}-", [home := next(homes)], 3)
        bans.append(Ban([home], LIMITERS[kind], above=1, burst=2))
    for status in BY_NAME:
        names["name", status] = hoster(world, f"name-{status}-", [home := next(homes)], 11)
        bans.append(Ban([home], Response(status, "No"), hosts=names["name", status], pages_only=True))
        world.add(f"forwarder{status}.test", home, Site(redirect("http://elsewhere.invalid/")))
    for kind, answer in FIRST_ANSWERS.items():
        for later in LATER_ANSWERS:
            count = 10 if kind == "403" else 3
            names[later, kind] = hoster(world, f"{later}-{kind}-", [home := next(homes)], count)
            bans.append(Ban([home], answer, pages_only=kind != "503"))
            firewalled.append((bans[-1], Ban([home], ANSWERS[later])))
    names["mixed"] = hoster(world, "mixed", [home := next(homes)], 12)
    for n in range(12):
        world.add(f"private{n}.test", home, Site(FORBIDDEN))
    names["beside dead origins"] = hoster(world, "alive", [home := next(homes)], 2)
    for n in range(24):
        world.add(f"origin{n}.test", home, Site(DEAD_ORIGIN, robots=DEAD_ORIGIN))
    world.add("hiccup.test", next(homes), Site(InTurn(Response(500, "Error"), Page())))
    listed, folder = list(world.hosts), tmp_path_factory.mktemp("hosters")
    with Lab(world) as lab:
        for ban in bans:
            lab.impose(ban)
        first = run_in(lab, folder, listed, **QUICK, per_ip_rate=25)
        sites = first.total("sites")
        for earlier, later in firewalled:
            lab.lift(earlier)
            lab.impose(later)
        yield names, first, sites, run_in(lab, folder, listed, **QUICK, per_ip_rate=25, retry=True)


@pytest.mark.parametrize("kind", LIMITERS)
def test_a_limiter_of_any_kind_slows_us_and_hides_nothing(hosters, kind):
    names, first, _, _ = hosters
    for n, name in enumerate(names["pace", kind]):
        assert first.facts(name, "title", "https") == (in_words(f"pace-{kind}-"[::-1], n), "offered")


@pytest.mark.parametrize("kind", NOTICES)
def test_a_limiters_notice_is_no_verdict_where_it_meets_few_names(hosters, kind):
    names, first, _, _ = hosters
    for n, name in enumerate(names["few", kind]):
        assert first.hosts[name]["title"] == in_words(f"few-{kind}-"[::-1], n)


@pytest.mark.parametrize("status", BY_NAME)
def test_an_address_that_turns_down_nearly_every_name_leaves_them_in_doubt(hosters, status):
    names, first, _, again = hosters
    for result in (first, again):
        assert {result.facts(name, "site", "outcome") for name in names["name", status]} == {
            (True, "all_forbidden")
        }
        assert result.facts(f"forwarder{status}.test", "category") == ("redirect",)


def test_a_refusal_among_good_pages_is_a_verdict_and_is_asked_again_only_a_few_times(hosters):
    _, first, _, _ = hosters
    assert {first.facts(f"private{n}.test", "outcome", "category") for n in range(12)} == {("ok", "error")}
    assert (
        0
        < first.survey.query("FROM requests WHERE purpose = 'control' AND url LIKE '%private%'").num_rows
        <= 8
    )
    assert first.facts("hiccup.test", "category") == ("content",)


def test_a_crowd_of_dead_origins_is_a_verdict_and_costs_its_neighbours_nothing(hosters):
    names, first, _, _ = hosters
    assert {first.facts(f"origin{n}.test", "category", "could_not_tell") for n in range(24)} == {
        ("error", False)
    }
    assert {first.hosts[name]["category"] for name in names["beside dead origins"]} == {"content"}


@pytest.mark.parametrize("kind", FIRST_ANSWERS)
@pytest.mark.parametrize("later", LATER_ANSWERS)
def test_a_later_failure_never_undoes_an_answer(hosters, later, kind):
    names, _, sites, again = hosters
    assert {again.facts(name, "site", "could_not_tell") for name in names[later, kind]} == {(True, True)}
    assert again.total("sites") == sites


def test_we_never_hide_who_we_are(hosters):
    agents = {dict(request.headers)["User-Agent"] for request in hosters[1].log.requests}
    assert agents == {f"webcensus/{webcensus.__version__} (+{FAST['contact']})"}
