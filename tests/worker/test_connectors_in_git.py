"""Connector files on real workers, with real MongoDB and Kafka."""

import json
import subprocess
import sys

import pytest

from tests.api.connect import call, config, path
from tests.deployment.pod import project
from tests.support.load import Load


def debezium(rig, collection, **more):
    return {
        "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
        "mongodb.connection.string": "${env:SHOP_URL}",
        "topic.prefix": rig.name,
        "collection.include.list": f"{rig.name}.{collection}",
        **more,
    }


def environment(rig):
    servers = {"MONGODB_URI": rig.mongo_uri, "SHOP_URL": rig.mongo_uri, "KAFKA_BOOTSTRAP_SERVERS": rig.bootstrap}
    return servers | {"MONGEZIUM_NAME": rig.name}


def verb(rig, *arguments):
    command = [sys.executable, "-m", "mongezium", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment(rig))


def names(status):
    return sorted(each["name"] for each in status["mappings"])


@pytest.mark.slow
def test_two_workers_follow_a_folder_through_every_kind_of_edit_and_deliver_each_change_once(rig, tmp_path):
    folder = rig.registry_path = tmp_path / "connectors"
    orders, topic = json.dumps(config(rig, "orders", name="orders")), rig.topic("orders", partitions=3)
    users = json.dumps(debezium(rig, "users", **{"topic.creation.default.partitions": "1"}))
    rig.db.users.insert_one({"_id": 1})
    project(folder, {"orders.json": orders})
    workers = [rig.start(env=environment(rig)) for _ in range(2)]

    def edit(files, reached):
        project(folder, files)
        return [each.wait_for(reached) for each in workers]

    workers[0].wait_running()
    with Load(rig.db.orders, writers=1) as load:
        for status in edit({"orders.json": orders[:-9], "users.json": users}, lambda it: "users" in names(it)):
            assert "orders.json" in status["registry"]["error"]["cause"]
            assert any(each.startswith("orders: ") and "last valid version" in each for each in status["warnings"])
        workers[1].wait_running()
        load.let_write()
        assert len(rig.wait_records(f"{rig.name}.{rig.name}.users", 1)) == 1

        worker = workers[1]
        assert call(worker, "GET", path("users", "/config"), 200) == json.loads(users) | {"name": "users"}
        (offset,) = call(worker, "GET", path("users", "/offsets"), 200)["offsets"]
        assert offset["partition"] == {"server_id": rig.name}
        assert "users.json" in call(worker, "DELETE", path("users"), 409)["message"]
        call(worker, "PUT", path("users", "/config"), 409, json.loads(users))

        edit({"renamed.json": orders}, lambda it: names(it) == ["orders"] and not it["registry"]["error"])
        load.let_write()
        held = json.dumps({"config": json.loads(orders), "initial_state": "PAUSED"})
        edit({"renamed.json": held}, lambda it: it["mappings"][0]["state"] == "PAUSED")
        assert "renamed.json" in call(worker, "PUT", path("orders", "/resume"), 409)["message"]
        call(worker, "PUT", path("orders", "/pause"), 202)
        edit({"renamed.json": orders}, lambda it: it["mappings"][0]["state"] == "RUNNING")
    load.assert_delivered_once(rig, topic)


def test_a_file_takes_over_from_http_and_the_other_verbs_see_it_beside_a_broken_one(rig, tmp_path):
    (folder := tmp_path / "cdc").mkdir()
    (folder / "broken.json").write_text("{")
    (folder / "items.json").write_text(json.dumps(config(rig, "items")))
    rig.db.users.insert_one({"_id": 1})
    rig.registry([], connectors=["cdc"], createTopics=True)
    users, topic = debezium(rig, "users"), f"{rig.name}.{rig.name}.users"
    worker = rig.start(env=environment(rig) | {"MONGEZIUM_ALLOW_ENV": "SHOP_URL"})
    worker.wait_running("items")
    assert "broken.json" in call(worker, "GET", path("broken", "/status"), 200)["connector"]["trace"]
    call(worker, "PUT", path("users", "/config"), 201, users)
    rig.wait_records(topic, 1)

    (folder / "users.json").write_text(json.dumps(users))
    worker.wait_for(lambda status: any("hidden by users of" in each for each in status["warnings"]))
    call(worker, "DELETE", path("users", "?hidden=true"), 204)
    rig.db.users.insert_one({"_id": 2})
    assert len(rig.wait_records(topic, 2)) == 2

    tailed = verb(rig, "tail", "users", "--file", rig.registry_path, "--from-beginning", "-n", "2", "--json")
    assert [json.loads(each)["topic"] for each in tailed.stdout.splitlines()] == [topic] * 2, tailed.stderr
    verified = verb(rig, "verify", rig.registry_path, "--json", "--port", str(worker.port))
    outcomes = {each["mapping"]: each["outcome"] for each in json.loads(verified.stdout)["feeds"]}
    assert outcomes == {"items": "equal", "users": "equal", "broken": "unchecked"}
    checked = verb(rig, "check", rig.registry_path, "--json")
    found = {(each["check"], each["subject"]): each["outcome"] for each in json.loads(checked.stdout)["findings"]}
    assert checked.returncode == 2 and found["topic", topic] == found["collection", f"{rig.name}.users"] == "ok"
    assert [key for key, outcome in found.items() if outcome == "failed"] == [("file", f"{folder}/broken.json:1:2")]
