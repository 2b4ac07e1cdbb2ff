"""The state machine, and one seed's sequence of it.

Each step is a command and the fault that comes with it. Most sequences begin on a copy of a folder that has
some commands behind it already, which makes a few steps reach far. A replay has the same steps, though the workers'
timing may move a point a little.
"""

import contextlib
import shutil
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)

from harness.sequences.checks import Broken
from harness.sequences.commands import (
    Analyse,
    Budget,
    Command,
    Deep,
    Forget,
    HandOut,
    Prune,
    Report,
    Run,
    Setting,
    TakeBack,
)
from harness.sequences.faults import Fault, FullDisk, HeldCursor, HeldFolder, Kill, MissingFile
from harness.sequences.figures import summaries_kept
from harness.sequences.model import ALL_FAMILIES, FEW_FAMILIES, Model, Recipe
from harness.sequences.references import References
from harness.sequences.subject import Given, Subject
from harness.sequences.world import IRIS, NOVA, SmallWeb
from harness.shortcuts import filled_once
from webcensus.lab import Lab
from webcensus.store import memory

STEPS = 5
_RUN = Run(Budget())
_SHEETS_OUT = (_RUN, Deep(ALL_FAMILIES), HandOut("deep"), HandOut("category"))
STARTS: dict[str, Recipe] = {
    "no folder": (),
    "a dry run": (Run(Budget(), "--dry-run"),),
    "a killed run": (),
    "a finished run": (_RUN,),
    "a signed report": (_RUN, Report()),
    "a sample": (Run(Budget(is_sampled=True), reports=True),),
    "a WARC": (replace(_RUN, warc=True),),
    "rules": (replace(_RUN, rules=True, reports=True),),
    "a small deep survey": (_RUN, Deep(FEW_FAMILIES)),
    "sheets out": _SHEETS_OUT,
    "both audits": (*_SHEETS_OUT, TakeBack("deep"), TakeBack("category"), Report()),
}
# About as many points as a command has when it has work to do.
_POINTS = {Run: 45, Deep: 45, Analyse: 37, HandOut: 5, TakeBack: 24, Forget: 35, Prune: 6, Report: 15}
_POINTS_OF_A_FIRST_RUN, _POINTS_OF_A_REPEAT = 82, 5
_WISHES = (
    Run(Budget()),
    Run(Budget(), "--retry"),
    Run(Budget(), "--dry-run"),
    Run(Budget(), "--dry-run", is_higher=True),
    *[Run(Budget(), is_higher=True)] * 2,
    Deep(FEW_FAMILIES),
    Deep(ALL_FAMILIES),
    *[HandOut("category")] * 3,
    *[HandOut("deep")] * 2,
    *[Forget(NOVA)] * 3,
    Forget(IRIS),
    Analyse(),
    Analyse(rules=True),
    Prune(),
    Report(),
)
_FAULTS = (*[Fault] * 5, Kill, Kill, FullDisk, MissingFile, MissingFile, HeldFolder, HeldCursor)
_MEANWHILE = (None, None, None, Analyse(), Forget(NOVA), Forget(NOVA), Prune(), Report())


@dataclass
class Sequence:
    seed: int
    start: str = ""
    given: list[Given] = field(default_factory=list)
    check: str = ""
    """The one that failed."""
    failure: str = ""

    def __str__(self) -> str:
        steps = [f"  {number}. {given}" for number, given in enumerate(self.given, 1)]
        return "\n".join([f"seed {self.seed}, from {self.start}:", *steps, f"  {self.failure or 'held'}"])


class Bench(NamedTuple):
    """One process's lab and clean surveys."""

    lab: Lab
    setting: Setting
    references: References
    folder: Path

    def subject(self, start: str, survey: Path) -> Subject:
        survey.parent.mkdir(parents=True)
        model = reduce(Model.after, STARTS[start], Model())
        if start == "a killed run":
            shutil.copytree(filled_once(self.folder / "killed", self._kill_run) / "survey", survey)
            model = Model(has_names=True, is_half_done=True)
        elif STARTS[start]:
            shutil.copytree(self.references.folder(STARTS[start]), survey)
        return Subject(self.setting, self.references, self.lab.log, survey, model)

    def _kill_run(self, folder: Path) -> None:
        survey = folder / "survey"
        blow = Kill(1, after="visits/000001.parquet").give(_RUN.words(self.setting, survey), survey)
        assert blow.struck


@contextlib.contextmanager
def open_bench(own: Path, shared: Path) -> Iterator[Bench]:
    """`own` is a folder for this process, and `shared` one for all."""
    web = SmallWeb()
    web.write_inputs(own)
    # With the least memory, DuckDB keeps to one thread.
    with Lab(web.world) as lab, memory.budget(memory.LEAST_BUDGET), summaries_kept():
        setting = Setting(web, own, lab.arguments)
        yield Bench(lab, setting, References(setting, own, shared), own)


class SurveyMachine(RuleBasedStateMachine):
    """It notes its first failure and then does nothing, or Hypothesis would play the sequence a second time.

    One rule gives all commands. Of several, Hypothesis would often use just one or two in a sequence.
    """

    def __init__(self, bench: Bench, survey: Path, sequence: Sequence) -> None:
        super().__init__()
        self._bench, self._survey, self._sequence = bench, survey, sequence
        self._subject: Subject | None = None

    # Hypothesis begins with its simplest example, whatever the seed. That one has no start, and does nothing.
    @initialize(start=st.sampled_from([None, *STARTS]))
    def begin(self, start: str | None) -> None:
        if start:
            self._subject = self._bench.subject(start, self._survey)
            self._sequence.start, self._sequence.given = start, self._subject.given

    @rule(
        wish=st.sampled_from(_WISHES),
        reports=st.sampled_from([False] * 5 + [True]),
        fault=st.sampled_from(_FAULTS),
        percent=st.sampled_from(range(100)),
        spare=st.sampled_from([0, 0, 4, 16, 64]),
        meanwhile=st.sampled_from(_MEANWHILE),
    )
    def give(
        self,
        wish: Command,
        reports: bool,
        fault: type[Fault],
        percent: int,
        spare: int,
        meanwhile: Command | None,
    ) -> None:
        """`percent` is how far into the command the fault strikes, or into the folder's files."""
        if not self._subject or self._sequence.failure:
            return
        command = replace(_fitted(wish, self._subject), reports=reports)
        if isinstance(command, Analyse) and command.rules and meanwhile == Prune():
            meanwhile = None  # the pages would be gone for an unknown part of it
        point = 1 + _points(command, self._subject.model) * percent // 100
        arguments = {Kill: [point], FullDisk: [point, spare], MissingFile: [percent]}.get(fault, [])
        try:
            self._subject.step(command, fault(*arguments), meanwhile)
        except Broken as broken:
            self._sequence.check, self._sequence.failure = broken.check, str(broken)
        except Exception:
            self._sequence.check, self._sequence.failure = "exception", traceback.format_exc()


def _fitted(wish: Command, subject: Subject) -> Command:
    """The command as one who knows this survey would give it."""
    model = subject.model
    was_refused = any(given.result == "refused" for given in subject.given[-1:])
    if not model.history and was_refused and not isinstance(wish, Run):
        wish = Run(model.budget)  # or most steps on an unfinished survey would be refusals
    match wish:
        case Run():
            budget = model.budget.raised(may_widen=not model.has_deep) if wish.is_higher else model.budget
            return replace(wish, budget=budget, warc=model.warc, is_higher=budget != model.budget)
        case HandOut(of) if of in model.sheets_out:
            return TakeBack(of)
        case Analyse() if not subject.has_known_pages:
            return Analyse()
    return wish


def _points(command: Command, model: Model) -> int:
    if isinstance(command, Run) and not model.has_names and command.flag != "--dry-run":
        return _POINTS_OF_A_FIRST_RUN
    if isinstance(command, Forget) and model.has_deep:  # it has twice the tables to rewrite
        return 2 * _POINTS[Forget]
    is_repeat = isinstance(command, Run) and command.flag != "--retry" and model.after(command) == model
    return _POINTS_OF_A_REPEAT if is_repeat else _POINTS[type(command)]


def play(bench: Bench, seed: int, folder: Path, steps: int = STEPS) -> Sequence:
    """`folder` gets the survey."""
    sequence = Sequence(seed)
    machine: Any = hypothesis.seed(seed)(lambda: SurveyMachine(bench, folder / "disk/survey", sequence))
    settings = hypothesis.settings(
        max_examples=2,
        stateful_step_count=steps + 1,  # with the start
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    run_state_machine_as_test(machine, settings=settings)
    assert sequence.given, f"Hypothesis drew no sequence for the seed {seed}"
    return sequence
