"""`$match` sends MongoDB only the fields that it reads, and decides as it would on the whole message."""

import json

import bson
import pytest

from mongezium.stages import evaluation

MESSAGES = [
    {"a": {"b": 1, "c": 2}, "i": 1, "ii": 0},
    {"a": {"b": {"c": 1}}, "i": "x"},
    {"a": [{"b": 1}, {"b": 2, "c": 1}], "n": 2},
    {"a": {"0": {"b": 1}, "c": 1}, "n": 1, "m": 1},
    {"a": {}, "n": 0, "_id": 1},
    {"a": None, "a.b": 1},
    {"a": 1, "i": 0},
    {},
]
QUERIES = [
    {"a.b": 1},
    {"a.b": None},
    {"a.0.b": 1},
    {"a": {}},
    {"a.b": 1, "a": {"b": 1, "c": 2}},
    {"a": {"$elemMatch": {"b": 2, "c": 1}}},
    {"$nor": [{"a.b.c": {"$exists": True}}, {"$and": [{"n": 1}, {"m": 1}]}], "$comment": "$$ROOT"},
    {"i": {"$exists": False}, "ii": {"$exists": False}},
    {"_id": 1},
    {"$expr": {"$eq": ["$i", 0]}},
    {"$expr": {"$gt": ["$a.c", {"$sum": ["$a.b", 0]}]}},
    {"$expr": {"$let": {"vars": {"v": "$a"}, "in": {"$eq": ["$$v.c", 2]}}}},
    {"$expr": {"$eq": ["$$ROOT", {}]}},
    {"$expr": {"$eq": ["$$CURRENT.n", 2]}},
    {"$expr": {"$eq": [{"$getField": "a.b"}, 1]}},
    {"$jsonSchema": {"minProperties": 3}},
]


def test_a_match_passes_the_bytes_of_what_a_query_on_whole_documents_finds(db, run):
    texts = [json.dumps(each, indent=1).encode() for each in MESSAGES]
    for query in QUERIES:
        stages = [{"$match": query}]
        found = [list(db.aggregate([{"$documents": {"$literal": [each]}}, *stages])) for each in MESSAGES]
        expected = [text for text, passed in zip(texts, found, strict=True) if passed]
        assert 0 < len(expected) < len(texts), query
        assert [each.value for each in run(stages, texts).outcome.outputs] == expected, query


def test_a_field_that_a_match_does_not_read_stays_in_the_worker(opened, monkeypatch):
    run, sent, command = opened([{"$match": {"a.b": 1}}]), [], evaluation.run_command
    monkeypatch.setattr(evaluation, "run_command", lambda *given: sent.extend(given[2]) or command(*given))
    assert run([{"a": {"b": 2, "c": 3}, "d": 4}, {"a": {"b": 1}, "d": 5}]).values == [{"a": {"b": 1}, "d": 5}]
    assert [bson.decode(each) for each in sent] == [{"i": 0, "a": {"b": 2}}, {"i": 1, "a": {"b": 1}}]


@pytest.mark.parametrize("halting", [False, True])
def test_a_message_on_which_a_match_fails_fails_alone(run, halting):
    messages = [{"n": 1}, {"n": 9}, {"n": 2}, {"n": 0}, {"n": 1}]
    result = run([{"$match": {"$expr": {"$gt": [{"$divide": [6, "$n"]}, 1]}}}], messages, halting)
    assert result.keys == [b"k0", b"k2", b"k4"][: 2 if halting else 3]
    assert {origin: fault.code for origin, fault in result.rejected.items()} == {3: "stage_failed"}


def test_a_message_too_large_for_mongodb_is_rejected_whatever_a_match_reads(run):
    result = run([{"$match": {"n": 1}}], [{"n": 1}, {"n": 1, "text": "x" * (17 << 20)}, {"n": 1}])
    assert (result.keys, list(result.rejected)) == ([b"k0", b"k2"], [1])
