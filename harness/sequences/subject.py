"""The survey under test beside its model: it takes a command under a fault, and is then checked."""

from dataclasses import dataclass, replace
from pathlib import Path

from harness.sequences import checks
from harness.sequences.checks import Broken
from harness.sequences.commands import Analyse, Command, Deep, Forget, HandOut, Prune, Run, Setting, TakeBack
from harness.sequences.contents import Files, files_in, sites_with_pages
from harness.sequences.faults import Fault, FullDisk, MissingFile
from harness.sequences.figures import Figures, differences, differences_in_rows, read_figures
from harness.sequences.model import Model
from harness.sequences.processes import KILLED, Ending
from harness.sequences.references import References
from harness.sequences.world import DORMANT
from webcensus.errors import InputError
from webcensus.lab import Log

_UNFINISHED = ("not finished", "has no names yet")
_EXPORTED = ("hosts.parquet", "category_labels.parquet")  # an export is made anew when one of them changes


@dataclass
class Given:
    """One command, as it went."""

    command: Command
    fault: str
    struck: str
    ending: Ending
    is_exact: bool = True

    @property
    def result(self) -> str:
        if self.ending == KILLED:
            return "killed"
        if self.ending.status and self.fault == FullDisk.name and self.struck:
            return "stopped"
        return "refused" if self.ending.status else "done"

    def __str__(self) -> str:
        fault = f", with {self.fault} ({self.struck})" if self.struck else ""
        return f"{self.command}{fault}: {self.result}"


class Subject:
    def __init__(
        self, setting: Setting, references: References, log: Log, survey: Path, model: Model
    ) -> None:
        self._setting, self._references, self._log, self._survey = setting, references, log, survey
        self.model = model
        self.given: list[Given] = []
        self._checked: Files = {}
        self._exported: list[bytes | None] = []
        self._pages = sites_with_pages(files_in(survey), setting.web.marks)
        self._has_all_pages = True

    @property
    def has_known_pages(self) -> bool:
        """Whether the model knows which pages new rules would reach. A full disk may have cost some."""
        return (
            self._pages.issuperset(DORMANT) if not self.model.is_pruned else self._pages.isdisjoint(DORMANT)
        )

    def step(self, command: Command, fault: Fault, meanwhile: Command | None = None) -> None:
        """A command that the fault stops is given again. `meanwhile` comes before that."""
        command.prepare(self._setting, self._survey)
        if self._give(command, fault):
            return
        if meanwhile:
            self._give_meanwhile(meanwhile, command)
            if isinstance(command, HandOut):  # a sheet that has become another is rightly not overwritten
                command.prepare(self._setting, self._survey)
        self._give(command, Fault())

    def _give(self, command: Command, fault: Fault) -> bool:
        """Whether it came to its end."""
        before = files_in(self._survey)
        given = self._send(command, fault)
        if given.struck and isinstance(fault, FullDisk) and isinstance(command, Run):
            self._has_all_pages = False  # a run puts its tables before its pages
        if given.result in ("killed", "stopped"):
            self._check_stop(given)
            return False
        if given.result == "refused":
            self._check_refusal(given, before, may_refuse=fault.excuses and bool(given.struck))
            return True
        if self.model.history and isinstance(command, Run) and command.flag == "--dry-run":
            checks.check_unchanged(before, files_in(self._survey), "it was a dry run")
        self.model = self.model.after(command)
        if self.model.forgotten and isinstance(fault, MissingFile) and self._has_asked_again(command):
            self.model = replace(self.model, is_exact=False)
        self._check_whole(given)
        return True

    def _has_asked_again(self, command: Command) -> bool:
        """A table that is made again from the network cannot have her row as it was."""
        return isinstance(command, Run | Deep) and bool(self._log.requests or self._log.queries)

    def _give_meanwhile(self, command: Command, stopped: Command) -> None:
        before = files_in(self._survey)
        given = self._send(command, Fault())
        if given.result == "refused":
            # Pages that a killed `prune` has deleted look like pages that were moved away, with a name in them.
            must_work = Prune if isinstance(stopped, Prune) else Forget | Prune
            self._check_refusal(given, before, may_refuse=not isinstance(command, must_work))
            return
        reads_sites = isinstance(stopped, Run | Deep | Analyse | TakeBack)
        changes_figures = reads_sites and self.model.after(stopped) != self.model
        self.model = self.model.after(command)
        if isinstance(command, Forget) and changes_figures:
            self.model = replace(self.model, is_exact=False)
        self._check_half_done(stopped, command)

    def _send(self, command: Command, fault: Fault) -> Given:
        self._log.requests.clear()
        self._log.queries.clear()
        ending, struck = fault.give(command.words(self._setting, self._survey), self._survey)
        self.given.append(Given(command, fault.name, struck, ending))
        checks.check_requests(self._log, self.model.forgotten)
        return self.given[-1]

    def _check_refusal(self, given: Given, before: Files, *, may_refuse: bool) -> None:
        checks.check_message(given.ending)
        if self.model.allows(given.command) and not may_refuse:
            raise Broken("refusal", [f"it had no cause for {given.ending}"])
        checks.check_unchanged(before, files_in(self._survey), f"it refused, with {given.ending}")

    def _check_stop(self, given: Given) -> None:
        if given.result == "stopped":
            checks.check_message(given.ending)
            if isinstance(given.command, Prune) and self._pages and "simulated" not in given.struck:
                raise Broken("refusal", [f"prune must make room, and ended with {given.ending}"])
        self._check_half_done(given.command, given.command)

    def _check_half_done(self, stopped: Command, last: Command) -> None:
        """The folder gives the old figures or the new, or says that it is unfinished."""
        old, new = self.model, self.model.after(stopped)
        found = self._figures()  # first, as a reader may finish what was decided
        self._check_files(files_in(self._survey), new, last, is_finished=False)
        if found is None or not (notes := self._differences(found, old if old.history else new)):
            return
        # While `deep` is under way, the summary has no deep web.
        is_drawing = isinstance(stopped, Deep) and found.numbers.get("/deep", "") is None
        if is_drawing and all(note.startswith("/deep") for note in notes):
            return
        forgetting = replace(old, forgotten=new.forgotten)
        if (to_new := self._differences(found, new)) and self._differences(found, forgetting):
            raise Broken("figures, half way", min(notes, to_new, key=len))

    def _check_whole(self, given: Given) -> None:
        files, model = files_in(self._survey), self.model
        given.is_exact = model.is_exact
        if isinstance(given.command, Forget) or files != self._checked:
            found = self._figures()
            if (found is None) == bool(model.history):
                raise Broken(
                    "figures", ["it is unfinished" if model.history else "it says that it is finished"]
                )
            if found:
                checks.require_none("figures", self._differences(found, model))
            self._check_files(files, model, given.command, is_finished=bool(found))
            self._checked = files
        if model.history and self._has_all_pages and not model.is_pruned:
            due = self._references.of(model.recipe).pages
            needing_her = {host for person in model.forgotten for host in person.dependants}
            checks.check_pages(self._pages, due if model.is_exact else due - needing_her, model.forgotten)
        if model.is_signed:
            checks.check_signed(files)

    def _check_files(self, files: Files, coming: Model, last: Command, *, is_finished: bool) -> None:
        """`coming` is the model once the command under way is done."""
        web = self._setting.web
        checks.check_erased(files, self.model.forgotten)
        published = {"report.html": files.get("report.html", b"")}
        sources = [files.get(name) for name in _EXPORTED]
        if is_finished and sources != self._exported:
            published["the export"], self._exported = checks.exported(self._survey), sources
        checks.check_published(published, web.holders)
        had, self._pages = self._pages, sites_with_pages(files, web.marks)
        if not isinstance(last, Prune):
            checks.check_pages(self._pages, had, coming.forgotten)

    def _figures(self) -> Figures | None:
        """None if the folder says that it is unfinished."""
        if not (self.model.has_names or (self._survey / "survey.json").exists()):
            return None
        try:
            found = read_figures(self._survey)
        except InputError as error:
            if any(words in str(error) for words in _UNFINISHED):
                return None
            raise Broken("figures", [f"summary refused: {error}"]) from None
        return found if found.numbers["/complete"] else None

    def _differences(self, found: Figures, model: Model) -> list[str]:
        if not model.history:
            return ["it says that it is finished"]
        clean = self._references.of(model.recipe).figures
        notes = differences_in_rows(found, clean, model.forgotten)
        return notes + differences(found, clean, model.forgotten) if model.is_exact else notes
