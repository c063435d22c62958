import math
import struct
from decimal import Decimal
from random import Random

import pytest
from bson import Binary, Decimal128, Int64, ObjectId

from mongezium.codec.rawbson import Kind, array, document, join, raw, walk
from mongezium.codec.style import Style
from mongezium.records.keys import document_key

from .values import cell, date, decimal, random_document, random_value, strict_json, string, subdocument

HEX = "65f1a2b3c4d5e6f708192a3b"
# Each row is one id to MongoDB, and no two rows are.
IDS = [
    ("1", [raw(1), raw(Int64(1)), raw(1.0), decimal("1.00"), decimal("0.1E1")]),
    ("0", [raw(0), raw(-0.0), decimal("-0.00"), decimal("0E+6000")]),
    ("1.5", [raw(1.5), decimal("1.50")]),
    ("0.1", [raw(0.1)]),
    ('{"$numberDecimal":"0.1"}', [decimal("0.1"), decimal("0.100")]),
    ("9007199254740992", [raw(2**53), raw(2.0**53)]),
    ("9007199254740993", [raw(2**53 + 1), decimal("9007199254740993.0")]),
    ("-9223372036854775808", [raw(-(2**63)), raw(-(2.0**63)), decimal(str(-(2**63)))]),
    ("9.223372036854776E+18", [raw(2.0**63), decimal(str(2**63))]),
    ('{"$numberDecimal":"1E+6144"}', [decimal("1E+6144")]),
    ('{"$numberDouble":"NaN"}', [raw(math.nan), decimal("NaN")]),
    ('{"$numberDouble":"-Infinity"}', [raw(-math.inf), decimal("-Infinity")]),
    ("true", [raw(True)]),
    ("null", [raw(None)]),
    (f'"{HEX}"', [raw(HEX), string(HEX.encode(), Kind.SYMBOL)]),
    (f'{{"$$oid":"{HEX}"}}', [raw({"$oid": HEX})]),
    (f'{{"$$$oid":"{HEX}"}}', [raw({"$$oid": HEX})]),
    ('{"$ref":"x","$id":1}', [raw({"$ref": "x", "$id": 1.0})]),
    ('{"a":1,"b":[2]}', [raw({"a": 1.0, "b": [Int64(2)]}), raw({"a": 1, "b": [Decimal128("2.0")]})]),
    ('{"b":[2],"a":1}', [raw({"b": [2], "a": 1})]),
    ('"a\ufffdb"', [raw("a\ufffdb")]),
    ('{"$invalidUtf8":"61ff62"}', [string(b"a\xffb")]),
    ('{"$invalidUtf8":"61fe62"}', [string(b"a\xfeb")]),
    ('{"$$invalidUtf8":"61fe62"}', [raw({"$invalidUtf8": "61fe62"})]),
    ('{"$invalidUtf8:ff":1}', [b"\x03" + join([(b"\xff", raw(1))])]),
    ('{"$date":{"$numberLong":"9223372036854775807"}}', [date(2**63 - 1)]),
    *(
        (
            f'{{"$binary":{{"base64":"{"A" * 22}==","subType":"0{subtype}"}}}}',
            [raw(Binary(bytes(16), subtype))],
        )
        for subtype in (0, 3, 4)
    ),
]


def key_of(encoder, value, style=Style.KEY):
    return cell(encoder, subdocument(_id=value), style)


def meaning(kind, data):
    """What MongoDB compares: numbers by exact value, symbols as strings, the rest by type and bytes."""
    if kind in (Kind.INT32, Kind.INT64):
        return Decimal(int.from_bytes(data, "little", signed=True))
    if kind == Kind.DOUBLE:
        number = Decimal(struct.unpack("<d", data)[0])
        return "NaN" if number.is_nan() else number
    if kind == Kind.DECIMAL:
        bits = int.from_bytes(data, "little")
        if bits >> 125 & 3 != 3 and bits % 2**113 >= 10**34:  # Zero by the standard; `bson` cannot read it.
            return Decimal(0)
        number = Decimal128.from_bid(data).to_decimal()
        return "NaN" if number.is_nan() else number
    if kind in (Kind.DOCUMENT, Kind.ARRAY):
        return kind, tuple((name, meaning(*value)) for name, *value in walk(data))
    if kind == Kind.CODE_WITH_SCOPE:
        scope_at = 8 + int.from_bytes(data[4:8], "little")
        return kind, data[4:scope_at], meaning(Kind.DOCUMENT, data[scope_at:])
    return Kind.STRING if kind == Kind.SYMBOL else kind, data


def test_equal_ids_share_a_key_and_distinct_ids_never_do(encoder):
    assert len({text for text, _ in IDS}) == len(IDS)
    for text, values in IDS:
        key = f'{{"_id":{text}}}'.encode()
        assert {key_of(encoder, value, style) for value in values for style in (Style.KEY, Style.DOCUMENT_KEY)} == {key}
        assert meaning(3, document_key(key, Style.KEY)) == meaning(3, document({"_id": values[0]}))


def test_an_object_id_is_its_own_key_unless_the_shard_key_is_asked_for(encoder):
    sharded = raw({"region": 1.0, "_id": ObjectId(HEX)})
    bare = f'{{"$oid":"{HEX}"}}'.encode()
    assert cell(encoder, sharded, Style.KEY) == key_of(encoder, raw(ObjectId(HEX)), Style.DOCUMENT_KEY) == bare
    assert cell(encoder, sharded, Style.DOCUMENT_KEY) == b'{"region":1,"_id":%b}' % bare


def test_a_key_leads_back_to_an_equal_document_key(encoder, seed=4):
    rng = Random(seed)
    keys = {}
    for _ in range(1500):
        for original, style in [
            (document({"_id": random_value(rng)}), Style.KEY),
            (random_document(rng), Style.DOCUMENT_KEY),
        ]:
            [(key,)] = encoder.extract([original], [((), style)])
            strict_json(key)
            restored = document_key(key, style)
            assert meaning(3, restored) == meaning(3, original)
            assert encoder.extract([restored], [((), style)]) == [(key,)]
            assert keys.setdefault(meaning(3, original), key) == key


def test_an_id_as_deep_as_mongodb_allows_leads_back_too(encoder):
    value = raw(1)
    for _ in range(100):
        value = subdocument(a=array([value]))
    assert document_key(key_of(encoder, value), Style.KEY) == document({"_id": value})


def test_a_key_from_another_tool_is_refused():
    ids = ["1.0", " 1", "NaN", "9" * 30, '"\\ud800"', '{"$oid":7}', '{"$numberDecimal":"x"}', '{"$date":[]}']
    others = ["", "7", "{}", '{"id":"1"}', '{"_id":1,"a":2}', '{"$oid":null}', "[" * 9999]
    for key in [b"\xff", *(b'{"_id":%b}' % text.encode() for text in ids), *map(str.encode, others)]:
        with pytest.raises(ValueError, match="not a record key"):
            document_key(key, Style.KEY)
