"""Native plans against the Python that they stand in for, on seeded random schemas and documents."""

import json
import struct
from collections import Counter
from itertools import count, product
from random import Random
from uuid import UUID

import pytest
from bson import Binary, Int64

from benchmarks.workloads import order
from mongezium.codec import rawbson, typed
from mongezium.codec.rawbson import array, document, join, raw
from mongezium.errors import Fault
from mongezium.records import Binding, format_for
from mongezium.records.data import Datum
from mongezium.records.formats.change_stream.inference import Inference
from mongezium.records.formats.change_stream.output import Output
from mongezium.records.serialisers import converter_for
from mongezium.records.serialisers.avro.proposal import propose
from mongezium.records.serialisers.avro.scalars import Misfit
from mongezium.records.serialisers.avro.typed import DocumentWriter
from mongezium.registry import Mapping
from mongezium.registry.formats.converters import ConverterSettings
from tests.avro.support import mapping, record

from .changes import event
from .mongo_kafka import INFERRED, ONLY, STRUCTS, Store, format_of, sent
from .test_parity import mutated
from .values import (
    MODES,
    date,
    decimal,
    random_decimal,
    random_double,
    random_integer,
    random_text,
    random_value,
    string,
    subdocument,
)


@pytest.fixture(autouse=True)
def plans_are_native(native, monkeypatch):
    monkeypatch.setattr(typed, "ENCODER", "native")
    monkeypatch.setattr(typed, "_native", native, raising=False)


def number(rng):
    narrow = struct.unpack("<f", rng.randbytes(4))[0]
    return raw(rng.choice([rng.randrange(-99, 99), Int64(random_integer(rng)), random_double(rng), narrow, 3.0]))


def text(rng):
    return string(rng.choice([b"a", b"b", "é\\u001f😀\n".encode(), random_text(rng)]))


def uuid(rng):
    made = UUID(bytes=rng.randbytes(16))
    return raw(rng.choice([made, str(made), made.hex.upper(), made.urn, Binary(made.bytes, 3)]))


def money(rng):
    return rng.choice(
        [decimal(f"{rng.randrange(-33000, 33000)}E{rng.randrange(-3, 2)}"), raw(-128), random_decimal(rng)]
    )


def binary(rng):
    return raw(Binary(rng.randbytes(rng.choice([2, 2, 0])), rng.choice([0, 2])))


def instant(rng):
    return date(random_integer(rng))


CONNECT_TYPES = [
    *((name, number) for name in ("int", "long", "float", "double")),
    *(("string", each) for each in (text, number, random_value)),
    ("bytes", binary),
    ("long", instant),
    ("boolean", lambda rng: raw(rng.random() < 0.5)),
]
AVRO_TYPES = [
    *CONNECT_TYPES,
    ("string", uuid),
    ("string", money),
    ({"type": "string", "logicalType": "uuid"}, uuid),
    ({"type": "string", "mongezium.json": True}, random_value),
    *(({"type": "long", "logicalType": f"timestamp-{unit}"}, instant) for unit in ("millis", "micros", "nanos")),
    *(({"type": "bytes", "logicalType": "decimal", "precision": each, "scale": 2}, money) for each in (5, 40)),
    *(({"type": "fixed", "size": each, "logicalType": "decimal", "precision": 7}, money) for each in (4, 20)),
    ({"type": "fixed", "size": 2}, binary),
    ({"type": "enum", "symbols": ["b", "a"]}, text),
]
DEFAULTS = {"int": 7, "string": "é😀", "double": 1.5, "bytes": "ÿ", "boolean": False}


class Schemas:
    """Each comes with a maker of RAW values, most of which fit it."""

    def __init__(self, rng, strict):
        self.rng, self.strict, self.names = rng, strict, (f"T{each}" for each in count())

    def any(self, depth):
        rng, roll = self.rng, self.rng.random() if depth < 3 else 1
        if roll < 0.15:
            return self.record(depth + 1)
        if roll < 0.25:
            items, make = self.optional(depth + 1)
            return {"type": "array", "items": items}, lambda rng: array(make(rng) for _ in range(rng.randrange(3)))
        if roll < 0.32:
            values, make = self.optional(depth + 1)
            pairs = lambda rng: ((rng.choice([b"k", random_text(rng)]), make(rng)) for _ in range(rng.randrange(3)))  # noqa: E731
            return {"type": "map", "values": values}, lambda rng: b"\3" + join(pairs(rng))
        schema, make = rng.choice(AVRO_TYPES if self.strict else CONNECT_TYPES)
        named = isinstance(schema, dict) and schema["type"] in ("enum", "fixed")
        return schema | {"name": next(self.names)} if named else schema, make

    def optional(self, depth):
        if self.rng.random() < 0.5:
            return self.any(depth)
        by_type = {}
        for schema, make in (self.any(depth) for _ in range(self.rng.randint(1, 3 if self.strict else 1))):
            by_type[schema.get("name", schema["type"]) if isinstance(schema, dict) else schema] = schema, make
        branches = [*by_type.values(), ("null", lambda rng: raw(None))]
        self.rng.shuffle(branches)
        return [schema for schema, _ in branches], lambda rng: rng.choice(branches)[1](rng)

    def record(self, depth=0):
        names = self.rng.sample(["a", "bb", "_id"] + ([] if self.strict else ["a.a", "a.bb.a", "a.", 'é"😀']), 3)
        fields = {name: self.optional(depth) for name in names[: self.rng.randint(1, 3)]}
        schema = record(next(self.names), **{name: each for name, (each, _) in fields.items()})
        for field in schema["fields"]:
            if isinstance(field["type"], str) and field["type"] in DEFAULTS and self.rng.random() < 0.5:
                field["default"] = DEFAULTS[field["type"]]

        def make(rng):
            pairs = [(name.encode(), each(rng)) for name, (_, each) in fields.items() if rng.random() < 0.9]
            if rng.random() < 0.1:
                pairs.append((rng.choice([b"a", b"bb", b"z"]), random_value(rng)))
            if not self.strict and rng.random() < 0.3:
                pairs.append((b"a", raw({"a": rng.choice([1, "x"]), "bb": {"a": 2.5}})))
            rng.shuffle(pairs)
            return b"\3" + join(pairs)

        return schema, make


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (Misfit, Fault, ValueError, ArithmeticError):
        return None


def avro_outcomes(writer, documents):
    written = writer.write_batch([document({"d": b"\3" + each}) for each in documents], "d")
    for each, found in zip(documents, written, strict=True):
        expected = outcome(writer.write, each)
        assert found in (None, expected), each.hex()
        yield "misfit" if expected is None else "declined" if found is None else "written"


def test_a_typed_avro_plan_writes_pythons_bytes_and_never_a_misfit(seed=1):
    rng, seen = Random(seed), Counter()
    for _ in range(150):
        schema, make = Schemas(rng, strict=True).record()
        documents = [make(rng)[1:] for _ in range(20)]
        writer = DocumentWriter(schema, rng.choice(MODES))
        seen.update(avro_outcomes(writer, documents))
        list(avro_outcomes(writer, [mutated(rng, each) for each in documents[:4]]))
    assert min(seen["written"], seen["misfit"]) > 500
    assert seen["declined"] < seen["written"] / 20


def test_a_typed_avro_plan_follows_a_record_that_holds_itself_and_declines_great_depth():
    writer, nested = DocumentWriter(record("Link", next=["null", "Link"])), [document({})]
    for _ in range(80):
        nested.append(document({"next": b"\3" + nested[-1]}))
    assert list(avro_outcomes(writer, [nested[0], nested[30], nested[80]])) == ["written", "written", "declined"]


def test_a_typed_avro_plan_refuses_null_in_a_demanded_field():
    writer = DocumentWriter(record(a=["int", "null"]), demanded=["a"])
    documents = [raw(each)[1:] for each in ({"a": 1}, {"a": None}, {})]
    assert list(avro_outcomes(writer, documents)) == ["written", "misfit", "misfit"]


def output_of(**options):
    stream = {"formatter": "SimplifiedJson", "valueWrapping": "struct", **options}
    made = Mapping.model_validate({"namespace": "a.b", "topic": "t", "format": "change_stream", "changeStream": stream})
    binding = Binding(made, "a", "b", "t", schemas=Store())
    settings = [ConverterSettings(), ConverterSettings(type="avro")]
    return Output(binding), [converter_for(each, "value", binding) for each in settings]


def struct_outcomes(made, documents):
    output, converters = made
    for each, found in zip(documents, output.value_writer.datums(documents), strict=True):
        expected = outcome(output.struct, each)
        if found:
            assert (found.schema, repr(found.value)) == (expected.schema, repr(expected.value)), each.hex()
            for converter in converters:
                assert converter.write("t", found) == converter.write("t", Datum(expected.schema, expected.value))
        yield "misfit" if expected is None else "written" if found else "declined"


def test_a_given_schemas_plan_gives_pythons_struct_and_never_a_misfit(seed=2):
    rng, seen = Random(seed), Counter()
    for _ in range(70):
        schema, make = Schemas(rng, strict=False).record()
        formatter, version = rng.choice(["DefaultJson", "ExtendedJson", "SimplifiedJson"]), rng.choice([None, "2.0.1"])
        made = output_of(valueSchema=schema, formatter=formatter, version=version)
        documents = [make(rng)[1:] for _ in range(15)]
        seen.update(struct_outcomes(made, documents))
        list(struct_outcomes((made[0], made[1][:1]), [mutated(rng, each) for each in documents[:2]]))
    assert min(seen["written"], seen["misfit"]) > 80
    assert seen["declined"] < seen["written"] / 5


def alike(rng, depth=0):
    """Few names and types, so that an array's elements often merge, and documents often share a shape."""
    roll = rng.random() + depth / 8
    if roll < 0.35:
        return array(alike(rng, depth + 1) for _ in range(rng.randrange(4)))
    if roll < 0.8:
        return b"\3" + join((name, alike(rng, depth + 1)) for name in rng.sample([b"a", b"_id"], rng.randrange(3)))
    return rng.choice([raw(None), raw(None), raw("x"), raw(1), decimal("1.5"), decimal("-1.28"), random_value(rng, 3)])


@pytest.mark.parametrize("version", [None, "1.8.1"])
def test_an_inferred_schemas_plan_gives_pythons_struct_and_never_a_misfit(version, seed=3):
    rng, (output, converters) = Random(seed), output_of(inferSchema=True, version=version)
    documents = [
        document({"v": rng.choice([alike, alike, text, number, money, random_value])(rng)}) for _ in range(500)
    ]
    seen = Counter(struct_outcomes((output, converters[:1]), documents))
    assert seen["declined"] < seen["written"] / 8


@pytest.mark.parametrize("version", [None, "1.8.1"])
def test_documents_have_one_shape_exactly_if_they_have_one_inferred_schema(version, seed=4):
    rng, inference = Random(seed), Inference(version)
    fields = [raw(None), raw("x"), raw(1), raw([]), raw([1]), raw([None]), raw(["x"]), raw({}), raw({"a": 1})]
    # With a further field in the first, no two are equal as a whole, so they are merged field by field.
    threes = product(fields, repeat=3)
    lists = [array([subdocument(a=a, b=raw(1)), subdocument(a=b), subdocument(a=c)]) for a, b, c in threes]
    documents = [document({"v": each}) for each in (*lists, *(alike(rng) for _ in range(200)))]
    shapes = typed.inferred_shapes(documents, merges=inference.merges)
    pairs = {(shape, inference.schema(each)) for shape, each in zip(shapes, documents, strict=True) if shape}
    assert 30 < len(pairs) == len(dict(pairs)) == len({schema for _, schema in pairs}) < 400


def test_ordinary_documents_are_not_declined():
    rng = Random(5)
    extra = {"id": UUID(int=1), "tags": [], "gone": None, "name": "é😀"}
    documents = [raw(order(each, rng) | extra)[1:] for each in range(3)]
    assert set(avro_outcomes(DocumentWriter(propose("shop", "orders", documents)), documents)) == {"written"}
    assert set(struct_outcomes(output_of(inferSchema=True), documents)) == {"written"}
    given = record(number="long", customer="string", **{"customer.id": "int"})
    assert set(struct_outcomes(output_of(valueSchema=given), documents)) == {"written"}


def test_formats_walk_no_ordinary_document_in_python(monkeypatch):
    schema, events = record(_id="long"), [event("insert", fullDocument={"_id": 1})]
    formats = [format_of(INFERRED), format_of(STRUCTS | ONLY | {"output.schema.value": json.dumps(schema)})]
    for name in ("mongezium", "full_document"):
        avro = mapping(format=name, encoding="avro", avro={"schema": schema})
        formats.append(format_for(Binding(avro, "shop", "orders", "t", schemas=Store())))
    monkeypatch.delattr("mongezium.records.formats.change_stream.output.converted")
    monkeypatch.delattr("mongezium.records.serialisers.avro.typed.walk")
    for each in formats:
        each.prepare()
        [(_, _, value)] = sent(each.encode(events))
        assert value


def test_the_schemas_that_are_kept_are_bounded():
    writer = output_of(inferSchema=True)[0].value_writer
    assert all(writer.datums([document({f"field{each}": raw(1)}) for each in range(400)]))
    assert len(writer._by_shape) == 256


def test_both_encoders_assemble_the_same_documents(native, seed=6):
    rng, names = Random(seed), ["a", "é", ""]
    rows = [tuple(rng.choice([None, b"", random_value(rng)]) for _ in names) for _ in range(100)]
    assert native.assembled(names, rows) == typed.assembled_in_python(names, rows)
    assert rawbson.elements(native.assembled(names, [(raw(1), None, b"")])[0]) == {"a": raw(1)}
