"""Which connectors a registry's files give, edit after edit. No server takes part."""

import json
import os

import pytest

from mongezium.errors import redaction
from mongezium.registry import RegistryError
from mongezium.registry.connector import file_connectors, listed_connectors, listed_problems
from mongezium.state.commands import Commands
from mongezium.worker import registry_file
from mongezium.worker.desired.connectors import all_connectors
from mongezium.worker.desired.state import DesiredState
from mongezium.worker.loading import load
from mongezium.worker.registry_file import RegistryFile
from tests.deployment.pod import project

STRIMZI = """\
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaTopic
metadata: {name: shop.users}
---
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata: {name: users}
spec:
  class: io.debezium.connector.mongodb.MongoDbConnector
  config:
    mongodb.connection.string: mongodb://localhost:27018
    topic.prefix: cdc
    collection.include.list: shop.users
"""


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("MONGODB_URI", "mongodb://localhost:27017")
    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", "localhost:9092")
    monkeypatch.setenv("MONGEZIUM_NAME", "shop")
    monkeypatch.setattr(redaction, "_secrets", set())
    monkeypatch.setattr(redaction, "_patterns", ())
    monkeypatch.setattr(registry_file, "_POLL_SECONDS", 0)


def native(name, topic=None, **more):
    config = {"connector.class": "MongeziumConnector", "namespace": f"shop.{name}", "topic": topic or name}
    return {"name": name, "config": config | more}


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return path


def topics(registry):
    return {each.mapping.name: each.mapping.topic for each in file_connectors(registry)}


def settled(file):
    """The connectors' topics once the edit has been still for a poll."""
    file.poll(), file.poll()
    return topics(file.registry)


def warnings(registry, commands=None):
    return DesiredState(all_connectors(registry, commands or Commands())).warnings()


def test_files_folders_patterns_and_configs_in_place_are_all_loaded_and_each_once(tmp_path):
    save(tmp_path / "one.json", native("one"))
    save(tmp_path / "team/deep/users.YML", STRIMZI)
    save(tmp_path / "team/stem.properties", "connector.class=MongeziumConnector\nnamespace=shop.stem\ntopic=stem\n")
    save(tmp_path / "team/pair.json", [native("left"), native("right")])
    for ignored in ("README.md", ".one.json.swp", "one.json~", "#one.json#", ".git/config.json"):
        save(tmp_path / "team" / ignored, "{")
    save(tmp_path / "more/a.prod.json", native("prod"))
    save(tmp_path / "more/a.test.json", native("test"))
    (tmp_path / "team/again.json").symlink_to("../one.json")
    (tmp_path / "team/loop").symlink_to(".")
    entries = ["one.json", "team", "**/*.prod.json", "team/*", native("inline")]
    mappings = [{"namespace": "shop.own", "topic": "own"}]
    registry = load(save(tmp_path / "registry.json", {"connectors": entries, "collectionMappings": mappings}))
    assert set(topics(registry)) == {"shop.own", "one", "users", "stem", "left", "right", "prod", "inline"}
    assert listed_problems(registry) == ()
    assert listed_connectors(registry)["users"].connector.mongo.url == "mongodb://localhost:27018"
    assert any("KafkaTopic" in each for each in registry.own_warnings)


def test_a_registry_and_its_secrets_may_lie_among_the_connectors(tmp_path, monkeypatch):
    monkeypatch.delenv("MONGODB_URI")
    save(tmp_path / "login.properties", "url=mongodb://localhost:1\n")
    save(tmp_path / "a.json", native("a", **{"mongodb.url": "${file:login.properties:url}"}))
    file = RegistryFile(save(tmp_path / "registry.yaml", "connectors: .\n"))
    assert file.fault is None and file.registry.own_warnings == ()
    save(tmp_path / "login.properties", "url=mongodb://localhost:22\n")
    settled(file)
    assert [each.mongo.url for each in file_connectors(file.registry)] == ["mongodb://localhost:22"]
    (tmp_path / "login.properties").unlink()
    assert settled(file) == {"a": "a"} and "login.properties" in file.fault.cause


def test_a_folder_keeps_its_name_as_files_come_and_go_and_asks_for_a_better_one(tmp_path, monkeypatch):
    monkeypatch.delenv("MONGEZIUM_NAME")
    (folder := tmp_path / "cdc").mkdir()
    file = RegistryFile(folder)
    save(folder / "a.json", native("a"))
    assert settled(file) == {"a": "a"} and file.registry.name == "mongezium.cdc"
    assert ["Set MONGEZIUM_NAME" in each for each in warnings(file.registry)] == [True]
    monkeypatch.delenv("KAFKA_BOOTSTRAP_SERVERS")
    with pytest.raises(RegistryError, match="Set KAFKA_BOOTSTRAP_SERVERS"):
        load(folder)


def test_added_changed_renamed_and_removed_files_are_followed(tmp_path):
    save(tmp_path / "a.json", native("a"))
    file = RegistryFile(tmp_path)
    save(tmp_path / "b.json", native("b"))
    assert not file.poll(), "a file that has just changed may be half written"
    assert settled(file) == {"a": "a", "b": "b"}
    save(tmp_path / "b.json", native("b", "other"))
    assert settled(file) == {"a": "a", "b": "other"}
    before = file_connectors(file.registry)
    (tmp_path / "b.json").rename(tmp_path / "c.json")
    settled(file)
    assert file_connectors(file.registry) == before
    assert listed_connectors(file.registry)["b"].file.name == "c.json"
    (tmp_path / "a.json").unlink()
    assert settled(file) == {"b": "other"} and file.fault is None


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        (json.dumps(native("a", "new"))[:40], "a.json:1:"),
        (native("a", "new", tombstnoe="true"), "tombstnoe"),
        (native("a", "new", **{"connector.class": "JdbcSinkConnector"}), "JdbcSinkConnector"),
        ({"name": "a", "connector.clas": "MongeziumConnector"}, "no `connector.class`"),
        (native("a", "${env:UNSET_TOPIC}"), "UNSET_TOPIC"),
        (native("renamed", "no spaces"), "no spaces"),
    ],
)
def test_a_broken_edit_leaves_the_last_valid_version_running_and_holds_up_no_other(tmp_path, content, said):
    save(tmp_path / "a.json", native("a"))
    file = RegistryFile(tmp_path)
    save(tmp_path / "a.json", content)
    save(tmp_path / "b.json", native("b"))
    assert settled(file) == {"a": "a", "b": "b"}
    error = file.describe()["error"]
    assert error["code"] == "connector_file_invalid" and said in error["cause"] and "a.json" in error["cause"]
    assert any(each.startswith("a: ") and "last valid version" in each for each in warnings(file.registry))
    (tmp_path / "b.json").unlink()
    assert settled(file) == {"a": "a"}
    save(tmp_path / "a.json", native("a", "cured"))
    assert settled(file) == {"a": "cured"} and file.fault is None and warnings(file.registry) == []


def test_a_broken_file_at_the_start_fails_alone_and_still_hides_what_it_would(tmp_path):
    save(tmp_path / "a.json", native("a", fields='{"exclude": ["card"]}', createTopics="perhaps"))
    save(tmp_path / "b.json", "{")
    with pytest.raises(RegistryError, match=r"(?s)b\.json.*a\.json"):
        load(tmp_path)
    save(tmp_path / "c.json", native("c"))
    found = all_connectors(load(tmp_path), Commands())
    assert (list(found.usable), list(found.broken)) == (["c"], ["a", "b"])
    assert [each.mapping.fields.exclude for each in found.dormant] == [("card",)]


def test_a_path_that_is_missing_is_refused_at_the_start_and_stops_nothing_later(tmp_path):
    registry = save(tmp_path / "registry.json", {"connectors": ["cdc", "more/*.json"]})
    with pytest.raises(RegistryError, match=r"(?s)registry.json:3:3: connectors\[0\]: .*cdc.*connectors\[1\]"):
        load(registry)
    save(tmp_path / "cdc/a.json", native("a")), save(tmp_path / "more/b.json", native("b"))
    file = RegistryFile(registry)
    (tmp_path / "cdc").rename(tmp_path / "away"), (tmp_path / "more").rename(tmp_path / "gone")
    assert settled(file) == {"a": "a", "b": "b"} and "No such file" in file.fault.cause
    save(registry, {"connectors": ["away"]})
    assert settled(file) == {"a": "a"} and file.fault is None


def test_connectors_are_followed_while_the_registry_is_refused_and_follow_it_while_they_are(tmp_path):
    save(tmp_path / "cdc/a.json", native("a"))
    file = RegistryFile(save(tmp_path / "registry.json", {"connectors": "cdc"}))
    save(file.path, {"connectors": "cdc", "createTopcs": True})
    save(tmp_path / "cdc/b.json", native("b"))
    assert settled(file) == {"a": "a", "b": "b"} and file.fault.code == "registry_invalid"
    save(tmp_path / "cdc/a.json", "{")
    save(file.path, {"connectors": "cdc", "createTopics": True})
    settled(file)
    assert [bool(each.create_topics) for each in file_connectors(file.registry)] == [True, True]


@pytest.mark.parametrize("copy", [native("a", "elsewhere"), native("a") | {"name": "twin"}])
def test_a_copy_never_displaces_what_runs_and_at_a_start_neither_is_guessed(tmp_path, copy):
    save(tmp_path / "a.json", native("a")), save(tmp_path / "z.json", native("z"))
    file = RegistryFile(tmp_path)
    save(tmp_path / "a copy.json", copy)
    assert settled(file) == {"a": "a", "z": "z"}
    assert "a copy.json" in file.fault.cause and f"{os.sep}a.json" in file.fault.cause
    fresh = all_connectors(load(tmp_path), Commands())
    assert list(fresh.usable) == ["z"] and "a" in fresh.broken
    save(tmp_path / "a.json", "{")
    assert settled(file) == {"a": "a", "z": "z"}
    (tmp_path / "a.json").unlink()
    assert settled(file) == {copy["name"]: copy["config"]["topic"], "z": "z"} and file.fault is None


def test_the_registrys_own_mapping_wins_over_a_file_with_its_name_or_its_topic(tmp_path):
    save(tmp_path / "cdc/a.json", native("a", "other")), save(tmp_path / "cdc/b.json", native("b"))
    mappings = [{"name": "a", "namespace": "shop.a", "topic": "a"}, {"namespace": "shop.b", "topic": "b"}]
    registry = load(save(tmp_path / "registry.json", {"connectors": ["cdc"], "collectionMappings": mappings}))
    assert topics(registry) == {"a": "a", "shop.b": "b"}
    assert [os.path.basename(each.file) for each in listed_problems(registry)] == ["a.json", "b.json"]


def test_a_file_hides_a_connector_made_over_http_only_once_it_is_valid(tmp_path):
    commands = Commands(configs={"a": native("a")["config"], "twin": native("b")["config"]})
    save(tmp_path / "a.json", native("a", tombstnoe="true")), save(tmp_path / "b.json", native("b"))
    found = all_connectors(load(tmp_path), commands)
    assert found.hidden == {"twin": "b"} and "a" in found.usable and "a" not in found.listed
    commands.retired = {"a"}
    found = all_connectors(load(tmp_path), commands)
    assert "a" in found.broken and "a" not in found.usable
    save(tmp_path / "a.json", native("a"))
    assert any("hidden by a of" in each and "a.json" in each for each in warnings(load(tmp_path), commands))


def test_a_state_in_the_file_holds_for_as_long_as_it_is_there(tmp_path):
    save(tmp_path / "users.yaml", STRIMZI + "  state: paused\n")
    save(tmp_path / "a.json", native("a") | {"initial_state": "STOPPED"})
    assert all_connectors(load(tmp_path), Commands()).commands.targets == {"a": "STOPPED", "users": "PAUSED"}
    save(tmp_path / "users.yaml", STRIMZI)
    assert all_connectors(load(tmp_path), Commands()).commands.target("users") == "RUNNING"


def test_a_misspelt_kind_does_not_pass_for_another_resource(tmp_path):
    file = RegistryFile(save(tmp_path / "users.yaml", STRIMZI).parent)
    save(tmp_path / "users.yaml", STRIMZI.replace("KafkaConnector", "kafkaconnector"))
    assert list(settled(file)) == ["users"] and "users.yaml:6:1: kind:" in file.fault.cause


def test_a_config_maps_swap_is_one_edit(tmp_path):
    project(tmp_path, {"a.json": json.dumps(native("a")), "b.json": json.dumps(native("b"))})
    file = RegistryFile(tmp_path)
    assert topics(file.registry) == {"a": "a", "b": "b"} and file.fault is None
    project(tmp_path, {"a.json": json.dumps(native("a", "x")), "moved.json": json.dumps(native("b"))})
    assert settled(file) == {"a": "x", "b": "b"} and file.fault is None
    assert file.describe()["reloads"] == 1


def test_a_config_in_place_is_refused_at_its_line(tmp_path):
    text = "connectors:\n- name: a\n  config:\n    connector.class: MongeziumConnector\n    namespace: shop\n"
    with pytest.raises(RegistryError, match=r"registry.yaml:5:5: namespace: "):
        load(save(tmp_path / "registry.yaml", text + "    topic: a\n"))
    with pytest.raises(RegistryError, match=r'connectors\[0\]: .* needs a "name"'):
        load(save(tmp_path / "registry.json", {"connectors": [native("a")["config"]]}))


def test_names_that_are_not_text_can_still_be_shown(tmp_path):
    save(tmp_path / "a.json", native("a"))
    save(tmp_path / os.fsdecode(b"caf\xe9.json"), native("latin"))
    save(tmp_path / "half.json", native("half") | {"name": "\ud800"})
    save(tmp_path / "blank.json", native("blank") | {"name": ""})
    registry = load(tmp_path)
    found = all_connectors(registry, Commands())
    assert list(found.usable) == ["a"] and len(found.broken) == 2 and "blank" in found.broken
    shown = [warnings(registry), found.commands.configs, list(map(str, found.broken.values()))]
    assert b"is not UTF-8" in json.dumps(shown, ensure_ascii=False).encode()


def test_a_folder_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("mongezium.worker.connector_files.paths.MAX_PATHS", 2)
    for name in "abc":
        save(tmp_path / f"{name}.json", native(name))
    with pytest.raises(RegistryError, match="more than 2 files"):
        load(tmp_path)


def test_mia_platforms_control_plane_is_taken_with_one_warning(tmp_path):
    block = {"grpcAddress": "http://control-plane:50051", "resumeAfterMs": 15000, "onCreate": "pause"}
    mappings = [{"namespace": f"shop.{each}", "topic": each} for each in "ab"]
    (warning,) = warnings(load(save(tmp_path / "config.json", {"controlPlane": block, "collections": mappings})))
    assert warning.startswith("controlPlane: This has no effect") and "start RUNNING" in warning
