"""Transforms and converters give on columns what they give on each record, parsed and written anew."""

import json
from random import Random

import bson
import pytest
from bson import ObjectId

from mongezium.codec import indenting
from mongezium.codec.rawbson import array, document, elements, raw
from mongezium.codec.style import Style
from mongezium.records.data import Datum
from mongezium.records.formats.debezium import format as debezium
from mongezium.records.formats.debezium.schemas import quoted
from mongezium.records.sources.debezium import DebeziumSource
from mongezium.records.transforms.debezium import MongoEventRouter

from .changes import event, made
from .test_parity import mutated
from .values import date, random_document, random_double, random_text, random_value, string, subdocument

KEY = {"type": "ExtractField$Key", "field": "id"}
HOIST = {"type": "HoistField$Key", "field": 'k"😀'}
ROUTE = {"type": "RegexRouter", "regex": "(.*)", "replacement": "to.$1"}
ROUTER = {"type": "MongoEventRouter"}
PLACING = {
    "collectionFieldsAdditionalPlacement": ["type:header:kind", "shard:partition", "type:envelope"],
    "collectionFieldAdditionalMissing": "ignore",
    "collectionFieldEventTimestamp": "at",
    "routeTombstoneOnEmptyPayload": True,
}
CHAINS = [
    [],
    [KEY, ROUTE],
    [HOIST],
    [{"type": "ExtractField$Value", "field": "op"}],
    [KEY | {"predicate": {"type": "RecordIsTombstone"}, "negate": True}],
    [{"type": "ExtractNewDocumentState"}, HOIST, ROUTE],
    [ROUTER],
    [ROUTER | {"collectionExpandJsonPayload": True, "tableOpInvalidBehavior": "fatal"}],
    [ROUTER | PLACING],
    [ROUTER | {"collectionExpandJsonPayload": True, "collectionFieldsAdditionalPlacement": ["type:header"]}, HOIST],
]
CONVERTERS = [
    {"key": {"type": "json"}, "value": {"type": "json"}},
    {"key": {"type": "string"}, "value": {"type": "string"}},
    {"key": {"schemas": True}, "value": {"schemas": True}},
    {"key": {"replaceNullWithDefault": False}, "value": {"replaceNullWithDefault": False}},
]
OPTIONS = [
    {},
    {"tombstone": True, "debezium": {"contextHeaders": True, "version": "3.6.1"}},
    {"debezium": {"version": "1.9.7"}},
    {"tombstone": True, "debezium": {"transactionTopic": "tx"}},
    {"tombstone": True, "debezium": {"unwrap": {}}},
]


def random_message(rng):
    line = subdocument(price=raw(random_double(rng)), note=string(random_text(rng)))
    usual = {
        "_id": raw(rng.choice([ObjectId(rng.randbytes(12)), 7, 2**40, 'é"😀\x1f\x7f'])),
        "aggregatetype": raw(rng.choice(["order", "user"])),
        "aggregateid": rng.choice([string(random_text(rng)), raw(1), raw(None)]),
        "payload": rng.choice([subdocument(lines=array([line, line])), b"\x03" + random_document(rng), raw(" ")]),
        "type": raw("placed"),
        "shard": raw(1),
        "at": date(rng.randrange(-1, 20)),
    }
    odd = rng.choice([*usual, *[None] * 7])
    return {name: random_value(rng, 2) if name == odd else each for name, each in usual.items() if rng.random() < 0.96}


def random_events(rng, count):
    events = []
    for _ in range(count):
        operation, message = rng.choice(["insert"] * 6 + ["read", "update", "delete"]), random_message(rng)
        fields = elements(event(operation)) | {"documentKey": subdocument(_id=message.get("_id", raw(0)))}
        if operation != "delete" and rng.random() < 0.97:
            fields["fullDocument"] = subdocument(**message)
        if operation == "update":
            fields["updateDescription"] = raw({"updatedFields": {"a": 1e9}, "removedFields": ["snapshot"]})
        if operation != "read" and rng.random() < 0.2:
            place = {"total_order": 1, "data_collection_order": 1, "begin": True, "end": {"shop.orders": 1}}
            fields |= elements(bson.encode({"lsid": {"id": 1}, "txnNumber": 2, "transaction": place}))
        events.append(document(fields))
    return events


def outcome(format_, events):
    encoded = format_.encode(events)
    return encoded.written, {index: fault.cause for index, fault in encoded.refused.items()}


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    monkeypatch.setattr(debezium, "time", type("Clock", (), {"time_ns": staticmethod(lambda: 12_000_000)}))


def without_shortcuts(chain):
    """Its source gives values alone, and each step takes one record at a time."""
    source = chain._source = DebeziumSource(chain._binding)
    source.key = lambda written, key=source.key: Datum((datum := key(written)).schema, datum.value)
    source.value = lambda written, value=source.value: Datum((datum := value(written)).schema, datum.value)
    for transform in chain._transforms:
        transform.change_all = lambda column: None
        if isinstance(transform, MongoEventRouter):
            transform._fields._unwrap, transform._fields._writes_json = None, False
    chain._keys.write_column = chain._values.write_column = lambda column: [None] * len(column.schemas)
    return chain


@pytest.mark.parametrize("number", range(len(CHAINS)))
def test_a_batch_gives_what_its_records_give_when_parsed(number):
    rng, sent = Random(number), 0
    for converters in CONVERTERS:
        options = rng.choice(OPTIONS)
        mapping = options | {"transforms": CHAINS[number], "converters": converters}
        events = random_events(rng, 25)
        written, refused = outcome(made("debezium", **mapping), events)
        assert (written, refused) == outcome(without_shortcuts(made("debezium", **mapping)), events), mapping
        sent += len(written)
    assert sent > 15


@pytest.mark.parametrize("transforms", [[KEY], [HOIST], [ROUTER], [ROUTER | {"collectionExpandJsonPayload": True}]])
@pytest.mark.parametrize("defaults", [True, False])
def test_neither_a_key_transform_nor_the_outbox_parses_the_envelope(transforms, defaults, monkeypatch):
    monkeypatch.setattr("mongezium.records.sources.debezium_envelope._parsed", lambda *_: pytest.fail("parsed"))
    message = {"_id": 1, "aggregatetype": "order", "aggregateid": "4", "payload": {"total": 3}}
    format_ = made("debezium", transforms=transforms, converters={"value": {"replaceNullWithDefault": defaults}})
    encoded = format_.encode([event("insert", fullDocument=message), event("delete")])
    assert not encoded.refused
    assert b"total" in encoded.written[0].value


def test_both_encoders_indent_alike_inside_a_string_and_outside(native, seed=1):
    rng = Random(seed)
    documents = [random_document(rng) for _ in range(200)]
    styles = [((), Style.JAVA_EXTENDED), ((), Style.JAVA_EXTENDED_QUOTED)]
    plain, in_quotes = map(list, zip(*native.extract(documents, styles), strict=True))
    expected = [indenting.reference(each, quoted=False) for each in plain]
    assert native.indent(plain, False) == expected
    assert list(map(json.loads, expected)) == list(map(json.loads, plain))
    expected = [quoted(each.decode()) for each in expected]
    assert native.indent(in_quotes, True) == [indenting.reference(each, quoted=True) for each in in_quotes] == expected
    for is_quoted in (True, False):
        assert len(native.indent([b"", *(mutated(rng, each) for each in in_quotes)], is_quoted)) == 201
