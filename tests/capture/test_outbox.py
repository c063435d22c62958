"""An outbox's messages reach the topics that they name, exactly once."""

import random
import threading
import uuid
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import bson
import pytest
from confluent_kafka import Consumer, TopicPartition, murmur2

from mongezium.capture.read.events import EventMaker
from mongezium.capture.read.filter import EventFilter
from mongezium.capture.snapshot.streamed import StreamedInserts
from mongezium.codec import rawbson
from mongezium.mongo.catalog import inspect_server
from mongezium.mongo.connection import connect
from mongezium.registry import Mapping, MongoSettings
from tests.api.connect import path
from tests.support.feeds import delete_topics, feed, nudge, running, tripwire, wait_error, wait_feed

KINDS = ("order", "payment", "refund")
DAY = timedelta(days=1)


def outbox(rig, **options):
    collection = rig.db.create_collection("outbox")
    routes = {"topic": f"{rig.name}.{{route}}", **options.pop("outbox", {})}
    return collection, {"name": "orders", "namespace": collection.full_name, "outbox": routes, **options}


def message(number, kind="order", **more):
    # Ids in no order, so that new messages fall among those that a snapshot has yet to read.
    identifier = uuid.UUID(int=random.Random(str(number)).getrandbits(128)).hex
    return {"_id": identifier, "aggregatetype": kind, "aggregateid": f"k{number % 7}", "payload": {"n": number}, **more}


def numbers(records):
    return [each.value["n"] for each in records]


@pytest.mark.slow
def test_kills_during_its_snapshot_and_stream_lose_and_repeat_no_message(rig):
    collection, mapping = outbox(rig, snapshotChunkSize=2)
    topics = [rig.topic(kind, 3) for kind in KINDS]
    old = 1500
    collection.insert_many(message(n, KINDS[n % 3]) for n in range(old))
    rig.registry([mapping])
    rig.start(tripwire("uncommitted")).wait(120)
    worker, stop, written = running(rig), threading.Event(), list(range(old))

    def write():
        while not stop.wait(0.01) and len(written) < 20_000:
            document = message(len(written), KINDS[len(written) % 3])
            collection.insert_one(document)
            if len(written) % 2:
                collection.delete_one({"_id": document["_id"]})
            written.append(len(written))

    (writer := threading.Thread(target=write)).start()
    phases = []
    try:
        for kill in range(5):
            wait_feed(worker, lambda each: each["records"]["c"] > 5)
            if kill == 3:
                wait_feed(worker, lambda each: each["phase"] != "snapshot")
            phases.append(feed(worker)["phase"])
            worker.kill()
            if kill == 2:
                rig.registry([mapping | {"snapshotChunkSize": 100}])
            worker = rig.start()
    finally:
        stop.set()
        writer.join()
    assert phases[0] == "snapshot" != phases[-1]

    collection.insert_many(message(-1 - n, kind) for n, kind in enumerate(KINDS))
    for index, topic in enumerate(topics):
        rig.wait_until(lambda topic=topic, last=-1 - index: last in numbers(rig.records(topic)), 120)
        records = [each for each in rig.records(topic) if each.value["n"] >= 0]
        assert Counter(numbers(records)) == Counter(written[index::3])
        streamed = defaultdict(list)
        for each in records:
            assert each.partition == murmur2(each.key_bytes, 3)
            streamed[each.key_bytes] += [each.value["n"]] * (each.value["n"] >= old)
        assert all(each == sorted(each) for each in streamed.values())


def test_its_snapshot_leaves_out_a_message_that_the_stream_sent_as_it_entered_the_filter(rig):
    collection, options = outbox(rig, filter={"ready": True})
    rig.db.command("collMod", "outbox", changeStreamPreAndPostImages={"enabled": True})
    collection.insert_many([{"_id": 1, "ready": True}, {"_id": 2}])
    mapping = Mapping.model_validate(options)
    with connect(MongoSettings(url=rig.mongo_uri)) as client:
        event_filter = EventFilter.of(client, rig.name, "outbox", mapping)
        source = SimpleNamespace(client=client, db=rig.name, name="outbox", event_filter=event_filter)
        streamed = StreamedInserts(source, mapping, inspect_server(client).high_water_mark)
        collection.update_many({}, {"$set": {"ready": True, "seen": True}})
        now = inspect_server(client).high_water_mark
        nudge(rig)
        maker = EventMaker(rig.name, "outbox", now)
        reads = maker.reads([bson.encode({"_id": n}) for n in (1, 2)], [rawbson.raw(n) for n in (1, 2)])
        assert streamed.without_them(reads, now) == reads[:1]
        streamed.close()


def test_it_waits_for_a_missing_topic_and_stops_at_a_lost_position(rig):
    collection, mapping = outbox(rig, snapshot="never", outbox={"timestamp": "at"})
    orders, at = rig.topic("order"), datetime.now(UTC).replace(microsecond=0, second=0)
    worker = running(rig, mapping, createTopics=False)
    collection.insert_many([message(1, at=at), message(2, "payment", at=at), message(3, at=at)])
    assert f"{rig.name}.payment" in wait_error(worker, "topic_missing")["error"]["cause"]
    assert numbers(rig.records(orders)) == [1]
    payments = rig.topic("payment")
    assert numbers(rig.wait_records(orders, 2)) == [1, 3]
    [payment] = rig.records(payments)
    assert (payment.key_bytes, payment.headers["id"].decode()) == (b"k2", message(2)["_id"])
    consumer = Consumer(rig.kafka_config | {"group.id": rig.name})
    consumer.assign([TopicPartition(payments, 0, 0)])
    assert consumer.poll(30).timestamp()[1] == at.timestamp() * 1000
    consumer.close()

    worker.kill()
    delete_topics(rig, f"{rig.name}.state")
    worker = rig.start()
    wait_error(worker, "position_lost")
    worker.http.put(path("orders", "/stop")).raise_for_status()
    worker.wait_state("STOPPED", "orders")
    worker.http.delete(path("orders", "/offsets")).raise_for_status()
    worker.http.put(path("orders", "/resume")).raise_for_status()
    worker.wait_running()
    collection.insert_one(message(4, at=at))
    assert numbers(rig.wait_records(orders, 3)) == [1, 3, 4]


def test_a_message_with_no_usable_topic_or_timestamp_is_a_dead_letter(rig):
    letters = rig.topic("letters")
    collection, mapping = outbox(rig, onError="dead_letter", deadLetterTopic=letters, outbox={"timestamp": "at"})
    orders, tomorrow = rig.topic("order", config={"message.timestamp.after.max.ms": 60_000}), datetime.now(UTC) + DAY
    running(rig, mapping)
    unfit = [message(1, "two words", at=None), message(2, "state", at=None), message(3, at=tomorrow)]
    collection.insert_many([*unfit, message(4, at=None)])
    assert numbers(rig.wait_records(orders, 1)) == [4]
    illegal, reserved, early = (each.value["reason"] for each in rig.records(letters))
    assert "allows timestamps 60,000 ms ahead" in early
    assert "not a legal name" in illegal and "the worker's or Kafka's own" in reserved


def test_a_message_goes_to_the_partition_that_it_names_if_there_is_one(rig):
    letters, orders, collection = rig.topic("letters"), rig.topic("order", 3), rig.db.create_collection("outbox")
    router = {
        "type": "MongoEventRouter",
        "routeTopicReplacement": f"{rig.name}.$1",
        "collectionFieldsAdditionalPlacement": "shard:partition",
    }
    options = {"format": "debezium", "transforms": [router], "onError": "dead_letter", "deadLetterTopic": letters}
    running(rig, {"name": "orders", "namespace": collection.full_name, "topic": f"{rig.name}.unused", **options})
    collection.insert_many([message(shard, aggregateid="same", shard=shard) for shard in (3, 0, 1, 2)])
    assert sorted(each.partition for each in rig.wait_records(orders, 3)) == [0, 1, 2]
    assert "no partition 3" in rig.wait_records(letters, 1)[0].value["reason"]
