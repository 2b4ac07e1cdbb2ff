import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
import threading
import tracemalloc
import zipfile

import pytest

from webcensus.errors import InputError
from webcensus.names.layout import MAX_LINE
from webcensus.names.lists import read_list
from webcensus.unpacking import zstd

NAMES = [f"host{number}.test" for number in range(1500)]
TEXT = "".join(f"{name}\n" for name in NAMES).encode()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PACKED = {
    "gzip": gzip.compress(TEXT),
    "gzip members": gzip.compress(TEXT[:100]) + gzip.compress(TEXT[100:]),
    "zstd": zstd.compress(TEXT),
    "bzip2": bz2.compress(TEXT, 1),
    "xz": lzma.compress(TEXT, preset=0),
    "zip": zipped({"top/": "", "top/list.csv": TEXT, "__MACOSX/top/._list.csv": "x"}),
    "gzip in zip": zipped({"list.gz": gzip.compress(TEXT)}),
}


@pytest.mark.parametrize("kind", PACKED)
def test_compression_is_told_by_content(read, kind):
    assert read(PACKED[kind]) == NAMES


@pytest.mark.parametrize("kind", ["plain", "gzip", "zstd", "zip"])
def test_a_pipe_on_standard_input(monkeypatch, kind):
    content = PACKED.get(kind, TEXT)
    out, into = os.pipe()

    def write():
        with os.fdopen(into, "wb") as pipe:
            pipe.write(content[:1])
            pipe.flush()
            pipe.write(content[1:])

    threading.Thread(target=write, daemon=True).start()
    with os.fdopen(out) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert [entry.name for entry in read_list("-")] == NAMES
        assert not stdin.closed


@pytest.mark.parametrize("kind", PACKED)
def test_a_truncated_file_is_refused(refusal, kind):
    assert "damaged or truncated" in refusal(PACKED[kind][:-30])


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz", "zip"])
def test_a_damaged_file_is_refused(refusal, kind):
    content = PACKED[kind]
    assert "damaged or truncated" in refusal(content[:200] + bytes(20) + content[220:])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "save it as CSV"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "save it as CSV"),
        (zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "is no spreadsheet"),
        (zipped({"datapackage.json": "{}", "crawl.wacz": ""}), "is a web archive"),
        (zipped({"a.txt": TEXT, "b.txt": TEXT}), "zip of 2 files"),
        (gzip.compress(tarfile.TarInfo("list").tobuf() + TEXT), "tar archive"),
        (gzip.compress(gzip.compress(gzip.compress(PACKED["gzip"]))), "more than 3 times"),
        ("a.test\n".encode("utf-16"), "not UTF-8 text"),
        (random.Random(1).randbytes(5000), "not UTF-8 text"),
        (b"a.test\n" + b"x" * (MAX_LINE + 1), "line 2 is longer than 131,072 characters"),
    ],
    ids=["xlsx", "xls", "docx", "wacz", "two files", "tar", "nested", "UTF-16", "binary", "long line"],
)
def test_what_is_no_list_is_named(refusal, content, cause):
    assert cause in refusal(content)


def test_a_line_at_the_limit_is_read(read):
    assert read("a.test\n" + "http://b.test/".ljust(MAX_LINE, "x") + "\n") == ["a.test", "b.test"]


@pytest.mark.parametrize(
    ("path", "cause"), [("absent", "no such file"), (".", "is a folder"), ("x" * 300, "cannot be read")]
)
def test_a_path_that_cannot_be_read(tmp_path, path, cause):
    with pytest.raises(InputError, match=cause):
        list(read_list(tmp_path / path))


def test_memory_does_not_grow_with_the_list(tmp_path):
    path = tmp_path / "big.gz"
    path.write_bytes(gzip.compress(b"http://a.test/%s\n" % (b"x" * 1000) * 1000) * 30)
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_list(path)) == 30_000
        assert tracemalloc.get_traced_memory()[1] < 12_000_000
    finally:
        tracemalloc.stop()
