"""Whatever hid a deep-web site, the bounds hold, and a later `deep` finds it. Each name has an address of its own."""

import shutil
from dataclasses import replace
from itertools import product

import pytest

import webcensus
from tests.deep.test_crawl import CATALOGUE, chain, links, page
from tests.scenarios import FAST, addresses, run_in
from webcensus.lab import Ban, DnsFault, Lab, Port, Reset, Response, Site, World, redirect

# What these sites give for every page, once the run is over.
TURNED = {
    "reset": Reset(),
    "missing": Response(404, "<title>Not Found</title>"),
    "broken": Response(500, "<title>Internal Server Error</title>"),
    "blank": Response(200, ""),
    "default": Response(200, "<title>Welcome to nginx!</title><h1>Welcome to nginx!</h1>"),
    "away": redirect("//hoster.example/banned"),
    "notice": page("A word from your hoster"),
    "portal-one": page("Our customers' portal", links("/help")),
    "portal-two": page("Our customers' portal", links("/help")),
    "throttled": Response(429, headers=[("Retry-After", "86400")]),
}
UNRESOLVED = ["servfail.org", "timid.org"]
VERDICTS = {"deep.test": chain("Open archive", 1), "plain.test": Site(page("Plain", links("/gone")))}
VERDICTS["error.test"] = Site(TURNED["missing"])
TRUTH = len(TURNED) + len(UNRESOLVED) + 2  # with deep.test and cut.test


class Switch:
    def __init__(self, before, after):
        self.route, self._before, self._after = before, before, after

    def turn(self, *, on):
        self.route = self._after if on else self._before

    async def __call__(self, request, wire):
        return self.route


class Story:
    """The states of one survey, each as a copy of its folder."""

    def __init__(self, folder, design):
        world, free, switches = World(), addresses(), []
        for name, route in TURNED.items():
            switches.append(Switch(page(f"The {name[::-1]} library", CATALOGUE), route))
            world.add(f"{name}.test", next(free), Site(switches[-1], routes={"/help": page("Help desk")}))
        for name, site in VERDICTS.items():
            world.add(name, next(free), site)
        switches.append(Switch(page("More", CATALOGUE.replace("/books", "/maps")), Reset()))
        cut = Switch(page("Cut short", CATALOGUE + links("/more")), TURNED["missing"])
        world.add("cut.test", next(free), Site(cut, routes={"/more": switches[-1]}))
        for name in UNRESOLVED:
            world.add(name, next(free), chain(f"Archive of {name[::-1]}", 0), fault=DnsFault.REFUSED)
        names = list(world.hosts)
        self._folder = folder
        with Lab(world) as lab:
            options = FAST | {"workers": 1, "patience": 1, "scheme": "http"}
            run_in(lab, folder, names, **options)
            for switch in switches:
                switch.turn(on=True)
            webcensus.deep(folder / "survey", design=design, workers=1)
            self.hidden = self._copy("hidden")
            for name in UNRESOLVED:
                world.hosts[name] = replace(world.hosts[name], fault=None)
            run_in(lab, folder, names, retry=True, **options)
            self.retried = self._copy("retried")
            for switch in switches:
                switch.turn(on=False)
            cut.turn(on=True)
            del lab.log.requests[:]
            self.mended = webcensus.deep(folder / "survey", workers=1)
            self.asked_again = {request.host for request in lab.log.requests}

    def _copy(self, name):
        return webcensus.open_survey(shutil.copytree(self._folder / "survey", self._folder / name))


@pytest.fixture(scope="module", params=["families", pytest.param("host-ip", marks=pytest.mark.long)])
def story(request, tmp_path_factory):
    return Story(tmp_path_factory.mktemp("hidden"), request.param)


def outcomes(survey):
    return {row["host"]: row["outcome"] for row in survey.query("FROM deep_sites").to_pylist()}


def test_a_front_page_that_is_worse_than_the_runs_is_no_verdict(story):
    expected = {f"{name}.test": "stopped_answering" for name in TURNED} | dict.fromkeys(VERDICTS, "ok")
    expected |= {"throttled.test": "throttled"}
    expected |= dict.fromkeys(["notice.test", "cut.test"], "crawl_broke_off")
    assert outcomes(story.hidden) == expected


@pytest.mark.parametrize("state", ["hidden", "retried"])
def test_what_was_hidden_raises_the_upper_bounds_and_lowers_the_response_rate(story, state):
    survey = getattr(story, state)
    deep = survey.summary()["deep"]
    assert deep["sites"]["seen"] == 2
    assert deep["sites"]["high"] >= TRUTH
    assert deep["response_rate"] == pytest.approx(4 / 16)
    rows = {row["suffix"]: row for row in survey.estimate(count="deep_sites", by="suffix").to_pylist()}
    assert (rows["org"]["estimate"], rows["org"]["high"]) == (0, len(UNRESOLVED))
    assert rows["test"]["share_low"] < (TRUTH - len(UNRESOLVED)) / TRUTH


def test_a_second_deep_asks_only_what_was_not_told_and_keeps_what_was_found(story):
    assert story.asked_again == {*(f"{name}.test" for name in TURNED), *UNRESOLVED, "cut.test"}
    deep = story.mended.summary()["deep"]
    assert (deep["sites"]["seen"], deep["sites"]["estimate"], deep["response_rate"]) == (TRUTH, TRUTH, 1)
    assert outcomes(story.mended)["cut.test"] == "crawl_broke_off"


def test_a_comparison_allows_for_what_was_hidden(story):
    change = webcensus.compare(story.mended.path, story.retried.path)["deep"]["sites"]
    assert change["low"] <= 0 <= change["high"]


@pytest.mark.long
def test_a_hoster_that_rejects_us_after_the_run_leaves_its_sites_in_the_upper_bound(tmp_path):
    world = World()
    for letter in "abcdefghijkl":
        world.add(f"n{letter}.test", "127.1.0.1", chain(f"Archive of {letter * 5}", 1))
    with Lab(world) as lab:
        survey = run_in(lab, tmp_path, world.hosts, method="census", workers=1, patience=0.1).survey
        lab.impose(Ban(["127.1.0.1"], Port.CLOSED))
        deep = webcensus.deep(survey.path, workers=1).summary()["deep"]
    assert (deep["sites"]["low"], deep["sites"]["high"], deep["response_rate"]) == (0, 12, 0)


@pytest.mark.long
@pytest.mark.parametrize("after", [0, 60], ids=["front pages", "crawls"])
def test_a_deep_that_our_own_closed_port_stopped_is_resumed(tmp_path, after):
    world, homes = World(), [f"127.{network}.0.1" for network in range(10, 40)]
    for home, (first, second) in zip(homes, product("abcdef", "ghijk"), strict=True):
        name = f"n{first}{second}.test"
        site = chain(f"Archive of {first * 3} {second * 4}", 1)
        world.add(name, home, replace(site, http={"/": redirect(f"https://{name}/")}))
    with Lab(world) as lab:
        survey = run_in(lab, tmp_path, world.hosts, workers=1, patience=1).survey
        ban = lab.impose(Ban(homes, Port.CLOSED, after=after, scheme="https"))
        with pytest.raises(webcensus.RunError, match="same command again"):
            webcensus.deep(survey.path, workers=1)
        lab.lift(ban)
        deep = webcensus.deep(survey.path, workers=1).summary()["deep"]
    assert (deep["sites"]["seen"], deep["response_rate"]) == (30, 1)
