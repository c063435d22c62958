"""A mapping's pipeline in a running worker."""

import json

import pytest

from tests.support.feeds import feed, mapped, running, wait_error, wait_feed, wait_streaming
from tests.support.load import Load
from tests.verify.commands import mongezium

HALVE = {"$set": {"after.half": {"$divide": ["$after.n", 2]}}}


def test_each_change_is_shaped_and_routed_once_through_kills(rig):
    audit = rig.topic("audit", 2)
    orders, topic, mapping = mapped(rig, partitions=3, tombstone=True, pipeline=[{"$set": {"seen": True}}])
    routed = mapping | {"name": "routed", "topic": rig.topic("rest"), "pipeline": [{"$send": {"topic": audit}}]}
    worker = running(rig, mapping, routed | {"tombstone": False})
    with Load(orders) as load:
        for _ in range(3):
            load.let_write()
            worker.kill()
            worker = running(rig)
    load.assert_delivered_once(rig, topic)
    records = [each for each in rig.records(topic) if each.value]
    assert all(each.value["seen"] and "resumeToken" in each.headers for each in records)
    sent = rig.wait_records(audit, len(records))
    assert sorted((each.key_bytes, each.headers["resumeToken"]) for each in sent) == sorted(
        (each.key_bytes, each.headers["resumeToken"]) for each in records
    )
    assert rig.records(routed["topic"]) == []


def test_the_position_moves_on_when_everything_is_filtered_out(rig):
    orders, topic, mapping = mapped(rig, pipeline=[{"$match": {"after.keep": True}}])
    worker = running(rig, mapping, heartbeatSeconds=600)
    before = wait_streaming(worker)["position"]["resumeToken"]["_data"]
    orders.insert_one({"_id": 1})
    wait_feed(worker, lambda feed: feed["position"]["resumeToken"]["_data"] > before)
    worker.kill()
    orders.insert_one({"_id": 2, "keep": True})
    running(rig, mapping | {"pipeline": []})
    assert [each.key for each in rig.wait_records(topic, 1)] == [{"_id": 2}]


def test_a_rejected_record_stops_the_mapping_before_it_or_is_dead_lettered_with_its_payload(rig):
    counts = rig.topic("counts")
    orders, topic, mapping = mapped(rig, pipeline=[{"$probe": {"name": "all", "topic": counts}}, HALVE])
    worker = running(rig, mapping)
    wait_streaming(worker)
    orders.insert_many([{"_id": 1, "n": 4}, {"_id": 2, "n": "SECRET"}, {"_id": 3, "n": 6}])
    assert "stage 2 ($set)" in wait_error(worker, "pipeline_halted")["error"]["cause"]
    assert [each.value["after"] for each in rig.records(topic)] == [{"_id": 1, "n": 4, "half": 2}]
    letters = rig.topic("letters")
    rig.registry([mapping | {"onError": "dead_letter", "deadLetterTopic": letters}])
    assert [each.key["_id"] for each in rig.wait_records(topic, 2)] == [1, 3]
    [letter] = rig.wait_records(letters, 1)
    assert (letter.key, letter.value["payload"]["after"]["n"]) == ({"_id": 2}, "SECRET")
    assert sum(each.value["count"] for each in rig.records(counts)) == 3
    assert "SECRET" not in worker.log


def test_a_slow_stage_times_out_no_transaction_and_holds_up_no_other_mapping(rig):
    orders, topic, mapping = mapped(rig, pipeline=[{"$throttle": {"maxPerSecond": 5}}])
    other, other_topic, other_mapping = mapped(rig, "other")
    producer = rig.kafka_config | {"transaction.timeout.ms": 3000}
    worker = running(rig, mapping, other_mapping, stream={"producer": producer})
    orders.insert_many({"_id": n} for n in range(5000))
    other.insert_one({"_id": 1})
    rig.assert_mirrors(other, other_topic)
    rig.wait_records(topic, 20)
    worker.http.put("/connectors/orders/pause").raise_for_status()
    worker.wait_state("PAUSED", "orders")
    ids = [each.key["_id"] for each in rig.records(topic)]
    assert ids == list(range(len(ids))) and len(ids) < 5000
    assert feed(worker)["errors"] == {}


def test_a_pipeline_is_checked_by_mongodb_and_never_shown_or_taken_over_http(rig):
    _, topic, mapping = mapped(rig, pipeline=[{"$set": {"a": {"$plus": "SECRET"}}}])
    rig.registry([mapping])
    worker = rig.start()
    assert "$plus" in wait_error(worker, "pipeline_invalid")["error"]["cause"]
    config = worker.get("/connectors/orders/config").json()
    assert json.loads(config["pipeline"])["stages"] == ["$set"] and "SECRET" not in str(config)
    wanted = config | {"name": "again", "topic": f"{topic}2", "pipeline": '[{"$out": "x"}]'}
    reply = worker.http.post("/connectors", json={"name": "again", "config": wanted})
    assert (reply.status_code, "in the registry file" in reply.text) == (400, True)


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ({"$count": "n"}, "keeps state"),
        ({"$jslt": "a.jslt"}, "use $jq"),
        ({"$macth": {}}, 'Did you mean "$match"'),
        ({"$set": {"a": "${NO_SUCH.value}"}}, "NO_SUCH_value"),
        ({"$unwind": {"path": "$a", "newId": True}}, 'pipeline[0].$unwind.newId: Unknown key. Did you mean "newIds"'),
    ],
)
def test_a_wrong_stage_is_exit_2(rig, stage, words):
    done = mongezium("run", rig.registry([{"namespace": "a.b", "topic": "t", "pipeline": [stage]}]))
    assert done.returncode == 2
    assert words in done.stderr


def test_a_worker_without_a_pipeline_imports_no_stage(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}])
    rig.registry([mapping])
    worker = rig.start(env={"PYTHONPROFILEIMPORTTIME": "1"})
    rig.assert_mirrors(orders, topic)
    worker.get("/connectors?expand=status&expand=info")
    worker.get("/metrics")
    assert "mongezium.capture.publish" in worker.log
    assert "mongezium.stages" not in worker.log and "fastavro" not in worker.log


def test_records_that_a_transform_leaves_without_a_key_are_spread_by_their_documents(rig):
    keyless = [{"type": "ExtractField$Key", "field": "absent"}]
    _, topic, mapping = mapped(rig, documents=[{"_id": n} for n in range(20)], partitions=4, transforms=keyless)
    piped = mapping | {"name": "piped", "topic": rig.topic("piped", 4), "pipeline": [{"$set": {"seen": True}}]}
    running(rig, mapping, piped)
    plain, shaped = (
        {each.value["after"]["_id"]: (each.key_bytes, each.partition) for each in rig.wait_records(name, 20)}
        for name in (topic, piped["topic"])
    )
    assert set(plain.values()) == {(None, partition) for partition in range(4)}
    assert shaped == plain
