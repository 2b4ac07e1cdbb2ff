"""A forgotten name is found by whole labels, however it is spelled."""

import json

import pytest
from cryptography import x509

from harness.certificates import Authority
from webcensus.erasures import Erasure
from webcensus.names.stand_ins import Eraser, StandIns

STAND_INS = StandIns(["nova.com", "xn--e1afmkfd.com"], "key")
NEW, RUSSIAN = STAND_INS.of("nova.com"), STAND_INS.of("xn--e1afmkfd.com")


@pytest.mark.parametrize(
    "text",
    [
        "casanova.com",
        "my-nova.com",
        "énova.com",
        "nova.company",
        "nova.com.au",
        "www.nova.com-shop.net",
        "novaxcom",
    ],
)
def test_another_name_stays(text):
    assert STAND_INS.text(f"see {text}/a.") == f"see {text}/a."


@pytest.mark.parametrize(
    ("text", "erased"),
    [
        ("casanova.com or NOVA.COM.", f"casanova.com or {NEW}."),
        ('<a href="https://www.nova.com:8443/jane?x=1">', f'<a href="https://www.{NEW}:8443/">'),
        ("url(//nova.com/jane.png);color:red", f"url(//{NEW}/);color:red"),
        (r'"https:\/\/nova.com\/jane\/cv"', rf'"https:\/\/{NEW}\/"'),
        ("mailto:jane.doe@nova.com", f"mailto:{NEW}"),
        ("?next=https%3A%2F%2Fnova%2Ecom%2Fjane x", f"?next=https%3A%2F%2F{NEW}%2F x"),
        ("nova.com.cdn.example.net", f"{NEW}.cdn.example.net"),
        ("logo_nova.com.png", f"logo_{NEW}.png"),
        ("请访问nova.com了解", f"请访问{NEW}了解"),
        ("на Пример.com!", f"на {RUSSIAN}!"),
    ],
)
def test_a_mention_gives_way_to_the_stand_in(text, erased):
    assert STAND_INS.text(text) == erased
    for encoding in ("utf-8", "utf-16"):
        assert STAND_INS.content(text.encode(encoding)).decode(encoding) == erased


@pytest.mark.parametrize(
    "spelt",
    [
        b"j\xe4ne.test",
        b"j&auml;ne.test",
        b"j&#228;ne.test",
        b"j&#xE4;ne.test",
        b"j%C3%A4ne.test",
        "Jäne.test".encode(),
    ],
)
def test_a_name_in_another_script_is_found_in_each_spelling_now_and_later(spelt):
    erasure = Erasure("xn--jne-qla.test", "key")
    stand_ins = StandIns([erasure.name], erasure.key)
    for eraser in (stand_ins, Eraser([erasure.entry])):
        assert (
            eraser.content(b"<p>Von %b da" % spelt) == b"<p>Von %b da" % stand_ins.of(erasure.name).encode()
        )


def test_a_page_keeps_its_other_bytes():
    assert STAND_INS.content(b"caf\xe9 \xff nova.com") == b"caf\xe9 \xff " + NEW.encode()


def test_a_shared_certificate_loses_the_name_and_can_still_be_read():
    others = ["casanova.com", "firm.com"]
    issued = Authority().issue([*others, "www.nova.com", "nova.com"]).decode()
    struck = STAND_INS.certificates(issued)
    names = x509.load_pem_x509_certificate(struck.encode()).extensions[0].value
    assert [name.value for name in names] == [*others, "www.--------", "--------"]
    assert [STAND_INS.is_in(json.dumps(pem).encode()) for pem in (issued, struck)] == [True, False]
