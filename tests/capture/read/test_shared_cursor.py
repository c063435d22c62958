"""Feeds that share a cursor come and go without disturbing each other."""

from tests.support.feeds import mapped, ops, running, wait_streaming


def cursors(rig):
    """By id: the collections that each change stream on the rig's database asks for."""
    found = rig.client.admin.aggregate([{"$currentOp": {"idleCursors": True}}, {"$match": {"cursor": {"$exists": 1}}}])
    commands = {each["cursor"]["cursorId"]: each["cursor"].get("originatingCommand", {}) for each in found}
    return {
        id_: {name for name in ("orders", "busy") if f"'{name}'" in str([command["aggregate"], command["pipeline"]])}
        for id_, command in commands.items()
        if command.get("$db") == rig.db.name and "$changeStream" in str(command.get("pipeline"))
    }


def with_one_paused(rig):
    orders, topic, mapping = mapped(rig, snapshot="never")
    busy, busy_topic, other = mapped(rig, "busy", snapshot="never")
    worker = running(rig, mapping, other)
    shared = rig.wait_until(lambda: list((now := cursors(rig)).values()) == [{"orders", "busy"}] and now)
    worker.http.put("/connectors/busy/pause").raise_for_status()
    worker.wait_state("PAUSED", "busy")
    return worker, (orders, topic), (busy, busy_topic), shared


def test_pausing_one_feed_leaves_the_cursor_of_the_others_open(rig):
    worker, (orders, topic), (busy, busy_topic), shared = with_one_paused(rig)
    busy.insert_one({"_id": 1})
    busy.update_one({"_id": 1}, {"$set": {"v": 1}})
    orders.insert_one({})
    assert ops(rig.wait_records(topic, 1)) == "c"
    assert rig.wait_until(lambda: cursors(rig)) == shared
    assert rig.records(busy_topic) == []
    worker.http.put("/connectors/busy/resume").raise_for_status()
    wait_streaming(worker, "busy")
    assert ops(rig.wait_records(busy_topic, 2)) == "cu"


def test_the_cursor_leaves_out_a_paused_collection_that_stays_busy(rig):
    _, (orders, topic), (busy, _), _ = with_one_paused(rig)
    busy.insert_many({"text": "x" * 500_000} for _ in range(10))
    orders.insert_one({})
    rig.wait_until(lambda: list(cursors(rig).values()) == [{"orders"}], what="a narrower cursor")
    orders.insert_one({})
    assert ops(rig.wait_records(topic, 2)) == "cc"
