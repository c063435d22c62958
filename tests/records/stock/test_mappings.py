"""Kafka's stock transforms and converters in a mapping, and where they differ from Java's on purpose."""

import json
import re
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from mongezium.records.data import DECIMAL, STRING, TIMESTAMP, DataError, Datum, Schema
from mongezium.records.serialisers import converter_for
from mongezium.records.serialisers.headers import header_writer
from mongezium.records.serialisers.json_converter import lazily
from mongezium.registry import Mapping
from mongezium.registry.formats.converters import Converters, ConverterSettings

from ..changes import event, made
from . import generate
from .cases import bare, datum_of, record, record_of, step, transformed, transforms_of

PAGE = Path(__file__).parents[3] / "docs/reference/transforms.md"
DOCUMENT = {"_id": 7, "region": "eu", "card": "4111", "total": 12}
EVENTS = [event("insert", 7, fullDocument=DOCUMENT), event("delete", 7, tick=6, fullDocumentBeforeChange=DOCUMENT)]


def converter(**settings):
    return converter_for(ConverterSettings.model_validate(settings), "value", None)


def after(value, *chain):
    return transformed(transforms_of(chain), record_of(record(value)))


def test_the_manual_s_example_changes_the_key_of_tombstones_too():
    mapping = json.loads(re.search(r"```json\n(.*?)```", PAGE.read_text(), re.S)[1])
    Mapping.model_validate(mapping)
    written = made(mapping.pop("format"), **mapping).encode(EVENTS).written
    assert [(each.key, each.headers) for each in written] == [
        (b"7", (("op", b"c"),)),
        (b"7", (("op", b"d"),)),
        (b"7", ()),
    ]
    assert list(json.loads(written[0].value))[:3] == ["before", "after", "updateDescription"]
    assert "source" not in json.loads(written[0].value)
    assert written[2].value is None


def test_a_tombstone_that_a_transform_cannot_take_refuses_its_whole_event():
    encoded = made("debezium", tombstone=True, transforms=[{"type": "ValueToKey", "fields": "op"}]).encode(EVENTS)
    assert [each.key for each in encoded.written] == [b'{"op":"c"}']
    assert "ValueToKey: its value is null, as in a tombstone" in str(encoded.refused[1])


def test_a_transform_of_the_key_leaves_the_value_unparsed():
    value = Datum.of_json(None, b'{"a": 1}', lambda *_: pytest.fail("parsed"))
    given = record_of(record(bare(None), bare({"id": 1})))._replace(value=value)
    result = transformed(transforms_of([step("ExtractField$Key", field="id")]), given)
    assert converter().write("t", result.value) == b'{"a": 1}'


def test_an_error_names_the_field_and_not_what_it_holds():
    with pytest.raises(DataError) as failure:
        after(bare({"card": "4111 1111"}), step("Cast$Value", spec="card:int64"))
    assert str(failure.value) == 'its value\'s field "card" is text that is no int64'


def test_copying_to_a_header_keeps_the_order_of_a_map():
    result = after(bare({"b": 1, "a": 2}), step("HeaderFrom$Value", fields="a", headers="h", operation="copy"))
    assert (list(result.value.value), result.headers[0][1].value) == (["b", "a"], 2)


def test_a_whole_timestamp_that_is_cast_is_a_plain_number():
    given = {"schema": {"type": "int64", "name": TIMESTAMP}, "payload": 5}
    result = after(given, step("Cast$Value", spec="int64")).value
    assert converter(type="string").write("t", result) == converter().write("t", result) == b"5"


def test_what_java_would_write_wrongly_is_refused():
    with pytest.raises(DataError, match="address in memory"):
        converter(type="string").write("t", Datum(None, {"id": b"1"}))
    with pytest.raises(DataError, match="millions of years"):
        after(bare(2**62), step("TimestampConverter$Value", target_type="Date"))


def test_a_decimal_that_was_not_parsed_yet_still_becomes_a_number():
    datum = lazily(Schema("bytes", name=DECIMAL, parameters=(("scale", "2"),)), b'"AJY="')
    assert converter(decimalFormat="numeric").write("t", datum) == b"1.50"


@pytest.mark.parametrize("decimals", ["base64", "numeric"])
def test_json_with_a_schema_is_read_back_as_it_was(decimals):
    rng, subject, checked = Random(1), converter(schemas=True, decimalFormat=decimals), 0
    for _ in range(200):
        with suppress(DataError):
            written = subject.write("t", datum_of(generate.wrapped(rng, generate.schema(rng))))
            assert subject.write("t", subject.read(written)) == written
            checked += 1
    assert checked > 190


@pytest.mark.parametrize(
    "written",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"schema":null}',
        b'{"schema":{},"payload":1}',
        b'{"schema":{"type":"float"},"payload":"x"}',
    ],
)
def test_reading_what_is_not_a_wrapped_record_raises_value_error(written):
    with pytest.raises(ValueError):
        converter(schemas=True).read(written)


@pytest.mark.parametrize(
    ("encoding", "written"), [("utf-16", b"\xfe\xff\0\xe9"), ("ISO-8859-1", b"\xe9"), ("US-ASCII", b"?")]
)
def test_text_is_written_in_the_character_set_that_is_named(encoding, written):
    assert converter(type="string", encoding=encoding).write("t", Datum(STRING, "é")) == written


def test_headers_take_any_converter_but_avro():
    assert header_writer(ConverterSettings(), None)("t", Datum(STRING, "a")) == b'"a"'
    with pytest.raises(DataError, match="in one of its headers, the value is text, not binary data"):
        header_writer(ConverterSettings(type="bytes"), None)("t", Datum(STRING, "a"))
    with pytest.raises(ValueError, match="Headers cannot be written in Avro"):
        Converters.model_validate({"header": {"type": "avro"}})
