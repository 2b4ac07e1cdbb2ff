"""Holding the manual's figures to those that a test has just measured."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ("docs/method/accuracy.md", "training/README.md")


def assert_cited(text):
    is_cited = any(text in " ".join((ROOT / page).read_text().split()) for page in PAGES)
    assert is_cited, f"{' or '.join(PAGES)} must say: {text}"
