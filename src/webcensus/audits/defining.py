"""What a question of one's own may be called and may offer, and when it may still be changed."""

import re
import unicodedata
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from webcensus.audits.sheet import SETTLES, SKIP
from webcensus.errors import InputError
from webcensus.estimators.audit.categories import OF_CATEGORIES
from webcensus.estimators.audit.questions import DEEP_SITE, DEFAULT_LABELS, answers_to
from webcensus.estimators.deep.units import OF_DEEP_WEB
from webcensus.estimators.dimensions import UNKNOWN
from webcensus.present.plain_text import printable
from webcensus.store.folder import Folder
from webcensus.store.hosts import RESERVED
from webcensus.store.manifest import StoredQuestion

_MOST_CHOICES, _LONGEST_CHOICE = 100, 80
_OF_THE_SHEET = ("order", "url", "text", "form_pages", SETTLES)


def folded(choice: str) -> str:
    """Choices that a person would take for the same are the same in this form."""
    return unicodedata.normalize("NFC", " ".join(choice.split())).casefold()


def define_question(folder: Folder, name: str, choices: Sequence[str], where: str | None) -> StoredQuestion:
    """Put it in the manifest, which is not saved. What is not given stays as it was."""
    if name in (OF_DEEP_WEB, OF_CATEGORIES):
        raise InputError(
            f"the audit of {name} has its own choices and sites: give --of a name for your question"
        )
    folder.require_finished()
    before = folder.manifest.questions.get(name)
    question = before.copy() if before else StoredQuestion(choices=[], where=None, labels=DEFAULT_LABELS)
    if choices or not before:
        question["choices"] = _choices(choices)
    if where is not None:
        question["where"] = where.strip() or None
    with folder.connect() as db:
        if not before:
            _check_name(db, name)
        elif answers_to(db, name):
            mend = "leave that option out, or ask anew under another --of"
            if set(question["choices"]) != set(before["choices"]):
                raise InputError(
                    f"{name} has answers, so its --choices stay {', '.join(before['choices'])}: {mend}"
                )
            if question["where"] != before["where"]:
                raise InputError(f"{name} has answers, so its --where cannot change: {mend}")
    folder.manifest.questions[name] = question
    return question


def _check_name(db: DuckDBPyConnection, name: str) -> None:
    if not re.fullmatch(r"[^\W\d_]\w{0,39}", name) or name != name.casefold():
        raise InputError(
            f"--of takes a word such as sector, of up to 40 letters, digits and _, not {name!r:.200}"
        )
    if name in (*map(str.lower, db.sql("FROM hosts").columns), *RESERVED, *_OF_THE_SHEET, DEEP_SITE):
        raise InputError(f"{name} is the name of a column already: give --of another")
    keywords = (
        "FROM duckdb_keywords() WHERE keyword_name = ? AND keyword_category IN ('reserved', 'type_function')"
    )
    if db.execute(keywords, [name]).fetchall():
        raise InputError(f"{name} is a word of SQL, so it cannot name a column: give --of another")


def _choices(given: Sequence[str]) -> list[str]:
    choices = [" ".join(word.split()) for text in given for word in text.split(",") if word.strip()]
    if not 2 <= len(choices) <= _MOST_CHOICES:
        raise InputError(f"a question needs 2 to {_MOST_CHOICES} answers, as in --choices shop,news,other")
    for choice in choices:
        if len(choice) > _LONGEST_CHOICE or printable(choice) != choice:
            raise InputError(
                f"a choice takes up to {_LONGEST_CHOICE} printable characters, not {choice!r:.200}"
            )
        if folded(choice) in (SKIP, UNKNOWN):
            raise InputError(
                f"{choice!r} cannot be a choice: every question takes {SKIP}, for what you cannot tell"
            )
        if sum(folded(other) == folded(choice) for other in choices) > 1:
            raise InputError(f"--choices has {choice!r} twice")
    return choices
