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


def desired(*mappings):
    servers = {"persistence": {"url": "mongodb://127.0.0.1"}, "stream": {"producer": {"bootstrap.servers": "a:1"}}}
    connectors = file_connectors(parse({**servers, "collectionMappings": list(mappings)}, "registry"))
    return desired_feeds(connectors, {each.mongo: [("shop", "users")] for each in connectors}, "shop")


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
