import datetime
import json

import pytest

from tests.names.saving import json_lines, parquet
from webcensus.names.containers import records as jsontext
from webcensus.names.lists import Entry

NAMES = ["alfa.test", "bravo.test", "charlie.test"]


def zdns(name):
    answers = [
        {"name": name, "type": "CNAME", "answer": f"edge-{name[0]}.cdn.example."},
        {"name": f"edge-{name[0]}.cdn.example", "type": "A", "answer": "192.0.2.1"},
    ]
    return {"name": name, "results": {"A": {"data": {"answers": answers, "resolver": "192.0.2.53:53"}}}}


def certstream(names):
    leaf = {"all_domains": names, "subject": {"CN": names[0]}}
    return {"data": {"leaf_cert": leaf, "source": {"url": "https://ct.log.example/2026/"}}}


SHAPES = {
    "subfinder": json_lines({"host": it, "input": "parent.test", "source": "crtsh"} for it in NAMES),
    "zdns": json_lines(map(zdns, NAMES)),
    "crt.sh": json.dumps(
        [
            {"issuer_name": "C=US, O=CA", "common_name": NAMES[0], "name_value": "\n".join(NAMES[:2])},
            {"issuer_name": "C=US, O=CA", "common_name": NAMES[2], "name_value": NAMES[2]},
        ]
    ),
    "certspotter": json.dumps(
        [{"id": 1, "dns_names": NAMES[:2]}, {"id": 2, "dns_names": NAMES[2:]}], indent=2
    ),
    "certstream": json_lines([certstream(NAMES[:2]), certstream(NAMES[2:])]),
    "cdxj": '!meta 0 {"format": "cdxj"}\n'
    + "".join(
        f'test,{it[:-5]})/ 20260102030405 {{"url": "https://{it}/", "filename": "a.warc.gz"}}\n'
        for it in NAMES
    ),
    "cdx server": json.dumps(
        [["urlkey", "original"], *([f"test,{it[:-5]})/", f"http://{it}/"] for it in NAMES)]
    ),
    "strings": json.dumps(NAMES),
    "nested": json.dumps({"day": {"added": NAMES}}),
    "keyed": json.dumps({it: {"registrar": "R"} for it in NAMES}),
    "envelope": json.dumps({"count": 3, "results": [{"domain": it} for it in NAMES]}),
    "jq": "\ufeff" + "\r\n".join(json.dumps({"Domain": it}, indent=1) for it in NAMES),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_json_as_programs_write_it(read, shape):
    assert read(SHAPES[shape]) == NAMES


def test_a_key_is_given_by_its_path_or_its_end(read, refusal):
    text = json.dumps({"day": {"added": NAMES[:2], "removed": ["x.test", "y.test"]}})
    assert "'day.added'" in refusal(text) and "'day.removed'" in refusal(text)
    assert read(text, column="Added") == read(text, column="day.added") == NAMES[:2]
    assert "give one of 'day.added', 'day.removed'" in refusal(text, column="kept")


def test_the_address_of_an_envelope_does_not_pass_for_its_list(read):
    names = [f"n{n}.test" for n in range(30)]
    assert read(json.dumps({"url": "https://api.example/page/2", "items": names})) == names


@pytest.mark.parametrize("save", [json_lines, parquet])
def test_a_name_keeps_the_values_of_the_objects_that_it_lies_in(records, save):
    first = {
        "registrar": "R",
        "domains": [{"name": "a.test", "tags": ["x", "y"]}, {"name": "b.test", "tags": []}],
    }
    found = records(save([first, {"registrar": "S", "domains": []}]), keep=["registrar", "tags"])
    assert found[:2] == [Entry("a.test", ("R", "x, y")), Entry("b.test", ("R", None))]
    assert [(it.line, it.reason) for it in found[2:]] == [(2, "empty")]


def test_parquet_keeps_numbers_and_dates_as_they_sort(records):
    rows = [{"rank": 7, "score": 2.0, "since": datetime.date(2020, 3, 4), "host": "a.test"}]
    assert records(parquet(rows), keep=["rank", "score", "since"]) == [
        Entry("a.test", ("7", "2", "2020-03-04"))
    ]


@pytest.mark.parametrize("save", [json.dumps, json_lines, lambda rows: json.dumps({"rows": rows})])
def test_no_block_boundary_loses_a_record_and_no_cut_passes_for_the_end(read, refusal, monkeypatch, save):
    monkeypatch.setattr(jsontext, "_BLOCK", 64)
    text = save([{"host": f"n{n}.test", "note": "é" * n, "live": True} for n in range(80)])
    assert read(text) == [f"n{n}.test" for n in range(80)]
    for end in range(len(text) - 30, len(text) - 1):
        assert refusal(text[:end]).startswith("is damaged or truncated JSON")


def test_a_damaged_line_is_named(refusal):
    assert "line 2" in refusal('{"host": "a.test"}\n{"host": b.test}\n{"host": "c.test"}\n')


def test_records_past_the_limits_are_refused(refusal):
    assert "nested" in refusal("[" * 100_000)
    assert "nested" in refusal('{"a":' * 40 + '"a.test"' + "}" * 40)
    assert "2,000,000 values" in refusal('{"a": [' + "0," * 5_000_000 + "0]}")
    assert "2,000 keys" in refusal(json.dumps({f"key{n}": n for n in range(3000)}))
