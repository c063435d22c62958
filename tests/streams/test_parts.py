"""Stream parts in a real worker."""

import json
import subprocess
import sys

import pytest
import yaml
from confluent_kafka.admin import NewPartitions
from rich.console import Console

from mongezium.check.checks import check_registry
from mongezium.cli.tail_topics import Selection
from mongezium.cli.views.status_view import view
from mongezium.worker.loading import load
from tests.support.feeds import mapped
from tests.support.parts import configure, offsets, part, produce, values

HALVE = [{"$set": {"n": {"$divide": [10, "$n"]}}}]


@pytest.mark.parametrize("delivery", ["exactly_once", "at_least_once"])
def test_keys_headers_and_tombstones_pass_through_a_tree_of_parts(rig, delivery):
    source, big, small, rejects = rig.topic("in"), *(f"{rig.name}.{each}" for each in ("big", "small", "rejects"))
    headers = {"trace": b"t", "mongezium.checkpoint": b"{}"}
    produce(rig, source, [{"n": 1}, b"not JSON", {"n": 5}, None, {"n": 0}], headers=headers)
    configure(
        rig,
        part("big", "root", big, [{"$match": {"n": {"$gt": 5}}}]),
        part("root", source, None, HALVE, onError="dead_letter", deadLetterTopic=rejects),
        part("small", "root", small, [{"$match": {"n": {"$lte": 5}}}]),
        createTopics={"partitions": 1},
        delivery=delivery,
    )
    worker = rig.start()
    assert [(each.key, each.value) for each in rig.wait_records(big, 2)] == [(0, {"n": 10}), (3, None)]
    assert [(each.key, each.headers) for each in rig.wait_records(small, 2)] == [(n, {"trace": b"t"}) for n in (2, 3)]
    unreadable, undivisible = rig.wait_records(rejects, 2)
    assert (unreadable.value_bytes, undivisible.value) == (b"not JSON", {"n": 0})
    assert unreadable.headers["mongezium.error.code"] == b"message_unreadable"
    assert undivisible.headers["mongezium.source"] == f"{source}:0:4".encode()
    rig.wait_until(lambda: offsets(worker, "root") == {0: 5})
    worker.wait_running()
    assert worker.mapping("root")["feeds"][0]["deadLetters"] == 2
    assert 'mongezium_lag_seconds{collection="",database=""' in worker.get("/metrics").text


def test_an_array_that_fits_no_topic_stops_the_part_and_loses_none_of_its_messages(rig):
    source, rejects = rig.topic("in"), rig.topic("rejects")
    produce(rig, source, [{"n": n, "text": "x" * 300_000} for n in range(5)])
    gather = [{"$per": {"amount": 5, "as": "all"}}]
    configure(rig, part("gather", source, rig.topic("out"), gather, onError="dead_letter", deadLetterTopic=rejects))
    rig.start().wait_state("FAILED")
    roomy = rig.topic("roomy", config={"max.message.bytes": 4 << 20})
    configure(rig, part("gather", source, roomy, [{"$per": {"amount": 5, "as": "renamed"}}]))
    assert [each["n"] for each in values(rig, roomy, 1)[0]["renamed"]] == [0, 1, 2, 3, 4]
    assert rig.records(rejects) == []


def test_a_rejection_commits_all_before_it_with_its_state_and_an_edit_goes_on_from_there(rig):
    source, target, rejects = rig.topic("in"), rig.topic("out"), rig.topic("rejects", 1)
    produce(rig, source, [{"n": 1}, {"n": 2}, {"n": -3}, {"n": 4}])
    total = part("total", source, None, [{"$group": {"_id": None, "n": {"$sum": "$n"}}}])
    configure(rig, total, part("share", "total", target, HALVE))
    worker = rig.start()
    worker.wait_state("FAILED")
    assert "offset 2 of partition 0" in worker.get("/connectors/share/status").json()["tasks"][0]["trace"]
    assert (offsets(worker, "total"), len(rig.records(target))) == ({0: 2}, 2)
    configure(rig, total, part("share", "total", target, HALVE, onError="dead_letter", deadLetterTopic=rejects))
    assert [each["n"] for each in values(rig, target, 3)] == [10, 10 / 3, 10 / 4]
    assert values(rig, rejects, 1) == [{"_id": None, "n": 0}]


def test_a_part_is_a_connector_that_pauses_and_takes_offsets(rig):
    source, target = rig.topic("in"), rig.topic("out")
    produce(rig, source, [{"n": n} for n in range(3)])
    configure(rig, part("root", source, None, [{"$unset": "hidden"}]), part("leaf", "root", target))
    worker = rig.start()
    http, url = worker.http, "/connectors/root/offsets"
    rig.wait_records(target, 3)
    assert worker.get("/connectors").json() == ["root", "leaf"]
    info = worker.get("/connectors/root")
    assert (info.json()["config"]["stages"], "hidden" in info.text) == ("$unset", False)
    assert worker.get("/connectors/leaf/topics").json() == {"leaf": {"topics": [source, target]}}
    assert (
        http.delete("/connectors/root").status_code == http.put("/connectors/root/config", json={}).status_code == 409
    )
    assert http.delete(url).status_code == 400

    http.put("/connectors/leaf/pause").raise_for_status()
    worker.wait_state("PAUSED")
    console = Console(width=200, record=True)
    console.print(view(worker.status()))
    assert "It rests while leaf does" in console.export_text()
    assert Selection(load(rig.registry_path), ["leaf"]).topics() == {target}
    assert http.post("/connectors/root/snapshot").status_code == 400
    produce(rig, source, [{"n": 3}])
    http.put("/connectors/root/stop").raise_for_status()
    assert offsets(worker, "root") == {0: 3}

    def patch(partition, offset):
        where = {"kafka_topic": source, "kafka_partition": partition}
        return http.patch(url, json={"offsets": [{"partition": where, "offset": {"kafka_offset": offset}}]}).status_code

    assert [patch(0, 99), patch(7, 0), patch(0, "1")] == [400, 400, 400]
    http.delete(url).raise_for_status()
    assert offsets(worker, "root") == {}
    assert patch(0, 2) == 200
    for name in ("root", "leaf"):
        http.put(f"/connectors/{name}/resume").raise_for_status()
    assert [each["n"] for each in values(rig, target, 5)] == [0, 1, 2, 2, 3]


def test_check_names_a_missing_input_and_creates_nothing(rig):
    counting = part("count", f"{rig.name}.absent", rig.topic("out"), [{"$count": "n"}])
    findings = check_registry(load(configure(rig, counting)))
    assert [(each.subject, each.code) for each in findings if each.outcome != "ok"] == [
        (f"{rig.name}.absent", "topic_missing")
    ]
    assert {"pipeline", "consumer_group"} <= {each.check for each in findings}
    assert [each for each in rig.admin.list_topics(timeout=30).topics if rig.name in each] == [f"{rig.name}.out"]


def test_a_worker_without_pipelines_imports_no_stage():
    script = "import sys, mongezium.api.app; print([each for each in sys.modules if 'mongezium.stages' in each])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.slow
def test_a_part_outlives_its_groups_offsets_and_follows_new_partitions_and_a_recreated_topic(rig):
    source, target = rig.topic("in"), rig.topic("out")
    produce(rig, source, [{"n": 0}])
    configure(rig, part("copy", source, target))
    worker = rig.start()
    rig.wait_records(target, 1)
    worker.kill()
    group = f"{rig.name}.part.copy"
    rig.admin.delete_consumer_groups([group])[group].result(30)
    rig.start().wait_running()
    rig.admin.create_partitions([NewPartitions(source, 2)])[source].result(30)
    produce(rig, source, [{"n": 1}], partition=1)
    rig.wait_records(target, 2)
    rig.admin.delete_topics([source])[source].result(30)
    produce(rig, rig.topic("in"), [{"n": 2}, {"n": 3}])
    assert values(rig, target, 4) == [{"n": n} for n in range(4)]


def test_an_input_that_is_recreated_unseen_is_read_once_from_its_start(rig):
    source, target = rig.topic("in"), rig.topic("out")
    produce(rig, source, [{"n": 0}])
    configure(rig, part("copy", source, target))
    worker = rig.start()
    sent = [{"n": 0}]
    for count in range(2, 6):  # each topic outgrows the last, so the old offset is valid in it
        assert values(rig, target, len(sent)) == sent
        worker.freeze()
        rig.admin.delete_topics([source])[source].result(30)
        produce(rig, rig.topic("in"), fresh := [{"n": len(sent) + n} for n in range(count)])
        worker.thaw()
        sent += fresh
    assert values(rig, target, len(sent)) == sent


def test_the_applications_of_json_streams_give_their_recorded_messages(third_party, rig):
    contents = "application.yaml", "test/topics/from/*/*.json", "test/topics/to/*/*.json"
    cases = [third_party(f"json-streams/app{number}", *contents) for number in (2, 3, 28, 40)]
    parts, expected = [], {}

    def documents(folder):
        return [json.loads(each.read_text()) for each in sorted(folder.glob("*.json"))]

    for case in cases:
        for folder in case.glob("test/preload/*"):
            rig.db[folder.name].insert_many(documents(folder))
        for folder in case.glob("test/topics/from/*"):
            produce(rig, rig.topic(f"{case.name}.{folder.name}"), documents(folder))
        expected |= {rig.topic(f"{case.name}.{each.name}"): documents(each) for each in case.glob("test/topics/to/*")}
        for each in yaml.safe_load((case / "application.yaml").read_text())["parts"]:
            parts.append(
                each | {key: f"{rig.name}.{case.name}.{each[key]}" for key in ("name", "fromTopic", "toTopic")}
            )
    configure(rig, *parts)
    rig.start().wait_running()
    assert expected
    for topic, messages in expected.items():
        found = values(rig, topic, len(messages))
        assert sorted(found, key=lambda each: each["_id"]) == sorted(messages, key=lambda each: each["_id"])


def test_a_cursor_group_that_is_named_like_a_part_s_task_runs_beside_it(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}], cursorGroup="part:copy")
    copies = rig.topic("copies")
    rig.registry([mapping], parts=[part("copy", topic, copies, [{"$match": {}}])])
    worker = rig.start()
    assert len(rig.wait_records(copies, 1)) == 1
    orders.insert_one({"_id": 2})
    assert len(rig.wait_records(copies, 2)) == len(rig.records(topic)) == 2
    assert worker.mapping("orders")["feeds"][0]["group"] != worker.mapping("copy")["feeds"][0]["group"]
