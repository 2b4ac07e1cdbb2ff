"""The commands of a sequence, and the words with which a user would give each."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.sequences.world import Person, SmallWeb

PUBLISHER = "The Lab Registry"
_LEVELS = ("--max-per-address 5", "--max-per-address 12", "--max-per-address 12 --method census")
_PATIENT = "--per-ip-rate 2000 --timeout 20 --patience 0.2 --contact lab@example.test"
_SHEETS = {"deep": "audit.csv", "category": "audit-category.csv"}


class Setting(NamedTuple):
    """What all commands of one process share."""

    web: SmallWeb
    inputs: Path
    lab_arguments: list[str]


class Budget(NamedTuple):
    level: int = 0
    is_sampled: bool = False

    def raised(self, *, may_widen: bool) -> "Budget":
        if self.is_sampled and may_widen:
            return Budget(self.level)
        return self._replace(level=min(self.level + 1, len(_LEVELS) - 1))

    def __str__(self) -> str:
        return f"{_LEVELS[self.level]} --sample {'65%' if self.is_sampled else '100%'}"


@dataclass(frozen=True, kw_only=True)
class Command:
    without: tuple[Person, ...] = ()
    """For a clean survey: those who opt out of it, as they were forgotten in the other."""
    reports: bool = False
    """Whether it writes the folder's report, where it has the choice. That takes a third of its time."""

    @property
    def name(self) -> str:
        return str(self).split()[0]

    def prepare(self, setting: Setting, survey: Path) -> None:
        """What the user does first."""

    def words(self, setting: Setting, survey: Path) -> list[object]:
        raise NotImplementedError

    def _working(self) -> list[object]:
        return ["--workers", 1] if self.reports else ["--workers", 1, "--no-report"]

    def _visiting(self, setting: Setting) -> list[object]:
        opt_outs = [f"--exclude={setting.inputs / person.domain}.txt" for person in self.without]
        return [*setting.lab_arguments, *_PATIENT.split(), *opt_outs, *self._working()]


@dataclass(frozen=True)
class Run(Command):
    budget: Budget
    flag: str = ""
    """--dry-run or --retry."""
    rules: bool = False
    warc: bool = False
    is_higher: bool = False

    @property
    def name(self) -> str:
        return f"run {self.flag}".strip() if self.flag or not self.is_higher else "a higher budget"

    def words(self, setting: Setting, survey: Path) -> list[object]:
        inputs = setting.inputs
        words = ["run", inputs / "names.csv", "--out", survey, "--ip-db", inputs / "networks.tsv"]
        words += f"--keep holder --ask dns {self.budget} {self.flag}".split()
        if self.rules:
            words += ["--rules", inputs / "rules"]
        if self.warc:
            words.append("--warc")
        return [*words, *self._visiting(setting)]

    def __str__(self) -> str:
        return f"run {self.budget} {self.flag}".strip()


@dataclass(frozen=True)
class Deep(Command):
    families: int

    def words(self, setting: Setting, survey: Path) -> list[object]:
        return ["deep", survey, "--budget", self.families, *self._visiting(setting)]

    def __str__(self) -> str:
        return f"deep --budget {self.families}"


@dataclass(frozen=True)
class Analyse(Command):
    rules: bool = False

    def words(self, setting: Setting, survey: Path) -> list[object]:
        rules = ["--rules", setting.inputs / "rules"] if self.rules else []
        return ["analyse", survey, *rules, *self._working()]

    def __str__(self) -> str:
        return "analyse --rules" if self.rules else "analyse"


@dataclass(frozen=True)
class HandOut(Command):
    of: str

    def prepare(self, setting: Setting, survey: Path) -> None:
        (survey / _SHEETS[self.of]).unlink(missing_ok=True)

    def words(self, setting: Setting, survey: Path) -> list[object]:
        return ["audit", survey, "--of", self.of]

    def __str__(self) -> str:
        return f"audit --of {self.of}"


@dataclass(frozen=True)
class TakeBack(Command):
    of: str

    def prepare(self, setting: Setting, survey: Path) -> None:
        sheet = survey / _SHEETS[self.of]
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            is_gone = any(person.owns(row["host"]) for person in self.without)
            row[self.of] = "" if is_gone else setting.web.label(self.of, row["host"])
        with sheet.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def words(self, setting: Setting, survey: Path) -> list[object]:
        return ["audit", survey, survey / _SHEETS[self.of], "--of", self.of]

    def __str__(self) -> str:
        return f"audit SHEET --of {self.of}"


@dataclass(frozen=True)
class Forget(Command):
    person: Person

    def words(self, setting: Setting, survey: Path) -> list[object]:
        return ["forget", survey, self.person.domain]

    def __str__(self) -> str:
        return f"forget {self.person.domain}"


@dataclass(frozen=True)
class Prune(Command):
    def words(self, setting: Setting, survey: Path) -> list[object]:
        return ["prune", survey, "--warc"]

    def __str__(self) -> str:
        return "prune"


@dataclass(frozen=True)
class Report(Command):
    def words(self, setting: Setting, survey: Path) -> list[object]:
        return ["report", survey, "--out", survey / "report.html", "--publisher", PUBLISHER]

    def __str__(self) -> str:
        return "report"
