"""What happens when the resume point has left the oplog."""

import json

from tests.support.feeds import feed, mapped, ops, running, wait_error, wait_feed, wait_streaming


def test_lost_history_is_snapshotted_again_or_recorded_as_a_gap_or_refused(tiny_rig, tiny_oplog):
    rig = tiny_rig
    orders, healed, mapping = mapped(rig, documents=[{"_id": 1, "n": 0}, {"_id": 2}], snapshot="when_needed")
    gapped, refused = rig.topic("gapped"), rig.topic("refused")
    worker = running(
        rig,
        mapping,
        mapping | {"name": "gapped", "topic": gapped, "snapshot": "initial"},
        mapping | {"name": "refused", "topic": refused, "snapshot": "initial", "onHistoryLost": "fail"},
    )
    for name in ("orders", "gapped", "refused"):
        wait_streaming(worker, name)
    worker.terminate()
    orders.update_one({"_id": 1}, {"$set": {"n": 1}})
    orders.delete_one({"_id": 2})
    tiny_oplog.roll_oplog()

    worker = rig.start()
    rig.assert_mirrors(orders, healed)
    gap = wait_feed(worker, lambda feed: feed["gap"], "gapped")["gap"]
    assert "mongezium snapshot refused" in wait_error(worker, "history_lost", "refused")["error"]["cure"]
    orders.insert_many([{"_id": 3}, {"_id": 4}])
    records = rig.wait_records(gapped, 4)
    assert ops(records) == "rrcc"
    assert [json.loads(each.headers["mongezium.gap"]) for each in records if "mongezium.gap" in each.headers] == [gap]
    assert "mongezium.gap" in records[2].headers
    assert f"gap from {gap['from']} to {gap['to']}" in worker.log
    assert any(
        line.startswith("mongezium_gaps_total") and 'mapping="gapped"' in line and line.endswith(" 1.0")
        for line in worker.get("/metrics").text.splitlines()
    )
    assert (feed(worker)["gaps"], len(rig.records(refused))) == (0, 2)
