"""A hoster shuts us out in the middle of a run, in every way that we know of."""

import json
import time

import pytest

import webcensus
from harness.faults import BAN_ANSWERS as ANSWERS
from tests.scenarios import Result, cli, most_in_window, run_in, survey_of
from webcensus.lab import Ban, Lab, Page, Port, Raw, Reset, Response, Site, World, redirect
from webcensus.net.pacer import Block, PacedAddress
from webcensus.options.commands import RunKeywords
from webcensus.options.declaring import checked
from webcensus.progress import unwatched
from webcensus.store.folder import MANIFEST
from webcensus.survey.run import retry_unattended

FORBIDDEN, NOTICE = ANSWERS["403"], ANSWERS["page"]
QUICK = {"timeout": 1, "per_ip_rate": 50, "patience": 0}
HOME = "127.1.0.1"


def in_words(*parts):
    """A text of its own, also for a reader that passes over numbers."""
    return " ".join(map(str, parts)).translate(str.maketrans("0123456789", "abcdefghij"))


def hoster(world, label, homes, count=100):
    """Real sites, each on the next of `homes`. Their labels are spelled backward, as one is "redirect"."""
    names = [f"{label}{n}.test" for n in range(count)]
    for n, name in enumerate(names):
        world.add(name, homes[n % len(homes)], Site(Page(n, in_words(label[::-1], n))))
    return names


def ten_hosters(seconds):
    """Each gives one of the answers, and each name has two addresses."""
    world, names, bans = World(), {}, []
    for n, (kind, answer) in enumerate(ANSWERS.items(), 1):
        both = (f"127.{n}.0.1", f"127.{n}.0.2")
        names[kind] = hoster(world, f"by-{kind}-", [both])
        bans.append(Ban(both, answer, after=40, seconds=seconds))
    return world, names, bans


@pytest.fixture(scope="module")
def banned(tmp_path_factory):
    world, names, bans = ten_hosters(seconds=1000)
    folder, listed = tmp_path_factory.mktemp("banned"), [name for some in names.values() for name in some]
    (folder / "as.tsv").write_text("127.6.0.0\t127.6.0.255\t64500\tNL\tGRUMPY-HOSTING\n")
    with Lab(world) as lab:
        for ban in bans:
            lab.impose(ban)
        options = QUICK | {"method": "census", "ip_db": folder / "as.tsv", "report": True}
        yield lab, bans, names, folder, options, run_in(lab, folder, listed, **options)


@pytest.mark.parametrize("kind", ANSWERS)
def test_no_name_behind_a_ban_gets_a_verdict(banned, kind):
    _, _, names, _, _, result = banned
    found = {result.facts(name, "outcome", "category", "could_not_tell") for name in names[kind]}
    assert found - {("ok", "content", False)} == {("banned", None, True)}


def test_the_bounds_hold_the_truth_and_the_networks_are_named(banned):
    *_, folder, _, result = banned
    summary = result.survey.summary()
    assert [summary[figure]["high"] for figure in ("sites", "active_sites")] == [1000, 1000]
    assert sum(row["names"] for row in summary["shut_out"]) == summary["could_not_tell"]
    [grumpy] = [row for row in summary["shut_out"] if row["asn"] == 64500]
    hidden = sum(row["could_not_tell"] for host, row in result.hosts.items() if "-403-" in host)
    assert (grumpy["reason"], grumpy["names"], grumpy["some_addresses"]) == ("banned", hidden, ["127.6.0.1"])
    assert any(warning.startswith("We were shut out by") for warning in summary["warnings"])
    assert grumpy["network"] in cli("summary", folder / "survey").stdout
    assert "Hosters that shut us out" in (folder / "survey" / "report.html").read_text()


@pytest.mark.long
def test_analyse_comes_to_the_same_and_a_retry_mends_it_once_the_bans_are_over(banned):
    lab, bans, names, folder, options, result = banned
    assert Result(webcensus.analyse(folder / "survey"), None).hosts == result.hosts
    for ban in bans[:5]:
        lab.lift(ban)
    before = [ban.met for ban in bans[5:]]
    again = run_in(lab, folder, list(result.hosts), retry=True, **options)
    assert {again.hosts[name]["outcome"] for kind in list(ANSWERS)[:5] for name in names[kind]} == {"ok"}
    assert again.total("active_sites")["high"] == 1000
    assert max(ban.met - met for ban, met in zip(bans[5:], before, strict=True)) <= 4  # controls alone


@pytest.mark.long
def test_bans_that_pass_during_the_run_leave_no_trace(tmp_path):
    world, names, bans = ten_hosters(seconds=3)
    with Lab(world) as lab:
        for ban in bans:
            lab.impose(ban)
        listed = [name for some in names.values() for name in some]
        result = run_in(lab, tmp_path, listed, **QUICK | {"method": "census", "patience": 20})
    assert all(ban.spells for ban in bans)
    assert (result.total("content_sites")["estimate"], result.total("could_not_tell")) == (1000, 0)
    assert result.survey.summary()["warnings"] == []


def test_a_ban_that_ends_between_https_and_http_does_not_pass_for_sites_without_https(tmp_path):
    world = World()
    names = hoster(world, "site", [HOME], 30)
    with Lab(world) as lab:
        lab.impose(Ban([HOME], ANSWERS["reject"], after=20, seconds=0.3))
        result = run_in(lab, tmp_path, names, **QUICK | {"per_ip_rate": 20, "patience": 20})
    assert result.survey.query("FROM requests WHERE failure = 'refused'").num_rows
    assert {result.hosts[name]["tls_version"] for name in names} == {"TLS 1.3"}


@pytest.mark.long
def test_we_stop_asking_an_address_that_has_turned(tmp_path):
    world = World()
    names = hoster(world, "site", [HOME], 200)
    with Lab(world) as lab:
        ban = lab.impose(Ban([HOME], FORBIDDEN, after=120))
        result = run_in(
            lab,
            tmp_path,
            names,
            **QUICK | {"method": "census", "warc": True},
        )
    assert ban.met < 200
    imported = Result(
        webcensus.import_archives([tmp_path / "survey" / "responses.warc.gz"], tmp_path / "imported"), None
    )
    assert imported.total("active_sites") == result.total("active_sites")
    assert Result(webcensus.analyse(tmp_path / "survey"), None).hosts == result.hosts


@pytest.mark.long
def test_a_ban_that_keeps_coming_back_lowers_our_rate(tmp_path):
    world = World()
    names = hoster(world, "site", [HOME], 45)
    with Lab(world) as lab:
        ban = lab.impose(Ban([HOME], FORBIDDEN, after=15, seconds=0.5, again=True))
        options = {"method": "census", "patience": 20, "per_ip_rate": 40, "robots": "crawl"}
        result = run_in(lab, tmp_path, names, **QUICK | options)
    assert {row["category"] for row in result.hosts.values()} == {"content"}
    assert len(ban.spells) > 2
    assert most_in_window(lab.log.requests[-12:], 0.25) <= 6


@pytest.mark.parametrize("scope", ["block", pytest.param("network", marks=pytest.mark.long)])
def test_a_ban_can_cover_many_servers_with_one_site_each(tmp_path, scope):
    world, names, bans = World(), [], []
    for at, answer in enumerate([Port.SILENT, Raw(b""), FORBIDDEN, NOTICE], 1):
        homes = [f"127.{at}.0.{n + 1}" if scope == "block" else f"127.{at}.{n}.1" for n in range(60)]
        names += hoster(world, f"own{at}-", homes, 60)
        bans.append(Ban(homes, answer, after=40))
    names += hoster(world, "calm", [f"127.{20 + n}.0.1" for n in range(10)], 10)
    with Lab(world) as lab:
        for ban in bans:
            lab.impose(ban)
        result = run_in(lab, tmp_path, names, **QUICK | {"concurrency": 16})
    assert {(row["outcome"], row["category"]) for row in result.hosts.values()} == {
        ("ok", "content"),
        ("banned", None),
    }
    assert result.total("active_sites")["high"] == 250


@pytest.mark.long
def test_a_large_network_that_bans_us_near_the_end_does_not_stop_the_run(tmp_path):
    world, edges = World(), [f"127.{n + 1}.0.1" for n in range(40)]
    names = hoster(world, "cdn", edges, 240) + hoster(
        world, "own", [f"127.{100 + n}.0.1" for n in range(5)], 5
    )
    with Lab(world) as lab:
        lab.impose(Ban(edges, Port.SILENT, after=360))
        result = run_in(lab, tmp_path, names, **QUICK | {"per_ip_rate": 8, "method": "census"})
    assert {row["outcome"] for row in result.hosts.values()} == {"ok", "banned"}
    assert result.total("active_sites")["high"] == 245


def test_an_address_that_forbids_every_name_has_no_control(tmp_path):
    world = World()
    groups = {
        HOME: [f"unrelated{n}.test" for n in range(12)],
        "127.2.0.1": [f"desk{n}.intranet.test" for n in range(14)],
        "127.3.0.1": [f"few{n}.test" for n in range(3)],
    }
    for ip, names in groups.items():
        for name in names:
            world.add(name, ip, Site(FORBIDDEN, robots=FORBIDDEN))
    result = survey_of(
        world, tmp_path, [name for names in groups.values() for name in names], method="census"
    )
    found = [
        {result.facts(name, "site", "outcome", "category") for name in names} for names in groups.values()
    ]
    assert found == [{(True, "all_forbidden", "blocked")}, {(True, "ok", "error")}, {(True, "ok", "error")}]
    assert [(row["network"], row["names"]) for row in result.total("shut_out")] == [("127.1.0.0/24", 12)]


def test_a_known_wall_on_every_name_keeps_its_own_reason(tmp_path):
    world, names = World(), [f"unrelated{n}.test" for n in range(12)]
    wall = Response(403, "<title>Just a moment...</title>", headers=[("cf-mitigated", "challenge")])
    for name in names:
        world.add(name, HOME, Site(wall))
    assert survey_of(world, tmp_path, names).total("could_not_tell_by_reason") == {"bot_wall": 12}


@pytest.mark.long
def test_with_no_fault_the_verdicts_stand_and_controls_cost_little(tmp_path):
    world, names = World(), []
    fronts = [FORBIDDEN, None, None, FORBIDDEN, NOTICE, None, FORBIDDEN, Raw(b""), None]
    for n in range(900):
        names.append(f"mixed{n}.test")
        world.add(names[-1], f"127.1.{n // 300}.1", Site(fronts[n % 9] or Page(n, in_words("mixed", n))))
    for n in range(60):
        names.append(f"dead{n}.test")
        world.add(names[-1], f"127.1.{n % 3}.{n + 2}")
        world.set_ports(
            f"127.1.{n % 3}.{n + 2}", http=Port.CLOSED, https=Port.CLOSED if n % 2 else Port.SILENT
        )
    result = survey_of(world, tmp_path, names, method="census")
    purposes = result.survey.query("SELECT purpose FROM requests")["purpose"].to_pylist()
    assert result.total("could_not_tell") == 0
    # Four names in nine refuse here, and each address has some of its refusals asked again after a rest.
    assert purposes.count("control") < 0.06 * len(purposes)


def test_a_deadline_in_the_middle_of_a_ban_publishes_no_verdict_of_it(tmp_path):
    world = World()
    names = hoster(world, "site", [HOME])
    with Lab(world) as lab:
        lab.impose(Ban([HOME], FORBIDDEN, after=40))
        result = run_in(lab, tmp_path, names, method="census", per_ip_rate=50, patience=1000, deadline=9)
    assert {row["category"] for row in result.hosts.values()} <= {"content", None}
    assert result.total("active_sites")["high"] == 100


@pytest.mark.long
def test_a_pause_that_was_asked_for_outlasts_the_round(tmp_path):
    """The last reply of the first round asks for it, and another name has a second try to make."""
    world, busy = World(), Response(429, "", [("Retry-After", "3")])
    world.add("broken.test", HOME, Site(Reset()))
    world.add("busy.test", HOME, Site(busy))
    requests = survey_of(world, tmp_path, world.hosts, scheme="http", robots="crawl", patience=0).requests
    last_of_round = [it for it in requests if it.host == "busy.test"][2]
    assert min(it.time for it in requests if it.time > last_of_round.time) >= last_of_round.time + 2.9


@pytest.mark.long
def test_no_redirect_leads_a_retry_into_a_ban_that_lasts(tmp_path):
    world = World()
    names = hoster(world, "inside", [HOME], 40)
    world.add("firm.test", "127.9.0.1", Site(redirect("http://shop.firm.test/")))
    world.add("shop.firm.test", HOME, Site(Page(99, "The shop")))
    with Lab(world) as lab:
        lab.impose(Ban([HOME], FORBIDDEN, after=20))
        lab.impose(elsewhere := Ban(["127.9.0.1"], Response(429, "", [("Retry-After", "0")])))
        run_in(lab, tmp_path, [*names, "firm.test"], **QUICK)
        lab.lift(elsewhere)
        result = run_in(lab, tmp_path, [*names, "firm.test"], retry=True, **QUICK)
    assert "shop.firm.test" not in {it.host for it in lab.log.requests}
    assert result.facts("firm.test", "outcome", "could_not_tell") == ("banned", True)


def test_a_long_pause_holds_through_second_tries_an_unattended_retry_and_a_deep(tmp_path):
    world = World()
    names = hoster(world, "quiet", [HOME], 12) + hoster(world, "other", ["127.9.0.1"], 1)
    options = QUICK | {"per_ip_rate": 10, "method": "census", "scheme": "http", "workers": 1}
    with Lab(world) as lab:
        ban = lab.impose(Ban([HOME], Response(429, "", [("Retry-After", "31536000")]), after=1))
        first = run_in(lab, tmp_path, names, **options)
        lab.lift(ban)
        retry_unattended(first.survey.path, checked(RunKeywords, options | lab.options), unwatched)
        retried = Result(first.survey, lab.log)
        webcensus.deep(retried.survey.path, workers=1)
        assert sum(request.address == HOME for request in lab.log.requests) == 2
        assert {first.facts(name, "outcome", "could_not_tell") for name in names[:-1]} == {
            ("throttled", True)
        }
        assert (retried.total("active_sites")["low"], retried.total("active_sites")["high"]) == (1, 13)

        manifest = retried.survey.path / MANIFEST
        stored = json.loads(manifest.read_text())
        assert stored["pauses"][HOME] == pytest.approx(time.time() + 86_400, abs=600)
        by_hand = run_in(lab, tmp_path, names, retry=True, **options | {"per_ip_rate": 500})
    assert by_hand.total("active_sites")["low"] == 13


def test_one_site_that_asks_for_a_long_pause_hides_no_neighbour():
    address = PacedAddress(2, Block(), 0)
    address.note_answer("neighbour.test")
    assert not address.speaks_for_all("one.test")
    address.note_answer()  # of a robots.txt
    assert address.speaks_for_all("another.test")
