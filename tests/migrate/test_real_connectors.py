"""Taking over from the real connectors on a real Kafka Connect, while an application writes and a sink reads."""

import json
import re
import signal
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count

import pytest
from bson import Binary, Int64, ObjectId
from confluent_kafka import ConsumerGroupTopicPartitions

from mongezium.sandbox import ShardedCluster
from mongezium.sandbox.connect import (
    DEBEZIUM_VERSION,
    MONGODB_CONNECTOR_VERSION,
    Connect,
    debezium_plugin,
    mongodb_plugin,
)
from mongezium.sandbox.kafka import DEFAULT_VERSION
from mongezium.sandbox.maven import java, maven_jars
from tests.api.connect import call, start
from tests.migrate.support import JSON, STRING, debezium, launch, migrate, mongo_kafka, relay
from tests.records.test_sink_headers import H2, JACKSON, JDBC_SINK

DOCUMENTS = 20
OFFSETS = "/connectors/cdc/offsets"
# Kafka Connect 3.7 has these modules too, and the sink needs its own of each.
OLDER_JACKSON = [
    f"com.fasterxml.jackson.module:jackson-module-{name}:2.19.0" for name in ("jaxb-annotations", "afterburner")
]
WITH_SCHEMAS = {"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true"}
UNWRAP = {"transforms": "u", "transforms.u.type": "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"}
FIELDS = [{"name": "_id", "type": "int"}, {"name": "n", "type": "int"}]
ROWS = {
    "startup.mode": "copy_existing",
    "publish.full.document.only": "true",
    "output.format.value": "schema",
    "output.schema.value": json.dumps({"type": "record", "name": "Order", "fields": FIELDS}),
    "poll.await.time.ms": "500",
}


@contextmanager
def writing(rig):
    """Numbered updates of the documents, two to a transaction. Yields the numbers written so far."""
    written, done = [], threading.Event()

    def update(session, number):
        for each in (number, number + 1):
            rig.db.orders.update_one({"_id": each % DOCUMENTS}, {"$set": {"n": each}}, session=session)

    def write():
        with rig.client.start_session() as session:
            for number in count(0, 2):
                session.with_transaction(lambda _, number=number: update(session, number))
                written.extend((number, number + 1))
                if done.wait(0.05):
                    return

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield written
    finally:
        done.set()
        thread.join()


@contextmanager
def running(rig, plugins, config, version=DEFAULT_VERSION, **defaults):
    """Kafka Connect, once the connector `cdc` has copied the documents. Yields it with their topic."""
    # With post-images, each record holds the number of its own update.
    rig.db.create_collection("orders", changeStreamPreAndPostImages={"enabled": True})
    rig.db.orders.insert_many({"_id": each, "n": -1} for each in range(DOCUMENTS))
    topic = rig.topic(f"{rig.name}.orders", 3)
    internal = {f"{kind}.storage.topic": f"{rig.name}.connect-{kind}" for kind in ("config", "offset", "status")}
    properties = internal | {"offset.flush.interval.ms": 1000} | defaults
    quick = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
    with Connect(rig.bootstrap, plugins, properties=properties, jvm_options=quick, version=version) as connect:
        connect.create("cdc", config)
        connect.wait_running("cdc")
        rig.wait_records(topic, DOCUMENTS)
        yield connect, topic


def await_more(rig, topic):
    rig.wait_records(topic, len(rig.records(topic)) + DOCUMENTS, 90)


def updates(records):
    """The number of each update, from a Debezium envelope."""
    described = (each.value["updateDescription"] for each in records)
    return [json.loads(each["updatedFields"])["n"] for each in described if each]


def assert_each_key_stayed(records):
    partitions = defaultdict(set)
    for record in records:
        partitions[record.key_bytes].add(record.partition)
    assert [len(each) for each in partitions.values()] == [1] * DOCUMENTS


@pytest.mark.slow
@pytest.mark.timeout(280)
def test_a_take_over_under_load_and_the_way_back_have_no_snapshot_no_hole_and_the_same_partitions(rig):
    rig.db.quiet.insert_one({"_id": 1})
    worker, creation = (
        start(rig),
        {f"topic.creation.default.{each}": "1" for each in ("partitions", "replication.factor")},
    )
    config = debezium(rig, ".*", **creation)
    with running(rig, [debezium_plugin()], config, **{"key.converter": STRING}) as (connect, topic):

        def write_in_the_pause(request, pass_on):
            if request.path.endswith("/resume"):
                rig.db.between.insert_one({"_id": 1})
                rig.db.quiet.delete_one({"_id": 1})
            return pass_on(request)

        with writing(rig) as written:
            await_more(rig, topic)
            with relay(worker.url, write_in_the_pause) as url:
                output = migrate(connect.url, url)
            assert f"key.converter={STRING}" in output and not re.search("Different (key|value|schema)", output)
            await_more(rig, topic)
            rig.wait_until(lambda: f"{rig.name}.{rig.name}.between" in rig.admin.list_topics(timeout=10).topics)
            assert len(rig.wait_records(f"{rig.name}.{rig.name}.between", 1)) == 1
            quiet = rig.wait_records(f"{rig.name}.{rig.name}.quiet", 3)
            assert [each.value and each.value["op"] for each in quiet] == ["r", "d", None]
            until_the_way_back = rig.records(topic)
            migrate(connect.url, worker.url, "--back")
            await_more(rig, topic)
        rig.wait_until(lambda: set(updates(rig.records(topic))) == set(written), 60, "every update")

    assert len(updates(until_the_way_back)) == len(set(updates(until_the_way_back)))
    assert {"resumeToken" in each.headers for each in until_the_way_back} == {True, False}
    for key in {each.key_bytes for each in until_the_way_back}:
        numbers = updates(each for each in until_the_way_back if each.key_bytes == key)
        assert numbers == sorted(numbers)
    assert_each_key_stayed(records := rig.records(topic))
    assert [each.value["op"] for each in records].count("r") == DOCUMENTS


@pytest.mark.peers
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "version", ["2.5.4.Final", "2.7.4.Final", DEBEZIUM_VERSION, "1.10.1", MONGODB_CONNECTOR_VERSION]
)
def test_a_jdbc_sink_keeps_running_through_a_take_over_under_writes_and_the_way_back(rig, tmp_path, version):
    is_debezium, worker = version.endswith("Final"), start(rig)
    plugin = (debezium_plugin if is_debezium else mongodb_plugin)(version)
    images = {"capture.mode.full.update.type": "post_image"}
    config = debezium(rig, **UNWRAP, **images) if is_debezium else mongo_kafka(rig, **ROWS)
    sink = maven_jars(JDBC_SINK, H2, *JACKSON, *(OLDER_JACKSON if version == "1.10.1" else ()))
    url = f"jdbc:h2:{tmp_path}/sink;WRITE_DELAY=0;DATABASE_TO_LOWER=TRUE"
    defaults = WITH_SCHEMAS | {"key.converter": JSON if is_debezium else STRING}
    # That version uses a class that later Kafka clients keep to themselves.
    runtime = "3.7.2" if version == "1.10.1" else DEFAULT_VERSION
    with running(rig, [plugin, sink], config, runtime, **defaults) as (connect, topic):
        sink_config = {
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "topics": topic,
            **{"connection.url": url, "connection.username": "sink", "connection.password": "sink"},
            **{"collection.name.format": "orders", "schema.evolution": "basic", "field.include.list": "n"},
            "consumer.override.isolation.level": "read_committed",
        }
        connect.create(rig.name, sink_config)
        connect.wait_running(rig.name)
        with writing(rig) as written:
            await_more(rig, topic)
            output = migrate(connect.url, worker.url)
            assert version in output and not re.search("Different (key|value|schema)|Not proven", output)
            await_more(rig, topic)
            migrate(connect.url, worker.url, "--back")
            before = [each for each in rig.records(topic) if "resumeToken" not in each.headers]
            rig.wait_until(lambda: sum("resumeToken" not in each.headers for each in rig.records(topic)) > len(before))
        rig.wait_until(lambda: written[-1] in [each.value["payload"]["n"] for each in rig.records(topic)])
        records = rig.records(topic)
        ends = {each.partition: each.offset for each in records}

        def stored_all():
            (reply,) = rig.admin.list_consumer_group_offsets(
                [ConsumerGroupTopicPartitions(f"connect-{rig.name}")]
            ).values()
            offsets = {each.partition: each.offset for each in reply.result().topic_partitions}
            return connect.running(rig.name) and all(offsets.get(each, 0) > end for each, end in ends.items())

        rig.wait_until(stored_all, 180, "the sink to store every record")

    shell = [java(), "-cp", sink / "*", "org.h2.tools.Shell", "-url", url, "-user", "sink", "-password", "sink"]
    table = subprocess.run([*shell, "-sql", "select n from orders"], capture_output=True, text=True, check=True).stdout
    rows = sorted(int(row) for row in table.splitlines()[1:-1])
    assert rows.count(-1) == DOCUMENTS
    assert any("resumeToken" in each.headers for each in records)
    if is_debezium:
        assert rows[DOCUMENTS:] == written
    else:
        # It looks a document up, so a record may hold a later update's number.
        assert len(rows) == DOCUMENTS + len(written) and set(written[-DOCUMENTS:]) <= set(rows)
    if version != "1.10.1":
        assert_each_key_stayed(records)


@pytest.mark.peers
@pytest.mark.timeout(900)
def test_killed_after_any_request_that_changes_something_it_is_finished_by_running_it_again(rig):
    worker, process, left, killed_after = start(rig), None, 0, []

    def kill_at_zero(request, pass_on):
        nonlocal left
        reply = pass_on(request)
        if request.method != "GET" and not request.path.endswith("comparison") and (left := left - 1) == 0:
            process.kill()
            killed_after.append((request.method, request.path.rpartition("/")[2]))
        return reply

    with (
        running(rig, [debezium_plugin()], debezium(rig)) as (connect, topic),
        relay(connect.url, kill_at_zero) as old,
        relay(worker.url, kill_at_zero) as new,
        writing(rig) as written,
    ):
        for step in count(1):
            kills = len(killed_after)
            for options, states in (((), ("STOPPED", "RUNNING")), (("--back",), ("RUNNING", "STOPPED"))):
                left = step
                with launch(old, new, *options) as process:
                    print(process.communicate(timeout=240)[0])
                assert process.returncode in (0, -signal.SIGKILL)
                migrate(connect.url, worker.url, *options)
                statuses = (
                    connect.request("GET", "/connectors/cdc/status"),
                    call(worker, "GET", "/connectors/cdc/status", 200),
                )
                assert tuple(each["connector"]["state"] for each in statuses) == states
                await_more(rig, topic)
            if len(killed_after) == kills:
                break
        so_far = set(written)
        rig.wait_until(lambda: so_far <= set(updates(rig.records(topic))), 60, "every update")

    assert {last for _, last in killed_after} == {"connectors", "stop", "offsets", "offsets?force=true", "resume"}
    assert_each_key_stayed(records := rig.records(topic))
    assert len(updates(records)) == len(set(updates(records))) == len(records) - DOCUMENTS


IDS = [
    *(1, Int64(2**40), 2.5, "7", "text é", ObjectId("65f1" * 6), Binary(b"\1" * 16, 4)),
    *(datetime(2026, 1, 31, 9, tzinfo=UTC), {"region": "eu", "n": 1}),
]
KAFKA, SMT = "org.apache.kafka.connect.transforms.", "io.debezium.connector.mongodb.transforms."


def chain(*transforms):
    config = {"transforms": ",".join(f"t{n}" for n in range(len(transforms)))}
    for n, (kind, options) in enumerate(transforms):
        config |= {f"transforms.t{n}.{name}": text for name, text in {"type": kind, **options}.items()}
    return config


@pytest.mark.peers
@pytest.mark.timeout(600)
def test_the_real_connectors_keys_are_proven_for_ids_of_every_kind_and_through_transforms(rig):
    unwrap, worker = (f"{SMT}ExtractNewDocumentState", {}), start(rig)
    by_customer = (f"{KAFKA}ValueToKey", {"fields": "aggregateid"})
    to_one_topic = {"topic.regex": "(.*)[.]orders", "topic.replacement": "$1.all"}
    outbox = {"route.topic.replacement": f"{rig.name}.outbox.${{routedByValue}}"}
    cases = {
        "envelope": debezium(rig),
        "struct": debezium(rig, **{"key.converter": STRING, "value.converter": STRING}),
        "unwrapped": debezium(rig, **UNWRAP),
        "id": debezium(rig, **chain((f"{KAFKA}ExtractField$Key", {"field": "id"})), **{"key.converter": STRING}),
        "customer": debezium(rig, **chain(unwrap, by_customer), **{"skipped.operations": "d"}),
        "router": debezium(rig, **chain(unwrap, ("io.debezium.transforms.ByLogicalTableRouter", to_one_topic))),
        "outbox": debezium(rig, **chain((f"{SMT}outbox.MongoEventRouter", outbox)), **{"skipped.operations": "u"}),
        "events": mongo_kafka(rig, **{"change.stream.full.document": "updateLookup"}),
        "tokens": mongo_kafka(rig, **{"output.format.key": "schema", "output.format.value": "schema"}),
        "piped": mongo_kafka(rig, pipeline='[{"$project": {"fullDocument.payload": 0}}]'),
    }
    with running(rig, [debezium_plugin(), mongodb_plugin()], debezium(rig), **WITH_SCHEMAS) as (connect, _):
        since = rig.db.command("delete", "orders", deletes=[{"q": {}, "limit": 0}])["operationTime"]
        rig.db.orders.insert_one({"_id": "first", "aggregatetype": "order", "aggregateid": "c", "payload": "{}"})
        start_at = json.dumps({"$timestamp": {"t": since.time, "i": since.inc + 1}})
        for name, config in cases.items():
            own = {"startup.mode": "timestamp", "startup.mode.timestamp.start.at.operation.time": start_at}
            creation = {"topic.creation.default.partitions": 3, "topic.creation.default.replication.factor": 1}
            prefix = {"topic.prefix": f"{rig.name}.{name}"}
            connect.create(name, config | prefix | creation | (own if "connection.uri" in config else {}))

        def written(name, n):
            topics = connect.running(name) and connect.request("GET", f"/connectors/{name}/topics")[name]["topics"]
            return topics and sum(len(rig.records(each)) for each in topics) >= n

        for name in cases:
            rig.wait_until(lambda name=name: written(name, 1), what=f"{name} to start")
        for n, each in enumerate(IDS):
            rig.db.orders.insert_one({"_id": each, "aggregatetype": "order", "aggregateid": f"c{n}", "payload": "{}"})
        rig.db.orders.update_one({"_id": IDS[0]}, {"$set": {"payload": "[]"}})
        rig.db.orders.delete_one({"_id": IDS[1]})
        outputs = {}
        for name in cases:
            rig.wait_until(lambda name=name: written(name, len(IDS) + 1), what=f"the records of {name}")
            with launch(connect.url, worker.url, "--dry-run", name=name) as process:
                outputs[name] = process.communicate(timeout=120)[0]
    doubtful = "Different (topic|key|partition|value|schema)|Not proven"
    wrong = [each for each in outputs.values() if re.search(doubtful, each) or "was a dry run" not in each]
    assert not wrong, "\n".join(wrong)


@pytest.mark.peers
def test_a_kafka_connect_that_cannot_stop_a_connector_is_named_with_the_cure_and_goes_on_running(rig):
    worker = start(rig)
    with running(rig, [debezium_plugin("2.5.4.Final")], debezium(rig), "3.4.1") as (connect, _):
        output = migrate(connect.url, worker.url, code=1)
        assert connect.running("cdc")
    assert f"{DOCUMENTS} have the same key" in output and "Kafka Connect 3.4.1" in output and "3.6 or later" in output
    assert call(worker, "GET", "/connectors", 200) == []


@pytest.mark.peers
@pytest.mark.timeout(600)
@pytest.mark.parametrize("mode", ["sharded", "replica_set"])
def test_debezium_2_5_on_a_sharded_cluster_hands_over_and_takes_back_in_either_mode(make_rig, kafka, mode):
    with ShardedCluster(quick_noops=True) as cluster:
        rig = make_rig(cluster.uri, kafka.bootstrap)
        worker, config = start(rig), debezium(rig, **{"mongodb.connection.mode": mode, "tasks.max": 2})
        with running(rig, [debezium_plugin("2.5.4.Final")], config) as (connect, topic):
            with writing(rig) as written:
                await_more(rig, topic)
                migrate(connect.url, worker.url)
                await_more(rig, topic)
                migrate(connect.url, worker.url, "--back")
                await_more(rig, topic)
            rig.wait_until(lambda: set(updates(rig.records(topic))) == set(written), 60, "every update")
            theirs, ours = connect.request("GET", OFFSETS), call(worker, "GET", OFFSETS, 200)
        names = [{each["partition"]["rs"] for each in side["offsets"]} for side in (theirs, ours)]
        assert names[0] == names[1] and len(names[0]) == (1 if mode == "sharded" else 2)
        assert_each_key_stayed(records := rig.records(topic))
        assert [each.value["op"] for each in records].count("r") == DOCUMENTS
