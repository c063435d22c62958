"""A cursor that MongoDB ends again and again, before it has moved."""

import pytest

from tests.support.feeds import feed, mapped, running, wait_streaming

pytestmark = pytest.mark.slow


def test_a_cursor_that_is_killed_before_it_moves_is_reported_and_then_goes_on(tiny_rig):
    rig = tiny_rig
    orders, topic, mapping = mapped(rig, documents=[{"_id": 0}])
    worker = running(rig, mapping)
    wait_streaming(worker)
    killed = set()

    def kill_each_cursor_that_has_answered():
        waiting = {"$match": {"cursor.nBatchesReturned": {"$gte": 2}, "ns": orders.full_name}}
        for operation in rig.client.admin.aggregate([{"$currentOp": {"idleCursors": True}}, waiting]):
            killed.add(operation["cursor"]["cursorId"])
            rig.db.command("killCursors", orders.name, cursors=[operation["cursor"]["cursorId"]])
        return "without getting past" in worker.log or len(killed) > 20

    rig.wait_until(kill_each_cursor_that_has_answered)
    assert len(killed) <= 20
    rig.wait_until(lambda: "cursor_stuck" in feed(worker)["errors"])
    orders.insert_one({"_id": 1})
    rig.assert_mirrors(orders, topic)
    rig.wait_until(lambda: feed(worker)["error"] is None)
