"""MongoDB's real source connector and Mongezium, given the same settings and the same writes."""

import json
from datetime import UTC, datetime

import pytest
from bson import Binary, Code, Decimal128, Int64, MaxKey, ObjectId, Regex, Timestamp

from mongezium.sandbox.connect import Connect, mongodb_plugin
from tests.support.feeds import nudge
from tests.support.topics import end_offsets

STRING, JSON = "org.apache.kafka.connect.storage.StringConverter", "org.apache.kafka.connect.json.JsonConverter"
FORMATTER = "com.mongodb.kafka.connect.source.json.formatter."
VALUES = {
    "text": 'q"\\/\n\x01é\u2028😀',
    "numbers": [1, Int64(2), 1.0, 1e21, -1.5e-7, Decimal128("1.10")],
    "times": [datetime(2026, 1, 31, 9, 0, 0, 120_000, UTC), datetime(1960, 1, 1, tzinfo=UTC), Timestamp(5, 6)],
    "others": [ObjectId("65f1" * 6), Binary(b"\1" * 16, 4), Regex("a.", "im"), Code("f()"), MaxKey(), None, True],
    "nested": {"0": {}, "list": [1, 2, 3]},
}
COPY = {"startup.mode": "copy_existing"}
STRUCTS = {
    "output.format.key": "schema",
    "output.format.value": "schema",
    "key.converter": JSON,
    "value.converter": JSON,
}
ODD = 'q"\\u001f\n\x1fé😀'
# The settings, the topic's name after the prefix, and how many records the writes give.
CASES = {
    "bare": ({}, ".{db}.orders", 8),
    "images": (
        {
            **COPY,
            "change.stream.full.document": "required",
            "change.stream.full.document.before.change": "whenAvailable",
            "output.json.formatter": f"{FORMATTER}ExtendedJson",
            "value.converter": JSON,
            "key.converter": JSON,
            "key.converter.schemas.enable": "false",
            "topic.separator": "-",
            "topic.suffix": "v1",
        },
        "-{db}-orders-v1",
        10,
    ),
    "documents": (
        {
            **COPY,
            "publish.full.document.only": "true",
            "publish.full.document.only.tombstone.on.delete": "true",
            "output.json.formatter": f"{FORMATTER}SimplifiedJson",
        },
        ".{db}.orders",
        10,
    ),
    "structs": (
        {
            **COPY,
            **STRUCTS,
            "change.stream.full.document": "whenAvailable",
            "change.stream.full.document.before.change": "whenAvailable",
        },
        ".{db}.orders",
        10,
    ),
    "payloads": (
        {
            **STRUCTS,
            "key.converter.schemas.enable": "false",
            "value.converter.schemas.enable": "false",
            "output.json.formatter": f"{FORMATTER}SimplifiedJson",
        },
        ".{db}.orders",
        8,
    ),
    "chosen": (
        {
            **COPY,
            "collection": "",
            "pipeline": "[{$match: {'ns.coll': /^ord/, operationType: {$in: ['insert', 'update']}}}]",
            "change.stream.full.document": "updateLookup",
            "change.stream.document.key.as.key": "false",
            "topic.namespace.map": json.dumps({"*": "rest", r"/.*\.orders": "{coll}{sep}{db}"}),
        },
        ".orders.{db}",
        8,
    ),
}


def write(rig):
    """No document changes after its update, so that a look-up finds the same whenever it is made."""
    orders = rig.db.orders
    rig.db.others.insert_one({})
    orders.insert_one({"_id": {"a": Int64(1), "b": "é"}, **VALUES, ODD: 1, "long": list(range(50))})
    orders.update_one({"_id": 1}, {"$set": {"nested.0.x": VALUES["times"]}, "$unset": {"text": 1}})
    orders.update_one({"_id": {"a": Int64(1), "b": "é"}}, [{"$set": {"long": list(range(40))}}, {"$unset": ODD}])
    with rig.client.start_session() as session, session.start_transaction():
        orders.insert_many([{"_id": 'a"b'}, {"_id": 2}], session=session)
        orders.replace_one({"_id": 2}, VALUES, session=session)
        orders.update_one({"_id": 'a"b'}, {"$set": {"v": 1}}, session=session)
    orders.delete_one({"_id": ObjectId("65f1" * 6)})


@pytest.mark.slow
def test_the_same_settings_give_the_same_topics_keys_and_values(rig):
    orders = rig.db.create_collection("orders", changeStreamPreAndPostImages={"enabled": True})
    orders.insert_many([{"_id": 1, **VALUES}, {"_id": ObjectId("65f1" * 6)}])
    start = rig.db.command("insert", "others", documents=[{}])["operationTime"]

    def config(side, name):
        return {
            "connector.class": "com.mongodb.kafka.connect.MongoSourceConnector",
            "connection.uri": rig.mongo_uri,
            "database": rig.name,
            "collection": "orders",
            "topic.prefix": f"{rig.name}.{side}.{name}",
            "key.converter": STRING,
            "value.converter": STRING,
            "startup.mode": "timestamp",
            "startup.mode.timestamp.start.at.operation.time": json.dumps(
                {"$timestamp": {"t": start.time, "i": start.inc}}
            ),
            "poll.await.time.ms": "200",
            "topic.creation.default.partitions": "1",
            "topic.creation.default.replication.factor": "1",
        } | CASES[name][0]

    def records(side, name, count):
        topic = f"{rig.name}.{side}.{name}{CASES[name][1].format(db=rig.name)}"
        rig.wait_until(lambda: nudge(rig) and end_offsets(rig.admin, topic), what=topic)
        return [(record.key_bytes, record.value_bytes) for record in rig.wait_records(topic, count)]

    rig.registry([])
    worker = rig.start()
    worker.status()
    internal = {f"{kind}.storage.topic": f"{rig.name}.connect.{kind}" for kind in ("config", "offset", "status")}
    with Connect(rig.bootstrap, [mongodb_plugin()], heap="384m", properties=internal) as connect:
        for name in CASES:
            connect.create(name, config("theirs", name))
            reply = worker.http.put(f"/connectors/{name}/config", json=config("ours", name))
            assert reply.is_success, reply.text
        for name, (settings, _, _) in CASES.items():
            connect.wait_running(name)
            if "startup.mode" in settings:
                records("ours", name, 2)
                records("theirs", name, 2)
        write(rig)
        for name, (_, _, count) in CASES.items():
            # The one listed difference: the connector's old driver leaves the plus sign out of an exponent.
            ours = [(key, value and value.replace(b"E+21", b"E21")) for key, value in records("ours", name, count)]
            assert ours == records("theirs", name, count), name
        shrunk = json.loads(records("theirs", "payloads", 8)[2][1])["updateDescription"]
        assert (shrunk["removedFields"], shrunk["truncatedArrays"]) == ([ODD], [{"field": "long", "newSize": 40}])
        connect.request("PUT", "/connectors/bare/stop")
        [theirs] = rig.wait_until(lambda: connect.request("GET", "/connectors/bare/offsets")["offsets"])
    worker.http.put("/connectors/bare/stop").raise_for_status()
    handed = worker.http.patch("/connectors/bare/offsets", json={"offsets": [theirs]})
    assert handed.is_success, handed.text
    orders.insert_one({"_id": "later"})
    worker.http.put("/connectors/bare/resume").raise_for_status()
    assert [key for key, _ in records("ours", "bare", 9)[8:]] == [b'{"_id": "later"}']
