"""The table of stages: what each reads and writes. From it follow what is stale, and which files must exist."""

from collections.abc import Sequence
from typing import NamedTuple

from webcensus.store import tables as table
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.tables import Table

HOSTS_FILE = Table(table.HOSTS, table.schema())  # its columns depend on the survey


class StagePlan(NamedTuple):
    label: str
    """What progress calls it."""
    reads: Sequence[Table]
    writes: Sequence[Table]
    milestone: Stage
    """The stage that the manifest records as done once this one is."""
    may_write: Sequence[Table] = ()
    command: str | None = None
    """The command that does it, if that is not the one that began the survey."""

    @property
    def outputs(self) -> list[Table]:
        return [*self.writes, *self.may_write]

    @property
    def addition(self) -> str | None:
        """Its command, if that adds a sample of its own to a finished survey."""
        return self.command if self.command in ("deep", "render") else None


def _of_deep(label: str, reads: Sequence[Table], writes: Sequence[Table]) -> StagePlan:
    return StagePlan(label, reads, writes, Stage.DEEP_SITES, command="deep")


# Each comes after those that it reads from.
STAGES = {
    Stage.INDEX: StagePlan("Indexing", [], [table.CAPTURES], Stage.NAMES),
    Stage.NAMES: StagePlan(
        "Reading",
        [table.CAPTURES],
        [table.NAMES, table.INVALID],
        Stage.NAMES,
        may_write=[table.ZONE_RECORDS, table.MUST_VISIT, table.ALSO_LISTED],
    ),
    Stage.RESOLVE: StagePlan("Resolving", [table.NAMES], [table.ANSWERS], Stage.RESOLVE),
    Stage.SAMPLE: StagePlan("Sampling", [table.ANSWERS, table.MUST_VISIT], [table.SAMPLE], Stage.SAMPLE),
    Stage.LOCATE: StagePlan("Locating", [table.ANSWERS], [table.NETWORKS], Stage.DERIVE),
    Stage.VISIT: StagePlan("Visiting", [table.SAMPLE], [table.VISITS], Stage.VISIT, [table.CONTROLS]),
    Stage.REPLAY: StagePlan("Reading pages", [table.CAPTURES], [table.VISITS], Stage.VISIT),
    Stage.RECORDS: StagePlan(
        "Asking for records",
        [table.NAMES, table.ZONE_RECORDS, table.VISITS],
        [table.DOMAIN_ANSWERS],
        Stage.DERIVE,
    ),
    Stage.REREAD: StagePlan("Reading pages", [table.VISITS], [], Stage.DERIVE, [table.READINGS], "analyse"),
    Stage.DERIVE: StagePlan(
        "Counting",
        [table.SAMPLE, table.NETWORKS, table.VISITS, table.DOMAIN_ANSWERS, table.READINGS],
        [HOSTS_FILE],
        Stage.DERIVE,
    ),
    Stage.RENDER: StagePlan(
        "Rendering", [HOSTS_FILE], [table.RENDER_SAMPLE, table.RENDERS], Stage.RENDER, command="render"
    ),
    Stage.DEEP_SAMPLE: _of_deep("Sampling", [HOSTS_FILE], [table.DEEP_UNITS, table.DEEP_NAMES]),
    Stage.FRONT_PAGES: _of_deep("Front pages", [table.DEEP_NAMES], [table.DEEP_VISITS]),
    Stage.CRAWL: _of_deep("Crawling", [table.DEEP_VISITS], [table.CRAWLS]),
    Stage.ARCHIVED_FORMS: _of_deep("Reading forms", [table.DEEP_NAMES, table.CAPTURES], [table.CRAWLS]),
    Stage.FOUND_HOSTS: _of_deep("Resolving", [table.DEEP_VISITS, table.CRAWLS], [table.FOUND_ANSWERS]),
    Stage.SIZE: _of_deep("Sizing", [table.CRAWLS], [table.SIZES]),
    Stage.DEEP_SITES: _of_deep(
        "Counting", [table.DEEP_VISITS, table.CRAWLS, table.SIZES], [table.DEEP_SITES]
    ),
}


# No stage can make these again.
_LABELS = (table.AUDIT, table.AUDIT_CHANCES, table.CATEGORY_LABELS, table.QUESTION_LABELS)
_OUTPUTS = {output.name: output for plan in STAGES.values() for output in plan.outputs}
TABLES = (*_OUTPUTS.values(), *_LABELS)


def stage_of(output: Table) -> Stage | None:
    """The one that makes a lost table again. None can for a person's choices, or for the checks of a past moment."""
    if output in (table.MUST_VISIT, table.CONTROLS):
        return None
    return next((stage for stage, plan in STAGES.items() if output in plan.outputs), None)


def label(stage: Stage) -> str:
    return STAGES[stage].label


def made_stale_by(first: Stage) -> list[Stage]:
    """A stage, and those whose results rest on its own.

    An addition is not among those of a run's stage: a sample that was drawn stays a sample of what was known.
    """
    stale = [first]
    changed = {output.name for output in STAGES[first].outputs}
    for stage, plan in STAGES.items():
        is_same_survey = plan.addition == STAGES[first].addition
        if is_same_survey and any(source.name in changed for source in plan.reads):
            stale.append(stage)
            changed.update(output.name for output in plan.outputs)
    return stale


def mark_pending(manifest: Manifest, first: Stage) -> None:
    """A stage, and all that rests on it, is still to do."""
    for stage in made_stale_by(first):
        milestone = STAGES[stage].milestone
        if STAGES[stage].addition:
            manifest.addition(milestone)["finished"] = None
        else:
            manifest.stages[milestone] = "pending"
        if milestone is Stage.VISIT:
            manifest.finished = None
