"""Print which hint the deep web's sample takes from real pages, and what it costs to read one."""

import argparse
import gzip
import json
import time
from collections import Counter
from pathlib import Path
from typing import Any

from webcensus.deepweb.hints import hint_of
from webcensus.estimators.deep.sample import Hint
from webcensus.facts.category.read import read_page
from webcensus.facts.technologies.fact import matcher
from webcensus.facts.technologies.places import Places
from webcensus.facts.technologies.rules import TechnologyKind
from webcensus.facts.template import is_shell
from webcensus.page.outline import read_outline


def rows_of(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8", newline="\n") as lines:
        return [json.loads(line) for line in lines]


def body_of(row: dict[str, Any]) -> bytes:
    return str(row["html"]).encode("utf-8-sig", errors="replace")


def hint_in_run(row: dict[str, Any]) -> Hint:
    page = read_page(body_of(row), row["url"])
    if any(found.kind is TechnologyKind.SHOP for found in matcher().find([Places(page)])):
        return Hint.DATABASE
    return Hint.LEAD if is_shell(page) else Hint.CONTENT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real test data")
    data = parser.parse_args().data
    with_database = {
        row["url"] for row in rows_of(data / "fronts/forms.jsonl.gz") if row["kind"] == "database"
    }
    labelled = [
        row
        for row in rows_of(data / "fronts/pages.jsonl.gz")
        if row["form_sample"] and row["category"] in ("content", None)
    ]
    sets = {
        "`fronts` with a database form": [row for row in labelled if row["url"] in with_database],
        "`fronts` without one": [row for row in labelled if row["url"] not in with_database],
        "Russian shops of 2014": [
            row
            for row in rows_of(data / "languages/pages.jsonl.gz")
            if row["year"] == 2014 and row["category"] in ("content", None)
        ],
        "German library catalogues": rows_of(data / "languages/catalogues.jsonl.gz"),
    }
    print("| pages | number | database | lead | neither |\n|---|--:|--:|--:|--:|")
    seconds = 0.0
    for name, rows in sets.items():
        began = time.process_time()
        read = [hint_of(read_outline(body_of(row), row["url"]), row["url"]) for row in rows]
        seconds += time.process_time() - began
        hints = Counter(map(max, read, map(hint_in_run, rows)))
        shares = (f"{hints[hint] / len(rows):.0%}" for hint in (Hint.DATABASE, Hint.LEAD, Hint.CONTENT))
        print(f"| {name} | {len(rows)} | {' | '.join(shares)} |")
    print(f"\n{1000 * seconds / sum(map(len, sets.values())):.0f} ms of CPU to read a page")


if __name__ == "__main__":
    main()
