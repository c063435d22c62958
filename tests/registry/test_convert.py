"""`mongezium convert` with several files, a version and a worker's properties."""

import json

import pytest
from typer.testing import CliRunner

from mongezium.cli import app
from mongezium.connect.convert.conversion import converted
from mongezium.registry import RegistryError
from mongezium.worker.loading import CHECKS, load, parse
from tests.registry.test_connector_file import CONFIG
from tests.registry.test_strimzi import CLUSTER, CONNECTOR, PASSWORD

WORKER = """\
bootstrap.servers=127.0.0.1:3
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
producer.compression.type=zstd
plugin.path=/opt/debezium-connector-mongodb-2.7.4.Final
"""
AVRO = {"value.converter": "AvroConverter", "value.converter.schema.registry.url": "http://127.0.0.1:4"}


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in ("MONGEZIUM_NAME", "MONGODB_URI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:2")

    def write(name, more=()):
        config = CONFIG | {"topic.prefix": name.partition(".")[0]}
        (path := tmp_path / name).write_text(more if isinstance(more, str) else json.dumps(config | dict(more)))
        return path

    return write


def run(*arguments):
    return CliRunner().invoke(app, ["convert", *map(str, arguments)], catch_exceptions=False)


def convert(*arguments):
    result = run(*arguments)
    return parse(json.loads(result.stdout), "converted"), result.stderr


def test_a_folder_becomes_one_registry_in_which_each_mapping_keeps_its_mongodb(file, tmp_path, monkeypatch):
    url = "mongodb://me:s3cret@127.0.0.1:5"
    alone = [load(file("a.json", {"max.batch.size": 1})), load(file("b.json", {"mongodb.connection.string": url}))]
    alone.append(load(file("c.yaml", CONNECTOR)))
    file("README.md", "Not a connector.")
    monkeypatch.setenv("MONGODB_URI_B", url)
    result = run(tmp_path)
    registry = parse(json.loads(result.stdout), "converted")
    assert "s3cret" not in result.output and "a: max.batch.size" in result.stderr and "MONGODB_URI_B" in result.stderr
    assert [each.model_copy(update={"connection": None}).model_dump() for each in registry.mappings] == [
        each.mappings[0].model_dump() for each in alone
    ]
    assert [registry.mongo(each.connection).url for each in registry.mappings] == [each.mongo().url for each in alone]


def test_the_deployments_name_does_not_depend_on_the_files_order(file):
    a, b, c = map(file, ("a.json", "b.json", "c.json"))
    assert convert(a, b)[0].name == convert(b, a)[0].name != convert(a, c)[0].name


def test_the_problems_of_every_file_are_told_together(file):
    with pytest.raises(RegistryError) as caught:
        run(file("a.json", {"snapshot.mode": "x"}), file("b.json"), file("c.json", "{"))
    assert [each.file.rpartition("/")[2] for each in caught.value.problems] == ["a.json", "c.json"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"name": "same"}, {"name": "same"}),
        ({"producer.override.bootstrap.servers": "a:1"}, {"producer.override.bootstrap.servers": "b:1"}),
        (AVRO, AVRO | {"value.converter.schema.registry.url": "http://127.0.0.1:5"}),
    ],
)
def test_connectors_that_one_registry_cannot_hold_are_refused(file, first, second):
    with pytest.raises(RegistryError, match="apart") as caught:
        run(file("a.json", first), file("b.json", second))
    assert [each.place for each in caught.value.problems] == [*second][-1:]


def test_no_connector_gets_the_partitions_that_another_asked_for(file):
    registry, notes = convert(file("a.json", {"topic.creation.default.partitions": 3}), file("b.json"))
    assert registry.create_topics is None and "creates none" in notes


def test_the_version_on_the_command_line_wins(file):
    path = file("a.json", {"connector.plugin.version": "3.0"})
    registry, notes = convert(path, "--from-version", "2.5")
    assert registry.mappings[0].debezium.version == "2.5" and 'in place of "3.0"' in notes
    assert run(path, "--from-version", "newest").exit_code == 2


def test_a_workers_properties_fill_in_only_what_the_connector_does_not_name(file, tmp_path):
    worker = file("worker.properties", WORKER)
    file("a.json", {"value.converter.schemas.enable": True})
    file("b.json", {"value.converter": "JsonConverter"})
    registry, notes = convert(tmp_path, "--worker-properties", worker)
    found = [
        (each.debezium.key_string, each.debezium.value_schema, each.debezium.version) for each in registry.mappings
    ]
    assert (found, notes) == ([(True, False, "2.7.4"), (True, True, "2.7.4")], "")
    assert registry.producer_properties() == {"bootstrap.servers": "127.0.0.1:3", "compression.type": "zstd"}
    of_cluster = convert(tmp_path / "a.json", "--worker-properties", file("connect.yaml", CLUSTER))[0]
    assert of_cluster.mappings[0].debezium.version == "2.5.4"


def test_what_is_wrong_with_a_workers_properties_is_blamed_on_that_file(file):
    with pytest.raises(RegistryError, match=r"It comes from .*worker\.properties"):
        run(file("a.json"), "--worker-properties", file("worker.properties", "key.converter=com.example.Mine"))
    with pytest.raises(RegistryError, match="not a Kafka Connect worker's"):
        run(file("a.json"), "--worker-properties", file("other.properties", "a=b"))


def test_a_kubernetes_secret_becomes_a_variable_without_being_read(file):
    result = run(file("a.json", {"mongodb.connection.string": PASSWORD}))
    assert json.loads(result.stdout)["persistence"]["url"] == {
        "type": "env",
        "key": "SECRETS_SHOP_MONGO_LOGIN_PASSWORD",
    }
    assert "from the Secret shop/mongo-login:password" in result.stderr


def test_the_last_of_a_repeated_key_counts_as_in_kafka_connect(file):
    registry, notes = convert(file("a.json", json.dumps(CONFIG)[:-1] + ', "topic.prefix": "last"}'))
    assert registry.mappings[0].debezium.server_name == "last" and "more than once" in notes


def test_nearly_all_sample_configs_convert_and_the_others_need_their_own_java(third_party):
    paths = sorted(third_party("connectors", "*-debezium.*", "*-mongo-kafka.*").glob("[0-9]*"))
    refused = {}
    for path in paths:
        try:
            converted([path], CHECKS)
        except RegistryError as error:
            refused[path.name] = str(error)
    assert len(paths) - len(refused) >= 82, refused
    assert [name for name, why in refused.items() if "Java" not in why] == [], refused
