"""Runs the commands as a user would, and damages topics."""

import json
import subprocess
import sys

from confluent_kafka import Producer

COMPACT = {"cleanup.policy": "compact"}


def mongezium(*arguments):
    command = [sys.executable, "-m", "mongezium", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=150)


def verify(rig, *arguments):
    """The report of each feed, by its collection's name."""
    done = mongezium("verify", rig.registry_path, "--json", *arguments)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    assert report["ok"] == all(feed["outcome"] == "equal" for feed in report["feeds"])
    assert report["repairError"] is None
    return {feed["namespace"] and feed["namespace"].partition(".")[2]: feed for feed in report["feeds"]}


def found(feed):
    return {kind: feed[kind]["keys"] for kind in ("missing", "stale", "ghost") if feed[kind]["count"]}


def key(identifier):
    return f'{{"_id":{identifier}}}'


def forged(collection, document, **source):
    source |= {"db": collection.database.name, "collection": collection.name}
    return json.dumps({"op": "c", "before": None, "after": document, "source": source})


def produce(rig, topic, records):
    producer = Producer(rig.kafka_config | {"partitioner": "murmur2_random"})
    for record_key, value in records.items():
        producer.produce(topic, value, record_key)
    assert producer.flush(30) == 0
