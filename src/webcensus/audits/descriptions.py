"""The audits that there are: of the deep web, of the categories of pages, and of a question of one's own."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

from webcensus.audits.defining import folded
from webcensus.audits.sheet import SETTLES, SKIP, Label, RowFault
from webcensus.audits.workflow import AskedSite, Audit, FormPlace, TableRows
from webcensus.errors import InputError
from webcensus.estimators.audit.categories import (
    OF_CATEGORIES,
    AskedPage,
    CategoryPlan,
    answers_of,
    at_other_site,
    keep_category_chances,
    read_plan,
)
from webcensus.estimators.audit.questions import answers_to, keep_question_chances, read_question
from webcensus.estimators.audit.sample import AuditSample
from webcensus.estimators.deep.units import OF_DEEP_WEB, DeepSurvey, keep_deep_chances, read_units
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import COLUMNS, TEMPLATES
from webcensus.present.plain_text import csv_cell
from webcensus.progress import log
from webcensus.store.database import identifier, literals
from webcensus.store.folder import AUDIT_RULES, Folder
from webcensus.store.hosts import Labelled
from webcensus.store.manifest import Manifest
from webcensus.store.opt_outs import OptOuts
from webcensus.store.tables import AUDIT, CATEGORY_LABELS, QUESTION_LABELS

YES, NO = "yes", "no"
_WORDS = {True: YES, False: NO, None: SKIP}
# These include the words that spreadsheets in these languages write for TRUE and FALSE.
_SPELLINGS = {
    YES: "yes y true t 1 x ✓ ✔ да д истина так ja j wahr waar oui vrai sí si verdadero vero sim verdadeiro tak prawda",
    NO: "no n false f 0 нет н ложь ні nein falsch nee nej onwaar non faux falso não nao nie fałsz",
    SKIP: "skip",
}
_MEANT = {spelling: word for word, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# A spreadsheet may show 2 as 2.00. 2.000 is refused, because it could as well mean two thousand.
_WHOLE = re.compile(r"([0-9]{1,6})(?:[.,]00?)?")
# A spreadsheet's cell holds 32,767 characters.
_MOST_FORMS = 20
_LONGEST_TEXT = 600
_LONGEST_NOTE = 80

_PLACES = """(
    SELECT host, list([url, action] ORDER BY depth, url, action) AS places
    FROM (FROM forms QUALIFY row_number() OVER (PARTITION BY host, form ORDER BY depth, url) = 1) GROUP BY host
)"""
_DEEP_SITES = f"""
    WITH chosen AS (SELECT unnest($1::TEXT[]) AS unit, generate_subscripts($1::TEXT[], 1) AS place)
    SELECT host, url, title, coalesce(places, []), if(audit.host NOTNULL, audit, NULL)
    FROM chosen JOIN deep_sites USING (unit) LEFT JOIN {_PLACES} USING (host) LEFT JOIN audit USING (host)
    WHERE distinct_site ORDER BY place, host
"""
# The run may not have visited a deep-web site.
_QUESTIONED_SITES = f"""
    SELECT host, coalesce(hosts.final_url, crawled.url), coalesce(hosts.title, crawled.title), coalesce(places, [])
    FROM hosts LEFT JOIN deep_sites AS crawled USING (host) LEFT JOIN {_PLACES} USING (host)
    WHERE host IN (SELECT unnest(?::TEXT[]))
"""


class AuditOfDeepWeb(Audit):
    of = OF_DEEP_WEB
    sheet = "audit.csv"
    columns = ("deep", "databases")
    choices: Mapping[str, str] = {
        YES: "the site has a form that searches a database of records",
        NO: "it has none, or only searches its own pages or the web",
    }
    nothing_to_label = "no site to label in its deep-web sample: raise the --budget of deep"
    sites = "deep_sites"
    table = AUDIT
    key = "host"

    def __init__(self, folder: Folder, opt_outs: OptOuts | None = None) -> None:
        if not (folder.manifest.deep or {}).get("finished"):
            raise InputError(
                f"{folder.path} has no finished deep-web survey to audit: run `webcensus deep` on it first"
            )
        super().__init__(folder, opt_outs)

    def draw(self) -> list[AskedSite]:
        with self.folder.connect() as db:
            units = read_units(db, self.folder.manifest.deep or {})
            rows = db.execute(_DEEP_SITES, [[units.keys[unit] for unit in units.audit.asked]]).fetchall()
        return [
            AskedSite(
                host, url, title, row and self.label_in(row), forms=[FormPlace(*place) for place in places]
            )
            for host, url, title, places, row in rows
        ]

    def sample(self) -> AuditSample:
        return DeepSurvey(self.folder).units.audit

    def keep_chances(self, folder: Folder) -> None:
        keep_deep_chances(folder)

    def details(self) -> Iterator[dict[str, object]]:
        for site in self.asked:
            yield {"title": site.title, "forms": len(site.forms), "form_pages": _form_pages(site.forms)}

    def read_label(self, *cells: str) -> Label:
        written, count = cells
        whole = _WHOLE.fullmatch(written)
        word = _MEANT.get(whole[1] if whole else written.casefold())
        if word is None:
            raise RowFault(
                f"the label {written!r} is unclear: write {YES}, {NO}, or {SKIP} if you cannot tell, "
                "and save as CSV (UTF-8)"
            )
        if not count:
            return Label(word)
        if not (databases := _WHOLE.fullmatch(count)):
            raise RowFault(f"{count!r} is no number of databases: write a whole number, or leave it empty")
        if (word == YES) != (int(databases[1]) > 0):
            raise RowFault(f"deep is {written!r} but databases is {count!r}: mend one of them")
        return Label(word, int(databases[1]))

    def rows_of(self, labels: Mapping[str, Label], settles: Mapping[str, bool | None]) -> TableRows:
        return {
            host: {"host": host, "deep": None if word == SKIP else word == YES, "databases": number}
            for host, (word, number) in labels.items()
        }

    @staticmethod
    def label_in(row: Mapping[str, Any]) -> Label:
        return Label(_WORDS[row["deep"]], row["databases"])

    def aim(self, manifest: Manifest, numbers: Mapping[str, int]) -> None:
        if numbers and manifest.deep:
            manifest.deep["audit_labels"] = numbers["labels"]


def _form_pages(forms: Sequence[FormPlace]) -> str:
    shown = []
    for page, action in forms[:_MOST_FORMS]:
        target = f" (to {action[:_LONGEST_TEXT]})" if action and action != page else ""
        shown.append(page[:_LONGEST_TEXT] + target)
    if len(forms) > _MOST_FORMS:
        shown.append(f"and {len(forms) - _MOST_FORMS:,} more")
    return " | ".join(shown)


class AuditOfCategories(Audit):
    of = OF_CATEGORIES
    sheet = "audit-category.csv"
    columns = ("category",)
    choices: Mapping[str, str] = {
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
    nothing_to_label = "no front page to label"
    sites = "hosts"
    table = CATEGORY_LABELS
    key = "key"

    @cached_property
    def plan(self) -> CategoryPlan:
        """It takes seconds on a large survey, so the explorer sets one that it has kept."""
        Folder.open_finished(self.folder.path)
        with self.folder.connect() as db:
            return read_plan(db, self.folder)

    @cached_property
    def _pages(self) -> dict[str, AskedPage]:
        pages = (*self.plan.templates, *self._templates, *self.plan.names)
        return {page.host: page for page in pages if page.sites}

    @cached_property
    def _templates(self) -> list[AskedPage]:
        """Another site stands for a template whose own has opted out, since its label counts for them all."""
        templates = self.plan.templates
        if not (gone := self.opted_out([page.host for page in templates])):
            return templates
        with self.folder.connect() as db:
            shown = partial(self.opt_outs.shown_sql, db)
            return [
                at_other_site(db, self.folder, page, shown) if page.host in gone else page
                for page in templates
            ]

    def draw(self) -> list[AskedSite]:
        plan = self.plan
        answers = answers_of(self.folder.hosts())
        asked = []
        for page in (*self._templates, *plan.sampled(plan.sample(answers))):
            label = Label(str(answers[page.key] or SKIP)) if page.key in answers else None
            template = page.key if page.kind is Labelled.TEMPLATE else None
            if page.sites:
                asked.append(AskedSite(page.host, page.url, page.title, label, template, page.sites))
        return asked

    def sample(self) -> AuditSample:
        return self.plan.sample(answers_of(self.folder.hosts()))

    def keep_chances(self, folder: Folder) -> None:
        keep_category_chances(folder)

    def details(self) -> Iterator[dict[str, object]]:
        for site, text in _with_texts(self):
            yield {SETTLES: site.settles, "title": site.title, "text": text}

    def read_label(self, *cells: str) -> Label:
        return _chosen(self.choices, *cells)

    def rows_of(self, labels: Mapping[str, Label], settles: Mapping[str, bool | None]) -> TableRows:
        moved = [
            host
            for host in labels
            if host not in self._pages or (settles.get(host) and self._pages[host].kind is Labelled.HOST)
        ]
        pages = self._pages | self._as_handed_out(moved, settles) if moved else self._pages
        rows = {}
        for host, label in labels.items():
            page = pages[host]
            category = None if label.word == SKIP else label.word
            rows[host] = {"kind": page.kind, "key": page.key, "category": category, "note": page.title}
        return rows

    def _as_handed_out(
        self, hosts: Sequence[str], settles: Mapping[str, bool | None]
    ) -> dict[str, AskedPage]:
        """What the rows of an earlier sheet stood for, now that other sites or templates are asked about."""
        table = self.folder.hosts()
        columns = f"host, {identifier(table.template_column or '')}, title"
        with self.folder.connect() as db:
            select = f"SELECT {columns} FROM {table.unlabelled().source()} WHERE host IN {literals(hosts)}"
            found = db.execute(select).fetchall()
        rows_of_template = Counter(template for _, template, _ in found)
        rows_of_template.update(self._pages[host].key for host in settles if host in self._pages)
        unanswered = {site.template for site in self.asked if site.label is None}
        pages = {host: AskedPage(Labelled.HOST, host, host, url="", title=None, sites=0) for host in hosts}
        for host, template, title in found:
            pages[host] = pages[host]._replace(title=title)
            stood_for_it = settles.get(host)
            if stood_for_it is None:  # a sheet has each template once, and a guess replaces no label
                stood_for_it = rows_of_template[template] == 1 and template in unanswered
            if template and stood_for_it:
                pages[host] = pages[host]._replace(kind=Labelled.TEMPLATE, key=template)
        return pages

    @staticmethod
    def label_in(row: Mapping[str, Any]) -> Label:
        return Label(row["category"] or SKIP)

    def aim(self, manifest: Manifest, numbers: Mapping[str, int]) -> None:
        manifest.category_audit |= numbers

    def after_labels(self, folder: Folder) -> None:
        """The templates' labels become rules, for the next run."""
        path = folder.path / AUDIT_RULES / TEMPLATES.path.name
        rules = [
            (label.key, str(label.category), _note(label.note))
            for label in folder.hosts().labels
            if label.kind is Labelled.TEMPLATE and label.category
        ]
        if rules or path.exists():
            path.parent.mkdir(exist_ok=True)
            with folder.writing(path) as draft:
                draft.write_text(
                    "".join("\t".join(row) + "\n" for row in (COLUMNS, *rules)), encoding="utf-8"
                )


def _note(title: str | None) -> str:
    """A stranger's title, with nothing left that a spreadsheet or a reader of rules would act on."""
    harmless = "".join(char if char.isalnum() or char == "." else " " for char in title or "")
    return " ".join(harmless.split())[:_LONGEST_NOTE]


def _with_texts(audit: Audit) -> Iterator[tuple[AskedSite, str]]:
    texts = audit.texts()
    if missing := len(audit.asked) - len(texts):
        log.warning(f"the survey does not hold {missing:,} of these pages, so open their URLs")
    for site in audit.asked:
        yield site, " ".join(texts.get(site.host, "").split())[:_LONGEST_TEXT]


def _chosen(choices: Iterable[str], written: str) -> Label:
    """A sheet has an apostrophe before a choice that looks like a formula, and a spreadsheet may drop that."""
    words = [*map(str, choices), SKIP]
    meant = {folded(str(csv_cell(word))): word for word in words} | {folded(word): word for word in words}
    if folded(written) not in meant:
        raise RowFault(
            f"the label {written!r} is unclear: write {', '.join(choices)}, or {SKIP} if you cannot tell"
        )
    return Label(meant[folded(written)])


class AuditOfQuestion(Audit):
    nothing_to_label = "no site to ask about: give a wider --where"
    sites = "hosts"
    table = QUESTION_LABELS
    key = "host"

    def __init__(self, folder: Folder, opt_outs: OptOuts | None, name: str) -> None:
        super().__init__(folder, opt_outs)
        self.of = name
        self.sheet = f"audit-{name}.csv"
        self.columns = (name,)
        self._stored = folder.manifest.questions[name]
        self.choices = dict.fromkeys(self._stored["choices"], "")

    def afresh(self) -> Self:
        return type(self)(Folder.open(self.folder.path), self.opt_outs, self.of)

    @cached_property
    def plan(self) -> list[AskedSite]:
        """The sample, without labels. It takes seconds on a large survey, so the explorer sets one that it has kept."""
        self.folder.require_finished()
        question = read_question(self.folder, self.of)
        hosts = [question.hosts[place] for place in question.sample.asked]
        with self.folder.connect() as db:
            found = {
                host: AskedSite(host, url, title, None, forms=[FormPlace(*place) for place in places])
                for host, url, title, places in db.execute(_QUESTIONED_SITES, [hosts]).fetchall()
            }
        return [found[host] for host in hosts]

    def draw(self) -> list[AskedSite]:
        with self.folder.connect() as db:
            labels = {host: Label(answer or SKIP) for host, answer in answers_to(db, self.of).items()}
        return [site._replace(label=labels.get(site.host)) for site in self.plan]

    def sample(self) -> AuditSample:
        return read_question(self.folder, self.of).sample

    def keep_chances(self, folder: Folder) -> None:
        keep_question_chances(folder, self.of)

    def details(self) -> Iterator[dict[str, object]]:
        for site, text in _with_texts(self):
            yield {"title": site.title, "text": text, "form_pages": _form_pages(site.forms)}

    def read_label(self, *cells: str) -> Label:
        return _chosen(self.choices, *cells)

    def rows_of(self, labels: Mapping[str, Label], settles: Mapping[str, bool | None]) -> TableRows:
        return {
            host: {"question": self.of, "host": host, "answer": None if word == SKIP else word}
            for host, (word, _) in labels.items()
        }

    @staticmethod
    def label_in(row: Mapping[str, Any]) -> Label:
        return Label(row["answer"] or SKIP)

    def aim(self, manifest: Manifest, numbers: Mapping[str, int]) -> None:
        """A new question is stored with its size."""
        self._stored["labels"] = numbers.get("labels", self._stored["labels"])
        manifest.questions[self.of] = self._stored


AUDITS: dict[str, type[Audit]] = {audit.of: audit for audit in (AuditOfDeepWeb, AuditOfCategories)}


def open_audit(folder: Folder, of: str, opt_outs: OptOuts | None = None) -> Audit:
    if of in AUDITS:
        return AUDITS[of](folder, opt_outs)
    if of not in folder.manifest.questions:
        known = ", ".join([*AUDITS, *folder.manifest.questions])
        raise InputError(
            f"{folder.path} has no audit of {of!r}: --of takes {known}, or a new name with --choices"
        )
    return AuditOfQuestion(folder, opt_outs, of)


def labels_of(folder: Folder, host: str) -> dict[str, str]:
    """By audit, what people have said of one site or of its template."""
    template = identifier(folder.hosts().template_column or "host")
    select = f"""
        SELECT '{OF_CATEGORIES}', category, NULL FROM {CATEGORY_LABELS.name}
        WHERE key = $1 OR key IN (SELECT {template} FROM hosts WHERE host = $1)
        UNION ALL SELECT '{OF_DEEP_WEB}', CASE WHEN deep THEN '{YES}' WHEN NOT deep THEN '{NO}' END, databases
        FROM {AUDIT.name} WHERE host = $1
        UNION ALL SELECT question, answer, NULL FROM {QUESTION_LABELS.name} WHERE host = $1 ORDER BY ALL
    """
    if not any(map(folder.files, (CATEGORY_LABELS, AUDIT, QUESTION_LABELS))):
        return {}
    with folder.connect() as db:
        return {
            of: str(Label(word or SKIP, number)) for of, word, number in db.execute(select, [host]).fetchall()
        }
