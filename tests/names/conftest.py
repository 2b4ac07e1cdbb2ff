import pytest

from webcensus.errors import InputError
from webcensus.names.lists import Entry, read_list


@pytest.fixture
def records(tmp_path):
    """Read text or bytes as a list file."""

    def read(content, **options):
        path = tmp_path / "list"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_list(path, **options))

    return read


@pytest.fixture
def read(records):
    """The names of a list, with each invalid line as (line, reason)."""

    def summarise(content, **options):
        found = records(content, **options)
        return [each.name if isinstance(each, Entry) else (each.line, each.reason) for each in found]

    return summarise


@pytest.fixture
def refusal(records, tmp_path):
    """The message for a list that is refused, which must be one line that starts with the file."""

    def message(content, **options):
        with pytest.raises(InputError) as caught:
            records(content, **options)
        file, _, cause = str(caught.value).partition(": ")
        assert file == str(tmp_path / "list")
        assert "\n" not in cause
        return cause

    return message
