"""Records that transforms have changed are delivered like any others."""

import json

from confluent_kafka import murmur2

from tests.support.feeds import feed, mapped, running, wait_error

BY_ID = {"type": "ExtractField$Key", "field": "id"}
MARKED = {"type": "InsertHeader", "header": "origin", "valueLiteral": "shop"}


def test_a_changed_key_places_records_and_tombstones_and_outlasts_a_kill(rig):
    options = {"format": "debezium", "tombstone": True, "converters": {"key": {"type": "string"}}}
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}], partitions=5, transforms=[BY_ID, MARKED], **options)
    worker = running(rig, mapping)
    rig.wait_records(topic, 1)
    worker.kill()
    orders.insert_one({"_id": 2})
    orders.delete_one({"_id": 1})
    worker = running(rig)
    records = sorted(rig.wait_records(topic, 4), key=lambda each: (each.key_bytes, each.offset))
    assert [(each.key_bytes, each.value and each.value["op"]) for each in records] == [
        (b"1", "r"), (b"1", "d"), (b"1", None), (b"2", "c"),
    ]  # fmt: skip
    assert all(each.partition == murmur2(each.key_bytes, 5) and each.headers["origin"] == b"shop" for each in records)
    rig.wait_until(lambda: feed(worker)["records"] == {"c": 1, "r": 0, "u": 0, "d": 1})


def test_a_record_that_a_transform_cannot_take_stops_the_feed_there_until_an_edit(rig):
    cast = {"type": "Cast$Value", "spec": "total:int32"}
    options = {"format": "full_document", "pipeline": [{"$set": {"piped": True}}]}
    orders, topic, mapping = mapped(rig, transforms=[cast], **options)
    worker = running(rig, mapping)
    orders.insert_many([{"_id": 1, "total": "7"}, {"_id": 2, "total": "seven"}, {"_id": 3, "total": "8"}])
    error = wait_error(worker, "pipeline_halted")["error"]
    assert "Cast$Value" in error["cause"] and json.dumps({"_id": 2}, separators=(",", ":")) in error["cause"]
    assert [(each.value["total"], each.value["piped"]) for each in rig.records(topic)] == [(7, True)]

    rig.registry([mapping | {"pipeline": None}])
    wait_error(worker, "transform_failed")
    rig.registry([mapping | {"pipeline": None, "transforms": [MARKED]}])
    assert [each.value["total"] for each in rig.wait_records(topic, 3)] == [7, "seven", "8"]
