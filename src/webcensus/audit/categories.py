"""The audit of categories: the pages that a person is asked about, and keeping the answers."""

from collections.abc import Container, Mapping
from pathlib import Path

import pyarrow as pa

from webcensus.audit.keeping import claimed
from webcensus.audit.sheet import SKIP, RowFault, read_sheet
from webcensus.estimate.audit.categories import sample_so_far
from webcensus.estimate.audit.plan import Plan, Question, read_plan
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import COLUMNS, TEMPLATES
from webcensus.store.folder import AUDIT_RULES, Folder
from webcensus.store.hosts import CategoryLabel, Labelled
from webcensus.store.tables import CATEGORY_LABELS

CATEGORY = "category"
MEANINGS = {
    Category.CONTENT: "a real site, however small",
    Category.PARKED: "parked, reserved, expired or for sale",
    Category.DEFAULT: "a server's or hoster's first page, or a blog with only its sample post",
    Category.CONSTRUCTION: "coming soon, or maintenance",
    Category.SUSPENDED: "a suspended account",
    Category.LISTING: "a directory index",
    Category.BLANK: "nothing at all",
    Category.ERROR: "an error message",
    Category.BLOCKED: "a bot wall, a firewall's notice or a country block",
    Category.REDIRECT: "it only forwards",
}
_LONGEST_NOTE = 80


def plan_of(folder: Folder, *, templates: int | None = None, labels: int | None = None) -> Plan:
    with folder.connect() as db:
        return read_plan(db, folder, templates=templates, labels=labels)


def stored_labels(folder: Folder) -> dict[str, Category | None]:
    """By template or host. None is a skip."""
    return {it.key: it.category for it in folder.hosts().labels}


def questions(plan: Plan, answers: Mapping[str, Category | None]) -> list[Question]:
    """The templates and then the sample, in the order in which they are to be labelled."""
    return [*plan.templates, *plan.names[: max(plan.wanted, sample_so_far(plan, answers).done)]]


def word_for(question: Question, answers: Mapping[str, Category | None]) -> str | None:
    return str(answers[question.key] or SKIP) if question.key in answers else None


def read_labels(path: Path, known: Container[str]) -> dict[str, Category | None]:
    return read_sheet(path, [CATEGORY], known, lambda _, word: category_named(word))


def category_named(word: str) -> Category | None:
    """None for a skip."""
    plain = word.casefold()
    if plain not in (*Category, SKIP):
        raise RowFault(
            f"the label {word!r} is unclear: write {', '.join(MEANINGS)}, or {SKIP} if you cannot tell"
        )
    return None if plain == SKIP else Category(plain)


def save_labels(folder: Folder, labels: Mapping[Question, Category | None]) -> dict[Question, str]:
    """Store labels in place of earlier ones, all or none. It gives the earlier labels that said otherwise."""
    with claimed(folder) as ours:
        earlier = {it.key: it for it in ours.hosts().labels}
        rows = earlier | {
            it.key: CategoryLabel(it.kind, it.key, label, it.title) for it, label in labels.items()
        }
        with ours.connect(writer=True) as db:
            db.register("labels", pa.Table.from_batches([CATEGORY_LABELS.batch(list(rows.values()))]))
            ours.write(db, CATEGORY_LABELS.name, "FROM labels ORDER BY kind, key")
        _write_rules(ours)
    return {
        it: str(earlier[it.key].category or SKIP)
        for it, label in labels.items()
        if it.key in earlier and earlier[it.key].category != label
    }


def aim_at(folder: Folder, *, templates: int | None, labels: int | None) -> None:
    """Set the numbers at which the audit is complete."""
    wanted = {name: it for name, it in (("templates", templates), ("labels", labels)) if it is not None}
    if wanted:
        with claimed(folder) as ours:
            ours.manifest.category_audit |= wanted
            ours.save()


def _write_rules(folder: Folder) -> None:
    path = folder.path / AUDIT_RULES / TEMPLATES.path.name
    labels = [it for it in folder.hosts().labels if it.kind is Labelled.TEMPLATE and it.category]
    if labels or path.exists():
        rows = [COLUMNS, *((it.key, str(it.category), _note(it.note)) for it in labels)]
        path.parent.mkdir(exist_ok=True)
        with folder.writing(path) as draft:
            draft.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")


def _note(title: str | None) -> str:
    """A stranger's title, with nothing left that a spreadsheet or a reader of rules would act on."""
    return " ".join("".join(it if it.isalnum() or it == "." else " " for it in title or "").split())[
        :_LONGEST_NOTE
    ]
