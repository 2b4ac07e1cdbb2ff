"""The same result in all networks: our firewall, a proxy or a captive portal."""

from collections import Counter

import pytest

import webcensus
from tests.scenarios import Result, exactly, run_in
from tests.wild.test_bans import NOTICE, in_words
from webcensus.errors import RunError
from webcensus.lab import Ban, Lab, Page, Port, Response, Site, World, redirect
from webcensus.observe.engine import rounds

QUICK = {"timeout": 1, "patience": 0, "workers": 1}


def spread_web(count, *, networks=24, forced=0):
    """Sites on addresses of their own. The first `forced` redirect to HTTPS."""
    world, names = World(), [f"site{n}.test" for n in range(count)]
    for n, name in enumerate(names):
        plain = {"/": redirect(f"https://{name}/")} if n < forced else {}
        world.add(
            name, f"127.{n % networks + 1}.{n // networks}.1", Site(Page(n, in_words("site", n)), http=plain)
        )
    return world, names


def not_told(result, fact):
    return result.survey.query(f"FROM hosts WHERE list_contains(_inconclusive_facts, '{fact}')").num_rows


@pytest.mark.parametrize("fault", ["closed port", "untrusted issuer"])
@pytest.mark.long
def test_what_rests_on_https_is_not_told_until_a_retry_and_the_pages_count(tmp_path, fault):
    world, names = spread_web(24)
    world.add("stand-in.test", "127.1.9.1", Site(Page(99), http={"/": Response(404, "Not found")}))
    names.append("stand-in.test")
    with Lab(world) as lab:
        ban = Ban(world.listeners(), Port.CLOSED, scheme="https")
        lab.impose(ban) if fault == "closed port" else lab.intercept_tls()
        result = run_in(lab, tmp_path, names, **QUICK)
        assert {result.facts(name, "https", "hsts", "certificate") for name in names} == {(None, None, None)}
        assert [not_told(result, fact) for fact in ("https", "hsts", "tls_version")] == [25] * 3
        assert result.facts("stand-in.test", "outcome", "site") == ("outage", True)
        assert Counter(row["category"] for row in result.hosts.values())["content"] == 24
        assert any("could not tell HTTPS for 24 names" in warning for warning in result.total("warnings"))
        lab.lift(ban) if fault == "closed port" else lab.intercept_tls(False)
        again = run_in(lab, tmp_path, names, **QUICK, retry=True)
    assert {again.facts(name, "https", "category") for name in names} == {("offered", "content")}


@pytest.mark.long
def test_port_80_is_tried_on_live_servers_before_its_silence_counts(tmp_path):
    world, names = spread_web(24)
    for n in range(4):
        names.append(f"plain{n}.test")
        world.add(names[-1], f"127.{n + 1}.9.1", Site(Page(n)))
        world.set_ports(f"127.{n + 1}.9.1", https=Port.CLOSED, http=Port.CLOSED if n else Port.OPEN)
    with Lab(world) as lab:
        ban = lab.impose(Ban(world.listeners(), Port.CLOSED, scheme="http"))
        result = run_in(lab, tmp_path, names, **QUICK)
        assert result.total("could_not_tell_by_reason") == {"outage": 4}
        lab.lift(ban)
        assert run_in(lab, tmp_path, names, **QUICK, retry=True).total("sites") == exactly(25)


@pytest.mark.parametrize("after", [40, pytest.param(0, marks=pytest.mark.long)])
def test_in_a_few_networks_a_port_is_ours_if_it_has_worked_or_sites_lead_to_it(tmp_path, after):
    world, names = spread_web(40, networks=8, forced=20)
    with Lab(world) as lab:
        lab.impose(Ban(world.listeners(), Port.CLOSED, after=after, scheme="https"))
        result = run_in(lab, tmp_path, names, **QUICK, concurrency=2)
    assert {result.hosts[name]["outcome"] for name in names[:20]} - {"ok"} == {"outage"}
    assert {result.facts(name, "category", "https") for name in names[20:]} - {("content", "offered")} == {
        ("content", None)
    }
    assert (result.total("sites"), result.total("active_sites")["high"]) == (exactly(40), 40)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (redirect("http://portal.invalid/?to=you", 302), "one redirect"),
        pytest.param(NOTICE, "one page", marks=pytest.mark.long),
        pytest.param(
            Response(body="<title>Log in</title><p>" + "Guests. " * 9000), "one page", marks=pytest.mark.long
        ),
        pytest.param(Response(502, "The proxy says no"), "one status 502", marks=pytest.mark.long),
    ],
)
def test_one_answer_from_everywhere_stops_a_large_run_early(tmp_path, answer, cause, monkeypatch):
    monkeypatch.setattr(rounds, "PILOT_FROM", 60)
    monkeypatch.setattr(rounds, "PILOT_ADDRESSES", 30)
    world, names = spread_web(60, networks=60)
    with Lab(world) as lab:
        portal = lab.impose(Ban(world.listeners(), answer))
        with pytest.raises(RunError, match=f"servers everywhere give {cause}"):
            run_in(lab, tmp_path, names, **QUICK)
        assert len({request.host for request in lab.log.requests}) == 30
        assert Result(webcensus.open_survey(tmp_path / "survey"), None).total("could_not_tell") == 60
        lab.lift(portal)
        assert run_in(lab, tmp_path, names, **QUICK).total("sites") == exactly(60)
