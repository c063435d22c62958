"""`debezium.version` against those releases themselves. One Connect worker holds them all, and one worker is ours."""

import math
import re
from datetime import datetime
from functools import partial
from zipfile import ZipFile

import pytest
from bson import Binary, Code, DBRef, Decimal128, Int64, MinKey, ObjectId, Regex, Timestamp

from mongezium.registry.formats.versions import is_before
from mongezium.registry.names import legal_in_topic
from mongezium.sandbox import ShardedCluster
from mongezium.sandbox.connect import Connect, debezium_plugin
from mongezium.sandbox.kafka import QUICK_JVM
from tests.support.feeds import running

pytestmark = [pytest.mark.peers, pytest.mark.timeout(1200)]

RELEASES = [
    *("1.9.8.Final", "2.0.1.Final", "2.1.4.Final", "2.2.1.Final", "2.4.2.Final", "2.5.4.Final", "2.6.2.Final"),
    *("2.7.4.Final", "3.0.8.Final", "3.2.2.Final", "3.4.0.Final", "3.6.1.Final"),
]
IDS = [ObjectId(), 'k"é😀E+', 42, Int64(2**53 + 1), 12345678.5, Decimal128("1E+7"), Binary(bytes(16), 4), {"a": 1e9}]
VALUES = {
    "long": Int64(1),
    "doubles": [1e7, -1.5e300, 5e-324, math.inf, math.nan],
    "text": 'a"1.0E+7\\\n\x7f é 😀\\',
    "after_text": 1e21,
    "at": [datetime(2023, 11, 14, 22, 13, 20, 120_000), datetime(1960, 1, 1)],
    "price": Decimal128("1.50E+9"),
    "bytes": [Binary(b"\1\2", 0x8A), Binary(bytes(range(16)), 3), Binary(bytes(range(16)), 4)],
    "more": [Timestamp(1, 2), Regex("^a", "i"), None, MinKey(), Code("x"), DBRef("a", 1), {}, []],
}
# The second has what topics, schemas and Avro each refuse.
COLLECTIONS = ("orders", "line_é-items")
CONNECTOR = "io.debezium.connector.mongodb.MongoDbConnector"
STRING = "org.apache.kafka.connect.storage.StringConverter"


@pytest.fixture
def cluster():
    with ShardedCluster(quick_noops=True) as cluster:
        yield cluster


class Pair:
    """The real connector and a mapping that should write the same, each under its own start of a topic's name."""

    def __init__(self, rig, release, style, **config):
        self.rig, self.release, self.style = rig, release, style
        self.name = f"{release.replace('.', '')}{style}"
        self.prefix = f"{self.name}_x"
        self.escapes = "unicode" if style == "string" and not is_before(release, 2, 2) else "underscore"
        self.adjustment = "avro_unicode" if release in ("2.4.2.Final", "2.7.4.Final") else "avro"
        self._config = config

    def config(self):
        rig = self.rig
        config = {
            "connector.class": CONNECTOR,
            "connector.plugin.version": self.release,
            "topic.prefix": self.prefix,
            "mongodb.connection.string": rig.mongo_uri,
            "database.include.list": rig.name,
            "capture.mode": "change_streams_update_full" + ("" if is_before(self.release, 2, 0) else "_with_pre_image"),
            "provide.transaction.metadata": True,
            "schema.name.adjustment.mode": self.adjustment,
            "transforms": "route",
            "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.route.regex": ".+",
            "transforms.route.replacement": f"{rig.name}.real.$0",
        }
        if is_before(self.release, 2, 2):
            # Given a URL, 2.0 may find no replica set.
            config["mongodb.hosts"] = re.search(r"//([^/]+)", config.pop("mongodb.connection.string"))[1]
        if is_before(self.release, 2, 0):
            config["mongodb.name"] = self.prefix
        if self.escapes == "unicode":
            config["topic.naming.strategy"] = "io.debezium.schema.DefaultUnicodeTopicNamingStrategy"
        if self.style == "string":
            config |= {"key.converter": STRING, "value.converter": STRING}
        return config | self._config

    def mapping(self):
        options = {
            "version": self.release,
            "serverName": self.prefix,
            "schemaNameAdjustment": self.adjustment,
            "transactionTopic": self.topic("ours"),
            "contextHeaders": not is_before(self.release, 3, 2),
        }
        converter = {"type": "string"} if self.style == "string" else {"schemas": True}
        return {
            "name": self.name,
            "namespacePattern": rf"{self.rig.name}\..*",
            "topic": f"{self.rig.name}.ours.{legal_in_topic(self.prefix, self.escapes)}.{{db}}.{{collection}}",
            "topicEscapes": self.escapes,
            "format": "debezium",
            "tombstone": True,
            "debezium": options,
            "converters": {"key": converter, "value": converter},
        }

    def topic(self, side, collection=None):
        name = f"{self.prefix}.{self.rig.name}.{collection}" if collection else None
        return f"{self.rig.name}.{side}.{legal_in_topic(name, self.escapes) if name else f'{self.prefix}.transaction'}"

    def written(self, side, collection, count):
        return [comparable(each) for each in self.rig.wait_records(self.topic(side, collection), count)]


def comparable(record):
    """Less the differences that docs/reference/formats/debezium.md lists."""
    value = (record.value_bytes or b"").decode().replace("Mongezium", "Final")
    value = re.sub(r'(op"?[:=]"?[crud]"?,"?ts_ms"?[:=])\d+', r"\1", value)
    if re.search(r'op"?[:=]"?r', value):
        value = re.sub(r'((?:ts_[mun]s|ord)"?[:=])-?\d+', r"\1", value)
        # Version 1.9 gives a read the session of whichever write came last.
        value = re.sub(r'(?<="stxnid":)"[^"]*"', "null", re.sub(r",stxnid=[^,}]*", "", value))
        value = re.sub(r'(snapshot"?[:=]"?)last', r"\1true", value)
    elif re.search(r'status"?[:=]"?END', value):
        value = re.sub(r'(ts_ms"?[:=])\d+', r"\1", value)
    headers = {name: text for name, text in record.headers.items() if re.match(r"__debezium(?!.*runId)", name)}
    return record.key_bytes, value, headers


def with_manifest(release, folder):
    """Older releases have none, and Connect would scan every class of every release."""
    folder.mkdir()
    for jar in debezium_plugin(release).glob("*.jar"):
        (folder / jar.name).symlink_to(jar)
    with ZipFile(folder / "manifest.jar", "w") as jar:
        jar.writestr("META-INF/services/org.apache.kafka.connect.source.SourceConnector", CONNECTOR)
    return folder


def connect_with(rig, releases):
    schemas = dict.fromkeys(("key.converter.schemas.enable", "value.converter.schemas.enable"), "true")
    plugins = [with_manifest(each, rig.tmp_path / each) for each in releases]
    properties = schemas | {"offset.flush.interval.ms": 1000}
    return Connect(rig.bootstrap, plugins, properties=properties, jvm_options=QUICK_JVM[1:], heap="2g")


def start(rig, connect, pairs, collections):
    for pair in pairs:
        connect.create(pair.name, pair.config())
    worker = running(rig, *(pair.mapping() for pair in pairs), createTopics={"partitions": 1})
    for pair in pairs:
        connect.wait_running(pair.name)
        for side in ("real", "ours"):
            for name in collections:
                rig.wait_records(pair.topic(side, name), 1)
    return worker


def differing(pairs, counts):
    """The first pair of records that differ on each topic."""
    found = {}
    for pair in pairs:
        for collection, count in counts.items():
            real, ours = (pair.written(side, collection, count) for side in ("real", "ours"))
            if collection is None:
                # Debezium repeats an END in some releases, and ours of different collections may change places.
                real, ours = (sorted({each[:2] for each in side}) for side in (real, ours))
            if unequal := [each for each in zip(real, ours, strict=True) if each[0] != each[1]]:
                found[pair.name, collection] = unequal[0]
    return found


def test_each_release_writes_the_same_topics_keys_values_schemas_and_transactions(rig):
    images = {"changeStreamPreAndPostImages": {"enabled": True}}
    orders, items = (rig.db.create_collection(name, **images) for name in COLLECTIONS)
    orders.insert_one({"_id": 0, "tags": list(range(100)), "gone": 1, **VALUES})
    items.insert_one({"_id": 0})
    pairs = [Pair(rig, release, style) for release in RELEASES for style in ("json", "string")]
    with connect_with(rig, RELEASES) as connect:
        start(rig, connect, pairs, COLLECTIONS)
        # No document changes after its update, so that Debezium's look-up finds the post-image.
        orders.insert_many({"_id": each, **VALUES} for each in IDS)
        orders.update_one({"_id": 0}, [{"$set": {"tags": list(range(99)), "big": 1e8}}, {"$unset": "gone"}])
        orders.replace_one({"_id": 42}, {"n": 1})
        with rig.client.start_session() as session:
            with session.start_transaction():
                orders.insert_one({"_id": "a"}, session=session)
                items.insert_many([{"_id": 1}, {"_id": 2}], session=session)
                orders.delete_one({"_id": IDS[4]}, session=session)
            with session.start_transaction():
                items.update_one({"_id": 1}, {"$set": {"n": 1}}, session=session)
        orders.delete_one({"_id": IDS[1]})
        assert differing(pairs, {"orders": len(IDS) + 8, COLLECTIONS[1]: 4, None: 4}) == {}


def test_on_a_sharded_collection_keys_are_cut_from_the_document_key_until_2_5(cluster, make_rig, kafka):
    releases = ["2.4.2.Final", "2.5.4.Final"]
    # A shard key's name may be cut in two, or lost with part of its value.
    fields = {"orders": "customer", "short": "uid", "shortest": "k"}
    rig = make_rig(cluster.uri, kafka.bootstrap)
    for name, field in fields.items():
        rig.db.create_collection(name, changeStreamPreAndPostImages={"enabled": True})
        cluster.shard_collection(f"{rig.name}.{name}", field, "m")
        rig.db[name].insert_one({"_id": 0, field: "a"})
    pairs = list(map(partial(Pair, rig, style="json", **{"mongodb.connection.mode": "sharded"}), releases))
    with connect_with(rig, releases) as connect:
        worker = start(rig, connect, pairs, fields)
        for name, field in fields.items():
            rig.db[name].insert_many([{"_id": 1e8, field: "é"}, {"_id": "E+", field: 1e8}])
            rig.db[name].delete_one({"_id": 0, field: "a"})
        assert differing(pairs, dict.fromkeys(fields, 5)) == {}
    cut, whole = ([each.key["payload"]["id"] for each in rig.records(x.topic("ours", "short"))] for x in pairs)
    assert (cut[0], cut[-1], whole[-1]) == ("0", '"a","_id": 0', "0")
    assert ["shard key" in str(worker.mapping(pair.name)["feeds"][0]["notes"]) for pair in pairs] == [True, False]
