"""Measure the classifier's error rates on held-out templates, and write those that ship.

It gives totals only. See training/README.md.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import webcensus
from training.fronts import Front, fronts, languages
from webcensus.facts.category.categories import Category
from webcensus.facts.category.errors import CONFUSED, ERRORS_FILE, LOST, MISSED, MISSED_AS, ErrorRate
from webcensus.lab import Lab, Response, Site, World
from webcensus.page.urls import host_of

Judged = Sequence[tuple[Front, str]]
"""Pages, each with the category that a survey gave it."""


def survey_of(pages: Sequence[Front], folder: Path) -> webcensus.Survey:
    """Each page is alone on a loopback address, under its own name, which only the lab's resolver is asked for."""
    world = World()
    hosts = [host_of(page.url) or "" for page in pages]
    for number, (host, page) in enumerate(zip(hosts, pages, strict=True)):
        world.add(host, f"127.{10 + number // 256}.{number % 256}.1", Site(Response(page.status, page.body)))
    listed = folder / "names.txt"
    listed.write_text("\n".join(hosts), encoding="utf-8")
    with Lab(world) as lab:
        return webcensus.run(
            [listed],
            folder / "survey",
            contact="test@example.test",
            scheme="http",
            robots="crawl",
            pages=False,
            report=False,
            per_ip_rate=500,
            timeout=30,
            concurrency=200,
            **lab.options,
        )


def judged(pages: Sequence[Front], survey: webcensus.Survey) -> Judged:
    rows = survey.query("SELECT host, category FROM hosts WHERE site").to_pylist()
    categories = {row["host"]: row["category"] for row in rows}
    return [(page, categories[host_of(page.url)]) for page in pages]


def measure(of_fronts: Judged, of_languages: Judged) -> list[ErrorRate]:
    """Rules were tuned on two thirds of each set, and on all the real sites of `fronts`."""
    third = "the third that is held out"
    return [
        *_missed("fronts", _held_out(of_fronts), third),
        *_missed("languages", _held_out(of_languages), third),
        _lost("fronts", of_fronts, "all real sites, on which rules were tuned, so it errs low"),
        _lost("languages", _held_out(of_languages), third),
    ]


def _held_out(verdicts: Judged) -> Judged:
    return [(page, category) for page, category in verdicts if page.held_out]


def _lost(name: str, verdicts: Judged, note: str) -> ErrorRate:
    real = [category for page, category in verdicts if page.label == Category.CONTENT]
    return ErrorRate(LOST, name, sum(category != Category.CONTENT for category in real), len(real), note)


def _missed(name: str, verdicts: Judged, note: str) -> Iterator[ErrorRate]:
    templates = defaultdict(list)
    for page, category in verdicts:
        if page.label != Category.CONTENT and 200 <= page.status < 300:  # any other status decides by itself
            templates[page.template].append((page.label, category))
    by_label: dict[str, float] = defaultdict(float)
    for pages in templates.values():
        missed = Counter(label for label, category in pages if category == Category.CONTENT)
        for label, count in missed.items():
            by_label[label] += count / len(pages)
    total = round(sum(by_label.values()), 2)
    yield ErrorRate(MISSED, name, total, len(templates), note)
    for label, errors in sorted(by_label.items()):
        yield ErrorRate(MISSED_AS + label, name, round(errors, 2), total, "of the templates that were missed")
    confused = sum(
        fmean(category not in (label, Category.CONTENT) for label, category in pages)
        for pages in templates.values()
    )
    yield ErrorRate(
        CONFUSED, name, round(confused, 2), len(templates) - total, "of those that were not missed"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real test data")
    data = parser.parse_args().data
    verdicts = []
    for pages in (fronts(data), languages(data)):
        with tempfile.TemporaryDirectory() as folder:
            verdicts.append(judged(pages, survey_of(pages, Path(folder))))
    lines = ["# Written by training/measure_errors.py.", "\t".join(ErrorRate._fields)]
    lines += [
        f"{row.rate}\t{row.set}\t{row.errors:g}\t{row.cases:g}\t{row.note}" for row in measure(*verdicts)
    ]
    ERRORS_FILE.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
