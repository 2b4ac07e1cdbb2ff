"""A parsed page to its forms: what kind each is, when two are one form, and when they query one database."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from webcensus.page.forms.features import features_of, surroundings_of
from webcensus.page.forms.form import Form, FormKind, concepts_of
from webcensus.page.forms.markup import Markup, read_markup
from webcensus.page.parsed import Parsed
from webcensus.page.tree import encoding_named
from webcensus.page.urls import output_encoding, resolve_url
from webcensus.page.words import BIAS, logistic, words_of
from webcensus.rulefiles import read_rows
from webcensus.www import without_www

MODEL_FILE = Path(__file__).parent / "model.tsv"
# A box with no sign of records is a toss-up in the training pages, which are rich in shops. In a survey
# site searches far outnumber databases, and each false one is scaled up, so it never counts as one.
_LONE_BOX = 0.4
_LEAST_CHANCE = 0.6  # for the same reason, on a whole page that shows no sign of a shop
# The search box of a shop platform, and a lone box for a postcode. The training pages have too few to teach it.
_SURE, _SURE_CHANCE = frozenset({"platform_box", "postcode_box"}), 0.9

Weights = Mapping[str, tuple[float, float]]


# Parameters that say which collection a script searches. Any other is taken for a token, an order or a
# record of where the form stood: to list those instead would count a database again for each one missed.
_COLLECTION = re.compile(
    r"(?:^| )(?:db|dbn|dbname|dbid|database|base|baza|bd|catalog|catalogue|katalog|collection|coll|corpus|table"
    r"|tbl|dataset|index|registry|register|reestr|fond|iblock|entity|cx)(?: id| name)?$"
)
# These name a collection too, unless they only repeat the address of the page that shows the form.
_ROUTE = re.compile(
    r"(?:c|cat|category|section|razdel|type|kind|set|scope|resource|target|area|mod|module|option|app"
    r"|component|controller|route|r|post type|content type|main page)(?: id)?"
)
_SESSION = re.compile(r";[^/]*|/\((?:[A-Za-z]\(\w+\))+\)|/[0-9a-fA-F]{24,}(?=/|$)")
_GENERATED = re.compile(r"[0-9a-f]{8,}|\d{3,}")
_INDEX_FILE = re.compile(r"/(?:index|default)\.\w+$")
_VARIANTS = frozenset(
    {"advanced", "adv", "extended", "ext", "simple", "quick", "basic", "result", "results", "form"}
    | {"php", "html", "htm", "asp", "aspx", "jsp", "cgi"}
)


def keys_of(markup: Markup, kind: FormKind, action: str | None, url: str) -> tuple[str, str]:
    """The `identity` and the `database` of a form that the page at `url` sends to `action`."""
    host, path, query = _parts(action or url)
    page_host, page_path, page_query = _parts(url)
    hidden = [(field.name, field.value) for field in markup.fields if field.type == "hidden"]
    follows_page = (host, path) == (page_host, page_path) and not _is_endpoint(path, markup, kind)
    selectors = _selectors([*query, *hidden], page_query if follows_page else [])
    if follows_page:
        path = ""
    entered = sorted(
        {(_GENERATED.sub("#", field.name), field.type) for field in markup.fields if field.is_entered}
    )
    # With no address to tell it by, only its fields say what a form queries.
    fallback = [] if path or selectors else entered
    script = [part for part in re.findall(r"[^\W_]+", path.lower()) if part not in _VARIANTS]
    return _digest(host, path, selectors, markup.method, entered), _digest(host, script, selectors, fallback)


def _parts(url: str) -> tuple[str, str, list[tuple[str, str]]]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", "", []
    path = _INDEX_FILE.sub("", unquote(_SESSION.sub("", parts.path))).rstrip("/")
    return without_www(parts.hostname or ""), path, parse_qsl(parts.query)


def _is_endpoint(path: str, markup: Markup, kind: FormKind) -> bool:
    """Whether a form sent to its own page stands on its results page, rather than following every page."""
    if kind is FormKind.OTHER:
        return False
    concepts = concepts_of(path.rpartition("/")[2])
    is_written = bool(markup.action) and not (markup.action or "").startswith(("#", "?"))
    # ASP.NET sends every page's one form to that page.
    wraps_page = any(field.name == "__VIEWSTATE" for field in markup.fields)
    if not is_written or kind is not FormKind.DATABASE or wraps_page:
        return "search" in concepts
    # /plants is a collection; /catalog/shoes and /catalog/hats are shelves of one, with one filter.
    return path.count("/") == 1 or bool(concepts & {"search", "catalog", "registry"})


def _selectors(pairs: list[tuple[str, str]], of_page: list[tuple[str, str]]) -> list[tuple[str, str]]:
    repeated = set(of_page)
    found = set()
    for key, value in pairs:
        name = " ".join(words_of(key))
        names_one = _COLLECTION.search(name) or (_ROUTE.fullmatch(name) and (key, value) not in repeated)
        if names_one and value.lower() not in {"", "0", "all", "search", *_VARIANTS}:
            found.add((name, value.lower()))
    return sorted(found)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def classify(features: set[str], weights: Weights) -> tuple[FormKind, float]:
    """The kind, and the probability of `database`, by two regressions: is it a search, and is that one of records?"""
    if "engine" in features:
        return FormKind.SITE_SEARCH, 0.0
    if "entered>=1" not in features:
        return FormKind.OTHER, 0.0
    if features & _SURE:
        return FormKind.DATABASE, _SURE_CHANCE
    rows = [weights[name] for name in features | {BIAS} if name in weights]
    search = logistic(weight for weight, _ in rows)
    records = logistic(weight for _, weight in rows)
    if "seeks_records" in features:
        search = max(search, _SURE_CHANCE)  # Its button says so, whatever its method and its length.
    if features & {"lone_box", "plain_box"}:
        records = min(records, _LONE_BOX)
    chances = {
        FormKind.OTHER: 1 - search,
        FormKind.SITE_SEARCH: search * (1 - records),
        FormKind.DATABASE: search * records,
    }
    kind = max(chances, key=chances.__getitem__)
    if kind is FormKind.DATABASE and chances[kind] < _LEAST_CHANCE and "around:no_shop" in features:
        kind = FormKind.SITE_SEARCH
    return kind, round(chances[FormKind.DATABASE], 4)


@cache
def shipped_weights() -> Weights:
    return {row["feature"]: (float(row["search"]), float(row["records"])) for row in read_rows(MODEL_FILE)}


def read_forms(page: Parsed, body: bytes, url: str) -> tuple[Form, ...]:
    forms = []
    for markup, action, features in described_forms(page, body, url):
        kind, score = classify(features, shipped_weights())
        identity, database = keys_of(markup, kind, action, url)
        accepted = next(filter(encoding_named, markup.accepted_charsets), page.encoding)
        charset = output_encoding(accepted).lower()
        forms.append(Form(action, markup.method, markup.fields, kind, score, identity, database, charset))
    return tuple(forms)


def described_forms(page: Parsed, body: bytes, url: str) -> Iterator[tuple[Markup, str | None, set[str]]]:
    """Each form with its absolute action and its features. Training reads forms through this too."""
    title = page.tree.title() or ""
    forms = read_markup(page.tree.document, body)
    around = surroundings_of(page.tree.document, body) if forms else set()
    for markup in forms:
        # An empty action means the page itself, whatever its <base>.
        base = page.base if markup.action else url
        action = None if markup.action is None else resolve_url(base, markup.action, page.encoding)
        yield markup, action, features_of(markup, action, url, title, around)
