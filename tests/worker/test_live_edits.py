"""Edits to the registry, applied under write load without a restart."""

import json
import os
import signal

from tests.support.feeds import feed, mapped, ops, running, wait_feed, wait_streaming
from tests.support.load import Load


def edit(rig, worker, *mappings):
    reloads = worker.status()["registry"]["reloads"]
    rig.registry(list(mappings))
    worker.wait_for(lambda status: status["registry"]["reloads"] > reloads)


def test_each_kind_of_edit_takes_effect_and_disturbs_no_mapping(rig):
    steady, steady_topic, untouched = mapped(rig, "steady", partitions=3)
    orders, topic, mapping = mapped(rig, documents=[{"_id": n, "v": 0} for n in range(200)], partitions=3)
    worker = running(rig, untouched)
    with Load(steady, writers=1) as steady_load:
        edit(rig, worker, untouched, mapping)
        wait_streaming(worker)
        with Load(orders, writers=1) as load:
            load.let_write()
            edit(rig, worker, untouched)
            assert worker.get("/connectors").json() == ["steady"]
            load.let_write()
            edit(rig, worker, untouched, mapping)
            wait_streaming(worker)

            edit(rig, worker, untouched, mapping | {"name": "renamed"})
            assert "mongezium snapshot renamed" in wait_feed(worker, lambda feed: feed["notes"], "renamed")["notes"][0]

            rig.registry([untouched, mapping | {"snapshto": "never"}])
            error = worker.wait_for(lambda status: status["registry"]["error"])["registry"]["error"]
            assert "snapshto" in error["cause"] + error["cure"] and "snapshto" in worker.log
            load.let_write()
        records = load.assert_delivered_once(rig, topic)
        assert records[-1].value["source"]["name"] == "renamed"

        moved = rig.topic("moved")
        edit(rig, worker, untouched, mapping | {"topic": moved})
        rig.assert_mirrors(orders, moved)
        assert set(ops(rig.records(moved))) == {"r"}
        assert worker.status()["registry"]["error"] is None
    steady_load.assert_delivered_once(rig, steady_topic)


def test_a_changed_option_applies_from_the_next_commit_and_keeps_the_position(rig):
    orders, topic, mapping = mapped(rig, documents=[{"_id": 1}])
    worker = running(rig, mapping)
    rig.wait_records(topic, 1)
    rig.registry([mapping | {"jsonMode": "canonical"}])
    os.kill(worker.pid, signal.SIGHUP)
    wait_feed(worker, lambda feed: feed["notes"])
    orders.insert_one({"_id": 2})
    assert [each.value["after"] for each in rig.wait_records(topic, 2)] == [{"_id": 1}, {"_id": {"$numberInt": "2"}}]


def test_a_config_map_swap_and_rotated_secret_files_are_picked_up(rig, tmp_path):
    orders, topic, mapping = mapped(rig)
    _, _, added = mapped(rig, "added")
    url, client = tmp_path / "url", tmp_path / "client"
    url.write_text(rig.mongo_uri), client.write_text("first")
    settings = {
        "persistence": {"url": {"type": "file", "path": str(url)}},
        "stream": {"producer": rig.kafka_config | {"client.id": {"type": "file", "path": str(client)}}},
    }

    def mount(version, mappings):
        (tmp_path / version).mkdir()
        (tmp_path / version / "registry").write_text(
            json.dumps({"name": rig.name, "collections": mappings, **settings})
        )
        (tmp_path / "..next").symlink_to(version)
        (tmp_path / "..next").replace(tmp_path / "..data")

    mount("..1", [mapping])
    rig.registry_path.symlink_to("..data/registry")
    worker = running(rig)
    with Load(orders, writers=1) as load:
        mount("..2", [mapping, added])
        worker.wait_running("added")
        url.write_text(f"{rig.mongo_uri}&appName={rig.name}")
        rig.wait_until(
            lambda: list(
                rig.client.admin.aggregate([{"$currentOp": {}}, {"$match": {"appName": rig.name, "op": "getmore"}}])
            )
        )
        client.write_text("second")
        rig.wait_until(lambda: "Kafka settings have changed" in worker.log)
        worker.wait_running()
        load.let_write()
    load.assert_delivered_once(rig, topic)
    assert feed(worker)["gaps"] == 0
