"""The forms of a parsed page, with the controls and labels that a browser gives them, in one walk."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import turbohtml
from turbohtml import Document, Element, Node, Text, Token, TokenType

from webcensus.page.forms.form import BUTTONS, TYPED, Field, Method, concepts_of

MAX_FORMS = 50
MAX_FIELDS = 200
MAX_OPTIONS = 200
MAX_LABEL_LENGTH = 200
MAX_VALUE_LENGTH = 2000
_MAX_TEXTS = 100
_MAX_NODES_READ = 40

_CONTROLS = frozenset({"input", "select", "textarea", "button"})
_NOT_SHOWN = frozenset({"script", "style", "template", "title", "iframe", "noframes", "datalist"})
_SENT_AWAY = frozenset({"password", "email", "textarea"})
_OF_LOGIN = frozenset({"password", "checkbox"})
_PAGE_STATE = frozenset({"__VIEWSTATE", "javax.faces.ViewState", "jakarta.faces.ViewState"})
_TICKED = frozenset({"checkbox", "radio"})
_INPUT_TYPES = (
    BUTTONS
    | TYPED
    | _TICKED
    | {"hidden", "password", "email", "tel", "url", "number", "range", "color", "file"}
    | {"date", "month", "week", "time", "datetime-local"}
)


@dataclass(frozen=True, slots=True)
class Markup:
    """A form before it is judged."""

    action: str | None
    """As written; None for a search box with no form element."""
    method: Method
    fields: tuple[Field, ...]
    names: str
    """What the author calls the form: its id, name, class and role."""
    field_names: str
    """The ids and classes of its visible controls."""
    text: str
    accepted_charsets: tuple[str, ...] = ()
    """The labels in its `accept-charset`, which browsers part at commas too."""
    place: int | None = None
    """That of its form element among the page's."""


@dataclass(slots=True)
class _Control:
    element: Element
    type: str
    owner: Element | None
    wrapper: Element | None
    before: str
    after: str = ""


class _Place(NamedTuple):
    form: Element | None = None
    label: Element | None = None
    disabled: bool = False


@dataclass(slots=True)
class _FormsWalk:
    forms: list[Element] = field(default_factory=list)
    controls: list[_Control] = field(default_factory=list)
    by_id: dict[str, Element] = field(default_factory=dict)
    labels: dict[str, Element] = field(default_factory=dict)
    texts: defaultdict[Element, list[str]] = field(default_factory=lambda: defaultdict(list))
    last_text: str = ""

    def run(self, root: Element) -> None:
        pending: list[tuple[Node, _Place]] = [(root, _Place())]
        while pending:
            node, place = pending.pop()
            if isinstance(node, Text):
                self._text(_short(node.data), place)
            elif isinstance(node, Element) and node.tag not in _NOT_SHOWN:
                inside = self._enter(node, place)
                if node.tag not in _CONTROLS:
                    pending.extend((child, inside) for child in reversed(node.children))

    def _text(self, text: str, place: _Place) -> None:
        if not any(map(str.isalnum, text)):
            return
        for holder in (place.form, place.label):
            if holder is not None and len(self.texts[holder]) < _MAX_TEXTS:
                self.texts[holder].append(text)
        last = self.controls[-1] if self.controls else None
        if last and last.type in _TICKED and not last.after and last.owner is place.form:
            last.after = text
        else:
            self.last_text = text

    def _enter(self, element: Element, place: _Place) -> _Place:
        if own_id := element.attr("id"):
            self.by_id.setdefault(own_id, element)
        if element.tag == "form":
            self.forms.append(element)
            self.last_text = ""
            return place._replace(form=element)
        if element.tag == "label":
            self.labels.setdefault(element.attr("for") or "", element)
            return place._replace(label=element)
        if element.tag == "fieldset" and "disabled" in element.attrs:
            return place._replace(disabled=True)
        if element.tag in _CONTROLS:
            control = _Control(element, _type_of(element), place.form, place.label, self.last_text)
            if not place.disabled and "disabled" not in element.attrs:
                self.controls.append(control)
            if control.type != "hidden":
                self.last_text = ""
        return place


def read_markup(document: Document, body: bytes) -> list[Markup]:
    """The form elements in order, then the search boxes that have none. `body` is the document's source."""
    if document.root is None or document.select_one("form, input") is None:
        return []
    walk = _FormsWalk()
    walk.run(document.root)
    if walk.forms and any(control.owner is None for control in walk.controls):
        _adopt_strays(walk, body)
    owned: dict[Element | None, list[_Control]] = defaultdict(list)
    for control in walk.controls:
        if "form" in control.element.attrs:
            named = walk.by_id.get(control.element.attr("form") or "")
            control.owner = named if named is not None and named.tag == "form" else None
        owned[control.owner].append(control)
    forms = [
        replace(part, place=place)
        for place, form in enumerate(walk.forms[:MAX_FORMS])
        for part in _parts(form, owned[form], walk)
    ][:MAX_FORMS]
    boxes = (_markup(None, [control], walk) for control in owned[None] if _is_search_box(control))
    return [*forms, *islice(boxes, MAX_FORMS - len(forms))]


def _parts(form: Element, controls: list[_Control], walk: _FormsWalk) -> list[Markup]:
    """A form that wraps a search and something else, as ASP.NET wraps a whole page, is read as one form for each."""
    whole = _markup(form, controls, walk)
    if len(controls) > MAX_FIELDS or len(groups := _groups_of(whole.fields)) < 2:
        return [whole]
    hidden = [control for control in controls if control.type == "hidden"]
    parts = (_markup(form, [*hidden, *(controls[at] for at in group)], walk) for group in groups)
    # The form's own text and names are those of all its groups.
    return [
        replace(part, names="", text=" ".join(field.label for field in part.fields if field.is_entered))
        for part in parts
    ]


def _groups_of(fields: Sequence[Field]) -> list[list[int]]:
    """The places of the visible fields of each purpose, such as a login and a search. One purpose gives no group.

    A button in the middle of a search, before its filters, must not cut it in two. So a form is divided only where it
    has a search, and either a part that sends something away or a framework that puts one form around the page.
    """
    runs = _runs(fields)
    searches = [run for run in runs if _is_search([fields[at] for at in run])]
    wraps_page = any(field.name in _PAGE_STATE for field in fields)
    sends = any(fields[at].type in _SENT_AWAY for run in runs if run not in searches for at in run)
    return runs if searches and (wraps_page or sends) else []


def _runs(fields: Sequence[Field]) -> list[list[int]]:
    """A run of fields ends with its buttons. A login may have a link for a button, so its own fields end it too."""
    visible = [at for at, field in enumerate(fields) if field.type != "hidden"]
    runs: list[list[int]] = [[]]
    for at, after in zip(visible, [*visible[1:], None], strict=False):
        new = fields[at]
        so_far = {fields[earlier].type for earlier in runs[-1]}
        begins_login = (
            new.type in (*TYPED, "email") and after is not None and fields[after].type == "password"
        )
        ends_login = "password" in so_far and new.type not in _OF_LOGIN
        if new.is_entered and so_far - BUTTONS and (so_far & BUTTONS or begins_login or ends_login):
            runs.append([])
        runs[-1].append(at)
    return runs


def _is_search(fields: Sequence[Field]) -> bool:
    if any(field.type in _SENT_AWAY for field in fields) or not any(field.is_entered for field in fields):
        return False
    concepts = concepts_of(" ".join(f"{field.name} {field.label} {field.type}" for field in fields))
    return "search" in concepts or {"library", "code"} <= concepts


def shown_text(element: Element) -> str:
    """The start of an element's text, with its images' alt and title."""
    parts = []
    for node in islice(element.descendants, _MAX_NODES_READ):
        if isinstance(node, Text):
            if not (isinstance(node.parent, Element) and node.parent.tag in _NOT_SHOWN):
                parts.append(node.data[:MAX_VALUE_LENGTH])
        elif isinstance(node, Element) and node.tag == "img":
            parts.append(f" {attributes(node, 'alt', 'title')} ")
    return _short("".join(parts))


def attributes(element: Element, *names: str) -> str:
    return " ".join(dict.fromkeys(text for name in names if (text := _short(element.attr(name) or ""))))


def _short(text: str) -> str:
    return " ".join(text[:MAX_VALUE_LENGTH].split())[:MAX_LABEL_LENGTH]


def _type_of(element: Element) -> str:
    written = (element.attr("type") or "").lower()
    if element.tag == "input":
        return written if written in _INPUT_TYPES else "text"
    if element.tag == "button":
        return written if written in ("button", "reset") else "submit"
    return element.tag


def _adopt_strays(walk: _FormsWalk, body: bytes) -> None:
    """Give a form the controls written before its end tag, though the tree closed it earlier.

    `<table><form><tr>` leaves an empty form element. A browser's parser remembers the open form; the tree
    does not, so the tags are scanned for it. Latin-1 keeps the tags of any ASCII-based encoding.
    """
    owners: dict[tuple[str, ...], deque[Element | None]] = defaultdict(deque)
    forms = iter(walk.forms)
    current = None
    templates = 0
    for token in turbohtml.tokenize(body.decode("latin-1")):
        opens = token.type is TokenType.START_TAG
        if not opens and token.type is not TokenType.END_TAG:
            continue
        if token.tag == "template":
            if templates or token.attr("shadowrootmode") is None:  # a shadow tree is part of the page
                templates = max(0, templates + (1 if opens else -1))
        elif templates:
            continue
        elif token.tag == "form" and not opens:
            current = None
        elif token.tag == "form" and current is None:
            current = next(forms, None)
        elif opens and token.tag in _CONTROLS and token.attr("disabled") is None:
            owners[_signature(token)].append(current)
    for control in walk.controls:
        written = owners[_signature(control.element)]
        if written and (owner := written.popleft()) is not None and control.owner is None:
            control.owner = owner
            walk.texts[owner].append(control.before)


def _signature(tag: Element | Token) -> tuple[str, ...]:
    # By name rather than by order: the parser moves what stands between a table's cells to before the table.
    values = (tag.attr(name) or "" for name in ("name", "id", "type"))
    return (tag.tag or "", *(value if value.isascii() else "?" for value in values))


def _is_search_box(control: _Control) -> bool:
    names = attributes(control.element, "type", "name", "id", "class", "role", "placeholder", "aria-label")
    return control.type in TYPED and bool(concepts_of(names) & {"search", "query"})


def _markup(form: Element | None, controls: list[_Control], walk: _FormsWalk) -> Markup:
    if len(controls) > MAX_FIELDS:
        # Hundreds of hidden fields or checkboxes must not push out the box and the button.
        kept = sorted(controls, key=lambda control: control.type in {"hidden", *_TICKED})[:MAX_FIELDS]
        ids = set(map(id, kept))
        controls = [control for control in controls if id(control) in ids]
    fields = tuple(_field(control, walk) for control in controls)
    shown = [control for control in controls if control.type != "hidden"]
    field_names = " ".join(attributes(control.element, "id", "class") for control in shown)
    if form is None:
        return Markup(None, "get", fields, "", field_names, "")
    # Enter presses the first submit button, which may send the form elsewhere.
    button = next((control.element for control in shown if control.type in ("submit", "image")), form)
    action = button.attr("formaction") or form.attr("action") or ""
    method = (button.attr("formmethod") or form.attr("method") or "").lower()
    return Markup(
        action=None if method == "dialog" else action.strip(),
        method="post" if method == "post" else "get",
        fields=fields,
        names=attributes(form, "id", "name", "class", "role", "aria-label"),
        field_names=field_names,
        text=" ".join(walk.texts[form][:_MAX_TEXTS]),
        accepted_charsets=tuple(attributes(form, "accept-charset").replace(",", " ").split()),
    )


def _field(control: _Control, walk: _FormsWalk) -> Field:
    element = control.element
    name = (element.attr("name") or "")[:MAX_LABEL_LENGTH]
    label = "" if control.type == "hidden" else _label(control, walk)
    if control.type == "select":
        listed = islice(element.iter_elements("option"), MAX_OPTIONS)
        options = tuple(_option(option) for option in listed if "disabled" not in option.attrs)
        selected = element.select_one("option[selected]:not([disabled])")
        first = options[0][0] if options and "multiple" not in element.attrs else ""
        default = first if selected is None else _option(selected)[0]
        return Field(name, "select", default, label, options, selected is not None)
    value = element.text if control.type == "textarea" else element.attr("value")
    if value is None:
        value = "on" if control.type in _TICKED and "value" not in element.attrs else ""
    checked = control.type in _TICKED and "checked" in element.attrs
    return Field(name, control.type, value[:MAX_VALUE_LENGTH], label, checked=checked)


def _option(option: Element) -> tuple[str, str]:
    text = shown_text(option)
    value = (option.attr("value") or "") if "value" in option.attrs else text
    return value[:MAX_VALUE_LENGTH], text or attributes(option, "label")


def _label(control: _Control, walk: _FormsWalk) -> str:
    element = control.element
    if control.type in BUTTONS:
        caption = shown_text(element) if element.tag == "button" else attributes(element, "value", "alt")
        return caption or attributes(element, "aria-label", "title")
    own_id = element.attr("id")
    tag = walk.labels.get(own_id, control.wrapper) if own_id else control.wrapper
    named = (walk.by_id.get(name) for name in attributes(element, "aria-labelledby").split()[:4])
    stated = (
        " ".join(shown_text(source) for source in named if source is not None)
        or attributes(element, "aria-label")
        or ("" if tag is None else " ".join(walk.texts[tag]))
    )
    hint = attributes(element, "placeholder", "title")
    return _short(" ".join(dict.fromkeys((stated, hint)))) or control.after or control.before
