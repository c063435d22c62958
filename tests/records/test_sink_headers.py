"""Kafka Connect parses every header, and Debezium's JDBC sink stops at one that comes out as a map of mixed values."""

import json
import subprocess
from base64 import b64decode

import pytest
from bson import Decimal128, Int64, ObjectId
from confluent_kafka import ConsumerGroupTopicPartitions

from mongezium.sandbox.connect import Connect
from mongezium.sandbox.maven import java, maven_jars
from tests.support.feeds import mapped, running, wait_feed, wait_streaming

JDBC_SINK = "io.debezium:debezium-connector-jdbc:3.3.1.Final"
H2 = "com.h2database:h2:2.3.232"
# Hibernate finds these modules among Connect's own jars, and fails unless the plugin has them for its own Jackson.
JACKSON = [
    f"com.fasterxml.jackson.{kind}:jackson-{kind}-{name}:2.19.0"
    for kind, name in (("module", "blackbird"), ("module", "jakarta-xmlbind-annotations"), ("datatype", "jdk8"))
]
# MongoDB gives the tokens of the first three, and of the last, `_typeBits`.
IDS = [Int64(1), 2.5, Decimal128("3.50"), 4, "five", ObjectId("65f1" * 6), {"a": Int64(7)}]


@pytest.mark.slow
def test_debeziums_jdbc_sink_stores_every_record_with_connects_default_header_converter(rig, tmp_path):
    options = {"unwrap": {}, "keySchema": True, "valueSchema": True}
    orders, topic, mapping = mapped(
        rig, documents=[{"_id": "copied", "n": 0}], format="debezium", debezium=options, onHistoryLost="continue"
    )
    piped = mapping | {"name": "piped", "topic": rig.topic("piped"), "pipeline": [{"$addFields": {"payload.m": 1}}]}
    topics = [topic, piped["topic"]]
    worker = running(rig, mapping, piped)
    for name, each in zip(("orders", "piped"), topics, strict=True):
        rig.wait_records(each, 1)
        wait_streaming(worker, name)
    orders.drop()
    rig.db.create_collection("orders")
    for name in "orders", "piped":
        wait_feed(worker, lambda feed: feed["gaps"] and feed["state"] == "RUNNING", name)
    orders.insert_many([{"_id": each, "n": n} for n, each in enumerate(IDS, 1)])
    records = {each: rig.wait_records(each, len(IDS) + 1) for each in topics}
    for sent in records.values():
        assert {name for each in sent for name in each.headers} >= {"mongezium.checkpoint", "mongezium.gap"}
        assert any(b"_typeBits" in each.headers["resumeToken"] for each in sent)

    plugin, url = maven_jars(JDBC_SINK, H2, *JACKSON), f"jdbc:h2:{tmp_path}/sink;WRITE_DELAY=0;DATABASE_TO_LOWER=TRUE"
    internal = {f"{kind}.storage.topic": f"{rig.name}.connect.{kind}" for kind in ("config", "offset", "status")}
    with Connect(rig.bootstrap, [plugin], properties=internal | {"offset.flush.interval.ms": 500}) as connect:
        config = {
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "topics": ",".join(topics),
            "connection.url": url,
            "connection.username": "sink",
            "connection.password": "sink",
            "collection.name.format": "orders",
            "schema.evolution": "basic",
            "field.include.list": "n",
            **{f"{part}.converter": "org.apache.kafka.connect.json.JsonConverter" for part in ("key", "value")},
            **{f"{part}.converter.schemas.enable": True for part in ("key", "value")},
        }
        connect.create(rig.name, config)
        group = ConsumerGroupTopicPartitions(f"connect-{rig.name}")

        def stored_all():
            (reply,) = rig.admin.list_consumer_group_offsets([group]).values()
            offsets = {each.topic: each.offset for each in reply.result().topic_partitions}
            return connect.running(rig.name) and all(offsets.get(t, 0) > records[t][-1].offset for t in topics)

        rig.wait_until(stored_all, 180, "the sink to store every record")

    shell = [java(), "-cp", plugin / "*", "org.h2.tools.Shell", "-url", url, "-user", "sink", "-password", "sink"]
    table = subprocess.run([*shell, "-sql", "select * from orders"], capture_output=True, text=True, check=True).stdout
    assert sorted(int(row) for row in table.splitlines()[1:-1]) == sorted([*range(len(IDS) + 1)] * 2)


def test_a_token_is_extended_json_in_our_formats_and_all_strings_in_other_tools_and_either_is_an_offset(rig):
    orders, _, mapping = mapped(rig, snapshot="never")
    formats = ("mongezium", "full_document", "debezium", "change_stream")
    mappings = [mapping | {"name": each, "format": each, "topic": rig.topic(each)} for each in formats]
    worker = running(rig, *mappings)
    with orders.watch() as stream:
        orders.insert_many([{"_id": Int64(1)}, {"_id": Int64(2)}])
        token = next(stream)["_id"]
    headers = {each["name"]: rig.wait_records(each["topic"], 2)[0].headers["resumeToken"] for each in mappings}
    assert headers["mongezium"] == headers["full_document"] != headers["debezium"] == headers["change_stream"]
    ours, theirs = json.loads(headers["mongezium"]), json.loads(headers["debezium"])
    assert ours["_data"] == theirs["_data"] == token["_data"]
    assert b64decode(ours["_typeBits"]["$binary"]["base64"]) == b64decode(theirs["_typeBits"]) == token["_typeBits"]

    path = "/connectors/debezium"
    worker.http.put(f"{path}/stop").raise_for_status()
    worker.wait_state("STOPPED", "debezium")
    (stored,) = worker.get(f"{path}/offsets").json()["offsets"]
    change = {"offsets": [stored | {"offset": {"resumeToken": theirs}}]}
    worker.http.patch(f"{path}/offsets", json=change).raise_for_status()
    worker.http.put(f"{path}/resume").raise_for_status()
    first, second, again = rig.wait_records(mappings[2]["topic"], 3)
    assert first.key != second.key == again.key
