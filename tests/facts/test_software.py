import csv
import time
from collections import Counter
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webcensus.facts.core.observation import Headers
from webcensus.facts.software.read import read_server, read_software, software_of
from webcensus.facts.software.rules import System, rules


@pytest.mark.parametrize(
    ("header", "vendor", "product", "version"),
    [
        ("Apache/2.4.58 (Ubuntu)", "Apache", "Apache httpd", "2.4.58"),
        ("APACHE", "Apache", "Apache httpd", None),
        ("Apache Tomcat/9.0.5", "Apache", "Tomcat", "9.0.5"),
        ("Apache-Coyote/1.1", "Apache", "Tomcat", None),
        ("nginx/1.26.3 + Phusion Passenger 6.0.2", "nginx", "nginx", "1.26.3"),
        ("nginx-reuseport/1.21.1", "nginx", "nginx", "1.21.1"),
        ("Microsoft-IIS/10.0", "Microsoft", "IIS", "10.0"),
        ("cloudflare", "Cloudflare", "Cloudflare", None),
        ("cloudflare-nginx", "Cloudflare", "Cloudflare", None),
        ("LiteSpeed", "LiteSpeed", "LiteSpeed", None),
        ("openresty/1.21.4.1", "OpenResty", "OpenResty", "1.21.4.1"),
        ("gws", "Google", "Google Web Server", None),
        ("Caddy", "Caddy", "Caddy", None),
        ("lighttpd/1.4.69", "lighttpd", "lighttpd", "1.4.69"),
        ("BunnyCDN-DE1-1054", "Bunny", "Bunny CDN", None),
        ("Jetty(12.0.8)", "Eclipse", "Jetty", "12.0.8"),
        ("IBM HTTP Server/9.0 Apache/2.4.12", "IBM", "IBM HTTP Server", "9.0"),
        ("Python/3.12 aiohttp/3.9.5", "aiohttp", "aiohttp", "3.9.5"),
        ("Shop/3 Apache/2.4.1", "Apache", "Apache httpd", "2.4.1"),
        ("PHP/8.3.1", "PHP", "PHP", "8.3.1"),
    ],
)
def test_known_banners(header, vendor, product, version):
    software = read_server(header)
    assert (software.vendor, software.product, software.version) == (vendor, product, version)
    assert software.known


@pytest.mark.parametrize(
    ("header", "name", "version"),
    [
        ("", "(none)", None),
        (" \t", "(none)", None),
        ("Frobnicator/2.1 (Unix) PHP/8.1", "Frobnicator", "2.1"),
        ("Acme Web Thing 3.0", "Acme Web Thing", "3.0"),
        ("Acme mod_ssl/2.4", "Acme", None),
        ("Acme HTTP Server", "Acme HTTP Server", None),
        ("HTTP Server", "HTTP Server", None),
        ("Linux UPnP/1.0 Acme/2", "Acme", "2"),
        ("Definitely not Apache", "Definitely not Apache", None),
        ("Apachesque", "Apachesque", None),
        ("(hidden)", "(hidden)", None),
    ],
)
def test_what_no_rule_knows_stands_under_its_own_name(header, name, version):
    software = read_server(header)
    assert (software.vendor, software.product, software.version) == (name, name, version)
    assert not software.known


def test_modules():
    header = "Apache/2.2.14 (Ubuntu) DAV/2 PHP/5.2.10 with Suhosin-Patch Phusion Passenger 6.0 mod_x acme/1"
    expected = ("DAV/2", "PHP/5.2.10", "Suhosin-Patch", "Phusion Passenger/6.0", "mod_x", "acme/1")
    assert read_server(header).modules == expected


@pytest.mark.parametrize(
    ("header", "os", "release"),
    [
        ("Apache/2.4.65 (Unix)", "unknown", None),
        ("Kestrel", "unknown", None),
        ("Caixa", "unknown", None),
        ("Debian/12 UPnP/1.0 MiniDLNA/1.3.0", "unknown", None),
        ("nginx/1.18.0 (Ubuntu)", "Linux", "Ubuntu"),
        ("Apache/2.4.7 PHP/5.5.9-1ubuntu4.10", "Linux", "Ubuntu"),
        ("Apache/2.2.22 (Debian) PHP/5.4.45-0+deb7u2", "Linux", "Debian 7"),
        ("Apache/2.4.6 (Red Hat Enterprise Linux)", "Linux", "Red Hat"),
        ("Apache/2.2.29 (Unix) OpenSSL/0.9.8e-fips-rhel5", "Linux", "Red Hat"),
        ("Apache/2.4.6 (CentOS) Microsoft-HTTPAPI/2.0", "Linux", "CentOS"),
        ("Apache/2.4.58 (Win64)", "Windows", None),
        ("Microsoft-IIS/8.5", "Windows", "Windows Server 2012 R2"),
        ("Microsoft-IIS", "Windows", None),
        ("Apache/2.4.62 (FreeBSD)", "FreeBSD", None),
        ("Acme (amd64-unknown-freebsd14.1)", "FreeBSD", "14.1"),
        ("OpenBSD httpd", "OpenBSD", None),
        ("Apache/2.4 (NetBSD)", "NetBSD", None),
        ("Apache/1.3.41 (Darwin)", "macOS", None),
        ("Apache/2.2 (SunOS)", "Solaris", None),
        ("Apache/2.0.63 (NETWARE)", "other", "NETWARE"),
    ],
)
def test_system(header, os, release):
    software = read_server(header)
    assert (software.os, software.os_version) == (os, release)


def response(text):
    return [(name, value.strip()) for name, _, value in (line.partition(":") for line in text.split("|"))]


RESPONSES = [
    ("Server: nginx", "nginx", None, None, "unknown"),
    ("Server: cloudflare|CF-RAY: 1", "Cloudflare", "Cloudflare", None, "unknown"),
    ("Server: cloudflare|X-Powered-By: ASP.NET", "Cloudflare", "Cloudflare", "IIS", "Windows"),
    ("Server: cloudflare|X-Turbo-Charged-By: LiteSpeed", "Cloudflare", "Cloudflare", "LiteSpeed", "unknown"),
    ("Server: cloudflare|X-ShopId: 7|X-Amz-Cf-Id: a", "Cloudflare", "Cloudflare", "Shopify", "unknown"),
    ("Server: AmazonS3|Via: 1.1 a|X-Amz-Cf-Id: a", "Amazon", "CloudFront", "Amazon S3", "unknown"),
    ("Server: Varnish|X-Timer: S1", "Varnish", "Fastly", None, "unknown"),
    ("Server: Acme|X-CDN: Imperva", "Acme", "Imperva", "Acme", "unknown"),
    ("Server: Apache|Via: 1.1 a", "Apache", "(unnamed proxy)", "Apache httpd", "unknown"),
    ("Server: nginx (Ubuntu)|X-Powered-By: ASP.NET", "nginx", "nginx", "IIS", "Linux"),
    ("Server: Kestrel|X-Powered-By: ASP.NET", "Microsoft", None, None, "Windows"),
    ("Server: nginx|X-Powered-By: WP Engine", "nginx", None, None, "unknown"),
    ("Server: nginx|X-Powered-By: PHP/8.2|X-Powered-By: PleskLin", "nginx", None, None, "Linux"),
    ("Server: Caddy|Server: gunicorn", "Caddy", "Caddy", "Gunicorn", "unknown"),
    ("Server: nginx|Server: nginx", "nginx", None, None, "unknown"),
    ("Server: Acme|X-Powered-By: Express", "Acme", None, None, "unknown"),
    (
        "Server: nginx|X-Powered-By: Express, Phusion Passenger(R) 6.0.23",
        "nginx",
        "nginx",
        "Express",
        "unknown",
    ),
    ("X-Powered-By: ASP.NET", "(none)", None, None, "Windows"),
    ("X-Powered-By: PHP/8.3", "(none)", None, None, "unknown"),
    ("X-Amz-Cf-Pop: FRA56", "(none)", "CloudFront", None, "unknown"),
]


@pytest.mark.parametrize(("text", "vendor", "front", "origin", "os"), RESPONSES)
def test_whole_responses(text, vendor, front, origin, os):
    software = read_software(response(text))
    assert (software.vendor, software.front, software.origin, software.os) == (vendor, front, origin, os)


@pytest.mark.parametrize("text", [row[0] for row in RESPONSES])
def test_the_telling_headers_are_all_that_matters(text):
    headers = response(text + "|Date: today")
    stored = Headers("\n".join(f"{name.lower()}: {value}" for name, value in headers))
    assert software_of(stored) == read_software(headers)


def test_only_headers_with_steady_values_are_read_by_value():
    by_value = {name for name, matters in rules().telling.items() if matters}
    assert by_value == {"server", "x-powered-by", "x-turbo-charged-by", "x-cdn"}


def test_evidence_names_the_source_of_each_answer():
    assert read_software(response("X-Powered-By: Express")).evidence == (
        "no banner, product from x-powered-by: Express"
    )
    assert read_software(response("Server: Apache/2.4 (Debian)|X-Varnish: 3")).evidence == (
        "banner names Apache/2.4; front from x-varnish; os from Debian in the banner"
    )


def test_every_name_in_the_rules_leads_to_its_own_row():
    lines = (files("webcensus.facts.software") / "servers.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if line and not line.startswith("#")][1:]
    named = [(name, vendor, product) for names, vendor, product, *_ in rows for name in names.split("|")]
    for name, vendor, product in named:
        if vendor:
            software = read_server(name.replace(" *", "-x") + "/1.0")
            assert (software.vendor, software.product, software.known) == (vendor, product, True), name


PIECES = st.sampled_from([*"()[]/\\,; -_*.\0\udc80", "nginx", "PHP", "Linux", "v", "1.2", "://", "mod"])
STRINGS = st.text() | st.lists(PIECES).map("".join)


@given(STRINGS, st.lists(st.tuples(st.sampled_from(["server", "x-powered-by", "cf-ray"]), STRINGS)))
def test_any_string_gets_a_printable_answer(header, more):
    for software in (read_server(header), read_software([("Server", header), *more])):
        assert software.vendor and software.product and software.evidence
        assert (software.vendor + software.product + software.evidence).isprintable()


@pytest.mark.parametrize("unit", ["(", "a ", "a-", "1.", "/", "\\", " ", "Linux ", "nginx/1 "])
def test_a_megabyte_of_banner_takes_no_time(unit):
    started = time.process_time()
    read_server(unit * 1_000_000)
    assert time.process_time() - started < 0.5


def table(data, name):
    with (data / "banners" / name).open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def test_rules_name_the_vendor_of_most_real_hosts(data):
    rows = [row for row in table(data, "frequency-cc-2025.tsv") if row["server"]]
    hosts = sum(int(row["hosts"]) for row in rows)
    known = sum(int(row["hosts"]) for row in rows if read_server(row["server"]).known)
    print(f"vendor from a rule: {known} of {hosts} hosts")
    assert hosts == 817
    assert known / hosts >= 0.95


def recog_system(row):
    """Recog's system in our words; `other` for firmware that it lists under a name of its own."""
    said = " ".join(row[column] for column in ("os_vendor", "os_family", "os_product")).strip()
    listed = (system for system in System if system.value in said.replace("Mac OS X", "macOS"))
    return next(listed, System.OTHER if said else System.UNKNOWN)


def test_no_system_contradicts_recog(data):
    rows = table(data, "recog-examples.tsv")
    agreed = 0
    for row in rows:
        software, theirs = read_server(row["server"]), recog_system(row)
        assert software.vendor != "(none)", row["server"]
        if System.UNKNOWN in (software.os, theirs):
            continue
        # Recog calls some firmware by its maker even where the banner says that it is Linux.
        on_linux = theirs is System.OTHER and row["server"].startswith("Linux")
        assert software.os is (System.LINUX if on_linux else theirs), row["server"]
        agreed += 1
    stated = sum(recog_system(row) is not System.UNKNOWN for row in rows)
    print(f"Recog: {len(rows)} examples, {stated} with a system, {agreed} agree, the rest unknown")
    assert len(rows) == 509
    assert agreed >= 100


def test_versions_mostly_equal_recogs(data):
    rows = [row for row in table(data, "recog-examples.tsv") if row["version"]]
    found = [(read_server(row["server"]).version, row["version"]) for row in rows]
    tally = Counter("same" if ours == theirs else "different" if ours else "none" for ours, theirs in found)
    print(f"versions against Recog's {len(rows)}: {dict(tally)}")
    assert tally["same"] / len(rows) >= 0.8


def test_a_cdn_that_we_name_is_the_one_the_gov_survey_saw(data):
    tally = Counter()
    for row in table(data, "gov-front-pages-2021.tsv"):
        powered_by = [("X-Powered-By", value) for value in row["x_powered_by"].split(" | ")]
        front = read_software([("Server", row["server"]), *powered_by]).front
        if row["cdn"]:
            tally["same" if (front or "").lower() == row["cdn"] else front or "none"] += 1
        elif front:
            tally[f"{front}, no cdn listed"] += 1
        if row["cdn"] and front in ("Akamai", "CloudFront", "Cloudflare", "Fastly"):
            assert front.lower() == row["cdn"], row["host"]
    print(f"front against the cdn column: {dict(tally)}")
    assert tally["same"] >= 9
