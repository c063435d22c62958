"""`format: debezium` against Debezium's own records, and on cases that they lack."""

import json
import re
from base64 import b64decode
from random import Random

import bson
import pytest
from bson import DatetimeMS, Decimal128, Int64, ObjectId, Timestamp

from mongezium.codec import rawbson
from mongezium.records import Binding, format_for
from mongezium.records.formats.debezium import format as debezium
from mongezium.registry import Mapping

from .values import random_value, strict_json, string

WALL = 1_700_000_000_123
TIMES = re.compile(r'"(ts_ms|ts_us|ts_ns)":\d+')


@pytest.fixture(autouse=True)
def _each_encoder(encoder, monkeypatch):
    monkeypatch.setattr(debezium, "extract", encoder.extract)


def made(topic="shop.db.orders", db="db", collection="orders", key="id", **options):
    settings = {"namespace": f"{db}.{collection}", "topic": topic, "format": "debezium", "key": key}
    return format_for(Binding(Mapping.model_validate(settings | {"debezium": options}), db, collection, topic))


def event(operation, key=None, **members):
    """A member given as bytes is a raw document, and None leaves one out."""
    members = {
        "_id": {"_data": "82AB"},
        "operationType": operation,
        "clusterTime": Timestamp(1_700_000_000, 7),
        "wallTime": DatetimeMS(WALL),
        "documentKey": key or {"_id": 1},
    } | members
    present = {name: value for name, value in members.items() if value is not None}
    return rawbson.document({k: b"\x03" + v if isinstance(v, bytes) else rawbson.raw(v) for k, v in present.items()})


def value_of(format_, *arguments, **members):
    return strict_json(format_.encode([event(*arguments, **members)]).values[0])


def key_of(format_, document_key):
    return format_.encode([event("delete", document_key)]).keys[0]


def golden_events(case):
    if case["case"] != "snapshot":
        return [b64decode(each) for each in case["change_events_bson_b64"]]
    documents = [b64decode(each["document_bson_b64"]) for each in case["operations"]]
    ids = [rawbson.document({"_id": rawbson.elements(each)["_id"]}) for each in documents]
    return [event("read", key, fullDocument=each) for key, each in zip(ids, documents, strict=True)]


def comparable(value):
    """Less the version, the worker's clock, and the two differences that docs/reference/formats/debezium.md lists."""
    value = re.sub(r'"version":"[^"]*"', "", value)
    value = re.sub(r'"ts_ms":\d+,"transaction"', "", value).replace("1.9999999999999998E+23", "2.0E+23")
    return TIMES.sub("", value).replace('"snapshot":"last"', '"snapshot":"true"') if '"op":"r"' in value else value


@pytest.mark.parametrize("name", ["update_full.schemaless", "pre_image.schemaless", "pre_image.schemas"])
def test_every_recorded_debezium_record_is_written_byte_for_byte(third_party, name):
    lines = third_party(f"debezium/{name}.jsonl").read_bytes().splitlines()
    schemas = name.endswith(".schemas")
    compared = 0
    for case in map(json.loads, lines):
        records = [record for record in case["records"] if record["value"] is not None]
        for change, record in zip(golden_events(case), records, strict=True):
            _, db, collection = record["topic"].split(".")
            options = {"keySchema": schemas, "valueSchema": schemas, "before": name.startswith("pre_image")}
            format_ = made(record["topic"], db, collection, **options)
            encoded = format_.encode([change])
            assert encoded.keys == [record["key"].encode()], case["case"]
            assert comparable(encoded.values[0].decode()) == comparable(record["value"]), case["case"]
            assert key_of(format_, format_.document_key(encoded.keys[0])) == encoded.keys[0]
            assert format_.read(record["value"].encode()).op == encoded.ops[0]
            compared += 1
    assert compared > len(lines)


def test_an_update_in_a_transaction_has_debeziums_envelope():
    update = event(
        "update",
        fullDocumentBeforeChange={"_id": 1, "n": 1},
        fullDocument={"_id": 1, "n": Int64(2)},
        updateDescription={
            "updatedFields": {"n": Int64(2), "m": 0.5},
            "removedFields": ["é😀\x1f\\u001f"],
            "truncatedArrays": [{"field": 'a,"newSize":', "newSize": 3}],
        },
        lsid={"id": b"\1"},
        txnNumber=Int64(4),
    )
    encoded = made().encode([update])
    assert (encoded.keys, encoded.tokens, encoded.ops) == ([b'{"id":"1"}'], [b'{"_data":"82AB"}'], ["u"])
    assert re.sub(r'\d+(?=,"transaction")', "NOW", encoded.values[0].decode()) == (
        r'{"before":"{\"_id\": 1,\"n\": 1}","after":"{\"_id\": 1,\"n\": {\"$numberLong\": \"2\"}}",'
        r'"updateDescription":{"removedFields":["é\uD83D\uDE00\u001F\\u001f"],'
        r'"updatedFields":"{\"n\": 2, \"m\": 0.5}","truncatedArrays":[{"field":"a,\"newSize\":","size":3}]},'
        r'"source":{"version":"3.6.3.Mongezium","connector":"mongodb","name":"shop","ts_ms":1700000000123,'
        r'"snapshot":"false","db":"db","sequence":null,"ts_us":1700000000123000,"ts_ns":1700000000123000000,'
        r'"collection":"orders","ord":7,"lsid":"{\"id\": {\"$binary\": \"AQ==\",\"$type\": \"00\"}}",'
        r'"txnNumber":4,"wallTime":1700000000123},"op":"u","ts_ms":NOW,"transaction":null}'
    )


def test_a_read_is_never_newer_than_the_changes_that_follow_it():
    read = value_of(made(), "read", fullDocument={"_id": 1}, wallTime=DatetimeMS(WALL + 60_000))["source"]
    assert (read["snapshot"], read["ord"], read["wallTime"]) == ("true", -1, None)
    assert read["ts_ms"] == 1_700_000_000_000 <= value_of(made(), "delete")["source"]["ts_ms"]


def test_a_missing_image_is_null_and_counted_only_if_it_was_wanted():
    events = [event("update", fullDocument={"_id": 1}), event("delete"), event("update")]
    encoded = made().encode(events)
    assert [made().read(value)[1:3] for value in encoded.values] == [(None, {"_id": 1}), (None, None), (None, None)]
    assert [made().read(value).incomplete for value in encoded.values] == [False, False, True]
    assert encoded.incomplete == 3
    assert made(before=False).encode(events).incomplete == 1
    assert made(before=False, after=False).encode(events).incomplete == 0


def test_without_images_only_inserts_and_replacements_carry_a_document():
    format_, images = made(before=False, after=False), {"fullDocument": {"a": 2}, "fullDocumentBeforeChange": {"a": 1}}
    values = [value_of(format_, operation, **images) for operation in ("insert", "replace", "update", "delete")]
    assert [value["after"] for value in values] == ['{"a": 2}', '{"a": 2}', None, None]
    assert {value["before"] for value in values} == {None}
    assert format_.blind_spot
    assert not made(before=False).blind_spot


@pytest.mark.parametrize(
    ("topic", "options", "name"),
    [("a.b.db.orders", {}, "a.b"), ("orders", {}, "db.orders"), ("a.db.orders", {"serverName": '5%d"'}, '5%d"')],
)
def test_the_server_name_is_given_or_taken_from_the_topic(topic, options, name):
    format_ = made(topic, keySchema=True, valueSchema=True, **options)
    value = value_of(format_, "delete")
    assert value["payload"]["source"]["name"] == name
    assert value["schema"] == format_.value_schema()
    assert value["schema"]["name"] == f"{name}.db.orders.Envelope"
    assert [field["field"] for field in value["schema"]["fields"]] == list(value["payload"])
    assert json.loads(key_of(format_, {"_id": 1})) == {"schema": format_.key_schema(), "payload": {"id": "1"}}


@pytest.mark.parametrize("options", [{}, {"keySchema": True}, {"key": "documentKey"}])
def test_every_key_leads_back_to_a_document_key_that_gives_it_again(options, seed=1):
    rng, format_ = Random(seed), made(**options)
    ids = [random_value(rng, depth=3) for _ in range(400)]
    # MongoDB allows no such names in an id.
    for identifier in (each for each in ids if b"$" not in each and not format_.encode([keyed(each)]).damaged):
        [key] = format_.encode([keyed(identifier)]).keys
        if b"$ref" not in key:
            assert key_of(format_, format_.document_key(key)) == key


def keyed(identifier):
    return event("delete", rawbson.document({"_id": identifier}))


@pytest.mark.parametrize(
    "identifier", [3, 3.0, -0.0, 1e7, 2**40, Decimal128("3.00"), None, "3", {"a": 3.0}, ObjectId()]
)
def test_an_id_comes_back_in_its_own_type_so_that_a_sweep_deletes_the_same_key(identifier):
    assert made().document_key(key_of(made(), {"_id": identifier})) == bson.encode({"_id": identifier})


@pytest.mark.parametrize("whole", [{"region": "é😀", "_id": 3.0}, {"_id": 3.0, "region": 1}])
def test_a_document_key_adds_a_member_and_leaves_id_as_debezium_has_it(whole):
    format_ = made(key="documentKey")
    key = key_of(format_, whole)
    assert list(json.loads(key)) == [field["field"] for field in format_.key_schema()["fields"]]
    assert json.loads(key)["id"] == "3.0"
    assert format_.document_key(key) == rawbson.raw(whole)[1:]
    assert key_of(made(), whole) == key_of(format_, {"_id": 3.0}) == b'{"id":"3.0"}'


@pytest.mark.parametrize(
    "key",
    [
        *(b"", b"\xff", b"[]", b"[" * 5000, b'{"_id":1}', b'{"id":1}', b'{"id": "1"}', b'{"id":"1e0"}', b'{"id":"{"}'),
        *(b'{"id":"{\\"$oid\\": 1}"}', b'{"schema":{},"payload":{"id":"1"}}', b'{"id":"1","documentKey":"2"}'),
    ],
    ids=lambda key: repr(key[:30]),
)
def test_a_key_that_would_not_be_written_again_is_refused(key):
    with pytest.raises(ValueError, match="not a record key"):
        made().document_key(key)


@pytest.mark.parametrize("schema", [False, True])
def test_a_deletion_is_known_whatever_its_documents_say(schema):
    format_, decoy = made(valueSchema=schema), {"x": ',"op":"d","ts_ms":1,"transaction":null}'}
    values = format_.encode([event("insert", fullDocument=decoy), event("delete")]).values
    assert [format_.is_deletion(value) for value in values] == [False, True]
    assert format_.is_deletion(json.dumps(json.loads(values[1]), sort_keys=True).encode())


@pytest.mark.parametrize("value", [b"1", b"{", b'{"op":"c","after":{},"source":{"db":"a","collection":"b"}}'])
def test_another_formats_value_is_refused(value):
    with pytest.raises(ValueError, match=r"not a Debezium envelope|Expecting"):
        made().read(value)


def test_invalid_text_is_replaced_and_its_key_reported():
    encoded = made().encode([event("insert", fullDocument=rawbson.document({"a": string(b"\xff")}))])
    assert made().read(encoded.values[0]).after == {"a": "\ufffd"}
    assert encoded.damaged == encoded.keys


def test_an_event_that_is_no_change_is_refused_by_name():
    with pytest.raises(ValueError, match=r"db\.orders: an event of type 'drop'"):
        made().encode([event("drop")])


@pytest.mark.parametrize("unwrap", [{}, {"unwrap": {}}])
def test_the_topic_delimiter_is_part_of_the_schemas_names(unwrap):
    format_ = made("shop_db_orders", topicDelimiter="_", keySchema=True, valueSchema=True, **unwrap)
    encoded = format_.encode([event("insert", fullDocument={"_id": 1})])
    assert b'"name":"shop_db_orders' in encoded.values[0]
    assert unwrap or b'"name":"shop_db_orders.Key"' in encoded.keys[0]


@pytest.mark.parametrize(
    ("document_key", "text"),
    [
        ({"_id": 42}, "42"),
        ({"_id": None}, "null"),
        ({"_id": "é%},documentKey="}, '"é%},documentKey="'),
        ({"_id": ObjectId("a" * 24)}, '{"$oid": "' + "a" * 24 + '"}'),
        ({"region": "eu", "_id": 42}, '42,documentKey={"region":"eu","_id":42}'),
    ],
)
def test_a_string_key_is_a_printed_struct_that_names_its_document(document_key, text):
    format_ = made(key="documentKey" if len(document_key) > 1 else "id", keyString=True)
    key = key_of(format_, document_key)
    assert key.decode() == f"Struct{{id={text}}}"
    assert bson.decode(format_.document_key(key)) == document_key


def test_an_unwrapped_string_key_has_the_bare_id():
    format_ = made(keyString=True, unwrap={})
    for id_, text in ((42, "42"), ("a b", "a b"), (1.5, "1.5"), (True, "true"), (ObjectId("a" * 24), "a" * 24)):
        assert (key := key_of(format_, {"_id": id_})).decode() == f"Struct{{id={text}}}"
        assert {"_id": id_} in map(bson.decode, format_.document_keys(key))
    assert key_of(format_, {"_id": {"a": 1, "b": "x"}}) == b"Struct{id=Struct{a=1,b=x}}"
    assert format_.encode([event("delete", {"_id": b"binary"})]).refused
