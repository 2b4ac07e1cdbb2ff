"""The streams of records in what a user gives: WARC and ARC files, those inside a WACZ, and folders of them."""

import gzip
import io
import json
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from fastwarc.warc import WarcRecordType

from webcensus.errors import InputError
from webcensus.net.messages import MAX_HEAD
from webcensus.progress import log
from webcensus.unpacking import MAX_LAYERS, UnpackFault, unpack

MAX_GROWTH = 200  # a WACZ or an ARC file may unpack to this many times its size
_FREE_BYTES = 64 * 2**20
_MAX_PACKAGE = 16 * 2**20  # of a WACZ's datapackage.json

_is_archive_name = re.compile(r"(?i)[^.].*\.(?:w?arc|wacz)(?:\.(?:gz|zstd?|lz4|open))*").fullmatch
# The header of a zip's member ends in the lengths of its name and extra field.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP_DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, RuntimeError, ValueError, struct.error)


class Source(NamedTuple):
    path: str
    members: tuple[str, ...] = ()  # its name in a WACZ, after those of the WACZ files that this one lies in
    forgotten: tuple[str, ...] = ()  # the entries of `Erasures`, for names that it may still have

    def __str__(self) -> str:
        return "/".join((self.path, *self.members))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with Path(self.path).open("rb") as file:
            yield reduce(_member_of, self.members, cast(IO[bytes], file))

    def verify(self) -> None:
        """Refuse a stream that unpacks to far too much, or a member of a WACZ that does not match its checksum."""
        left = _most_unpacked(Path(self.path).stat().st_size)
        with _damage_named(self), Path(self.path).open("rb") as whole:
            file: IO[bytes] = whole
            for depth, name in enumerate(self.members, 1):
                package = zipfile.ZipFile(file)
                left = left * package.getinfo(name).compress_size // file.seek(0, os.SEEK_END)
                if depth == len(self.members):
                    with package.open(name) as member:
                        while member.read(2**20):
                            pass
                file = _member_of(file, name)
        # Damage here costs only the records after it, which the scan reports.
        with self.open() as file, suppress(UnpackFault), unpack(file, lambda _: []) as streams:
            for plain in streams:
                while block := plain.stream.read(2**20):
                    if (left := left - len(block)) < 0:
                        raise _too_large(self)


def _most_unpacked(size: int) -> int:
    return _FREE_BYTES + MAX_GROWTH * size


def _too_large(source: Source) -> InputError:
    return InputError(
        f"{source} unpacks to more than {MAX_GROWTH} times its size: check that it is the right file"
    )


def files_in(paths: Sequence[str]) -> list[str]:
    """A folder stands for the archives in it and below it, in the order of their names."""
    files: list[str] = []
    for path in paths:
        if Path(path).is_dir():
            files += _in_folder(Path(path))
        elif Path(path).is_file():
            files.append(path)
        else:
            raise InputError(f"{path} is not a file: give archives, which an import reads more than once")
    return files


def _in_folder(folder: Path) -> list[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}): check its permissions")

    every = sorted(Path(at, name) for at, _, names in os.walk(folder, onerror=refuse) for name in names)
    if not (found := [str(path) for path in every if _is_archive_name(path.name)]):
        raise InputError(
            f"{folder} has no .warc, .arc or .wacz file: give a folder that has, or name the files"
        )
    if others := [
        path for path in every if not _is_archive_name(path.name) and not path.name.startswith(".")
    ]:
        log.warning(
            f"{len(others):,} files in {folder} are not named as archives, and are left out, such as {others[0].name}"
        )
    return found


def sources_of(files: Sequence[str]) -> list[Source]:
    return [source for path in files for source in _in_file(path)]


def _in_file(path: str) -> Iterator[Source]:
    left = _most_unpacked(Path(path).stat().st_size)

    def walk(source: Source, file: IO[bytes]) -> Iterator[Source]:
        nonlocal left
        with _damage_named(source):
            if file.read(2) != b"PK":
                yield source
                return
            if len(source.members) == MAX_LAYERS:
                raise InputError(f"{path} has WACZ files nested more than {MAX_LAYERS} deep: unpack it")
            package = zipfile.ZipFile(file)
            if (left := left - sum(entry.file_size for entry in package.infolist())) < 0:
                raise _too_large(Source(path))
            names = _archive_names(package.namelist())
            if lacking := _archive_names(_promised(package).difference(names)):
                raise InputError(
                    f"{source} lacks {lacking[0]}, which its datapackage.json lists: copy it again"
                )
            if not names:
                raise InputError(
                    f"{source} is a zip, but no WACZ of WARC files: unpack it, and give the archives in it"
                )
            for name in names:
                inner = Source(path, (*source.members, name))
                yield from walk(inner, _member_of(file, name)) if name.lower().endswith(".wacz") else [inner]

    with Path(path).open("rb") as file:
        yield from walk(Source(path), file)


def _archive_names(names: Iterable[str]) -> list[str]:
    return sorted({name for name in names if _is_archive_name(Path(name).name)})


def _member_of(file: IO[bytes], name: str) -> IO[bytes]:
    package = zipfile.ZipFile(file)
    entry = package.getinfo(name)
    if entry.compress_type != zipfile.ZIP_STORED:
        return package.open(entry)
    # zipfile would read up to every place that is sought.
    file.seek(entry.header_offset)
    lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    return io.BufferedReader(_Window(file, file.tell() + sum(lengths), entry.file_size))


def _promised(package: zipfile.ZipFile) -> set[str]:
    try:
        with package.open("datapackage.json") as file:
            return {str(resource["path"]) for resource in json.loads(file.read(_MAX_PACKAGE))["resources"]}
    except (KeyError, TypeError, ValueError, RecursionError):  # it only adds a check
        return set()


@contextmanager
def _damage_named(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _ZIP_DAMAGE as error:
        raise InputError(f"{source} is damaged or truncated ({error}): download or copy it again") from None


class _Window(io.RawIOBase):
    """A stretch of a file, as a file of its own."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size, self._at = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        wanted = max(0, min(len(buffer), self._size - self._at))
        self._file.seek(self._start + self._at)
        data = self._file.read(wanted)
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


# Files in ARC, the format before WARC. warcio parses them, and each record is dressed as FastWARC's are.

GZIP = b"\x1f\x8b\x08"

_split_date = re.compile(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)?").match


def is_arc(file: IO[bytes]) -> bool:
    file.seek(0)
    start = file.read(4096)
    try:
        start = zlib.decompressobj(wbits=31).decompress(start, 64) if start.startswith(GZIP) else start
    except zlib.error:
        return False
    return start.startswith(b"filedesc://")


class ArcRecord:
    record_type = WarcRecordType.response

    def __init__(self, record: Any, stream_pos: int) -> None:
        fields = record.rec_headers
        self.content_length = int(record.length)
        date = _split_date(fields["archive-date"])
        if not date or not fields["length"].isdecimal():
            raise ValueError("a record's header is not that of ARC version 1")
        self.stream_pos, self.reader = stream_pos, record.raw_stream
        self.headers = {
            "WARC-Target-URI": fields["uri"],
            "WARC-IP-Address": fields["ip-address"].replace("0.0.0.0", ""),
            "WARC-Date": "{}-{}-{}T{}:{}:{}Z".format(*date.groups("00")),
            "Content-Length": fields["length"],
        }

    def consume(self) -> None:
        while self.reader.read(2**20):
            pass


class _BoundedGzip(gzip.GzipFile):
    """No line is read past a limit, since a file may have no line end at all."""

    def readline(self, size: int | None = -1) -> bytes:
        return super().readline(MAX_HEAD if size is None or size < 0 else size)


def arc_records(file: IO[bytes]) -> Iterator[ArcRecord]:
    """From the file's present place on. A compressed file has no offsets here, so it is read from its start."""
    from warcio.exceptions import ArchiveLoadFailed
    from warcio.recordloader import ArcWarcRecordLoader

    start = file.tell()
    packed = file.read(len(GZIP)) == GZIP
    file.seek(start)
    stream: Any = _BoundedGzip(fileobj=file) if packed else file
    loader = ArcWarcRecordLoader(verify_http=False, arc2warc=False)
    empty_lines = 0
    while line := stream.readline(MAX_HEAD):
        empty_lines = 0 if line.strip() else empty_lines + 1
        if not empty_lines or empty_lines > MAX_HEAD:
            offset = 0 if packed else stream.tell() - len(line)
            try:
                parsed = loader.parse_record_stream(stream, line, "arc", no_record_parse=True)
            except (ArchiveLoadFailed, EOFError):
                raise ValueError("a record's header is not that of ARC version 1") from None
            yield (record := ArcRecord(parsed, offset))
            record.consume()
