import pytest

from tests.scenarios import addresses, survey_of
from webcensus.lab import Page, Response, Site, World, iframe, redirect

WALL = Response(503, "<title>Just a moment...</title>")
STORY = "<title>Our story</title><p>We have baked bread by the river for three generations, and open at six. "
SITES = {
    "wall.test": Site(Response(200, "<title>Just a moment...</title>")),
    "walled-robots.test": Site(WALL, robots=WALL),
    "soft.test": Site(Response(200, "<title>404 Not Found</title>")),
    "unpaid.test": Site(Response(402, "<h1>Account suspended</h1>")),
    "framing.test": Site(iframe("/in"), routes={"/in": Response(200, "<h1>This domain is for sale</h1>")}),
    "near.test": Site(redirect("http://other.test/")),
    "far.test": Site(redirect("http://other.example/")),
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    world, names, free = World(), [], addresses()

    def add(sites):
        address = next(free)
        for name, site in sites.items():
            world.add(name, address, site)
            names.append(name)

    for name, site in SITES.items():
        add({name: site})
    add({f"crowd{n}.test": Site(Page(1, f"crowd{n}.test")) for n in range(25)})
    add({f"alias{n}.test": Site(Response(200, STORY * 2 + "Try rye!" * (n % 3))) for n in range(9)})
    add({f"shop{n}.test": Site(Page(1, f"Shop {n}")) for n in range(25)})
    add({f"mask{n}.test": Site(iframe("/in"), routes={"/in": Page(1, f"Club {n}")}) for n in range(2)})
    return survey_of(world, tmp_path_factory.mktemp("categories"), names)


@pytest.mark.parametrize(
    ("name", "outcome", "category", "active", "destination"),
    [
        ("wall.test", "bot_wall", "blocked", False, None),
        ("walled-robots.test", "bot_wall", "blocked", False, None),
        ("soft.test", "ok", "error", True, None),
        ("unpaid.test", "ok", "suspended", False, None),
        ("framing.test", "ok", "parked", True, None),
        ("near.test", "ok", "redirect", False, "same_suffix"),
        ("far.test", "ok", "redirect", False, "elsewhere"),
        ("crowd3.test", "ok", "parked", True, None),
    ],
)
def test_what_is_no_content(result, name, outcome, category, active, destination):
    row = result.hosts[name]
    assert result.facts(name, "outcome", "category", "redirect") == (outcome, category, destination)
    assert (row["structure"] is not None, row["could_not_tell"]) == (active, outcome == "bot_wall")
    assert row["evidence"]
    assert row["content"] is None


def test_a_crowd_is_named_as_the_evidence(result):
    assert result.hosts["crowd3.test"]["evidence"].startswith("25 families")


@pytest.mark.parametrize(("prefix", "sites"), [("alias", 1), ("shop", 25), ("mask", 2)])
def test_contents_on_one_address(result, prefix, sites):
    contents = {row["content"] for name, row in result.hosts.items() if name.startswith(prefix)}
    assert None not in contents
    assert len(contents) == sites
