"""Cells and lines with several names, blocklists, and files that are no list."""

import pytest

from webcensus.names.lists import Entry
from webcensus.progress import unwatched
from webcensus.store.database import open_database
from webcensus.survey.listing import sorted_names

NAMES = ["a.test", "b.test", "c.test"]


@pytest.mark.parametrize(
    "text",
    [
        "a.test b.test\nc.test",
        "a.test, b.test; c.test",
        "a.test,b.test,c.test",
        "a.test\nb.test | c.test",
        "https://a.test/ https://b.test/x,y\nhttps://c.test/?q=1",
        "0.0.0.0 a.test b.test\n0.0.0.0 c.test # an advertiser",
        'id,domains\n1,"a.test, b.test"\n2,c.test',
        'id,domains\n1,"a.test\nb.test"\n2,c.test',
        "id,domains\n1,a.test,b.test\n2,c.test",
        "1;a.test,b.test\n2;c.test",
        "id\tsites\n1\t['a.test', 'b.test']\n2\t{c.test}",
        "a.test\uff0cb.test\u3001c.test",
        "域名\na.test\uff0c b.test\nc.test",
        "a.test \u3001 b.test\uff1b c.test",
        "https://a.test/x\u3001b.test\nc.test",
        "番号,ドメイン名\n1,a.test\u3001b.test\n2,c.test",
        "holder,website\nA,a.test / b.test\nC,c.test",
    ],
)
def test_each_name_of_a_cell_or_line_is_read(read, text):
    assert read(text) == NAMES


def test_each_name_of_a_cell_keeps_the_row_and_a_bad_one_is_reported(records):
    found = records("domains,registrar\na.test; *.a.test; b.test,R", keep=["registrar"])
    assert found == [Entry("a.test", ("R",)), (2, "*.a.test", "wildcard"), Entry("b.test", ("R",))]


def test_a_slip_is_not_split_and_name_servers_are_not_listed(read):
    assert read("a.test\nb.test\nshop,co.uk\nmy shop.com") == [
        *NAMES[:2],
        (3, "forbidden character"),
        (4, "white space"),
    ]
    assert read("a.test,ns1.host.example,ns2.host.example\nb.test,ns1.host.example") == NAMES[:2]


@pytest.mark.parametrize(
    "text",
    [
        "! Homepage: https://lists.example.org/\n||a.test^\n||b.test^$third-party\n||c.test^",
        "[Adblock Plus 2.0]\n!Title: x.example\n||a.test^\nb.test\n||c.test^|",
        "! Homepage: https://lists.example.org/\na.test\nb.test\nc.test",
        "# lists.example.org\naddress=/a.test/0.0.0.0\nlocal=/b.test/c.test/",
        'server:\nlocal-zone: "a.test" always_null\nlocal-zone: "b.test." refuse\nlocal-zone: "c.test" static',
        "$TTL 60\n@ SOA localhost. root.localhost. 1 1 1 1 1\n  NS localhost.\n"
        + "".join(f"{it} CNAME .\n" for it in NAMES),
    ],
)
def test_a_blocklist_gives_the_hosts_that_it_blocks(read, text):
    assert [it for it in read(text) if isinstance(it, str)] == NAMES


def test_a_rule_that_blocks_no_whole_host_is_invalid(read):
    text = "||a.test^\n@@||b.test^\nc.test##.banner\n||d.test/ads/\n||e.test^$badfilter\n||ad*.test^"
    assert read(text) == [
        "a.test",
        *((n, "no rule that blocks a whole host") for n in range(2, 6)),
        (6, "wildcard"),
    ]


SOA = "test. 60 IN SOA ns.test. root.test. 1 1 1 1 1\n"
DIG = "; <<>> DiG 9.18.1 <<>> @192.0.2.1 test axfr\n"
ERROR = ";; communications error to 192.0.2.1#53: end of file\n"
PART = SOA + "a.test. 60 IN NS ns.example.\n"


@pytest.mark.parametrize(
    "text", [DIG + PART, PART + ERROR, DIG + PART + ERROR + SOA, DIG + PART + SOA + DIG + PART]
)
def test_a_transfer_that_broke_off_is_refused(refusal, text):
    assert "the transfer of test from line" in refusal(text)


@pytest.mark.parametrize(
    "text", [PART, DIG + PART + SOA + ";; XFR size: 3\n", DIG + PART + ERROR + PART + SOA]
)
def test_a_zone_file_and_a_whole_transfer_are_read(read, text):
    assert set(read(text)) == {"a.test"}


@pytest.mark.parametrize(
    ("text", "seems"),
    [
        ("WARC/1.0\r\nWARC-Target-URI: http://a.test/\r\n", "is a web archive"),
        ("<!DOCTYPE html>\n" + "<p>Some words</p>\n" * 40 + "event.target\n", "seems to be a web page"),
        ("function go(event) {\n" + "  count += 1;\n" * 40 + "  event.target\n}", "seems to be a program"),
        ("192.0.2.1\n" * 40 + "a.test", "seems to be a list of addresses"),
    ],
)
def test_a_file_in_which_nearly_nothing_is_a_name_is_refused(refusal, text, seems):
    assert seems in refusal(text)


def test_a_column_that_is_meant_may_be_nearly_empty(read):
    rows = "Town,\n" * 40 + "City,a.test"
    assert read(f"Name,Website\n{rows}")[-1] == read(f"Nom,Toile\n{rows}", column="toile")[-1] == "a.test"


def test_the_names_of_long_lists_come_sorted_and_once_each(tmp_path):
    names = [f"n{n % 9001}.test" for n in range(70_000)] + ["same.test"] * 20_000
    (path := tmp_path / "list").write_text("\n".join([*names, "_bad.test", "last.test"]))
    with open_database(tmp_path) as db:
        found = sorted_names(db, tmp_path, [str(path)] * 2, {}, unwatched)
        assert [name for batch in found for name in batch] == sorted({*names, "last.test"})
        assert db.execute("SELECT line FROM unusable").fetchall() == [(90_001,)] * 2
