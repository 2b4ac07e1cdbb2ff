"""No figure moves unless a change means it to."""

import pytest

from tests.release.frozen import CASES, differences, frozen, outputs_of

COSTLY = ("format-2", "format-2-full", "made-up")


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=pytest.mark.long) if case in COSTLY else case for case in CASES]
)
def test_every_output_is_as_it_was_frozen(case, tmp_path):
    assert list(differences(outputs_of(case, tmp_path), frozen(case))) == []
