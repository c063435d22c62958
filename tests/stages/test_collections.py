import random
from itertools import product

import pytest
from bson import Decimal128
from pymongo.errors import OperationFailure

from mongezium.registry.options.pipelines import written
from mongezium.sandbox import Proxy
from mongezium.worker.loading import CHECKS
from tests.support.feeds import mapped, running


def stored(collection):
    return list(collection.find().sort("_id"))


@pytest.mark.parametrize(
    ("matched", "unmatched"), [*product(["merge", "replace"], ["insert", "discard"]), ("keepExisting", "insert")]
)
def test_merge_leaves_and_gives_what_mongodb_would_one_message_at_a_time(run, db, matched, unmatched):
    chance, modes = random.Random(3), {"whenMatched": matched, "whenNotMatched": unmatched}
    ids = [chance.randrange(6) for _ in range(20)]
    messages = [{"_id": id_, chance.choice("abc"): {chance.choice("xy"): "$n"}} for id_ in ids]
    for collection in (db.ours, db.theirs):
        collection.insert_many([{"_id": n, "old": n} for n in range(3)])
    expected = []
    for each in messages:
        db.aggregate([{"$documents": {"$literal": [each]}}, {"$merge": {"into": "theirs", **modes}}])
        expected += db.theirs.find({"_id": each["_id"]})
    assert run([{"$merge": {"into": "ours", **modes}}], messages).values == expected
    assert stored(db.ours) == stored(db.theirs)


def test_numbers_that_mongodb_holds_equal_reach_one_document(run, db):
    ones = [1, 1.0, {"$numberDecimal": "1.00"}, True]
    run([{"$merge": {"into": "stock", "on": "n"}}], [{"_id": at, "n": n, "at": at} for at, n in enumerate(ones)])
    assert [(each["_id"], each["at"]) for each in stored(db.stock)] == [(0, 2), (3, 3)]


def test_merge_stores_under_key_and_gives_back_the_incoming_id(run, db):
    messages = [{"_id": "m1", "sku": "a", "x": 1}, {"_id": "m2", "sku": "a", "y": 2}, {"_id": "m3"}]
    result = run([{"$merge": {"into": "stock", "key": "$sku"}}], messages)
    assert result.values == [messages[0], messages[0] | messages[1]]
    assert list(result.rejected) == [2]
    assert stored(db.stock) == [{"_id": "a", "sku": "a", "x": 1, "y": 2}]


def test_merge_on_other_fields_keeps_the_stored_id_and_refuses_to_guess(run, db):
    db.stock.insert_many([{"_id": n, "at": {"shop": shop}, "sku": Decimal128("1")} for n, shop in enumerate("abb")])
    messages = [{"_id": "m", "at": {"shop": shop}, "sku": 1, "n": 5} for shop in "ab"]
    result = run([{"$merge": {"into": "stock", "on": ["at.shop", "sku"]}}], messages)
    assert result.values == messages[:1]
    assert "several documents" in result.rejected[1].cause
    assert [each["_id"] for each in db.stock.find({"n": 5})] == [0]


@pytest.mark.parametrize(("option", "rejected"), [("whenMatched", 0), ("whenNotMatched", 1)])
def test_fail_rejects_only_the_message_that_it_concerns(run, db, option, rejected):
    db.stock.insert_one({"_id": 0})
    assert list(run([{"$merge": {"into": "stock", option: "fail"}}], [{"_id": 0}, {"_id": 1}]).rejected) == [rejected]


def test_out_replaces_whole_documents_and_a_replay_changes_nothing(opened, db):
    send, messages = opened([{"$out": "copy"}]), [{"_id": 1, "a": 1}, {"_id": 1, "$set": {"b.c": 2}}]
    for _ in range(2):
        assert send(messages).values == messages
        assert stored(db.copy) == messages[1:]


@pytest.mark.parametrize("halting", [False, True])
@pytest.mark.parametrize("bad", [{"_id": 2, "mail": "private"}, {"_id": 2, "mail": 5}, {"_id": {"$ne": 0}}, {}])
def test_a_refused_write_is_singled_out_and_halting_stops_there(run, db, bad, halting):
    db.create_collection("people", validator={"mail": {"$not": {"$type": "int"}}}).create_index("mail", unique=True)
    first, last = {"_id": 1, "mail": "private"}, {"_id": 3, "mail": "other"}
    result = run([{"$out": "people"}], [first, bad, last], halting)
    assert list(result.rejected) == [1]
    assert "private" not in str(result.rejected[1])
    assert stored(db.people) == result.values == ([first] if halting else [first, last])


def test_a_match_inserted_by_someone_else_meanwhile_is_merged_into(run, db):
    calls = []

    def intrude(_):
        calls.append(None)
        if len(calls) == 2:
            db.stock.insert_one({"_id": 1, "theirs": 1})

    result = run([{"$merge": "stock"}], [{"_id": 1, "ours": 1}], waiting=intrude)
    assert stored(db.stock) == result.values == [{"_id": 1, "theirs": 1, "ours": 1}]


def test_a_collection_that_takes_no_writes_blames_no_message(run, db):
    db.create_collection("view", viewOn="stock", pipeline=[])
    with pytest.raises(OperationFailure):
        run([{"$out": "view"}], [{"_id": 1}])


def test_delete_removes_every_match_and_passes_the_message_on(run, db):
    db.carts.insert_many([{"_id": n, "user": n % 2, "shop": {"id": n // 4}} for n in range(6)])
    messages = [{"user": 0, "shop": {"id": 0}}, {"user": 9, "shop": {"id": 0}}]
    assert run([{"$delete": {"from": "carts", "on": ["user", "shop.id"]}}], messages).values == messages
    assert db.carts.distinct("_id") == [1, 3, 4, 5]


@pytest.mark.parametrize("stage", [{"$delete": {"from": "c", "on": "id"}}, {"$merge": {"into": "c", "on": "id"}}])
def test_a_value_is_never_an_operator_and_an_absent_one_matches_nothing(run, db, stage):
    db.c.insert_many(before := [{"_id": 1, "id": "a"}, {"_id": 2}])
    values = [{"$ne": None}, {"$regularExpression": {"pattern": ".", "options": ""}}, "$id", None, ["a"]]
    assert list(run([stage], [*({"id": each, "x": 1} for each in values), {"x": 1}]).rejected) == [3, 4, 5]
    assert stored(db.c)[:2] == before


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ({"$merge": {"into": "a", "whenMatched": [{"$set": {"a": 1}}]}}, "pipeline is not supported"),
        ({"$merge": {"into": "a", "on": "$id"}}, "not a field"),
        ({"$delete": {"from": "a", "on": []}}, "at least 1"),
        ({"$delete": {"from": "a"}}, "required"),
        ({"$out": {"db": "a", "coll": "b"}}, "name of a collection"),
        ({"$out": "system.views"}, "cannot be written"),
    ],
)
def test_bad_options_are_refused_at_load(tmp_path, stage, words):
    with pytest.raises(ValueError, match=words):
        written([stage], tmp_path, CHECKS)


def test_out_leaves_an_exact_copy_through_cut_connections_and_a_kill(rig):
    pipeline = [{"$replaceWith": "$after"}, {"$out": "copy"}]
    items, _, mapping = mapped(rig, documents=[{"_id": n, "v": 0} for n in range(50)], pipeline=pipeline)
    with Proxy(rig.client.address[1]) as proxy:
        url = f"mongodb://{proxy.address}/?directConnection=true&retryWrites=false&retryReads=false"
        connections = {"cut": {"type": "mongodb", "config": {"url": url, "database": rig.name}}}
        worker = running(rig, mapping, connections=connections, stages={"connection": "cut"})
        for _ in range(3):
            proxy.cut_after(500, replies=True)
            items.update_many({}, {"$inc": {"v": 1}})
            rig.wait_until(lambda: stored(rig.db.copy) == stored(items), what="the copy")
        assert proxy.cuts
        items.update_many({}, {"$inc": {"v": 1}})
        worker.kill()
        rig.start()
        rig.wait_until(lambda: stored(rig.db.copy) == stored(items), what="the copy, after a restart")
