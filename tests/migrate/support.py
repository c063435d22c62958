"""Runs the command, and stands in for Kafka Connect where a real one cannot be made to do something."""

import json
import os
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager

import bson
import httpx
from confluent_kafka import Producer

from tests.support.web import json_reply, web_server
from tests.support.worker import AMBIENT

DEBEZIUM = "io.debezium.connector.mongodb.MongoDbConnector"
MONGO_KAFKA = "com.mongodb.kafka.connect.MongoSourceConnector"
JSON, STRING = "org.apache.kafka.connect.json.JsonConverter", "org.apache.kafka.connect.storage.StringConverter"


def debezium(rig, collection="orders", **more):
    """It names no converter."""
    return {
        "connector.class": DEBEZIUM,
        "mongodb.connection.string": rig.mongo_uri,
        "topic.prefix": rig.name,
        "collection.include.list": f"{rig.name}[.]{collection}",
        **more,
    }


def mongo_kafka(rig, collection="orders", **more):
    where = {"connection.uri": rig.mongo_uri, "database": rig.name, "collection": collection}
    return {"connector.class": MONGO_KAFKA, **where, "topic.prefix": rig.name, **more}


def launch(old_url, new_url, *options, name="cdc"):
    command = [sys.executable, "-m", "mongezium", "migrate", name, "--from", old_url, "--url", new_url, *options]
    environment = {key: value for key, value in os.environ.items() if key not in AMBIENT}
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)


def migrate(old_url, new_url, *options, code=0, name="cdc"):
    """What the command printed."""
    with launch(old_url, new_url, *options, name=name) as process:
        try:
            output = process.communicate(timeout=240)[0]
        finally:
            process.kill()
    print(output)
    assert process.returncode == code, output
    return output


def produce(rig, topic, records, **options):
    """Keys and values, placed as Kafka Connect places them."""
    producer = Producer(rig.kafka_config | {"partitioner": "murmur2_random"})
    for key, value in records:
        producer.produce(topic, value, key, **options)
    assert producer.flush(30) == 0


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def offset_after(event):
    time = event["clusterTime"]
    return {"sec": time.time, "ord": time.inc, "resume_token": b64encode(bson.encode(event["_id"])).decode()}


@contextmanager
def relay(url, intercept):
    """Passes requests on to `url`. `intercept(request, pass_on)` gives the reply."""
    with web_server() as server, httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False) as http:

        def pass_on(request):
            headers = {"Content-Type": "application/json"}
            reply = http.request(request.method, request.path, content=request.body, headers=headers)
            return reply.status_code, headers, reply.content

        server.reply = lambda request: intercept(request, pass_on)
        yield server.url


class PretendedConnect:
    """Has the connector `cdc`, and writes nothing. `lacks` are the last parts of the paths that it does not know."""

    def __init__(self, config, partition, offset, version="3.6.1.Final"):
        self.config, self.version = config, version
        self.offsets = [{"partition": partition, "offset": offset}]
        self.state, self.lacks, self.changes = "RUNNING", (), []

    @contextmanager
    def serving(self):
        with web_server() as server:
            server.reply, self.requests = self._reply, server.requests
            yield server.url

    def _reply(self, request):
        route = request.path.removeprefix("/connectors/cdc").strip("/")
        tasks = [] if self.state == "STOPPED" else [{"id": 0, "state": self.state}]
        replies = {
            "": {"version": "3.4.1"},
            "connectors": ["cdc"],
            "connector-plugins": [{"class": self.config["connector.class"], "version": self.version}],
            "config": self.config,
            "status": {"connector": {"state": self.state}, "tasks": tasks},
            "offsets": {"offsets": self.offsets},
        }
        if route in self.lacks or (request.method == "GET" and route not in replies):
            return json_reply({"error_code": 404, "message": "HTTP 404 Not Found"}, 404)
        if request.method == "GET":
            return json_reply(replies[route])
        self.changes.append(route)
        if route == "offsets":
            self.offsets = json.loads(request.body)["offsets"]
        else:
            self.state = {"stop": "STOPPED", "resume": "RUNNING", "pause": "PAUSED"}[route]
        return json_reply({})
