"""Whether scripts set a cookie, and where they send the browser, by themselves or at a click.

The walk takes the statements in order. It enters the functions that they name, and those that wait for the
page to load or for a short timer, but no handler of a click or the like. It tests no condition: what stands under
one is possible, and the rest is sure. Its only values are strings that are spelled out, and the parts of the page's
own URL.
"""

import base64
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from turbohtml import Element

from webcensus.page.parsed import Parsed
from webcensus.page.script_tokens import HEADED, Bracketed, Quoted, Token, is_name, split, tokens_of
from webcensus.page.tree import Tree
from webcensus.page.urls import MAX_DELAY_SECONDS, MAX_RELOAD_SECONDS, resolve_url

MAX_CODE = 30_000  # characters; more is an application
_MAX_HANDLER_CODE = 100_000  # of all of a page's handlers, with the scripts that they call
_MAX_DEPTH = 60
_MAX_TERMS = 40  # of an expression whose value is wanted
_MAX_VALUE = 8000

_GLOBAL = re.compile(r"(?:(?:window|self|top|parent|globalThis|document)\.)+")
_OUTER_WINDOW = re.compile(r"(?:window\.)?(?:top|parent)\.")
_RELOAD = re.compile(r"(?:(?:.*location|[\w$]{0,2})\.)?reload(?:\.bind|\.call|\.apply)?")
_LOADING = re.compile(r"(?:on)?(?:load|DOMContentLoaded|readystatechange|pageshow|ready)")
_HANDLER = re.compile(r"on[a-z]{4,}")
_SETS_COOKIE = re.compile(r"(?:.*\.)?(?:cookies?(?:store)?\.set|(?:set|create|write)_?cookie)", re.IGNORECASE)
_LISTENS = frozenset({"addEventListener", "attachEvent", "on", "one", "bind"})
_WAITS_FOR_VISITOR = frozenset(
    {"click", "change", "submit", "keyup", "keydown", "keypress", "hover", "scroll"}
)
_CALLS_SOON = frozenset({"", "$", "jQuery", "ready", "load", "requestAnimationFrame"})
_OWN_WINDOW = ("_self", "_top", "_parent")


class Jump(NamedTuple):
    to: str | None
    """None where it is computed."""
    sure: bool
    delay: float
    """In seconds."""


@dataclass(slots=True)
class Effects:
    sets_cookie: bool = False
    jumps: list[Jump] = field(default_factory=list)


class _Function(NamedTuple):
    parameters: list[Token]
    body: list[Token]
    end: int
    """Where the tokens after it start."""


class _TooIntricate(Exception):
    pass


def effects_of(scripts: Iterable[str], url: str) -> Effects:
    """Read the scripts of the page at `url`, in order. Very long or deeply nested ones have no known effects."""
    walk = _ScriptWalk(url)
    try:
        for code in scripts:
            walk.script(code, sure=True)
    except _TooIntricate:
        return Effects()
    return walk.effects


class Clicks:
    """Where the scripts of the page at `url` can send a visitor who acts. This walk enters every handler."""

    def __init__(self, url: str) -> None:
        self._walk = _ScriptWalk(url, acts=True)

    def targets(self, code: str, values: Mapping[str, str]) -> list[str]:
        """The references that `code` spells out, given the `values` of some names and the functions of earlier code."""
        return [jump.to for jump in self._walk.afresh(code, values) if jump.to]


class _ScriptWalk:
    def __init__(self, url: str, *, acts: bool = False) -> None:
        self.effects = Effects()
        self._acts = acts
        self._url = url
        self._values = _parts_of(url)
        self._aliases: dict[str, str] = {}
        self._functions: dict[str, _Function] = {}
        self._entered: set[tuple[str, bool]] = set()
        self._code_left, self._depth, self._returns = _MAX_HANDLER_CODE if acts else MAX_CODE, 0, 0
        self._delay = 0.0

    def script(self, code: str, sure: bool) -> None:
        self._spend(len(code))
        self._body(tokens_of(code), sure)

    def _spend(self, characters: int) -> None:
        self._code_left -= characters
        if self._code_left < 0:
            raise _TooIntricate

    def afresh(self, code: str, values: Mapping[str, str]) -> list[Jump]:
        self.effects, self._depth = Effects(), 0
        self._entered.clear()
        self._values |= values
        with suppress(_TooIntricate):
            self.script(code, sure=True)
        self._values |= dict.fromkeys(values)
        return self.effects.jumps

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise _TooIntricate
        yield
        self._depth -= 1

    def _body(self, tokens: list[Token], sure: bool) -> None:
        """A `return` in a function has no bearing on its caller."""
        returns = self._returns
        self._block(tokens, sure)
        self._returns = returns

    def _block(self, tokens: list[Token], sure: bool) -> None:
        for at in range(len(tokens)):  # a function may be called above its declaration
            match tokens[at : at + 4]:
                case ["function", str(name), Bracketed("(", parameters), Bracketed("{", body)]:
                    self._functions[name] = _Function(parameters, body, at + 4)
        at, returns = 0, self._returns
        while at < len(tokens):
            with self._deeper():
                at = self._statement(tokens, at, sure and self._returns == returns)

    def _statement(self, tokens: list[Token], at: int, sure: bool) -> int:
        """Walk the statement that starts at `at`, and give where the next one starts."""
        match tokens[at : at + 4]:
            case [Bracketed("{", block), *_]:
                self._block(block, sure)
                return at + 1
            case ["try" | "finally" | "do" | "async", *_]:
                return at + 1
            case ["function", str(), Bracketed(), Bracketed()]:
                return at + 4
            case [keyword, Bracketed("(", condition), *_] if keyword in HEADED:
                self._expression(condition, sure)
                with self._deeper():
                    return self._branches(tokens, at + 2, sure)
        end = next((end for end in range(at, len(tokens)) if tokens[end] == ";"), len(tokens))
        self._expression(tokens[at:end], sure)
        if tokens[at : at + 1] in (["return"], ["throw"]):
            self._returns += 1
        return end + 1

    def _branches(self, tokens: list[Token], at: int, sure: bool) -> int:
        """Where the special cases all leave the page, the last `else` is what happens to any other visitor."""
        jumps = len(self.effects.jumps)
        at = self._statement(tokens, at, sure=False)
        if tokens[at : at + 2] == [";", "else"]:
            at += 1
        if tokens[at : at + 1] != ["else"]:
            return at
        return self._statement(tokens, at + 1, sure and len(self.effects.jumps) > jumps)

    def _expression(self, tokens: list[Token], sure: bool) -> None:
        with self._deeper():
            for part in split(tokens, ","):
                at, part_is_sure = 0, sure
                while at < len(part):
                    part_is_sure &= part[at] not in ("&&", "||", "?", "case")
                    at = self._term(part, at, part_is_sure)

    def _term(self, tokens: list[Token], at: int, sure: bool) -> int:
        """Walk what starts at `at` in an expression, and give where the rest starts."""
        if self._acts:  # each handler may enter the same functions again
            self._spend(1)
        if function := _function_at(tokens, at):
            self._body(function.body, sure)
            return function.end
        match tokens[at : at + 3]:
            case ["var" | "let" | "const", "location", *_]:
                return at + 2
            case [str(name), "=" | "+=" | ":" as operator, _] if is_name(name):
                last = _last(name)
                if _HANDLER.fullmatch(last):
                    return at + 2 if self._acts or _LOADING.fullmatch(last) else len(tokens)
                if function := _function_at(tokens, at + 2):
                    self._functions[last] = function
                    return function.end
                if operator != ":":
                    before: list[Token] = [name, "+"] if operator == "+=" else []
                    self._assign(name, before + tokens[at + 2 : at + 3 + _MAX_TERMS], sure)
                return at + 2
            case ["$" | "jQuery", Bracketed("(", [str(name)]), ".attr" | ".prop"] if (
                self._plain(name) == "location"
            ):
                match tokens[at + 3 : at + 4]:
                    case [Bracketed("(", [Quoted("href"), ",", *value])]:
                        self._jump(self._value(value), sure)
                return at + 3
            case [str(name), Bracketed("(", arguments), *_] if is_name(name):
                self._call(self._plain(name), split(arguments, ","), sure)
                return at + 2
            case [str(name), *_]:
                self._enter(_last(name), [], sure)
            case [Bracketed(bracket, inside), *_]:
                self._expression(inside, sure and bracket == "(")
        return at + 1

    def _assign(self, name: str, tokens: list[Token], sure: bool) -> None:
        target = self._plain(name) if "." in name else name
        value = self._value(tokens)
        if name.endswith(".cookie"):
            self.effects.sets_cookie = True
        elif target in ("location", "location.href", "location.pathname"):
            # `if (top != self)` leaves a stranger's frame.
            if sure or self._acts or not _OUTER_WINDOW.match(name):
                self._jump(value, sure)
        elif target == "location.search":
            self._jump(value and f"?{value.removeprefix('?')}", sure)
        elif (
            len(tokens) == 1
            and isinstance(tokens[0], str)
            and self._plain(tokens[0]) in ("location", "window")
        ):
            self._aliases[name] = self._plain(tokens[0])
        elif not target.startswith("location."):
            self._values[target] = value if sure else None

    def _call(self, name: str, arguments: list[list[Token]], sure: bool) -> None:
        method = _last(name)
        first = self._value(arguments[0])
        second = arguments[1] if len(arguments) > 1 else []
        self.effects.sets_cookie |= bool(_SETS_COOKIE.fullmatch(name) or (method == "cookie" and second))
        if _RELOAD.fullmatch(name) or (name == "history.go" and arguments[0] in ([], ["0"])):
            self._jump(self._url, sure)
        elif name in ("location.replace", "location.assign", "navigate", "navigation.navigate") or (
            name == "open" and (self._acts or self._value(second) in _OWN_WINDOW)
        ):
            self._jump(first, sure)
        elif method == "submit" and not arguments[0]:
            self._jump(None, sure)
        elif name in ("setTimeout", "setInterval", "eval"):
            before = self._delay
            delay = self._seconds(second)
            self._delay += delay or 0
            if self._delay <= MAX_DELAY_SECONDS:
                self._callback(arguments[0], sure and delay is not None)
            self._delay = before
        elif method in _LISTENS and first is not None:
            if self._acts or any(map(_LOADING.fullmatch, first.split())):
                self._callback(arguments[-1] if self._acts else second, sure)
        elif self._acts or method not in _WAITS_FOR_VISITOR:
            self._enter(method, arguments, sure)
            for argument in arguments:
                self._expression(argument, sure and (self._acts or method in _CALLS_SOON))

    def _callback(self, tokens: list[Token], sure: bool) -> None:
        with self._deeper():
            if (code := self._value(tokens)) is None:
                self._expression(tokens, sure)
            else:
                self.script(code, sure)

    def _enter(self, name: str, arguments: list[list[Token]], sure: bool) -> None:
        if name in self._functions and (name, sure) not in self._entered:
            self._entered.add((name, sure))
            parameters, body, _ = self._functions[name]
            names = [token for token in parameters if isinstance(token, str) and token != ","]
            self._values |= dict.fromkeys(names) | dict(zip(names, map(self._value, arguments), strict=False))
            self._body(body, sure)

    def _jump(self, reference: str | None, sure: bool) -> None:
        if not (reference or "").removeprefix(self._url).startswith("#"):  # which only scrolls
            self.effects.jumps.append(Jump(reference, sure, self._delay))

    def _plain(self, name: str) -> str:
        """`window.top.location.href` is `location.href`, and so is `l.href` after `l = location`."""
        first, dot, rest = name.partition(".")
        name = self._aliases.get(first, first) + dot + rest
        return name[found.end() :] if (found := _GLOBAL.match(name)) else name

    def _value(self, tokens: list[Token]) -> str | None:
        """The string that a sum of known terms makes."""
        if len(tokens) > _MAX_TERMS:
            return None
        text = ""
        for term in split(tokens, "+"):
            if (part := self._term_value(term)) is None or len(text := text + part) > _MAX_VALUE:
                return None
        return text

    def _term_value(self, term: list[Token]) -> str | None:
        with self._deeper():
            match term:
                case [Quoted(text)]:
                    return text
                case [Bracketed("(", inside)]:
                    return self._value(inside)
                case [str(name)]:
                    return name if name.isdecimal() else self._values.get(self._plain(name))
                case [str(name), Bracketed("(", [])] if name.endswith(".toString"):
                    return self._values.get(self._plain(name.removesuffix(".toString")))
                case [str(name), Bracketed("(", inside)] if (encoded := self._value(inside)) is not None:
                    return _decoded(self._plain(name), encoded)
        return None

    def _seconds(self, tokens: list[Token]) -> float | None:
        factors = (self._value(factor) or "".join(map(str, factor[:1])) for factor in split(tokens, "*"))
        with suppress(ValueError):
            return math.prod(map(float, factors)) / 1000 if tokens else 0
        return None


def _function_at(tokens: list[Token], at: int) -> _Function | None:
    match tokens[at : at + 4]:
        case ["function", Bracketed("(", parameters), Bracketed("{", body), *_]:
            return _Function(parameters, body, at + 3)
        case ["function", str(), Bracketed("(", parameters), Bracketed("{", body)]:
            return _Function(parameters, body, at + 4)
        case [head, "=>", first, *_]:
            parameters = head.tokens if isinstance(head, Bracketed) else [head]
            if isinstance(first, Bracketed) and first.bracket == "{":
                return _Function(parameters, first.tokens, at + 3)
            return _Function(parameters, tokens[at + 2 :], len(tokens))
    return None


def _last(name: str) -> str:
    return name.rpartition(".")[2]


def _decoded(function: str, text: str) -> str | None:
    if function in ("unescape", "decodeURI", "decodeURIComponent"):
        return unquote(text)
    with suppress(ValueError):
        return base64.b64decode(f"{text}==").decode("latin-1") if function == "atob" else None
    return None


def _parts_of(url: str) -> dict[str, str | None]:
    parts = urlsplit(url)
    return {
        "URL": url,
        "location": url,
        "location.href": url,
        "location.origin": f"{parts.scheme}://{parts.netloc}",
        "location.protocol": f"{parts.scheme}:",
        "location.host": parts.netloc,
        "location.hostname": parts.hostname,
        "location.pathname": parts.path,
        "location.search": parts.query and f"?{parts.query}",
        "location.hash": "",
    }


# Telling the pages that are there only to move a browser on: to another URL, or back to themselves with a cookie.

MAX_NOTICE_LINKS = 3
# In characters of text: a challenge may explain itself in several languages, where "we have moved" is short.
MAX_CHALLENGE, MAX_NOTICE, _MAX_CAPTION = 1000, 400, 40
# Beside several files of script, more inline code than this makes the page an application's shell.
_MAX_FILES, _MAX_CODE_BESIDE_FILES = 2, 3000

# Most scripts have none of these, and need no closer reading. Escapes and sums may hide a word.
_SIGNS = ("locat", "cookie", "reload", "history", "submit", "navigate", ".open", "eval", "\\x", "\\u00")
_ABOUT_THE_BROWSER = re.compile(r"javascript|cookie|brows|wait|moment|redirect|verif|loading", re.IGNORECASE)


class Onward(NamedTuple):
    challenge: str | None = None
    """The evidence that the page is a test of the browser."""
    target: str | None = None
    """The other URL that its script spells out and goes to."""
    sets_cookie: bool = False
    leaves: bool = False
    """Whether its script goes somewhere, be that known or not."""


def onward_of(page: Parsed, url: str, text: str, links: Sequence[str]) -> Onward:
    """`text` is the page's visible text, which must have been read from this tree."""
    if len(links) > MAX_NOTICE_LINKS:
        return Onward()
    text = " ".join(text.split(None, MAX_CHALLENGE))
    if len(text) > MAX_CHALLENGE:
        return Onward()
    # Cloudflare adds its scripts to any page.
    files = [source for source in page.tree.script_sources() if source and "/cdn-cgi/" not in source]
    scripts = page.tree.inline_scripts()
    code = " ".join(scripts)
    if len(code) > (MAX_CODE if len(files) <= _MAX_FILES else _MAX_CODE_BESIDE_FILES):
        return Onward()
    if not (page.reloads or any(sign in code for sign in _SIGNS)) or (own := resolve_url(url, "")) is None:
        return Onward()
    effects = effects_of(scripts, own)
    jumps = [jump._replace(to=None if jump.to is None else page.resolve(jump.to)) for jump in effects.jumps]
    # A challenge may count its tries in the query, and one with a computed URL cannot be told from a reload.
    path = own.partition("?")[0]
    back = [jump for jump in jumps if (jump.to or own).partition("?")[0] == path]
    refreshes = page.reloads or (page.refresh or "").partition("?")[0] == path
    reloads = refreshes or any(jump.sure and jump.delay <= MAX_RELOAD_SECONDS for jump in back)
    if effects.sets_cookie and (reloads or (back and not files and _is_bare(text))):
        return Onward("its script sets a cookie, and it reloads")
    given_cookie = any(name.lower() == "set-cookie" for name, _ in page.headers)
    comes_again = any(jump.sure and jump.to == own for jump in back) or (page.reloads and given_cookie)
    if comes_again and not (text or page.tree.has_media()):
        return Onward("it shows nothing, and reloads")
    # "Click here if you are not redirected" vouches for a jump at the end of a countdown.
    linked = {page.resolve(link) for link in links}
    taken = [jump.to for jump in jumps if jump.sure or (jump.delay and jump.to and linked == {jump.to})]
    if not taken and not text and all("//" in file for file in files) and not page.tree.has_media():
        # With nothing to show and no script file of its own, it is there to choose a language or a country.
        targets = [jump.to for jump in jumps if jump.to]
        if len(set(targets) - {own}) > 1:
            taken.extend(targets)
    if not taken or len(text) > MAX_NOTICE:
        return Onward(sets_cookie=effects.sets_cookie)
    return Onward(
        target=None if taken[-1] == own else taken[-1], sets_cookie=effects.sets_cookie, leaves=True
    )


def _is_bare(text: str) -> bool:
    """Whether the page has nothing to show a browser that does not reload it."""
    return len(text) <= (MAX_NOTICE if _ABOUT_THE_BROWSER.search(text) else _MAX_CAPTION)


# The links that are no <a href>: elements and scripts that send the browser on when a visitor clicks or chooses.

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
