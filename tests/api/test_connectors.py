"""Connectors on a real worker."""

import json

from kafka_connect import KafkaConnect
from kafka_connect_api.kafka_connect_api import Api, Cluster, Connector

from tests.api.connect import CLASS, call, config, path, start


def test_connectors_pauses_and_resets_survive_a_kill(rig):
    orders, users = config(rig, "orders"), config(rig, "users")
    rig.db.orders.insert_one({"_id": 1})
    mappings = [{"name": "file", "namespace": users["namespace"], "topic": users["topic"]}]
    worker, name = start(rig, mappings), "a/b %2F é?"
    call(worker, "POST", "/connectors", 201, {"name": name, "config": orders})
    worker.wait_running()
    rig.wait_records(orders["topic"], 1)
    call(worker, "PUT", "/connectors/file/pause", 202)
    call(worker, "PUT", path(name, "/stop"), 204)
    call(worker, "DELETE", path(name, "/offsets"), 200)
    worker.kill()
    rig.db.users.insert_one({"_id": 1})

    worker = start(rig, mappings)
    assert call(worker, "GET", path(name, "/config"), 200) == orders | {"name": name}
    worker.wait_state("STOPPED", name)
    assert call(worker, "GET", path(name, "/status"), 200)["connector"]["state"] == "STOPPED"
    assert call(worker, "GET", path(name, "/offsets"), 200) == {"offsets": []}
    call(worker, "PUT", path(name, "/resume"), 202)
    assert [each.value["op"] for each in rig.wait_records(orders["topic"], 2)] == ["r", "r"]
    assert worker.mapping("file")["state"] == "PAUSED"
    assert rig.records(users["topic"]) == []
    call(worker, "PUT", "/connectors/file/resume", 202)
    rig.assert_mirrors("users", users["topic"])


def test_an_altered_offset_is_where_the_connector_resumes(rig):
    orders, worker = config(rig, "orders"), start(rig)
    call(worker, "PUT", "/connectors/c/config", 201, orders)
    worker.wait_running()
    rig.db.orders.insert_many([{"_id": n} for n in range(3)])
    first = json.loads(rig.wait_records(orders["topic"], 3)[0].headers["resumeToken"])
    (entry,) = call(worker, "GET", "/connectors/c/offsets", 200)["offsets"]
    assert entry["partition"] == {"namespace": orders["namespace"], "topic": orders["topic"]}

    def alter(offset, status):
        call(worker, "PATCH", "/connectors/c/offsets", status, {"offsets": [entry | {"offset": offset}]})

    alter(entry["offset"], 400)
    call(worker, "PUT", "/connectors/c/stop", 204)
    for nonsense in ({}, {"z": 1}, {"resume_token": "AAAA"}, {"resumeToken": {"_data": "82"}}, {"sec": 2**32 - 1}):
        alter(nonsense, 400)
    alter(entry["offset"] | {"sec": 5}, 400)
    alter(entry["offset"], 200)
    assert call(worker, "GET", "/connectors/c/offsets", 200) == {"offsets": [entry]}
    alter({"resumeToken": first}, 200)
    call(worker, "PUT", "/connectors/c/resume", 202)
    assert [each.key["_id"] for each in rig.wait_records(orders["topic"], 5)] == [0, 1, 2, 1, 2]


def test_a_bad_request_is_refused_with_its_cause(rig):
    orders = config(rig, "orders")
    worker = start(rig, [{"name": "file", "namespace": orders["namespace"], "topic": orders["topic"]}])
    assert call(worker, "GET", "/connectors/file/config", 200) == orders | {"name": "file"}
    for method, url in (("PUT", "/config"), ("PATCH", "/config"), ("DELETE", "")):
        assert str(rig.registry_path) in call(worker, method, f"/connectors/file{url}", 409, orders)["message"]
    assert "Connector file already" in call(worker, "PUT", "/connectors/c/config", 409, orders)["message"]
    misspelt = config(rig, "users", tombstoen=True)
    assert '"tombstone"' in call(worker, "PUT", "/connectors/c/config", 400, misspelt)["message"]
    assert call(worker, "PUT", f"/connector-plugins/{CLASS}/config/validate", 200, misspelt)["error_count"] == 2
    for method, url in (("PUT", "/stop"), ("POST", "/restart"), ("POST", "/snapshot"), ("GET", "/status")):
        call(worker, method, f"/connectors/c{url}", 404)
    as_json = {"Content-Type": "application/json"}
    for body in ("", "{", "[]", '{"name": "x"}', '{"name": "\\ud800", "config": {}}', "[" * 50_000, b"\xff"):
        call(worker, "POST", "/connectors", 400, content=body, headers=as_json)
    call(worker, "POST", "/connectors", 413, {"name": "x" * 300_000})
    call(worker, "POST", "/connectors", 415, content="{}")
    assert call(worker, "GET", "/connectors", 200) == ["file"]


def test_a_password_is_never_shown_and_outlasts_its_mask(rig):
    url = rig.mongo_uri.replace("://", "://app:pw-9f2c41@")
    secured = config(rig, "orders", **{"mongodb.url": url})
    worker = start(rig)
    created = call(worker, "POST", "/connectors", 201, {"name": "c", "config": secured, "initial_state": "STOPPED"})
    shown = created["config"]
    assert shown["mongodb.url"] == url.replace("pw-9f2c41", "***")
    replies = [
        call(worker, "PUT", "/connectors/c/config", 200, shown | {"tombstone": "true"}),
        call(worker, "PATCH", "/connectors/c/config", 400, {"mongodb.url": url + "&nonsense"}),
        call(worker, "PUT", f"/connector-plugins/{CLASS}/config/validate", 200, secured | {"mongodb.uri": url}),
        call(worker, "GET", "/connectors?expand=info&expand=status", 200),
    ]
    moved = {"mongodb.url": shown["mongodb.url"].replace("127.0.0.1", "localhost")}
    assert "Send the secret itself" in call(worker, "PATCH", "/connectors/c/config", 400, moved)["message"]
    assert "pw-9f2c41" not in json.dumps(replies) + worker.log
    notes = [each.value for each in rig.records(f"{rig.name}.control") if each.value and "config" in each.value]
    assert (notes[-1]["config"]["tombstone"], notes[-1]["config"]["mongodb.url"]) == ("true", url)


def test_a_connector_whose_secret_is_gone_is_failed_until_it_is_corrected(rig):
    orders = config(rig, "orders", **{"mongodb.url": "${env:SHOP_URL}"})
    worker = start(rig, env={"MONGEZIUM_ALLOW_ENV": "SHOP_URL", "SHOP_URL": rig.mongo_uri})
    call(worker, "PUT", "/connectors/c/config", 201, orders)
    worker.wait_running()
    worker.kill()
    worker = start(rig)
    status = call(worker, "GET", "/connectors/c/status", 200)
    assert status["connector"]["state"] == status["tasks"][0]["state"] == "FAILED"
    assert "MONGEZIUM_ALLOW_ENV" in status["tasks"][0]["trace"]
    call(worker, "PATCH", "/connectors/c/config", 200, {"mongodb.url": None})
    worker.wait_running()


def test_kafka_connects_python_clients_operate_a_connector(rig):
    orders, worker = config(rig, "orders"), start(rig)
    client = KafkaConnect(worker.url)
    assert client.get_cluster_info()["kafka_cluster_id"] == rig.admin.list_topics(timeout=10).cluster_id
    assert [each["class"] for each in client.list_connector_plugins()] == [
        CLASS,
        "io.debezium.connector.mongodb.MongoDbConnector",
        "com.mongodb.kafka.connect.MongoSourceConnector",
    ]
    assert client.validate_connector_config(CLASS, orders | {"name": "c"})["error_count"] == 0
    client.create_connector({"name": "c", "config": orders})
    worker.wait_running()
    assert client.get_connector_task_status("c", 0)["state"] == "RUNNING"
    assert client.list_connector_topics("c") == {"c": {"topics": [orders["topic"]]}}
    client.pause_all_connectors()
    worker.wait_state("PAUSED")
    assert list(client.list_connectors(expand="status", state="paused")) == ["c"]
    client.resume_connector("c")
    client.restart_connector("c", include_tasks=True)

    cluster = Cluster(Api("127.0.0.1", port=worker.port))
    connector = Connector(cluster, "c")
    connector.config = connector.config | {"tombstone": True}
    assert client.get_connector_config("c")["tombstone"] == "true"
    connector.cycle_connector()
    rig.wait_until(lambda: [task.state for task in connector.tasks] == ["RUNNING"], what="the task to run")
    rig.db.orders.insert_one({"_id": 1})
    rig.assert_mirrors("orders", orders["topic"])
    cluster.root_logger = "ERROR"
    assert cluster.loggers["root"]["level"] == "ERROR"
    connector.delete()
    assert cluster.connectors == {}
