import re

import pytest

from mongezium.registry import MongoSettings, RegistryError
from mongezium.worker.loading import parse

ORDERS = {"namespace": "shop.orders", "topic": "orders"}
KAFKA = {"type": "kafka", "config": {"bootstrap.servers": "localhost:1", "sasl.username": "me"}}


def registry(*mappings, **settings):
    return parse({"collectionMappings": list(mappings or [ORDERS]), **settings}, "test")


def test_the_shape_of_mia_platform_0_4_loads(loaded, tmp_path):
    (tmp_path / "url").write_text("mongodb://localhost:2/shop\n")
    found = loaded(
        {
            "$schema": "schema.json",
            "persistence": {"url": {"type": "file", "path": str(tmp_path / "url")}, "connectionName": None},
            "stream": {
                "consumer": {"bootstrap.servers": "localhost:1", "group.id": "g", "connectionName": None},
                "producer": {"bootstrap.servers": "localhost:1", "linger.ms": 5, "enable.idempotence": True},
            },
            "collections": [ORDERS],
        }
    )
    assert found.mongo(None).url == "mongodb://localhost:2/shop"
    assert found.consumer_properties() == {"bootstrap.servers": "localhost:1", "group.id": "g"}
    assert found.producer_properties() == {
        "bootstrap.servers": "localhost:1",
        "linger.ms": "5",
        "enable.idempotence": "true",
    }


def test_the_shape_of_mia_platform_0_5_loads():
    mongo = {"type": "mongodb", "config": {"url": "mongodb://localhost:2", "appName": "a", "database": "d"}}
    found = registry(
        connections={"m": mongo, "k": KAFKA},
        persistence={"connectionName": "m", "appName": "b"},
        stream={"producer": {"connectionName": "k", "linger.ms": "5"}, "consumer": {"connectionName": "k"}},
    )
    assert {found.mongo(None)} == {MongoSettings(url="mongodb://localhost:2", database="d", app_name="b")}
    assert found.mongo("m").app_name == "a"
    assert found.producer_properties() == KAFKA["config"] | {"linger.ms": "5"}
    assert found.consumer_properties() == KAFKA["config"]


def test_the_consumer_takes_only_the_producers_connection_properties():
    found = registry(stream={"producer": KAFKA["config"] | {"linger.ms": 5}, "consumer": {"group.id": "g"}})
    assert found.consumer_properties() == KAFKA["config"] | {"group.id": "g"}


def test_connections_come_from_the_environment_or_are_asked_for(monkeypatch):
    assert registry().mongo(None).url == "mongodb://localhost:27017"
    assert registry().consumer_properties() == {"bootstrap.servers": "localhost:9092"}
    monkeypatch.delenv("MONGODB_URI")
    monkeypatch.delenv("KAFKA_BOOTSTRAP_SERVERS")
    with pytest.raises(RegistryError, match=r"(?s)MONGODB_URI.*KAFKA_BOOTSTRAP_SERVERS"):
        registry()


def test_an_srv_url_loads_without_dns(monkeypatch):
    monkeypatch.setattr("dns.resolver.resolve", lambda *_, **__: pytest.fail("asked DNS"))
    url = "mongodb+srv://u:p%40w@localhost/?srvMaxHosts=2&appName=a@b"
    assert registry(persistence={"url": url}).mongo(None).url == url


def test_derived_names_are_legal_and_differ_between_deployments(monkeypatch):
    firsts = [
        ORDERS,
        ORDERS | {"topic": "x" * 249},
        ORDERS | {"topic": "x" * 248},
        {"namespacePattern": r"a\..*", "topic": "{db}.{collection}"},
        {"namespacePattern": r"b\..*", "topic": "{db}.{collection}"},
    ]
    names = {registry(first).name for first in firsts}
    assert len(names) == len(firsts) and "mongezium.orders" in names
    assert all(re.fullmatch(r"[\w.-]{1,249}", f"{name}.control") for name in names)
    monkeypatch.setenv("MONGEZIUM_NAME", "given")
    assert (registry().name, registry(name="own").name) == ("given", "own")


def test_a_pattern_matches_whole_namespaces_and_fills_its_topic():
    (mapping,) = registry({"namespacePattern": r".*\.(.*s)", "topic": "cdc.{db}.{collection}"}).mappings
    assert mapping.matches("shop", "orders")
    assert not any(mapping.matches(*each) for each in [("a", "orders2"), ("admin", "s"), ("a", "system.views")])
    assert mapping.topic_for("shop", "cafés {db}") == "cdc.shop.caf_s__db_"


def test_create_topics_is_a_switch_or_settings():
    assert registry(createTopics="false").create_topics is None
    assert registry(createTopics=True) == registry(createTopics={"partitions": -1, "replicationFactor": -1})
    assert registry(createTopics={"config": {"retention.ms": -1}}).create_topics.config == {"retention.ms": "-1"}


def test_a_start_token_is_kept_in_the_servers_spelling():
    (mapping,) = registry(ORDERS | {"startAt": {"resumeToken": {"_data": "8265f1a2b3000000012b04"}}}).mappings
    assert mapping.start_at.resume_token == {"_data": "8265F1A2B3000000012B04"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"namespace": "orders"}, "database.collection"),
        ({"namespace": "local.oplog.rs"}, "MongoDB's own"),
        ({"namespace": "shop.*"}, "namespacePattern"),
        ({"namespace": "shop.orders "}, "space at one end"),
        ({"namespace": None}, 'Add "namespace"'),
        ({"namespacePattern": "a"}, "Keep one"),
        ({"namespace": None, "namespacePattern": "("}, "Not a regular expression"),
        ({"topic": "a/b"}, 'holds "/"'),
        ({"topic": "{coll}"}, "unknown placeholder"),
        ({"topic": "n.state"}, "worker's own topics"),
        ({"topic": None}, "required"),
        ({"tombstone": "maybe"}, "true or false"),
        ({"format": "xml"}, "Valid values: mongezium"),
        ({"snapshotChunkSize": 0}, "greater than or equal to 1"),
        ({"snapshotChunkSize": True}, "Expected a number"),
        ({"startAt": "2026-01-31T09:00"}, "no time zone"),
        ({"startAt": {"resumeToken": {"_data": "82zz"}}}, "Not a resume token"),
        ({"connection": "k"}, "is a kafka connection"),
    ],
)
def test_a_wrong_mapping_gives_one_problem_that_says_why(change, words):
    with pytest.raises(RegistryError) as refusal:
        registry(ORDERS | change, name="n", connections={"k": KAFKA})
    (problem,) = refusal.value.problems
    assert words in problem.message


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"collectionMappings": []}, "no topic to derive a name from"),
        ({"collectionMappings": [ORDERS, ORDERS | {"topic": "copy"}]}, 'a "name" of its own'),
        ({"collections": []}, "Keep one list"),
        ({"heartbeatSeconds": "nan"}, "finite"),
        ({"persistence": {"url": "localhost:27017"}}, "starts with mongodb://"),
        ({"persistence": {"url": "mongodb://localhost:99999"}}, "URL is not valid"),
        ({"connections": {"m": {"type": "mongo", "config": {}}}}, '"mongodb"?'),
        ({"stream": {"producer": {"sasl.usrname": "me"}}}, '"sasl.username"?'),
        ({"stream": {"producer": {"compression.type": "zip"}}}, "Invalid value for"),
    ],
)
def test_a_wrong_setting_gives_one_problem_that_says_why(settings, words):
    with pytest.raises(RegistryError) as refusal:
        registry(**settings)
    (problem,) = refusal.value.problems
    assert words in problem.message


def test_a_mapping_has_a_name_even_when_its_namespace_reads_as_a_number():
    assert registry({"namespace": 2024.1, "topic": "t"}).mappings[0].name == "2024.1"
