"""Cross-validate the form classifier, and write the model and the error rates that ship."""

import argparse
import gzip
import html
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from webcensus.page.forms import errors
from webcensus.page.forms.form import FormKind
from webcensus.page.forms.markup import Markup
from webcensus.page.forms.read import MODEL_FILE, Weights, classify, described_forms
from webcensus.page.parsed import parse
from webcensus.page.words import BIAS

FOLDS = 10
MIN_DOMAINS = 3
SEARCH_C = 1.0
RECORDS_C = 0.5
_KINDS = {None: FormKind.OTHER, "site": FormKind.SITE_SEARCH, "unclear": None} | {
    str(it): it for it in FormKind
}

Confusion = Counter[tuple[FormKind, FormKind]]


@dataclass(frozen=True)
class Example:
    domain: str
    features: set[str]
    kind: FormKind | None
    """None for a search of unclear kind: it teaches what a search is, and is not scored."""
    is_modern: bool = False
    is_taught: bool = True
    """False for a repeat, and for what has no label of its own: a group of a form's fields, or a box with no form."""


class Data(NamedTuple):
    examples: list[Example]
    has_database: dict[str, bool]
    """For each modern site whose forms are all labelled, unless that hangs on a search of unclear kind."""


def load(folder: Path) -> Data:
    modern, has_database = _modern(folder)
    return Data([*_older(folder), *modern], has_database)


def _rows(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def _described(text: str, url: str) -> list[tuple[Markup, str | None, set[str]]]:
    body = text.encode("utf-8-sig", "replace")
    return list(described_forms(parse(body, url, ()), body, url))


def _older(folder: Path) -> Iterator[Example]:
    """These were saved without their pages. Of a form with several groups of fields, the search has the label."""
    for row in _rows(folder / "forms" / "dev.jsonl.gz"):
        forms = _described(f"<title>{html.escape(row['title'] or '')}</title>{row['form_html']}", row["url"])
        own = [features for markup, _, features in forms if markup.place == 0]
        features = max(own, key=lambda it: "any:search" in it)
        yield Example(
            row["domain"], {it for it in features if not it.startswith("around:")}, _KINDS[row["search_kind"]]
        )


def _modern(folder: Path) -> tuple[list[Example], dict[str, bool]]:
    labels: dict[str, dict[int | None, dict[str, Any]]] = defaultdict(dict)
    for row in _rows(folder / "fronts" / "forms.jsonl.gz"):
        labels[row["url"]][row["index"]] = row
    examples, has_database = [], {}
    for page in (it for it in _rows(folder / "fronts" / "pages.jsonl.gz") if it["form_sample"]):
        url, forms = page["url"], _described(page["html"], page["url"])
        kinds = {_KINDS[row["kind"]] for row in labels[url].values()}
        if FormKind.DATABASE in kinds or None not in kinds:
            has_database[url] = FormKind.DATABASE in kinds
        parts = Counter(markup.place for markup, _, _ in forms)
        for markup, _, features in forms:
            label = labels[url].get(markup.place)
            is_taught = bool(label and label["repeat_of"] is None and parts[markup.place] == 1)
            examples.append(Example(url, features, _KINDS[label["kind"]] if label else None, True, is_taught))
    return examples, has_database


def train(examples: Sequence[Example]) -> Weights:
    examples = [e for e in examples if e.is_taught]
    searches = [e for e in examples if e.kind in (FormKind.DATABASE, FormKind.SITE_SEARCH)]
    search = _fit(examples, [e.kind is not FormKind.OTHER for e in examples], SEARCH_C, reads_page=False)
    records = _fit(searches, [e.kind is FormKind.DATABASE for e in searches], RECORDS_C, reads_page=True)
    return {name: (search.get(name, 0.0), records.get(name, 0.0)) for name in sorted(search | records)}


def _fit(examples: Sequence[Example], truth: list[bool], c: float, *, reads_page: bool) -> dict[str, float]:
    domains = defaultdict(set)
    for example in examples:
        for name in example.features:
            if reads_page or not name.startswith(("title:", "url:", "page:", "around:")):
                domains[name].add(example.domain)
    names = sorted(name for name, seen in domains.items() if len(seen) >= MIN_DOMAINS)
    matrix = np.array([[name in example.features for name in names] for example in examples], dtype=float)
    model = LogisticRegression(C=c, class_weight="balanced", solver="newton-cg", tol=1e-8).fit(matrix, truth)
    weights = zip([BIAS, *names], [model.intercept_[0], *model.coef_[0]], strict=True)
    return {name: round(float(weight), 3) for name, weight in weights}


class Judged(NamedTuple):
    example: Example
    verdict: FormKind
    score: float


def out_of_fold(data: Data, seed: int = 0) -> list[Judged]:
    """Each form as a model that had not seen its domain judges it."""
    examples, judged = data.examples, []
    folds = GroupKFold(FOLDS, shuffle=True, random_state=seed)
    for taught, tested in folds.split(examples, groups=[example.domain for example in examples]):
        weights = train([examples[i] for i in taught])
        judged += [Judged(examples[i], *classify(examples[i].features, weights)) for i in tested]
    return judged


def confusions(data: Data, judged: Sequence[Judged]) -> tuple[Confusion, Confusion]:
    """Counts of (label, verdict) for the older forms and the modern sites.

    A site counts as `database` if it has such a form, and else as `other`.
    """
    flagged = set()
    older: Confusion = Counter()
    for example, verdict, _ in judged:
        if example.is_modern and verdict is FormKind.DATABASE:
            flagged.add(example.domain)
        elif not example.is_modern and example.kind is not None:
            older[example.kind, verdict] += 1
    kinds = {True: FormKind.DATABASE, False: FormKind.OTHER}
    return older, Counter((kinds[has], kinds[site in flagged]) for site, has in data.has_database.items())


def error_rates(data: Data, judged: Sequence[Judged]) -> errors.FormErrors:
    """Over both sets. An older site has the forms of several pages, as in a crawl."""
    by_site = defaultdict(list)
    forms = []
    for form in judged:
        by_site[form.example.domain].append(form)
        if form.example.is_taught and form.example.kind is not None:
            forms.append((form.example.kind is FormKind.DATABASE, [form]))
    sites = []
    for site, own in by_site.items():
        truth = data.has_database.get(site) if own[0].example.is_modern else _has_database(own)
        if truth is not None:
            sites.append((truth, own))
    return errors.FormErrors(sites=_verdicts(sites), forms=_verdicts(forms))


def _has_database(forms: Sequence[Judged]) -> bool | None:
    """None where that hangs on a search of unclear kind."""
    kinds = {form.example.kind for form in forms}
    if FormKind.DATABASE in kinds:
        return True
    return None if None in kinds else False


def _verdicts(cases: Sequence[tuple[bool, Sequence[Judged]]]) -> errors.Confusion:
    """A case is its truth and its forms, of which the surest decides."""
    counts: Counter[tuple[bool, str]] = Counter()
    for truth, forms in cases:
        if flagged := [form.score for form in forms if form.verdict is FormKind.DATABASE]:
            counts[truth, "sure" if max(flagged) >= errors.SURE_SCORE else "doubtful"] += 1
        else:
            counts[truth, "rejected"] += 1
    return errors.Confusion._make(
        errors.Verdicts._make(counts[truth, name] for name in errors.Verdicts._fields)
        for truth in (True, False)
    )


def errors_table(rates: errors.FormErrors) -> str:
    lines = [
        "# Written by training/train_forms.py: the verdicts of models that had not seen the domain.",
        "\t".join(["counted", "truth", *errors.Verdicts._fields]),
    ]
    for counted, confusion in rates._asdict().items():
        for truth, verdicts in confusion._asdict().items():
            lines.append("\t".join([counted, truth, *map(str, verdicts)]))
    return "\n".join(lines) + "\n"


def scores(confusion: Confusion, positive: set[FormKind]) -> dict[str, float]:
    cells: Counter[tuple[bool, bool]] = Counter()
    for (label, verdict), count in confusion.items():
        cells[label in positive, verdict in positive] += count
    hits, missed, false, rest = cells[True, True], cells[True, False], cells[False, True], cells[False, False]
    return {
        "F1": 2 * hits / (2 * hits + missed + false),
        "precision": hits / (hits + false),
        "sensitivity": hits / (hits + missed),
        "specificity": rest / (rest + false),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real test data")
    parser.add_argument("--out", type=Path, default=MODEL_FILE, help="the error rates are written beside it")
    parser.add_argument("--seed", type=int, default=0, help="deals the domains into folds")
    arguments = parser.parse_args()
    if not (arguments.data / "forms").is_dir():
        parser.error(f"{arguments.data} holds no forms: give the folder of real test data")
    data = load(arguments.data)
    judged = out_of_fold(data, arguments.seed)
    older, sites = confusions(data, judged)
    for label in FormKind:
        print(f"{label:12}", *(f"{verdict} {older[label, verdict]:<4}" for verdict in FormKind))
    for name, confusion, positive in (
        ("search", older, {FormKind.DATABASE, FormKind.SITE_SEARCH}),
        ("database", older, {FormKind.DATABASE}),
        ("modern sites", sites, {FormKind.DATABASE}),
    ):
        print(f"{name:12}", *(f"{key} {value:.3f}" for key, value in scores(confusion, positive).items()))
    rows = "".join(
        f"{name}\t{search}\t{records}\n" for name, (search, records) in train(data.examples).items()
    )
    header = "# Written by training/train_forms.py: feature, weight for search, weight for records.\n"
    header += "feature\tsearch\trecords\n"
    arguments.out.write_text(header + rows, encoding="utf-8")
    rates = errors_table(error_rates(data, judged))
    arguments.out.with_name(errors.ERRORS_FILE.name).write_text(rates, encoding="utf-8")


if __name__ == "__main__":
    main()
