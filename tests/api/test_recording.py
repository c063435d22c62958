"""Replays a recording of real Kafka Connect, with this connector's properties in place of Debezium's."""

import json

from tests.api.connect import CLASS, config, start

# By the exchange's number: our status, and why it is not Kafka Connect's.
DIFFERENCES = {
    47: (400, "a nonsense offset is refused"),
    49: (400, "so is a partition that the connector does not have"),
    **dict.fromkeys((60, 84, 85, 88, 89, 94, 106), (400, "a malformed body is the client's fault, not a 500")),
    **dict.fromkeys((76, 77, 79), (404, "an unknown connector is not a 500")),
}
OTHER_BODIES = {
    48: "the nonsense offset was not stored",
    58: "a paused connector has its task from the start",
    59: "the same",
    104: "a misspelt property is an error",
    109: "the loggers have other names",
    118: "restarting a task that does not exist leaves no ghost",
}
# Same shape, but the words name this connector's properties or say more.
OTHER_WORDS = {26, 45, 50, 87, 90, 91, 92, 93, 95, 105}
RENAMED = {
    "max.batch.size": "snapshotChunkSize",
    "tombstones.on.delete": "tombstone",
    "snapshot.mode": "snapshot",
    "capture.mode": "images",
}
DROPPED = ("key.converter", "value.converter", "poll.", "collection.", "mongodb.", "producer.", "topic.prefix")
EXACT = ("name", "state", "type", "id", "task", "connector", "error_code", "message", "status", "level")


def ours(rig, body):
    if not isinstance(body, dict):
        return body
    if "config" in body:
        return body | {"config": ours(rig, body["config"])}
    result = {RENAMED.get(key, key): value for key, value in body.items() if not key.startswith(DROPPED)}
    if "topic.prefix" in body:
        result = config(rig, body["topic.prefix"]) | result
    if body.get("connector.class", "").startswith("io.debezium"):
        result["connector.class"] = CLASS
    if "producer.override.max.request.size" in body:
        result |= {"topic": f"{rig.name}.absent", "createTopics": "false"}
    if "mongodb.password" in body:
        result["mongodb.url"] = rig.mongo_uri.replace("://", f"://u:{body['mongodb.password']}@")
    for entry in result.get("offsets", ()):
        if "server_id" in entry["partition"]:
            entry["partition"] = dict.fromkeys(("namespace", "topic"), f"{rig.name}.rest")
            entry["offset"] = {"sec": rig.client.admin.command("hello")["operationTime"].time, "ord": 0}
    return result


def outline(value, key="", words=True):
    """What has to be the same in both: keys, types, lengths and the values that clients act on."""
    if key in ("config", "partition", "groups", "last_modified"):
        return bool(value)
    if key == "configs":
        return outline(value[0]["definition"]), sorted(value[0]["value"])
    if key == "error_count":
        return value > 0
    if isinstance(value, dict):
        if "connector.class" in value:
            return "a config"
        value = {name: each for name, each in value.items() if name != "mongezium_version"}
        if "configs" in value:
            value = value | {"name": "a class"}
        return {name: outline(each, name, words) for name, each in value.items()}
    if isinstance(value, list):
        if value and isinstance(value[0], dict) and value[0].keys() & {"class", "documentation"}:
            return sorted(value[0])
        return [outline(each, key, words) for each in value]
    return value if key in EXACT and (words or key != "message") else type(value).__name__


def send(rig, worker, request):
    url = request["path"].replace("io.debezium.connector.mongodb.MongoDbConnector", CLASS)
    url = url.replace("MongoDbConnector", "MongeziumConnector")
    body = ours(rig, request["body"])
    content = request.get("raw_body", None if body is None else json.dumps(body))
    headers = {"Content-Type": request.get("content_type", "application/json")}
    return worker.http.request(request["method"], url, content=content, headers=headers)


def difference(number, reply, recorded):
    status = DIFFERENCES[number][0] if number in DIFFERENCES else recorded["status"]
    if reply.status_code != status:
        return f"{reply.status_code} {reply.text}, not {status}"
    if number in DIFFERENCES or number in OTHER_BODIES:
        return None
    if missing := [name for name in recorded["headers"] if name not in reply.headers]:
        return f"no header {missing}"
    words = number not in OTHER_WORDS
    got, wanted = outline(reply.json() if reply.content else "", "", words), outline(recorded["body"], "", words)
    # Our logger did not exist before, so setting it changes it.
    return None if got == wanted or (number == 112 and isinstance(got, list)) else f"{got}, not {wanted}"


def test_the_recorded_exchanges_get_kafka_connects_answers(third_party, rig):
    exchanges = json.loads(third_party("connect-rest.json").read_text())["exchanges"]
    worker, found = start(rig), {}

    def matches(number):
        reply = send(rig, worker, exchanges[number]["request"])
        assert "dummy-pw" not in reply.text
        found[number] = difference(number, reply, exchanges[number]["response"])
        return not found[number]

    for number, exchange in enumerate(exchanges):
        if number == 58:
            # The recording leaves out the deletion between its two connectors of this name.
            worker.http.delete("/connectors/c3")
        if exchange["request"]["method"] == "GET":
            rig.wait_until(lambda n=number: matches(n), 30, lambda n=number: f"exchange {n}: {found[n]}")
        else:
            matches(number)
        if number == 60:
            worker.http.delete("/connectors/c3")
        if number in (33, 34, 36):
            worker.wait_running("c1")
    assert {number: text for number, text in found.items() if text} == {}
