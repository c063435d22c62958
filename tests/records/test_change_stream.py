"""`format: change_stream` writes MongoDB's event, and nothing of the worker's."""

import json
from datetime import UTC, datetime

import bson
import pytest
from bson import Binary, Decimal128, Int64, ObjectId, json_util

from mongezium.capture.read.events import EventMaker
from mongezium.position import Token
from tests.records.changes import event, made
from tests.support.feeds import mapped, nudge, running

DOCUMENT = {"_id": 1, "v": 2}
UPDATE = {"updatedFields": {"v": 2}, "removedFields": [], "truncatedArrays": [], "disambiguatedPaths": {}}
IDS = [ObjectId("65f1" * 6), 'q"\\é😀', 1, Int64(2**40), 1.5, Decimal128("1.1"), Binary(b"\1" * 16, 4), None]
IDS += [datetime(2026, 1, 1, tzinfo=UTC), {"b": 1, "a": [2]}]


def stream(**options):
    return made("change_stream", changeStream=options)


def test_records_are_the_events_that_a_driver_gets(rig):
    images = {"full_document": "whenAvailable", "full_document_before_change": "whenAvailable"}
    bare = {"fullDocument": "default", "fullDocumentBeforeChange": "off"}
    cases = [({}, images), (bare, {}), ({"expanded": True}, images | {"show_expanded_events": True})]
    orders, _, mapping = mapped(rig, format="change_stream", snapshot="never", jsonMode="canonical")
    topics = [rig.topic(f"case{number}") for number in range(len(cases))]
    mappings = [mapping | {"name": t, "topic": t, "changeStream": c[0]} for t, c in zip(topics, cases, strict=True)]
    running(rig, *mappings)
    cursors = [orders.watch(**options) for _, options in cases]
    with rig.client.start_session() as session, session.start_transaction():
        orders.insert_one({"_id": 1, "a": {"0": 1}, "list": [1, 2]}, session=session)
        orders.update_one({"_id": 1}, {"$set": {"a.0": 2, "disambiguatedPaths": {}}}, session=session)
    orders.update_one({"_id": 1}, {"$unset": {"a": 1}})
    orders.replace_one({"_id": 1}, {"b": Int64(2)})
    orders.delete_one({"_id": 1})
    for topic, cursor in zip(topics, cursors, strict=True):
        with cursor:
            wanted = [json_util.dumps(next(cursor), json_options=json_util.CANONICAL_JSON_OPTIONS) for _ in range(5)]
        assert [record.value for record in rig.wait_records(topic, 5)] == list(map(json.loads, wanted))


def test_a_snapshot_is_inserts_and_its_sweep_finds_the_connectors_keys(rig):
    options = {"formatter": "DefaultJson", "keyWrapping": "schema", "fullDocumentBeforeChange": "required"}
    documents = [{"_id": IDS[0]}, {"_id": 1}]
    _, topic, mapping = mapped(rig, documents=documents, format="change_stream", changeStream=options)
    nudge(rig)
    worker = running(rig, mapping)
    first, second = rig.wait_records(topic, 2)
    assert first.value == {
        "_id": {"_id": 1, "copyingData": True},
        "operationType": "insert",
        "documentKey": {"_id": 1},
        "fullDocument": {"_id": 1},
        "ns": {"db": rig.name, "coll": "orders"},
    }
    rig.wait_until(lambda: nudge(rig) and worker.mapping("orders")["feeds"][0]["phase"] == "streaming")
    worker.kill()
    worker = running(rig, mapping | {"filter": {"_id": 1}})
    worker.http.post("/connectors/orders/snapshot").raise_for_status()
    rig.wait_until(lambda: nudge(rig) and len(rig.records(topic)) == 4, what="the sweep")
    last = rig.records(topic)[-1]
    assert (last.key_bytes, last.value["operationType"]) == (second.key_bytes, "delete")


@pytest.mark.parametrize(("mode", "shown"), [("updateLookup", DOCUMENT), ("whenAvailable", None), ("default", "no")])
def test_a_looked_up_document_never_passes_for_a_post_image(mode, shown):
    update = event("update", fullDocument=DOCUMENT, updateDescription=UPDATE, incomplete=True)
    value = json.loads(stream(fullDocument=mode).encode([update]).values[0])
    assert value.get("fullDocument", "no") == shown
    assert "incomplete" not in value


@pytest.mark.parametrize("image", ["fullDocument", "fullDocumentBeforeChange"])
def test_a_required_image_that_is_missing_is_refused(image):
    whole = {"fullDocument": DOCUMENT, "fullDocumentBeforeChange": DOCUMENT, "updateDescription": UPDATE}
    events = [event("update", **whole), event("update", **whole | {image: None})]
    encoded = stream(**{image: "required"}).encode([*events, event("update", **dict.fromkeys(whole))])
    assert (list(encoded.refused), encoded.values[1:]) == ([1, 2], [None, None])
    assert f"no {image}," in encoded.refused[1].cause


def test_with_document_only_an_event_without_a_document_has_no_record():
    events = [event("insert", fullDocument=DOCUMENT), event("update", fullDocument=None), event("delete")]
    form = stream(documentOnly=True)
    encoded = form.encode(events)
    assert (encoded.values, encoded.ops, encoded.incomplete) == ([b'{"_id":1,"v":2}', None, None], list("cud"), 1)
    assert form.read(encoded.values[0]).after == DOCUMENT


@pytest.mark.parametrize("wrapping", ["struct", "structWithSchema"])
def test_a_struct_says_what_the_plain_event_does(wrapping):
    events = [event(each, fullDocument=DOCUMENT) for each in ("insert", "read", "replace")]
    events += [event("update", updateDescription=UPDATE), event("delete", fullDocumentBeforeChange=DOCUMENT)]
    plain, struct = (
        made("change_stream", "a%b", changeStream={"formatter": "DefaultJson", "valueWrapping": each})
        for each in ("none", wrapping)
    )
    assert list(map(struct.read, struct.encode(events).values)) == list(map(plain.read, plain.encode(events).values))
    for foreign in (b"[]", b"{}", b'{"payload": 1}', plain.encode(events).values[0]):
        with pytest.raises(ValueError):
            struct.read(foreign)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"keyWrapping": "struct"}, "This struct holds"), ({"inferSchema": True}, "This describes a struct")],
)
def test_a_struct_is_refused_for_what_its_schema_does_not_describe(options, message):
    with pytest.raises(ValueError, match=message):
        stream(formatter="DefaultJson", **options)


def test_the_connectors_options_need_its_formatter():
    with pytest.raises(ValueError, match='Set "formatter" too'):
        stream(valueWrapping="string")


@pytest.mark.parametrize(
    ("formatter", "wrapping"),
    [("none", "none"), ("DefaultJson", "none"), ("DefaultJson", "schema"), ("ExtendedJson", "string")],
)
@pytest.mark.parametrize("key", ["id", "documentKey"])
def test_keys_and_values_are_read_back(key, formatter, wrapping):
    options = {"formatter": formatter, "keyWrapping": wrapping, "valueWrapping": wrapping}
    form = made("change_stream", "a%b@:,c", key=key, changeStream=options)
    encoded = form.encode([event("insert", each, fullDocument={"_id": each}) for each in IDS])
    document_keys = [form.document_key(each) for each in encoded.keys]
    assert document_keys == [bson.encode({"_id": each}) for each in IDS]
    maker = EventMaker("shop", "orders", Token.at(100 << 32))
    copied = form.encode(maker.reads(document_keys, [each[4:5] + each[9:-1] for each in document_keys]))
    assert copied.keys == encoded.keys
    assert [form.read(each) for each in copied.values] == [form.read(each)._replace(op="r") for each in encoded.values]
    assert form.read(copied.values[0]).namespace == "shop.a%b@:,c"
    for foreign in (b"[]", b"1", b'{"a": 1}', b'"x"', b'{"_id": {"$oid": 1}} '):
        with pytest.raises(ValueError):
            form.document_key(foreign)


@pytest.mark.parametrize("options", [{"formatter": "SimplifiedJson"}, {"formatter": "DefaultJson", "tokenAsKey": True}])
def test_a_key_that_could_name_another_document_is_not_guessed_at(options):
    form = stream(**options)
    [key] = form.encode([event("delete", IDS[0])]).keys
    assert form.blind_spot
    with pytest.raises(ValueError, match="document"):
        form.document_key(key)
