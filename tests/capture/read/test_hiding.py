"""`fields` on events, with MongoDB's own projection as the oracle for documents."""

import random

import bson
import pytest

from mongezium.capture.read.projection import Projection
from mongezium.registry.options.selection import Fields


def hidden(fields, **event):
    [shaped] = Projection(Fields.model_validate(fields)).events([bson.encode(event)])
    return bson.decode(shaped)


def value(chance, depth):
    kind = chance.randrange(4 if depth else 2)
    if kind == 2:
        return [value(chance, depth - 1) for _ in range(chance.randrange(3))]
    if kind == 3:
        return {name: value(chance, depth - 1) for name in chance.sample("abc", chance.randrange(4))}
    return chance.choice([None, 1, "x"])


@pytest.mark.parametrize("paths", [["a"], ["a.b"], ["a.b.c", "b"], ["a.a", "a.c", "c.b.a"]])
@pytest.mark.parametrize("key", ["include", "exclude"])
def test_paths_mean_what_they_mean_in_a_projection(rig, key, paths):
    chance = random.Random(1)
    documents = [{"_id": n} | {name: value(chance, 4) for name in "abc"} for n in range(200)]
    expected = rig.db.aggregate([{"$documents": documents}, {"$project": dict.fromkeys(paths, key == "include")}])
    assert [hidden({key: paths}, fullDocument=each)["fullDocument"] for each in documents] == list(expected)


def test_a_mask_covers_all_below_it_and_sends_nothing_that_is_left_out():
    document = {"_id": 1, "card": {"number": 4}, "lines": [{"code": 1, "n": 2}, [{"code": 3}]], "pin": 5, "a.b": 6}
    fields = {"exclude": ["pin", "a.b"], "mask": ["card", "card.number", "lines.code", "pin"]}
    assert hidden(fields, fullDocumentBeforeChange=document)["fullDocumentBeforeChange"] == {
        "_id": 1,
        "card": "***",
        "lines": [{"code": "***", "n": 2}, [{"code": "***"}]],
    }
    assert hidden({"include": ["card.number"], "mask": ["card", "pin"]}, fullDocument=document)["fullDocument"] == {
        "_id": 1,
        "card": "***",
    }


def test_an_update_description_tells_nothing_of_hidden_values():
    description = {
        "updatedFields": {"card.alice": 1, "lines.0.code": 2, "lines.1": {"code": 3, "n": 4}, "lines.2.n": 5},
        "removedFields": ["card.bob", "lines.3.code", "note"],
        "truncatedArrays": [{"field": name, "newSize": 1} for name in ("lines", "lines.0.code", "card.old")],
        "disambiguatedPaths": {"lines.0.code": ["lines", 0, "code"]},
    }
    assert hidden({"exclude": ["lines.code"], "mask": ["card"]}, updateDescription=description) == {
        "updateDescription": {
            "updatedFields": {"card": "***", "lines.1": {"n": 4}, "lines.2.n": 5},
            "removedFields": ["note"],
            "truncatedArrays": [{"field": "lines", "newSize": 1}],
            "disambiguatedPaths": {},
        }
    }


def test_a_value_that_no_longer_holds_an_included_path_is_removed():
    event = hidden({"include": ["a.b"]}, updateDescription={"updatedFields": {"a": None, "c": 1}, "removedFields": []})
    assert event["updateDescription"] == {"updatedFields": {}, "removedFields": ["a"]}


def test_digits_that_are_a_name_are_not_taken_for_a_place_and_a_shard_key_is_hidden_too():
    description = {"updatedFields": {"a.0.b": 1, "a.1.b": 2}, "disambiguatedPaths": {"a.0.b": ["a", "0", "b"]}}
    event = hidden({"include": ["a.b"]}, updateDescription=description, documentKey={"region.id": 1, "_id": 2})
    assert event["updateDescription"]["updatedFields"] == {"a.1.b": 2}
    assert event["documentKey"] == {"_id": 2}
