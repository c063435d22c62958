import math
import re
from uuid import UUID

import pytest
from bson import Binary, Code, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

from mongezium.codec.rawbson import Kind, array, document, join, raw
from mongezium.codec.style import Style

from .values import MODES, cell, date, decimal, strict_json, string, subdocument

HEX = "65f1a2b3c4d5e6f708192a3b"
SAME = None


def far_date(ms, iso):
    return date(ms), f'{{"$date":{{"$numberLong":"{ms}"}}}}', SAME, f'"{iso}"'


def double(number, text):
    return raw(number), text, f'{{"$numberDouble":"{text}"}}', text


def wrapped(value, wrapper, text):
    return value, f'{{"{wrapper}":"{text}"}}', SAME, f'"{text}"'


def binary(value, base64, subtype, plain=None):
    return (
        raw(value),
        f'{{"$binary":{{"base64":"{base64}","subType":"{subtype}"}}}}',
        SAME,
        f'"{plain or base64}"',
    )


# A value, then its relaxed, canonical and plain spellings. SAME repeats the relaxed one.
CASES = [
    *(double(float(text), text) for text in ["1.0", "-0.0", "0.1", "1E+16", "1.5E-05", "5E-324"]),
    wrapped(raw(math.nan), "$numberDouble", "NaN"),
    wrapped(raw(math.inf), "$numberDouble", "Infinity"),
    wrapped(raw(-math.inf), "$numberDouble", "-Infinity"),
    *(wrapped(decimal(text), "$numberDecimal", text) for text in ["-0.00", "NaN", "1E+6000", "1.10", "-Infinity"]),
    (raw(-7), "-7", '{"$numberInt":"-7"}', SAME),
    (raw(Int64(2**53 + 1)), "9007199254740993", '{"$numberLong":"9007199254740993"}', SAME),
    (raw('é"\\\n\0😀'), r'"é\"\\\n\u0000😀"', SAME, SAME),
    (string(b"a\xffb"), '"a\ufffdb"', SAME, SAME),
    (raw({"a.b": True, "a": {"b": None}}), '{"a.b":true,"a":{"b":null}}', SAME, SAME),
    (raw({"$ref": "x", "$id": "y"}), '{"$ref":"x","$id":"y"}', SAME, SAME),
    (raw([[], {}, [math.nan]]), '[[],{},[{"$numberDouble":"NaN"}]]', SAME, '[[],{},["NaN"]]'),
    binary(b"\xff\xfe", "//4=", "00"),
    binary(Binary(b"\xff\xfe", 2), "//4=", "02"),
    binary(UUID(int=1), "AAAAAAAAAAAAAAAAAAAAAQ==", "04", "00000000-0000-0000-0000-000000000001"),
    (b"\x06", '{"$undefined":true}', SAME, "null"),
    wrapped(raw(ObjectId(HEX)), "$oid", HEX),
    (raw(False), "false", SAME, SAME),
    (
        date(0),
        '{"$date":"1970-01-01T00:00:00Z"}',
        '{"$date":{"$numberLong":"0"}}',
        '"1970-01-01T00:00:00.000Z"',
    ),
    (
        date(951782400001),
        '{"$date":"2000-02-29T00:00:00.001Z"}',
        '{"$date":{"$numberLong":"951782400001"}}',
        '"2000-02-29T00:00:00.001Z"',
    ),
    far_date(-1, "1969-12-31T23:59:59.999Z"),
    far_date(-62167219200000, "0000-01-01T00:00:00.000Z"),
    far_date(253402300800000, "+010000-01-01T00:00:00.000Z"),
    far_date(2**63 - 1, "+292278994-08-17T07:12:55.807Z"),
    far_date(-(2**63), "-292275055-05-16T16:47:04.192Z"),
    (
        raw(Regex("^a", re.I | re.M)),
        '{"$regularExpression":{"pattern":"^a","options":"im"}}',
        SAME,
        '"/^a/im"',
    ),
    (
        string(b"c", Kind.DB_POINTER) + bytes.fromhex(HEX),
        f'{{"$dbPointer":{{"$ref":"c","$id":{{"$oid":"{HEX}"}}}}}}',
        SAME,
        f'{{"$ref":"c","$id":"{HEX}"}}',
    ),
    wrapped(raw(Code("f()")), "$code", "f()"),
    wrapped(string(b"s", Kind.SYMBOL), "$symbol", "s"),
    (raw(Code("f()", {"x": True})), '{"$code":"f()","$scope":{"x":true}}', SAME, SAME),
    (raw(Timestamp(2**32 - 1, 2)), '{"$timestamp":{"t":4294967295,"i":2}}', SAME, '{"t":4294967295,"i":2}'),
    (raw(MinKey()), '{"$minKey":1}', SAME, SAME),
    (raw(MaxKey()), '{"$maxKey":1}', SAME, SAME),
]


def test_every_type_has_its_spelling_in_every_mode(encoder):
    assert {case[0][0] for case in CASES} | {Kind.NULL} == set(Kind)
    for value, relaxed, canonical, plain in CASES:
        spelled = [cell(encoder, value, mode) for mode in MODES]
        assert [text.decode() for text in spelled] == [relaxed, canonical or relaxed, plain or relaxed]
        for text in spelled:
            strict_json(text)


def test_a_name_with_invalid_utf8_gives_valid_json_and_marks_only_its_row(encoder):
    documents = [document({"a": raw(1)}), join([(b"\xff", raw(1))]), document({"a": raw(1)})]
    rows = encoder.extract(documents, [((), Style.DAMAGED), ((), Style.RELAXED), ((), Style.DAMAGED)])
    good = (False, b'{"a":1}', False)
    assert rows == [good, (False, '{"\ufffd":1}'.encode(), True), good]


def test_nesting_is_spelled_past_mongodbs_limit_and_refused_long_before_the_stack_ends(encoder):
    def nested(levels):
        value = raw(1)
        for level in range(levels):
            value = array([value]) if level % 2 else subdocument(a=value)
        return value

    assert cell(encoder, nested(256), Style.RELAXED) == b'[{"a":' * 128 + b"1" + b"}]" * 128
    for levels in (257, 5000):
        with pytest.raises(ValueError, match="256 levels"):
            cell(encoder, nested(levels), Style.RELAXED)
