"""The verdict on one key, for orders of events that live services give only by chance."""

import pytest

from mongezium.buckets import Buckets
from mongezium.verify.evidence import ABSENT, ANYONE, Seen, Sighting, by_key, judge

A, B = b"a" * 16, b"b" * 16


def record(digest, time=5, feed=0):
    return Sighting(Seen.RECORD, feed, time, digest)


def document(digest, feed=0):
    return Sighting(Seen.DOCUMENT, feed, 10, digest)


@pytest.mark.parametrize(
    ("sightings", "verdicts"),
    [
        ([record(A), document(B), record(B, 10)], []),
        ([record(A, 10), document(B)], [("stale", 0)]),
        ([record(A), document(B), record(A, 11)], [("changed", 0)]),
        ([record(A, 11), record(A, 0), document(B)], [("stale", 0)]),
        ([record(ABSENT, 11), document(A)], [("changed", 0)]),
        ([record(A, feed=ANYONE), document(A, 0), document(B, 1)], []),
        ([record(A, feed=ANYONE), document(ABSENT, 0), document(B, 1)], [("stale", 1)]),
        ([record(A, feed=ANYONE), document(ABSENT, 0), document(ABSENT, 1)], [("ghost", ANYONE)]),
        ([record(A), Sighting(Seen.TOMBSTONE, ANYONE, 0, ABSENT), document(A)], [("missing", 0)]),
    ],
)
def test_only_a_record_later_than_the_read_excuses_a_difference(sightings, verdicts):
    with Buckets(1) as buckets:
        for each in sightings:
            buckets.add(b"key", each.pack())
        [(key, latest)] = by_key(buckets)
    assert [(each.kind, each.feed) for each in judge(key, latest)] == verdicts


def test_a_record_from_the_servers_future_excuses_nothing():
    sightings = [record(A, 50), document(B)]
    assert [each.kind for each in judge(b"key", sightings, now=50)] == ["changed"]
    assert [each.kind for each in judge(b"key", sightings, now=49)] == ["stale"]
