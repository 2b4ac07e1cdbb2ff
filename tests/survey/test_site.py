"""The look-up of one site."""

import asyncio
import json
from datetime import UTC, datetime
from itertools import count

import pytest

from tests.scenarios import FAST, cli, run_in
from webcensus import InputError
from webcensus.api import look_up_site
from webcensus.estimators.intervals import wilson
from webcensus.facts.core.registry import Registry
from webcensus.lab import Certificate, InTurn, Lab, Page, Port, Response, Site, World, redirect
from webcensus.lab.placeholders import BOT_WALLS, PARKED
from webcensus.net.client import open_client
from webcensus.options.commands import NetworkKeywords
from webcensus.options.declaring import checked
from webcensus.survey.settings import network_options
from webcensus.survey.site import examine_site

APACHE, IIS = "Apache/2.4.62 (FreeBSD)", "Microsoft-IIS/10.0"
HOME, OTHER = "127.1.0.1", "127.2.0.1"


@pytest.fixture(scope="module")
def lab():
    turns = count()

    async def balancer(request, wire):
        return Response(body=Page().html(), headers=(("Server", APACHE if next(turns) % 5 else IIS),))

    world = World()
    world.add("shop.test", HOME, Site(redirect("https://www.shop.test/")))
    world.add("edge.test", OTHER, Site(Page(1, "Shop \x1b[2J"), server=APACHE))
    world.add("www.shop.test", cname="edge.test")
    world.add("www.bare.test", HOME)
    world.add("away.test", HOME, Site(redirect("https://shop.test/")))
    world.add("parked.test", HOME, Site(Response(body=PARKED)))
    world.add("wall.test", HOME, Site(BOT_WALLS[0]))
    world.add("closed.test", "127.3.0.1")
    world.set_ports("127.3.0.1", http=Port.CLOSED, https=Port.CLOSED)
    world.add("balanced.test", [HOME, OTHER], Site(balancer))
    world.add("half.test", [HOME, "127.3.0.1"])
    world.add("private.test", HOME, Site(robots="User-agent: *\nDisallow: /"))
    world.add("busy.test", HOME, Site(InTurn(Page(), Page(), Response(429, "", (("Retry-After", "3600"),)))))
    for kind in Certificate:
        world.add(f"{kind.name.lower().replace('_', '-')}.test", HOME, Site(certificate=kind))
    with Lab(world) as running:
        yield running


def look(lab, name, **options):
    return look_up_site(name, **(FAST | lab.options | options))


def pages(lab, host):
    return [each for each in lab.log.requests if (each.host, each.path) == (host, "/")]


def test_a_look_up_agrees_with_a_survey(lab, tmp_path):
    ip_db = tmp_path / "ip2asn.tsv"
    ip_db.write_text("127.1.0.0\t127.3.0.255\t64512\tNL\tExample Hosting\n")
    names = [
        f"{each}.test" for each in ("shop", "bare", "parked", "wall", "closed", "private", "gone", "none")
    ]
    for name, row in run_in(lab, tmp_path, names, ip_db=ip_db).hosts.items():
        facts = look(lab, name, ip_db=ip_db)
        shared = [column for column in row if hasattr(facts, column) and column != "certificate"]
        assert len(shared) >= 20
        assert {column: getattr(facts, column) for column in shared} == {key: row[key] for key in shared}


def test_the_chain_and_the_names_on_the_way(lab):
    facts = look(lab, "HTTPS://Shop.test/basket")
    assert [(hop.status, hop.ip, hop.server) for hop in facts.chain] == [
        (301, HOME, "nginx"),
        (200, OTHER, APACHE),
    ]
    assert look(lab, "www.shop.test").cnames == ("edge.test",)
    assert look(lab, "bare.test").resolved_as == "www.bare.test"
    away = look(lab, "away.test")
    assert (len(away.chain), away.category, "//shop.test" in away.final_url) == (1, "redirect", True)


@pytest.mark.parametrize(
    ("name", "validity"),
    [
        ("valid", "valid"),
        ("expired", "expired"),
        ("self-signed", "self_signed"),
        ("other-name", "wrong_name"),
    ],
)
def test_a_certificate_is_read_even_where_it_is_refused(lab, name, validity):
    certificate = look(lab, f"{name}.test").certificate
    assert certificate.validity == validity
    assert (datetime.fromisoformat(certificate.expires) < datetime.now(UTC)) == (name == "expired")
    assert (f"{name}.test" in certificate.names) == (name != "other-name")
    assert (certificate.issuer == certificate.subject) == (name == "self-signed")


def test_a_name_that_the_guard_refuses_is_a_result_and_gets_no_request(lab, tmp_path):
    (tmp_path / "out.txt").write_text("shop.test\n")
    before = len(lab.log.requests)
    assert look(lab, "shop.test", exclude=tmp_path / "out.txt", samples=3).outcome == "excluded"
    facts = look(lab, "shop.test", within="127.9.0.0/16", samples=3)
    assert (facts.outcome, facts.could_not_tell, facts.mix) == ("out_of_range", True, None)
    assert len(lab.log.requests) == before


def test_samples_show_the_mix_over_all_addresses_on_new_connections(lab):
    mix = look(lab, "balanced.test", samples=40).mix
    assert [(each.vendor, each.os, each.share) for each in mix.shares] == [
        ("Apache", "FreeBSD", 0.8),
        ("Microsoft", "Windows", 0.2),
    ]
    assert (mix.shares[1].low, mix.shares[1].high) == pytest.approx((0.1050, 0.3476), abs=1e-4)
    asked = pages(lab, "balanced.test")[-40:]
    assert len({each.connection for each in asked}) == 40
    assert [each.address for each in asked] == [HOME, OTHER] * 20


def test_a_dead_address_is_kept_out_of_the_shares(lab):
    mix = look(lab, "half.test", samples=6).mix
    assert (mix.responses, mix.shares[0].share) == (3, 1)
    assert [(each.ip, each.outcome, each.samples) for each in mix.failures] == [("127.3.0.1", "refused", 3)]


def test_samples_obey_robots_even_where_the_visit_need_not_and_end_at_a_429(lab):
    mix = look(lab, "private.test", samples=5, robots="crawl").mix
    assert (mix.failures[0].outcome, len(pages(lab, "private.test"))) == ("robots_disallowed", 1)
    mix = look(lab, "busy.test", samples=50).mix
    assert (mix.responses, mix.failures[0].outcome, len(pages(lab, "busy.test"))) == (1, "throttled", 3)


def test_look_ups_on_one_client_share_its_pace(lab):
    async def both():
        async with open_client(
            network_options(checked(NetworkKeywords, lab.options | {"per_ip_rate": 20}))
        ) as client:
            await asyncio.gather(
                *(
                    examine_site(client, name, {"samples": 3}, Registry())
                    for name in ("valid.test", "bare.test")
                )
            )

    before = len(lab.log.requests)
    asyncio.run(both())
    times = [each.time for each in lab.log.requests[before:]]
    assert len(times) == 12
    assert times[-1] - times[0] > 0.4


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a b", {}, "no host name"),
        ("shop.test", {"samples": -1}, "--samples"),
        ("shop.test", {"ip_db": "no"}, "--ip-db"),
    ],
)
def test_bad_input_is_refused(lab, name, options, cause):
    with pytest.raises(InputError, match=cause):
        look(lab, name, **options)


def test_the_command_prints_text_safely_and_json(lab):
    flags = [*lab.arguments, "--per-ip-rate", 500]
    text = cli("site", "www.shop.test", "--samples", 4, *flags).stdout
    assert "\x1b" not in text
    assert all(words in text for words in ("edge.test", "httpd 2.4.62", "Expires", "51% to 100%"))
    done = cli("site", "gone.test", "--json", *flags)
    assert (done.returncode, json.loads(done.stdout)["outcome"]) == (0, "nxdomain")


def test_the_interval_of_all_or_none_has_a_width():
    assert wilson(0, 10) == (0, pytest.approx(0.2775, abs=1e-4))
    assert wilson(10, 10) == (pytest.approx(0.7225, abs=1e-4), 1)
