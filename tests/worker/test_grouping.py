"""Which cursor group each feed is in."""

from pathlib import Path

from mongezium.connect.translation import Translation
from mongezium.registry.connector import file_connectors
from mongezium.worker.desired.feeds import desired_feeds
from mongezium.worker.desired.grouping import Grouping
from mongezium.worker.loading import CHECKS, parse


def registry_of(*mappings):
    settings = {
        "name": "app",
        "persistence": {"url": "mongodb://127.0.0.1"},
        "stream": {"producer": {"bootstrap.servers": "127.0.0.1:9092"}},
        "collectionMappings": [{"topic": each["namespace"]} | each for each in mappings],
    }
    return parse(settings, "the sample")


def groups(grouping, *mappings):
    connectors = file_connectors(registry_of({"namespace": "a.x"}, {"namespace": "b.x"}, *mappings))
    return {spec.namespace: spec.group for spec in desired_feeds(connectors, {}, "app", grouping=grouping).specs()}


def test_databases_share_a_group_unless_a_label_or_a_pipeline_parts_them():
    piped = {"name": "p", "namespace": "d.x", "pipeline": [{"$match": {}}]}
    found = groups(Grouping(), {"namespace": "c.x", "cursorGroup": "hot"}, piped)
    assert found == {"a.x": "default", "b.x": "default", "c.x": "hot", "d.x": "default:p"}


def test_a_feed_stays_in_the_group_whose_spool_may_hold_its_changes():
    for spooled in Grouping(spooled_elsewhere={"default.a"}), Grouping(filled_folders={Path("default.a")}):
        assert groups(spooled) == {"a.x": "default.a", "b.x": "default"}
    assert groups(Grouping(beside_first_release=True)) == {"a.x": "default.a", "b.x": "default.b"}
    assert groups(Grouping(True, spooled_elsewhere={"default"})) == {"a.x": "default", "b.x": "default"}


def test_connectors_with_their_own_urls_share_a_group_unless_they_name_one():
    def connector(name, **more):
        config = {
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": "mongodb://127.0.0.2",
            "topic.prefix": name,
            **more,
        }
        return Translation(name, config, CHECKS).connector(registry_of())

    connectors = [connector("a"), connector("b"), connector("c", **{"mongezium.cursor.group": "hot"})]
    feeds = desired_feeds(connectors, {connectors[0].mongo: [("shop", "orders")]}, "app")
    assert {each.mapping.name: each.group for each in feeds.specs()} == {
        "a": "connectors",
        "b": "connectors",
        "c": "hot",
    }
    assert "cursor.group" not in str(connectors[2].warnings)
