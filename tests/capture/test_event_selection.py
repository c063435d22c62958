"""`operations`, renames, overrides, the stages that MongoDB runs, and the snapshot modes that Debezium has."""

import json

from tests.api.connect import path
from tests.support.feeds import feed, mapped, ops, running, wait_error, wait_feed, wait_streaming


def test_each_collection_of_a_pattern_gets_its_own_overrides(rig):
    for name in "abc":
        rig.db[name].insert_many([{"_id": 1, "x": 1, "y": 1}, {"_id": 2, "x": 2, "y": 2}])
    a, b, c = (rig.topic(name) for name in "abc")
    overrides = [
        {"namespacePattern": r".*\.[ab]", "snapshotFilter": {"x": 2}},
        {"namespacePattern": r".*\.b", "fields": {"exclude": ["y"]}},
        {"namespacePattern": r".*\.c", "snapshot": "never"},
    ]
    mapping = {"namespacePattern": rf"{rig.name}\..*", "topic": "{db}.{collection}", "overrides": overrides}
    running(rig, mapping | {"fields": {"rename": {"x": "z"}}, "operations": ["insert", "update"]})
    rig.wait_records(a, 1)
    rig.wait_records(b, 1)
    for name in "abc":
        rig.db[name].delete_one({"_id": 2})
        rig.db[name].update_one({"_id": 1}, {"$set": {"x": 3}})

    def sent(topic, count):
        return [(each.value["op"], each.value["after"]) for each in rig.wait_records(topic, count)]

    assert sent(a, 2) == [("r", {"_id": 2, "y": 2, "z": 2}), ("u", {"_id": 1, "y": 1, "z": 3})]
    assert sent(b, 2) == [("r", {"_id": 2, "z": 2}), ("u", {"_id": 1, "z": 3})]
    assert sent(c, 1) == [("u", {"_id": 1, "y": 1, "z": 3})]


def test_stages_shape_events_and_documents_but_cannot_hide_a_drop(rig):
    orders, topic, mapping = mapped(
        rig,
        documents=[{"_id": 1, "items": ["pen", "ink"]}, {"_id": 2, "items": []}],
        eventPipeline=[
            {"$match": {"fullDocument.secret": "yes"}},
            {"$set": {"fullDocument.n": {"$toInt": "$fullDocument.n"}}},
        ],
        snapshotPipeline=[{"$unwind": "$items"}],
        fields={"exclude": ["secret"]},
    )
    worker = running(rig, mapping)
    wait_streaming(worker)
    orders.insert_many([{"_id": 3, "secret": "no", "n": "3"}, {"_id": 4, "secret": "yes", "n": "4"}])
    assert [each.value["after"] for each in rig.wait_records(topic, 3)] == [
        {"_id": 1, "items": "pen"}, {"_id": 1, "items": "ink"}, {"_id": 4, "n": 4},
    ]  # fmt: skip

    orders.insert_one({"_id": 5, "secret": "yes", "n": "hunter2"})
    assert "hunter2" not in json.dumps(wait_error(worker, "pipeline_failed"))
    rig.registry([mapping | {"eventPipeline": mapping["eventPipeline"][:1]}])
    assert rig.wait_records(topic, 4)[-1].value["after"] == {"_id": 5, "n": "hunter2"}
    orders.drop()
    wait_error(worker, "collection_missing")


def test_initial_only_sends_no_change_and_a_later_mode_sends_those_that_it_left_out(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}], snapshot="initial_only")
    worker = running(rig, mapping, heartbeatSeconds=1)
    rig.wait_records(topic, 1)
    with rig.client.start_session() as session:
        orders.insert_one({"_id": 2}, session=session)
        written = f"82{session.operation_time.time:08X}{session.operation_time.inc + 1:08X}"

    def has_passed_it(status):
        rig.db.other.insert_one({})
        return status["position"]["resumeToken"]["_data"] > written

    assert "no change is sent" in wait_feed(worker, has_passed_it)["notes"][0]
    assert ops(rig.records(topic)) == "r"
    rig.registry([mapping | {"snapshot": "never"}], heartbeatSeconds=1)
    assert ops(rig.wait_records(topic, 2)) == "rc"
    assert feed(worker)["notes"] == []


def test_always_takes_a_snapshot_at_each_start_and_loses_no_change(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}, {"_id": 2}], snapshot="always")
    worker = running(rig, mapping)
    wait_streaming(worker)
    worker.kill()
    orders.delete_one({"_id": 2})
    worker = running(rig)
    assert ops(rig.wait_records(topic, 4)) == "rrdr"
    wait_streaming(worker)
    worker.http.post(path("orders", "/restart")).raise_for_status()
    assert ops(rig.wait_records(topic, 5)) == "rrdrr"


def test_a_stage_cannot_hide_that_a_required_image_is_missing(rig):
    options = {"format": "change_stream", "changeStream": {"fullDocumentBeforeChange": "required"}}
    stages = [{"$match": {"fullDocumentBeforeChange.open": True}}]
    orders, _, mapping = mapped(
        rig, documents=[{"_id": 1, "open": True}], images="when_available", eventPipeline=stages
    )
    worker = running(rig, mapping | options)
    orders.delete_one({"_id": 1})
    wait_error(worker, "image_missing")
