"""No figure moves unless a change means it to."""

import pytest

from tests.release.frozen import CASES, differences, frozen, outputs_of


@pytest.mark.parametrize("case", CASES)
def test_every_output_is_as_it_was_frozen(case, tmp_path):
    assert list(differences(outputs_of(case, tmp_path), frozen(case))) == []
