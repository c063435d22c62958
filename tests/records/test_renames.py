"""`fields.rename`, wherever an event can hold a field."""

import json

import bson
import pytest

from mongezium.records import Binding, format_for
from mongezium.registry import Mapping

TOKEN = {"_data": "82" + "0" * 30}


def encoded(rename, **event):
    options = {"namespace": "shop.orders", "topic": "t", "format": "change_stream", "fields": {"rename": rename}}
    made = format_for(Binding(Mapping.model_validate(options), "shop", "orders", "t"))
    head = {"_id": TOKEN, "clusterTime": bson.Timestamp(1, 1), "documentKey": {"_id": 1}, "operationType": "update"}
    return made.encode([bson.encode(head | {"ns": {"db": "shop", "coll": "orders"}} | event)])


def test_a_field_is_renamed_in_both_images_and_inside_arrays_and_moves_to_the_end():
    document = {"_id": 1, "a": 1, "items": [{"sku": 1, "n": 2}, 7, {"n": 3}]}
    [value] = encoded({"a": "b", "items.sku": "code"}, fullDocument=document, fullDocumentBeforeChange=document).values
    expected = b'{"_id":1,"items":[{"n":2,"code":1},7,{"n":3}],"b":1}'
    assert value.count(expected) == 2


def test_the_paths_of_an_update_follow():
    description = {
        "updatedFields": {"items.0.sku": 1, "items.1": {"sku": 2}, "items.2.sku.x": 3, "sku": 4},
        "removedFields": ["items.3.sku", "items", "other"],
        "truncatedArrays": [{"field": "items.4.sku", "newSize": 1}],
    }
    [value] = encoded({"items.sku": "code"}, updateDescription=description).values
    assert json.loads(value)["updateDescription"] == {
        "updatedFields": {"items.0.code": 1, "items.1": {"code": 2}, "items.2.code.x": 3, "sku": 4},
        "removedFields": ["items.3.code", "items", "other"],
        "truncatedArrays": [{"field": "items.4.code", "newSize": 1}],
    }


def test_a_name_that_is_taken_refuses_that_event():
    result = encoded({"a": "b"}, fullDocument={"_id": 1, "a": 1, "b": 2})
    assert result.values == [None] and "has a field `b` already" in result.refused[0].cause


def test_a_new_name_cannot_be_a_path():
    with pytest.raises(ValueError, match="give only its new name"):
        encoded({"a": "b.c"})
