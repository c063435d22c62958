"""Source partitions, listed in the registry or in a manifest document."""

import json
import time

import pytest
from bson import Int64, json_util
from confluent_kafka.admin import NewPartitions

from mongezium.sandbox import Proxy
from mongezium.state.lineage import Lineage
from tests.support.feeds import delete_topics, running, wait_error, wait_feed, wait_streaming
from tests.verify.commands import mongezium, verify


def descriptor(rig, number, **more):
    name = f"orders_{number}"
    if name not in rig.db.list_collection_names():
        rig.db.create_collection(name)
    return {"partitionId": number, "epoch": 1, "sourceId": name, "database": rig.name, "collection": name, **more}


def placed(rig, topic, count):
    return [(record.partition, record.key["_id"]) for record in rig.wait_records(topic, count)]


def wait_broken(worker, rule):
    def broken(status):
        [mapping] = status["mappings"]
        return (mapping["error"] or {}).get("code") == f"manifest_{rule}" and not mapping["feeds"]

    [mapping] = worker.wait_for(broken, what=rule)["mappings"]
    assert mapping["state"] == "FAILED"
    return mapping["error"]["cause"]


class Discovered:
    def __init__(self, rig, **options):
        self.rig, self.topic = rig, rig.topic("orders", 3)
        source = {"database": rig.name, "collection": "manifests", "id": "orders"}
        rig.registry([{"topic": self.topic, "partitionManifest": source, "maxPartitionCount": 4, **options}])

    def publish(self, generation, *partitions):
        document = {"schemaVersion": 1, "generation": Int64(generation), "partitions": list(partitions)}
        self.rig.db.manifests.replace_one({"_id": "orders"}, document, upsert=True)


def test_each_collection_goes_to_its_partition_and_the_next_is_appended_live(rig, tiny_oplog):
    topic, first = rig.topic("orders", 3), descriptor(rig, 0)
    # The same namespace, on another server.
    remote = tiny_oplog.client[rig.name].orders_0
    second = first | {"partitionId": 1, "sourceId": "remote", "connectionRef": "remote"}
    rig.db.orders_0.insert_many([{"_id": "0:a"}, {"_id": "0:b"}])
    remote.insert_one({"_id": "1:a"})
    top = {"connections": {"remote": {"type": "mongodb", "config": {"url": tiny_oplog.uri}}}, "heartbeatSeconds": 1}
    worker = running(rig, {"topic": topic, "sourcePartitions": [first, second]}, **top)
    assert placed(rig, topic, 3) == [(0, "0:a"), (0, "0:b"), (1, "1:a")]
    rig.registry([{"topic": topic, "sourcePartitions": [first, second, descriptor(rig, 2)]}], **top)
    rig.db.orders_2.insert_one({"_id": "2:a"})
    rig.wait_records(topic, 4)
    worker.kill()
    remote.insert_one({"_id": "1:b"})
    running(rig)
    assert placed(rig, topic, 5) == [(0, "0:a"), (0, "0:b"), (1, "1:a"), (1, "1:b"), (2, "2:a")]
    assert {feed["outcome"] for feed in verify(rig).values()} == {"equal"}
    assert mongezium("check", rig.registry_path).returncode == 0


def test_a_partition_starts_exactly_at_the_offset_that_the_command_prints(rig):
    manifest = Discovered(rig, snapshot="never")
    first, second = descriptor(rig, 0), descriptor(rig, 1)
    manifest.publish(1, first)
    worker = running(rig)
    manifest.publish(2, first, second)
    assert "initialOffset" in wait_broken(worker, "offset_missing")
    rig.db.command("collMod", "orders_1", changeStreamPreAndPostImages={"enabled": True})
    rig.db.orders_1.insert_one({"_id": "before"})
    printed = mongezium("offset", f"{rig.name}.orders_1", "--file", rig.registry_path).stdout
    rig.db.orders_1.insert_one({"_id": "after"})
    rig.db.orders_0.insert_one({"_id": "meanwhile"})
    manifest.publish(2, first, second | json_util.loads(printed))
    assert placed(rig, manifest.topic, 2) == [(0, "meanwhile"), (1, "after")]


def test_each_broken_rule_is_named_and_stops_every_partition_until_it_is_mended(rig):
    manifest = Discovered(rig)
    a, b, c, d, e = (descriptor(rig, number) for number in range(5))
    manifest.publish(2, a, b)
    worker = running(rig)
    breaches = [
        ("descriptor_changed", "epoch", 2, [a, b | {"epoch": 2}]),
        ("prefix_rewritten", "sourceId", 3, [a | {"sourceId": "other"}, b, c]),
        ("partition_removed", "partition 1", 3, [a]),
        ("invalid", "not valid", 3, [a, b, d]),
        ("generation_went_back", "2 to 1", 1, [a, b]),
        ("generation_unchanged", "still 2", 2, [a, b, c]),
        ("connection_not_allowed", "elsewhere", 3, [a, b, c | {"connectionRef": "elsewhere"}]),
        ("too_many_partitions", "maxPartitionCount", 3, [a, b, c, d, e]),
        ("too_few_topic_partitions", "only 3", 3, [a, b, c, d]),
    ]
    for rule, words, generation, partitions in breaches:
        manifest.publish(generation, *partitions)
        assert words in wait_broken(worker, rule)
        if rule != "descriptor_changed":
            rig.db.orders_0.insert_one({"_id": rule})
    assert rig.records(manifest.topic) == []
    rig.admin.create_partitions([NewPartitions(manifest.topic, 4)])[manifest.topic].result(30)
    rig.db.orders_3.insert_one({"_id": "last"})
    assert placed(rig, manifest.topic, 9) == [*((0, rule) for rule, *_ in breaches[1:]), (3, "last")]


def test_what_changed_while_the_worker_was_down_is_refused(rig):
    topic, (a, b) = rig.topic("orders", 2), (descriptor(rig, number) for number in range(2))
    rig.db.orders_1.insert_one({"_id": 1})
    worker = running(rig, {"topic": topic, "snapshot": "when_needed", "sourcePartitions": [a, b]})
    rig.wait_records(topic, 1)
    for rule, partitions in (("partition_removed", [a]), ("descriptor_changed", [a | {"epoch": 7}, b])):
        worker.kill()
        rig.registry([{"topic": topic, "snapshot": "when_needed", "sourcePartitions": partitions}])
        wait_broken(worker := rig.start(), rule)
    assert "has changed" in mongezium("check", rig.registry_path).stdout
    worker.kill()
    rig.db.orders_1.drop()
    rig.db.orders_1.insert_one({"_id": 2})
    rig.registry([{"topic": topic, "snapshot": "when_needed", "sourcePartitions": [a, b]}])
    wait_broken(worker := rig.start(), "uuid_changed")
    worker.kill()
    delete_topics(rig, f"{rig.name}.control", f"{rig.name}.state")
    rig.start().wait_for(lambda status: (status["mappings"][0]["error"] or {}).get("code") == "manifest_uuid_changed")
    assert placed(rig, topic, 1) == [(1, 1)]


def test_no_edit_puts_one_collection_in_two_partitions(rig):
    topic, first = rig.topic("orders", 2), descriptor(rig, 0)
    top = {"connections": {"again": {"type": "mongodb", "config": {"url": rig.mongo_uri}}}}
    worker = running(rig, {"name": "orders", "topic": topic, "sourcePartitions": [first]}, **top)
    twice = [first, first | {"partitionId": 1, "sourceId": "again", "connectionRef": "again"}]
    rig.registry([{"name": "orders", "topic": topic, "sourcePartitions": twice}], **top)
    assert "one collection" in wait_broken(worker, "invalid")
    rig.registry([{"name": "orders", "topic": topic, "namespace": f"{rig.name}.orders_0"}])
    wait_error(worker, "manifest_partition_removed")


def test_an_edit_applies_while_another_partitions_server_is_down(rig):
    topic, partitions = rig.topic("orders", 2), [descriptor(rig, 0), descriptor(rig, 1, connectionRef="far")]
    mapping = {"name": "orders", "topic": topic, "sourcePartitions": partitions}
    with Proxy(rig.client.address[1]) as proxy:
        url = f"mongodb://{proxy.address}/?directConnection=true&serverSelectionTimeoutMS=500"
        top = {"connections": {"far": {"type": "mongodb", "config": {"url": url}}}}
        worker = running(rig, mapping, **top)
    before = wait_streaming(worker)["revision"]
    worker.wait_state("RESTARTING")
    rig.registry([mapping | {"fields": {"exclude": ["secret"]}}], **top)
    wait_feed(worker, lambda feed: feed["revision"] != before and feed["state"] == "RUNNING")
    rig.db.orders_0.insert_one({"_id": 1, "secret": 2})
    assert rig.wait_records(topic, 1)[0].value["after"] == {"_id": 1}


def test_a_snapshot_on_request_sweeps_only_its_own_partition(rig):
    topic, partitions = rig.topic("orders", 2), [descriptor(rig, number) for number in range(2)]
    rig.db.orders_0.insert_many([{"_id": 1, "n": 1}, {"_id": 2, "n": 2}])
    rig.db.orders_1.insert_one({"_id": 3, "n": 1})
    mapping = {"name": "orders", "topic": topic, "sourcePartitions": partitions}
    worker = running(rig, mapping)
    rig.wait_records(topic, 3)
    worker.terminate()
    worker = running(rig, mapping | {"filter": {"n": 1}})
    worker.http.post("/connectors/orders/snapshot").raise_for_status()
    assert [(each.partition, each.key["_id"]) for each in rig.wait_records(topic, 6) if not each.value["after"]] == [
        (0, 2)
    ]


@pytest.mark.parametrize(
    ("ids", "more", "words"),
    [([0, 2], {}, "1 is skipped"), ([0, 0], {}, "0 is used twice"), ([0], {"connectionRef": "x"}, "has no entry")],
)
def test_a_wrong_list_in_the_registry_is_exit_2(rig, ids, more, words):
    partitions = [{"partitionId": n, "sourceId": f"s{n}", "namespace": f"a.c{n}", **more} for n in ids]
    done = mongezium("check", rig.registry([{"topic": "t", "sourcePartitions": partitions}]))
    assert (done.returncode, words in done.stderr) == (2, True)


def test_a_stored_lineage_of_version_1_opens():
    stored = (
        b'{"v":1,"topic":"id","generation":3,"partitions":[{"partitionId":0,"epoch":2,"sourceId":"s","connectionRef":"a",'
        b'"database":"d","collection":"c","collectionUuid":"00000000-0000-0000-0000-000000000001",'
        b'"initialOffset":{"resumeToken":{"_data":"826B2E35A2000000012B0429296E1404"}}}]}'
    )
    lineage = Lineage.of({b"lineage/t": stored}, "t")
    assert (lineage.generation, lineage.partitions[0].epoch, lineage.partitions[0].namespace) == (3, 2, "d.c")
    assert json.loads(lineage.record("t")[b"lineage/t"]) == json.loads(stored)


def test_the_spool_is_not_tidied_while_a_manifest_hides_its_feeds(rig):
    parked = rig.tmp_path / "spool" / "parked-0123456789abcdef"
    parked.mkdir(parents=True)
    (parked / "000000000001.spool").write_bytes(b"MONGEZIUM-SPOOL\x01")
    source = {"database": rig.name, "collection": "manifests", "id": "orders"}
    rig.registry([{"topic": rig.topic("orders", 3), "partitionManifest": source}], spool={"directory": "spool"})
    worker = rig.start()
    wait_broken(worker, "missing")
    # Long enough for two rounds of housekeeping.
    time.sleep(11)
    assert "spool_orphaned" not in worker.log
    manifest = {"_id": "orders", "schemaVersion": 1, "generation": 1, "partitions": [descriptor(rig, 0)]}
    rig.db.manifests.insert_one(manifest)
    assert str(parked) in worker.wait_for(lambda status: status["warnings"])["warnings"][0]
