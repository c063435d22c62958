"""Strimzi's `KafkaConnector` resources, and the placeholders of its config providers."""

import json

import pytest

from mongezium.connect.files.file import read_configs
from mongezium.connect.translation import Translation
from mongezium.registry import RegistryError
from mongezium.worker.loading import CHECKS, load
from tests.registry.test_debezium_config import BASE, make, problems

CONNECTOR = """\
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata:
  name: orders
  labels:
    strimzi.io/cluster: connect
spec:
  class: io.debezium.connector.mongodb.MongoDbConnector
  tasksMax: 1
  config:
    mongodb.connection.string: mongodb://127.0.0.1:1
    topic.prefix: cdc
    tombstones.on.delete: false
"""
CLUSTER = """\
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnect
metadata: {name: connect}
spec:
  version: 3.7.0
  config:
    key.converter: org.apache.kafka.connect.storage.StringConverter
    config.providers.vars.class: io.strimzi.kafka.EnvVarConfigProvider
  build:
    plugins:
      - artifacts:
          - {type: maven, group: io.debezium, artifact: debezium-connector-mongodb, version: 2.5.4.Final}
"""
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: s3cret}\n"
PASSWORD = "${secrets:shop/mongo-login:password}"


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in ("MONGEZIUM_NAME", "MONGEZIUM_ALLOW_ENV", "MONGEZIUM_ALLOW_FILES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:2")
    monkeypatch.setenv("MONGEZIUM_MOUNTS", str(tmp_path))

    def write(*documents, name="resources.yaml"):
        (path := tmp_path / name).write_text("---\n".join(documents))
        return path

    return write


def mount(folder, text):
    folder.mkdir(parents=True)
    (folder / "password").write_text(text)
    return folder / "password"


def test_a_resource_runs_as_its_config_would_and_other_kinds_are_passed_over_with_a_word(file):
    flat = {"connector.class": BASE["connector.class"], "name": "orders", "tombstones.on.delete": False}
    flat |= {name: BASE[name] for name in ("mongodb.connection.string", "topic.prefix")}
    registry = load(file("# notes\n", SECRET, CONNECTOR, ""))
    assert dict(registry) == dict(load(file(json.dumps(flat), name="flat.json")))
    assert [each for each in registry.warnings if 'Secret "login"' in each and "s3cret" not in each]


@pytest.mark.parametrize(
    ("lines", "state"),
    [
        ("", "RUNNING"),
        ("pause: true", "PAUSED"),
        ("state: stopped", "STOPPED"),
        ("pause: true\n  state: running", "RUNNING"),
    ],
)
def test_each_connector_of_a_file_has_its_state_and_version(file, lines, state):
    second = CONNECTOR.replace("orders", "users") + f"  version: 2.10\n  {lines}\n"
    configs = read_configs(file(CONNECTOR, second))
    found = [(each.name, each.state, each.config.get("connector.plugin.version")) for each in configs]
    assert found == [("orders", "RUNNING", None), ("users", state, "2.10")]


def test_a_list_from_kubectl_is_read_too(file):
    item = {"apiVersion": "kafka.strimzi.io/v1", "kind": "KafkaConnector", "metadata": {"name": "a"}, "status": {}}
    listed = {"apiVersion": "v1", "kind": "List", "items": [item | {"spec": {"class": "MongoDbConnector"}}]}
    assert [each.name for each in read_configs(file(json.dumps(listed), name="all.json"))] == ["a"]


def test_a_connector_takes_its_clusters_converters_providers_and_plugin_version(file, monkeypatch):
    monkeypatch.setenv("SHOP_PREFIX", "shop")
    options = load(file(CLUSTER, CONNECTOR.replace("cdc", "${vars:SHOP_PREFIX}"))).mappings[0].debezium
    assert (options.key_string, options.value_schema, options.version, options.server_name) == (
        True,
        True,
        "2.5.4",
        "shop",
    )
    assert load(file(CLUSTER.replace("connect}", "other}"), CONNECTOR)).mappings[0].debezium.version is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CONNECTOR + "    snapshot.mode: sometimes\n", r":19:5: snapshot\.mode"),
        (CONNECTOR.replace("tasksMax: 1", "tasksMax: many"), r":14:3: tasks\.max"),
        (CONNECTOR.replace("MongoDbConnector", "Other"), r":13:3: connector\.class"),
        (CONNECTOR.replace("  name: orders\n", ""), r"metadata\.name"),
        (CONNECTOR + "  state: asleep\n", r":19:3: spec\.state"),
        (CONNECTOR + "  pause: true\n", "starts running"),
        (CONNECTOR + "\tstate: paused\n", ":19:1: Not valid YAML"),
        (CONNECTOR.partition("spec")[0], "needs a `spec`"),
        (SECRET, "None of these resources"),
        (CONNECTOR + "---\n" + CONNECTOR, "2 connectors"),
    ],
)
def test_a_problem_is_told_with_its_line_in_the_whole_file(file, text, expected):
    with pytest.raises(RegistryError, match=expected):
        load(file(SECRET, text))


def test_a_secret_comes_from_a_variable_or_a_mounted_file_and_the_error_names_both(file, tmp_path, monkeypatch):
    path = file(f"{CONNECTOR}    mongodb.user: me\n    mongodb.password: {PASSWORD}\n")
    with pytest.raises(
        RegistryError, match=r"secrets/shop/mongo-login, or set the variable SECRETS_SHOP_MONGO_LOGIN_P"
    ):
        load(path)
    mount(tmp_path / "secrets/mongo-login", "of-any-namespace")
    assert "me:of-any-namespace@" in load(path).mongo().url
    mounted = mount(tmp_path / "secrets/shop/mongo-login", "of-its-namespace\n")
    assert "me:of-its-namespace@" in load(path).mongo().url and load(path).secret_files() == (mounted,)
    monkeypatch.setenv("SECRETS_SHOP_MONGO_LOGIN_PASSWORD", "of-the-variable")
    assert "me:of-the-variable@" in load(path).mongo().url


def test_over_http_a_mounted_value_needs_the_allow_list(file, tmp_path, monkeypatch):
    mount(tmp_path / "configmaps/names", "shop")
    monkeypatch.setenv("CONFIGMAPS_NAMES_PASSWORD", "unlisted")
    prefix = {"topic.prefix": "${configmaps:names:password}"}
    assert "MONGEZIUM_ALLOW_FILES" in problems(prefix)["topic.prefix"]
    monkeypatch.setenv("MONGEZIUM_ALLOW_FILES", str(tmp_path))
    assert make(prefix).mapping.debezium.server_name == "shop"
    for subject in ("../names:password", "names:..", "names:*.crt", "names"):
        assert "names no key" in problems({"topic.prefix": f"${{configmaps:{subject}}}"})["topic.prefix"]


def test_offline_nothing_is_read_and_only_what_is_written_out_is_judged():
    unknown = {"topic.prefix": "${env:UNSET}", "mongodb.user": "u", "mongodb.password": PASSWORD}
    translation = Translation("c", BASE | unknown, CHECKS, offline=True)
    assert (translation.findings(), translation.unchecked) == ([], ["topic.prefix", "mongodb.password"])
    wrong = {"snapshot.mode": "sometimes", "mongodb.password": "${vault:a:b}"}
    assert {name for name, _ in Translation("c", BASE | unknown | wrong, CHECKS, offline=True).findings()} == {*wrong}
