"""Cross-validate the model of notices by template, and write the one that ships. See docs/method/categories.md.

It never reads the third of the front pages that is held out.
"""

import argparse
import csv
import html
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from training.fronts import Front, fronts
from webcensus.facts.category.categories import Category
from webcensus.facts.category.notices import (
    EVIDENCE,
    MODEL_FILE,
    SURE_ENOUGH,
    Weights,
    chance_of,
    describe,
    size_of,
)
from webcensus.facts.category.read import read_page
from webcensus.page.urls import host_of
from webcensus.page.words import BIAS
from webcensus.rulefiles import read_rows

FOLDS, C = 10, 0.7
_MADE = Path(__file__).with_name("made_pages.tsv")


class Example(NamedTuple):
    page: Front
    features: set[str] | None
    ruled_out: bool
    """Whether the rules alone say that it is not content."""
    is_scored: bool


def load(data: Path) -> list[Example]:
    real = [it for it in fronts(data) if not it.held_out]
    return [
        *(_example(it, scored=True) for it in real),
        *(_example(it, scored=False) for it in (*_saved(data), *_made())),
    ]


def _example(front: Front, *, scored: bool) -> Example:
    page, host = read_page(front.body, front.url, status=front.status), host_of(front.url) or ""
    described = describe(page.visible, size_of(page.visible, host), host)
    by_rules = page.category is not Category.CONTENT and not page.evidence.startswith(EVIDENCE)
    return Example(front, described.features if described else None, by_rules or bool(page.refresh), scored)


def _saved(data: Path) -> Iterator[Front]:
    with (data / "placeholders" / "index.tsv").open() as index:
        for row in csv.DictReader(index, delimiter="\t"):
            label = "content" if row["category"] == "real_site" else row["category"]
            body = (data / "placeholders" / row["file"]).read_bytes()
            yield Front("http://saved.test/", body, 200, label, f"{row['family']} {label}")


def _made() -> Iterator[Front]:
    """Notices and real sites get the same random shapes, so these pages teach only what words mean."""
    chance = random.Random(0)
    for number, row in enumerate(read_rows(_MADE)):
        first_word = "".join(filter(str.isalpha, row["title"].lower().partition(" ")[0]))
        is_named = (
            row["category"] in ("content", "construction") and first_word.isascii() and chance.random() < 0.5
        )
        host = f"{first_word if is_named and first_word else 'made'}.test"
        title, text = (html.escape(row[it]).replace("HOST", host) for it in ("title", "text"))
        links = "".join(f'<a href="/{n}"></a>' for n in range(chance.choice([0, 0, 0, 1, 2])))
        page = f"<title>{title}</title>{'<div></div>' * chance.choice([2, 10, 30, 70])}<p>{text}</p>{links}"
        yield Front(f"http://{host}/", page.encode("utf-8-sig"), 200, row["category"], f"made {number}")


def train(examples: Sequence[Example]) -> Weights:
    """Each template weighs as much as one page."""
    taught = [(it.page, it.features) for it in examples if it.features]
    names = sorted({name for _, features in taught for name in features})
    pages = Counter(page.template for page, _ in taught)
    model = LogisticRegression(C=C, solver="newton-cg", tol=1e-8).fit(
        np.array([[name in features for name in names] for _, features in taught], dtype=float),
        [page.label != "content" for page, _ in taught],
        sample_weight=[1 / pages[page.template] for page, _ in taught],
    )
    weights = zip([BIAS, *names], [model.intercept_[0], *model.coef_[0]], strict=True)
    return {name: round(float(weight), 3) for name, weight in weights}


def cross_validate(examples: Sequence[Example]) -> dict[str, tuple[float, int]]:
    """For each way to judge, the templates found and the content pages lost, by models that had not seen them."""
    said: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for fold in range(FOLDS):
        weights = train([it for it in examples if it.page.fold(FOLDS) != fold])
        for it in (it for it in examples if it.is_scored and it.page.fold(FOLDS) == fold):
            by_model = bool(it.features and chance_of(it.features, weights) >= SURE_ENOUGH)
            for way, verdict in (
                ("rules", it.ruled_out),
                ("model", by_model),
                ("both", it.ruled_out or by_model),
            ):
                said[way][it.page.template].append(verdict)
    real = {it.page.template for it in examples if it.page.label == "content"}
    return {
        way: (
            sum(float(np.mean(verdicts)) for key, verdicts in templates.items() if key not in real),
            sum(sum(verdicts) for key, verdicts in templates.items() if key in real),
        )
        for way, templates in said.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real test data")
    examples = load(parser.parse_args().data)
    for way, (found, lost) in cross_validate(examples).items():
        print(f"{way:6} templates found {found:.0f}, content pages lost {lost}")
    rows = "".join(f"{name}\t{weight}\n" for name, weight in train(examples).items())
    MODEL_FILE.write_text(
        f"# Written by training/train_notices.py.\nfeature\tweight\n{rows}", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
