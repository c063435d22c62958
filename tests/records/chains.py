"""A connector's chain of transforms, run on change events by Mongezium and by the real Java classes."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

from mongezium.connect.translation import Translation
from mongezium.records import Binding, format_for
from mongezium.registry import Mapping
from mongezium.sandbox.connect import DEBEZIUM_VERSION, connect_jars, debezium_plugin
from mongezium.sandbox.maven import java
from mongezium.worker.loading import CHECKS

UNWRAP = "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"
OUTBOX = "io.debezium.connector.mongodb.transforms.outbox.MongoEventRouter"
RECORD_STATE = "io.debezium.transforms.ExtractNewRecordState"
ROUTER = "io.debezium.transforms.ByLogicalTableRouter"
STOCK = "org.apache.kafka.connect.transforms."
TOPIC = "cdc.shop.1st-orders"
FAILS = "fails"
_BASE = {
    "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
    "mongodb.connection.string": "mongodb://127.0.0.1:1",
    "topic.prefix": "cdc",
    "capture.mode": "change_streams_update_full_with_pre_image",
    **dict.fromkeys(("key.converter", "value.converter"), "org.apache.kafka.connect.json.JsonConverter"),
}


def translated(chain, version=None, **more):
    """Each transform is a dict of its properties. Those of its predicate start with `if.`."""
    config = _BASE | {"transforms": ",".join(f"t{number}" for number in range(len(chain)))}
    for number, transform in enumerate(chain):
        for name, text in transform.items():
            if name.startswith("if."):
                config[f"transforms.t{number}.predicate"] = f"p{number}"
                config[f"predicates.p{number}.{name[3:]}"] = text
            else:
                config[f"transforms.t{number}.{name}"] = text
    config["predicates"] = ",".join(f"p{number}" for number, each in enumerate(chain) if "if.type" in each)
    config |= {"connector.plugin.version": version, "extended.headers.enabled": "false"} if version else {}
    return Translation("c", config | {name.replace("_", "."): text for name, text in more.items()}, CHECKS)


def format_of(mapping):
    if isinstance(mapping, dict):
        mapping = Mapping.model_validate({"namespace": "shop.1st-orders", **mapping})
    return format_for(Binding(mapping, "shop", "1st-orders", mapping.topic_for("shop", "1st-orders")))


def sent(mapping, event):
    """What one event leaves on the topics, in the form in which the oracle answers, or FAILS."""
    encoded = format_of(mapping).encode([event])
    if encoded.refused:
        return FAILS
    records = encoded.written
    if records is None:
        topic = mapping.topic_for("shop", "1st-orders")
        records = [(0, topic, encoded.keys[0], value, (), None, None) for _, value in encoded.records()]
    return [
        {
            "topic": topic,
            "key": _text(key),
            "value": _text(value),
            "timestamp": timestamp,
            "partition": partition,
            "headers": [[name, _text(header)] for name, header in headers],
        }
        for _, topic, key, value, headers, timestamp, partition in records
    ]


def _text(written):
    return None if written is None else written.decode()


class Case(NamedTuple):
    chain: list
    events: dict
    version: str = DEBEZIUM_VERSION
    # Further properties of the connector, with underscores for dots.
    connector: dict = {}  # noqa: RUF012

    def mapping(self, chain):
        translation = translated(chain, self.version, **self.connector)
        assert not translation.findings()
        return translation.mapping


def compared(cases):
    """For each event of each case: the case, the event's name, what Java sends, and what Mongezium does."""
    envelopes = [{name: sent(each.mapping([]), event) for name, event in each.events.items()} for each in cases]
    requests = [
        {"plugin": str(debezium_plugin(case.version)), "transforms": case.chain, "records": _as_sourced(records)}
        for case, by_name in zip(cases, envelopes, strict=True)
        for records in by_name.values()
    ]
    quick = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dlog4j2.level=OFF")
    command = [java(), *quick, "-cp", connect_jars() / "*", Path(__file__).with_name("TransformOracle.java")]
    lines = "".join(f"{json.dumps(each)}\n" for each in requests)
    run = subprocess.run(command, input=lines, capture_output=True, encoding="utf-8", timeout=300)
    assert run.returncode == 0, run.stderr[-3000:]
    answers = map(json.loads, run.stdout.split("\n")[:-1])
    for case in cases:
        mapping = case.mapping(case.chain)
        for name, event in case.events.items():
            real = [each for each in next(answers) if each]
            yield case, name, FAILS if any(isinstance(each, str) for each in real) else real, sent(mapping, event)


def _as_sourced(records):
    """The connector leaves `snapshot` null outside a snapshot, and the converter writes its default."""
    unset = ('"snapshot":"false"', '"snapshot":null')
    return [each | {"value": each["value"] and each["value"].replace(*unset)} for each in records]
