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
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from training.fronts import Front, fronts, languages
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


_HOSTERS = ("hostwerk", "domainhaus", "fastserver", "bluecloud", "altair", "kumo", "orbita")
_OF_REAL_SITES = {
    BIAS,
    "trade",
    "trade_words",
    "address",
    "phone",
    "business_card",
    "contact_link",
    "login",
    "browser",
} | {"own_title", "label_in_title", "letters", "own_links", "elements", "scripts"}
_EXCERPTS, _EXCERPT_WEIGHT = 2, 0.5


class Example(NamedTuple):
    page: Front
    features: set[str] | None
    ruled_out: bool
    """Whether the rules alone say that it is not content."""
    source: str


def load(data: Path) -> list[Example]:
    real = {
        name: [page for page in pages(data) if not page.held_out]
        for name, pages in (("fronts", fronts), ("languages", languages))
    }
    sites = [page for pages in real.values() for page in pages if page.label == "content"]
    sources = real | {"saved": _saved(data), "made": _made(), "excerpts": _excerpts(sites)}
    return [_example(page, source) for source, pages in sources.items() for page in pages]


def _example(front: Front, source: str) -> Example:
    page, host = read_page(front.body, front.url, status=front.status), host_of(front.url) or ""
    described = describe(page.visible, size_of(page.visible, host), host, front.body)
    by_rules = page.category is not Category.CONTENT and not page.evidence.startswith(EVIDENCE)
    return Example(front, described.features if described else None, by_rules or bool(page.refresh), source)


def _saved(data: Path) -> Iterator[Front]:
    with (data / "placeholders" / "index.tsv").open() as index:
        for row in csv.DictReader(index, delimiter="\t"):
            label = "content" if row["category"] == "real_site" else row["category"]
            body = (data / "placeholders" / row["file"]).read_bytes()
            yield Front("http://saved.test/", body, 200, label, f"{row['family']} {label}")


def _made() -> Iterator[Front]:
    chance = random.Random(0)
    for number, row in enumerate(read_rows(_MADE)):
        first_word = "".join(filter(str.isalpha, row["title"].lower().partition(" ")[0]))
        is_owners = row["category"] in ("content", "construction")
        is_named = is_owners and first_word.isascii() and chance.random() < 0.5
        host = f"{first_word if is_named and first_word else 'made'}.test"
        title, text = (row[column].replace("HOST", host) for column in ("title", "text"))
        body = _dressed(title, text, row["category"], host, chance)
        yield Front(f"http://{host}/", body, 200, row["category"], f"made {number}")


def _excerpts(sites: Sequence[Front]) -> Iterator[Front]:
    """Small real sites are few in the data. A large one's title and a few of its lines have the same words."""
    chance = random.Random(0)
    for site in sites:
        page = read_page(site.body, site.url)
        words = page.visible.text.split()
        for _ in range(_EXCERPTS if len(words) > 200 else 0):
            start = chance.randrange(len(words) - 100)
            text = " ".join(words[start : start + chance.choice([5, 12, 30, 80])])
            yield site._replace(body=_dressed(page.title or "", text, "content", "", chance))


def _dressed(title: str, text: str, category: str, host: str, chance: random.Random) -> bytes:
    """All get the same random shapes. A hoster's notice often has its links and files, and a firm's page seldom."""
    parts = ["<div></div>" * chance.choice([2, 10, 30, 70]), f"<p>{html.escape(text)}</p>"]
    parts += [f'<a href="/{number}"></a>' for number in range(chance.choice([0, 0, 0, 1, 2]))]
    is_hosters = category in ("parked", "default", "suspended")
    if chance.random() < (0.6 if is_hosters else 0.15):
        provider = f"https://{chance.choice(_HOSTERS if is_hosters else _HOSTERS[3:])}.example"
        query = f"?name={host}" if is_hosters and chance.random() < 0.3 else ""
        parts += [f'<a href="{provider}/{number}{query}"></a>' for number in range(chance.choice([1, 1, 3]))]
        if chance.random() < (0.5 if is_hosters else 0.1):
            parts.append(f'<img src="{provider}/logo.png">')
    return f"<title>{html.escape(title)}</title>{''.join(parts)}".encode("utf-8-sig", "replace")


def train(examples: Sequence[Example]) -> Weights:
    """Each template weighs as much as one page. A weight keeps the sign that is known of it, or is 0."""
    taught = [example for example in examples if example.features]
    names = [BIAS, *sorted({name for example in taught for name in example.features or ()})]
    pages = Counter((example.source, example.page.template) for example in taught)
    has = np.array(
        [[name == BIAS or name in (row.features or ()) for name in names] for row in taught], float
    )
    is_notice = np.array([example.page.label != "content" for example in taught])
    counts = np.array(
        [
            _EXCERPT_WEIGHT if source == "excerpts" else 1 / pages[source, page.template]
            for page, _, _, source in taught
        ]
    )
    shrinking = np.array([0 if name == BIAS else 1 / C for name in names])

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        score = has @ weights
        value = counts @ (np.logaddexp(0, score) - is_notice * score) + shrinking @ weights**2 / 2
        return value, (counts * (expit(score) - is_notice)) @ has + shrinking * weights

    bounds = [(None, 0) if name.partition(">")[0] in _OF_REAL_SITES else (0, None) for name in names]
    fitted = minimize(loss, np.zeros(len(names)), jac=True, bounds=bounds, tol=1e-12).x
    return {name: round(float(weight), 3) for name, weight in zip(names, fitted, strict=True) if weight}


def cross_validate(examples: Sequence[Example]) -> list[str]:
    """A table's rows: the templates found and the real sites lost, by models that had not seen them."""
    said: dict[str, dict[str, list[tuple[bool, bool]]]] = defaultdict(lambda: defaultdict(list))
    for fold in range(FOLDS):
        weights = train([example for example in examples if example.page.fold(FOLDS) != fold])
        for page, features, ruled_out, source in examples:
            if page.fold(FOLDS) == fold and 200 <= page.status < 300:
                by_model = bool(features and chance_of(features, weights) >= SURE_ENOUGH)
                said[source][page.template].append((ruled_out, by_model))
    real = {example.page.template for example in examples if example.page.label == "content"}
    rows = []
    for source in ("fronts", "languages", "made"):
        cells = []
        for is_real in (False, True):
            templates = [pages for key, pages in said[source].items() if (key in real) == is_real]
            shares = [
                np.mean([(rules, model, rules or model) for rules, model in pages], 0) for pages in templates
            ]
            cells += [f"{len(templates):,}", *(f"{total:.0f}" for total in np.sum(shares, 0))]
        rows.append(f"| `{source}` | {' | '.join(cells)} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real test data")
    examples = load(parser.parse_args().data)
    print("| set | templates | found by rules | model | both | real sites | lost by rules | model | both |")
    print(*cross_validate(examples), sep="\n")
    rows = "".join(f"{name}\t{weight}\n" for name, weight in train(examples).items())
    MODEL_FILE.write_text(
        f"# Written by training/train_notices.py.\nfeature\tweight\n{rows}", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
