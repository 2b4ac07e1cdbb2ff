"""A user's facts: their types, their faults, their names and where their code may come from."""

import dataclasses
import enum
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from typing import NamedTuple

import numpy as np
import pytest

import webcensus
from harness import forking
from tests.analysis.webs import WALL
from tests.scenarios import FAST, addresses, cli, cli_process, run_in
from webcensus.facts.core import limits
from webcensus.facts.core.own import load_registry
from webcensus.facts.core.registry import read_facts
from webcensus.lab import Lab, Page, Site, World
from webcensus.observe.engine.workers import Workers

NAMES = [*(f"shop{n}.test" for n in range(5)), *(f"wall{n}.test" for n in range(5))]


@pytest.fixture(scope="module")
def lab():
    world = World()
    for n, (name, address) in enumerate(zip(NAMES, addresses(), strict=False)):
        world.add(name, address, Site(Page(n, f"Shop number {n}")) if n < 5 else WALL)
    with Lab(world) as running:
        yield running


def bounds(summary, column):
    return {row["key"]: (row["sites"]["low"], row["sites"]["high"]) for row in summary["by"][column]}


def test_what_a_fact_needs_decides_who_could_not_be_told(lab, tmp_path):
    @webcensus.fact(needs="page")
    def words(site) -> list[str]:
        return [word for word in ("Shop", "0", "Bank") if word in site.text]

    @webcensus.fact(needs="tls")
    def signed(site) -> bool:
        return site.certificate.validity == "valid" and site.host in site.certificate.names

    summary = run_in(lab, tmp_path, NAMES, facts=[words, signed]).survey.summary()
    categories = bounds(summary, "category")
    assert (categories.keys(), categories["content"][1]) == ({"content", "blocked"}, 10)
    assert bounds(summary, "words") == {"Shop": (5, 10), "0": (1, 6), "unknown": (5, 5)}
    assert bounds(summary, "signed") == {"true": (10, 10)}
    assert bounds(summary, "vendor") == {"nginx": (10, 10)}


def test_the_rows_of_a_list_are_not_added_up(lab, tmp_path):
    @webcensus.fact(needs="dns")
    def many(site) -> list[str]:
        return [f"item {n}" for n in range(100)]

    survey = run_in(lab, tmp_path, NAMES[:2], facts=many, report=True, smallest_group=1).survey
    assert re.search(r"\n\d+ others *\n", cli("summary", survey.path).stdout)
    assert re.search(r"\d+ others", (survey.path / "report.html").read_text())


def test_a_fault_costs_that_fact_for_that_site_and_is_reported(lab, tmp_path, caplog):
    @webcensus.fact(needs="page")
    def ratio(site) -> float:
        return 1 / int(site.title[-1])

    @webcensus.fact(needs="headers")
    def leaving(site) -> int:
        return (
            sys.exit() if site.host == "shop1.test" else "many" if site.host == "shop2.test" else site.status
        )

    @webcensus.fact(needs="dns")
    def greedy(site) -> bool:
        return "Shop" in site.text

    found = run_in(lab, tmp_path, NAMES[:5], facts=[ratio, leaving, greedy])
    assert [found.facts(name, "ratio", "leaving", "category") for name in NAMES[:3]] == [
        (None, 200, "content"),
        (1.0, None, "content"),
        (0.5, None, "content"),
    ]
    assert found.facts("shop0.test", "_inconclusive_facts") == (["greedy", "ratio"],)
    assert "ratio failed for 1 of the names, such as shop0.test: ZeroDivisionError" in caplog.text
    assert 'it reads text, for which it must be declared with needs="page"' in caplog.text
    summary = found.survey.summary()
    assert bounds(summary, "leaving") == {"200": (3, 5), "unknown": (2, 2)}
    assert sum("failed for" in warning for warning in summary["warnings"]) == 3


def test_a_fact_that_is_killed_costs_that_fact_for_that_site(lab, tmp_path, caplog):
    @webcensus.fact(needs="page")
    def killed(site) -> bool:
        return site.host != "shop1.test" or os.kill(os.getpid(), signal.SIGKILL)

    found = run_in(lab, tmp_path, NAMES[:3], facts=killed)
    assert [found.facts(name, "killed", "category") for name in NAMES[:3]] == [
        (True, "content"),
        (None, "content"),
        (True, "content"),
    ]
    assert "killed failed for 1 of the names, such as shop1.test: its process was killed" in caplog.text


@pytest.mark.parametrize(
    ("needs", "caught"), [("dns", Exception), ("headers", BaseException), ("page", Exception)]
)
def test_a_fact_that_never_returns_is_given_up(monkeypatch, needs, caught):
    @webcensus.fact(needs=needs)
    def stuck(site) -> bool:
        while site.host == "b.test":
            try:
                re.fullmatch("(a+)+b", "a" * 99)
            except caught:
                continue
        return True

    monkeypatch.setattr(limits, "MAX_SECONDS", 0.2)
    fact = load_registry(facts=stuck).facts[-1]
    first, second = (read_facts([fact], {"host": host}).popitem()[1] for host in ("a.test", "b.test"))
    assert (first, second) == ([True], "it did not return within 0.2 seconds")
    monkeypatch.undo()
    assert read_facts([fact], {"host": "c.test"}).popitem()[1] == [True]


def test_facts_may_have_any_name_and_several_columns(lab, tmp_path):
    class Pair(NamedTuple):
        select: str
        title: int | None

    @webcensus.fact(needs="page", label={"select": 'It\'s "é" \\ <b>'})
    def pair(site) -> Pair:
        return Pair("\ud800", len(site.title))

    def named(name):
        def function(site):
            return site.host == "shop0.test"

        function.__name__ = name
        return webcensus.fact(needs="dns")(function)

    clashing = ["answer", "kept", "sites", "total", "m", "key", "before", "class", "větev"]
    facts = [pair, *map(named, clashing)]
    found = run_in(lab, tmp_path, NAMES[:2], facts=facts, report=True)
    assert found.facts("shop0.test", "select", "site_title", "title") == ("?", 13, "Shop number 0")
    summary, changes = found.survey.summary(), webcensus.compare(found.survey.path, found.survey.path)
    assert summary["headings"]["select"] == 'It\'s "é" \\ <b>'
    for name in clashing:
        assert bounds(summary, name) == {"true": (1, 1), "false": (1, 1)}
        assert [row["new"] for row in changes["by"][name]] == [1, 1]
    site = webcensus.look_up_site("shop0.test", facts=facts, **FAST | lab.options)
    assert (site.site_title, site.site_class, site.hsts) == (13, "true", False)
    assert dataclasses.asdict(pickle.loads(pickle.dumps(site))) == dataclasses.asdict(site)


SOURCE = """import webcensus
WORDS = {{"a", "b", "{word}"}}
def helper(text): return {test}
@webcensus.fact(needs="page")
def mine(site) -> bool:
    return helper(site.text)
{more}"""


def test_a_version_follows_the_code_and_data_that_a_fact_uses_and_nothing_else(tmp_path):
    def version(name, word="c", test="text in WORDS", more=""):
        (tmp_path / name).write_text(SOURCE.format(word=word, test=test, more=more))
        return load_registry(facts=tmp_path / name).facts[-1].declaration.version

    assert version("a.py") == version("b.py", more="OTHER = 1")
    assert len({version("a.py"), version("a.py", word="d"), version("a.py", test="text not in WORDS")}) == 3


@pytest.mark.parametrize(
    "more",
    [
        "from beside import find",
        "import beside\ndef find(t): return beside.find(t)",
        "def find(t):\n import beside\n return beside.find(t)",
    ],
)
def test_a_version_follows_the_modules_beside_a_facts_file(tmp_path, monkeypatch, more):
    def version(word):
        (tmp_path / "beside.py").write_text(f"WORD = {word!r}\ndef find(t): return WORD in t")
        declared = load_registry(facts=tmp_path / "a.py").own[0].declaration
        sys.modules.pop("beside", None)
        return declared.version

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "a.py").write_text(SOURCE.format(word="c", test="find(text)", more=more))
    assert version("KvK") == version("KvK") != version("BTW-id")


@pytest.mark.parametrize(
    "more",
    [
        "class M:\n def __init__(s, w): s.w = w\n def hit(s, t): return s.w in t\nfind = M('WORD').hit",
        "class B:\n def _w(s): return 'WORD'\nclass M(B):\n def __call__(s, t): return s._w() in t\nfind = M()",
        "class M:\n @property\n def w(s): return 'WORD'\nfind = M()",
        "import functools\ndef inner(a, t): return 'WORD' in t\nfind = functools.partial(inner, 1)",
        "import re\nfind = re.compile('WORD').search",
        "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass M:\n w: set\nfind = M({'a', 'b', 'WORD'})",
        "import enum\nclass M(enum.Enum):\n A = 1\n B = 'WORD'\nfind = M",
    ],
)
def test_a_version_follows_objects_and_is_the_same_in_every_process(tmp_path, more):
    def version(word, seed):
        (tmp_path / "a.py").write_text(
            SOURCE.format(word="c", test="find(text)", more=more.replace("WORD", word))
        )
        code = "from webcensus.facts.core.own import *; print(load_registry(facts='a.py').own[0].declaration.version)"
        return subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        )

    assert version("KvK", "1") == version("KvK", "2") != version("BTW", "1")


def test_values_of_numpy_and_of_enums_are_taken_and_what_a_fact_prints_stays_apart(lab, capsys):
    class Size(str, enum.Enum):  # noqa: UP042
        BIG = "big"

    class Both(NamedTuple):
        flag: bool
        size: str

    @webcensus.fact(needs="dns")
    def both(site) -> Both:
        print("hello")
        return Both(np.True_, Size.BIG)

    site = webcensus.look_up_site("shop0.test", facts=both, **FAST | lab.options)
    assert (site.flag, site.size, capsys.readouterr().out) == (True, "big", "")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import webcensus\ndef broken(:\n", "line 2: SyntaxError"),
        ("\n\nimport no_such_module\n", "line 3: ModuleNotFoundError"),
        ("import webcensus\n@webcensus.fact(needs='dns')\nasync def f(site): pass", "f is async"),
        (
            "import webcensus\n@webcensus.fact(needs='dns', label={'g': 'G'})\ndef f(site): pass",
            "names g, and",
        ),
        ("x = 1\n", "declares no fact"),
        (
            "import webcensus\n@webcensus.fact(needs='body')\ndef f(site): pass",
            "line 2: a fact needs one of domain, dns",
        ),
        ("import webcensus\n@webcensus.fact(needs='dns')\ndef f(site) -> dict: pass", "f must return bool"),
        (
            "import webcensus\n@webcensus.fact(needs='dns')\ndef hsts(site): pass",
            "already a fact called hsts",
        ),
    ],
)
def test_a_bad_file_is_refused_before_any_work(tmp_path, source, message):
    (tmp_path / "facts.py").write_text(source)
    options = {"resolver": "127.0.0.1:9", "within": "127.0.0.0/8", "facts": tmp_path / "facts.py"}
    with pytest.raises(webcensus.InputError, match=message):
        webcensus.run(tmp_path / "facts.py", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_function_that_is_not_declared_or_cannot_travel_is_refused():
    lock = threading.Lock()
    with pytest.raises(webcensus.InputError, match=r"declare it with @webcensus\.fact"):
        load_registry(facts=[len])

    @webcensus.fact(needs="page")
    def locked(site) -> bool:
        return lock.locked()

    with pytest.raises(webcensus.InputError, match="cannot be sent to the workers"):
        load_registry(facts=locked)


def test_a_module_that_the_workers_lack_is_named(lab, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("")
    (tmp_path / "mine.py").write_text(SOURCE.format(word="c", test="only_here", more="import only_here"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Workers, "_start", forking.real_start)
    with pytest.raises(webcensus.InputError, match="the module only_here, which a worker lacks"):
        run_in(lab, tmp_path, NAMES[:1], facts=tmp_path / "mine.py")


@pytest.mark.long
def test_an_installed_package_adds_its_facts_and_a_folder_never_does(lab, tmp_path, monkeypatch):
    mark, package = tmp_path / "loaded", tmp_path / "packages"
    (package / "shops-1.dist-info").mkdir(parents=True)
    (package / "shops-1.dist-info/METADATA").write_text("Name: shops\nVersion: 1\n")
    (package / "shops-1.dist-info/entry_points.txt").write_text("[webcensus.facts]\nshops = shop_facts\n")
    source = SOURCE.format(word="c", test="'Shop' in text", more=f"open({str(mark)!r}, 'w').close()")
    (package / "shop_facts.py").write_text(source)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(package)
        survey = run_in(lab, tmp_path, NAMES[:2]).survey
    mark.unlink()
    shutil.copy(package / "shop_facts.py", survey.path)
    assert cli_process("analyse", ".", cwd=survey.path).returncode == 0
    for command in (["summary", "."], ["compare", ".", ".", "--json"]):
        done = cli_process(*command, cwd=survey.path)
        assert (done.returncode, "Mine" in done.stdout, mark.exists()) == (0, True, False)
    assert bounds(survey.summary(), "mine") == {"true": (2, 2)}
