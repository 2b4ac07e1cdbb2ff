import datetime
import json

import pytest

from tests.names.saving import json_lines, parquet
from webcensus.names import records as jsontext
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


def dns_crawler(name):
    steps = [
        {"url": f"http://www{n}.{name}/", "headers": {"location": "https://shop.example/"}} for n in range(12)
    ]
    return {
        "domain": name,
        "results": {"MAIL": [{"host": f"mx.{name}"}], "WEB": {"WEB4_80": [{"steps": steps}]}},
    }


def index(line):
    return "".join(line.format(key=f"test,{it[:-5]})/a,b", name=it) + "\n" for it in NAMES)


SHAPES = {
    "dns-crawler": json_lines(map(dns_crawler, NAMES)),
    "dns-crawler in an envelope": json.dumps({"items": list(map(dns_crawler, NAMES))}),
    "links": json_lines(
        {"url": f"http://{it}/", "links": [f"http://{n}.{it}/" for n in range(30)]} for it in NAMES
    ),
    "httpx": json_lines(
        {"url": f"https://{it}", "input": it, "host": "192.0.2.1", "tls": {"host": f"cdn.{it}"}}
        for it in NAMES
    ),
    "cdxj without urls": index(
        '{key} 20260102030405 {{"filename": "{name}.warc.gz", "redirect": "http://x.{name}"}}'
    ),
    "cdxj without times": '@meta {"a": 1}\n' + index('{key} {{"frequency": 3}}'),
    "cdxj of OpenWayback": index('({key} 2026-01-02T03:04:05Z response {{"uri": "http://{name}/"}}'),
    "cdx": " CDX N b a m s k r M S V g\n"
    + index("{key} 20260102030405 http://{name}/ text/html 301 ABC http://x.{name}/ - 10 20 a.warc.gz"),
    "cdx of keys": index("{key} 20260102030405\tcdx-00000.gz\t0\t1"),
    "by number": json.dumps({"towns": {100 + n: {"domain": it} for n, it in enumerate(NAMES)}}),
    "by number, bare": json.dumps(dict(enumerate(NAMES))),
    "by word": json.dumps({it[:-5]: {"website": it, "people": 7} for it in NAMES}),
    "by word and number": json.dumps({it[:-5]: {n: {"domain": it}} for n, it in enumerate(NAMES)}),
    "by address": json_lines({f"192.0.2.{n}": {"hostnames": [it]}} for n, it in enumerate(NAMES)),
    "by name, with a url": json.dumps({it: {"url": f"https://shop.{it}/"} for it in NAMES}),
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
    "with numbers": json.dumps([1, *NAMES, 2.5, True, None]),
    "ranked": json.dumps({"top": list(enumerate(NAMES))}),
    "ranked lines": json_lines(enumerate(NAMES)),
    "strings": json.dumps(NAMES),
    "nested": json.dumps({"day": {"added": NAMES}}),
    "keyed": json.dumps({it: {"registrar": "R"} for it in NAMES}),
    "envelope": json.dumps({"count": 3, "results": [{"domain": it} for it in NAMES]}),
    "jq": "\ufeff" + "\r\n".join(json.dumps({"Domain": it}, indent=1) for it in NAMES),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_json_as_programs_write_it(read, shape):
    assert read(SHAPES[shape]) == NAMES


@pytest.mark.parametrize("count", [1, 2, 3, 40])
@pytest.mark.parametrize("domains", [1, 2])
def test_amass_gives_its_names_and_not_their_domains(read, count, domains):
    found = {f"h{n}.d{n % domains}.test": f"d{n % domains}.test" for n in range(count)}
    rest = {"addresses": [{"ip": "192.0.2.1", "asn": 64500}], "tag": "cert", "sources": ["crtsh"]}
    assert read(json_lines({"name": name, "domain": of} | rest for name, of in found.items())) == list(found)


def test_a_number_in_the_place_of_a_name_is_invalid(read):
    assert read(json_lines([{"domain": "a.test"}, {"domain": 7}])) == ["a.test", (2, "single label")]


def test_many_records_by_id(records):
    towns = {100 + n: {"domain": f"t{n}.test", "name": f"Town {n}", "people": n} for n in range(700)}
    text = json.dumps({"towns": towns})
    expected = [Entry(f"t{n}.test", (str(100 + n), str(n))) for n in range(700)]
    assert records(text, keep=["key", "people"]) == expected
    assert records(text, column="domain", keep=["key", "people"]) == expected


def test_a_table_that_is_written_column_by_column(records):
    text = json.dumps({"rank": {0: 5, 3: 6}, "domain": {0: "a.test", 3: "b.test"}})
    assert records(text, keep=["rank"]) == [Entry("a.test", ("5",)), Entry("b.test", ("6",))]


def test_keys_that_are_fields_stay_fields(read, records, refusal):
    assert "'old.domain'" in refusal(json.dumps({"old": {"domain": "a.test"}, "new": {"domain": "b.test"}}))
    assert (
        read(json.dumps({it[:-5]: {"domains": [it]} for it in NAMES}), column="bravo.domains") == NAMES[1:2]
    )
    years = json_lines({"shop": it, **dict.fromkeys(range(2000, 2020), 1)} for it in NAMES)
    assert records(years, keep=["2019"]) == [Entry(it, ("1",)) for it in NAMES]


def test_a_shorter_list_beside_the_chosen_one_is_named(read, caplog):
    names = [f"n{n}.test" for n in range(30)]
    assert read(json.dumps({"north": names, "south": NAMES})) == names
    assert "--column would read those of 'south'" in caplog.text


def test_a_record_is_about_its_own_name_unless_it_lists_domains(read):
    assert read(json.dumps(dns_crawler("a.test"))) == ["a.test"]
    rare = json_lines(
        {"domain": it, "a": {"b": {"c": {f"{it[0]}-{n:b}x": n for n in range(900)}, "d": 1}}}
        for it in NAMES * 2
    )
    assert read(rare) == NAMES * 2
    registrars = [{"url": f"http://{it}/", "domains": [f"{n}.{it}" for n in range(20)]} for it in NAMES]
    assert read(json_lines(registrars)) == [name for it in registrars for name in it["domains"]]


@pytest.mark.parametrize(
    "line", ['test,a)/ 2026 {"url": "http://www.a.test/"}', "test,a)/ 2026 http://www.a.test/ -"]
)
def test_an_index_gives_a_url_where_it_has_one(read, line):
    bare = "test,b:8080)/ 2026" + (" {}" if "{" in line else "")
    assert read(f"{line}\n{bare}\n") == ["www.a.test", "b.test"]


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
    assert "JSON with other text before it" in refusal("// Export\n" + SHAPES["subfinder"])
    assert "line 2" in refusal('{"host": "a.test"}\n{"host": b.test}\n{"host": "c.test"}\n')


def test_records_past_the_limits_are_refused(refusal):
    assert "nested" in refusal("[" * 100_000)
    assert "nested" in refusal('{"a":' * 40 + '"a.test"' + "}" * 40)
    assert "2,000,000 values" in refusal('{"a": [' + "0," * 5_000_000 + "0]}")
    assert "2,000 keys" in refusal(json.dumps({f"key{n}": n for n in range(3000)}))
