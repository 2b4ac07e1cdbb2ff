"""Small valid inputs for each target, from which the fuzzer starts."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile

from webcensus.net.messages import Answer, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions
from webcensus.observe.archives.records import closing_record, visit_records
from webcensus.observe.visit.journal import Journal, RecordedVisit
from webcensus.outcomes import Outcome


def _packed(plain: bytes) -> list[bytes]:
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ä.csv", plain)
    with tarfile.open(fileobj=tarred, mode="w") as tar:
        entry = tarfile.TarInfo("ä.csv")
        entry.size = len(plain)
        tar.addfile(entry, io.BytesIO(plain))
    compressed = [module.compress(plain) for module in (gzip, bz2, lzma)]
    return [plain, *compressed, zipped.getvalue(), tarred.getvalue()[:2048]]


def _block(kind: int, body: bytes) -> bytes:
    size = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + size + body + size


def _record(url: bytes, block: bytes) -> bytes:
    fields = b"WARC-Type: response\r\nWARC-Target-URI: %b\r\nWARC-IP-Address: 192.0.2.1\r\n" % url
    return b"WARC/1.1\r\n%bContent-Length: %d\r\n\r\n%b\r\n\r\n" % (fields, len(block), block)


_TCP = bytes.fromhex(
    "0050c000 00000001 00000001 a012fe88 00000000 020405b4 0402080a 00000009 00000001 01030307"
)
_IPV4 = bytes.fromhex("4500003c 00004000 40060000 c0000201 c0000202")
_IPV6 = bytes.fromhex("60000000 00280640") + bytes(range(32))
_HEAD = b"HTTP/1.1 200 OK\r\nServer: Apache/2.4.62 (Debian) PHP/8.2\r\nX-Powered-By: ASP.NET\r\n"
_PAGE = b"<title>A</title><meta http-equiv=refresh content='0;url=/b'><frameset><frame src=/c>"
_FRAMES = [
    bytes(12) + b"\x08\x00" + _IPV4 + _TCP,
    bytes(12) + b"\x81\x00\x00\x01\x86\xdd" + _IPV6 + _TCP,
    bytes(12) + b"\x08\x00" + _IPV4 + _TCP[:13] + b"\x18" + _TCP[14:] + _HEAD,
]
_PCAP = struct.pack("<I16xI", 0xA1B2C3D4, 1) + b"".join(struct.pack("<8xI4x", len(it)) + it for it in _FRAMES)
_PCAPNG = (
    _block(0x0A0D0D0A, struct.pack("<I12x", 0x1A2B3C4D))
    + _block(1, struct.pack("<H6x", 1))
    + b"".join(_block(6, struct.pack("<12xI4x", len(it)) + it) for it in _FRAMES)
)
_CODED = b"Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n"
_CHUNKS = b"%x\r\n%b\r\n0\r\n\r\n" % (len(gzip.compress(_PAGE)), gzip.compress(_PAGE))
_RECORDS = [
    _record(b"<http://a.test/>", _HEAD + _CODED + b"\r\n" + _CHUNKS),
    _record(b"https://b.test:8/", b"HTTP/1.1 100 X\n\nHTTP/1.0 301 X\nLocation: /a\nSet-Cookie: a=b\n\n"),
]
_JOURNAL = Journal(
    {"a.test": Answer(Outcome.OK, ("192.0.2.1",))},
    {
        Request("https://a.test/robots.txt", "192.0.2.1", True, Purpose.ROBOTS): Reply(None, _HEAD),
        Request("https://a.test/", "192.0.2.1"): Reply(None, _HEAD, b"<title>A</title>Some words"),
    },
)
_OWN = visit_records("a.test", RecordedVisit("a.test", NetworkOptions(), _JOURNAL)) + closing_record(
    ["b.test"], 0
)
# One node, whose two records lead to {"asn": "AS7"}, then the metadata.
_MMDB = (
    b"\0\0\x11\0\0\x11" + bytes(16) + b"\xe1\x43asn\x43AS7\xab\xcd\xefMaxMind.com\xe9"
    b"\x4anode_count\xc1\x01\x4brecord_size\xa1\x18\x4aip_version\xa1\x04\x4ddatabase_type\x41a"
    b"\x49languages\x00\x04\x4bdescription\xe0\x4bbuild_epoch\x01\x02\x01"
    b"\x5bbinary_format_major_version\xa1\x02\x5bbinary_format_minor_version\xa0"
)

SEEDS = {
    "list": [
        *_packed(b'Rank,Domain,Owner\n1,a.com,"A, ""B""\nC"\n2,https://www.b.org:8/x,D\n'),
        "# names\nbücher.de\n*.c.net # all\nxn--p1ai.рф\n".encode(),
        b"#pos\t#host_rev\n1\tcom.a\n2\torg.b.www\n3\tnet.c\n",
        b'sep=;\n"a.com" 1\nb.com;2|3\n',
    ],
    "zone": [
        b"$ORIGIN test.\n$TTL 1h\n@ IN SOA ns a ( 1 2 ; x\n 3 4 5 )\n NS ns\na 60 IN NS ns.a\n"
        b' TXT "a;\\"("\nb\\.c.test. TYPE2 \\# 1 00\n'
    ],
    "banner": [_HEAD, b"Server: thin 1.2.4 Jetty(9.4.1) Tomcat-5.0.28 [a (b)]\nVia: 1.1 varnish\nCF-Ray: 1"],
    "tcp": [_IPV4 + _TCP],
    "capture": [_PCAP, _PCAPNG, gzip.compress(_PCAP)],
    "ipdb": [
        *_packed(b"192.0.2.0\t192.0.2.255\t64500\tNL\tExample\n2001:db8::\t2001:db8::ff\t7\tDE\tB\n"),
        b'network,asn,as_name,country_code\n192.0.2.0/24,AS4200000000,"A, B",NL\n',
        b"192.0.2.0\t24\t1_2,3\n",
        b'"3221225984","3221226239","NL"\n',
        b"network,geoname_id\n192.0.2.0/24,1\n",
        _MMDB,
    ],
    "sheet": [
        b'note\nhost,deep,databases,url\na.test,yes,2.00,"x\ny"\nb.test,no,,\n',
        b"host;deep\na.test;1\n",
    ],
    "warc": [b"".join(_RECORDS), b"".join(map(gzip.compress, _RECORDS)), _OWN, gzip.decompress(_OWN)],
    "head": [
        _HEAD + _CODED + b"\r\n" + _CHUNKS,
        b"HTTP/1.1 100 X\r\n\r\nHTTP/1.1 302 X\r\nLocation: /\xe4\r\n a\r\n"
        b"Content-Encoding: br, zstd\r\n\r\n\x0b\x00\x80a\x03",
    ],
}
