"""Names come back from a list as they were written into it, whatever its shape."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webcensus.errors import InputError
from webcensus.names.clean import split_name
from webcensus.names.lists import Entry, read_list

LABELS = st.builds("{}{}".format, st.text("abz", min_size=1, max_size=5), st.sampled_from(["", "9", "-x"]))
SUFFIXES = st.sampled_from(["com", "co.uk", "test", "xn--p1ai", "github.io", "ck", "city.kobe.jp"])
NAMES = st.builds(
    lambda labels, suffix: ".".join([*labels, suffix]), st.lists(LABELS, min_size=1, max_size=3), SUFFIXES
)
REMARKS = st.text('ab ,;|\t"\n#é', max_size=12)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "list"

    def read_text(text, **options):
        path.write_bytes(text.encode())
        return list(read_list(path, **options))

    return read_text


@given(NAMES)
def test_a_domain_ends_its_name_and_is_its_own_domain(name):
    parts = split_name(name)
    assert f".{name}".endswith(f".{parts.domain}")
    assert parts.domain == f"{parts.key}.{parts.suffix}"
    assert split_name(parts.domain) == parts


@given(
    st.lists(st.tuples(NAMES, REMARKS), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_a_table_gives_its_names_and_kept_cells(read, rows, delimiter, end, quote_all):
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    table = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=end, quoting=quoting)
    table.writerows([("Domain", "Remark"), *rows])
    assert read(text.getvalue(), keep=["remark"]) == [
        (name, (remark.strip() or None,)) for name, remark in rows
    ]


@given(
    st.lists(
        st.tuples(LABELS, st.booleans(), st.sampled_from(["", "60", "IN", "1h IN", "in 60"])),
        min_size=1,
        unique_by=lambda row: row[0],
    )
)
def test_a_zone_gives_its_delegations(read, rows):
    lines = ["$ORIGIN test.", "@ SOA ns mail ( 1 2", " 3 4 5 ) ; (", " NS ns"]
    for label, whole, middle in rows:
        lines += [f"{label}{'.test.' * whole} {middle} NS ns.{label}", " NS b.", f"ns.{label} A 192.0.2.1"]
    assert read("\n".join(lines)) == [(f"{label}.test", ()) for label, _, _ in rows]


@given(st.lists(NAMES | st.text('a.1 ,;"\t#\n\0()@$ü', max_size=6), max_size=20))
def test_any_text_is_refused_in_one_line_or_gives_names_that_read_back(read, pieces):
    try:
        names = [each for each in read("".join(pieces)) if isinstance(each, Entry)]
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert read("".join(f"{each.name}\n" for each in names)) == names
