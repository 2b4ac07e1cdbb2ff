"""The commands of the README and the tutorial, run as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import webcensus
from tests.docs.generate import DOCS
from tests.scenarios import cli, survey_of, write_list
from webcensus.lab import Lab, Page, Site, World

# Those that dial out by options of their own. `deep` takes its run's.
DIALLING = ("webcensus run", "webcensus serve", "webcensus site", "webcensus rsip", "webcensus ip-db")


def steps(page):
    """Each block of Python, and each command of the shell's blocks without its remark."""
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            yield language, block
        else:
            for command in re.split(r"\n(?=\S)", block.strip()):
                yield language, re.sub(r"  +# .*", "", command)


def start(command, folder, **options):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shell = ["bash", "-o", "pipefail", "-c", command]
    return subprocess.Popen(shell, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, **options)


def output_of(command, folder):
    with start(command, folder, stderr=subprocess.PIPE) as process:
        said, errors = process.communicate(timeout=200)
    assert process.returncode == 0, f"{command}\n{errors}"
    return said


def output_in_this_process(command, folder):
    """The README's test starts a process for each of its commands. Here only a line that needs a shell gets one."""
    if re.search(r"[|>$]", command):
        return output_of(command, folder)
    _, *words = shlex.split(command.replace("\\\n", ""))
    done = cli(*words, cwd=folder)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


@contextmanager
def left_running(command, folder):
    """Gives its first line, which it prints once it is ready."""
    with start(f"exec {command}", folder) as process:
        try:
            yield process.stdout.readline()
        finally:
            process.terminate()


def front_page(command, folder):
    with left_running(f"{command} --port 0", folder) as line:
        return build_opener(ProxyHandler({})).open(line.split()[-1], timeout=60).read().decode()


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    said = {}
    with ExitStack() as lab:
        for language, step in steps(DOCS / "tutorial.md"):
            assert not step.startswith(DIALLING) or re.search(r"--config \w+/lab\.toml", step)
            if language == "python":
                exec(step, {})
            elif step.startswith("webcensus lab"):
                lab.close()
                assert "The lab serves" in lab.enter_context(left_running(step, tmp_path))
            else:
                run = front_page if step.startswith("webcensus serve") else output_in_this_process
                said[step] = run(step, tmp_path)

    def answer_to(words):
        [answer] = (text for step, text in said.items() if words in step)
        return answer

    opted_out = Path("opt-outs.txt").read_text().strip()
    assert f"{opted_out}:" in answer_to("FROM requests")
    assert re.search(rf"^{re.escape(opted_out)} +excluded$", answer_to("'excluded'"), re.MULTILINE)
    assert "From 2026-11-01 to 2026-12-01" in answer_to("compare")
    assert "Deep web, audited" in answer_to("labels.csv")
    assert "Active sites" in answer_to("serve")
    assert opted_out not in Path("report.html").read_text()
    assert re.search(r"[1-9]\d+ sites seen", capsys.readouterr().out)


@pytest.mark.long
def test_the_guide_to_facts_and_rules(tmp_path):
    guide, world = DOCS / "guides/extending.md", World()
    world.add("firm.test", "127.1.0.1", Site(Page(1, "Bakkerij, KvK 123")))
    world.add("asleep.test", "127.1.0.2", Site(Page(2, "Dit adres slaapt nog")))
    survey_of(world, tmp_path, world.hosts).survey.path.rename(tmp_path / "2026-12")
    for name, text in re.findall(r"Put this in `(.+?)`.*?```\w+\n(.*?)```", guide.read_text(), re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    _, summary, parked = (output_of(step, tmp_path) for language, step in steps(guide) if language == "sh")
    assert re.search(r"Company number.*\n(.*\n)*true +1 +50\.0%", summary)
    assert re.findall(r"\w+\.test", parked) == ["asleep.test"]


@pytest.mark.long
def test_the_readme(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    world = World()
    world.add("a.test", "127.1.0.1", Site(server="Caddy"))
    write_list(tmp_path, world.hosts).rename("zone.txt")
    said, others = "", []
    with Lab(world) as lab:
        monkeypatch.setattr(webcensus, "run", partial(webcensus.run, **lab.options), raising=False)
        for language, step in steps(DOCS.parent / "README.md"):
            if language == "python":
                exec(step, {})
            elif not step.startswith("webcensus"):
                others.append(step)
            else:
                if step.startswith("webcensus compare"):
                    shutil.copytree("2026-12", "2026-11")
                run = front_page if step.startswith("webcensus serve") else output_of
                said += run(" ".join([step, *lab.arguments]) if step.startswith(DIALLING) else step, tmp_path)
    assert re.search(r"a\.test +Caddy", said)
    assert "No change." in said
    assert "'estimate': 1.0" in capsys.readouterr().out
    # .ci/run has the like of these, which a test cannot run within itself.
    assert others == ["make demo", "make test", "pip install ."]
