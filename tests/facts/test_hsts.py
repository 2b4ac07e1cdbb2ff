from itertools import permutations

import pyarrow.parquet as pq
import pytest

import webcensus
from tests.scenarios import addresses, survey_of
from webcensus.facts.core.observation import Observation
from webcensus.facts.https import hsts
from webcensus.lab import Certificate, Page, Response, Site, World, redirect

YEAR = "max-age=31536000; includeSubDomains"


def sending(*values, **site):
    return Site(Response(200, Page().html(), [("Strict-Transport-Security", it) for it in values]), **site)


def onward(to, value):
    return Response(302, b"", [("Location", to), ("Strict-Transport-Security", value)])


def verdict(*sent, host="x.test"):
    return hsts(Observation(host=host, page_host=host, hsts_headers=sent))


# What Chromium 156 does with each.
HEEDED = [
    *(
        "max-age=600;",
        "; ;max-age = 600 ;; preload",
        r'max-age="6\00"',
        "max-age=00600",
        f"max-age={'9' * 40}",
    ),
    *(
        f"max-age=600; {rest}"
        for rest in ("preload; preload", 'a=""', 'a="b;max-age=0"', r'a="b\"c"', 'a="é"')
    ),
]
IGNORED = [
    *("max-age=600, max-age=600", "max-age=0; max-age=600", "max-age=600 includeSubDomains", '"max-age=600"'),
    *(f"max-age={age}" for age in ('"600', "'600'", "+600", "600s", "600.0", '" 600"')),
    *(f"max-age=600; includeSubDomains{rest}" for rest in (", max-age=600", " preload", "=true", '=""', "=")),
    *(
        f"max-age=600; {rest}"
        for rest in ("max-age", "preload,", "a=", "=a", "a=b c", 'a="b"c"', 'a="b', "é")
    ),
    "max-age=600; includeSubDomains; includesubdomains",
    "max-age=600; report=https://x.test/",
]


@pytest.mark.parametrize("header", HEEDED + IGNORED)
def test_a_header_is_read_as_chromium_reads_it(header):
    assert verdict(("x.test", header)) is (header in HEEDED)


def test_a_policy_is_its_hosts_until_a_sound_header_replaces_it():
    assert verdict(("x.test", YEAR), ("x.test", "max-age=0, max-age=0"))
    assert not verdict(("x.test", YEAR), ("x.test", "max-age=0"))
    assert verdict(("x.test", YEAR), ("www.x.test", "max-age=0"), host="www.x.test")
    assert not verdict(("x.test", "max-age=9"), host="www.x.test")
    assert verdict(("www.x.test", YEAR))
    assert not verdict(("shop.x.test", YEAR), ("other.test", YEAR))
    assert not verdict(("192.0.2.1", YEAR), host="192.0.2.1")


def test_a_redirect_between_the_first_and_the_last_response_counts(tmp_path):
    world, nl = World(), {"/nl/": Site().front}
    world.add("x.test", "127.1.0.1", Site(redirect("https://www.x.test/")))
    world.add("www.x.test", "127.1.0.1", Site(onward("/nl/", YEAR), routes=nl))
    world.add("y.test", "127.1.1.1", Site(redirect("https://via.y.test/")))
    world.add("via.y.test", "127.1.1.1", Site(onward("https://y.test/nl/", YEAR)))
    world.add("z.test", "127.1.2.1", Site(routes={"/robots.txt": onward("/nl/", YEAR), **nl}))
    found = survey_of(world, tmp_path, ["x.test", "y.test", "z.test"])
    assert [found.hosts[f"{name}.test"]["hsts"] for name in "xyz"] == [True, False, False]

    webcensus.forget(found.survey.path, ["x.test"])
    assert not found.survey.query(
        "FROM visits WHERE contains(facts, 'max-age') AND host <> 'y.test'"
    ).num_rows
    assert found.survey.query("FROM hosts WHERE hsts").num_rows == 1


def test_it_counts_where_a_browser_would_heed_it(tmp_path):
    cases = {
        "year.test": (sending(YEAR), True),
        "quoted.test": (sending('preload; Max-Age="600"'), True),
        "absent.test": (Site(), False),
        "withdrawn.test": (sending("max-age=0"), False),
        "ageless.test": (sending("includeSubDomains"), False),
        "first-counts.test": (sending("max-age=0", YEAR), False),
        "plain.test": (sending(YEAR, certificate=Certificate.NONE), False),
        "expired.test": (sending(YEAR, certificate=Certificate.EXPIRED), False),
        "moved.test": (Site(redirect("/home"), routes={"/home": sending(YEAR).front}), True),
        "on-the-way.test": (Site(onward("/nl/", YEAR), routes={"/nl/": Site().front}), True),
        "undone.test": (Site(onward("/nl/", YEAR), routes={"/nl/": sending("max-age=0").front}), False),
        "lowered.test": (Site(redirect("http://lowered.test/x"), routes={"/x": sending(YEAR).front}), False),
    }
    world = World()
    for (name, (site, _)), address in zip(cases.items(), addresses(), strict=False):
        world.add(name, address, site)
    expected = {name: value for name, (_, value) in cases.items()} | {"gone.test": None}
    for n, (own, last) in enumerate(permutations([Certificate.VALID, Certificate.SELF_SIGNED])):
        world.add(
            f"hop{n}.test", f"127.1.{n}.1", Site(redirect(f"https://www.hop{n}.test/"), certificate=own)
        )
        world.add(f"www.hop{n}.test", f"127.2.{n}.1", sending(YEAR, certificate=last))
        expected[f"hop{n}.test"] = last is Certificate.VALID
    found = survey_of(world, tmp_path, expected, pages=False)
    assert {name: row["hsts"] for name, row in found.hosts.items()} == expected

    for part in found.survey.path.glob("visits/*"):  # as in format 1
        pq.write_table(pq.read_table(part).drop_columns(["secure", "facts"]), part)
    again = webcensus.analyse(found.survey.path, report=False).query("SELECT host, hsts FROM hosts")
    assert {row["host"]: row["hsts"] for row in again.to_pylist()} == expected
