"""JavaScript as nested tokens, with the different spellings of one thing made alike.

A chain of properties is one token however it is written, so `document["coo" + "kie"]` gives `document.cookie`.
Strings are unescaped and joined, comments are dropped, and a line break that ends a statement becomes `;`.
"""

import re
from typing import NamedTuple, TypeAlias


class Quoted(NamedTuple):
    text: str


class Bracketed(NamedTuple):
    bracket: str
    tokens: list["Token"]


Token: TypeAlias = str | Quoted | Bracketed

_TOKEN = re.compile(
    r"""(?P<space>\s+ | (?://|<!--|(?<![\w)\]])-->).* | /\*(?s:.*?)(?:\*/|\Z))
      | (?P<quote>["'])(?P<string>(?:\\(?s:.)|(?!(?P=quote))[^\\\n])*+)(?P=quote)?
      | `(?P<template>(?:\\(?s:.)|[^\\`])*+)`?
      | (?P<word>\.?[\w$]++(?:\.[\w$]++)*+)
      | [=!]==? | => | && | \|\| | \+\+ | [-+*<>|&]= | \S""",
    re.VERBOSE,
)
_REGULAR_EXPRESSION = re.compile(r"/(?:\\.|\[(?:\\.|[^\\\]\n]){0,100}+\]|[^\\/\[\n]){1,300}+/")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\n": ""}
_NAME = re.compile(r"[\w$.]{1,200}+")
_NEEDS_MORE = frozenset({"var", "let", "const", "new", "typeof", "function", "else", "do", "return"})
HEADED = ("if", "for", "while", "switch", "catch", "with")  # these take (...) and then a statement


def tokens_of(code: str) -> list[Token]:
    """Any text gives tokens: this does not raise on bad syntax."""
    open_groups = [Bracketed("", [])]
    at, after_break = 0, False
    while found := _TOKEN.match(code, at):
        tokens = open_groups[-1].tokens
        text, at = found[0], found.end()
        if found["space"]:
            after_break |= "\n" in text
            continue
        if found["word"]:
            _add_word(tokens, text, after_break)
        elif found["quote"]:
            _add_string(tokens, found["string"])
        elif (template := found["template"]) is not None and "${" not in template:
            _add_string(tokens, template)
        elif text in ("(", "[", "{"):
            open_groups.append(Bracketed(text, []))
        elif text in (")", "]", "}") and len(open_groups) > 1:
            closed = open_groups.pop()
            _add_group(open_groups[-1].tokens, closed)
        elif text == "/" and not _ends_value(tokens) and (pattern := _REGULAR_EXPRESSION.match(code, at - 1)):
            tokens.append(Bracketed("/", []))
            at = pattern.end()
        else:
            tokens.append(text)
        after_break = False
    return open_groups[0].tokens


def is_name(token: Token) -> bool:
    return isinstance(token, str) and _NAME.fullmatch(token) is not None and token not in _NEEDS_MORE


def split(tokens: list[Token], separator: str) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _ends_value(tokens: list[Token]) -> bool:
    if not tokens or (len(tokens) > 1 and tokens[-2] in HEADED):
        return False
    return not isinstance(tokens[-1], str) or tokens[-1] == "++" or is_name(tokens[-1])


def _add_word(tokens: list[Token], word: str, after_break: bool) -> None:
    if word.startswith(".") and tokens and is_name(tokens[-1]):
        tokens[-1] = f"{tokens[-1]}{word}"
    elif after_break and not word.startswith(".") and _ends_value(tokens):
        tokens += [";", word]
    else:
        tokens.append(word)


def _unescaped(escape: re.Match[str]) -> str:
    byte, code_point, letter = escape.groups()
    return _ESCAPED.get(letter, letter) if letter else chr(int(byte or code_point, 16))


def _add_string(tokens: list[Token], written: str) -> None:
    text = _ESCAPE.sub(_unescaped, written)
    match tokens[-2:]:
        case [Quoted(before), "+"]:
            tokens[-2:] = [Quoted(before + text)]
        case _:
            tokens.append(Quoted(text))


def _add_group(tokens: list[Token], group: Bracketed) -> None:
    match group:
        case Bracketed("[", [Quoted(name)]) if _ends_value(tokens) and is_name(name):
            _add_word(tokens, f".{name}", after_break=False)
        case _:
            tokens.append(group)
