"""Configs that were written for an older Debezium."""

import pytest
from pymongo.uri_parser import parse_uri

from mongezium.connect.translation import partitioner
from tests.registry.test_debezium_config import BASE, UNWRAP, make, problems, transform, warned

VERSION = "connector.plugin.version"
OLDEST = {"mongodb.connection.string": None, "topic.prefix": None, "mongodb.hosts": "a:1", "mongodb.name": "cdc"}


@pytest.mark.parametrize(
    ("hosts", "more", "url"),
    [
        ("a:1", {}, "mongodb://a:1/"),
        ("rs0/a:1, b:2", {}, "mongodb://a:1,b:2/?replicaSet=rs0"),
        ("shard=rs0/[::1]:1", {}, "mongodb://[::1]:1/?replicaSet=rs0"),
        ("a:1", {"mongodb.members.auto.discover": "false"}, "mongodb://a:1/?directConnection=true"),
        ("a:1", {"mongodb.members.auto.discover": "false", VERSION: "2.3"}, "mongodb://a:1/"),
        ("a", {"mongodb.user": "u", "mongodb.password": "p"}, "mongodb://u:p@a/?authSource=admin"),
    ],
)
def test_hosts_become_a_url(hosts, more, url):
    assert make(OLDEST | {"mongodb.hosts": hosts} | more).mongo.url == url


@pytest.mark.parametrize("hosts", ["rs0/a:1;rs1/b:2", "mongodb://a:1", "a:port"])
def test_hosts_that_are_not_of_one_replica_set_are_refused_by_that_name(hosts):
    assert problems(OLDEST | {"mongodb.hosts": hosts}).keys() == {"mongodb.hosts"}


def test_a_login_in_the_url_wins_with_its_own_database():
    login = {"mongodb.user": "other", "mongodb.password": "x", "mongodb.authsource": "users"}
    connector = make(login | {"mongodb.connection.string": "mongodb://me:mine@127.0.0.1:1/shop"})
    url = parse_uri(connector.mongo.url)
    assert (url["username"], url["password"], url["options"]) == ("me", "mine", {})
    assert warned(connector) == {"mongodb.user"}


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("database.whitelist", "database.include.list", "shop"),
        ("database.blacklist", "database.exclude.list", "shop"),
        ("collection.whitelist", "collection.include.list", "shop.orders"),
        ("collection.blacklist", "collection.exclude.list", "shop.orders"),
        ("field.blacklist", "field.exclude.list", "*.*.card"),
    ],
)
def test_an_older_list_counts_unless_the_named_version_ignores_it(old, new, text):
    unnamed = make({old: text})
    assert (unnamed.mapping, warned(unnamed)) == (make({new: text}).mapping, {old})
    assert make(OLDEST | {old: text, VERSION: "1.9"}).mapping == make(OLDEST | {new: text, VERSION: "1.9"}).mapping
    ignoring = make({old: text, VERSION: "2.0"})
    assert ignoring.mapping == make({VERSION: "2.0"}).mapping
    assert ignoring.warnings[0].startswith(f"{old}: IGNORED") and new in ignoring.warnings[0]
    assert make({old: "a.b.c", new: text}).mapping == make({new: text}).mapping
    assert problems({old: "("}).keys() == {old}


def test_the_version_decides_between_two_names_for_topics_and_offsets():
    both = {"mongodb.hosts": "a:1", "mongodb.name": "old"}
    for version, prefix, host in (("1.9", "old", "a:1"), ("2.1", "cdc", "127.0.0.1:1"), ("", "cdc", "127.0.0.1:1")):
        connector = make(both | {VERSION: version})
        assert connector.mapping.topic_for("a", "b") == f"{prefix}.a.b" and host in connector.mongo.url
        assert partitioner(BASE | both | {VERSION: version})("a.b", "t") == {"server_id": prefix}
    assert any('they started with "old"' in each for each in make(both).warnings)


def test_a_property_that_came_after_the_named_version_is_ignored_loudly():
    pipeline = {"cursor.pipeline": '[{"$match": {"a": 1}}]'}
    assert make(pipeline | {VERSION: "2.2"}).mapping.event_pipeline
    older = make(pipeline | {VERSION: "2.1.4.Final"})
    assert not older.mapping.event_pipeline and older.warnings[0].startswith("cursor.pipeline: IGNORED")


def test_schema_names_are_adjusted_by_default_only_before_2_0():
    modes = [make(OLDEST | {VERSION: each}).mapping.debezium.schema_name_adjustment for each in ("1.9", "2.0", "")]
    assert modes == ["avro", "none", "none"]


@pytest.mark.parametrize(
    ("properties", "version"),
    [
        ({VERSION: "2.5.4.Final"}, "2.5.4.Final"),
        ({VERSION: "[2.5.4.Final]"}, "2.5.4.Final"),
        ({VERSION: "[2.5,3.0)"}, None),
        ({VERSION: "latest"}, None),
        (transform(UNWRAP, **{"plugin.version": "2.7.0.Final"}), "2.7.0.Final"),
        ({"plugin.path": "/opt/debezium-connector-mongodb-2.3.7.Final"}, None),
    ],
)
def test_a_version_is_taken_only_from_where_it_is_really_named(properties, version):
    connector = make(properties)
    assert connector.mapping.debezium.version == version
    assert (VERSION in warned(connector)) == (VERSION in properties and not version)


@pytest.mark.parametrize(
    ("properties", "names"),
    [
        (OLDEST, {"mongodb.name", "schema.name.adjustment.mode"}),
        (OLDEST | {"collection.include.list": "shop.my_orders"}, {"mongodb.name"}),
        (OLDEST | {"collection.include.list": "shop.my-orders"}, {"mongodb.name", "schema.name.adjustment.mode"}),
        ({"mongodb.connection.string": None, "mongodb.hosts": "a:1"}, {"mongodb.hosts"}),
        ({"mongodb.connection.mode": "sharded"}, {"mongodb.connection.mode"}),
        ({"mongodb.name": "left-over"}, set()),
    ],
)
def test_a_config_without_a_version_is_told_where_versions_disagree_about_it(properties, names):
    def told(more):
        return {each.partition(":")[0] for each in make(properties | more).warnings if "--from-version" in each}

    assert (told({}), told({VERSION: "1.9"})) == (names, set())
