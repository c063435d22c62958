"""The conditions that the worker evaluates by itself, with MongoDB as the oracle."""

import math
from random import Random

import bson
import pytest
from bson import Binary, DatetimeMS, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.raw_bson import RawBSONDocument

from mongezium.capture.read import matching
from mongezium.capture.read.conditions import condition_of, matcher_for
from mongezium.codec.matching import Reference
from mongezium.codec.rawbson import Kind, array, document, join, raw
from mongezium.mongo.given import aggregate

from .changes import event
from .test_parity import mutated
from .values import string

NUMBERS = [0, -0.0, 1, 1.0, Int64(1), 1.5, -1, 2**53, 2**53 + 1, 2.0**53, 2**63 - 1, 2.0**63, -(2**63), -(2.0**63)]
TEXTS = ["", "a", "A", "a\0", "a\0b", "ab", "é", "\uffff", "😀", "1"]
ORDERED = [*NUMBERS, math.inf, -math.inf, *TEXTS, True, False, *map(DatetimeMS, (-1, 0, 1))]
ORDERED += [ObjectId(each * 24) for each in "0f"]
EQUATED = [*ORDERED, None, None, None, None, b"a", Binary(b"a", 128), Binary(b"a", 2)]
ODD = [*map(raw, (math.nan, Decimal128("1"), MinKey(), MaxKey(), Timestamp(0, 1), Regex("a")))]
ODD += [string(b"a", Kind.SYMBOL), string(b"a", Kind.CODE), string(b"\xff"), bytes([Kind.UNDEFINED])]


def random_value(rng, depth):
    match rng.randrange(5 if depth else 2):
        case 2:
            return array(random_value(rng, depth - 1) for _ in range(rng.randrange(4)))
        case 3 | 4:
            return b"\x03" + join(random_members(rng, depth - 1))
    return rng.choice(ODD) if rng.random() < 0.1 else raw(rng.choice(EQUATED))


def random_members(rng, depth):
    names = [name for name, share in ((b"a", 0.8), (b"b", 0.8), (b"a.b", 0.1), (b"a", 0.02)) if rng.random() < share]
    return [(name, random_value(rng, depth)) for name in names]


def random_documents(rng, count):
    return [join([(b"_id", raw(number)), *random_members(rng, 3)]) for number in range(count)]


def random_operators(rng):
    return dict(
        rng.choice(
            [
                lambda: (rng.choice(["$eq", "$ne"]), rng.choice(EQUATED)),
                lambda: (rng.choice(["$in", "$nin"]), rng.sample(EQUATED, rng.randrange(12))),
                lambda: (rng.choice(["$lt", "$lte", "$gt", "$gte"]), rng.choice(ORDERED)),
                lambda: (rng.choice(["$lt", "$lte", "$gt", "$gte"]), rng.choice(NUMBERS)),
                lambda: ("$exists", rng.choice([True, False, 0, 1])),
                lambda: ("$not", random_operators(rng)),
            ]
        )()
        for _ in range(rng.choice([1, 1, 2]))
    )


def random_query(rng):
    if rng.random() < 0.2:
        return {rng.choice(["$and", "$or", "$nor"]): [random_query(rng) for _ in range(rng.randrange(1, 4))]}
    paths = [".".join(rng.choices("ab", k=rng.randrange(1, 4))) for _ in range(rng.choice([1, 1, 1, 2]))]
    return {path: rng.choice(EQUATED) if rng.random() < 0.2 else random_operators(rng) for path in paths}


def test_every_verdict_is_that_of_mongodb_for_a_given_document_and_for_a_stored_one(rig, seed=1, queries=150):
    rng = Random(seed)
    documents = random_documents(rng, 200)
    rig.db.stored.insert_many(map(RawBSONDocument, documents))
    decided = 0
    for query in (random_query(rng) for _ in range(queries)):
        verdicts = matcher_for(query).verdicts(documents)
        stored = {each["_id"] for each in rig.db.stored.find(query, {"_id": 1})}
        given = aggregate(rig.db.client, rig.db.name, documents, [{"$match": query}, {"$project": {"_id": 1}}])
        for found in (stored, {bson.decode(each)["_id"] for each in given}):
            assert not [documents[n] for n, verdict in enumerate(verdicts) if verdict is (n not in found)], query
        decided += len(verdicts) - verdicts.count(None)
    assert decided > 0.85 * queries * len(documents)


def test_both_encoders_give_the_same_verdicts_and_damaged_bytes_do_no_harm(native, seed=2):
    rng = Random(seed)
    events = [document({"image": b"\x03" + each}) for each in random_documents(rng, 60)]
    events += [document({}), document({"image": raw(None)})]
    damaged = [mutated(rng, each) for each in events]
    for condition in (condition_of(random_query(rng)) for _ in range(100)):
        matcher = native.Matcher(condition)
        assert matcher.verdicts(events, ["image"]) == Reference(condition).verdicts(events, ["image"]), condition
        assert len(matcher.verdicts(damaged, ["image"])) == len(damaged)


@pytest.mark.parametrize(
    "query",
    [
        *({"a": each} for each in (math.nan, Decimal128("1"), Regex("a"), [1], {}, {"b": 1}, MinKey())),
        *({"a": each} for each in ({"$regex": "a"}, {"$size": 1}, {"$gte": None}, {"$in": [Regex("a")]})),
        *({"a": each} for each in ({"$not": Regex("a")}, {"$exists": "no"}, {"$lt": b"a"}, {"$in": 1})),
        *({each: 1} for each in ("a.0", "a..b", "a.$id", ".".join("a" * 65))),
        {"$or": [{"a": 1}, {"$expr": {"$eq": ["$a", 1]}}]},
    ],
)
def test_any_other_query_is_left_to_mongodb(query):
    assert matcher_for(query) is None


def test_mongodb_is_asked_about_text_in_a_collation_and_otherwise_only_about_doubtful_images(rig, monkeypatch):
    asked = []

    def noting(client, db, documents, *arguments, **options):
        asked.extend(documents := list(documents))
        return aggregate(client, db, documents, *arguments, **options)

    def passed(query, collation, *values):
        events = [event("insert", fullDocument={"_id": 1, "a": each}) for each in values]
        kept = matching.Filter(rig.db.client, rig.db.name, query, collation, False).changes(events)
        return [bson.decode(each)["fullDocument"]["a"] for each in kept]

    monkeypatch.setattr(matching, "aggregate", noting)
    assert passed({"a": {"$gt": 1}}, None, 1, Decimal128("2"), 3, Decimal128("0")) == [Decimal128("2"), 3]
    assert sorted(str(bson.decode(each)["a"]) for each in asked) == ["0", "2"]
    assert passed({"a": "x"}, {"locale": "en", "strength": 2}, "X", "y") == ["X"]
