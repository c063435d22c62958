"""However many groups are behind, they share one bound, and each can always go on."""

import time

import pytest

from mongezium.capture.buffer.backlog import Backlog
from mongezium.capture.buffer.budget import TOTAL_BYTES, MemoryBudget
from tests.capture.builders import make_feed

MIB = 1 << 20
EVENT = bytes(1000)


def read(backlog, feed):
    """As a reader does. Returns whether there was room."""
    if room := backlog.wait_for_room(0):
        events = [EVENT] * min(2000, backlog.most_events)
        backlog.note_read(events)
        backlog.put([feed.advance(events, "changes", 0.0)])
    return room


def fill(*backlogs):
    feed = make_feed()
    while sum(read(backlog, feed) for backlog in backlogs):
        pass


@pytest.mark.parametrize("count", [1, 2, 5, 40])
@pytest.mark.parametrize("together", [pytest.param(True, id="together"), pytest.param(False, id="one by one")])
def test_groups_that_are_all_stuck_stay_within_the_total(count, together):
    budget = MemoryBudget()
    backlogs = [Backlog(budget=budget) for _ in range(count)]
    for some in [backlogs] if together else zip(backlogs):
        fill(*some)
    assert TOTAL_BYTES * 0.75 < sum(each.share.held for each in backlogs) < TOTAL_BYTES * 1.15


def test_stuck_groups_leave_another_room_to_read_and_to_commit():
    budget = MemoryBudget()
    *stuck, healthy = [Backlog(budget=budget) for _ in range(40)]
    for each in stuck:
        fill(each)
    for _ in range(3):
        fill(healthy)
        assert healthy.size > 100 * len(EVENT)
        while batches := healthy.peek(healthy.share.most_commit, 0):
            healthy.release(len(batches))


def test_a_busy_group_borrows_from_idle_ones_and_from_those_that_have_ended():
    budget = MemoryBudget()
    ended, busy, *_ = [Backlog(budget=budget) for _ in range(40)]
    fill(ended)
    assert busy.share.most_backlog < 8 * MIB
    ended.share.leave()
    assert busy.share.most_backlog > 20 * MIB


def test_groups_that_start_together_ask_for_little_until_they_know_their_documents():
    budget = MemoryBudget()
    backlogs = [Backlog(budget=budget) for _ in range(32)]
    assert sum(each.most_events for each in backlogs) * MIB // 2 < TOTAL_BYTES // 4


def test_a_group_that_waits_for_its_next_reply_still_counts_as_busy(monkeypatch):
    budget = MemoryBudget()
    reading, other = Backlog(budget=budget), Backlog(budget=budget)
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    alone = other.share.most_batch
    reading.note_read([EVENT])
    assert other.share.most_batch == alone // 2


def test_reads_are_sized_by_the_events_that_were_read_and_not_by_those_that_were_kept():
    backlog = Backlog()
    backlog.note_read([EVENT] * 100)
    backlog.put([make_feed().advance([bytes(MIB)], "changes", 0.0)])
    assert backlog.most_events > 1000
