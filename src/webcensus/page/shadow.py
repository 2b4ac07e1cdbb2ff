"""Declarative shadow DOM: a template that is shown in its parent, with the parent's children in its slots.

The parser can attach shadow roots itself, but its searches do not enter them, and it hides the closed ones.
"""

from turbohtml import Document, DocumentFragment, Element, Namespace, Node, Text

MAX_SHADOW_ROOTS = 2000
_MAX_NESTING = 20  # each tree is walked once for each that it lies in

_HOSTS = frozenset(
    {
        "article",
        "aside",
        "blockquote",
        "body",
        "div",
        "footer",
        "header",
        "main",
        "nav",
        "p",
        "section",
        "span",
    }
    | {"h1", "h2", "h3", "h4", "h5", "h6"}
)
_OF_THE_DOCUMENT = ("title", "base", "meta")  # these have no effect in a shadow tree
_ACT_UNSEEN = frozenset({*_OF_THE_DOCUMENT, "script", "link"})


def settle_templates(document: Document) -> None:
    """Put each shadow tree where it is shown, and empty all other templates."""
    roots: dict[Element, Element] = {}
    inert = []
    for template in document.select("template"):
        if template.namespace is not Namespace.HTML:
            continue
        host = template.parent
        if (
            (template.attr("shadowrootmode") or "").lower() in ("open", "closed")
            and isinstance(host, Element)
            and (host.tag in _HOSTS or "-" in host.tag)
            and host not in roots
            and len(roots) < MAX_SHADOW_ROOTS
            and sum(isinstance(above, DocumentFragment) for above in template.ancestors) < _MAX_NESTING
        ):
            roots[host] = template
        else:
            inert.append(template)
    for template in inert:
        template.clear()
    # From the inside out, so that the slots that a tree still has are its own.
    for host, template in reversed(roots.items()):
        _flatten(host, template)


def _flatten(host: Element, template: Element) -> None:
    template.extract()
    slots = []
    for element in list(template.iter_elements(("slot", *_OF_THE_DOCUMENT))):
        if element.tag == "slot":
            slots.append(element)
        elif element.namespace is Namespace.HTML:
            element.extract()
    assigned: dict[str, list[Node]] = {}
    for child in host.children:
        if isinstance(child, Element) and child.tag in _ACT_UNSEEN:
            continue
        child.extract()
        if isinstance(child, Element | Text):
            name = child.attr("slot") if isinstance(child, Element) else None
            assigned.setdefault(name or "", []).append(child)
    for slot in slots:
        if nodes := assigned.pop(slot.attr("name") or "", None):
            slot.clear()
            slot.extend(nodes)
        if slot.parent is not None:  # it may have been the fallback of another
            slot.unwrap()
    for content in template.children:
        host.extend(content.children)
