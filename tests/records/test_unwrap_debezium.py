"""Real Debezium, with its ExtractNewDocumentState transform, beside the worker."""

import re

import pytest
from bson import Binary, DatetimeMS, Decimal128, Int64, ObjectId, Timestamp

from mongezium.connect.plugin import Draft
from mongezium.connect.transforms.unwrap import read_unwrap
from mongezium.sandbox.connect import Connect, debezium_plugin

from .test_unwrap import SHAPES, TYPES

pytestmark = pytest.mark.slow

MODE = "delete.tombstone.handling.mode"
ADDED = "op,db,name,connector,collection:origin,source.ts_ms,source.ts_us,ts_ms:at,ord,snapshot,lsid,txnNumber,wallTime"
WHOLE, PARTIAL = "change_streams_update_full_with_pre_image", "change_streams"
# By topic prefix: the capture mode, whether there are schemas, and the transform's properties.
SETUPS = {
    "default": (WHOLE, False, {}),
    "schemas": (WHOLE, True, {MODE: "rewrite-with-tombstone", "add.fields": ADDED, "add.fields.prefix": "_"}),
    "indexed": (WHOLE, True, {MODE: "drop", "array.encoding": "document"}),
    "flat": (PARTIAL, True, {MODE: "rewrite", f"{MODE}.rewrite-with-id": "true", "flatten.struct": "true"}),
    "partial": (PARTIAL, False, {MODE: "rewrite"}),
}
IDS = [
    *(7, Int64(8), Int64(2**40), 1.5, 1e21, "é😀\x1f", True, None, ObjectId("65f1" * 6), Decimal128("2.50")),
    *(DatetimeMS(1_700_000_000_123), Timestamp(5, 1), Binary(b"0123456789abcdef", 4), {"a": Int64(1), "b": {"c": "d"}}),
]
# When the record was made; and where a snapshot's record is in time and in its snapshot.
CLOCK = re.compile(rb'(?<="_at":)\d+')
SNAPSHOT = re.compile(rb'("_(?:source_ts_[mu]s|snapshot)":)[^,]+')


def comparable(records):
    def masked(value):
        value = CLOCK.sub(b"0", value)
        return SNAPSHOT.sub(rb"\1", value) if b'"_op":"r"' in value else value

    return [(record.key_bytes, record.value_bytes and masked(record.value_bytes)) for record in records]


def write(rig, things):
    things.insert_many([{"_id": each, "n": Int64(1)} for each in IDS])
    things.insert_one({"_id": "types", **{name: value for name, (value, _) in TYPES.items()}})
    things.insert_many([{"_id": f"shape {number}", "x": value} for number, (value, _) in enumerate(SHAPES)])
    things.insert_one({"_id": "edited", "gone": 1, "sub": {"a": 1, "b": 2}, "padding": "x" * 200})
    things.update_one({"_id": "edited"}, {"$set": {"sub.a": Int64(5), "new": {"c": [1]}}, "$unset": {"gone": 1}})
    things.update_one({"_id": "edited"}, {"$unset": {"new": 1}})
    things.replace_one({"_id": "edited"}, {"replaced": Int64(1)})
    with rig.client.start_session() as session, session.start_transaction():
        things.insert_one({"_id": "in a transaction"}, session=session)
    for each in IDS:
        things.delete_one({"_id": each})
    things.insert_one({"_id": "last"})


def test_keys_and_values_are_the_bytes_that_the_real_transform_writes(rig):
    things = rig.db.create_collection("things", changeStreamPreAndPostImages={"enabled": True})
    things.insert_one({"_id": "existing", "n": 1})
    theirs = {name: rig.topic(f"{name}.{things.full_name}") for name in SETUPS}
    ours = {name: rig.topic(f"ours.{name}") for name in SETUPS}
    mappings = []
    for name, (mode, schemas, properties) in SETUPS.items():
        options = {"serverName": f"{rig.name}.{name}", "keySchema": schemas, "valueSchema": schemas}
        draft = Draft({"tombstone": True, "debezium": options | dict.fromkeys(("before", "after"), mode == WHOLE)})
        read_unwrap("", properties, draft)
        assert not draft.findings
        mappings.append(draft.mapping | {"name": name, "namespace": things.full_name, "topic": ours[name]})
    rig.registry([each | {"format": "debezium"} for each in mappings])
    rig.start().wait_running()

    internal = {f"{kind}.storage.topic": f"{rig.name}.connect.{kind}" for kind in ("config", "offset", "status")}
    with Connect(rig.bootstrap, [debezium_plugin()], properties=internal) as connect:
        for name, (mode, schemas, properties) in SETUPS.items():
            config = {
                "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
                "mongodb.connection.string": rig.mongo_uri,
                "topic.prefix": f"{rig.name}.{name}",
                "capture.scope": "database",
                "capture.target": rig.name,
                "collection.include.list": things.full_name,
                "capture.mode": mode,
                "capture.mode.full.update.type": "post_image",
                **{f"{part}.converter": "org.apache.kafka.connect.json.JsonConverter" for part in ("key", "value")},
                **{f"{part}.converter.schemas.enable": schemas for part in ("key", "value")},
                "transforms": "unwrap",
                "transforms.unwrap.type": "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState",
                **{f"transforms.unwrap.{key}": text for key, text in properties.items()},
            }
            connect.create(name, config)
        for name in SETUPS:
            connect.wait_running(name)
            rig.wait_records(theirs[name], 1)
            rig.wait_records(ours[name], 1)
        write(rig, things)
        for name in SETUPS:
            for topic in theirs[name], ours[name]:

                def ended(name=name, topic=topic):
                    return connect.running(name) and b'"last"' in rig.records(topic)[-1].key_bytes

                rig.wait_until(ended, 60, f"the last record of {topic}")

    real = {name: comparable(rig.records(topic)) for name, topic in theirs.items()}
    assert all(len(records) > len(IDS) + len(SHAPES) for records in real.values())
    for name, topic in ours.items():
        assert comparable(rig.records(topic)) == real[name], name
