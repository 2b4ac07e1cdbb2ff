"""Grouped sums in NumPy agree with plain Python, however the rows are cut."""

from collections import Counter
from contextlib import ExitStack

import duckdb
import numpy as np
import pytest

from webcensus.errors import InputError
from webcensus.estimators.cells.arrays import Groups, Pile, Rows, Slicing
from webcensus.estimators.cells.splits import read_rows
from webcensus.estimators.remembered import remembered, state_of
from webcensus.store import memory
from webcensus.store.database import users_expressions


@pytest.mark.parametrize("slice_rows", [40, 10**6])
def test_a_pile_gives_each_key_once_with_its_sum(monkeypatch, slice_rows):
    monkeypatch.setattr(memory, "slice_rows", lambda: slice_rows)
    random, expected = np.random.default_rng(1), Counter()
    with ExitStack() as cleanup:
        pile = Pile(Slicing(600, cleanup), by=["hash", "code"], sums=["amounts"])
        for codes in (np.uint8, np.int32, np.uint8):
            columns = {
                "hash": random.integers(2**64 - 30, 2**64, 200, np.uint64),
                "code": random.integers(0, 3, 200).astype(codes),
                "amounts": random.integers(1, 9, (200, 2)),
            }
            pile.add(Rows(200, columns.__getitem__))
            for *key, amounts in zip(*(column.tolist() for column in columns.values()), strict=True):
                expected[*key] += amounts[1]
        parts = list(pile)
    found = Rows.of(parts)
    keys = zip(found["hash"].tolist(), found["code"].tolist(), strict=True)
    assert sorted(zip(keys, found["amounts"][:, 1].tolist(), strict=True)) == sorted(expected.items())
    assert (len(parts) > 1) == (slice_rows == 40)


def test_many_wide_keys_do_not_overflow_into_one_group():
    first, wide = np.array([0, 1, 1]), np.full(3, 2**32 - 1)
    assert Groups(3, [first, wide, wide]).sum(np.ones(3)).tolist() == [1, 2]


def test_a_result_is_remembered_only_until_its_file_changes(tmp_path):
    file = tmp_path / "names.csv"
    with duckdb.connect() as db:
        for names in (1, 2):
            file.write_text("host\n" + "a.test\n" * names)
            select = f"SELECT count(*) FROM read_csv('{file}', header = true)"
            assert remembered(db, select, state_of(file)) == [(names,)]
    assert remembered(db, select, state_of(file)) == [(2,)]  # with the database closed


def test_an_expression_that_fails_in_a_late_batch_is_bad_input():
    rows, batches = 3_000_000, []
    columns = {"number": f"if(range = {rows - 1}, 'x', '1')::BIGINT"}
    with (
        duckdb.connect() as db,
        pytest.raises(InputError, match="convert string 'x'"),
        users_expressions(columns),
    ):
        batches.extend(batch.count for batch in read_rows(db, columns, f"range({rows})", {}, rows))
    assert batches
