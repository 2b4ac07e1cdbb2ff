import csv
import hashlib

import pytest

from webcensus.errors import InputError
from webcensus.names.lists import Entry, read_list


def expectations(data):
    with (data / "hostlists" / "expected.tsv").open() as table:
        return {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}


def test_real_lists_give_their_counts_and_checksums(data):
    expected, got = {}, {}
    for file, row in expectations(data).items():
        if row["distinct_valid"] == "0":
            continue
        records = list(read_list(data / "hostlists" / file))
        names = [record.name for record in records if isinstance(record, Entry)]
        digest = hashlib.sha256("".join(f"{name}\n" for name in sorted(set(names))).encode()).hexdigest()
        got[file] = (len(records), len(records) - len(names), len(set(names)), digest)
        counts = (int(row[key]) for key in ("entries", "invalid", "distinct_valid"))
        expected[file] = (*counts, row["sha256_sorted"])
    assert len(got) >= 11
    assert got == expected


def test_the_root_zone_has_no_usable_name(data):
    count = expectations(data)["root-signed.zone"]["invalid"]
    with pytest.raises(InputError, match=f"root-signed.zone: no usable name: {count} invalid.*single label"):
        list(read_list(data / "hostlists" / "root-signed.zone"))
