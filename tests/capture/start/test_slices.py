"""Where a feed starts after its mapping's number of slices has changed."""

import pytest

from mongezium.capture.start.slices import delivered_through, other_slicings, resumable, share_of
from mongezium.kafka.cluster import Topic
from mongezium.position import FeedId, Position, Snapshot, Token
from mongezium.state.checkpoint import Checkpoint
from mongezium.state.checkpoint_store import StoredState

BASE = "orders|shop.orders"
WHOLE = FeedId(BASE)


def saved(index, count, seconds, **position):
    reached = Position(Token.at(seconds << 32), b"u" * 16, **position)
    return Checkpoint(str(FeedId(BASE, index, count)), reached, "writer", 1, "cluster", None)


def found(stored):
    siblings = {each.feed: each for each in stored}
    return StoredState(Topic("orders", None, 1, None), siblings.get(BASE), False, None, siblings)


def seconds(checkpoint):
    return checkpoint and checkpoint.position.token.time >> 32


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        pytest.param([], None, id="nothing"),
        pytest.param([saved(0, 1, 10)], 10, id="only its own"),
        pytest.param([saved(0, 2, 30), saved(1, 2, 20)], 20, id="slowest of another slicing"),
        pytest.param([saved(0, 2, 30)], None, id="a slice is missing"),
        pytest.param([saved(0, 1, 10), saved(0, 2, 30)], 10, id="own beside an incomplete slicing"),
        pytest.param([saved(0, 1, 25), saved(0, 2, 30), saved(1, 2, 20)], 25, id="own is further"),
        pytest.param([saved(0, 1, 10), saved(0, 2, 30), saved(1, 2, 20)], 20, id="own is behind"),
        pytest.param(
            [saved(0, 2, 30), saved(1, 2, 20), *(saved(n, 3, 25 + n) for n in range(3))], 25, id="best of two"
        ),
        pytest.param([saved(0, 1, 5, generation=1), saved(0, 2, 30), saved(1, 2, 20)], 5, id="a reset outranks time"),
    ],
)
def test_a_feed_starts_at_the_furthest_point_up_to_which_every_key_is_delivered(stored, expected):
    start = resumable(WHOLE, found(stored))
    assert seconds(start) == seconds(delivered_through(stored)) == expected
    assert start is None or start.feed == BASE


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param(None, None, None, id="none open"),
        pytest.param(None, Snapshot(last=b"x", copied=5), Snapshot(), id="open in the faster slice"),
        pytest.param(Snapshot(query=b"a"), Snapshot(query=b"a", last=b"x"), Snapshot(query=b"a"), id="one query"),
        pytest.param(Snapshot(query=b"a"), Snapshot(query=b"b"), Snapshot(), id="two queries"),
        pytest.param(
            Snapshot("sweep", sweep_before="82A"),
            Snapshot(sweep_before="82B"),
            Snapshot(sweep_before="82B"),
            id="sweep",
        ),
    ],
)
def test_an_open_snapshot_starts_over_and_covers_what_any_slice_owed(first, second, expected):
    stored = [saved(0, 2, 10, snapshot=first), saved(1, 2, 20, snapshot=second)]
    assert resumable(WHOLE, found(stored)).position.snapshot == expected


def test_a_request_counts_as_honoured_only_if_every_slice_has_honoured_it():
    stored = [saved(0, 2, 10, request=5), saved(1, 2, 20, request=3)]
    assert resumable(WHOLE, found(stored)).position.request == 3


@pytest.mark.parametrize(
    ("other", "skipped"),
    [
        pytest.param(saved(0, 2, 30, generation=1), True, id="ahead"),
        pytest.param(saved(0, 2, 20, generation=1), True, id="level"),
        pytest.param(saved(0, 2, 10, generation=1), False, id="behind"),
        pytest.param(saved(0, 2, 30), False, id="from before a reset"),
    ],
)
def test_changes_that_another_slicing_has_sent_are_not_sent_again(other, skipped):
    own = saved(0, 1, 20, generation=1)
    inherited = share_of(WHOLE, found([own, other]), own.position).inherited
    assert inherited == (((FeedId.parse(other.feed), other.position.token),) if skipped else ())


@pytest.mark.parametrize(
    ("commit", "noticed"),
    [
        pytest.param(saved(0, 2, 20, number=1), True, id="another slicing"),
        pytest.param(saved(0, 1, 20, number=1), False, id="its own"),
    ],
)
def test_only_a_commit_of_another_slicing_is_noticed(commit, noticed):
    before = [saved(0, 1, 10), saved(0, 2, 10)]
    assert (other_slicings(WHOLE, found(before)) != other_slicings(WHOLE, found([*before, commit]))) == noticed


def test_changes_that_initial_only_left_out_are_not_taken_for_sent_by_another_slicing():
    skipped_from = Token.at(10 << 32)
    before = [saved(index, 2, 30, skipped_from=skipped_from) for index in range(2)]
    share = share_of(WHOLE, found(before), Position(skipped_from, None))
    assert {token for _, token in share.inherited} == {skipped_from}
    assert seconds(resumable(WHOLE, found([*before, saved(0, 1, 15)]))) == 15
