import math
import time
from uuid import UUID

import bson
import pytest
from bson import DatetimeMS, Decimal128, Int64, Timestamp

from mongezium.records import Binding, format_for
from mongezium.registry import Mapping

from .values import strict_json

pytestmark = pytest.mark.usefixtures("encoder")

OLD, NEW = {"_id": 1, "n": "old"}, {"_id": 1, "n": "new"}
SOURCE = {
    "connector": "mongodb",
    "name": "orders",
    "db": "shop",
    "collection": "orders",
    "ts_ms": 100_250,
    "ord": 7,
}


def event(operation, **fields):
    head = {"_id": {"_data": "82"}, "clusterTime": Timestamp(100, 7), "wallTime": DatetimeMS(100_250)}
    return bson.encode({**head, "operationType": operation, "documentKey": {"_id": 1}, **fields})


def encode(*events, mode="relaxed", collection="orders"):
    mapping = Mapping.model_validate({"name": "orders", "namespace": "shop.orders", "topic": "t", "jsonMode": mode})
    encoded = format_for(Binding(mapping, "shop", collection, "topic")).encode(list(events))
    return encoded, [strict_json(value) for value in encoded.values]


def test_each_operation_has_its_op_and_images():
    started = time.time_ns() // 10**6
    both = {"fullDocumentBeforeChange": OLD, "fullDocument": NEW}
    encoded, values = encode(
        event("insert", fullDocument=NEW),
        event("read", fullDocument=NEW),
        event("update", **both, updateDescription={"updatedFields": {"n": "new"}}),
        event("replace", **both),
        event("delete", fullDocumentBeforeChange=OLD),
    )
    assert all(started <= value.pop("ts_ms") <= time.time() * 1000 for value in values)
    assert [value.pop("source") for value in values] == [{**SOURCE, "snapshot": op == "r"} for op in "cruud"]
    assert values == [
        {"op": "c", "before": None, "after": NEW},
        {"op": "r", "before": None, "after": NEW},
        {"op": "u", "before": OLD, "after": NEW, "updateDescription": {"updatedFields": {"n": "new"}}},
        {"op": "u", "before": OLD, "after": NEW},
        {"op": "d", "before": OLD, "after": None},
    ]
    assert (encoded.ops, encoded.keys) == (list("cruud"), [b'{"_id":1}'] * 5)
    assert (encoded.incomplete, encoded.damaged) == (0, [])


def test_a_missing_image_becomes_the_id_and_is_marked_and_counted():
    encoded, values = encode(
        event("update", fullDocumentBeforeChange=None, fullDocument=NEW),
        event("update", fullDocumentBeforeChange=OLD, fullDocument=None),
        event("update", fullDocumentBeforeChange=OLD, fullDocument=NEW, incomplete=True),
        event("delete", documentKey={"region": "eu", "_id": None}),
    )
    images = [(value["before"], value["after"]) for value in values]
    assert images == [({"_id": 1}, NEW), (OLD, {"_id": 1}), (OLD, NEW), ({"_id": None}, None)]
    assert [value["source"]["incomplete"] for value in values] == [True] * 4
    assert encoded.incomplete == 4


@pytest.mark.parametrize("mode", ["relaxed", "canonical", "plain"])
def test_the_mode_spells_the_documents_values_alike_everywhere_and_touches_nothing_else(mode):
    fields = {"a.b": [math.nan, {"x": -math.inf}], "d": Decimal128("-0.00"), "big": 2**53 + 1}
    shape = {
        "removedFields": ["gone"],
        "truncatedArrays": [{"field": "list", "newSize": 1}],
        "disambiguatedPaths": {"a.b.0": ["a.b", 0]},
    }
    change = event(
        "update",
        _id={"_data": "82", "_typeBits": b"\x40"},
        fullDocumentBeforeChange=fields,
        fullDocument=fields,
        updateDescription={"updatedFields": fields, **shape},
        lsid={"id": bson.Binary.from_uuid(UUID(int=1))},
        txnNumber=Int64(3),
    )
    encoded, [value] = encode(change, mode=mode)
    assert value["before"] == value["after"] == value["updateDescription"].pop("updatedFields")
    assert value["after"]["big"] == ({"$numberLong": str(2**53 + 1)} if mode == "canonical" else 2**53 + 1)
    assert value["after"]["d"] == ("-0.00" if mode == "plain" else {"$numberDecimal": "-0.00"})
    assert value["updateDescription"] == shape
    assert list(value["source"].pop("lsid")) == ["id"]
    assert value["source"] == {**SOURCE, "snapshot": False, "txnNumber": 3}
    assert encoded.keys == [b'{"_id":1}']
    assert encoded.tokens == [b'{"_data":"82","_typeBits":{"$binary":{"base64":"QA==","subType":"00"}}}']


def test_invalid_utf8_is_delivered_and_reported_by_key():
    events = [event("insert", documentKey={"_id": n}, fullDocument={"s": f"a{n}b"}) for n in range(3)]
    encoded, values = encode(*(item.replace(b"a1b", b"a\xffb") for item in events))
    assert [value["after"]["s"] for value in values] == ["a0b", "a\ufffdb", "a2b"]
    assert encoded.damaged == [b'{"_id":1}']


def test_without_wall_time_the_source_time_is_cluster_times_second():
    _, [value] = encode(event("insert", fullDocument=NEW, wallTime=None))
    assert value["source"]["ts_ms"] == 100_000


def test_a_collections_name_stays_text():
    _, [value] = encode(event("insert", fullDocument=NEW), collection='100%b "é" {x}\\')
    assert value["source"]["collection"] == '100%b "é" {x}\\'


@pytest.mark.parametrize("bad", [event("drop"), event("insert", documentKey={}), event("read", clusterTime=None)])
def test_an_event_that_is_no_change_of_a_document_is_refused_not_skipped(bad):
    with pytest.raises(ValueError, match=r"shop\.orders: an event of type"):
        encode(bad)
