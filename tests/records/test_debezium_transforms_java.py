"""Debezium's transforms beside the real Java classes, on the envelopes of the same change events."""

import time
from random import Random

import pytest
from bson import Binary, DatetimeMS, Int64, ObjectId

from mongezium.sandbox.connect import DEBEZIUM_VERSION

from .chains import FAILS, OUTBOX, RECORD_STATE, ROUTER, STOCK, UNWRAP, Case, compared
from .test_unwrap import OID, SHAPES, TYPES, event, insert

MODE = "delete.tombstone.handling.mode"
OLD = {"_id": 1, "kind": "a", "gone": 1, "sub": {"a": Int64(1)}}
CHANGED = {"updatedFields": {"sub.a": Int64(5), "new": [1]}, "removedFields": ["gone"], "truncatedArrays": []}
CHANGES = {
    "insert": insert(OID, kind="a", sub={"a": Int64(1)}),
    "read": event("read", "é😀", fullDocument={"_id": "é😀"}),
    "update": event(
        "update", fullDocumentBeforeChange=OLD, fullDocument={"_id": 1, "kind": "b"}, updateDescription=CHANGED
    ),
    "delete": event("delete", fullDocumentBeforeChange=OLD),
    "bare delete": event("delete", {"a": Int64(1), "b": "c"}),
    "sharded": event("insert", fullDocument=OLD, documentKey={"uid": 5, "_id": 1}),
    "transaction": event("insert", fullDocument=OLD, lsid={"id": Binary(bytes(16), 4)}, txnNumber=Int64(3)),
}
DOCUMENTS = {
    "types": insert(**{name: value for name, (value, _) in TYPES.items()}),
    **{f"shape {number}": insert(x=value) for number, (value, _) in enumerate(SHAPES)},
    "names": insert(**{"a-b": {"1é": 1, "c_d": []}, "list": [{"x y": 1}], "none": []}),
    "null later": insert(x=[{"a": 1}, {"a": None}]),
    "empty first": insert(x=[{"a": [], "b": 1}, {"a": [2], "b": 2}]),
    "widest first": insert(x=[{"a": {"x": 2, "y": 3}}, {"a": {"y": 1}}]),
    "nested": insert(x=[[{"a": 1}]]),
    "long": insert(x=list(range(30))),
    "mixed": insert(x=[1, "a"]),
}


def message(**fields):
    document = {"aggregatetype": "order", "aggregateid": "7", "type": "made", "payload": {"a": 1}, "at": Int64(5)}
    return insert(OID, **{name: value for name, value in (document | fields).items() if value is not ...})


MESSAGES = {
    "plain": message(),
    "types": message(payload={name: value for name, (value, _) in TYPES.items()}),
    "shapes": message(payload={"a": {}, "b": [], "c": [{"d": [1, 2]}], "e": '{"x": [1, 2]}, '}),
    "text": message(payload='{"a": 1}'),
    "blank": message(payload=" \n"),
    "null": message(payload=None),
    "binary": message(payload=b"ab"),
    "list": message(payload=[1, 2]),
    "no payload": message(payload=...),
    "no key": message(aggregateid=...),
    "no route": message(aggregatetype=...),
    "no type": message(type=...),
    "null key": message(aggregateid=None),
    "null route": message(aggregatetype=None),
    "numbered route": message(aggregatetype=1),
    "other ids": message(aggregateid=ObjectId(bytes(12)), type={"a": DatetimeMS(5), "b": "c"}),
    "struct key": message(aggregateid={"a": Int64(1)}, type=2),
    "versioned": message(version=3),
    "read": event("read", fullDocument={"_id": 1, "aggregatetype": "a", "aggregateid": 1, "payload": "b"}),
    **{name: CHANGES[name] for name in ("update", "delete")},
}

HEADERS = "op,ts_ms,source.ts_ms:at,db,snapshot,lsid,ord,id,updateDescription.updatedFields,nothing"
DELETES = [
    {},
    *({MODE: each} for each in ("drop", "tombstone", "rewrite", "rewrite-with-tombstone")),
    *({"delete.handling.mode": each, "drop.tombstones": "false"} for each in ("drop", "rewrite", "none")),
    {"delete.handling.mode": "none"},
    {MODE: "rewrite", f"{MODE}.rewrite-with-id": "true"},
]
OF_CHANGES = [
    *(each | more for each in DELETES for more in ({}, {"add.headers": "op"})),
    {"add.headers": HEADERS, "add.headers.prefix": "h_", "add.fields": "op,collection,snapshot,txnNumber"},
    {"add.fields": "op,source.ts_ms,snapshot,name", "add.fields.prefix": ""},
    {"add.fields": "transaction.id,total_order,updateDescription.removedFields,source.db"},
    {"operation.header": "true", "add.source.fields": "db,collection", "drop.tombstones": "false"},
    {"route.by.field": "kind"},
]
OF_DOCUMENTS = [
    {},
    {"flatten.struct": "true", "flatten.struct.delimiter": "-", "add.headers": "op"},
    {"array.encoding": "document"},
    {"field.name.adjustment.mode": "avro", "delete.handling.mode": "rewrite", MODE: "rewrite"},
    {"field.name.adjustment.mode": "avro_unicode", "flatten.struct": "true", MODE: "rewrite"},
    {"sanitize.field.names": "true"},
]
PLACED = "collection.fields.additional.placement"
OF_MESSAGES = [
    {},
    {"collection.expand.json.payload": "true", "collection.field.event.timestamp": "at"},
    {PLACED: "type:header:eventType, at:HEADER", "route.tombstone.on.empty.payload": "true"},
    {PLACED: "type:envelope:kind,at:envelope", "collection.expand.json.payload": "true"},
    {PLACED: "version:partition"},
    {PLACED: "type:envelope", "collection.field.event.schema.version": "version"},
    {PLACED: "type:header,version:envelope", "collection.field.additional.missing": "ignore"},
    {"route.by.field": "type", "route.topic.regex": "m(.*)", "route.topic.replacement": "$1.events"},
    {"collection.field.event.id": "type", "collection.field.event.key": "_id", "collection.field.event.payload": "at"},
    {"table.op.invalid.behavior": "fatal", "route.topic.regex": "other(?<routedByValue>.*)"},
    {"collection.op.invalid.behavior": "fatal", "table.field.event.key": "type", "route.topic.replacement": "all"},
]
KEEPING = {
    "type": UNWRAP,
    MODE: "rewrite-with-tombstone",
    "delete.handling.mode": "rewrite",
    "drop.tombstones": "false",
}
LOGICAL = {"type": ROUTER, "topic.regex": r"(\w+)\.shop\.(.*)", "topic.replacement": "$1.all-of"}
CHAINS = [
    [KEEPING, LOGICAL],
    [KEEPING, LOGICAL | {"key.enforce.uniqueness": "false", "schema.name.adjustment.mode": "avro"}],
    [KEEPING, LOGICAL | {"key.field.name": "of", "key.field.regex": r".*\.(.*?)", "key.field.replacement": "<$1>"}],
    [KEEPING, LOGICAL | {"topic.regex": "other(.*)"}],
    [KEEPING, {"type": f"{STOCK}ExtractField$Key", "field": "id"}, LOGICAL],
    [LOGICAL, KEEPING],
    [KEEPING, KEEPING],
    [{"type": f"{STOCK}ExtractField$Key", "field": "id"}, KEEPING],
    [{"type": f"{STOCK}InsertField$Value", "static.field": "a", "static.value": "b"}, KEEPING | {"add.fields": "a"}],
    [{"type": f"{STOCK}MaskField$Key", "fields": "id", "replacement": '{"$date": 5}'}, KEEPING],
    [{"type": f"{STOCK}ReplaceField$Value", "exclude": "after"}, KEEPING],
    [{"type": f"{STOCK}SetSchemaMetadata$Value", "schema.name": "a.Envelope"}, KEEPING],
    [KEEPING, {"type": RECORD_STATE}],
    [KEEPING, {"type": RECORD_STATE, MODE: "rewrite-with-tombstone", "drop.tombstones": "false", "add.headers": "op"}],
    *([{"type": RECORD_STATE, "add.headers": "op"} | each] for each in DELETES),
    [{"type": f"{STOCK}ExtractField$Value", "field": "after"}, {"type": OUTBOX}],
]


def random_value(rng, depth=0):
    """Its arrays mostly hold values of one kind, since Debezium takes few others."""
    kind = rng.choice(("scalar", "scalar", "document", "array") if depth < 4 else ("scalar",))
    if kind == "scalar":
        return rng.choice((1, 2, "a", "b", None, 1.5, Int64(3), True))
    if kind == "document":
        return {name: random_value(rng, depth + 1) for name in rng.sample(("a", "b", "c-d"), rng.randrange(4))}
    first = random_value(rng, depth + 1)
    return [rng.choice((first, first, random_value(rng, depth + 1))) for _ in range(rng.randrange(4))]


def cases(version):
    partial = {"capture_mode": "change_streams_with_pre_image", "tombstones_on_delete": "false"}
    return [
        *(Case([{"type": UNWRAP} | each], CHANGES, version) for each in OF_CHANGES),
        *(Case([{"type": UNWRAP} | each], CHANGES, version, partial) for each in OF_CHANGES[::3]),
        *(Case([{"type": UNWRAP} | each], DOCUMENTS, version) for each in OF_DOCUMENTS),
        *(Case([{"type": OUTBOX} | each], MESSAGES, version) for each in OF_MESSAGES),
        *(Case(each, CHANGES, version) for each in CHAINS),
    ]


def differences(cases):
    return [(case, name, real, ours) for case, name, real, ours in compared(cases) if real != ours]


def shown(found):
    return [(case.version, case.chain, name, real, ours) for case, name, real, ours in found[:2]]


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 1_700_000_000_123_000_000)


@pytest.mark.slow
def test_each_record_is_what_the_real_transforms_make_of_it():
    found = differences(cases(DEBEZIUM_VERSION))
    assert not shown([each for each in found if each[2] != FAILS])
    # Mongezium sends these, though Debezium stops at them.
    sent_only_here = {"router" if case.chain[0] == LOGICAL else name for case, name, _, _ in found}
    assert sent_only_here == {"router", "nested"}


@pytest.mark.peers
@pytest.mark.parametrize("version", ["1.9.8", "2.0.1", "2.1.4", "2.2.1", "2.4.2", "2.5.4", "2.6.2", "2.7.4", "3.0.8"])
def test_each_record_that_an_older_release_sends_is_the_same(version):
    found = [each for each in differences(cases(f"{version}.Final")) if each[2] != FAILS]
    if version < "2.2":
        # These releases take an update that has no whole document for a delete.
        found = [each for each in found if not (each[0].connector and each[1] == "update")]
    assert not shown(found)


@pytest.mark.peers
@pytest.mark.parametrize("version", ["2.7.4.Final", DEBEZIUM_VERSION])
def test_random_documents_that_debezium_unwraps_are_unwrapped_alike(version):
    rng = Random(2)
    values = {repr(value): value for value in (random_value(rng) for _ in range(1500))}
    # Debezium leaves out the nulls that begin an array, and passes over an inner array of empty documents.
    events = {name: insert(x=value) for name, value in values.items() if "[None" not in name and "[[{}" not in name}
    outcomes = list(compared([Case([{"type": UNWRAP} | each], events, version) for each in OF_DOCUMENTS]))
    unwrapped = [each for each in outcomes if each[2] != FAILS]
    assert len(unwrapped) > len(outcomes) / 2
    assert not shown([each for each in unwrapped if each[2] != each[3]])
