"""Texts that differ only in letter case or blanks are one value, under their commonest spelling."""

from collections.abc import Callable

from duckdb import DuckDBPyConnection

from webcensus.estimators.kept.reading import Kind
from webcensus.store.database import literal, literals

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
