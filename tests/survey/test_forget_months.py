"""`forget` in a folder of months, and the commands that come after it."""

import json
import shutil

import pytest

import webcensus
from tests.scenarios import FAST, cli, made_once, write_list
from tests.survey.test_forget import holders_of
from webcensus.lab import Lab, Page, Site, World

NAMES = [f"firm{number}.test" for number in range(120)]
QUIET = {"report": False}


@pytest.fixture(scope="module")
def months(tmp_path_factory):
    """A sample of a list, a copy of it in an archive, and a month that was only planned."""

    def fill(root):
        world = World()
        for number, name in enumerate(NAMES):
            world.add(name, f"127.5.{number % 4}.1", Site(Page(number, f"Firm {name[4:-5]}"), server="Caddy"))
        with Lab(world) as lab:
            listed = write_list(root, NAMES)
            options = FAST | lab.options | QUIET | {"sample": 0.4, "max_per_address": 8}
            webcensus.run(listed, root / "months/2026-01", date="2026-01-01", **options)
            webcensus.run(listed, root / "months/2026-02", dry_run=True, **options)
        shutil.copytree(root / "months/2026-01", root / "months/archive/2025-12")

    return made_once(tmp_path_factory, "months-to-forget", fill) / "months"


def test_every_month_forgets_and_they_compare_under_new_rules(months, tmp_path):
    root = shutil.copytree(months, tmp_path / "months")
    old, new = root / "archive/2025-12", root / "2026-01"
    survey = webcensus.open_survey(new)
    before = survey.summary()
    gone = survey.query("SELECT host FROM hosts WHERE site ORDER BY host LIMIT 5")["host"].to_pylist()
    pattern = "|".join(gone)

    assert cli("forget", root, *gone).returncode == 0
    assert holders_of(root, pattern) == set()
    manifests = [json.loads(path.read_text()) for path in root.rglob("survey.json")]
    assert [sorted(manifest["last_readings"]) for manifest in manifests] == [
        sorted(manifests[0]["last_readings"])
    ] * 3
    assert cli("forget", root, *gone).returncode == 0, "a command that was killed can be repeated"
    assert webcensus.analyse(new, **QUIET).summary() == before

    (tmp_path / "wording.tsv").write_text(
        "category\tstrength\tlanguage\tphrase\nparked\tsure\tnl\tslaapt nog\n"
    )
    for month in (old, new):
        webcensus.analyse(month, rules=tmp_path, **QUIET)
    assert webcensus.compare(old, new)["not_compared"] == []
    in_doubt = (
        "SELECT DISTINCT outcome, could_not_tell, category, product FROM hosts WHERE host ^@ 'forgotten-'"
    )
    assert webcensus.open_survey(new).query(in_doubt).to_pylist() == [
        {"outcome": "not_read_again", "could_not_tell": True, "category": None, "product": "Caddy"}
    ]
