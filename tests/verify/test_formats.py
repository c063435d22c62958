"""`verify` and `tail` on every JSON format."""

import json
import re

from bson import ObjectId

from tests.support.feeds import running
from tests.support.load import Load
from tests.verify.commands import found, mongezium, produce

READABLE = {
    "debezium": {"format": "debezium"},
    "wrapped": {"format": "debezium", "debezium": {"keySchema": True, "valueSchema": True}},
    "unwrapped": {"format": "debezium", "debezium": {"unwrap": {}}, "tombstone": True},
    "events": {"format": "change_stream", "jsonMode": "canonical"},
    "documents": {"format": "full_document", "fields": {"exclude": ["secret"]}},
    "converted": {
        "format": "debezium",
        "fields": {"rename": {"secret": "open"}},
        "transforms": [{"type": "InsertHeader", "header": "origin", "valueLiteral": "shop"}],
        "converters": {"key": {"type": "string"}, "value": {"schemas": True}},
    },
}


def reports(rig, *arguments):
    done = mongezium("verify", rig.registry_path, "--json", *arguments)
    return {feed["mapping"]: feed for feed in json.loads(done.stdout)["feeds"]}


def test_each_format_is_verified_and_shown_or_said_to_be_out_of_reach(rig):
    orders, ids = rig.db.orders, [ObjectId() for _ in range(3)]
    orders.insert_many({"_id": each, "n": 1, "secret": 2} for each in ids)
    options = READABLE | {"deltas": {"format": "debezium", "debezium": {"after": False}}}
    topics = {name: rig.topic(name) for name in options}
    running(
        rig,
        *({"name": name, "namespace": orders.full_name, "topic": topics[name], **options[name]} for name in options),
        heartbeatSeconds=0.3,
    )
    for topic in topics.values():
        rig.wait_records(topic, 3)
    orders.update_one({"_id": ids[0]}, {"$set": {"n": 77}})
    orders.delete_one({"_id": ids[1]})
    for name in READABLE:
        untouched = rig.wait_records(topics[name], 5)[2]
        produce(rig, topics[name], {untouched.key_bytes: None})
    with Load(rig.db.clock, writers=1):
        seen = reports(rig)
    assert {name: {kind: len(keys) for kind, keys in found(seen[name]).items()} for name in READABLE} == {
        name: {"missing": 1} for name in READABLE
    }
    assert seen["deltas"]["outcome"] == "unchecked"
    assert "cannot be compared" in str(seen["deltas"])
    lines = mongezium("tail", *READABLE, "--file", rig.registry_path, "--from-beginning", "-n", 36).stdout.splitlines()
    assert not [line for line in lines if "not in its mapping's format" in line]
    assert {line.split()[1] for line in lines if re.search(r"\bn\b.{1,40}\b77\b", line)} == {
        topics[name] for name in READABLE
    }
