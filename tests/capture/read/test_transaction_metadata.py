"""`debezium.transactionTopic`: each transaction gets one BEGIN and one END, whose counts are those of the topics."""

from collections import Counter
from contextlib import contextmanager

import pytest

from mongezium.sandbox import MongoDB, ShardedCluster
from tests.support.feeds import feed, mapped, running, wait_feed
from tests.support.services import MONGODB_VERSION


@pytest.fixture
def server():
    with MongoDB(MONGODB_VERSION, auth=True) as server:
        yield server


@pytest.fixture
def cluster():
    with ShardedCluster(MONGODB_VERSION, quick_noops=True) as cluster:
        yield cluster


@contextmanager
def transaction(rig):
    with rig.client.start_session() as session, session.start_transaction():
        yield {"session": session}


def counted(rig, **debezium):
    """The transaction topic, and the options of a mapping that uses it."""
    topic = rig.topic("transaction")
    return topic, {"format": "debezium", "debezium": {"transactionTopic": topic, **debezium}}


def by_pattern(rig, *collections):
    """Creates them, with a topic each. Returns the topics, and a mapping for the rig's databases."""
    for each in collections:
        each.database.create_collection(each.name)
    pattern = {"name": "orders", "namespacePattern": rf"{rig.name}\w*\.[a-z]+", "topic": f"{rig.name}.{{collection}}"}
    return [rig.topic(each.name) for each in collections], pattern


def places(records):
    blocks = [each.value["transaction"] for each in records]
    return [block and (block["total_order"], block["data_collection_order"]) for block in blocks]


def counts(end):
    assert end["event_count"] == sum(each["event_count"] for each in end["data_collections"])
    return {each["data_collection"]: each["event_count"] for each in end["data_collections"]}


def wait_streaming_all(rig, worker, count):
    rig.wait_until(lambda: [each["phase"] for each in worker.mapping("orders")["feeds"]] == ["streaming"] * count)


def test_a_transaction_over_two_databases_is_numbered_as_one_without_what_is_left_out(rig):
    orders, stock = rig.db.orders, rig.client[f"{rig.name}b"].stock
    topics, mapping = by_pattern(rig, orders, stock)
    boundaries, options = counted(rig, version="2.5")
    worker = running(rig, mapping | options | {"filter": {"draft": None}, "operations": ["insert", "update"]})
    wait_streaming_all(rig, worker, 2)
    with transaction(rig) as joint:
        orders.insert_one({"_id": 1}, **joint)
        stock.insert_many([{"_id": 1}, {"_id": 2, "draft": True}], **joint)
        rig.db.UNMAPPED.insert_one({}, **joint)
        orders.update_one({"_id": 1}, {"$set": {"n": 1}}, **joint)
        stock.delete_one({"_id": 1}, **joint)
    # The END does not wait for a later write.
    begin, end = rig.wait_records(boundaries, 2)
    with transaction(rig) as joint:
        orders.insert_one({"draft": True}, **joint)
    orders.insert_one({"_id": 2})

    changes = rig.wait_records(topics[0], 3) + rig.wait_records(topics[1], 1)
    assert places(changes) == [(1, 1), (3, 2), None, (2, 1)]
    source, replica_set = changes[0].value["source"], rig.client.admin.command("hello")["setName"]
    identifier = f"{source['lsid']}:{source['txnNumber']}"
    assert {begin.key["id"], end.key["id"], changes[3].value["transaction"]["id"]} == {identifier}
    assert begin.value == {
        "status": "BEGIN", "id": identifier, "event_count": None, "data_collections": None, "ts_ms": source["ts_ms"],
    }  # fmt: skip
    assert source["rs"] == replica_set
    assert counts(end.value) == {f"{replica_set}.{orders.full_name}": 2, f"{replica_set}.{stock.full_name}": 1}
    assert len(rig.records(boundaries)) == 2


def test_a_feed_that_stops_and_is_killed_within_a_transaction_goes_on_counting(rig):
    boundaries, options = counted(rig)
    orders, topic, mapping = mapped(rig, config={"max.message.bytes": 100_000}, **options)
    worker = running(rig, mapping)
    with transaction(rig) as joint:
        orders.insert_many(({"_id": n, "text": "x" * 200_000 * (n == 300)} for n in range(700)), **joint)
    wait_feed(worker, lambda feed: feed["error"])
    assert (len(rig.records(topic)), [each.value["status"] for each in rig.records(boundaries)]) == (300, ["BEGIN"])
    worker.kill()

    rig.registry([mapping | {"fields": {"exclude": ["text"]}, "snapshot": "never"}])
    rig.start()
    assert places(rig.wait_records(topic, 700)) == [(n, n) for n in range(1, 701)]
    begin, end = rig.wait_records(boundaries, 2)
    assert (begin.key, counts(end.value)) == (end.key, {orders.full_name: 700})


@pytest.mark.slow
def test_slices_send_one_pair_for_each_of_many_transactions(rig):
    boundaries, options = counted(rig)
    orders, topic, mapping = mapped(rig, slices=3, snapshot="never", **options)
    wait_streaming_all(rig, running(rig, mapping), 3)
    for size in range(1, 21):
        with transaction(rig) as joint:
            orders.insert_many([{} for _ in range(size)], **joint)
    blocks = [each.value["transaction"] for each in rig.wait_records(topic, 210)]
    sizes = Counter(each["id"] for each in blocks)
    assert {(each["id"], each["total_order"]) for each in blocks} == {
        (identifier, order + 1) for identifier, size in sizes.items() for order in range(size)
    }
    stories = {}
    for each in rig.wait_records(boundaries, 40):
        stories.setdefault(each.key["id"], []).append((each.value["status"], each.value["event_count"]))
    assert stories == {identifier: [("BEGIN", None), ("END", size)] for identifier, size in sizes.items()}


@pytest.mark.slow
def test_a_user_who_may_watch_one_database_gets_its_counts_and_a_note(server, make_rig, kafka):
    rig = make_rig(server.uri, kafka.bootstrap)
    roles = [{"role": role, "db": rig.name} for role in ("read", "dbAdmin")]
    rig.client.admin.command("createUser", "worker", pwd="secret", roles=roles)
    _, mapping = by_pattern(rig, rig.db.orders, rig.db.stock)
    boundaries, options = counted(rig)
    worker = running(rig, mapping | options, persistence={"url": server.uri_for("worker", "secret")})
    wait_streaming_all(rig, worker, 2)
    with transaction(rig) as joint:
        rig.db.orders.insert_one({}, **joint)
        rig.db.stock.insert_one({}, **joint)
    assert counts(rig.wait_records(boundaries, 2)[1].value) == {f"{rig.name}.orders": 1, f"{rig.name}.stock": 1}
    wait_feed(worker, lambda feed: "may not watch the whole cluster" in str(feed["notes"]))


@pytest.mark.peers
def test_through_mongos_each_shards_share_of_a_transaction_is_counted(cluster, make_rig, kafka):
    rig = make_rig(cluster.uri, kafka.bootstrap)
    boundaries, options = counted(rig)
    orders, topic, mapping = mapped(rig, snapshot="never", **options)
    cluster.shard_collection(orders.full_name, "_id", 1000)
    worker = running(rig, mapping)
    for ids in (range(500), range(700, 1400)):
        with transaction(rig) as joint:
            orders.insert_many(({"_id": n} for n in ids), **joint)
    blocks = [each.value["transaction"] for each in rig.wait_records(topic, 1200)]
    values = [each.value for each in rig.records(boundaries)]
    assert [each["status"] for each in values] == ["BEGIN", "END"] * (len(values) // 2)
    ends = values[1::2]
    assert [ends[0]["event_count"], sorted(each["event_count"] for each in ends[1:])] in (
        [500, [300, 400]],
        [500, [700]],
    )
    expected = Counter((end["id"], order + 1) for end in ends for order in range(end["event_count"]))
    assert Counter((each["id"], each["total_order"]) for each in blocks) == expected
    assert feed(worker)["error"] is None
