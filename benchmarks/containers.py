"""What each container costs at a usual size and at ten times that, and how soon a bomb of it is refused."""

import gzip
import io
import json
import os
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xlwt

from benchmarks import cpu

_TIMEOUT = 600
_ADDRESS_SPACE = 4_000_000  # kB, for each process that is given a bomb
_OFFICE = "http://schemas.openxmlformats.org"
_OPEN = "urn:oasis:names:tc:opendocument:xmlns"
_ARC_HEAD = b"filedesc://a.arc 0.0.0.0 20010203040506 text/plain 11\n1 0 Test\nx\n\n"


def _host(number: int) -> str:
    return f"{number * 2654435761 % 2**32:x}.test"


def _zip(parts: Mapping[str, Iterable[bytes]], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as package:
        for name, blocks in parts.items():
            with package.open(name, "w", force_zip64=True) as part:
                part.writelines(blocks)
    return out.getvalue()


def _xlsx(rows: Iterable[bytes]) -> bytes:
    links = (
        f'<Relationships xmlns="{_OFFICE}/package/2006/relationships"><Relationship Id="a" Type="{_OFFICE}'
    )
    links += '/officeDocument/2006/relationships/{}" Target="{}"/></Relationships>'
    book = f'<workbook xmlns:r="{_OFFICE}/officeDocument/2006/relationships"><sheets>'
    book += '<sheet name="List" sheetId="1" r:id="a"/></sheets></workbook>'
    return _zip(
        {
            "[Content_Types].xml": [b"<Types/>"],
            "_rels/.rels": [links.format("officeDocument", "xl/workbook.xml").encode()],
            "xl/workbook.xml": [book.encode()],
            "xl/_rels/workbook.xml.rels": [links.format("worksheet", "worksheets/a.xml").encode()],
            "xl/worksheets/a.xml": [b"<worksheet><sheetData>", *rows, b"</sheetData></worksheet>"],
        }
    )


def _ods(rows: Iterable[bytes]) -> bytes:
    start = f'<office:document-content xmlns:office="{_OPEN}:office:1.0"><table:table table:name="List">'
    return _zip(
        {
            "mimetype": [b"application/vnd.oasis.opendocument.spreadsheet"],
            "META-INF/manifest.xml": [b"<manifest:manifest/>"],
            "content.xml": [start.encode(), *rows, b"</table:table></office:document-content>"],
        }
    )


def _ods_row(host: str, rows: int = 1, columns: int = 1) -> bytes:
    cell = f'<table:table-cell table:number-columns-repeated="{columns}" office:value-type="string">'
    row = f'<table:table-row table:number-rows-repeated="{rows}">'
    return f"{row}{cell}<text:p>{host}</text:p></table:table-cell></table:table-row>".encode()


def _xls(cells: Iterable[tuple[int, int, str]]) -> bytes:
    book, out = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("List")
    for cell in cells:
        sheet.write(*cell)
    book.save(out)
    return out.getvalue()


def _parquet(hosts: pa.Array) -> bytes:
    pq.write_table(pa.table({"host": hosts}), out := io.BytesIO(), compression="zstd")
    return out.getvalue()


def _pages(count: int) -> Iterator[tuple[bytes, bytes]]:
    for host in map(_host, range(count)):
        body = f"<title>{host}</title>" + "".join(f"<p>Item {n} of {host} is in stock." for n in range(100))
        yield f"http://{host}/".encode(), b"HTTP/1.1 200 OK\r\nServer: nginx\r\n\r\n" + body.encode()


def _wacz(count: int) -> bytes:
    head = b"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: %b\r\nContent-Length: %d\r\n\r\n%b\r\n\r\n"
    records = (gzip.compress(head % (url, len(page), page)) for url, page in _pages(count))
    return _zip({"archive/a.warc.gz": records}, zipfile.ZIP_STORED)


def _arc(count: int) -> bytes:
    records = (
        b"%b 0.0.0.0 20010203040506 text/html %d\n%b\n" % (url, len(page), page)
        for url, page in _pages(count)
    )
    return b"".join(map(gzip.compress, [_ARC_HEAD, *records]))


# For each container: the command, its usual number of rows or pages, and what makes a file of so many.
_USUAL: dict[str, tuple[str, int, Callable[[int], bytes]]] = {
    "xlsx": (
        "names",
        100_000,
        lambda n: _xlsx(
            b'<row><c t="inlineStr"><is><t>%b</t></is></c></row>' % _host(row).encode() for row in range(n)
        ),
    ),
    "xls": ("names", 6000, lambda n: _xls((row, 0, _host(row)) for row in range(n))),
    "ods": ("names", 100_000, lambda n: _ods(_ods_row(_host(row)) for row in range(n))),
    "Parquet": ("names", 100_000, lambda n: _parquet(pa.array(map(_host, range(n))))),
    "JSON": ("names", 100_000, lambda n: json.dumps([{"host": _host(row)} for row in range(n)]).encode()),
    "JSON lines": (
        "names",
        100_000,
        lambda n: b"".join(b'{"host": "%b"}\n' % _host(row).encode() for row in range(n)),
    ),
    "WACZ": ("import", 1000, _wacz),
    "ARC": ("import", 1000, _arc),
}


def _bombs() -> dict[str, bytes]:
    """Each is a small file that stands for gigabytes."""
    zeros = gzip.compress(bytes(2**20)) * 4000
    corners = b'<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="CC1048576"><v>1</v></c></row>'
    long = "x" * 32_000  # which the file holds once
    return {
        "xlsx": _xlsx([corners]),
        "xls": _xls((row, column, long) for row in range(60_000) for column in range(2)),
        "ods": _ods([_ods_row("a.test", 1_000_000, 90)]),
        "Parquet": _parquet(pa.DictionaryArray.from_arrays(pa.repeat(0, 10_000), ["x" * 2**22])),
        "JSON": gzip.compress(b'{"a": [') + gzip.compress(b"[]," * 2**20) * 2000,
        "JSON lines": gzip.compress(b'{"host": "') + gzip.compress(b"a" * 2**20) * 4000,
        "WACZ": _zip({"archive/a.warc.gz": [gzip.compress(b"WARC/1.0\r\n"), zeros]}, zipfile.ZIP_STORED),
        "ARC": gzip.compress(_ARC_HEAD) + zeros,
    }


def _cost(command: str, content: bytes, status: int = 0) -> cpu.Cost:
    """The command must end with `status`."""
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "file")).write_bytes(content)
        more = ["--out", f"{scratch}/out", "--no-report", "--workers", "1"] if command == "import" else []
        script = f'ulimit -v {_ADDRESS_SPACE if status else "unlimited"}; "$@"; test $? = {status}'
        words = [sys.executable, "-m", "webcensus", command, str(path), *more]
        return cpu.measure(["sh", "-c", script, "sh", *words], os.environ, _TIMEOUT)


def main() -> None:
    bombs = _bombs()
    for name, (command, usual, make) in _USUAL.items():
        start, small, large = (_cost(command, make(count)).cpu_seconds for count in (3, usual, 10 * usual))
        bomb = _cost(command, bombs[name], status=2)
        print(
            f"| {name} | {usual:,} | {start:.1f} | {small:.1f} | {large:.1f} | "
            f"{bomb.wall_seconds:.1f} s | {bomb.peak_bytes / 1e6:,.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
