"""WACZ, ARC, folders and revisits."""

import gzip
import hashlib
import io
import json
import zipfile

import pytest
from warcio import ArchiveIterator

import webcensus
from tests.survey.warcs import record, response
from webcensus.errors import InputError
from webcensus.observe.archives.reading import CaptureKind, scan
from webcensus.observe.archives.sources import sources_of


def hosts(paths, out, columns="*"):
    survey = webcensus.import_archives(paths, out, report=False, workers=1)
    return survey.query(f"SELECT {columns} FROM hosts ORDER BY host").to_pylist()


def wacz(members, method=zipfile.ZIP_STORED, promised=()):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as package:
        for name, content in members.items():
            package.writestr(f"archive/{name}", content)
        resources = [{"path": f"archive/{name}"} for name in (*members, *promised)]
        package.writestr("datapackage.json", json.dumps({"resources": resources}))
    return out.getvalue()


def arc(pages):
    version = b"1 0 Test\nURL IP-address Archive-date Content-type Archive-length\n"
    blocks = {"filedesc://test.arc": version, **pages}
    return [
        b"%b 192.0.2.1 20010203040506 text/html %d\n%b\n" % (url.encode(), len(it), it)
        for url, it in blocks.items()
    ]


def captures(path, content):
    path.write_bytes(content)
    return [each for source in sources_of([str(path)]) for each in scan(source)]


def page(title, **head):
    return response(f"<title>{title}</title><{title}>Some words of its own".encode(), **head)


def deduplicated(paths, earlier, later):
    """Write the archives as a second crawl would, in which every page is a revisit of one that a first crawl has."""
    with earlier.open("wb") as old, later.open("wb") as new:
        for path in paths:
            with path.open("rb") as file:
                for it in ArchiveIterator(file):
                    if it.rec_type != "response" or not it.http_headers:
                        continue
                    fields, head, body = (
                        it.rec_headers,
                        it.http_headers.to_bytes(encoding="latin-1"),
                        it.raw_stream.read(),
                    )
                    url, digest = fields["WARC-Target-URI"], "sha1:" + hashlib.sha1(body).hexdigest()
                    about = {
                        "ip": fields["WARC-IP-Address"],
                        "Payload_Digest": digest,
                        "Truncated": fields["WARC-Truncated"],
                        "Protocol": ",".join(
                            value for name, value in fields.headers if name == "WARC-Protocol"
                        ),
                    }
                    old.write(record(url, head + body, date="1999-01-01T00:00:00Z", **about))
                    new.write(record(url, head, kind="revisit", date=fields["WARC-Date"], **about))


@pytest.mark.long
def test_the_real_archives_give_the_same_hosts_as_a_wacz_and_as_revisits(data, tmp_path):
    paths = sorted((data / "warc").glob("*.warc.gz"))
    expected = hosts(paths, tmp_path / "plain")
    assert sum(row["category"] == "content" for row in expected) > 5
    (packed := tmp_path / "all.wacz").write_bytes(wacz({path.name: path.read_bytes() for path in paths}))
    assert hosts(packed, tmp_path / "packed") == expected
    deduplicated(paths, tmp_path / "old.warc", tmp_path / "new.warc")
    crawls = [tmp_path / "new.warc", tmp_path / "old.warc"]
    survey = webcensus.import_archives(crawls, tmp_path / "again", report=False, workers=1, from_date="2000")
    assert survey.query("FROM hosts ORDER BY host").to_pylist() == expected


def test_a_folder_of_real_arc_and_wacz_files(data, tmp_path):
    (crawl := tmp_path / "crawl" / "2020").mkdir(parents=True)
    for name in ("example.arc.gz", "valid_example_1.wacz", "README.md"):
        (crawl / name).symlink_to(data / "warc" / name)
    assert hosts(crawl.parent, tmp_path / "out", "host, server, title") == [
        {"host": "example.com", "server": "ECS (sjc/4FCE)", "title": "Example Domain"},
        {"host": "www.example.com", "server": "ECS (dcb/7F3C)", "title": "Example Domain"},
    ]


def test_each_way_to_refer_to_a_page_in_each_container(tmp_path):
    def revisit(host, head=b"", **fields):
        return record(f"http://{host}/", head, kind="revisit", date="2025-01-01T00:00:00Z", **fields)

    fresh, moved = response(b"", server="Caddy"), response(b"", status=301, more="Location: /en/\r\n")
    sha1 = hashlib.sha1(b"").hexdigest()
    files = {
        "0.warc": [
            revisit("digest.test", fresh, Payload_Digest="sha1:3I42H3S6NNFQ2MSVX7XZKYAYSCX5QBYJ"),
            revisit("id.test", Refers_To="<urn:uuid:1>"),
            revisit(
                "url.test",
                fresh,
                Refers_To_Target_URI="http://arc.test/c",
                Refers_To_Date="2001-02-03T04:05:06Z",
            ),
            revisit("lost.test", fresh, Payload_Digest="sha1:LOST"),
            revisit("moved.test", moved, Payload_Digest="sha1:EMPTY"),
            record("http://same.test/", response(b"", status=304), date="2025-01-01T00:00:00Z"),
            record("http://moved.test/en/index.html", page("moved"), date="2025-01-01T00:00:00Z"),
        ],
        "1.wacz": [
            wacz(
                {
                    "a.warc": record("http://old.test/a", page("digest"), Payload_Digest=f"sha1:{sha1}")
                    + record("http://lost.test/", page("changed"), Payload_Digest="sha1:OTHER"),
                    "b.warc.gz": gzip.compress(
                        record("http://old.test/b", page("id"), Record_ID="<urn:uuid:1>")
                    ),
                },
                zipfile.ZIP_DEFLATED,
            )
        ],
        "2.arc": arc(
            {**{f"http://arc.test/{n}": page("other") for n in range(9)}, "http://arc.test/c": page("url")}
        ),
        "3.arc.gz": map(
            gzip.compress, arc({"http://arc.test/": page("other"), "http://same.test/": page("same")})
        ),
    }
    for name, parts in files.items():
        (tmp_path / name).write_bytes(b"".join(parts))
    survey = webcensus.import_archives(tmp_path, tmp_path / "out", report=False, workers=1, from_date="2025")
    found = survey.query("SELECT host, title, server FROM hosts").to_pylist()
    assert {row["host"]: (row["title"], row["server"]) for row in found} == {
        "digest.test": ("digest", "Caddy"),
        "id.test": ("id", "nginx"),
        "url.test": ("url", "Caddy"),
        "lost.test": (None, "Caddy"),
        "moved.test": ("moved", "nginx"),
        "same.test": ("same", "nginx"),
    }


PAGES = {f"http://h{n}.test/": page(f"t{n}") for n in range(4)}
WARC = b"".join(record(*it) for it in PAGES.items())


def nested(depth, content):
    return nested(depth - 1, wacz({"in.wacz": content})) if depth else content


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_wacz_of_wacz_files(tmp_path, method):
    crawls = [wacz({"a.warc.gz": gzip.compress(record(*it))}, method) for it in PAGES.items()]
    members = {f"{n}.wacz": nested(n % 2, crawl) for n, crawl in enumerate(crawls)}
    (path := tmp_path / "all.wacz").write_bytes(wacz(members, method))
    assert hosts(path, tmp_path / "out", "host, title") == [
        {"host": f"h{n}.test", "title": f"t{n}"} for n in range(4)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (wacz({"a.warc": WARC})[:-30], "is damaged or truncated"),
        (wacz({"a.warc": WARC}).replace(b"<t2>", b"<t9>"), "x/archive/a.warc is damaged"),
        (wacz({"a.warc": WARC}, promised=["b.warc"]), "lacks archive/b.warc"),
        (wacz({"notes.txt": b""}), "no WACZ of WARC files"),
        (nested(1, wacz({"a.warc": WARC})[:-30]), "x/archive/in.wacz is damaged"),
        (nested(1, wacz({"a.warc": WARC})).replace(b"<t2>", b"<t9>"), "in.wacz/archive/a.warc is damaged"),
        (nested(3, wacz({"a.warc": WARC})), "nested more than 3 deep"),
    ],
    ids=["cut", "changed", "incomplete", "other", "inner cut", "inner changed", "deep"],
)
def test_a_damaged_wacz_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        captures(tmp_path / "x", content)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_arc_file_that_is_cut_short_is_reported(tmp_path, pack):
    found = captures(tmp_path / "x", b"".join(map(pack, arc(PAGES)))[:-30])
    assert [it.kind for it in found] == [CaptureKind.FRONT] * 3 + [CaptureKind.FAULT]


def test_a_container_that_unpacks_to_far_too_much_is_refused(tmp_path):
    zeros, claim = gzip.compress(bytes(2**20)) * 100, b" %d\n" % 2**40
    bombs = [
        gzip.compress(arc({})[0] + b"http://a.test/ 192.0.2.1 20010203040506 text/html" + claim) + zeros,
        wacz({"a.warc.gz": gzip.compress(b"WARC/1.0\r\nContent-Length:" + claim + b"\r\n") + zeros}),
        wacz({"a.warc": bytes(100 * 2**20)}, zipfile.ZIP_DEFLATED),
    ]
    for bomb in (*bombs, nested(1, bombs[1]), nested(1, bombs[2])):
        with pytest.raises(InputError, match="unpacks to more than 200 times its size"):
            captures(tmp_path / "x", bomb)
