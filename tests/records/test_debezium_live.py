"""A real worker writing `format: debezium`, and the real consumers of that format."""

import math
from datetime import datetime

import bson
import pytest
from bson import Binary, Decimal128, Int64, ObjectId, Regex, Timestamp
from confluent_kafka import Producer

from mongezium.sandbox.connect import Connect, debezium_plugin, mongodb_plugin

IDS = [ObjectId(), 'k"é😀', 42, Int64(2**53 + 1), 3.0, Decimal128("12.340"), Binary(bytes(16), 4), {"a": 1, "b": "x"}]
TYPES = {
    "long": Int64(1),
    "doubles": [1e7, 5e-324, math.inf],
    "text": 'a"\\\n\x7f é 😀',
    "at": datetime(2023, 11, 14, 22, 13, 20, 120_000),
    "price": Decimal128("1.50"),
    "bytes": Binary(b"\1\2", 0x8A),
    "more": {"stamp": Timestamp(1, 2), "pattern": Regex("^a", "i"), "nothing": None},
}


def mapping(collection, topic, **more):
    return {"namespace": collection.full_name, "topic": topic, "format": "debezium", "tombstone": True, **more}


def test_each_key_has_its_whole_story_on_the_partition_that_a_java_producer_chooses(rig):
    orders, topic, twin = rig.db.orders, rig.topic(f"{rig.name}.orders", 4), rig.topic("twin", 4)
    orders.insert_many({"_id": each, "n": 0} for each in IDS)
    rig.registry([mapping(orders, topic)])
    rig.start()
    rig.wait_records(topic, len(IDS))
    orders.update_many({}, {"$inc": {"n": 1}})
    orders.delete_many({})
    stories = {}
    for record in rig.wait_records(topic, 4 * len(IDS)):
        stories.setdefault((record.key_bytes, record.partition), []).append(record.value)

    assert len(stories) == len(IDS)
    assert {b'{"id":"42"}', b'{"id":"3.0"}', rb'{"id":"{\"a\": 1,\"b\": \"x\"}"}'} < {key for key, _ in stories}
    for read, update, delete, tombstone in stories.values():
        assert (read["op"], update["op"], delete["op"], tombstone) == ("r", "u", "d", None)
        assert read["after"] == update["before"] != update["after"] == delete["before"]
        assert update["updateDescription"]["updatedFields"] == '{"n": 1}'
        assert read["source"]["name"] == rig.name
    producer = Producer(rig.kafka_config | {"partitioner": "murmur2_random"})
    for key, _ in stories:
        producer.produce(twin, b"1", key)
    assert producer.flush(30) == 0
    assert {(record.key_bytes, record.partition) for record in rig.records(twin)} == set(stories)


def test_a_new_snapshot_deletes_the_very_keys_whose_documents_vanished(rig):
    orders, topic = rig.db.orders, rig.topic("orders")
    orders.insert_many({"_id": each} for each in [*IDS, "kept"])
    rig.registry([mapping(orders, topic, snapshot="when_needed")])
    worker = rig.start()
    keys = {record.key_bytes for record in rig.wait_records(topic, len(IDS) + 1)}
    rig.db.fresh.insert_one({"_id": "kept"})
    rig.db.fresh.rename("orders", dropTarget=True)

    def buried():
        return {record.key_bytes for record in rig.records(topic) if record.value_bytes is None}

    rig.wait_until(lambda: len(buried()) >= len(IDS), what="a tombstone for each vanished document")
    assert keys - buried() == {rb'{"id":"\"kept\""}'}
    assert worker.running


@pytest.mark.slow
def test_real_consumers_on_kafka_connect_rebuild_the_collections(rig):
    orders, people = rig.db.orders, rig.db.people
    bare, wrapped = rig.topic("orders", 2), rig.topic("people", 2)
    orders.insert_many({"_id": each, **TYPES} for each in IDS)
    people.insert_many({"_id": number, "name": 'é"😀', "visits": Int64(0), "tags": ["a"]} for number in range(4))
    rig.registry([mapping(orders, bare), mapping(people, wrapped, debezium={"keySchema": True, "valueSchema": True})])
    rig.start()
    rig.wait_records(bare, len(IDS))
    rig.wait_records(wrapped, 4)
    orders.insert_one({"_id": "new", **TYPES})
    orders.update_many({}, {"$set": {"more.added": Int64(5)}, "$unset": {"price": ""}})
    orders.replace_one({"_id": 42}, {"replaced": True})
    orders.delete_many({"_id": {"$in": IDS[3:]}})
    people.insert_one({"_id": 4, "name": "new"})
    people.update_one({"_id": 1}, {"$inc": {"visits": 1}, "$push": {"tags": "b"}})
    people.delete_one({"_id": 2})

    sink = {"connector.class": "com.mongodb.kafka.connect.MongoSinkConnector", "connection.uri": rig.mongo_uri}
    sink |= {"database": rig.db.name, "consumer.override.isolation.level": "read_committed"}
    handled = {
        "topics": bare,
        "collection": "handled",
        "change.data.capture.handler": "com.mongodb.kafka.connect.sink.cdc.debezium.mongodb.ChangeStreamHandler",
    }
    unwrapped = {
        "topics": wrapped,
        "collection": "unwrapped",
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "transforms": "unwrap,key",
        "transforms.unwrap.type": "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState",
        "transforms.unwrap.delete.tombstone.handling.mode": "tombstone",
        "transforms.unwrap.add.fields": "op,source.collection",
        "transforms.key.type": "org.apache.kafka.connect.transforms.ReplaceField$Key",
        "transforms.key.renames": "id:_id",
        "document.id.strategy": "com.mongodb.kafka.connect.sink.processor.id.strategy.ProvidedInKeyStrategy",
        "delete.on.null.values": True,
    }
    ops = {0: "r", 1: "u", 3: "r", 4: "c"}
    expected = {
        "handled": list(orders.find()),
        "unwrapped": [each | {"__op": ops[each["_id"]], "__source_collection": "people"} for each in people.find()],
    }

    def contents(documents):
        return sorted(bson.encode(dict(sorted(each.items()))) for each in documents)

    topics = {f"{kind}.storage.topic": f"{rig.name}.connect-{kind}" for kind in ("config", "offset", "status")}
    with Connect(rig.bootstrap, [debezium_plugin(), mongodb_plugin()], heap="512m", properties=topics) as connect:
        connect.create(f"{rig.name}-handled", sink | handled)
        connect.create(f"{rig.name}-unwrapped", sink | unwrapped)
        for name, documents in expected.items():

            def rebuilt(name=name, documents=documents):
                return connect.running(f"{rig.name}-{name}") and contents(rig.db[name].find()) == contents(documents)

            rig.wait_until(rebuilt, 90, lambda name=name: f"{name} to be rebuilt: {list(rig.db[name].find())}")
