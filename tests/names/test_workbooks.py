import datetime
import gzip
import io
import re
import zipfile

import openpyxl
import pyarrow as pa
import pytest

from tests.names.saving import ods, parquet, xls, xlsx
from webcensus.names.lists import Entry

BOOKS = pytest.mark.parametrize("save", [xlsx, xls, ods])
ROWS = [[f"site{n}.test", n] for n in range(3000)]


def with_part(book, name, change):
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(out := io.BytesIO(), "w", 8) as new:
        for part in old.namelist():
            new.writestr(part, change(old.read(part)) if part == name else old.read(part))
    return out.getvalue()


@BOOKS
def test_a_sheet_reads_as_its_csv_does(records, save):
    rows = [
        [],
        [None, "Register of domains"],
        [None, "Holder", "Domain", "Rank"],
        [None, 'Alfa, "the first"', "Alfa.test", 1],
        [None, "Two\nlines", "bravo.test\ncharlie.test", 2],
        [None, "Nobody", "none", 3],
    ]
    assert records(save(List=rows), keep=["holder", "4"]) == [
        Entry("alfa.test", ('Alfa, "the first"', "1")),
        Entry("bravo.test", ("Two\nlines", "2")),
        Entry("charlie.test", ("Two\nlines", "2")),
        (6, "none", "single label"),
    ]


def test_dates_and_numbers_are_kept_as_they_sort(records):
    row = ["a.test", datetime.datetime(2020, 3, 4), datetime.datetime(2020, 3, 4, 5, 6), 0.1 + 0.2, True]
    [entry] = records(gzip.compress(xlsx(List=[row])), keep="2345")
    assert entry.kept == ("2020-03-04", "2020-03-04 05:06:00", "0.3", "TRUE")


def test_the_sheet_is_the_one_with_a_list_or_else_must_be_named(read, refusal):
    notes = [["About this list"], ["https://ministry.example/lists"], ["Updated monthly"]]
    assert read(xlsx(Notes=notes, Empty=[], List=[["a.test"]])) == ["a.test"]
    both = xlsx(Notes=notes, Old=[["a.test"]], New=[["Domain"], ["b.test"]])
    assert refusal(both) == "the sheets 'Old', 'New' each hold names; choose one with --sheet"
    assert read(both, sheet="new") == read(both, sheet="3") == ["b.test"]
    assert refusal(both, sheet="Next").startswith("has no sheet 'Next'; give one of 'Notes', 'Old', 'New'")


@pytest.mark.parametrize(
    "notes",
    [
        [["Source: https://nic.example/lists"]],
        [["https://nic.example/lists"]],
        [["Source", "nic.example"]],
        [["Every domain in the register"], ["Questions go to nic.example"]],
        [["Domain", "The registered name"], ["Website", "https://nic.example/"]],
        [["See nic.example"], ["See also gov.example"], ["Made by maker.example for us"], ["Monthly"]],
    ],
)
def test_notes_that_mention_hosts_are_no_list(read, notes):
    assert read(xlsx(Notes=notes, List=[["Domain"], ["a.test"]])) == ["a.test"]


@pytest.mark.parametrize("short", [[["URL", "By"], ["https://b.test/", "B"]], [[1, "b.test"], [2, "c.test"]]])
def test_a_short_list_is_not_taken_for_notes(refusal, short):
    assert "each hold names" in refusal(xlsx(Long=ROWS[:50], Short=short))


def hiding(state, **sheets):
    book = openpyxl.load_workbook(io.BytesIO(xlsx(**sheets)))
    book["Old"].sheet_state = state
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_gives_way(read, caplog, state):
    both = hiding(state, Old=ROWS[:50], New=[["b.test"]])
    assert read(both) == ["b.test"]
    assert "the hidden sheet 'Old' holds names too" in caplog.text
    assert len(read(both, sheet="Old")) == 50


def test_a_hidden_sheet_counts_where_no_other_is_a_list(read, refusal):
    assert read(hiding("hidden", Cover=[["Our register"]], Old=[["a.test"]])) == ["a.test"]
    notes = [["About this list"], ["https://ministry.example/lists"], ["Updated monthly"]]
    assert "choose one with --sheet" in refusal(hiding("hidden", Notes=notes, Old=ROWS[:5]))


def test_an_xls_file_that_holds_its_theme_as_a_zip(read):
    with zipfile.ZipFile(theme := io.BytesIO(), "w") as parts:
        parts.writestr("[Content_Types].xml", "<Types/>")
    book = xls(List=[["a.test"]]) + theme.getvalue().ljust(512, b"\0")
    assert zipfile.is_zipfile(io.BytesIO(book))
    assert read(book) == ["a.test"]


def test_a_list_pasted_into_one_column_is_read_by_its_own_shape(read):
    assert read(xlsx(List=[["rank;domain"], ["1;a.test"], ["2;b.test"]])) == ["a.test", "b.test"]


@pytest.mark.parametrize("save", [xlsx, xls, ods, lambda List: parquet([{"host": row[0]} for row in List])])
def test_a_file_that_is_cut_short_is_refused(refusal, save):
    whole = save(List=ROWS[:1000])
    assert "damaged" in refusal(whole[: len(whole) * 2 // 3])


def test_a_sheet_that_ends_early_inside_a_whole_workbook_is_refused(refusal):
    cut = with_part(
        xlsx(List=ROWS), "xl/worksheets/sheet1.xml", lambda xml: xml[: xml.index(b'<row r="2000"')]
    )
    assert "damaged" in refusal(cut)


def test_damage_after_the_first_rows_of_a_parquet_file_is_refused(refusal):
    whole = parquet(
        [{"host": row[0]} for row in ROWS], row_group_size=1000, write_page_checksum=True, compression="none"
    )
    assert "damaged" in refusal(whole.replace(b"site2500.test", b"site250o.test"))


def test_a_small_file_that_claims_gigabytes_is_refused(refusal):
    corners = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    wide = with_part(
        xlsx(List=ROWS[:1]), "xl/worksheets/sheet1.xml", lambda xml: xml.replace(b"</sheetData>", corners)
    )
    repeats = b'<table:table-row table:number-rows-repeated="1000000">'
    repeats += b'<table:table-cell table:number-columns-repeated="90"'
    repeated = with_part(
        ods(List=ROWS[:1]),
        "content.xml",
        lambda xml: re.sub(b"<table:table-row><table:table-cell", repeats, xml),
    )
    one = pa.array(["a.test", "x" * 2**22])
    many = parquet(pa.table({"host": pa.DictionaryArray.from_arrays(pa.repeat(0, 3_000_000), one[:1])}))
    long = parquet(
        pa.table({"host": pa.DictionaryArray.from_arrays(pa.repeat(1, 2000), one)}), compression="zstd"
    )
    for bomb in (wide, repeated, many, long):
        assert refusal(bomb).startswith("unpacks to too much")
