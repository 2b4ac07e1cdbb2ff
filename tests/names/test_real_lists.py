import csv
import hashlib

import pytest

from tests.names.saving import json_lines, ods, parquet, xlsx
from webcensus.errors import InputError
from webcensus.names.entries import likely_name
from webcensus.names.lists import Entry, read_list


def expectations(data):
    with (data / "hostlists" / "expected.tsv").open() as table:
        return {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}


def checksum(names):
    return hashlib.sha256("".join(f"{name}\n" for name in sorted(set(names))).encode()).hexdigest()


def test_real_lists_give_their_counts_and_checksums(data):
    expected, got = {}, {}
    for file, row in expectations(data).items():
        if row["distinct_valid"] == "0":
            continue
        records = list(read_list(data / "hostlists" / file))
        names = [record.name for record in records if isinstance(record, Entry)]
        got[file] = (len(records), len(records) - len(names), len(set(names)), checksum(names))
        counts = (int(row[key]) for key in ("entries", "invalid", "distinct_valid"))
        expected[file] = (*counts, row["sha256_sorted"])
    assert len(got) >= 11
    assert got == expected


@pytest.mark.long
def test_real_tables_give_their_checksums_from_every_container(data, records):
    tables = {
        file: row for file, row in expectations(data).items() if file.endswith((".csv", ".tsv", ".txt"))
    }
    assert len(tables) >= 10
    for file, expected in tables.items():
        with (data / "hostlists" / file).open() as text:
            rows = list(csv.reader(text, delimiter="," if file.endswith(".csv") else "\t"))
        headed = not any(map(likely_name, rows[0]))
        titles = rows[0] if headed else [f"column{n}" for n in range(len(rows[0]))]
        objects = [dict(zip(titles, row, strict=False)) for row in rows[headed:]]
        for saved in (xlsx(List=rows), ods(List=rows), parquet(objects), json_lines(objects)):
            assert (
                checksum(it.name for it in records(saved) if isinstance(it, Entry))
                == expected["sha256_sorted"]
            ), file


def test_the_root_zone_has_no_usable_name(data):
    count = expectations(data)["root-signed.zone"]["invalid"]
    with pytest.raises(InputError, match=f"root-signed.zone: no usable name: {count} invalid.*single label"):
        list(read_list(data / "hostlists" / "root-signed.zone"))
