"""`filter` and `fields` in a running worker."""

import random

import pytest

from tests.support.feeds import mapped, ops, running, wait_error, wait_streaming
from tests.verify.commands import verify

VALUES = [None, 1, 5, 5.0, "5", "PAID", "paid", [], [1, 7], [None], {"x": 1}, [{"x": 5}]]
QUERIES = [
    {"v": None},
    {"v": {"$gt": 4}},
    {"v": "paid"},
    {"v.x": 5},
    {"v": {"$not": {"$regex": "^p"}, "$exists": True}},
]


def test_a_document_that_enters_is_inserted_and_one_that_leaves_is_deleted(rig):
    documents = [{"_id": 1, "open": True}, {"_id": 2, "open": False}]
    orders, topic, mapping = mapped(rig, documents=documents, filter={"open": True}, tombstone=True)
    wait_streaming(running(rig, mapping))
    orders.insert_one({"_id": 3, "open": False})
    orders.update_one({"_id": 3}, {"$set": {"n": 1}})
    orders.delete_one({"_id": 3})
    orders.update_one({"_id": 2}, {"$set": {"open": True}})
    orders.update_one({"_id": 2}, {"$set": {"n": 1}})
    orders.replace_one({"_id": 1}, {"open": False})
    orders.delete_one({"_id": 2})
    records = rig.wait_records(topic, 7)
    assert ops(records) == "rcud-d-"
    assert [record.key["_id"] for record in records] == [1, 2, 2, 1, 1, 2, 2]
    assert records[1].value["before"] is None and "updateDescription" not in records[1].value
    assert (records[3].value["before"], records[3].value["after"]) == (documents[0], None)


def test_snapshot_and_stream_agree_with_find_in_the_collections_collation(rig):
    orders = rig.db.create_collection("orders", collation={"locale": "en", "strength": 2})
    orders.insert_many({"_id": n, "v": value} for n, value in enumerate(VALUES))
    mappings = [
        {"name": f"q{n}", "namespace": orders.full_name, "topic": rig.topic(f"q{n}"), "filter": query}
        for n, query in enumerate(QUERIES)
    ]
    worker = running(rig, *mappings)
    chance = random.Random(3)
    for _ in range(150):
        orders.update_one({"_id": chance.randrange(6, 30)}, {"$set": {"v": chance.choice(VALUES)}}, upsert=True)
    worker.kill()
    orders.insert_many([{"_id": 30}, {"_id": 31, "v": "Paid"}])
    running(rig)
    for mapping in mappings:
        wanted = {each["_id"]: each for each in orders.find(mapping["filter"])}
        assert wanted
        rig.wait_until(lambda m=mapping, w=wanted: {each["_id"]: each for each in rig.replay(m["topic"]).values()} == w)
    assert verify(rig, "--mapping", "q2")["orders"]["outcome"] == "equal"


def test_a_hidden_value_is_in_no_record_dead_letter_or_log(rig):
    document = {"_id": 1, "pin": "SECRET", "cards": [{"number": "SECRET", "bank": "b"}]}
    letters = rig.topic("letters")
    options = {"onError": "dead_letter", "deadLetterTopic": letters}
    fields = {"exclude": ["pin"], "mask": ["cards.number"]}
    orders, topic, mapping = mapped(
        rig, documents=[document], config={"max.message.bytes": 20_000}, fields=fields, **options
    )
    worker = running(rig, mapping)
    wait_streaming(worker)
    orders.update_one({}, {"$set": {"pin": "SECRET2", "cards.0.number": "SECRET2"}})
    orders.update_one({}, {"$push": {"cards": {"number": "SECRET3"}}})
    orders.insert_one({"_id": 2, "pin": "SECRET", "text": "x" * 30_000})
    orders.delete_one({"_id": 1})
    records = rig.wait_records(topic, 4)
    assert ops(records) == "ruud"
    assert records[3].value["before"] == {"_id": 1, "cards": [{"number": "***", "bank": "b"}, {"number": "***"}]}
    seen = b"".join(each.value_bytes for each in records + rig.wait_records(letters, 1)) + worker.log.encode()
    assert b"SECRET" not in seen and b'"pin"' not in seen


@pytest.mark.parametrize("existing", [True, False])
def test_a_filter_that_cannot_be_applied_fails_its_mapping_alone_and_quotes_no_value(rig, existing):
    bad = {"_id": 1, "pin": "SECRET"}
    failing = {"$expr": {"$gt": [{"$toInt": "$pin"}, 1]}}
    orders, _, mapping = mapped(rig, documents=[bad] * existing, filter=failing, fields={"exclude": ["pin"]})
    _, _, misspelt = mapped(rig, "misspelt", filter={"n": {"$greater": 1}})
    other, other_topic, other_mapping = mapped(rig, "other")
    rig.registry([mapping, misspelt, other_mapping])
    worker = rig.start()
    assert "$greater" in wait_error(worker, "filter_invalid", "misspelt")["error"]["cause"]
    if not existing:
        wait_streaming(worker)
        orders.insert_one(bad)
    wait_error(worker, "expression_failed")
    wait_streaming(worker, "other")
    other.insert_one({"_id": 1})
    rig.assert_mirrors(other, other_topic)
    assert "SECRET" not in worker.log + str(worker.status())


@pytest.mark.parametrize("query", [{"status.open": True}, {"$expr": {"$and": ["$status.open"]}}])
def test_a_document_that_enters_without_a_pre_image_is_sent_whole_where_updates_are_partial(rig, query):
    options = {"format": "change_stream", "changeStream": {"fullDocument": "default"}}
    orders, topic, mapping = mapped(rig, filter=query, images="lookup", **options)
    orders.insert_one({"_id": 1, "status": {"open": False}, "total": 5})
    wait_streaming(running(rig, mapping))
    orders.update_one({}, {"$set": {"status.open": True}})
    (entered,) = rig.wait_records(topic, 1)
    assert entered.value["operationType"] == "replace"
    assert entered.value["fullDocument"] == {"_id": 1, "status": {"open": True}, "total": 5}

    orders.update_one({}, {"$set": {"total": 6}})
    assert rig.wait_records(topic, 2)[1].value["updateDescription"]["updatedFields"] == {"total": 6}
