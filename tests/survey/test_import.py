import csv
import gzip
import io
import json
import os
import random
import re
import time
from collections import Counter
from datetime import date, timedelta
from itertools import product

import pytest
from warcio import ArchiveIterator

import webcensus
from tests.scenarios import Result, exactly
from tests.survey.warcs import record, response
from webcensus.net.messages import MAX_BODY, Answer, Reply, Request
from webcensus.net.options import NetworkOptions, RobotsMode
from webcensus.observe.archives.reading import ArchiveReader, CaptureKind, read_reply, scan
from webcensus.observe.archives.records import visit_records
from webcensus.observe.archives.sources import Source
from webcensus.observe.visit.journal import Journal, RecordedVisit
from webcensus.outcomes import Outcome
from webcensus.survey.networks import cached_table
from webcensus.unpacking import zstd


def chunked(data):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data)


RECORDS = [
    record("http://moved.test/en/", response(b"<title>English</title>Some words", server="Caddy")),
    record("http://deep.test/a", response(server="Apache")),
    record("http://deep.test/b", response(), ip="192.0.2.9"),
    record("<http://Late.test/a>", response(server="Apache"), ip="192.0.2.7"),
    record("http://late.test", response(b"<title>Late</title>Some words"), ip="192.0.2.8"),
    record("http://moved.test/", response(status=301, more="Location: /en/\r\n")),
    record("http://both.test/", response(status=301, more="Location: https://both.test/\r\n")),
    record("https://both.test/", response(b"<title>Both</title>Some words<hr>")),
    record(
        "http://lf.test/",
        b"HTTP/1.1 100 Continue\n\nHTTP/1.0 200 OK\nServer: lighttpd\n\n<title>LF</title>Some words<b>",
        ip=None,
    ),
    record(
        "http://coded.test/",
        response(
            chunked(gzip.compress(b"<title>Coded</title>Some words<i>")),
            more="Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n",
        ),
    ),
    record(
        "http://decoded.test/",
        response(
            b"<title>Decoded</title>Some words<u>",
            more="Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n",
        ),
    ),
    record("http://f1.test/", response(b"<html><frameset><frame src='http://deep.test/a'>")),
    record("http://f2.test/", response(b"<html><frameset><frame src='http://both.test/'>")),
    record("dns:deep.test", b"20240506070809"),
]
PACKINGS = {
    "plain": b"".join,
    "gzip each": lambda records: b"".join(map(gzip.compress, records)),
    "gzip whole": lambda records: gzip.compress(b"".join(records)),
}


def imported(tmp_path, *contents):
    paths = [tmp_path / f"{number}.warc" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return Result(webcensus.import_archives(paths, tmp_path / "survey"), None)


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_each_host_gets_what_the_archives_hold_of_it(tmp_path, pack):
    result = imported(tmp_path, pack(RECORDS[:4]), pack(RECORDS[4:]))
    assert {host: result.facts(host, "ip", "vendor", "category", "title") for host in result.hosts} == {
        "deep.test": ("192.0.2.1", "Apache", None, None),
        "late.test": ("192.0.2.8", "nginx", "content", "Late"),
        "moved.test": ("192.0.2.1", "Caddy", "content", "English"),
        "both.test": ("192.0.2.1", "nginx", "content", "Both"),
        "lf.test": (None, "lighttpd", "content", "LF"),
        "coded.test": ("192.0.2.1", "nginx", "content", "Coded"),
        "decoded.test": ("192.0.2.1", "nginx", "content", "Decoded"),
        "f1.test": ("192.0.2.1", "nginx", "content", None),
        "f2.test": ("192.0.2.1", "nginx", "content", None),
    }
    assert result.total("active_sites") == exactly(8) | {"high": 9}
    assert result.survey.summary()["date"] == "2024-05-06"


def test_any_response_shows_how_its_host_is_reached_and_none_that_its_certificate_is_valid(tmp_path):
    hsts, h2 = "Strict-Transport-Security: max-age=600\r\n", "h2\r\nWARC-Protocol: tls/1.3"
    records = [
        record("https://front.test/", response(), Protocol=h2),
        record("https://silent.test/", response()),
        record("http://robots.test/robots.txt", response(status=301, server="Apache")),
        record("https://robots.test/robots.txt", response(more=hsts), Protocol="http/1.1, TLS/1.2"),
        record("http://both.test/", response()),
        record("https://both.test/a", response(more=hsts), Protocol=h2),
        record("http://plain.test/robots.txt", response(more=hsts)),
        record("https://back.test/a", response(status=301, more="Location: http://back.test/a\r\n")),
    ]
    result = imported(tmp_path, b"".join(records))
    columns = ("https", "hsts", "http_version", "tls_version", "certificate", "vendor")
    expected = {
        "front.test": ("offered", False, "HTTP/2", "TLS 1.3", None, "nginx"),
        "silent.test": ("offered", False, None, None, None, "nginx"),
        "robots.test": ("offered", True, "HTTP/1.1", "TLS 1.2", None, "Apache"),
        "both.test": ("offered", True, "HTTP/2", "TLS 1.3", None, "nginx"),
        "plain.test": (None, None, None, None, None, "nginx"),
        "back.test": ("none", False, None, None, None, "nginx"),
    }
    assert {host: result.facts(host, *columns) for host in result.hosts} == expected
    again = Result(webcensus.analyse(result.survey.path), None)
    assert {host: again.facts(host, *columns) for host in again.hosts} == expected


def test_a_panel_at_another_port_does_not_speak_for_its_host(tmp_path):
    hsts = "Strict-Transport-Security: max-age=600\r\n"
    panel = response(b"<title>Panel</title>Some words", server="Caddy", more=hsts)
    hosts = ("front.test", "deep.test", "only.test", "led.test")
    records = [
        *(record(f"https://{host}:8443{path}", panel) for host in hosts for path in ("/", "/index.php")),
        record("http://front.test:80/", response(b"<title>Own</title>Some words")),
        record("https://deep.test/a", response()),
        record("http://led.test/", response(status=301, more="Location: https://led.test:8443/\r\n")),
    ]
    result = imported(tmp_path, b"".join(records))
    assert [result.facts(host, "title", "https", "hsts") for host in hosts[:3]] == [
        ("Own", None, False),
        (None, "offered", False),
        (None, None, None),
    ]
    assert result.facts("deep.test", "vendor", "outcome") == ("nginx", "not_archived")
    assert result.facts("led.test", "title", "outcome") == ("Panel", "ok")


def test_a_real_archive_of_robots_files_shows_https(data, tmp_path):
    survey = webcensus.import_archives([data / "warc" / "cc-2025-51-robotstxt.warc.gz"], tmp_path)
    rows = Result(survey, None).hosts.values()
    listed = (data / "warc" / "cc-2025-51-robotstxt.responses.tsv").read_text().splitlines()
    over_https = {line.split("\t")[1] for line in listed if re.match(r"https://[^/:]+(:443)?/", line)}
    assert {row["host"] for row in rows if row["https"]} == over_https
    assert sum(bool(row["hsts"]) for row in rows) == 158  # two more send a max-age of 0, one at another port


@pytest.mark.parametrize(
    ("days", "given", "asn"), [(9, False, 64500), (400, False, None), (400, True, 64500)]
)
def test_the_cached_table_names_no_hosters_in_an_old_archive(tmp_path, monkeypatch, days, given, asn):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (table := cached_table()).parent.mkdir()
    table.write_bytes(gzip.compress(b"192.0.2.0\t192.0.2.255\t64500\tNL\tA hoster\n"))
    day = f"{date.today() - timedelta(days)}T00:00:00Z"
    (archive := tmp_path / "a.warc").write_bytes(record("http://a.test/", response(), date=day))
    survey = webcensus.import_archives([archive], tmp_path / "out", ip_db=[table] * given)
    assert Result(survey, None).hosts["a.test"]["asn"] == asn
    assert Result(webcensus.analyse(survey.path), None).hosts["a.test"]["asn"] == asn


@pytest.mark.parametrize("days", [300, 800])
def test_a_cached_table_of_years_ago_gets_a_warning(tmp_path, monkeypatch, caplog, days):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (table := cached_table()).parent.mkdir()
    table.write_bytes(gzip.compress(b"192.0.2.0\t192.0.2.255\t64500\tNL\tA hoster\n"))
    os.utime(table, (time.time() - days * 86_400,) * 2)
    (archive := tmp_path / "a.warc").write_bytes(
        record("http://a.test/", response(), date=f"{date.today()}T00:00:00Z")
    )
    survey = webcensus.import_archives([archive], tmp_path / "out")
    assert Result(survey, None).hosts["a.test"]["asn"] == 64500
    assert ("ip-db update" in caplog.text) == (days > 365)


def claiming(whole, more):
    return re.sub(
        rb"(?<=Content-Length: )\d+", lambda length: b"%d" % (int(length[0]) + more), whole, count=1
    )


def test_a_record_with_a_wrong_length_costs_no_host_and_gives_a_warning(tmp_path, caplog):
    result = imported(tmp_path, claiming(RECORDS[1], 7) + RECORDS[4])
    assert set(result.hosts) == {"deep.test", "late.test"}
    assert "record 1: its Content-Length is wrong" in caplog.text


def test_an_archive_that_breaks_off_gives_what_came_before_and_a_warning(tmp_path, caplog):
    result = imported(tmp_path, b"".join(RECORDS[:2]) + RECORDS[4][:-20])
    assert set(result.hosts) == {"moved.test", "deep.test"}
    assert "record 3: the archive breaks off" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"), [(b"a.test\n", "not a WARC"), (RECORDS[-1], "no HTTP response")]
)
def test_a_file_without_responses_is_refused(tmp_path, content, message):
    with pytest.raises(webcensus.InputError, match=message):
        imported(tmp_path, content)
    assert not (tmp_path / "survey").exists()


@pytest.mark.parametrize("name", ["cc-2025-51-robotstxt", "cc-2020-34-pages", "heritrix-2008", "wget-2024"])
def test_real_archives_give_their_hosts_addresses_and_banners(data, tmp_path, name):
    expected = json.loads((data / "warc" / "expected.json").read_text())[f"{name}.warc.gz"]
    result = Result(webcensus.import_archives(data / "warc" / f"{name}.warc.gz", tmp_path / "survey"), None)
    assert result.total("sites") == exactly(expected["distinct_hosts"])
    banners = Counter(row["server"] or "(none)" for row in result.hosts.values())
    assert {banner: banners[banner] for banner, _ in expected["top_server_by_host"]} == dict(
        expected["top_server_by_host"]
    )
    with (data / "warc" / f"{name}.responses.tsv").open() as file:
        seen = {(row["host"], row["ip"]) for row in csv.DictReader(file, delimiter="\t")}
    assert {(host, row["ip"]) for host, row in result.hosts.items()} <= seen


def first_pages(path, content):
    """Each front page in the index, as it is read back, and the index's faults."""
    path.write_bytes(content)
    captures = list(scan(Source(str(path))))
    with path.open("rb") as file:
        archive = ArchiveReader(file)
        pages = {
            capture.host: read_reply(archive.from_record(capture.record, capture.offset, capture.url))
            for capture in captures
            if capture.kind is CaptureKind.FRONT
        }
    return pages, [capture.headers for capture in captures if capture.kind is CaptureKind.FAULT]


BODIES = {f"h{n}.test": random.Random(n).randbytes(100).hex().encode() for n in range(6)}
PAGES = [record(f"http://{host}/", response(body)) for host, body in BODIES.items()]


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress], ids=["gzip", "zstd"])
@pytest.mark.parametrize("size", [100, 500, *(len(PAGES[0]) * n for n in (1, 2, 3, 6))])
def test_each_host_gets_its_own_page_however_the_file_is_divided_for_compression(tmp_path, compress, size):
    plain = b"".join(PAGES)
    packed = b"".join(compress(plain[at : at + size]) for at in range(0, len(plain), size))
    pages, faults = first_pages(tmp_path / "a", packed)
    assert ({host: reply.body for host, reply in pages.items()}, faults) == (BODIES, [])


@pytest.mark.parametrize(
    "pack",
    [*PACKINGS.values(), lambda records: b"".join(map(zstd.compress, records))],
    ids=[*PACKINGS, "zstd"],
)
def test_each_page_is_whole_whatever_length_its_record_claims(tmp_path, pack):
    for more, wrong in product([-200, -7, -1, 5, 7, 30, 1000, 10**6], [{0}, {2}, {5}, range(6)]):
        records = [claiming(whole, more) if n in wrong else whole for n, whole in enumerate(PAGES)]
        pages, faults = first_pages(tmp_path / "a", pack(records))
        assert {host: reply.body for host, reply in pages.items() if reply.complete} == BODIES
        assert len(faults) == len(wrong)


@pytest.mark.parametrize("damaged", [PAGES[1][:70], b"XARC" + PAGES[1][4:]], ids=["cut header", "first line"])
def test_a_record_that_is_past_mending_is_reported_and_harms_no_other(tmp_path, damaged):
    pages, faults = first_pages(tmp_path / "a", PAGES[0] + damaged + PAGES[2])
    assert {host: reply.body for host, reply in pages.items()} == {
        it: BODIES[it] for it in ("h0.test", "h2.test")
    }
    assert len(faults) == 1


def test_a_record_whose_header_has_bare_line_feeds(tmp_path):
    pages, faults = first_pages(tmp_path / "a", b"".join(it.replace(b"\r\n", b"\n", 7) for it in PAGES))
    assert ({host: reply.body for host, reply in pages.items()}, faults) == (BODIES, [])


def long_member(n, level=6, inner=b""):
    page = b"<title>%d</title>Some words<!-- %b -->" % (n, random.Random(n).randbytes(20_000).hex().encode())
    return gzip.compress(record(f"http://h{n}.test/", response(page + inner)), level)


def test_damage_in_a_long_page_costs_that_page_alone(tmp_path):
    members = [bytearray(long_member(n)) for n in range(12)]
    for damaged in (1, 2, 9):
        members[damaged][-2000] ^= 0xFF
    result = imported(tmp_path, b"".join(members))
    assert [result.facts(f"h{n}.test", "title", "outcome") for n in range(12)] == [
        (None, "not_archived") if n in (1, 2, 9) else (str(n), "ok") for n in range(12)
    ]


def test_the_index_skips_a_body_only_up_to_the_true_end_of_its_member(tmp_path):
    path = tmp_path / "long.warc.gz"
    path.write_bytes(long_member(0, 0, long_member(7) + long_member(8)) + long_member(1) + long_member(2))
    assert [capture.host for capture in scan(Source(str(path)))] == ["h0.test", "h1.test", "h2.test"]
    path.write_bytes(long_member(0) + long_member(1)[:-3000] + long_member(2) + long_member(3))
    assert [capture.kind for capture in scan(Source(str(path)))] == [CaptureKind.FRONT, CaptureKind.FAULT]


def test_an_archived_warc_file_gives_no_hosts(tmp_path):
    download = b"".join(PAGES)
    pages, faults = first_pages(tmp_path / "a", record("http://files.test/", response(download)))
    assert ({host: reply.body for host, reply in pages.items()}, faults) == ({"files.test": download}, [])


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd.compress], ids=["plain", "gzip", "zstd"])
def test_a_file_cut_anywhere_in_a_record_is_reported(tmp_path, pack):
    whole, last = pack(PAGES[0]), pack(PAGES[1])
    for cut in range(12, len(last) - 4, 3):
        pages, faults = first_pages(tmp_path / "a", whole + last[:cut])
        assert faults, cut
        assert "h0.test" in pages
        assert all(reply.body == BODIES[host] for host, reply in pages.items())


@pytest.mark.parametrize(
    ("field", "block", "body", "complete"),
    [
        ("WARC-Truncated: length\r\n", response(b"abc"), b"abc", False),
        ("WARC-Segment-Number: 1\r\n", response(b"abc"), b"abc", False),
        ("", response(b"abc", more="Content-Length: 500\r\n"), b"abc", False),
        ("", response(b"abc", more="Content-Length: 3\r\n"), b"abc", True),
        ("", response(b"abc", more="Content-Length: 23\r\nContent-Encoding: gzip\r\n"), b"abc", True),
        ("", b"\r\n" + response(b"abc"), b"abc", True),
        ("", b"HTTP/1.1 103 X\r\nLink: ".ljust(4092, b"a") + b"\r\n\r\n" + response(b"abc"), b"abc", True),
        (
            "",
            response(gzip.compress(bytes(2 * MAX_BODY)), more="Content-Encoding: gzip\r\n"),
            bytes(MAX_BODY),
            False,
        ),
    ],
    ids=["truncated", "segment", "short", "whole", "stored decoded", "blank line", "long 103", "inflating"],
)
def test_a_body_is_whole_only_if_the_record_holds_all_of_it(tmp_path, field, block, body, complete):
    content = record("http://a.test/", block).replace(b"WARC-Date", f"{field}WARC-Date".encode())
    reply = first_pages(tmp_path / "a", content)[0]["a.test"]
    assert (reply.status, reply.body, reply.complete) == (200, body, complete)


def own_visit(host):
    head, ip = b"HTTP/1.1 200 OK\r\nServer: nginx", "192.0.2.1"
    journal = Journal(
        {host: Answer(Outcome.OK, (ip,))},
        {Request(f"https://{host}/", ip): Reply(None, head, b"<title>Ours</title>Some words")},
    )
    return gzip.decompress(
        visit_records(host, RecordedVisit(host, NetworkOptions(robots=RobotsMode.CRAWL), journal))
    )


def test_a_page_that_is_elsewhere_or_damaged_is_no_verdict(tmp_path, caplog):
    result = imported(
        tmp_path,
        record("http://bare.test/", b"", kind="revisit")
        + record("http://same.test/", response(b""), kind="revisit")
        + record("http://cached.test/", response(b"", status=304))
        + own_visit("note.test").replace(b'"host"', b'"host?')
        + own_visit("body.test").replace(b"Ours", b"Oops")
        + own_visit("lost.test").rpartition(b"WARC/1.1")[0]
        + own_visit("good.test"),
    )
    assert {host: result.facts(host, "site", "outcome", "title") for host in result.hosts} == {
        **{f"{name}.test": (True, "not_archived", None) for name in ("bare", "same", "cached")},
        **{f"{name}.test": (False, "not_archived", None) for name in ("note", "body", "lost")},
        "good.test": (True, "ok", "Ours"),
    }
    assert "record 4: it is damaged" in caplog.text


def test_another_reader_confirms_our_digests():
    checked = []
    for each in ArchiveIterator(io.BytesIO(own_visit("a.test")), check_digests=True):
        each.content_stream().read()
        checked.append((each.rec_type, "WARC-Payload-Digest" in each.rec_headers, each.digest_checker.passed))
    assert checked == [("metadata", False, True), ("request", False, True), ("response", True, True)]
