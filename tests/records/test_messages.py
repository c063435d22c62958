"""The native reader of messages against the Python one, on seeded random input."""

import json
from random import Random

import bson
import pytest

from benchmarks.workloads import order
from mongezium.codec.messages import from_json, python_excerpts
from mongezium.codec.rawbson import document, join, raw

from .test_parity import mutated, outcome
from .values import MODES, date, random_decimal, random_document, random_double, random_integer, random_value

_PIECES = [
    *b'{ } [ ] , : " \\ - + . e E 0 1 9 Z T _ true null NaN Infinity $ \\u0024 \\u0000 \\ud83d \\ude00 \\/'.split(),
    *(b" ", b"\n", b"\x0c", b"\0", b"\xff", "é".encode(), "٣".encode(), b"9" * 19, b'"a":1,', b""),
]


def read(native, texts):
    """Whatever is not declined must be what Python makes of it."""
    documents = native.read_json(texts)
    for text, found in zip(texts, documents, strict=True):
        assert found is None or found == from_json(text), text
    return documents


def spelled(native, documents):
    return [text for row in native.extract(documents, [((), mode) for mode in MODES]) for text in row]


def ordinary(rng):
    values = [
        raw(bson.ObjectId(rng.randbytes(12))),
        raw(order(rng.randrange(10**6), rng, 400)),
        raw(random_double(rng)),
        raw(bson.Int64(random_integer(rng))),
        random_decimal(rng),
        date(random_integer(rng)),
        date(rng.randrange(253_402_300_800_000)),
        raw(bson.Binary(rng.randbytes(16), rng.choice([0, 3, 4, 5, 9, 0x80, 0xFF]))),
        raw(bson.Timestamp(rng.randrange(2**32), rng.randrange(2**32))),
        raw(bson.Regex("^a\\.", "".join(rng.sample("ilmsux", 2)))),
        raw([bson.MinKey(), bson.MaxKey(), None, {}, [], 'é😀\n\0"\\', {"$ref": "a", "$id": 1}, {"z": 1, "_id": 2}]),
    ]
    return document({f"field{index}": each for index, each in enumerate(rng.sample(values * 2, rng.randrange(22)))})


def test_ordinary_messages_are_read_natively_in_every_json_mode(native, seed=1):
    rng = Random(seed)
    texts = spelled(native, [ordinary(rng) for _ in range(150)])
    assert None not in read(native, texts + [json.dumps(json.loads(each), indent=1).encode() for each in texts[:90]])


def test_any_value_is_read_as_python_reads_it_or_is_declined(native, seed=2):
    rng = Random(seed)
    documents = [rng.choice([random_document(rng), document({"v": random_value(rng)})]) for _ in range(1000)]
    assert sum(map(bool, read(native, spelled(native, documents)))) > 2000


def test_damaged_text_is_read_as_python_reads_it_or_is_declined(native, seed=3):
    rng = Random(seed)
    texts = []
    for text in spelled(native, [document({"a": random_value(rng, 3)}) for _ in range(1500)]) * 4:
        at = rng.randrange(len(text) + 1)
        texts.append(text[:at] + rng.choice(_PIECES) + text[at + rng.randrange(3) :])
    assert 1000 < sum(map(bool, read(native, texts))) < len(texts) / 2


@pytest.mark.parametrize(
    ("wrapper", "members"),
    [
        ("$date", [f"{year:04}-02-{day}T23:59:59.9Z" for year in (0, 1, 1900, 1969, 2000, 2023) for day in (28, 29)]),
        ("$date", [f"9999-12-31T{time}" for time in ("23:59:59.999Z", "23:59:60Z", "24:00:00Z", "01:00:00+01:00")]),
        ("$date", [f"1969-12-31T23:59:59.{ms:03}Z" for ms in range(1000)] + [0, -1, 2**63 - 1, 1.5, True, None]),
        ("$numberInt", ["-0", "+1", "007", "2147483648", " 1", "1_0", "0" * 5000, "", 1]),
        ("$numberLong", ["1", "-9223372036854775808", "9223372036854775808", 1, "1.0"]),
        ("$numberDouble", ["1", ".5", "5.", "-0.0", "1e999", "inf", "-NaN", "nan", "+Infinity", "0x1p0", "", 1]),
        ("$numberDecimal", ["1.", ".1", "-0", "0E+6112", "1E-6177", "1e+3", "1" * 35, "0" * 40, "-NaN", "1E", "."]),
        ("$binary", [{"base64": a, "subType": b} for a in ("", "AA==", "AB==", "AA") for b in ("00", "2", "02", "+4")]),
        ("$timestamp", [{"t": t, "i": 1} for t in (0, -1, 2**32, 1.0, True)] + [{"i": 1, "t": 2}]),
        ("$regularExpression", [{"pattern": a, "options": b} for a in ("a", "\0", 1) for b in ("", "xiq", "\0", 1)]),
        ("$oid", ["aB" * 12, "+" + "a" * 23, "a" * 22, None]),
        ("$minKey", [1, 0, True, 1.0, {"$numberLong": "1"}, {"$numberInt": "1"}]),
    ],
)
def test_a_typed_value_at_its_limits_is_read_as_python_reads_it_or_is_declined(native, wrapper, members):
    assert any(read(native, [json.dumps({"v": {wrapper: each}}).encode() for each in members]))


def test_what_python_must_decide_is_declined(native):
    many = b",".join(b'"%d":0' % (number % 40) for number in range(41))
    texts = [b'{"a":1,"a":2}', b"{%b}" % many, b'{"a":{"\\u0024minKey":1}}', b'{"a":9223372036854775808}', b""]
    texts += [b"[]", b'{"$minKey":1}', b"\xef\xbb\xbf{}", b"{}{}", b'{"a":' + b"[" * 1_000_000]
    deep = [b'{"a":%b%b}' % (b"[" * levels, b"]" * levels) for levels in (149, 150)]
    assert [bool(each) for each in read(native, deep + texts)] == [True, False] + [False] * len(texts)


def test_both_encoders_cut_the_same_excerpts(native, seed=4):
    rng = Random(seed)

    def nested(depth):
        values = (b"\x03" + nested(depth - 1) if depth and rng.random() < 0.6 else random_value(rng, 3) for _ in "123")
        return join((rng.choice([b"a", b"b", b"c"]), each) for each in values)

    for _ in range(200):
        paths = [tuple(rng.choices("ab", k=rng.randint(1, 3))) for _ in range(rng.randrange(4))]
        for documents in ([nested(2), nested(2)], [mutated(rng, nested(2))]):
            assert outcome(native.excerpts, documents, paths, "i") == outcome(python_excerpts, documents, paths, "i")
