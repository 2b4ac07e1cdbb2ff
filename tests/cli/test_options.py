"""One declaration makes a flag, a key of the config file, a keyword, an entry of the manifest and a refusal."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

import webcensus
from harness.explorer import serving
from tests.scenarios import FAST, write_list
from tests.web.visitors import Visitor
from webcensus import InputError
from webcensus.cli.main import app
from webcensus.cli.options import with_options
from webcensus.lab import Lab, World
from webcensus.options import commands
from webcensus.options.declaring import Flag, Resume, Stored, checked, options_of
from webcensus.store.folder import Folder
from webcensus.survey.settings import remember, resumed
from webcensus.web import app as web_app

FIXTURE = Path(__file__).parents[1] / "release" / "format-2-full"
RECORDS = [record for name, record in vars(commands).items() if name.endswith("Keywords")]


def invoke(*words, app=app):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


class WithHops(commands.RunKeywords, total=False):
    most_hops: Annotated[int, Flag("N", "Redirects to follow.", 10, least=1), Stored(Resume.FIXED)]


def test_one_declaration_is_all_that_a_new_option_needs(tmp_path):
    given, small_app = [], typer.Typer()
    small_app.command("run")(with_options(WithHops)(lambda **options: given.append(options)))
    small_app.command("other")(lambda: None)
    (tmp_path / "survey.toml").write_text("Most_Hops = 4")
    invoke("run", "--most-hops", 3, app=small_app)
    invoke("run", "--config", tmp_path / "survey.toml", app=small_app)
    assert given == [{"most_hops": 3}, {"most_hops": 4}]
    with pytest.raises(InputError, match="--most-hops must be 1 or more, not 0"):
        checked(WithHops, {"most_hops": 0})

    folder = Folder.open(shutil.copytree(FIXTURE, tmp_path / "survey"))
    before = folder.manifest.settings | folder.manifest.network
    with pytest.raises(InputError, match="begun with --most-hops 10, and cannot go on with --most-hops 3"):
        resumed(WithHops, before | {"most_hops": 3}, before, folder)
    remember(WithHops, resumed(WithHops, before, before, folder), folder)
    assert folder.manifest.settings["most_hops"] == 10


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_per_address": "5"}, "--max-per-address takes a whole number, not '5'"),
        ({"max_per_address": True}, "takes a whole number"),
        ({"timeout": "20"}, "--timeout takes a number"),
        ({"timeout": float("nan")}, "--timeout must be above 0"),
        ({"warc": "no"}, "--warc takes True or False"),
        ({"seed": ["a", "b"]}, "--seed takes a text"),
        ({"keep": [None]}, "--keep takes a text"),
        ({"method": "all"}, "--method takes netcraft-2000, default, census, not 'all'"),
        ({"http_port": 0}, "--http-port must be from 1 to 65535"),
        ({"date": "2026-02-30"}, "--date takes a date"),
        ({"logo": "absent.png"}, "--logo absent.png"),
    ],
)
def test_a_bad_keyword_is_refused_before_any_work(tmp_path, keywords, message):
    nowhere = {"resolver": "127.0.0.1:9", "within": "127.0.0.0/8"}
    with pytest.raises(InputError, match=message):
        webcensus.run(write_list(tmp_path, ["a.test"]), tmp_path / "survey", **nowhere, **keywords)
    assert not (tmp_path / "survey").exists()


def test_every_option_takes_its_own_default_and_refuses_a_dictionary_in_a_list():
    for record in RECORDS:
        for keyword, option in options_of(record).items():
            if option.default is not None:
                assert checked(record, {keyword: option.default}) == {keyword: option.default}
            if keyword != "facts":  # the registry checks those
                with pytest.raises(InputError, match=option.name):
                    checked(record, {keyword: [{"a": 1}]})


@pytest.mark.long
def test_a_config_file_holds_wherever_its_keys_have_a_meaning(tmp_path, monkeypatch):
    world, home = World(), tmp_path / "settings"
    rows = [f"n{number}.test,{'Twelve' if number < 12 else 'Fifty'} BV" for number in range(62)]
    for row in rows:
        world.add(row.partition(",")[0], "127.1.0.1")
    listed = write_list(tmp_path, ["host,registrar", *rows])
    home.mkdir()
    (home / "v.txt").write_text("n7.test\n")
    with Lab(world) as lab:
        keys = FAST | lab.options | {"workers": 1, "keep": "registrar", "ask": ["dns"], "visit": ["v.txt"]}
        keys |= {"smallest-group": 50, "title": "Our zone", "warc": True, "pages": 30}
        (home / "survey.toml").write_text(
            "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        )
        config, survey = ("--config", home / "survey.toml"), tmp_path / "survey"

        def is_as_configured():
            page = (survey / "report.html").read_text()
            return "Our zone" in page and "Fifty BV" in page and "Twelve BV" not in page

        assert invoke("run", listed, "--out", survey, *config).exit_code == 0
        assert is_as_configured()
        assert "n7.test" in webcensus.open_survey(survey).query("FROM must_visit")["host"].to_pylist()
        (survey / "report.html").unlink()
        assert invoke("analyse", survey, *config).exit_code == 0
        assert is_as_configured()
        webcensus.forget(survey, "n1.test")  # it has no config file, and writes the same report
        assert is_as_configured()
        # For `prune`, --warc would mean the opposite.
        assert invoke("prune", survey, *config).exit_code == 0
        assert (survey / "responses.warc.gz").exists()

        served = []
        with monkeypatch.context() as patch:
            patch.setattr(web_app.Server, "run", lambda server: None)
            patch.setattr(web_app.Server, "__init__", lambda server, settings, *_: served.append(settings))
            patch.setattr(web_app.Server, "url", "", raising=False)
            assert invoke("serve", survey, *config).exit_code == 0
        with serving(served[0]) as url:
            assert Visitor(url).post("/api/lookup", name="n2.test").json["facts"]["dnssec"] is False
