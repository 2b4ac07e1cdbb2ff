"""HTTPS against nginx, and DNS and mail against NSD behind Unbound."""

import datetime

import pytest
from cryptography import x509

import webcensus
from harness.certificates import Authority
from harness.servers import _folder, _running, _spools, free_port
from tests.scenarios import FAST, Result, write_list

PAGE = "return 200 '<title>Bakery</title><p>Bread and cakes from our own oven, every morning.';"
ONWARD = "return 301 https://$host$request_uri;"
# Each has its versions of TLS, its options for port 443, and what port 80 does.
SERVERS = {
    "old.test": ("TLSv1", "", PAGE),
    "middle.test": ("TLSv1.2", "http2", ONWARD),
    "new.test": ("TLSv1.2 TLSv1.3", "http2", PAGE),
    "quic.test": ("TLSv1.3", "", ONWARD),
    "brief.test": ("TLSv1.2", "; keepalive_timeout 0", ONWARD),
    "brief2.test": ("TLSv1.3", "http2; keepalive_timeout 0", ONWARD),
}
# Netscape's comment, which libcurl hands on as it is.
LATIN_1 = x509.UnrecognizedExtension(x509.ObjectIdentifier("2.16.840.1.113730.1.13"), b"\x16\x04caf\xe9")
HOMES = {name: f"127.7.{n}.1" for n, name in enumerate(SERVERS)}
RECORDS = {
    "old.test": ["@ MX 0 .", '@ TXT "v=spf1 ip4:192.0.2.1 ~a" "ll"'],
    "middle.test": [
        "@ MX 20 mx.spare.test.",
        "@ MX 10 in.post.test.",
        '_dmarc TXT "v=DMARC1; " "p=quarantine"',
    ],
    "new.test": ["@ MX 1 a.mail.protection.outlook.com.", *(f'@ TXT "{n} {"x" * 240}"' for n in range(9))],
    "quic.test": ['@ TXT "v=spf1 -all"', *(f'@ TXT "{n} {"x" * 240}"' for n in range(9))],
}


def nginx_config(folder, pem, http, https):
    blocks = (
        f"""server {{ listen {HOMES[name]}:{https} ssl {options}; ssl_protocols {versions}; {PAGE}
                     add_header Strict-Transport-Security max-age={9 * (plain == ONWARD)};
                     add_header Alt-Svc '{'h3=":443"' if name == "quic.test" else "clear"}'; }}
            server {{ listen {HOMES[name]}:{http}; {plain} }}"""
        for name, (versions, options, plain) in SERVERS.items()
    )
    return f"""daemon off; pid {folder}/pid; events {{}}
        http {{ {_spools(folder)} access_log off; default_type text/html; ssl_ciphers DEFAULT:@SECLEVEL=0;
                ssl_certificate {pem}; ssl_certificate_key {pem}; {" ".join(blocks)} }}"""


def nsd_config(folder, port):
    """The root delegates each domain, and signs the delegation of one."""
    soa = ["$TTL 300", "@ SOA ns.names.test. admin.test. 1 3600 600 86400 300", "@ NS ns.names.test."]
    root = [*soa, "ns.names.test. A 127.0.0.1", f"middle.test. DS 7 13 2 {'AB' * 32}"]
    zones = {".": [*root, *(f"{name}. NS ns.names.test." for name in SERVERS)]}
    zones |= {name: [*soa, f"@ A {HOMES[name]}", *RECORDS.get(name, [])] for name in SERVERS}
    for number, lines in enumerate(zones.values()):
        (folder / f"{number}.zone").write_text("\n".join([*lines, ""]))
    listed = "".join(
        f'zone:\n name: "{name}"\n zonefile: {number}.zone\n' for number, name in enumerate(zones)
    )
    return f"""server:
        ip-address: 127.0.0.1@{port}
        username: ""
        database: ""
        pidfile: ""
        zonesdir: "{folder}"
        zonelistfile: "{folder}/zone.list"
        xfrdfile: ""
        xfrdir: "{folder}"
    remote-control:
        control-enable: no
    {listed}"""


def unbound_config(folder, port, nsd_port):
    """Every query goes to that NSD, and to nowhere else."""
    return f"""server:
        interface: 127.0.0.1@{port}
        username: ""
        directory: "{folder}"
        chroot: ""
        pidfile: ""
        use-syslog: no
        module-config: "iterator"
        do-not-query-localhost: no
        local-zone: "test." nodefault
    forward-zone:
        name: "."
        forward-addr: 127.0.0.1@{nsd_port}"""


@pytest.fixture(scope="module")
def result(need, tmp_path_factory):
    need("nginx", "nsd", "unbound")
    folder, authority, ports = tmp_path_factory.mktemp("real"), Authority(), set()
    while len(ports) < 4:
        ports.add(free_port(["127.0.0.1", *HOMES.values()]))
    http, https, nsd, resolver = ports
    (folder / "ca.pem").write_bytes(authority.pem)
    (pem := folder / "sites.pem").write_bytes(authority.issue(SERVERS, LATIN_1))
    with (
        _folder() as web,
        _folder() as zones,
        _folder() as cache,
        _running(
            ["nginx", "-e", "stderr", "-c"],
            nginx_config(web, pem, http, https),
            web,
            (HOMES["quic.test"], http),
        ),
        _running(["nsd", "-d", "-c"], nsd_config(zones, nsd), zones, ("127.0.0.1", nsd)),
        _running(
            ["unbound", "-d", "-c"], unbound_config(cache, resolver, nsd), cache, ("127.0.0.1", resolver)
        ),
    ):
        options = {"resolver": f"127.0.0.1:{resolver}", "within": "127.0.0.0/8", "ca_file": folder / "ca.pem"}
        options |= {
            "http_port": http,
            "https_port": https,
            "ask": ["dns", "http"],
            "warc": True,
            "report": False,
        }
        return Result(webcensus.run(write_list(folder, SERVERS), folder / "survey", **FAST, **options), None)


def test_https(result):
    assert {name: result.facts(name, "tls_version", "http_version", "https", "hsts") for name in SERVERS} == {
        "old.test": ("TLS 1.0", "HTTP/1.1", "offered", False),
        "middle.test": ("TLS 1.2", "HTTP/2", "forced", True),
        "new.test": ("TLS 1.3", "HTTP/2", "offered", False),
        "quic.test": ("TLS 1.3", "HTTP/3", "forced", True),
        "brief.test": ("TLS 1.2", "HTTP/1.1", "forced", True),
        "brief2.test": ("TLS 1.3", "HTTP/2", "forced", True),
    }
    issuer, expires = result.facts("new.test", "issuer", "certificate_expires")
    assert issuer == "benchmark authority"
    assert 0 <= (datetime.date.fromisoformat(expires) - datetime.date.today()).days <= 2


def test_dns_and_mail(result):
    columns = ("dns_operator", "dnssec", "mail", "mail_provider", "spf", "dmarc")
    assert {name: result.facts(name, *columns) for name in RECORDS} == {
        "old.test": ("names.test", False, False, None, "softfail", "absent"),
        "middle.test": ("names.test", True, True, "post.test", "absent", "quarantine"),
        "new.test": ("names.test", False, True, "Microsoft", "absent", "absent"),
        "quic.test": ("names.test", False, False, None, "fail", "absent"),
    }


def test_an_import_of_the_archive_knows_the_same_of_https(result, tmp_path):
    archive = result.survey.path / "responses.warc.gz"
    imported = Result(webcensus.import_archives(archive, tmp_path / "in", workers=1, report=False), None)
    columns = ("tls_version", "http_version", "https", "issuer")
    assert [imported.facts(it, *columns) for it in SERVERS] == [result.facts(it, *columns) for it in SERVERS]
