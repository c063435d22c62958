"""The native encoder unwraps as the Python one does, on seeded random changes and options."""

import time
from dataclasses import fields
from random import Random

import pytest
from bson import DatetimeMS, Int64, ObjectId

from mongezium.codec import transcode
from mongezium.codec.rawbson import array, document, join, raw
from mongezium.records import Binding, Encoded, format_for
from mongezium.records.data import Datum
from mongezium.records.formats.debezium.unwrap.batch import described
from mongezium.records.formats.debezium.unwrap.documents import Unwrapper
from mongezium.records.serialisers.avro import connect_value
from mongezium.records.serialisers.json_converter import lazily
from mongezium.registry import Mapping
from mongezium.registry.formats.debezium import DebeziumOptions, Unwrap

from .changes import event
from .mongo_kafka import Store
from .test_parity import mutated
from .values import date, random_decimal, random_double, random_integer, random_value, strict_json

VERSIONS = [None, None, None, "3.6.1", "3.1", "2.4", "2.2", "1.9"]
NAMES = ["a", "b", "c", "a_b", "a.b", "1st", "é😀", '"\x1f', "", "_id", "__op", "__deleted"]
TEXTS = ["", "null", "plain", 'é😀\x1f\x7f\n"\\u001f/', "0123456789abcdef" * 3 + "\t"]
ADDED = ["op", "ts_ms", "source.ts_ms", "source.ts_ns", "snapshot", "db:100%", "ord", "lsid", "txnNumber", "wallTime"]
ADDED_BY_TRANSFORM = [*ADDED, "rs", "source.op", "version", "before", "updateDescription.removedFields", "id"]
SCALARS = [
    lambda rng: raw(rng.choice(TEXTS)),
    lambda rng: raw(rng.randrange(-(2**31), 2**31)),
    lambda rng: raw(Int64(random_integer(rng))),
    lambda rng: raw(random_double(rng)),
    lambda rng: raw(rng.random() < 0.5),
    lambda rng: raw(rng.randbytes(rng.randrange(5))),
    lambda rng: raw(ObjectId(rng.randbytes(12))),
    lambda rng: date(random_integer(rng)),
    lambda rng: b"\x11" + rng.randbytes(8),
    lambda rng: b"\x0ba.b\0xi\0",
    lambda rng: raw(None),
    random_decimal,
]


@pytest.fixture(autouse=True)
def _stopped_clock(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 1_800_000_000_123_456_789)


def random_shape(rng, depth=0):
    """What makes values that are mostly alike, as an array's elements must be."""
    kind = rng.choice(["scalar"] * (1 + depth) + ["document", "array"] * (depth < 4))
    if kind == "document":
        usual = random_document_shape(rng, depth + 1)
    elif kind == "array":
        item, longest = random_shape(rng, depth + 1), rng.choice([2, 4, 4, 15 if depth == 0 else 3])
        usual = lambda rng: array(item(rng) for _ in range(rng.randrange(longest)))  # noqa: E731
    else:
        usual = rng.choice(SCALARS)
    odd = [lambda rng: random_value(rng, 3), lambda rng: raw(rng.choice([None, {}, [], {"a": 1}]))]
    return lambda rng: (rng.choice(odd) if rng.random() < 0.04 else usual)(rng)


def random_document_shape(rng, depth=0):
    names = rng.sample(NAMES[: rng.choice([4, len(NAMES)])], rng.randrange(5))
    members = [(name.encode(), random_shape(rng, depth)) for name in names]

    def made(rng):
        order = rng.sample(members, len(members)) if rng.random() < 0.2 else members
        return b"\x03" + join((name, shape(rng)) for name, shape in order if rng.random() < 0.85)

    return made


def random_event(rng):
    operation = rng.choice(["insert", "read", "replace", "update", "update", "delete"])
    identifier = (random_shape(rng, 2) if rng.random() < 0.3 else SCALARS[6])(rng)
    key = {"region": raw("eu")} if rng.random() < 0.1 else {}
    members = {
        "_id": raw({"_data": "82"}),
        "operationType": raw(operation),
        "clusterTime": b"\x11" + rng.randbytes(7) + b"\0",
        "documentKey": b"\x03" + document(key | {"_id": identifier}),
    }
    shape = random_document_shape(rng)
    update = {"updatedFields": shape(rng), "removedFields": raw(rng.sample(NAMES, rng.randrange(2)))}
    for name, value, chance in [
        ("fullDocument", shape(rng), {"update": 0.6, "delete": 0}.get(operation, 0.97)),
        ("fullDocumentBeforeChange", rng.choice([shape(rng)] * 4 + [raw(None)]), 0.6),
        ("updateDescription", b"\x03" + document(update), 0.97 if operation == "update" else 0.01),
        ("wallTime", date(rng.randrange(2**41)), 0.8),
        ("lsid", raw({"id": b"abc"}), 0.4),
        ("txnNumber", raw(Int64(rng.randrange(3))), 0.6),
        ("replicaSet", raw("rs0"), 0.5),
        ("incomplete", raw(True), 0.1),
    ]:
        if rng.random() < chance:
            members[name] = value
    if members.keys() >= {"lsid", "txnNumber"}:
        ends = {"end": {"shop.1st": 2}} if rng.random() < 0.5 else {"begin": True}
        members["transaction"] = raw({"total_order": 2, "data_collection_order": 1, **ends})
    return document(members)


def random_options(rng, transform):
    def flag(chance=0.5):
        return rng.random() < chance

    def some(names):
        return rng.sample(names, rng.choice([0, 1, 4]))

    debezium = {"version": rng.choice(VERSIONS), "before": flag(0.8), "after": flag(0.8), "valueSchema": flag(0.7)}
    debezium[rng.choice(["keySchema", "keySchema", "keyString"])] = flag(0.7)
    options = {"tombstone": flag(0.7), "debezium": debezium}
    if flag():
        kinds = {"key": rng.choice(["avro", "string", "json"]), "value": rng.choice(["avro", "avro", "json"])}
        options["converters"] = {
            role: {"type": kind, "replaceNullWithDefault": flag(0.7)} for role, kind in kinds.items()
        }
    debezium |= {"contextHeaders": flag(0.2), "transactionTopic": "p.transaction" if flag(0.15) else None}
    later = [{"type": "InsertField$Value", "staticField": "x", "staticValue": "y"}] * flag(0.2)
    arrays, delimiter = rng.choice(["array", "array", "document"]), rng.choice(["_", ".", "--"])
    if not transform:
        debezium["unwrap"] = {"arrayEncoding": arrays, "flatten": flag(), "delimiter": delimiter}
        debezium["unwrap"] |= {"rewriteDeletes": flag(), "rewriteWithId": flag(), "addFields": some(ADDED)}
        return options | {"transforms": later}
    settings = {
        "type": "ExtractNewDocumentState",
        **{"arrayEncoding": arrays, "flattenStruct": flag(), "flattenStructDelimiter": delimiter},
        "deleteTombstoneHandlingMode": rng.choice([None, "drop", "rewrite", "rewrite-with-tombstone"]),
        "deleteHandlingMode": rng.choice([None, "none", "rewrite"]),
        "dropTombstones": rng.choice([None, False]),
        "deleteTombstoneHandlingModeRewriteWithId": flag(),
        "fieldNameAdjustmentMode": rng.choice(["none", "avro", "avro_unicode"]),
        **{"addFields": some(ADDED_BY_TRANSFORM), "addHeaders": some(ADDED_BY_TRANSFORM)},
        "addSourceFields": ["snapshot:s"] * flag(0.2),
    }
    if flag(0.15):
        settings["predicate"] = rng.choice(
            [{"type": "RecordIsTombstone"}, {"type": "TopicNameMatches", "pattern": "p.*"}]
        )
        settings["negate"] = flag()
    return options | {"transforms": [settings, *later]}


def encoded_by(encoder, options, events):
    """All that a batch gives, with the schemas that it registers."""
    mapping = Mapping.model_validate({"namespace": "shop.1st", "topic": "p.shop.1st", "format": "debezium", **options})
    store = Store()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transcode, "ENCODER", encoder)
        encoded = format_for(Binding(mapping, "shop", "1st", mapping.topic, schemas=store)).encode(events)
    refused = {index: (fault.code, fault.cause, fault.cure) for index, fault in encoded.refused.items()}
    return {each.name: getattr(encoded, each.name) for each in fields(Encoded)} | {
        "refused": refused,
        "schemas": store.schemas,
    }


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("transform", [False, True], ids=["unwrap", "transform"])
def test_both_encoders_give_the_same_records_and_faults(transform, seed=1):
    rng, refused = Random(seed), 0
    for _ in range(20):
        options, events = random_options(rng, transform), [random_event(rng) for _ in range(20)]
        expected = encoded_by("python", options, events)
        assert encoded_by("native", options, events) == expected, options
        refused += len(expected["refused"])
        # One declined event sends its whole batch another way.
        events = [each for index, each in enumerate(events) if index not in expected["refused"]][:6]
        assert encoded_by("native", options, events) == encoded_by("python", options, events), options
    assert 20 < refused < 200


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("arrays", ["array", "document"])
def test_both_encoders_agree_on_wide_and_deep_documents(arrays):
    wide = {f"f{number}": number for number in range(120)}
    deep = 1
    for _ in range(45):
        deep = [{"a": deep}]
    repeated = b"\x03" + join((name.encode(), raw(number)) for number, name in enumerate([*wide, "f100"]))
    values = [raw([wide, dict(reversed(wide.items())), {"more": 1}]), raw(list(range(200))), raw(deep), repeated]
    head = {"_id": raw(1), "operationType": raw("insert"), "clusterTime": raw(1), "documentKey": raw({"_id": 1})}
    events = [document(head | {"fullDocument": b"\x03" + document({"v": each})}) for each in values]
    options = {"debezium": {"version": "3.1", "valueSchema": True, "unwrap": {"arrayEncoding": arrays}}}
    assert encoded_by("native", options, events) == encoded_by("python", options, events)


ORDER = {"_id": 1, "total": 2.5, "to": {"naïve": "é😀\n", "tags": []}, "lines": [{"sku": "a"}, {"n": Int64(2)}]}
ORDINARY = [
    *(event(operation, fullDocument=ORDER) for operation in ("insert", "read", "replace")),
    event("update", fullDocument=ORDER, updateDescription={"updatedFields": {"total": 2.5}}),
    event("update", fullDocument=None, incomplete=True, updateDescription={"updatedFields": {"to.tags": ["a"]}}),
    event("delete", ObjectId(), fullDocumentBeforeChange=ORDER),
    event("delete", {"region": "eu", "number": 7}),
]
AVRO = {"encoding": "avro", "avro": {"key": True}}
TRANSFORM = {
    **{"type": "ExtractNewDocumentState", "deleteTombstoneHandlingMode": "rewrite-with-tombstone"},
    **{"fieldNameAdjustmentMode": "avro", "addFields": ADDED, "addHeaders": ADDED},
}


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize(
    "options",
    [
        {"debezium": {"unwrap": {}, "keyString": True}},
        {"debezium": {"unwrap": {"flatten": True, "rewriteDeletes": True}, "keySchema": True, "valueSchema": True}},
        {"debezium": {"unwrap": {"arrayEncoding": "document", "addFields": ADDED}, "version": "2.7"}},
        {"debezium": {"unwrap": {"addFields": ADDED}}, **AVRO},
        {"transforms": [TRANSFORM], "tombstone": True, "debezium": {"valueSchema": True}},
        {"transforms": [TRANSFORM], "tombstone": True, **AVRO},
        {"transforms": [TRANSFORM, {"type": "InsertHeader", "header": "h", "valueLiteral": "v"}], **AVRO},
    ],
)
def test_ordinary_changes_never_become_python_objects(options, monkeypatch):
    expected = encoded_by("python", options, ORDINARY)
    assert not expected["refused"]
    monkeypatch.delattr(Unwrapper, "key")
    monkeypatch.delattr(connect_value, "blocks")
    parsed = Datum.value.fget
    monkeypatch.setattr(Datum, "value", property(lambda each: pytest.fail("parsed") if each.json else parsed(each)))
    assert encoded_by("native", options, ORDINARY) == expected


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize(
    "identifier",
    ["plain", "", "é", "null", 'a"b', "😀", None, 7, Int64(2**40), 1e7, ObjectId(), DatetimeMS(5), {"a": 1}, b"x"],
    ids=lambda each: type(each).__name__,
)
def test_a_string_key_beside_an_avro_value_is_as_string_converter_writes_it(identifier):
    options = {"debezium": {"unwrap": {}, "keyString": True}, "encoding": "avro"}
    events = [event("insert", each, fullDocument={"n": 1}) for each in ("first", identifier)]
    assert encoded_by("native", options, events) == encoded_by("python", options, events)


@pytest.mark.usefixtures("native")
def test_each_shape_is_registered_once_in_the_order_of_its_first_document():
    documents = [{"a": 1}, {"a": "text"}, {"a": 2}, {"a": [{"b": 1}, {"b": 2}]}, {"a": [{"b": 3}]}, {"a": "more"}]
    events = [event("insert", fullDocument=each) for each in documents]
    made = encoded_by("native", {"debezium": {"unwrap": {}}, "encoding": "avro"}, events)
    assert [int.from_bytes(each.value[:5]) for each in made["written"]] == [0, 1, 0, 2, 2, 1]
    assert len(made["schemas"]) == 3


def test_mutated_events_are_declined_or_written_and_never_crash_the_encoder(native, seed=1):
    rng = Random(seed)
    plan = Unwrapper(Unwrap(flatten=True, rewriteDeletes=True), None, "avro").plan(DebeziumOptions())
    events = [mutated(rng, rng.choice(ORDINARY)) for _ in range(2000)]
    _, _, values, schemas, _ = native.UnwrapPlan(plan._replace(schema_name="s")).unwrap(events, [])
    written = [(described(schema), value) for schema, value in zip(schemas, values, strict=True) if value]
    assert 100 < len(written) < 1900
    for schema, value in written[:300]:
        assert list(strict_json(value)) == list(schema.by_name)
        avro = native.JsonToAvro(connect_value.layout_of(schema, True), b"")
        assert avro.write(value) == connect_value.writer_of(schema, "value", True)(lazily(schema, value).value)
        assert avro.write(value[: rng.randrange(len(value))]) is None
        avro.write(mutated(rng, value))


@pytest.mark.usefixtures("native")
def test_both_encoders_read_the_envelope_where_an_older_release_spells_a_double_otherwise():
    options = {"debezium": {"version": "3.6.1"}, "transforms": [{"type": "ExtractNewDocumentState"}]}
    events = [event("insert", fullDocument={"n": each, "at": {"$date": 5}}) for each in (1.0, 1e7)]
    made = encoded_by("native", options, events)
    assert made == encoded_by("python", options, events)
    assert [each.value for each in made["written"]] == [b'{"n":1.0,"at":{"$date":5}}', b'{"n":1.0E7,"at":5}']
