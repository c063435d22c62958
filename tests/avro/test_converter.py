"""AvroConverter, which writes whatever has passed through Kafka Connect's data model."""

import json
from decimal import Decimal

import pytest

from mongezium.errors import Fault
from mongezium.records import Binding
from mongezium.records.data import DECIMAL, NULL, OPTIONAL_STRING, STRING, TIMESTAMP, DataError, Datum, Schema
from mongezium.records.serialisers import converter_for
from mongezium.registry.formats.converters import ConverterSettings
from tests.avro.support import deserialized, event, made, mapping, store
from tests.records.mongo_kafka import Store, sent

PRICE = Schema("bytes", name=DECIMAL, version=1, parameters=(("scale", "2"),))
POINT = Schema("struct", name="geo.Point", fields=(("x", Schema("float32")),))
FIELDS = {
    "small": (Schema("int8"), -3),
    "price": (PRICE, Decimal("-1.28")),
    "at": (Schema("int64", True, TIMESTAMP, 1), 5),
    "here": (POINT, {"x": 0.5}),
    "there": (Schema("array", items=POINT), [{"x": 1.0}]),
    "tags": (Schema("map", keys=STRING, items=OPTIONAL_STRING), {"a": None, "b": "é"}),
    "byNumber": (Schema("map", keys=Schema("int32"), items=Schema("boolean")), {1: True}),
    "unnamed": (Schema("struct", True, fields=(("a", Schema("bytes")),)), {"a": b"\0"}),
    "state": (Schema("string", True, default="new"), "paid"),
}
ORDER = Datum(
    Schema("struct", name="shop.Order", fields=tuple((name, each[0]) for name, each in FIELDS.items())),
    {name: each[1] for name, each in FIELDS.items()},
)


def converter(schemas, **options):
    binding = Binding(mapping(encoding="avro", avro=options), "shop", "orders", "t", schemas=schemas)
    return converter_for(ConverterSettings(type="avro"), "value", binding)


def struct(value, **fields):
    return Datum(Schema("struct", fields=tuple(fields.items())), value)


@pytest.mark.parametrize(
    "datum",
    [ORDER, Datum(OPTIONAL_STRING, "a"), Datum(Schema("bytes"), b"x" * 200), Datum(None, {"a": [1, 1.5, None, "b"]})],
)
def test_what_is_written_is_read_back_with_its_schema(datum):
    schemas = Store()
    read = converter(schemas).read(converter(schemas).write("t", datum))
    assert (read.schema, read.value) == (datum.schema, datum.value)


def test_confluents_deserialiser_reads_it(registry):
    writer = converter(store(registry.url))
    order, raw = deserialized(registry.url, [writer.write("t", each) for each in (ORDER, Datum(Schema("bytes"), b"x"))])
    assert (order["price"], order["at"].microsecond, order["there"], raw) == (Decimal("-1.28"), 5000, [{"x": 1}], b"x")


def test_the_registry_is_asked_once_for_each_topic_and_schema_and_never_for_a_null():
    schemas = Store()
    writer = converter(schemas)
    assert writer.write("none", NULL) is writer.write("none", Datum(OPTIONAL_STRING, None)) is None
    for topic in "abab":
        for datum in (ORDER, struct({"a": "x"}, a=STRING)):
            writer.write(topic, datum)
    assert (schemas.calls, {subject for subject, _ in schemas.subjects}) == (4, {"a-value", "b-value"})


def test_comparing_registers_nothing_and_uses_the_ids_that_exist():
    schemas, other = Store(), struct({"a": "x"}, a=STRING)
    sent_before, writer = converter(schemas).write("t", ORDER), converter(schemas)
    writer.comparing = True
    assert writer.write("t", ORDER) == sent_before
    assert (writer.read(writer.write("t", other)).value, len(schemas.schemas)) == ({"a": "x"}, 1)


def test_without_registration_a_missing_schema_is_a_fault():
    with pytest.raises(Fault, match="Subject t-value lacks"):
        converter(Store(), autoRegister=False).write("t", ORDER)


@pytest.mark.parametrize(
    ("datum", "message"),
    [
        (struct({}, a=STRING), 'field "a" is null'),
        (struct({"a": 1}, a=STRING), 'field "a" is not of'),
        (Datum(PRICE, Decimal("0.001")), "more places"),
        (struct({}, **{"a b": OPTIONAL_STRING, "a_b": OPTIONAL_STRING}), "the same name"),
    ],
)
def test_a_value_that_avro_cannot_hold_is_refused(datum, message):
    with pytest.raises(DataError, match=message):
        converter(Store()).write("t", datum)


def test_illegal_and_repeated_names_are_made_legal_and_lose_no_field():
    first, second = (Schema("struct", name="same", fields=((name, STRING),)) for name in ("1st name", "b"))
    writer = converter(Store())
    written = writer.write("t", struct({"x": {"1st name": "a"}, "y": {"b": "c"}}, x=first, y=second))
    assert writer.read(written).value == {"x": {"x1st_name": "a"}, "y": {"b": "c"}}


@pytest.mark.parametrize("damage", [lambda it: b"", lambda it: it[:-1], lambda it: it + b"\0", lambda it: b"{" + it])
def test_damaged_bytes_are_not_read(damage):
    writer = converter(Store())
    with pytest.raises(ValueError, match="the record"):
        writer.read(damage(writer.write("t", ORDER)))


def test_a_transform_does_not_change_debeziums_avro_keys_or_schemas(registry):
    options, events = {"format": "debezium", "avro": {"key": True}}, [event("insert", after={"_id": 1})]
    [(_, key, value)] = sent(made(registry.url, **options).encode(events))
    header = {"type": "InsertHeader", "header": "a", "valueLiteral": "b"}
    [(_, later_key, later_value)] = sent(made(registry.url, transforms=[header], **options).encode(events))
    assert (later_key, later_value[:5]) == (key, value[:5])


def test_unwrapped_documents_and_change_events_have_avro_forms(registry):
    events = [event("insert", after={"_id": 1, "n": "a"}, ns={"db": "shop", "coll": "orders"})]
    forms = [{"format": "debezium", "debezium": {"unwrap": {}}}, {"format": "change_stream"}]
    values = [sent(made(registry.url, **each).encode(events))[0][2] for each in forms]
    document, change = deserialized(registry.url, values)
    assert document == json.loads(change["fullDocument"]) == {"_id": 1, "n": "a"}
