import json
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import bson
import pytest
from bson import Binary, DatetimeMS, Decimal128, Int64, ObjectId, Regex
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mongezium.codec import rawbson
from mongezium.records import Binding, format_for
from mongezium.records.serialisers.avro.proposal import propose

from .support import deserialized, event, made, mapping, record

OLD, NEW = {"_id": 1, "n": "old"}, {"_id": 1, "n": 'né"w😀'}
ORDER = record(_id="long", n="string")
UPDATE = {"updatedFields": {"n": "x"}, "removedFields": ["a"], "truncatedArrays": [{"field": "b", "newSize": 2}]}
LIFE = [
    event("read", after=OLD),
    event("insert", after=OLD, lsid={"id": 5}, txnNumber=Int64(3), documentKey={"region": "é😀", "_id": 1}),
    event("update", OLD, NEW, updateDescription=UPDATE),
    event("update", after=NEW, incomplete=True, updateDescription=UPDATE | {"removedFields": []}),
    event("replace", OLD, wallTime=None),
    event("delete", NEW),
    event("delete"),
]


def as_json(**options):
    return format_for(Binding(mapping(**options), "shop", "orders", "t"))


def test_the_fixed_envelope_says_what_the_json_one_says(registry):
    encoded, expected = made(registry.url).encode(LIFE), as_json().encode(LIFE)
    for found, value in zip(deserialized(registry.url, encoded.values), expected.values, strict=True):
        for holder in (found, found["source"]):
            for name in holder.keys() & {"before", "after", "updateDescription", "lsid"}:
                holder[name] = holder[name] and json.loads(holder[name])
        wanted = {"updateDescription": None} | json.loads(value) | {"ts_ms": found["ts_ms"]}
        wanted["source"] = {"lsid": None, "txnNumber": None, "incomplete": False} | wanted["source"]
        assert found == wanted
    encoded.values = expected.values
    assert encoded == expected


@pytest.mark.parametrize(
    "options",
    [
        *({}, {"before": False}, {"after": False}, {"keySchema": True}),
        *({"version": each} for each in ("1.9", "2.1", "2.5", "2.6.0", "2.7")),
    ],
)
def test_debezium_in_avro_says_what_debezium_in_json_says(registry, options):
    options = {"format": "debezium", "debezium": options}
    encoded, expected = made(registry.url, **options).encode(LIFE), as_json(**options).encode(LIFE)
    for found, value in zip(deserialized(registry.url, encoded.values), expected.values, strict=True):
        assert json.dumps(found) == json.dumps(json.loads(value) | {"ts_ms": found["ts_ms"]})
    encoded.values = expected.values
    assert encoded == expected


def test_debezium_s_schema_keeps_connect_s_names_and_defaults(registry):
    schemas = made(registry.url, format="debezium", debezium={"serverName": "1-x"}, avro={"key": True}).subjects()
    assert schemas["t-key"] == record("Key", id="string") | {
        "namespace": "_1_x.shop.orders",
        "connect.name": "_1_x.shop.orders.Key",
    }
    before, _, _, source, *_ = schemas["t-value"]["fields"]
    document = {"type": "string", "connect.version": 1, "connect.name": "io.debezium.data.Json"}
    assert before == {"name": "before", "type": ["null", document], "default": None}
    snapshot = source["type"]["fields"][4]
    assert snapshot["default"] == snapshot["type"][0]["connect.default"] == "false"
    assert snapshot["type"][1] == "null"


@pytest.mark.parametrize("key", ["id", "documentKey"])
@pytest.mark.parametrize(
    ("format_", "avro"), [("mongezium", {}), ("debezium", {}), ("full_document", {"schema": ORDER})]
)
def test_a_reader_understands_keys_and_values_and_registers_nothing(registry, format_, avro, key):
    options = {"format": format_, "avro": avro | {"key": True}, "key": key}
    writer = made(registry.url, **options)
    registry.requests.clear()
    encoded = writer.encode(LIFE)
    assert registry.requests == []

    reader, plain = made(registry.url, prepared=False, **options), as_json(format=format_, key=key)
    with pytest.raises(RuntimeError, match="no ids"):
        reader.encode(LIFE)
    reader.prepare_to_compare()
    expected, again = plain.encode(LIFE), reader.encode(LIFE)
    assert again.keys == encoded.keys
    assert list(map(reader.document_key, encoded.keys)) == list(map(plain.document_key, expected.keys))
    assert list(map(reader.is_deletion, encoded.values)) == list(map(plain.is_deletion, expected.values))
    for values in (encoded.values, again.values):
        assert [reader.read(each).after for each in values] == [plain.read(each).after for each in expected.values]
    assert not [path for path in registry.requests if "versions" in path]
    assert all(each["id"] for each in deserialized(registry.url, encoded.keys, "key"))


def test_other_bytes_are_not_taken_for_a_record(registry):
    format_ = made(registry.url)
    [value] = format_.encode(LIFE[:1]).values
    [foreign] = made(registry.url, format="debezium").encode(LIFE[:1]).values
    for other in (b"", b'{"op":"d"}', value[:-3], value + b"x", b"\0\0\0\0\1" + value[5:], foreign):
        with pytest.raises(ValueError, match="record"):
            format_.read(other)
        assert not format_.is_deletion(other)


def test_a_record_from_before_a_field_was_added_still_equals_its_document(registry):
    [older] = made(registry.url, avro={"schema": ORDER}).encode(LIFE[:1]).values
    [untyped] = made(registry.url).encode(LIFE[:1]).values
    wider = ORDER | {"fields": [*ORDER["fields"], {"name": "size", "type": "int", "default": 4}]}
    reader = made(registry.url, prepared=False, avro={"schema": wider})
    reader.prepare_to_compare()
    assert reader.read(older).after == reader.read(reader.encode(LIFE[:1]).values[0]).after == OLD | {"size": 4}
    assert reader.read(untyped).after == OLD


MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
WHEN = datetime(2026, 1, 2, 3, 4, 5, 6000, UTC)
TREE = record("Tree", children={"type": "array", "items": "Tree"})


def typed(registry, type_, value):
    schema = record(_id="long", f=type_)
    return made(registry.url, avro={"schema": schema}).encode([event("insert", after={"_id": 1, "f": value})])


@pytest.mark.parametrize(
    ("type_", "value", "expected"),
    [
        ("long", Int64(-(2**63)), -(2**63)),
        ("int", 3.0, 3),
        ("double", 3, 3.0),
        ("float", 0.5, 0.5),
        (["null", "long", "double"], 1.5, 1.5),
        ("boolean", True, True),
        ("string", ObjectId("65a1b2c3d4e5f60718293a4b"), "65a1b2c3d4e5f60718293a4b"),
        ("string", Decimal128("1.50"), "1.50"),
        ({"type": "string", "logicalType": "uuid"}, Binary.from_uuid(UUID(int=7)), UUID(int=7)),
        ({"type": "string", "mongezium.json": True}, [1, {"a": 2}], '[1,{"a":2}]'),
        ("bytes", Binary(b"ab", 2), b"ab"),
        ({"type": "fixed", "name": "Two", "size": 2}, b"ab", b"ab"),
        (MONEY, Decimal128("-1.28"), Decimal("-1.28")),
        (MONEY, 128, Decimal(128)),
        ({"type": "long", "logicalType": "timestamp-micros"}, WHEN, WHEN),
        ({"type": "enum", "name": "State", "symbols": ["new", "paid"]}, "paid", "paid"),
        ({"type": "map", "values": ["null", "int"]}, {"a b": 1, "c": None}, {"a b": 1, "c": None}),
        (TREE, {"children": [{"children": []}]}, {"children": [{"children": []}]}),
    ],
)
def test_a_value_that_fits_arrives_unchanged(registry, type_, value, expected):
    [found] = deserialized(registry.url, typed(registry, type_, value).values)
    assert found["after"] == {"_id": 1, "f": expected}


@pytest.mark.parametrize(
    ("type_", "value", "named"),
    [
        ("long", "777", "'f' is of BSON type string"),
        ("string", None, "'f' is of BSON type null"),
        ("int", 7777777777, "'f' needs more than"),
        ("long", 777.5, "'f' is not a whole number"),
        ("double", 7777777777777777777, "'f' would be rounded"),
        ("float", 777.1, "'f' would be rounded"),
        (MONEY, Decimal128("0.777"), "'f' has more digits"),
        (MONEY, 7777, "'f' has more digits"),
        (MONEY, Decimal128("NaN"), "'f' is not a finite"),
        ({"type": "enum", "name": "State", "symbols": ["new"]}, "777", "'f' is none of"),
        (["null", TREE], {"children": [{"children": [], "extra": 777}]}, "'f.children.0.extra' is not in the schema"),
        (TREE, {}, "'f.children' is missing"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name_and_never_shown(registry, type_, value, named):
    encoded = typed(registry, type_, value)
    assert encoded.values == [None]
    assert encoded.refused[0].code == "schema_mismatch"
    assert named in encoded.refused[0].cause
    assert "777" not in str(encoded.refused[0])


@pytest.mark.parametrize(("value", "why"), [(rawbson.raw("a"), "occurs twice"), (b"\2\2\0\0\0\xff\0", "not UTF-8")])
def test_repeated_names_and_broken_text_are_refused(registry, value, why):
    pairs = [(b"_id", rawbson.raw(1)), (b"n", value), (b"n", value)]
    raw = rawbson.document(rawbson.elements(event("insert")) | {"fullDocument": b"\3" + rawbson.join(pairs)})
    assert why in made(registry.url, avro={"schema": ORDER}).encode([raw]).refused[0].cause


def test_mending_or_deleting_a_misfit_is_never_refused(registry):
    bad = {"_id": 1, "n": 5}
    events = [event("update", bad, NEW), event("delete", bad), event("delete"), event("update", OLD, bad)]
    encoded = made(registry.url, avro={"schema": ORDER}).encode(events)
    assert list(encoded.refused) == [3]
    found = [(each["before"], each["beforeJson"]) for each in deserialized(registry.url, encoded.values[:3])]
    assert found == [(None, '{"_id":1,"n":5}')] * 2 + [(None, '{"_id":1}')]

    encoded = made(registry.url, format="full_document", avro={"schema": ORDER}).encode(events)
    assert list(encoded.refused) == [3]
    assert [each["n"] for each in deserialized(registry.url, encoded.values[:3])] == [NEW["n"], None, None]


def test_a_flat_record_has_the_json_one_s_fields_and_still_demands_its_own(registry):
    format_ = made(registry.url, format="full_document", avro={"schema": ORDER})
    expected = [{"n": None} | json.loads(each) for each in as_json(format="full_document").encode(LIFE).values]
    assert deserialized(registry.url, format_.encode(LIFE).values) == expected
    assert "'n' is missing" in format_.encode([event("insert", after={"_id": 1})]).refused[0].cause


NAMES = st.sampled_from(["a", "a b", "a_b", "a.b", "2x", "", "é", "long"])
SCALARS = st.one_of(
    st.sampled_from([None, True, ObjectId("0" * 24), Decimal128("1E+30"), DatetimeMS(2**62), Regex("a"), b"a"]),
    st.sampled_from([Binary(b"a", 4), Binary(b"a" * 16, 4)]),
    *(st.integers(-(2**63), 2**63 - 1), st.floats(), st.text(max_size=3)),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=8)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.dictionaries(NAMES, VALUES), min_size=1, max_size=4))
def test_every_document_of_a_sample_fits_the_schema_proposed_for_it(registry, documents):
    documents = [{"_id": 1} | each for each in documents]
    schema = propose("my-app", "2024 x", map(bson.encode, documents))
    format_ = made(registry.url, avro={"schema": schema})
    encoded = format_.encode([event("insert", after=each) for each in documents])
    assert encoded.refused == {}
    assert all(format_.read(each).after["_id"] == 1 for each in encoded.values)
