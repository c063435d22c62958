"""The stored form of a part's journal. `tests/upgrade/test_golden.py` opens what the releases wrote."""

import pytest

from mongezium.errors import Fault
from mongezium.state.changelog import decode_changelog, encode_changelog


def test_a_version_1_journal_is_read_without_the_chunks_of_older_commits():
    stored = {
        b"head": b'{"v":1,"number":41,"chunks":2}',
        b"chunk/0": b"\x1d\x00\x00\x00\x04entries\x00\x0f\x00\x00\x00",
        b"chunk/1": b"\x050\x00\x02\x00\x00\x00\x00hi\x00\x00",
        b"chunk/2": b"older",
    }
    assert decode_changelog(stored, "app.journal.sums") == (41, [b"hi"])


def test_a_journal_of_any_size_fits_in_records_of_the_default_limit():
    entries = [b"a" * 3_000_000, b"b"]
    stored = encode_changelog(7, entries)
    assert max(map(len, stored.values())) < 1_000_000
    assert decode_changelog(stored, "app.journal.sums") == (7, entries)


def test_a_later_versions_journal_is_refused():
    with pytest.raises(Fault, match="cannot read"):
        decode_changelog({b"head": b'{"v":2}'}, "app.journal.sums")
