"""The links that are no <a href>: elements and scripts that send the browser on when a visitor clicks or chooses."""

import re
from collections.abc import Iterator

from turbohtml import Element

from webcensus.page.scripts.effects import MAX_CODE, Clicks
from webcensus.page.tree import Tree

_EVENTS = ("onclick", "ondblclick", "onmousedown", "onmouseup")
_CLICKABLE = ", ".join(
    [
        *(f"[{event}]" for event in _EVENTS),
        "a[href*='javascript:' i], area",
        "[data-href]:not(link, style, script)",
    ]
)
# Most code has none of these, and needs no closer reading.
_LEAVES = re.compile(
    r"location(?:\.href|\.pathname)?\s*=[^=]|location\.(?:assign|replace)|\bopen\s*\(|\(location\)"
)
_FUNCTION = re.compile(
    r"function\s+([\w$]+)|(?<![\w$])([\w$]++)\s*+[=:]\s*+(?:function|\([^()]{0,99}\)\s*=>)"
)
_CALL = re.compile(r"(?<![\w$])([\w$]++)\s*+\(")
# What asks "are you sure?" changes something.
_ASKS_FIRST = re.compile(r"confirm\w{0,30}\s*\(", re.IGNORECASE)
_ATTRIBUTE = re.compile(
    r"""this\.getAttribute\(["']([\w-]+)["']\)|\$\(this\)\.(?:attr|data)\(["']([\w-]+)["']\)"""
)
_ADDRESS = re.compile(r"(?:https?://|\.{0,2}/)\S*|[\w/-]+\.(?:s?html?|php|aspx?|jsp|cfm)(?:\?\S*)?")


def scripted_links(tree: Tree, url: str) -> Iterator[tuple[Element | None, str]]:
    """Each reference, with the element that leads to it if that is known."""
    clicks = Clicks(url)
    leaving: set[str] = set()  # the functions of the scripts that can leave the page
    for script in tree.inline_scripts():
        if len(script) <= MAX_CODE and _LEAVES.search(script) and not _ASKS_FIRST.search(script):
            leaving.update(declared or assigned for declared, assigned in _FUNCTION.findall(script))
            yield from ((None, target) for target in clicks.targets(script, {}))
    for element in tree.select_bounded(_CLICKABLE):
        scheme, _, in_href = (element.attr("href") or "").partition(":")
        handlers = [element.attr(event) or "" for event in _EVENTS]
        code = "\n;".join(
            filter(None, [*handlers, in_href if scheme.strip().lower() == "javascript" else ""])
        )
        if _ASKS_FIRST.search(code) or "data-confirm" in element.attrs or "data-method" in element.attrs:
            continue
        if (reference := element.attr("data-href")) and not reference.startswith("{"):
            yield element, reference
        if _LEAVES.search(code) or not leaving.isdisjoint(_CALL.findall(code)):
            code = _ATTRIBUTE.sub(lambda found: _property(found[1] or found[2]), code).replace(
                "this.dataset.", "this."
            )
            values = {_property(name): element.attr(name) or "" for name in element.attrs}
            yield from ((element, target) for target in clicks.targets(code, values))
    # A jump menu's handler is often in a script file, but its options are plainly addresses.
    for option in tree.document.select("select[onchange]:not([onchange*=submit i]) option[value]"):
        if _ADDRESS.fullmatch(reference := option.attr("value") or ""):
            yield option, reference


def _property(attribute: str) -> str:
    """One name for the many ways in which a handler reads an attribute of its element."""
    first, *rest = attribute.removeprefix("data-").split("-")
    return f"this.{first}{''.join(map(str.title, rest))}"
