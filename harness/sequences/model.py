"""What a folder should hold after some commands: the **recipe** of a clean survey that has the same figures.

A dry run, a retry, a repeated command, a report, `prune` and `forget` are in no recipe, since they change no figure.
Budgets and rules that came in steps are given at once. The order stays only where it has a meaning: a sample for
the deep web or an audit is one of what was known when it was drawn.

A forgotten person may not be visited again. So she opts out of the recipe's later commands, and their audits skip
her. If she was forgotten in the middle of a command, no recipe can say how far that had come with her. Nor has a
clean survey a site that new rules leave in doubt, as they do hers, whose page is gone. In these cases the model is
no longer **exact**, and holds only for the rows of the names that do not depend on her.
"""

from dataclasses import dataclass, replace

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
    TakeBack,
)
from harness.sequences.world import Person

FEW_FAMILIES, ALL_FAMILIES = 12, 100
Recipe = tuple[Command, ...]


@dataclass(frozen=True)
class Model:
    history: Recipe = ()
    """The commands that the figures may rest on. There are none until the run is finished."""
    budget: Budget = Budget()  # noqa: RUF009 - it is a tuple
    warc: bool = False
    has_names: bool = False
    is_half_done: bool = False
    has_rules: bool = False
    is_pruned: bool = False
    is_signed: bool = False
    is_exact: bool = True
    forgotten: tuple[Person, ...] = ()
    sheets_out: frozenset[str] = frozenset()

    @property
    def has_deep(self) -> bool:
        return any(isinstance(command, Deep) for command in self.history)

    @property
    def recipe(self) -> Recipe:
        recipe: list[Command] = []
        for place, command in enumerate(self.history):
            if isinstance(command, HandOut) and not _leaves_labels(command, self.history[place + 1 :]):
                continue
            if recipe and (merged := _merged(recipe, command)):
                recipe[-1] = merged
            else:
                recipe.append(command)
        return tuple(recipe)

    def allows(self, command: Command) -> bool:
        """Whether the command must work, unless a fault stops it."""
        match command:
            case Run():
                return True
            case Forget() | Prune():
                return self.has_names
            case HandOut(of="deep"):
                return self.has_deep
        return bool(self.history)

    def after(self, command: Command) -> "Model":
        match command:
            case Run():
                return self._after_run(command)
            case Deep(families):
                is_repeat = any(
                    isinstance(last, Deep) and last.families == families for last in self.recipe[-1:]
                )
                if is_repeat:
                    return self
                # A sample goes by the stored pages, which `prune` and `forget` take away.
                is_sample = families < ALL_FAMILIES
                model = self._with(Prune()) if self.is_pruned and is_sample else self
                is_exact = self.is_exact and not (is_sample and self.forgotten)
                return replace(model._with(Deep(families, without=self.forgotten)), is_exact=is_exact)
            case Analyse(rules=True) if not self.has_rules:
                model = self._with(Prune()) if self.is_pruned else self
                is_exact = self.is_exact and not self.forgotten
                return replace(model._with(Analyse(rules=True)), has_rules=True, is_exact=is_exact)
            case HandOut(of):
                model = self._opting_out()._with(HandOut(of, without=self.forgotten))
                return replace(model, sheets_out=self.sheets_out | {of})
            case TakeBack(of):
                model = self._opting_out()._with(TakeBack(of, without=self.forgotten))
                return replace(model, sheets_out=self.sheets_out - {of})
            case Forget(person):
                forgotten = tuple(sorted({*self.forgotten, person}))
                return replace(self, forgotten=forgotten, is_exact=self.is_exact and not self.is_half_done)
            case Prune():
                return replace(self, is_pruned=True)
            case Report():
                return replace(self, is_signed=True)
        return self

    def _after_run(self, run: Run) -> "Model":
        is_dry = run.flag == "--dry-run"
        if self.history and (is_dry or run.budget == self.budget):
            return self
        model = replace(self, budget=run.budget, has_names=True, has_rules=self.has_rules or run.rules)
        if is_dry:
            return model
        if self.forgotten and not self.history:  # she was resolved before she was forgotten
            model = model._with(Run(run.budget, "--dry-run"))
        model = model._with(Run(run.budget, rules=model.has_rules, without=self.forgotten))
        return replace(model, is_half_done=False, warc=run.warc)

    def _opting_out(self) -> "Model":
        """An audit has no --exclude, and goes by the opt-outs that the folder has."""
        if self.forgotten == (self.history[-1].without if self.history else ()):
            return self
        return self._with(Run(self.budget, rules=self.has_rules, without=self.forgotten))

    def _with(self, command: Command) -> "Model":
        return replace(self, history=(*self.history, command))


def _leaves_labels(sheet: HandOut, later: Recipe) -> bool:
    """A site that has opted out is skipped as the sheet is handed out."""
    of_audit = (
        command for command in later if isinstance(command, HandOut | TakeBack) and command.of == sheet.of
    )
    return bool(sheet.without) or isinstance(next(of_audit, None), TakeBack)


def _merged(recipe: list[Command], second: Command) -> Command | None:
    """The one command that does what the recipe's last and `second` do. Only a first run reads all with its rules."""
    first = recipe[-1]
    if isinstance(first, Run) and isinstance(second, Analyse):
        return replace(first, rules=True) if len(recipe) == 1 else None
    if isinstance(first, Run | Deep) and type(first) is type(second) and first.without == second.without:
        return second
    return None
