"""What an overlapping mapping hides stays hidden, whichever setting hides it."""

import pytest

from mongezium.registry.connector import file_connectors
from mongezium.worker.desired.feeds import desired_feeds
from mongezium.worker.loading import parse

NAMED = {"name": "named", "namespace": "shop.users", "topic": "shop.users"}
PATTERN = {"name": "all", "namespacePattern": r"shop\..*", "topic": "{db}.{collection}"}
HIDING = {
    "operations": ["insert"],
    "eventPipeline": [{"$unset": "fullDocument.ssn"}],
    "snapshotPipeline": [{"$unset": "ssn"}],
    "snapshotFilter": {"public": True},
    "transforms": [{"type": "ReplaceField$Value", "exclude": "before"}],
}


def desired(*mappings, collections=("users",)):
    servers = {"persistence": {"url": "mongodb://127.0.0.1"}, "stream": {"producer": {"bootstrap.servers": "a:1"}}}
    connectors = file_connectors(parse({**servers, "collectionMappings": list(mappings)}, "registry"))
    listed = [("shop", each) for each in collections]
    return desired_feeds(connectors, {each.mongo: listed for each in connectors}, "shop")


@pytest.mark.parametrize("setting", HIDING)
def test_a_collection_is_not_sent_by_a_mapping_that_would_skip_it(setting):
    hiding = {setting: HIDING[setting]}
    found = desired(NAMED, PATTERN | hiding)
    assert not list(found.specs()) and f"`{setting}` of all" in found.faults["named"].cause
    assert [each.mapping.name for each in desired(NAMED | hiding, PATTERN | hiding).specs()] == ["named"]


def test_the_fields_of_an_override_are_passed_on():
    overrides = [{"namespacePattern": r"shop\.users", "fields": {"exclude": ["ssn"]}}]
    [spec] = desired(NAMED, PATTERN | {"overrides": overrides}).specs()
    assert (spec.mapping.name, spec.mapping.fields.exclude) == ("named", ("ssn",))


@pytest.mark.parametrize(
    "router",
    [
        {"topicRewrites": [{"pattern": ".*", "replacement": "all"}]},
        {"transforms": [{"type": "RegexRouter", "regex": ".*", "replacement": "all"}]},
        {"transforms": [{"type": "ByLogicalTableRouter", "topicRegex": "(.*)", "topicReplacement": "all"}]},
    ],
)
def test_collections_that_a_router_sends_to_one_topic_share_it(router):
    found = desired(PATTERN | router | {"format": "debezium"}, collections=("eu", "us"))
    assert not found.faults
    assert [(each.topic, each.shares_topic) for each in found.specs()] == [("all", True)] * 2


@pytest.mark.parametrize("twins", [("a b", "a_b"), ("a.b", "a_b")])
def test_names_that_a_topic_cannot_keep_apart_collide_behind_a_router_too(twins):
    renamed = PATTERN | {"topicRewrites": [{"pattern": r"shop\.(.*)", "replacement": r"cdc.\1"}]}
    found = desired(renamed, collections=(*twins, "c"))
    assert found.faults["all"].code == "topic_collision"
    assert [each.topic for each in found.specs()] == ["cdc.c"]
