from itertools import permutations

import pyarrow.parquet as pq

import webcensus
from tests.scenarios import addresses, survey_of
from webcensus.lab import Certificate, Page, Response, Site, World, redirect

YEAR = "max-age=31536000; includeSubDomains"


def sending(*values, **site):
    return Site(Response(200, Page().html(), [("Strict-Transport-Security", it) for it in values]), **site)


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
        pq.write_table(pq.read_table(part).drop_columns("secure"), part)
    again = webcensus.analyse(found.survey.path, report=False).query("SELECT host, hsts FROM hosts")
    assert {row["host"]: row["hsts"] for row in again.to_pylist()} == expected
