"""A parsed page to its classified forms."""

from collections.abc import Iterator

from webcensus.page.forms.features import features_of
from webcensus.page.forms.form import Form
from webcensus.page.forms.keys import keys_of
from webcensus.page.forms.markup import Markup, read_markup
from webcensus.page.forms.model import classify, shipped_weights
from webcensus.page.parsing import base_url
from webcensus.page.tree import Tree
from webcensus.page.urls import resolve_url


def read_forms(tree: Tree, body: bytes, url: str) -> tuple[Form, ...]:
    charset = (tree.document.encoding or "utf-8").lower()
    if charset.startswith("utf-16"):
        charset = "utf-8"  # As a browser sends it.
    forms = []
    for markup, action, features in described_forms(tree, body, url):
        kind, score = classify(features, shipped_weights())
        identity, database = keys_of(markup, kind, action, url)
        forms.append(Form(action, markup.method, markup.fields, kind, score, identity, database, charset))
    return tuple(forms)


def described_forms(tree: Tree, body: bytes, url: str) -> Iterator[tuple[Markup, str | None, set[str]]]:
    """Each form with its absolute action and its features. Training reads forms through this too."""
    base, title = base_url(tree, url), tree.title() or ""
    for markup in read_markup(tree.document, body):
        # An empty action means the page itself, whatever its <base>.
        action = None if markup.action is None else resolve_url(base if markup.action else url, markup.action)
        yield markup, action, features_of(markup, action, url, title)
