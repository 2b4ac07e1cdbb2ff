"""What programs may rely on. `interface.txt` only ever gains lines: losing one breaks a promise."""

import asyncio
import dataclasses
import inspect
from pathlib import Path
from typing import get_args, get_type_hints

import webcensus
from tests.docs.commands import leaves
from tests.docs.generate import DOCS
from tests.scenarios import FAST
from webcensus.lab import Lab, World
from webcensus.web import routes

PAGE = ("title", "structure", "category", "evidence", "forms")


def arguments(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            [keywords] = get_args(parameter.annotation)
            yield from (f"{name}({keyword}=)" for keyword in get_type_hints(keywords))
        elif parameter.name != "self":
            position = f"{place}:" * (parameter.kind is not parameter.KEYWORD_ONLY)
            yield f"{name}({position}{parameter.name}{'=' * (parameter.default is not parameter.empty)})"


def interface():
    for name in webcensus.__all__:
        thing = getattr(webcensus, name)
        yield from arguments(name, thing) if inspect.isfunction(thing) else [name]
    for name, method in vars(webcensus.Survey).items():
        if not name.startswith("_"):
            yield from arguments(f"Survey.{name}", method)
    page = webcensus.read_page(b"", "http://a.test/")
    yield from (f"Page.{name}" for name in PAGE if hasattr(page, name))
    for record in (webcensus.Software, webcensus.Form, webcensus.SiteFacts):
        yield from (f"{record.__name__}.{field.name}" for field in dataclasses.fields(record))
    for words, command in leaves():
        yield words
        yield from (
            f"{words} {flag}" for each in command.params for flag in each.opts if flag.startswith("-")
        )
    yield from (f"{each.method} {each.api}" for each in (*routes.API, routes.DESCRIPTION))
    yield from (f"{each.method} {each.page}" for each in routes.PAGES)


def test_nothing_promised_is_gone_and_nothing_is_public_by_accident():
    promised, found = (
        set(Path(__file__).with_name("interface.txt").read_text().splitlines()),
        set(interface()),
    )
    assert promised - found == set(), "programs rely on these"
    assert found - promised == set(), "add these to interface.txt, if we are ready to keep them"


def test_all_that_is_exported_is_in_the_manual():
    assert [
        name for name in webcensus.__all__ if f"`{name}" not in (DOCS / "reference/python.md").read_text()
    ] == []


def test_calls_work_in_a_notebook_whose_event_loop_is_running(tmp_path):
    world = World()
    world.add("a.test", "127.1.0.1")

    async def cell(options):
        site = webcensus.look_up_site("a.test", **options)
        return site.status, webcensus.rsip("127.1.0.0/30", tmp_path, sample=4, **options)["servers"]["seen"]

    with Lab(world) as lab:
        assert asyncio.run(cell(FAST | lab.options)) == (200, 1)


def test_the_citation_and_the_upgrade_steps_are_of_this_version():
    assert f"\nversion: {webcensus.__version__}\n" in (DOCS.parent / "CITATION.cff").read_text()
    assert f" to {webcensus.__version__}\n" in (DOCS / "guides" / "upgrading.md").read_text()
