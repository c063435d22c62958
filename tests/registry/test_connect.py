"""Kafka Connect's flat properties, and what they may read."""

import pytest

from mongezium.connect import PLUGINS, config_of, masked, unmasked
from mongezium.registry import Mapping, RegistryError
from mongezium.worker.loading import connector_from, parse

BASE = {"connector.class": "MongeziumConnector", "namespace": "shop.orders", "topic": "orders"}
REGISTRY = {
    "name": "shop",
    "createTopics": True,
    "persistence": {"url": "mongodb://127.0.0.1:1"},
    "connections": {"eu": {"type": "mongodb", "config": {"url": "mongodb://127.0.0.1:2"}}},
    "stream": {"producer": {"bootstrap.servers": "127.0.0.1:3"}},
}


@pytest.fixture(autouse=True)
def nothing_allowed(monkeypatch):
    monkeypatch.delenv("MONGEZIUM_ALLOW_ENV", raising=False)
    monkeypatch.delenv("MONGEZIUM_ALLOW_FILES", raising=False)


def make(properties):
    return connector_from("c", BASE | properties, parse(REGISTRY, "test"))


def problems(properties):
    with pytest.raises(RegistryError) as caught:
        make(properties)
    return {each.place: each.message for each in caught.value.problems}


def test_every_mapping_key_is_a_property():
    keys = {field.alias for field in Mapping.model_fields.values()} - {"pipeline"}
    assert keys <= {each.name for each in PLUGINS[0].definitions()}


def test_a_file_mappings_config_makes_the_same_mapping():
    start = {"resumeToken": {"_data": "82" + "01" * 12}}
    written = {"name": "c", "namespacePattern": "a\\..*", "topic": "{db}.x", "tombstone": True, "startAt": start}
    mapping = Mapping.model_validate(written | {"slices": 2})
    assert connector_from("c", config_of(mapping), parse(REGISTRY, "test")).mapping == mapping


def test_a_connector_takes_the_registrys_settings_unless_it_has_its_own():
    assert make({}).mongo.url == "mongodb://127.0.0.1:1"
    assert make({}).create_topics is not None
    assert make({"connection": "eu"}).mongo.url == "mongodb://127.0.0.1:2"
    assert make({"createTopics": '{"partitions": 3}'}).create_topics.partitions == 3
    own = make({"mongodb.url": "mongodb://127.0.0.1:4", "createTopics": "false"})
    assert (own.mongo.url, own.mapping.connection, own.create_topics) == ("mongodb://127.0.0.1:4", "connector.c", None)


def test_every_wrong_property_is_named_at_once():
    wrong = {"tombstoen": "true", "snapshot": "x", "tasks.max": "0", "startAt": "{", "connection": "ue"}
    found = problems(wrong | {"pipeline": "[]", "name": "other"})
    assert found.keys() == wrong.keys() | {"pipeline", "name"}
    assert '"tombstone"' in found["tombstoen"]
    assert problems({"topic": "shop.control"}).keys() == {"topic"}
    assert problems({"connector.class": "Nope"}).keys() == {"connector.class"}


def test_a_variable_is_read_only_if_it_is_allowed(monkeypatch):
    monkeypatch.setenv("SHOP_TOPIC", "from-env")
    assert "MONGEZIUM_ALLOW_ENV" in problems({"topic": "${env:SHOP_TOPIC}"})["topic"]
    monkeypatch.setenv("MONGEZIUM_ALLOW_ENV", "OTHER, SHOP_*")
    connector = make({"topic": "x.${env:SHOP_TOPIC}"})
    assert (connector.mapping.topic, connector.config["topic"]) == ("x.from-env", "x.${env:SHOP_TOPIC}")
    assert "is not set" in problems({"topic": "${env:SHOP_UNSET}"})["topic"]


def test_a_file_is_read_only_inside_an_allowed_folder(monkeypatch, tmp_path):
    allowed, outside = tmp_path / "open", tmp_path / "open-not"
    allowed.mkdir()
    outside.write_text("topic=hidden")
    (allowed / "own").write_text("topic=from-file")
    (allowed / "link").symlink_to(outside)
    assert "MONGEZIUM_ALLOW_FILES" in problems({"topic": f"${{file:{allowed}/own:topic}}"})["topic"]
    monkeypatch.setenv("MONGEZIUM_ALLOW_FILES", str(allowed))
    assert make({"topic": f"${{file:{allowed}/own:topic}}"}).mapping.topic == "from-file"
    assert make({"mongodb.url": f"mongodb://127.0.0.1/?tlsCAFile={allowed}/own"})
    for path in (outside, allowed / "link", allowed / ".." / outside.name):
        assert "MONGEZIUM_ALLOW_FILES" in problems({"topic": f"${{file:{path}:topic}}"})["topic"]


@pytest.mark.parametrize(
    "rest",
    [
        "127.0.0.1/?tlsCAFile={file}",
        "127.0.0.1/?appName=a;TLSCERTIFICATEKEYFILE={file}",
        "127.0.0.1?tlsCRLFile={file}",
        "127.0.0.1,{file}.sock",
        "127.0.0.1/?authMechanism=MONGODB-AWS",
        "127.0.0.1/?authMechanism=MONGODB%2DOIDC",
        "u@127.0.0.1/?authMechanism=GSSAPI",
    ],
)
def test_a_url_cannot_use_the_workers_files_or_identity(rest, tmp_path):
    url = "mongodb://" + rest.format(file=str(tmp_path / "own").replace("/", "%2F"))
    assert "MONGEZIUM_ALLOW_" in problems({"mongodb.url": url})["mongodb.url"]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("mongodb://u:s3%40cret@a:1,b:2/?appName=x@y", "mongodb://u:***@a:1,b:2/?appName=x@y"),
        ("mongodb://a/?tlsCertificateKeyFilePassword=s3", "mongodb://a/?tlsCertificateKeyFilePassword=***"),
        ("mongodb://${file:/a/b:user}:s3cret@a", "mongodb://${file:/a/b:user}:***@a"),
        ("mongodb://u:${file:/a/b:key}@a", "mongodb://u:${file:/a/b:key}@a"),
        ("https://a, https://u:one@b,https://u:two@c", "https://a, https://u:***@b,https://u:***@c"),
        ("http://u@x.y:top@tail@a:1", "http://u@x.y:***@a:1"),
        ("mongodb://u@a:1/", "mongodb://u@a:1/"),
        ("mongodb://${env:USER}@a:1/", "mongodb://${env:USER}@a:1/"),
    ],
)
def test_a_masked_url_sent_back_is_the_url_again(url, shown):
    assert masked({"mongodb.url": url}) == {"mongodb.url": shown}
    assert unmasked({"mongodb.url": shown}, {"mongodb.url": url}) == {"mongodb.url": url}


def test_a_secret_under_a_name_that_the_connector_ignores_is_masked_too():
    plain = {"link": "https://a:8080/@b", "transforms.x.replacement": "a:b@c"}
    config = {"mongodb.connection-string": "mongodb://u:s3cret@a:1", "mongodb.pwd": "s3cret"} | plain
    shown = masked(config)
    assert shown == {"mongodb.connection-string": "mongodb://u:***@a:1", "mongodb.pwd": "***"} | plain
    assert unmasked(shown, config) == config


@pytest.mark.parametrize("sent", ["mongodb://u:***@b", "mongodb://u:***@a,b", "mongodb+srv://u:***@a"])
def test_a_secret_does_not_follow_its_mask_to_other_hosts(sent):
    with pytest.raises(RegistryError, match="Send the secret itself"):
        unmasked({"mongodb.url": sent}, {"mongodb.url": "mongodb://u:s3cret@a"})
