"""The placeholders that no single page gives away."""

import pytest

import webcensus
from tests.scenarios import FAST, Result, addresses, count_of, exactly
from webcensus.lab import Lab, Page, Response, Site, World, redirect

WORDS = [first + second for first in ("har", "lan", "mead", "quar") for second in ("bour", "tern", "row")]
ESSAY = " ".join(f"The {a} stands beside the {b}." for a in WORDS for b in WORDS)
MENU = "".join(f'<a href="/{word}">{word}</a>' for word in WORDS)
SHELL = '<title>{}</title><div id="root"></div><script src="/static/main.js"></script>'


def letters(n):
    return "".join(chr(ord("k") + int(digit)) for digit in f"{n:03}")


def essay(name):
    return Site(Response(200, f"<title>{name}</title>{MENU}<h1>All about {name}</h1><p>{ESSAY}"))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    world, free, folder, servers = World(), addresses(), tmp_path_factory.mktemp("placeholders"), {}

    def add(name, site, address=None, server="ns.hoster.example."):
        world.add(name, address or next(free), site)
        servers[name] = server

    for n in range(12):
        add(name := f"named{letters(n)}.test", essay(name))
        add(f"alias{letters(n)}.test", essay("Acme"))
        add(f"spread{letters(n)}.test", Site(Response(200, "<title>Bo Ek</title><p>Weaver.")))
        add(f"twin{letters(n)}.test", Site(Response(200, "<title>Ann Lee</title><p>Potter.")), "127.1.0.2")
    for n in range(20):
        add(f"stock{letters(n)}.test", Site(Response(200, "<title>Kumo</title><p>Karibu, rafiki.")))
    for n in range(9):
        add(name := f"few{letters(n)}.test", Site(Page(3, name)))
    for n in range(25):
        add(name := f"tenant{letters(n)}.test", Site(Response(200, SHELL.format(name))), "127.1.0.1")
    add("delegated.test", Site(Page(4, "Travel")), server="NS1.SedoParking.com.")
    add("lookalike.test", Site(Page(5, "Travel")), server="ns1.notsedoparking.com.")
    add("offered.test", Site(redirect("https://www.afternic.com/forsale/offered.test")))
    add("registrar.test", Site(redirect("https://www.godaddy.com/hosting")))
    world.add("lot.parkingcrew.net", next(free), Site(Page(6, "Hotels")))
    world.add("pointed.test", cname="lot.parkingcrew.net")
    servers["pointed.test"] = "ns.hoster.example."
    zone = "".join(f"{name}. 3600 IN NS {server}\n" for name, server in servers.items())
    (folder / "test.zone").write_text(f"test. 3600 IN SOA a.test. b.test. 1 2 3 4 5\n{zone}")
    with Lab(world) as lab:
        return Result(
            webcensus.run([folder / "test.zone"], folder / "survey", **FAST, **lab.options), lab.log
        )


@pytest.mark.parametrize(
    ("prefix", "category", "evidence"),
    [
        ("named", "parked", "12 unrelated domains show this one page, each with its own name put in"),
        ("stock", "default", "20 unrelated domains show this one short page"),
        ("spread", "content", ""),
        ("twin", "content", ""),
        ("alias", "content", ""),
        ("few", "content", ""),
        ("tenant", "content", ""),
        ("delegated", "parked", "it is delegated to sedoparking.com"),
        ("pointed", "parked", "it is delegated to parkingcrew.net"),
        ("lookalike", "content", ""),
        ("offered", "parked", "it redirects to afternic.com"),
        ("registrar", "redirect", ""),
    ],
)
def test_categories(result, prefix, category, evidence):
    rows = [row for host, row in result.hosts.items() if host.startswith(prefix)]
    assert {(row["category"], row["evidence"][: len(evidence)]) for row in rows} == {(category, evidence)}


def test_shells_are_marked_and_the_report_counts_them(result):
    assert {host[:6] for host, row in result.hosts.items() if row["shell"]} == {"tenant"}
    [shells] = [row for row in result.total("by")["shell"] if row["key"] == "true"]
    assert count_of(shells["sites"]) == exactly(25)
    assert "known by their script shell alone" in (result.survey.path / "report.html").read_text()


def test_analyse_comes_to_the_same(result):
    assert Result(webcensus.analyse(result.survey.path, report=False), None).hosts == result.hosts
