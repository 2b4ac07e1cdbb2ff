import bz2
import csv
import gzip
import io
import ipaddress
import lzma
import re
import tarfile
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from webcensus.errors import InputError
from webcensus.facts.ipdb import DatabaseFault, check, find_locations, find_places

V4, V6 = "192.0.2.7", "2001:db8::7"
TABLE = (
    b"192.0.2.0\t192.0.2.255\t64500\tNL\tExample, B.V.\n2001:db8::\t2001:db8::ff\t64500\tNL\tExample, B.V.\n"
)
ALL, SYSTEM, COUNTRY = (64500, "Example, B.V.", "NL"), (64500, "Example, B.V.", None), (None, None, "NL")


@pytest.fixture
def saved(tmp_path):
    def save(*contents):
        paths = [tmp_path / f"db{n}" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return paths

    return save


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def expected(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))


def spelled(place):
    origins = [str(asn) for asn in (place.asn, *place.other_origins) if asn]
    return origins, place.name or "", place.country or ""


def wanted(row):
    return re.findall(r"\d+", row["asn"]), row["org"], row["country"]


def test_every_look_up_in_the_publishers_samples(data):
    rows = expected(data / "asn/expected-lookups.tsv")
    assert len(rows) > 50
    for row in rows:
        assert spelled(find_places([row["ip"]], [data / "asn" / row["file"]])[row["ip"]]) == wanted(row), row


def test_two_real_files_add_up(data):
    rows = expected(data / "asn/warc-expected.tsv")
    places = find_places([row["ip"] for row in rows], sorted(data.glob("asn/warc-*-ranges.csv")))
    assert [spelled(places[row["ip"]]) for row in rows] == list(map(wanted, rows))


@pytest.mark.parametrize("name", ["ipinfo_lite_sample", "ip_country_asn_sample"])
def test_a_mmdb_in_maxminds_packing_agrees_with_its_csv_over_neighbouring_addresses(data, saved, name):
    addresses = [f"1.{b}.{c}.{d}" for b in range(2) for c in range(256) for d in (0, 255)] + [V6]
    packed = tarred({"db/LICENSE.txt": b"terms", "db/x.mmdb": (data / f"asn/{name}.mmdb").read_bytes()})
    assert find_places(addresses, saved(packed)) == find_places(addresses, [data / f"asn/{name}.csv"])


@pytest.mark.parametrize(
    ("text", "ip", "place"),
    [
        (TABLE, V6, ALL),
        (
            b"network,country,country_code\n192.0.2.222,Italy,IT\n192.0.2.0/25,Peru,PE\n",
            "192.0.2.222",
            (None, None, "IT"),
        ),
        (b"192.0.2.0/25,PE\n2001:db8::5,IT\n", "2001:db8::5", (None, None, "IT")),
        (b"192.0.2.222,IT\n", "192.0.2.223", (None, None, None)),
        (TABLE.replace(b"Example", b'"Ex" ample'), V4, (64500, '"Ex" ample, B.V.', "NL")),
        (TABLE, "::c000:207", (None, None, None)),
        (b"\xef\xbb\xbf" + TABLE.replace(b"\n", b"\r\n"), V4, ALL),
        (b'10.0.0.0\t10.0.0.9\t1\tUS\t"Open quote\n' + TABLE, V4, ALL),
        ("192.0.2.0\t192.0.2.255\t0\tNone\tNot routed\n" + "1.0.0.0\t1.0.0.9\t1\tUS\tx\n", V4, (None,) * 3),
        ('3221225984,3221226239,64500,"Example, B.V."\n', V4, SYSTEM),
        ('3221225984,3221226239,"AS64500 Example, B.V."\n', V4, SYSTEM),
        ('"3221225984","3221226239","192.0.2.0/24","64500","Example, B.V."\n', V4, SYSTEM),
        ('"0","9","-","-"\n"281473902969344","281473902969599","NL","Netherlands"\n', V4, COUNTRY),
        (f"{0x20010DB8 << 96},{(0x20010DB8 << 96) + 9},nl\n", V6, COUNTRY),
        ('"192.0.2.0","192.0.2.255","3221225984","3221226239","NL","Netherlands"\n', V4, COUNTRY),
        ("192.0.2.0,192.0.2.255,EU,NL,Utrecht,Utrecht,52.09,5.12\n", V4, COUNTRY),
        ("192.0.2.0,192.0.2.255,NL,Utrecht,,Utrecht,3511,52.09,5.12\n", V4, COUNTRY),
        ("192.0.2.0,192.0.2.255,NA\n", V4, (None, None, "NA")),
        ("2001:db8::\t32\t64500_64501\n", V6, (64500, None, None)),
        ("; made by pyasn\n192.0.2.0/24\t64500\n", V4, (64500, None, None)),
        ("Our ranges;;;\n\nCountry;AS Name;ASN;CIDR\nNL;Example, B.V.;AS64500;192.0.2.0/24\n;;;\n", V4, ALL),
        (
            "network,autonomous_system_number,autonomous_system_organization\n"
            '192.0.2.0/24,64500,"Example, B.V."\n' * 2,
            V4,
            SYSTEM,
        ),
        (gzip.compress(TABLE), V4, ALL),
        (bz2.compress(TABLE), V4, ALL),
        (lzma.compress(TABLE), V4, ALL),
        (pa.compress(TABLE, "zstd", asbytes=True), V4, ALL),
        (zipped({"a.tsv": TABLE, "__MACOSX/._a.tsv": b"\0\5", "README.txt": "hello"}), V4, ALL),
    ],
    ids=lambda _: "",
)
def test_layouts_and_packings(saved, text, ip, place):
    assert find_places([ip], saved(text))[ip][:3] == place


def test_maxminds_country_csv_needs_its_locations(saved, tmp_path):
    blocks = "network,geoname_id,registered_country_geoname_id\n192.0.2.0/24,1,2\n2001:db8::/32,,2\n"
    locations = "geoname_id,locale_code,country_iso_code\n1,en,NL\n2,en,DE\n"
    whole, loose = saved(zipped({"g/G-Blocks-IPv4.csv": blocks, "g/G-Locations-en.csv": locations}), blocks)
    with pytest.raises(InputError, match="Locations-en"):
        find_places([], [loose])
    assert [place.country for place in find_places([V4, V6], [whole]).values()] == ["NL", "DE"]
    (tmp_path / "G-Locations-en.csv").write_text(locations)
    assert find_places([V4], [loose])[V4].country == "NL"


@given(st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=2).map(sorted), min_size=1, max_size=8))
def test_the_narrowest_range_wins_in_any_order(tmp_path_factory, ranges):
    path = tmp_path_factory.getbasetemp() / "nested.csv"
    path.write_text("".join(f"10.0.0.{a},10.0.0.{b},{asn}\n" for asn, (a, b) in enumerate(ranges, 1)))
    for ip, place in find_places([f"10.0.0.{n}" for n in range(32)], [path]).items():
        n = ipaddress.ip_address(ip).packed[3]
        holding = [(b - a, asn) for asn, (a, b) in enumerate(ranges, 1) if a <= n <= b]
        assert place.asn == min(holding, default=(0, None))[1]


def test_the_first_file_that_knows_wins_and_a_system_has_one_key(saved):
    routes = "192.0.2.0\t24\t64500\n198.51.100.0\t24\t64500\n203.0.113.0\t24\t64501\n"
    named = "192.0.2.0/24,64500,NL,Example\n203.0.113.0/24,64999,DE,Another\n"
    assert find_locations([V4, "198.51.100.1", "203.0.113.1", V6], saved(routes, named)) == {
        V4: (64500, "AS64500 Example", "NL"),
        "198.51.100.1": (64500, "AS64500 Example", None),
        "203.0.113.1": (64501, "AS64501", "DE"),
        V6: (None, None, None),
    }


def test_without_networks_addresses_are_grouped_by_block(saved):
    assert find_locations([V4, "2001:db8:1:2::3"], saved("192.0.2.0,192.0.2.9,NL\n")) == {
        V4: (None, "192.0.2.0/24", "NL"),
        "2001:db8:1:2::3": (None, "2001:db8:1::/48", None),
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no address database"),
        ("1,example.com\n2,example.org\n", "no address database"),
        (bytes(range(256)) * 9, "no address database"),
        (TABLE.decode().encode("utf-16"), "UTF-8"),
        ("192.0.2.0/24\n", "no AS numbers"),
        (TABLE + b"10.0.0.9\t10.0.0.1\t1\tUS\tx\n", "line 3 has no address range"),
        (TABLE + b"10.0.0.0\t10.0.0.1\tten\tUS\tx\n", "line 3: 'ten' is not an AS number"),
        (TABLE + b"10.0.0.0\t10.0.0.1\t1\tUSA\tx\n", "line 3: 'USA'"),
        (TABLE.replace(b"64500", b"64,500"), "line 1: '64,500' may be one AS number or several"),
        (TABLE.replace(b"64500", b"64.500"), "line 1: '64.500' is not an AS number"),
        (gzip.compress(TABLE)[:-9], "cut short"),
        (zipped({"sheet.xml": "<x/>"}), "save it as CSV"),
        (b"\0" * 99 + b"\xab\xcd\xefMaxMind.com\xff", "damaged .mmdb"),
    ],
    ids=lambda _: "",
)
def test_a_bad_file_is_refused_in_one_line(saved, text, words):
    with pytest.raises(InputError, match=f"db0 .*{words}") as raised:
        find_places([], saved(text))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TABLE * 20_000),
        tarred({"LICENSE.txt": TABLE * 20_000, "a.tsv": TABLE}),
        zipped({"a.tsv": gzip.compress(TABLE * 20_000)}),
    ],
    ids=["gzip", "tar", "gzip in zip"],
)
def test_unpacking_is_bounded(saved, content):
    with pytest.raises(DatabaseFault, match="more than 1 MiB"):
        check(*saved(content), 1 << 20)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"ä.csv": TABLE}).replace("ä".encode(), b"\xff\xff"), "is damaged"),
        ("192.0.2.0/24,4294967296,NL\n", "line 1: '4294967296' is not an AS number"),
        (TABLE + b"a," * 5000, "line 3 is longer than 8,192 characters"),
    ],
    ids=["member's name", "AS number", "long line"],
)
def test_values_that_no_database_holds_are_refused(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        find_places([V4], saved(content))
