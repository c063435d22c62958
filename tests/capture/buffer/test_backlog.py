"""The backlog keeps batches in order and memory bounded, with a spool and without."""

import shutil
from dataclasses import replace

import pytest

from mongezium.capture.buffer.backlog import Backlog, weight
from mongezium.capture.buffer.files import FrameQueue, SpoolDirectory
from mongezium.capture.buffer.parking import Parking
from mongezium.capture.buffer.spool import Spool
from tests.capture.builders import (
    is_drained,
    keys_in,
    make_batch,
    make_batches,
    make_feed,
    publish,
    restore_feed,
    token_at,
)

MIB = 1 << 20
BOUND = 35 * MIB
# Six of these fill the memory.
LARGE = 6 * MIB


def spooling(path, max_bytes=1 << 30):
    directory = SpoolDirectory(path, max_bytes)
    spool = Spool(FrameQueue(directory, directory.folder_of("test", "group")), Parking(directory, "test"))
    spool.recover(lambda: None)
    return Backlog(spool)


def restarted(backlog_path):
    """A backlog on the files as a kill would leave them. They are copied, since the old one holds the lock."""
    return spooling(shutil.copytree(backlog_path, backlog_path.with_name(f"{backlog_path.name}-again")))


def mark_sent(batches):
    for batch in batches:
        batch.feed.sending.checkpoint = replace(batch.feed.checkpoint, position=batch.end)


def drain(backlog):
    keys = []
    while batches := backlog.peek(8 * MIB, 0):
        keys += keys_in(batches)
        mark_sent(batches)
        backlog.release(len(batches))
    return keys


@pytest.fixture
def path(tmp_path):
    return tmp_path / "spool"


@pytest.fixture(params=["without a spool", "with a spool"])
def backlog(request, path):
    return spooling(path) if request.param == "with a spool" else Backlog()


@pytest.mark.parametrize("padding", [pytest.param(0, id="within the bound"), pytest.param(LARGE, id="beyond it")])
def test_batches_of_several_feeds_come_out_once_in_the_order_they_went_in(backlog, padding):
    feeds = make_feed("orders"), make_feed("users")
    for key in range(1, 9):
        backlog.put(make_batches(feeds[key % 2], key, padding=padding))
    backlog.release(len(backlog.peek(0, 0)))
    backlog.put(make_batches(feeds[0], 9))
    assert drain(backlog) == list(range(2, 10))
    assert (backlog.empty, backlog.size, backlog.congested) == (True, 0, False)
    assert all(map(is_drained, feeds))


@pytest.mark.parametrize(
    ("room", "keys"),
    [
        pytest.param(0, [1], id="one even if it does not fit"),
        pytest.param(1.99, [1], id="just short of two"),
        pytest.param(2, [1, 2], id="exactly two"),
        pytest.param(9, [1, 2, 3], id="more than there is"),
    ],
)
def test_peek_gives_the_oldest_batches_that_fit(backlog, room, keys):
    batches = make_batches(make_feed(), 1, 2, 3)
    backlog.put(batches)
    assert keys_in(backlog.peek(int(room * weight(batches[0])), 0)) == keys


@pytest.mark.parametrize("count", [0, 1, 3], ids="{} of 3 settled".format)
def test_batches_stay_until_they_are_settled(backlog, count):
    batches = make_batches(make_feed(), 1, 2, 3)
    backlog.put(batches)
    assert backlog.peek(MIB, 0) == backlog.peek(MIB, 0) == batches
    backlog.release(count)
    assert (backlog.peek(MIB, 0), backlog.size) == (batches[count:], sum(map(weight, batches[count:])))


@pytest.mark.parametrize(
    ("count", "congested", "room"),
    [
        pytest.param(4, False, True, id="two thirds full"),
        pytest.param(5, True, True, id="nearly full"),
        pytest.param(6, True, False, id="full"),
    ],
)
def test_without_a_spool_snapshots_wait_near_the_bound_and_streams_at_the_bound(count, congested, room):
    backlog = Backlog()
    backlog.put(make_batches(make_feed(), *range(1, count + 1), padding=LARGE))
    assert (backlog.congested, backlog.wait_for_room(0)) == (congested, room)
    backlog.release(1)
    assert backlog.wait_for_room(0)


def test_heartbeats_alone_fill_the_backlog():
    backlog, feed = Backlog(), make_feed()
    backlog.put([make_batch(feed) for _ in range(BOUND // 1024)])
    assert not backlog.wait_for_room(0)


@pytest.mark.parametrize(
    ("max_bytes", "room", "trouble"),
    [pytest.param(1 << 30, True, None, id="spool has room"), pytest.param(MIB, False, "spool_full", id="spool full")],
)
def test_overflow_goes_to_the_spool_or_stops_the_reading_and_is_never_lost(path, max_bytes, room, trouble):
    backlog = spooling(path, max_bytes)
    backlog.put(make_batches(make_feed(), *range(1, 10), padding=LARGE))
    assert (backlog.wait_for_room(0), backlog.fault and backlog.fault.code) == (room, trouble)
    assert (backlog.size < BOUND + LARGE) == room
    assert drain(backlog) == list(range(1, 10))
    assert (backlog.fault, backlog.spool.size) == (None, 0)


@pytest.mark.parametrize(
    ("count", "padding", "age", "save", "kept"),
    [
        pytest.param(3, 0, 0, True, True, id="saved at a stop"),
        pytest.param(3, 0, 60, False, True, id="killed after a long wait"),
        pytest.param(7, LARGE, 0, False, True, id="killed after an overflow"),
        pytest.param(3, 0, -60, False, False, id="killed while keeping up"),
    ],
)
def test_a_restart_finds_all_batches_from_the_checkpoint_on_or_none(path, count, padding, age, save, kept):
    backlog, keys = spooling(path), list(range(1, count + 1))
    batches = make_batches(make_feed(), *keys, padding=padding)
    backlog.put([replace(batch, made_at=batch.made_at - age) for batch in batches])
    if save:
        backlog.save()
    backlog = restarted(path)
    feed = restore_feed(backlog)
    if kept:
        assert (feed.checkpoint.position, feed.position) == (batches[0].start, batches[-1].end)
        assert (drain(backlog), is_drained(feed)) == (keys, True)
    else:
        assert (feed, backlog.empty) == (None, True)


def test_a_feed_that_nobody_restores_is_parked_and_holds_up_no_other(path):
    backlog = spooling(path)
    backlog.put(make_batches(make_feed("users"), 1) + make_batches(make_feed("orders"), 2))
    backlog.save()
    backlog = restarted(path)
    restore_feed(backlog, "orders")
    assert backlog.peek(MIB, 0) == []
    backlog.forget_unrestored()
    assert drain(backlog) == [2]
    list(backlog.replay(make_feed("users")))
    assert drain(backlog) == [1]


@pytest.mark.parametrize("restart", [pytest.param(False, id="same process"), pytest.param(True, id="after a restart")])
@pytest.mark.parametrize(
    ("sent", "position", "replayed"),
    [
        pytest.param(0, {}, [1, 2, 3], id="none was sent"),
        pytest.param(1, {"token": token_at(1)}, [2, 3], id="one was sent"),
        pytest.param(3, {"token": token_at(3)}, [], id="all were sent"),
        pytest.param(0, {"token": token_at(2)}, [3], id="another worker sent two"),
        pytest.param(1, {}, [], id="the checkpoint is before them"),
        pytest.param(0, {"generation": 1}, [], id="the offsets were reset"),
    ],
)
def test_unsent_batches_are_parked_and_replayed_if_they_follow_the_checkpoint(path, sent, position, replayed, restart):
    backlog, feed = spooling(path), make_feed()
    batches = make_batches(feed, 1, 2, 3)
    backlog.put(batches)
    backlog.save()
    publish(feed, batches[:sent])
    backlog.release(3)
    assert (backlog.empty, backlog.spool.parking.size > 0) == (True, sent < 3)
    backlog, feed = restarted(path) if restart else backlog, make_feed(position=position)
    list(backlog.replay(feed))
    batches = backlog.peek(MIB, 0)
    assert publish(feed, batches) == replayed
    backlog.release(len(batches))
    assert backlog.spool.size == 0
