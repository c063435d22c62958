"""MongoDB's own stages over batches of messages."""

import json
import random
import uuid

import pytest

from mongezium.errors import Fault
from mongezium.registry.text.document import number

STAGES = [
    {"$addFields": {"total": {"$add": [{"$ifNull": ["$n", 0]}, 1]}}},
    {"$set": {"inner.seen": True}},
    {"$project": {"n": 1, "list": 1, "inner": 1}},
    {"$unset": "text"},
    {"$match": {"n": {"$gt": 2}}},
    {"$match": {"list": 1}},
    {"$redact": {"$cond": [{"$eq": ["$n", 4]}, "$$PRUNE", "$$DESCEND"]}},
    {"$replaceRoot": {"newRoot": {"$mergeObjects": ["$inner", {"list": "$list"}]}}},
    {"$replaceWith": {"n": "$inner.n", "inner": "$$ROOT"}},
    {"$unwind": "$list"},
    {"$unwind": {"path": "$list", "preserveNullAndEmptyArrays": True, "includeArrayIndex": "at"}},
    {"$lookup": {"from": "names", "localField": "n", "foreignField": "_id", "as": "found"}},
]


def test_a_batch_gives_what_each_message_gives_alone(db, run):
    db.names.insert_many({"_id": n, "name": f"n{n}"} for n in range(3))
    chance = random.Random(7)
    for _ in range(25):
        stages = chance.choices(STAGES, k=chance.randint(1, 4))
        messages = [
            {"n": chance.randrange(6), "text": "$n", "list": [0, 1, 1][: chance.randrange(4)], "inner": {"n": n % 5}}
            for n in range(12)
        ]
        alone = [list(db.aggregate([{"$documents": {"$literal": [each]}}, *stages])) for each in messages]
        result = run(stages, messages)
        assert result.values == [output for outputs in alone for output in outputs], stages
        assert result.keys == [b"k%d" % n for n, outputs in enumerate(alone) for _ in outputs]


def test_what_a_message_says_is_never_evaluated_and_an_unchanged_one_keeps_its_bytes(run):
    text = b'{ "a": "$$NOW", "b": {"$divide": [1, 0]}, "c": 1.50, "d": {"$date": "soon"} }'
    assert run([{"$match": {"a": "$$NOW"}}], [text]).outcome.outputs[0].value == text
    assert run([{"$set": {"e": "$a"}}, {"$redact": "$$KEEP"}], [text]).values == [json.loads(text) | {"e": "$$NOW"}]


def test_types_and_large_integers_survive(run):
    message = {"at": {"$date": "2026-01-31T00:00:00Z"}, "long": 2**63 - 1, "huge": 2**70}
    assert run([{"$set": {"year": {"$year": "$at"}}}], [message]).values == [
        message | {"huge": {"$numberDecimal": str(2**70)}, "year": 2026}
    ]
    huge = number(str(2**64 - 1))
    assert len(run([{"$match": {"n": huge}}], [{"n": 2**64 - 1}, {"n": 2**64}]).values) == 1


def test_a_message_that_is_nested_too_deep_is_rejected_alone(run):
    deep, wide = b'{"a":%b}' % (b"[" * 300 + b"]" * 300), {"a": [["[{\\"]] * 300}
    result = run([{"$lag": {"as": "lag"}}], [deep, wide])
    assert (list(result.rejected), len(result.values)) == ([0], 1)


@pytest.mark.parametrize("last", [{"$unset": "x"}, {"$unwind": "$n"}])
def test_only_the_bad_messages_are_rejected_and_no_value_is_quoted(run, last):
    messages = [{"n": "SECRET" if n in (300, 411) else "1", "x": "x" * 30_000} for n in range(600)]
    messages[500:503] = [b"not JSON", b"[1]", b'{"n": NaN}']
    stages = [{"$set": {"n": {"$toInt": "$n"}}}, last]
    result = run(stages, messages)
    assert (list(result.rejected), len(result.values)) == ([300, 411, 500, 501, 502], 595)
    assert "stage 1 ($set)" in result.rejected[300].cause
    assert "SECRET" not in str(list(map(str, result.rejected.values())))
    halted = run(stages, messages, halting=True)
    assert (min(halted.rejected), len(halted.outcome.before(300).outputs)) == (300, 300)


def test_a_tombstone_passes_in_its_place(run):
    assert run([{"$unwind": "$a"}], [{"a": [1, 2]}, None, {"a": []}, {"a": [3]}]).values == [
        {"a": 1},
        {"a": 2},
        None,
        {"a": 3},
    ]


def test_a_pattern_between_slashes_matches(run):
    messages = [{"event": "ObjectCreated:Put"}, {"event": "objectcreated:x"}, {"event": "Removed"}]
    assert run([{"$match": {"event": {"$regex": "/^ObjectCreated:.*$/"}}}], messages).values == messages[:1]
    assert run([{"$match": {"event": {"$regex": "/^objectC/i"}}}], messages).values == messages[:2]


def test_uuids_are_valid_and_each_its_own(run):
    made = run(
        [{"$set": {"a": {"$jes-uuid": None}}}, {"$unwind": {"path": "$b", "newIds": True}}], [{"b": [1, 2]}] * 200
    )
    assert len({each["a"] for each in made.values}) == 200
    assert {uuid.UUID(each[name]).version for each in made.values for name in ("a", "_id")} == {4}
    assert len(set(made.keys)) == 400 and made.keys == [each["_id"].encode() for each in made.values]
    kept = run([{"$unwind": {"path": "$b", "newIds": True, "preserveNullAndEmptyArrays": True}}], [{"_id": 1, "b": []}])
    assert (kept.values, kept.keys) == ([{"_id": 1}], [b"k0"])


def test_a_lookup_compares_fields_with_its_variables_and_joins_as_asked(db, run):
    db.client[f"{db.name}_other"].prices.insert_many({"_id": n, "item": {"sku": n // 2}, "n": n} for n in range(4))
    match = {"item.sku": "$$sku", "n": {"$gte": "$$least", "$exists": True}, "error": {"$exists": False}}
    lookup = {"from": "prices", "as": "found", "let": {"sku": "$sku", "least": "$least"}}
    lookup |= {
        "pipeline": [{"$match": match}, {"$project": {"_id": 1}}],
        "connection": "x",
        "database": f"{db.name}_other",
    }
    messages = [{"sku": 0, "least": 0}, {"sku": 1, "least": 3}, {"sku": 9, "least": 0}]

    def found(**options):
        return [each["found"] for each in run([{"$lookup": lookup | options}], messages).values]

    try:
        assert found() == [[{"_id": 0}, {"_id": 1}], [{"_id": 3}], []]
        assert found(inner=True) == [[{"_id": 0}, {"_id": 1}], [{"_id": 3}]]
        assert found(unwind=True) == [{"_id": 0}, {"_id": 1}, {"_id": 3}]
    finally:
        db.client.drop_database(f"{db.name}_other")


def test_a_range_on_a_variable_stays_within_its_type(db, run):
    db.prices.insert_many([{"_id": 1, "price": 4.5}, {"_id": 2}, {"_id": 3, "price": None}, {"_id": 4, "price": 6}])
    lookup = {"from": "prices", "as": "found", "let": {"a": "$a"}, "pipeline": [{"$match": {"price": {"$lt": "$$a"}}}]}
    assert run([{"$lookup": lookup}], [{"a": 5}]).values[0]["found"] == [{"_id": 1, "price": 4.5}]


def test_a_stage_that_mongodb_refuses_is_named_before_any_message(opened):
    with pytest.raises(Fault, match=r"stage 2 \(\$set\).*\$plus"):
        opened([{"$match": {}}, {"$set": {"a": {"$plus": [1, 2]}}}])
