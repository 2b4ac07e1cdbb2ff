import pytest

from webcensus.names.lists import Entry, Invalid

BOTH = ["a.test", "b.test"]

SHAPES = {
    "plain": "a.test\nB.test.",
    "mark and line ends": "\ufeffa.test\r\n\rb.test\r",
    "comments": "# note\n; note\n// note\na.test  # note\n \n  # c.test\nb.test\n",
    "long preamble": "# note\n" * 3000 + "1,a.test\n2,b.test\n",
    "one quoted column": '"Domain"\n"a.test"\n"b.test"\n',
    "separators in URLs": "http://a.test/x,y;z\nhttp://b.test/?q=1|2\n",
    "ranked": "1,a.test\n2,b.test\n",
    "ranked by spaces": "  1  a.test\n 10\tb.test\n",
    "hosts file": "0.0.0.0 a.test\n0.0.0.0 b.test # note\n",
    "semicolons": "sep=;\nNr;Adresse;Preis\n;a.test;1,5\n2;b.test;2,5\n;;\n",
    "pipes": "id | host\n1 | a.test\n2 | b.test\n",
    "tabs with commas": "Owner\tURL\nA, Inc.\thttp://a.test/\nB, Inc.\thttp://b.test/\n",
    "titles": "Domain report,\nExported,2026-01-01\n,\nOwner,Domain\nA,a.test\n,\nB,b.test\n",
    "joined files": "id,domain\n1,a.test\nid,domain\n2,b.test\n",
    "quoted lines": 'note,domain\n"x,\nc.test,c.test\n# y",a.test\n"say ""hi""",b.test\n',
    "stray quote": 'domain,owner\na.test,"A\nb.test,"B"\n',
    "quote never closed": 'domain,owner\na.test,"A\nb.test,B\n',
    "error cell": "#N/A,a.test\n#DIV/0!,b.test\n",
    "exponents": "1.5E7,a.test\n2.5E7,b.test\n",
    "same names twice": "Domain,URL\na.test,http://a.test/\nb.test,http://B.test/\n",
    "mail": "me@c.test,a.test\nme@d.test,b.test\n",
    "name servers by title": "Name Server 1,Zone\nc.test,a.test\nd.test,b.test\n",
    "name servers by look": "ns1.c.test,a.test\nns2.d.test,b.test\n",
    "file names": "a.pdf,a.test\nb.pdf,b.test\n",
    "evident title": "Parent domain,Hostname\nc.test,a.test\nd.test,b.test\n",
    "reversed": "#pos\t#host_rev\n1\ttest.a\n2\ttest.b\n",
    "NS as a cell": "domain\tprovince\tcity\na.test\tNS\tHalifax\nb.test\tON\tOttawa\n",
    "IN NS in a cell": "a.test,Made in NS since 1900\nb.test,B\n",
    "Latin-1 in another column": b"domain,city\na.test,K\xf6ln\nb.test,Bonn\n",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(read, shape):
    assert read(SHAPES[shape]) == BOTH


def test_reversed_names_need_no_header_where_it_is_evident(read):
    assert read("0\ttest.a.1\n1\ttest.a.www\n2\ttest.b\n") == ["1.a.test", "www.a.test", "b.test"]


def test_names_that_start_like_a_top_level_domain_are_not_reversed(read):
    names = ["shop.a.test", "app.b.test", "de.example.org"]
    assert read("\n".join(names)) == names


def test_invalid_lines_keep_their_number_text_and_reason(records):
    assert records(b'note,host\n"x\ny",_a.test\nz,\n\nw,b\xfc.test\nv,b.test\n') == [
        Invalid(2, "_a.test", "underscore"),
        Invalid(4, "z,", "empty"),
        Invalid(6, "b\ufffd.test", "not UTF-8"),
        Entry("b.test", ()),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("localhost\na.test\n", [(1, "single label"), "a.test"]),
        ("1,localhost\n2,a.test\n", [(1, "single label"), "a.test"]),
        ("a.test\ndomain\nb.test\n", ["a.test", (2, "single label"), "b.test"]),
        ("a.test\nb.te st\n", ["a.test", (2, "white space")]),
        ("a.test\nb,c.test\n", ["a.test", (2, "forbidden character")]),
        ("Source,c.test\nid,domain\n1,a.test\n", [(1, "above the header"), "a.test"]),
    ],
)
def test_a_doubtful_line_is_reported_not_dropped(read, text, expected):
    assert read(text) == expected


@pytest.mark.parametrize("header", ["", "from,to\n", "old_domain,new_domain\n", "domain,url\n"])
def test_two_equally_likely_columns_are_refused_until_one_is_chosen(read, refusal, header):
    text = header + "c.test,a.test\nd.test,b.test\n"
    assert "both hold host names; choose one with --column" in refusal(text)
    assert read(text, column="2") == BOTH


@pytest.mark.parametrize("title", ["Alan Adı", "Domínio", "ドメイン名", "Όνομα τομέα"])
@pytest.mark.parametrize("other", ["Kayıt URL", "Site"])
@pytest.mark.parametrize("count", [4, 12, 300])
def test_a_few_sites_over_and_over_are_not_the_list_whatever_the_titles(read, title, other, count):
    rows = "".join(f"https://registrar{n % 3}.example/,d{n}.test\n" for n in range(count))
    assert read(f"{other},{title}\n{rows}") == [f"d{n}.test" for n in range(count)]


def test_a_column_of_domains_may_repeat_them(read):
    rows = "".join(f"a.test,https://friend{n}.example/\n" for n in range(20))
    assert set(read(f"Domain,Links to\n{rows}")) == {"a.test"}


def test_name_servers_do_not_stand_in_for_missing_names(refusal):
    assert "only column 2 ('ns')" in refusal("domain,ns\na,c.test\nb,d.test\n")


@pytest.mark.parametrize(
    ("header", "column"), [("From, To ", "TO"), ("#from,to", "to"), ("from.host,to.host", "to.host")]
)
def test_a_column_is_chosen_by_title(read, header, column):
    assert read(f"{header}\nc.test,a.test\nd.test,b.test\n", column=column) == BOTH


def test_kept_cells(records):
    text = 'Report\nid,Domain,Registrar\n1,a.test,"A, Inc."\n2,b.test, \n3,c.test\n'
    assert records(text, keep=["registrar", "1"]) == [
        Entry("a.test", ("A, Inc.", "1")),
        Entry("b.test", (None, "2")),
        Entry("c.test", (None, "3")),
    ]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("id,host\n1,a.test\n", {"column": "name"}, "no column 'name'; give one of 'id', 'host'"),
        ("1,a.test\n", {"keep": ["owner"]}, "no column 'owner' and no header"),
        ("1,a.test\n", {"column": "3"}, "from 1 to 2"),
        ("1,a.test\n", {"column": "0"}, "from 1 to 2"),
        ("host,x,X\na.test,1,2\n", {"keep": ["x"]}, "give the number, 2 or 3"),
        (b"host,city\na.test,K\xf6ln\n", {"keep": ["city"]}, "line 2 has a cell to keep that is not UTF-8"),
        ("host owner\na.test A\nb.test B Inc\n", {"keep": ["owner"]}, "line 3 has 3 words for 2 columns"),
        ("", {}, "no usable name: it has no entries"),
        ("id,domain\n", {}, "no usable name: it has no entries"),
        ("x\n192.0.2.1\n192.0.2.2\n", {}, "3 invalid, most often for the reason 'IP address' (line 2"),
    ],
)
def test_refusals(refusal, text, options, cause):
    assert cause in refusal(text, **options)
