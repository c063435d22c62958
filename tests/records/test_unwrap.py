"""`debezium.unwrap`, without servers. `tests/peers` holds it against the real transform."""

import json

import bson
import pytest
from bson import Binary, Code, DatetimeMS, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.raw_bson import RawBSONDocument

from mongezium.codec import rawbson
from mongezium.records import Binding, format_for
from mongezium.registry import Mapping

OID = ObjectId("65f1" * 6)
TYPES = {
    "int": (1, "1"),
    "long": (Int64(2**53 + 1), "9007199254740993"),
    "double": (2.0, "2.0"),
    "large": (1e7, "1.0E7"),
    "small": (5e-324, "4.9E-324"),
    "nan": (float("nan"), '"NaN"'),
    "infinite": (float("-inf"), '"-Infinity"'),
    "decimal": (Decimal128("1.50"), '"1.50"'),
    "text": ('é😀\x1f\n"\\u001f', r'"é\uD83D\uDE00\u001F\n\"\\u001f"'),
    "bool": (True, "true"),
    "null": (None, "null"),
    "oid": (OID, f'"{OID}"'),
    "date": (DatetimeMS(-5), "-5"),
    "timestamp": (Timestamp(5, 1), "5000"),
    "binary": (b"ab", '"YWI="'),
    "old_binary": (Binary(b"ab", 2), '"YWI="'),
    "regex": (Regex("a.b", "mi"), '{"regex":"a.b","options":"im"}'),
    "code": (Code("f()"), '"f()"'),
}
SHAPES = [
    ({}, "{}"),
    ([], "[]"),
    (["a", None, OID], f'["a",null,"{OID}"]'),
    ([{"a": 1}, {"b": {"c": 2}}], '[{"a":1,"b":null},{"a":null,"b":{"c":2}}]'),
    ([{"a": {"y": 1}}, {"a": {"x": 2, "y": 3}}], '[{"a":{"x":null,"y":1}},{"a":{"x":2,"y":3}}]'),
    ({"sub": [{"a": [1]}]}, '{"sub":[{"a":[1]}]}'),
    ([[1, 2], [3]], "[[1,2],[3]]"),
]


def unwrapped(debezium=None, tombstone=True, key="id", **unwrap):
    options = {"format": "debezium", "tombstone": tombstone, "debezium": {**(debezium or {}), "unwrap": unwrap}}
    mapping = Mapping.model_validate({"namespace": "shop.orders", "topic": "p.shop.orders", "key": key, **options})
    return format_for(Binding(mapping, "shop", "orders", mapping.topic))


def event(operation, identifier=1, **fields):
    head = {"_id": {"_data": "82"}, "clusterTime": Timestamp(100, 7), "wallTime": DatetimeMS(100_250)}
    return bson.encode({**head, "operationType": operation, "documentKey": {"_id": identifier}, **fields})


def insert(identifier=1, **fields):
    return event("insert", identifier, fullDocument={"_id": identifier, **fields})


def value_of(codec, change):
    encoded = codec.encode([change])
    assert not encoded.refused
    return encoded.values[0] and encoded.values[0].decode()


@pytest.mark.parametrize(("value", "text"), [*TYPES.values(), *SHAPES, ([[1], []], "[[1]]"), ([[]], "[[]]")])
def test_a_value_is_spelled_as_json_converter_spells_it(value, text):
    assert value_of(unwrapped(), insert(x=value)) == f'{{"_id":1,"x":{text}}}'


def test_an_undefined_field_is_left_out_and_invalid_text_is_reported():
    document = rawbson.document({"gone": b"\x06", "text": b"\x02\x02\0\0\0\xff\0"})
    encoded = unwrapped().encode([event("insert", fullDocument=RawBSONDocument(document))])
    assert (encoded.values, encoded.damaged) == (['{"text":"\ufffd"}'.encode()], [b'{"id":1}'])


def test_the_document_encoding_takes_any_mixture():
    text = value_of(unwrapped(arrayEncoding="document"), insert(x=[1, {"a": []}, None]))
    assert text == '{"_id":1,"x":{"_0":1,"_1":{"a":{}},"_2":null}}'


def test_flattening_stops_at_arrays_and_keeps_their_schema_names():
    codec = unwrapped({"valueSchema": True}, flatten=True, delimiter="-")
    record = json.loads(value_of(codec, insert(a={"b": {"c": 1}, "empty": {}, "list": [{"d": {"e": 2}}]})))
    assert record["payload"] == {"_id": 1, "a-b-c": 1, "a-list": [{"d": {"e": 2}}]}
    assert record["schema"]["fields"][2]["items"]["name"] == "p.shop.orders.a.list"


def test_schemas_describe_each_record():
    encoded = unwrapped({"keySchema": True, "valueSchema": True}).encode([insert(Int64(1), at=DatetimeMS(5))])
    assert encoded.keys == [
        b'{"schema":{"type":"struct","fields":[{"type":"int32","optional":true,"field":"id"}],"optional":false},'
        b'"payload":{"id":1}}'
    ]
    assert encoded.values == [
        b'{"schema":{"type":"struct","fields":[{"type":"int64","optional":true,"field":"_id"},{"type":"int64",'
        b'"optional":true,"name":"org.apache.kafka.connect.data.Timestamp","version":1,"field":"at"}],'
        b'"optional":false,"name":"p.shop.orders"},"payload":{"_id":1,"at":5}}'
    ]


@pytest.mark.parametrize(
    ("options", "fields", "named"),
    [
        ({}, {"a": {"b": [1, "secret"]}}, "a.b"),
        ({}, {"a": [1, None]}, "a"),
        ({}, {"a": [1, Int64(2)]}, "a"),
        ({}, {"a": [{"b": 1}, {"b": "secret"}]}, "a.b"),
        ({}, {"a": [{"b": {"c": "secret"}}, {"b": {"d": 1}}]}, "a.b.c"),
        ({}, {"a": [{"b": MaxKey()}]}, "a.0.b"),
        ({}, {"a": Code("secret", {"b": 1})}, "a"),
        ({"flatten": True}, {"a_b": 1, "a": {"b": "secret"}}, "a.b"),
        ({"addFields": ["op"]}, {"__op": "secret"}, "__op"),
    ],
)
def test_a_document_that_does_not_fit_is_refused_by_its_field_and_alone(options, fields, named):
    encoded = unwrapped(**options).encode([insert(0), insert(1, **fields), insert(2)])
    assert [value is None for value in encoded.values] == [False, True, False]
    [(index, fault)] = encoded.refused.items()
    assert index == 1
    assert f'field "{named}"' in fault.cause
    assert '{"id":1}' in fault.cause
    assert "secret" not in str(fault)


@pytest.mark.parametrize("identifier", [MinKey(), Code("f"), {"a": [1, "b"]}])
def test_an_id_that_gives_no_key_is_refused_even_in_a_delete(identifier):
    encoded = unwrapped().encode([event("delete", identifier)])
    assert 'field "_id' in encoded.refused[0].cause
    assert encoded.keys[0].startswith(b'{"_id":')


def test_an_update_without_its_document_holds_the_changed_fields():
    described = {"updateDescription": {"updatedFields": {"a.b": 2}, "removedFields": ["c"]}}
    whole = event("update", fullDocument={"_id": 1, "a": {"b": 2}}, **described)
    assert value_of(unwrapped(), whole) == '{"_id":1,"a":{"b":2}}'
    assert value_of(unwrapped({"after": False}), whole) == '{"a.b":2,"_id":1}'
    assert value_of(unwrapped({"after": False}, flatten=True), whole) == '{"a_b":2,"_id":1}'
    gone = unwrapped().encode([event("update", fullDocument=None, **described)])
    assert (gone.values, gone.incomplete) == ([b'{"a.b":2,"_id":1}'], 1)


def test_a_delete_has_a_record_only_if_it_is_rewritten():
    delete = event("delete", fullDocumentBeforeChange={"_id": 1, "n": 2})
    assert value_of(unwrapped(), delete) is None
    assert value_of(unwrapped(rewriteDeletes=True), delete) == '{"_id":1,"n":2,"__deleted":true}'
    assert value_of(unwrapped(rewriteDeletes=True), insert()) == '{"_id":1,"__deleted":false}'
    assert value_of(unwrapped({"before": False}, rewriteDeletes=True), delete) == '{"__deleted":true}'
    with_id = unwrapped({"before": False}, rewriteDeletes=True, rewriteWithId=True)
    assert value_of(with_id, delete) == '{"__deleted":true,"_id":1}'


@pytest.mark.parametrize("schema", [False, True])
def test_added_fields_follow_the_document_and_are_no_part_of_it_when_read(schema):
    added = ["op", "name", "source.ts_ms", "collection:from", "lsid"]
    codec = unwrapped({"valueSchema": schema}, rewriteDeletes=True, addFields=added)
    created, deleted = codec.encode([insert(n=2), event("delete")]).values
    tail = b'"__deleted":false,"__op":"c","__name":"p","__source_ts_ms":100250,"__from":"orders","__lsid":null}'
    assert b'{"_id":1,"n":2,' + tail in created
    assert codec.read(created)[:3] == ("c", None, {"_id": 1, "n": 2})
    assert (codec.is_deletion(created), codec.is_deletion(deleted), codec.is_deletion(b"[]")) == (False, True, False)


@pytest.mark.parametrize(
    ("identifier", "schema"), [("sku-1", False), (1.5, False), (None, False), ({"a": "b-c", "d": 5}, True), (5, True)]
)
def test_a_key_that_only_one_id_gives_leads_back_to_it(identifier, schema):
    codec = unwrapped({"keySchema": schema})
    [key] = codec.encode([insert(identifier)]).keys
    assert bson.decode(codec.document_key(key)) == {"_id": identifier}


@pytest.mark.parametrize(
    "twins",
    [(OID, str(OID)), (5, DatetimeMS(5)), (Decimal128("1.5"), "1.5"), (b"ab", "YWI="), ({"a": OID}, {"a": str(OID)})],
)
def test_a_key_that_two_ids_give_is_never_guessed(twins):
    codec = unwrapped()
    [key] = set(codec.encode([insert(each) for each in twins]).keys)
    with pytest.raises(ValueError, match="exactly one"):
        codec.document_key(key)
    options = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_MS)
    likely = [bson.decode(each, options)["_id"] for each in codec.document_keys(key)]
    assert all(each in likely for each in twins)


@pytest.mark.parametrize("key", [b"", b"[]", b'{"_id":"a-b"}', b'{"id": "a-b"}', b'{"id":[1]}', b'{"id":"\\ud800"}'])
def test_a_foreign_key_leads_nowhere(key):
    with pytest.raises(ValueError, match="exactly one"):
        unwrapped().document_key(key)


def test_a_topic_that_cannot_be_replayed_says_why():
    assert unwrapped().blind_spot is unwrapped(tombstone=False, rewriteDeletes=True).blind_spot is None
    assert "deletes" in unwrapped(tombstone=False).blind_spot
    assert "updates" in unwrapped({"after": False}).blind_spot


def test_a_whole_document_key_is_refused():
    with pytest.raises(ValueError, match="holds only the `_id`"):
        unwrapped(key="documentKey")


def test_an_event_that_is_no_change_is_malformed():
    with pytest.raises(ValueError, match="'drop'"):
        unwrapped().encode([event("drop")])


def test_the_worker_sends_tombstones_for_deletes_and_stubs_for_misfits(rig):
    topic, stubs = rig.topic("orders"), rig.topic("stubs")
    orders = rig.db.create_collection("orders")
    options = {"format": "debezium", "debezium": {"unwrap": {}}, "tombstone": True, "onError": "dead_letter"}
    rig.registry([{"namespace": orders.full_name, "topic": topic, "deadLetterTopic": stubs, **options}])
    orders.insert_one({"_id": 1})
    rig.start()
    rig.wait_records(topic, 1)
    orders.insert_one({"_id": 2, "mixed": [1, "a"]})
    orders.delete_one({"_id": 1})
    records = [(each.key, each.value) for each in rig.wait_records(topic, 2)]
    assert records == [({"id": 1}, {"_id": 1}), ({"id": 1}, None)]
    assert 'field "mixed"' in rig.wait_records(stubs, 1)[0].value["reason"]
