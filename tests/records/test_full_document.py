"""`format: full_document`: its nine fields, and a comparison value that only rises."""

import json
from collections import defaultdict
from datetime import timedelta

import bson
import pytest
from bson import ObjectId, Timestamp

from mongezium.capture.read.events import EventMaker
from mongezium.position import Token
from mongezium.records.formats.full_document.format import PREFIX, RESERVED
from tests.records.changes import WALL, event, made, token
from tests.support.feeds import mapped, nudge, running, wait_error, wait_streaming
from tests.support.load import Load

COMPARISON, DELETED, OPERATION = (PREFIX + each for each in ("comparison_value", "is_deleted", "operation_type"))


def values(*events, **options):
    return [json.loads(value) for value in made("full_document", **options).encode(list(events)).values]


def own_fields(value):
    return {name: member for name, member in value.items() if name not in RESERVED}


def test_a_record_is_the_document_and_the_nine_fields():
    document = {"_id": 'a"\\\n%b', "ref": ObjectId("65f1" * 6)}
    insert = event("insert", document["_id"], fullDocument=document)
    [value] = values(insert, partition_id=3, epoch=2, jsonMode="plain")
    texts = [json.loads(value.pop(PREFIX + each)) for each in ("document_id", "document_key", "resume_token")]
    assert texts == [{"_id": document["_id"]}, {"_id": document["_id"]}, token(5)]
    assert value == {
        "_id": document["_id"],
        "ref": "65f1" * 6,
        OPERATION: "insert",
        DELETED: False,
        f"{PREFIX}event_time_ms": WALL.timestamp() * 1000,
        COMPARISON: "0000006400000005-1-000000000000-2",
        f"{PREFIX}partition_id": 3,
        f"{PREFIX}partition_epoch": 2,
    }


def test_a_delete_carries_the_last_image_or_else_the_id():
    found = values(event("delete", fullDocumentBeforeChange={"_id": 1, "v": 2}), event("delete"))
    assert [(own_fields(each), each[DELETED]) for each in found] == [({"_id": 1, "v": 2}, True), ({"_id": 1}, True)]


def test_an_update_whose_document_is_gone_does_not_pass_for_a_document():
    form = made("full_document")
    encoded = form.encode([event("update", fullDocument=None, fullDocumentBeforeChange={"_id": 1, "v": 1})])
    value = json.loads(encoded.values[0])
    assert (own_fields(value), value[OPERATION], value[DELETED], encoded.incomplete) == ({"_id": 1}, "update", True, 1)
    assert form.is_deletion(encoded.values[0])


@pytest.mark.parametrize("name", RESERVED)
def test_only_a_reserved_field_at_the_top_level_is_refused(name):
    documents = [{"_id": 1, "in": {name: 1}, "text": name, f"{name}2": 1}, {"_id": 1, name: None}]
    events = [event("insert", fullDocument=each) for each in documents]
    encoded = made("full_document").encode([*events, event("delete", fullDocumentBeforeChange=documents[1])])
    assert list(encoded.refused) == [1]
    assert name in encoded.refused[1].cause
    assert encoded.values[1] is None
    assert encoded.values[2].count(name.encode()) == 1


def test_comparison_values_rise_across_places_token_versions_and_snapshots():
    def change(operation, tick, place, version=2, named=None):
        return event(operation, tick=tick, _id=token(tick, place, named or operation, version), fullDocument={"_id": 1})

    def seen(operation, at, later_ms):
        maker = EventMaker("shop", "orders", at)
        key = bson.encode({"_id": 1})
        [raw] = maker.deletes([key]) if operation == "delete" else maker.reads([key], [b"\x10\1\0\0\0"])
        return bson.encode(bson.decode(raw) | {"wallTime": WALL + timedelta(milliseconds=later_ms)})

    ordered = [
        change("insert", 4, 0),
        *(change("update", 4, place, 1 + place % 2) for place in (1, 2, 127, 128, 32_767, 32_768, 9_000_001)),
        seen("read", Token.of(token(5, 3)), 0),
        seen("delete", Token.at(100 << 32 | 5), 1),
        seen("read", Token.of(token(5, 3)), 2),
        change("delete", 5, 0, version=1),
        change("insert", 5, 0, version=1),
        change("replace", 5, 1, named="delete"),
        change("insert", 5, 1),
        event("update", _id=token(16), clusterTime=Timestamp(100, 16), fullDocument={"_id": 1}),
    ]
    found = [value[COMPARISON] for value in values(*ordered)]
    assert found == sorted(set(found))


def test_it_reads_its_own_records_and_no_others():
    form, document = made("full_document"), {"_id": 1, "v": 2}
    encoded = form.encode([event(each, fullDocument=document) for each in ("insert", "replace")])
    assert [(each.op, each.after) for each in map(form.read, encoded.values)] == [("c", document), ("u", document)]
    assert bson.decode(form.document_key(encoded.keys[0])) == {"_id": 1}
    for foreign in (b"[]", b'{"op":"c"}', b"\xff"):
        with pytest.raises(ValueError):
            form.read(foreign)


def assert_upserts_to(rig, collection, topic):
    """Each key's values rise strictly, so an upsert store ends with each key's last record: the document."""
    history = defaultdict(list)

    def agrees():
        history.clear()
        for record in rig.records(topic):
            history[record.value[f"{PREFIX}document_id"]].append(record.value)
        table = {each[-1]["_id"]: own_fields(each[-1]) for each in history.values() if not each[-1][DELETED]}
        return nudge(rig) and table == {document["_id"]: document for document in collection.find()}

    rig.wait_until(agrees, what="the topic to upsert to the collection")
    for records in history.values():
        found = [each[COMPARISON] for each in records]
        assert found == sorted(set(found))
    return history


def test_comparison_values_rise_through_a_snapshot_under_writes_a_long_transaction_and_a_crash(rig):
    documents = [{"_id": number, "v": 0} for number in range(1500)]
    orders, topic, mapping = mapped(rig, documents=documents, format="full_document", snapshotChunkSize=10)
    with Load(orders, pause=0.003) as load:
        worker = running(rig, mapping)
        rig.wait_records(topic, 50)
        worker.kill()
        worker = running(rig)
        wait_streaming(worker)
        load.let_write()
    with rig.client.start_session() as session, session.start_transaction():
        for _ in range(70):
            orders.insert_one({"_id": "again"}, session=session)
            orders.update_one({"_id": "again"}, {"$set": {"v": 1}}, session=session)
            orders.delete_one({"_id": "again"}, session=session)
        orders.insert_one({"_id": "again"}, session=session)
    history = assert_upserts_to(rig, orders, topic)
    assert len(history['{"_id":"again"}']) == 211
    assert any([each[OPERATION] for each in records[:2]] == ["read", "update"] for records in history.values())


@pytest.mark.slow
def test_snapshots_and_a_sweep_on_a_quiet_server_each_sort_later(tiny_rig):
    rig = tiny_rig
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}, {"_id": 2}], format="full_document")
    nudge(rig)
    worker = running(rig, mapping)
    for count in (2, 4):
        rig.wait_records(topic, count)
        wait_streaming(worker)
        worker.http.post("/connectors/orders/snapshot").raise_for_status()
    rig.wait_records(topic, 6)
    wait_streaming(worker)
    worker.kill()
    worker = running(rig, mapping | {"filter": {"_id": 1}})
    worker.http.post("/connectors/orders/snapshot").raise_for_status()
    rig.wait_until(lambda: nudge(rig) and len(rig.records(topic)) == 8, what="the sweep")
    orders.delete_one({"_id": 2})
    history = assert_upserts_to(rig, orders, topic)
    assert [each[OPERATION] for each in history['{"_id":2}']] == ["read", "read", "read", "delete"]


def test_a_reserved_field_follows_on_error(rig):
    orders, topic, mapping = mapped(rig, format="full_document", snapshot="never")
    worker = running(rig, mapping)
    orders.insert_many([{"_id": 1}, {"_id": 2, DELETED: "private"}, {"_id": 3}])
    wait_error(worker, "reserved_field")
    assert [record.value["_id"] for record in rig.records(topic)] == [1]
    rig.registry([mapping | {"onError": "dead_letter", "deadLetterTopic": rig.topic("dead")}])
    assert [record.value["_id"] for record in rig.wait_records(topic, 2)] == [1, 3]
    [stub] = rig.wait_records(f"{rig.name}.dead", 1)
    assert DELETED in stub.value["reason"]
    assert "private" not in f"{stub.value}{worker.log}"
