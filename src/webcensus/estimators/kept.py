"""The columns of a user's table are stored as text. What each holds is decided once, from all its cells.

Every table and expression then reads it as the same numbers, dates, yes and no, or text.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.progress import log
from webcensus.store.database import holding, identifier, literal, literals, scalar


class Kind(StrEnum):
    """The values are what a message says that a column holds."""

    NUMBERS = "numbers"
    DATES = "dates"
    FLAGS = "yes and no"
    TEXT = "text"


class Reading(NamedTuple):
    """Each function takes SQL for a cell, and gives SQL."""

    kind: Kind
    value: Callable[[str], str]
    """It is null for a cell that cannot be read so."""
    cells: int
    """How many cells it reads."""
    band: Callable[[str], str]
    """The text of a value's row, for a column that has too many values to give each a row."""
    doubt: str | None = None
    """Why the values may be others than it reads, in words that follow the column's name."""


def quoted(cell: str) -> str:
    return repr(cell[:60])


# Texts that differ only in letter case or blanks are one value, under their commonest spelling.

_YES = "yes y true t 1 ja j oui si sí sì sim tak ano да wahr vrai waar".split()  # noqa: SIM905
_NO = "no n false f 0 nein nee nej non não nie ne нет falsch faux onwaar".split()  # noqa: SIM905
# The signs and words for no value, with the errors that a spreadsheet leaves in a cell.
_NOTHING = r"[-–—−?.\s\pZ\p{Cf}]*|#?n/a|n\.a\.?|null|\\n|unknown|#(?:div/0!|value!|ref!|name\?|num!|null!)"
# NA is also Namibia, and None may be a plan. So these say nothing only among numbers, dates, or yes and no.
_NO_NUMBER = (
    r"na|nan|nat|none|nil|-?inf(?:inity)?|tb[acd]|missing|empty|blank|never|no data|no value"
    r"|not (?:available|applicable|known|set)|n\.?[dv]\.?|n/d|n\.?v\.?t\.?|k\. ?a\.?"
    r"|unbekannt|onbekend|inconnu|brak|0000-00-00.*"
)


def says_nothing(cell: str, *, among_text: bool = False) -> str:
    words = _NOTHING if among_text else f"{_NOTHING}|{_NO_NUMBER}"
    return f"regexp_full_match({cell}, {literal(f'(?i){words}')})"


def _tidy(cell: str) -> str:
    visible = rf"regexp_replace({cell}, '[\x{{200b}}\x{{feff}}\x{{ad}}]', '', 'g')"
    spaced = rf"trim(regexp_replace(nfc_normalize({visible}), '[\s\pZ]+', ' ', 'g'))"
    return f"if(regexp_full_match({cell}, '[!-~]+(?: [!-~]+)*'), {cell}, {spaced})"


def is_yes(text: str) -> str:
    word = f"lower({text})"
    return f"(CASE WHEN {word} IN {literals(_YES)} THEN true WHEN {word} IN {literals(_NO)} THEN false END)"


def kind_of(db: DuckDBPyConnection, cells: str) -> Kind:
    """`cells` has each `cell` of a column that says something."""
    [(are_flags,)] = db.execute(f"""
        SELECT bool_and(lower(cell) IN {literals(_YES + _NO)})
               AND bool_or(cell NOT IN ('0', '1'))
        FROM {cells}
    """).fetchall()
    return Kind.FLAGS if are_flags else Kind.TEXT


def spelling_of(db: DuckDBPyConnection, cells: str, kind: Kind) -> Callable[[str], str]:
    """From SQL for a cell to SQL for its one spelling, which is null where it says nothing.

    `cells` has each `cell` of a column with how many `times` it is there.
    """
    value = is_yes("tidy") if kind is Kind.FLAGS else "lower(tidy)"
    respelled = db.execute(f"""
        WITH tidied AS NOT MATERIALIZED (
            SELECT *, {_tidy("cell")} AS tidy, {says_nothing("tidy", among_text=kind is Kind.TEXT)} AS is_empty
            FROM {cells}
        ), rivals AS (
            FROM tidied WHERE NOT is_empty AND hash({value}) IN (
                SELECT hash({value}) FROM tidied GROUP BY 1 HAVING count(*) > 1 OR bool_or(cell <> tidy)
            )
        ), commonest AS (
            SELECT {value} AS value, arg_min(tidy, (-total, tidy)) AS spelling
            FROM (SELECT tidy, sum(times) AS total FROM rivals GROUP BY tidy) GROUP BY 1
        )
        SELECT cell, spelling FROM rivals JOIN commonest ON value = {value} WHERE cell <> spelling
        UNION ALL
        SELECT cell, '' FROM tidied WHERE is_empty ORDER BY 1
    """).fetchall()
    if not respelled:
        return str
    # The pairs stand in the SQL itself, so that it holds on any connection.
    old, new = (f"unnest([{', '.join(map(literal, texts))}])" for texts in zip(*respelled, strict=True))
    pairs = f"(SELECT {old} AS _old, {new} AS _new)"
    return lambda cell: f"nullif(coalesce((SELECT _new FROM {pairs} WHERE _old = {cell}), {cell}), '')"


# Numbers as any locale writes them. The whole column decides whether a comma or a point marks the decimals.

_CURRENCIES = (
    "eur|euros?|usd|gbp|chf|jpy|cny|inr|aud|cad|nzd|brl|mxn|zar|pln|czk|huf|ron|sek|nok|dkk|rub|uah|try"
    "|zł|kč|ft|lei|kr|fr|руб|грн|tl|rs|円|元"
)
_UNIT = rf"(?i:[a-z]{{0,2}}\p{{Sc}}|%|(?:{_CURRENCIES})\.?)"
_SYMBOLS = {"eur": "€", "euro": "€", "euros": "€", "usd": "$", "us$": "$", "gbp": "£", "pln": "zł"}
_BLANK = r"[\s\pZ]*"
_NEGATIVE = r"^[^\d]*[-−–(]|\d[^.,\d]*-$"  # as in -5, (5) and 5-. A price such as 5,- is not
_OTHER_MARK = {".": ",", ",": "."}


def _digits(decimal: str, thousands: str) -> str:
    """A pattern. A number with a 0 in front is a code."""
    whole = rf"0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}}){{1,5}}"
    if decimal == ".":
        whole += r"|[1-9]\d?(?:,\d\d){1,6},\d{3}"  # in lakhs and crores
    return rf"(?:(?:{whole})(?:[{decimal}]\d+)?|[{decimal}]\d+)"


def _pattern(decimal: str) -> str:
    digits = _digits(decimal, rf"{_OTHER_MARK[decimal]}'’\pZ")
    sign, unit = f"[-+−–(]?{_BLANK}", f"(?:{_UNIT}{_BLANK})?"
    return rf"^{sign}{unit}{sign}{digits}(?:[eE][-+]\d\d?|[{decimal}]-)?{_BLANK}{unit}[-)]?$"


def _matches(cell: str, pattern: str) -> str:
    return f"regexp_matches({cell}, {literal(pattern)})"


def _number(cell: str, decimal: str) -> str:
    """As text that DuckDB can cast. It is null for a cell that is no number with this decimal mark."""
    thousands = _OTHER_MARK[decimal]
    # The point that ends a currency's name, as in Rs.500, marks no decimals.
    digits = rf"regexp_extract(regexp_replace({cell}, '\pL\.', ''), '[.,]?\d(?:.*\d)?')"
    # Most cells are bare, and taking one apart costs several times as much.
    return rf"""replace(CASE
        WHEN {_matches(cell, f"^-?{_digits(decimal, thousands)}$")} THEN replace({cell}, '{thousands}', '')
        WHEN {_matches(cell, _pattern(decimal))}
        THEN if({_matches(cell, _NEGATIVE)}, '-', '') || regexp_replace({digits}, '[^\d{decimal}eE+-]', '', 'g')
    END, ',', '.')"""


def _value(cell: str, decimals: str, sql_type: str) -> str:
    numbers = ", ".join(_number(cell, decimal) for decimal in decimals)
    return f"(try_cast(coalesce({numbers}) AS {sql_type}) + 0)"  # the sum is never -0


def _band(value: str, *, is_whole: bool) -> str:
    top = "(10 ** greatest(1, ceil(log10(greatest(size, 1)))))::HUGEINT"
    start = f"({top} // 10 + ({top} > 10)::INTEGER)" if is_whole else f"({top} // 10)"
    band = f"CASE WHEN size < 1 THEN 'under 1' WHEN size < 1e30 THEN {start} || '-' || {top} END"
    return f"list_transform([{value}], lambda size: {band})[1]"  # so that the cell is read only once


def as_numbers(db: DuckDBPyConnection, cells: str) -> Reading:
    """`cells` has each `cell` of a column with how many `times` it is there."""
    groups = db.execute(rf"""
        SELECT {_matches("cell", _pattern("."))} AS by_point, {_matches("cell", _pattern(","))} AS by_comma,
               regexp_matches(cell, '\d\.\d') AS has_point, regexp_matches(cell, '\d,\d') AS has_comma,
               if(regexp_full_match(cell, '[-\d., ]+'), '', lower(regexp_extract(cell, {literal(_UNIT)}))) AS unit,
               sum(times), min(cell)
        FROM {cells} WHERE by_point OR by_comma GROUP BY ALL ORDER BY ALL
    """).fetchall()
    sure, either, units = (
        {},
        {},
        {},
    )  # a cell for each decimal mark, for each mark that may be one, for each unit
    for by_point, by_comma, has_point, has_comma, unit, _, cell in groups:
        if by_point != by_comma:
            sure["." if by_point else ","] = cell
        elif has_point or has_comma:
            either["." if has_point else ","] = cell
        if unit:
            units[_SYMBOLS.get(unit, unit).rstrip(".")] = cell
    # Where nothing says otherwise, 1,250 is as English has it. 1.250 is as likely to be either.
    decimals = "".join(sure) or "."
    doubt = None
    if either and (len(sure) > 1 or (not sure and "." in either)):
        cell = either.get(".") or either[","]
        whole = re.sub("[.,]", "", cell)
        doubt = (
            f"has {quoted(cell)}, which may be {whole} or have decimals: "
            "save the column with no mark between thousands"
        )
    elif len(units) > 1:
        doubt = f"has both {' and '.join(map(quoted, list(units.values())[:2]))}: give it one unit"
    fraction = f"[{decimals}]\\d*[1-9]|\\d[eE][-+]"
    with_fraction = (
        f"FROM {cells} WHERE {_matches('cell', fraction)} AND {_value('cell', decimals, 'DOUBLE')} NOTNULL"
    )
    is_whole = not db.execute(f"{with_fraction} LIMIT 1").fetchall()
    return Reading(
        Kind.NUMBERS,
        partial(_value, decimals=decimals, sql_type="BIGINT" if is_whole else "DOUBLE"),
        sum(times for *_, times, _ in groups),
        partial(_band, is_whole=is_whole),
        doubt,
    )


# Dates in their common spellings. The whole column decides whether the day or the month comes first.

_ISO = r"^[12]\d{3}-\d\d-\d\d(?:$|[T ]\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_PART = r"(\d{1,4}|\pL{3,}?)(?:st|nd|rd|th|er)?"
_MIDDLE = _PART.replace("{1,4}", "{1,2}")  # it is never the year, and so 12,345.67 is no date
_BETWEEN = r"(?: de |[-/.,年月\pZ]+)"
_TIME = r"[.日]?(?:(?:t|,? +(?:at )?)\d\d?[:.h]?\d\d.*)?"
_DATE = f"^{_WEEKDAY}{_PART}{_BETWEEN}{_MIDDLE}{_BETWEEN}{_PART}{_TIME}$"
_COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:t?\d{6}z?)?$"
# How the months begin in English, German, French, Spanish, Portuguese, Italian, Dutch, Polish and the Nordic languages.
_MONTHS = {
    "jan": "jan|jän|ene|gen|sty",
    "feb": "feb|f[eé]v|lut",
    "mar": "m[aä]r|maa|mrt|mrz",
    "apr": "apr|a[bv]r|kwi",
    "may": "ma[yijg]|mei",
    "jun": "jun|juin|giu|cze",
    "jul": "jul|juil|lug|lip",
    "aug": "aug|ao[uû]|ago|sie",
    "sep": "se[pt]|wrz",
    "oct": "o[ckut]t|paź",
    "nov": "nov|lis",
    "dec": "d[eé][csz]|dic|gru",
}
_ONE_WORD = rf"^\d{{1,4}}[-/.](?:\d\d?|(?i:{'|'.join(_MONTHS)}))[-/.]\d{{1,4}}(?:$| \d\d?:\d\d)"
# %Y would take a year of two digits too, so those come first.
_DAY_FIRST, _MONTH_FIRST = ("%d %m %y", "%d %m %Y"), ("%m %d %y", "%m %d %Y")
_NAMED = ("%d %b %y", "%d %b %Y", "%b %d %y", "%b %d %Y", "%Y %b %d")
_YEAR_FIRST = "%Y %m %d"


def without_time(cell: str) -> str:
    """SQL for a cell, less the time of day that follows a date."""
    return rf"""CASE WHEN regexp_matches({cell}, '{_ISO}') THEN left({cell}, 10)
                     WHEN regexp_matches({cell}, '{_ONE_WORD}') THEN split_part({cell}, ' ', 1)
                     WHEN contains({cell}, ':') AND regexp_matches(lower({cell}), {literal(_DATE)})
                     THEN regexp_replace({cell}, '\d\d?:\d\d.*', '0:00') ELSE {cell} END"""


def _date(cell: str, formats: Sequence[str]) -> str:
    parts = rf"regexp_replace(lower({cell}), {literal(_DATE)}, '\1 \2 \3')"
    if "%Y%m%d" in formats:
        parts = rf"regexp_replace({parts}, {literal(_COMPACT)}, '\1\2\3')"
    if _NAMED[0] in formats:
        for month, beginnings in _MONTHS.items():
            parts = rf"regexp_replace({parts}, '(^| )(?:{beginnings})\pL* ', '\1{month} ')"
    # Most dates are one word, which is quicker to take apart without a pattern.
    quickly = f"replace(replace(replace(split_part({cell}, ' ', 1), '/', ' '), '-', ' '), '.', ' ')"
    parts = f"CASE WHEN regexp_matches({cell}, '{_ONE_WORD}') THEN {quickly} ELSE {parts} END"
    parsed = f"try_strptime({parts}, [{', '.join(map(literal, formats))}])::DATE"
    # Under a wrong order of its parts, a date can come out in the first century.
    sound = f"nullif(greatest({parsed}, DATE '0999-12-31'), DATE '0999-12-31')"
    return f"(CASE WHEN regexp_matches({cell}, '{_ISO}') THEN try_cast(left({cell}, 10) AS DATE) ELSE {sound} END)"


def as_dates(db: DuckDBPyConnection, cells: str) -> Reading:
    """`cells` has each `cell` of a column with how many `times` it is there."""
    shaped = f"(FROM {cells} WHERE regexp_matches(lower(cell), {literal(_DATE)}))"
    [(has_shaped, has_names, is_compact)] = db.execute(rf"""
        SELECT EXISTS (FROM {shaped}), EXISTS (FROM {shaped} WHERE regexp_matches(cell, '^[^:]*\pL{{3}}')),
               (SELECT bool_and(regexp_matches(lower(cell), '{_COMPACT}')) FROM {cells})
    """).fetchall()
    others = [_YEAR_FIRST, *(_NAMED if has_names else ())]
    if not (has_shaped or is_compact):  # the query below is slow to plan, even for no rows
        return Reading(Kind.DATES, partial(_date, formats=others), 0, _year_of)
    if is_compact:  # among other numbers, 20190325 is one of them
        shaped, others = cells, ["%Y%m%d"]
    [(read, by_day, by_month, either)] = db.execute(rf"""
        SELECT coalesce(sum(times) FILTER (coalesce(day_first, month_first) NOTNULL), 0),
               min(cell) FILTER (day_first NOTNULL AND month_first ISNULL),
               min(cell) FILTER (month_first NOTNULL AND day_first ISNULL),
               arg_min(cell, (regexp_matches(cell, '^\d+\.'), cell)) FILTER (day_first <> month_first)
        FROM (SELECT *, {_date("cell", [*_DAY_FIRST, *others])} AS day_first,
                        {_date("cell", [*_MONTH_FIRST, *others])} AS month_first FROM {shaped})
    """).fetchall()
    orders = [*_MONTH_FIRST, *_DAY_FIRST] if by_month else [*_DAY_FIRST]
    is_dotted = either and "." in either[:3]  # those who write 01.02.2019 put the day first
    doubt = None
    if either and ((by_day and by_month) or not (by_day or by_month or is_dotted)):
        doubt = f"has {quoted(either)}, whose day and month cannot be told apart: save dates as 2026-12-31"
    return Reading(Kind.DATES, partial(_date, formats=[*orders, *others]), read, _year_of, doubt)


def _year_of(date: str) -> str:
    return f"year({date})::TEXT"


_MOSTLY = 0.95
_MOST_ROWS = {Kind.NUMBERS: 50, Kind.DATES: 12}  # a column with more values is put in bands
_BANDS_IN_ORDER = "ORDER BY try_cast(split_part(band, '-', 1) AS HUGEINT) NULLS FIRST"


@dataclass(frozen=True, eq=False)
class KeptType:
    kind: Kind
    read: Callable[[str], str]
    """From SQL for a cell to SQL for its value."""
    row: str
    """SQL for the text of a name's row in a table."""
    holds: str
    """What the column holds, in words that follow its name. For text, that is why it is no number or date."""
    is_banded: bool = False
    places: Mapping[str, int] = field(default_factory=dict)
    """The order of the rows of numbers or dates."""
    unread: str = "false"
    """SQL for whether a name's cell has a value that we could not read."""
    is_ambiguous: bool = False
    """Whether it is text only because its numbers or dates can be read in two ways."""


def type_of(db: DuckDBPyConnection, source: str, column: str) -> KeptType:
    """Several months have one type and spelling where `source` has them all."""
    name = f"{identifier(column)}::TEXT"
    texts = f"SELECT {name} AS cell FROM {source}"
    counted = f"(SELECT cell, count(*) AS times FROM ({texts}) WHERE cell NOTNULL GROUP BY 1)"
    # A rank or a time of day may differ for each of millions of names. Their digits decide nothing.
    shortened = rf"""CASE WHEN regexp_full_match(cell, '[1-9]\d{{3,6}}') THEN cell[:3] || repeat('0', strlen(cell) - 3)
                          ELSE {without_time("cell")} END"""
    select = f"""
        FROM (SELECT {shortened} AS cell, count(*) AS times FROM ({texts}) GROUP BY 1) WHERE NOT {says_nothing("cell")}
    """
    with holding(db, 0, select) as cells:
        total = scalar(db, f"SELECT coalesce(sum(times), 0) FROM {cells}")
        best = max(as_dates(db, cells), as_numbers(db, cells), key=lambda reading: reading.cells)
        is_stray = f"{best.value('cell')} ISNULL" if best.cells else "true"
        unread = f"SELECT arg_min(cell, (-times, cell)) FROM {cells} WHERE {is_stray}"
        stray = quoted(scalar(db, unread)) if best.cells < total else None
        is_typed = total > 0 and best.cells >= _MOSTLY * total
        if is_typed and not best.doubt:
            typed = _typed(db, best, counted, cells, name)
            if not stray:
                return typed
            log.warning(
                f"the column {column} holds {best.kind}, but {total - best.cells:,} of its cells, such as {stray}, "
                "cannot be read so: they count as unknown"
            )
            return replace(typed, unread=f"(({typed.row} ISNULL AND NOT {says_nothing(name)}) IS TRUE)")
        text = _text(db, kind_of(db, cells), counted, name)
        if is_typed and best.kind is Kind.DATES:  # the year is sure in either order of day and month
            years = _typed(db, best, counted, cells, name)
            text = (
                replace(text, row=years.row, is_banded=True, places=years.places) if years.is_banded else text
            )
    if is_typed:
        return replace(text, holds=str(best.doubt), is_ambiguous=True)
    return replace(text, holds=f"holds {text.kind}, such as {stray}") if stray else text


def _typed(db: DuckDBPyConnection, reading: Reading, counted: str, cells: str, name: str) -> KeptType:
    """`counted` has the column's distinct cells, and `cells` has them shortened."""
    most = _MOST_ROWS[reading.kind]
    value = reading.value("cell")
    for source in (cells, counted):  # the shortened ones are quicker, and have no more values
        values = db.execute(f"""
            SELECT value::TEXT FROM (SELECT DISTINCT {value} AS value FROM {source}) AS found
            WHERE value NOTNULL ORDER BY found.value LIMIT {most + 1}
        """).fetchall()
        if len(values) > most:
            break
    row = f"{reading.value(name)}::TEXT"
    if is_banded := len(values) > most:
        row = reading.band(reading.value(name))
        # Shortening may move a number to the edge of the band below, so each cell also stands for the next number.
        near = (
            f"SELECT DISTINCT unnest([value, value + 1]) AS value FROM (SELECT {value} AS value FROM {cells})"
        )
        bands = f"SELECT DISTINCT {reading.band('value')} AS band FROM ({near}) WHERE band NOTNULL"
        values = db.execute(f"FROM ({bands}) {_BANDS_IN_ORDER}").fetchall()
    places = {key: place for place, (key,) in enumerate(values)}
    return KeptType(reading.kind, reading.value, row, f"holds {reading.kind}", is_banded, places)


def _text(db: DuckDBPyConnection, kind: Kind, counted: str, name: str) -> KeptType:
    spelled = spelling_of(db, counted, kind)
    read = (lambda cell: is_yes(spelled(cell))) if kind is Kind.FLAGS else spelled
    return KeptType(kind, read, spelled(name), f"holds {kind}")


# Comparisons with a kept column, which are of values or are refused: as text, 9 comes after 10.
# The nodes are those of DuckDB's parser.

Node = dict[str, Any]

_OF_ORDER = re.compile("COMPARE_(LESS|GREATER|(NOT_)?BETWEEN).*")
# As SQL itself spells a value, which holds whatever the column's convention is.
_OF_SQL = {Kind.NUMBERS: re.compile(r"-?\d+(\.\d+)?"), Kind.DATES: re.compile(r"\d{4}-\d\d?-\d\d?\b.*")}


def column_in(node: Node) -> str | None:
    """In lower case, if the node is nothing but a column."""
    return node["column_names"][-1].lower() if node["class"] == "COLUMN_REF" else None


def by_value(db: DuckDBPyConnection, node: Node, types: Mapping[str, KeptType]) -> Iterator[tuple[Node, str]]:
    """If the node is a comparison: its kept columns and its constants, each with SQL to put in its place."""
    if not node["type"].startswith("COMPARE_"):
        return
    sides = node.get("children") or [
        node[key] for key in ("left", "right", "input", "lower", "upper") if key in node
    ]
    is_ordered = bool(_OF_ORDER.fullmatch(node["type"]))
    for side in sides:
        name = column_in(side)
        if name is None or name not in types:
            continue
        kept, others = types[name], [other for other in sides if other is not side]
        if kept.kind is Kind.TEXT and any(_needs_value(other, is_ordered=is_ordered) for other in others):
            raise InputError(f"the column {name} {kept.holds}")
        constants = [(other, text) for other in others if (text := _cell_in(other, kept.kind)) is not None]
        spelled = [_spelled(db, name, kept, text, is_ordered=is_ordered) for _, text in constants]
        if None in spelled:  # it looks for a word such as n/a, which only the cell itself has
            yield side, identifier(name)
            continue
        yield side, kept.read(identifier(name))
        for (other, _), text in zip(constants, spelled, strict=True):
            yield other, literal(str(text))


def _cell_in(node: Node, kind: Kind) -> str | None:
    """A constant's text, if it may be spelled as a cell. A date may be one such as 20190325."""
    if node["class"] != "CONSTANT":
        return None
    is_cell = node["literal"]["kind"] == "STRING" or (
        kind is Kind.DATES and node["literal"]["kind"] == "INTEGER"
    )
    return str(node["literal"]["text"]) if is_cell else None


def _needs_value(other: Node, *, is_ordered: bool) -> bool:
    """Whether text cannot be compared with it. Only a word, as in `registrar < 'M'`, asks for the alphabet's order."""
    text = _cell_in(other, Kind.TEXT)
    if text is not None:
        return is_ordered and any(map(str.isdigit, text))
    return is_ordered or (
        other["class"] == "CONSTANT" and other["literal"]["kind"] in ("INTEGER", "NUMERIC", "BOOLEAN")
    )


def _spelled(db: DuckDBPyConnection, name: str, kept: KeptType, text: str, *, is_ordered: bool) -> str | None:
    """None for a word for no value."""
    if kept.kind in _OF_SQL and _OF_SQL[kept.kind].fullmatch(text):
        return text
    if (value := scalar(db, f"SELECT ({kept.read(literal(text))})::TEXT")) is not None:
        return str(value)
    if is_ordered or not scalar(db, f"SELECT {says_nothing(literal(text))}"):
        raise InputError(f"the column {name} {kept.holds}, and {quoted(text)} is none of those")
    return None
