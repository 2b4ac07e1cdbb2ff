"""Numbers as any locale writes them. The whole column decides whether a comma or a point marks the decimals."""

import re
from functools import partial

from duckdb import DuckDBPyConnection

from webcensus.estimators.kept.reading import Kind, Reading, quoted
from webcensus.store.database import literal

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
