"""The labelled front pages of the test data, in templates, of which a third is held out from rules and training.

A held-out page serves totals only. Whoever reads one, or its verdict, spoils the figures that it gives.
"""

import gzip
import hashlib
import json
import re
from collections import defaultdict
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser

_ALIKE = 0.5  # the share of runs of elements, or of words, that makes two placeholders one template
_RUN = 3


class Front(NamedTuple):
    url: str
    body: bytes
    status: int
    label: str
    template: str  # what the pages of one design share; each real site has its own
    language: str | None = None

    @property
    def held_out(self) -> bool:
        return self.fold(3) == 0

    def fold(self, folds: int) -> int:
        return int.from_bytes(hashlib.sha256(self.template.encode()).digest()) % folds


@cache
def fronts(data: Path) -> list[Front]:
    rows = _rows(data / "fronts")
    idle = {row["url"]: row["html"] for row in rows if row["category"] not in (None, "content")}
    templates = _templates(idle)
    return [_front(row, templates.get(row["url"], row["url"])) for row in rows]


@cache
def languages(data: Path) -> list[Front]:
    """The pages in other languages, which come with their templates."""
    return [_front(row, row["template"]) for row in _rows(data / "languages")]


def _rows(folder: Path) -> list[dict[str, Any]]:
    with gzip.open(folder / "pages.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def _front(row: dict[str, Any], template: str) -> Front:
    body = row["html"].encode("utf-8-sig", "replace")
    return Front(row["url"], body, row["status"], row["category"] or "content", template, row.get("language"))


def _templates(pages: dict[str, str]) -> dict[str, str]:
    """Pages are one template if their words are alike, or their elements are and they have many.

    It uses another parser than the product, so that no change to the product moves a page into or out of the third.
    """
    marks = {url: _marks(html) for url, html in pages.items()}
    alike = defaultdict(set)
    for (one, first), (other, second) in combinations(marks.items(), 2):
        if any(a and b and len(a & b) >= _ALIKE * len(a | b) for a, b in zip(first, second, strict=True)):
            alike[one].add(other)
            alike[other].add(one)
    template: dict[str, str] = {}
    for url in sorted(pages):
        reached = [url]
        while reached:
            if (it := reached.pop()) not in template:
                template[it] = url
                reached += alike[it]
    return template


def _marks(html: str) -> tuple[set[int], set[int]]:
    tree = LexborHTMLParser(html)
    elements = _runs([node.tag or "" for node in tree.css("*")])
    tree.strip_tags(["script", "style"])
    text = re.sub(r"\S+\.\S+|\S*\d\S*", " ", tree.root.text(separator=" ") if tree.root else "")
    words = _runs(re.findall(r"\w+", text.lower()))
    return (elements if len(elements) >= 20 else set()), words or {hash(frozenset(elements))}


def _runs(items: list[str]) -> set[int]:
    return {hash(tuple(items[at : at + _RUN])) for at in range(max(len(items) - _RUN + 1, bool(items)))}
