"""A connector's own file in place of a registry, and `mongezium convert`."""

import json

import pytest
from typer.testing import CliRunner

from mongezium.cli import app
from mongezium.registry import RegistryError
from mongezium.registry.text.document import Document
from mongezium.registry.text.properties_text import read_properties
from mongezium.worker.loading import load

CONFIG = {
    "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
    "mongodb.connection.string": "mongodb://127.0.0.1:1",
    "topic.prefix": "cdc",
    "collection.include.list": r"shop\.orders",
    "tasks.max": 1,
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("MONGEZIUM_NAME", "MONGEZIUM_ALLOW_ENV", "MONGEZIUM_ALLOW_FILES", "MONGODB_URI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:2")


@pytest.fixture
def file(tmp_path):
    def write(more=(), name="orders"):
        path = tmp_path / "connector.json"
        path.write_text(json.dumps({"name": name, "config": CONFIG | dict(more)}, indent=1))
        return path

    return write


def convert(path):
    result = CliRunner().invoke(app, ["convert", str(path)], catch_exceptions=False)
    (registry := path.with_name("registry.json")).write_text(result.stdout)
    return registry, result.stdout, result.stderr


def test_every_form_of_a_connectors_file_gives_the_same_registry(file, tmp_path):
    (flat := tmp_path / "flat.json").write_text(json.dumps(CONFIG | {"name": "orders"}))
    lines = "".join(f"{name}={text}\n" for name, text in CONFIG.items()).replace("\\", "\\\\")
    (properties := tmp_path / "orders.properties").write_text(lines)
    (bare := tmp_path / "orders").write_text(lines)
    registries = [load(each) for each in (file(), flat, properties, bare)]
    assert all(each.model_dump() == registries[0].model_dump() for each in registries)
    assert registries[0].mappings[0].topic_for("shop", "orders") == "cdc.shop.orders"
    assert registries[0].producer_properties() == {"bootstrap.servers": "127.0.0.1:2"}


def test_properties_are_read_as_java_reads_them():
    text = "# a\\\n! b\n a = 1 \nb:2\nc 3\nd=x,\\\n    y\ne=\\\\\nf\\=g=\\u00e9\\.\\t#\nh\na=4\n"
    expected = {"a": "4", "b": "2", "c": "3", "d": "x,y", "e": "\\", "f=g": "é.\t#", "h": ""}
    assert read_properties(Document("", text)) == expected


def test_the_deployments_name_survives_edits_and_is_its_own(file):
    name = load(file()).name
    assert (
        load(file({"collection.include.list": "a.b", "mongodb.connection.string": "mongodb://127.0.0.1:9"})).name
        == name
    )
    assert len({name, load(file({"topic.prefix": "other"})).name, load(file(name="my orders")).name}) == 3


def test_a_file_reads_secrets_without_an_allow_list_and_watches_them(file, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_USER", "reader")
    (secrets := tmp_path / "secrets").write_text("password=hunter2-x\n")
    registry = load(file({"mongodb.user": "${env:SHOP_USER}", "mongodb.password": "${file:secrets:password}"}))
    assert registry.mongo().url.startswith("mongodb://reader:hunter2-x@")
    assert registry.secret_files() == (secrets,)


def test_each_problem_has_its_property_and_line(file, monkeypatch):
    with pytest.raises(RegistryError) as caught:
        load(file({"snapshot.mode": "sometimes", "field.renames": "a"}))
    assert [(each.place, each.line) for each in caught.value.problems] == [("snapshot.mode", 9), ("field.renames", 10)]
    with pytest.raises(RegistryError, match=r":5:3: mongodb\.connection\.string"):
        load(file({"mongodb.connection.string": "localhost"}))
    monkeypatch.delenv("KAFKA_BOOTSTRAP_SERVERS")
    with pytest.raises(RegistryError, match="KAFKA_BOOTSTRAP_SERVERS"):
        load(file())


def test_a_converted_registry_is_the_same_and_holds_no_secret(file, monkeypatch):
    jaas = 'org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="kafka-s3cret";'
    path = file(
        {"mongodb.user": "reader", "mongodb.password": "mongo-s3cret", "max.batch.size": 9}
        | {"producer.override.sasl.jaas.config": jaas, "producer.override.bootstrap.servers": "127.0.0.1:3"}
    )
    original = load(path)
    registry, printed, notes = convert(path)
    assert "s3cret" not in printed + notes
    assert all(each in notes for each in ("max.batch.size", "MONGODB_URI", "KAFKA_SASL_PASSWORD"))
    monkeypatch.setenv("MONGODB_URI", original.mongo().url)
    monkeypatch.setenv("KAFKA_SASL_PASSWORD", "kafka-s3cret")
    assert dict(load(registry)) == dict(original)
    assert original.producer_properties()["sasl.username"] == "app"


def test_converting_keeps_a_placeholder_as_a_reference_without_reading_it(file):
    _, printed, _ = convert(file({"mongodb.connection.string": "${file:/missing/secrets:url}"}))
    assert json.loads(printed)["persistence"]["url"] == {"type": "file", "path": "/missing/secrets", "key": "url"}


def test_a_malformed_url_is_refused_and_not_printed(file):
    with pytest.raises(RegistryError) as caught:
        convert(file({"mongodb.connection.string": "mongodb://u:top/s3cret@127.0.0.1"}))
    assert "s3cret" not in str(caught.value)


def test_an_avro_converters_login_is_converted_to_references(file, monkeypatch):
    avro = {"": "io.confluent.connect.avro.AvroConverter", ".schema.registry.url": "http://127.0.0.1:4"}
    avro |= {".basic.auth.user.info": "app:avro-s3cret"}
    path = file({f"{role}.converter{name}": text for role in ("key", "value") for name, text in avro.items()})
    registry, printed, notes = convert(path)
    assert "s3cret" not in printed + notes
    monkeypatch.setenv("SCHEMA_REGISTRY_PASSWORD", "avro-s3cret")
    assert dict(load(registry)) == dict(load(path))
    assert load(registry).mappings[0].encoding == "avro"


def test_mongo_kafkas_file_converts_too(tmp_path):
    path = tmp_path / "source.properties"
    path.write_text("connector.class=MongoSourceConnector\nconnection.uri=mongodb://127.0.0.1:1\ndatabase=shop\n")
    assert dict(load(convert(path)[0])) == dict(load(path))
    assert load(path).mappings[0].format == "change_stream"


@pytest.mark.parametrize("url", [None, "registry:8081", "http://u:top/s3cret@127.0.0.1:4"])
def test_an_unusable_schema_registry_is_not_converted(file, url):
    with pytest.raises(RegistryError, match=r"value\.converter\.schema\.registry\.url") as caught:
        convert(file({"value.converter": "AvroConverter", "value.converter.schema.registry.url": url}))
    assert "s3cret" not in str(caught.value)


def test_a_password_with_an_at_sign_is_not_printed(file):
    url = "http://u:top@s3cret@127.0.0.1:4"
    _, printed, notes = convert(file({"value.converter": "AvroConverter", "value.converter.schema.registry.url": url}))
    assert "SCHEMA_REGISTRY_URL" in notes and "s3cret" not in printed + notes


def test_a_file_placeholder_reads_java_properties(file, tmp_path):
    (tmp_path / "secrets").write_text('user : re\\\n  ader\npassword="a\\\\b\\u0041"\n')
    registry = load(file({"mongodb.user": "${file:secrets:user}", "mongodb.password": "${file:secrets:password}"}))
    assert registry.mongo().url.startswith("mongodb://reader:%22a%5CbA%22@")


def test_additions_to_a_placeholder_url_are_described_in_words(file):
    login = {"mongodb.user": "u", "mongodb.password": "s3cret"}
    _, printed, notes = convert(file(login | {"mongodb.connection.string": "${env:SHOP_URL}"}))
    assert json.loads(printed)["persistence"]["url"] == {"type": "env", "key": "MONGODB_URI"}
    assert "before the hosts, and the options authSource=admin." in notes and "s3cret" not in notes


@pytest.mark.parametrize("more", [{"mongodb.user": "\ud800"}, {"a\ud800": "b"}, {"topic.prefix": "\ud800"}])
def test_a_lone_surrogate_in_a_file_is_refused(file, more):
    for read in (load, convert):
        with pytest.raises(RegistryError) as caught:
            read(file(more))
        assert str(caught.value).encode()
