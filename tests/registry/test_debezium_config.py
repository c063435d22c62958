"""Debezium's and Kafka Connect's properties, as a connector made over HTTP."""

import re
from urllib.parse import unquote

import pytest
from pymongo.uri_parser import parse_uri

from mongezium.connect import masked
from mongezium.position import Token
from mongezium.registry import Mapping, RegistryError
from mongezium.worker.loading import connector_from, parse

JSON = "org.apache.kafka.connect.json.JsonConverter"
UNWRAP = "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"
BASE = {
    "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
    "mongodb.connection.string": "mongodb://127.0.0.1:1",
    "topic.prefix": "cdc",
    "key.converter": JSON,
    "value.converter": JSON,
}
REGISTRY = {
    "name": "shop",
    "persistence": {"url": "mongodb://127.0.0.1:2"},
    "stream": {"producer": {"bootstrap.servers": "127.0.0.1:3"}},
}
NAMESPACES = ("shop.orders", "shop.Users", "shop.a_test.b", "shopping.carts", "my_test.orders", "admin.users")


def make(properties, **registry):
    config = {name: text for name, text in (BASE | properties).items() if text is not None}
    return connector_from("c", config, parse(REGISTRY | registry, "test"))


def problems(properties, **registry):
    with pytest.raises(RegistryError) as caught:
        make(properties, **registry)
    return {each.place: each.message for each in caught.value.problems}


def warned(connector):
    return {each.partition(":")[0] for each in connector.warnings}


def transform(kind, **options):
    return {"transforms": "t", "transforms.t.type": kind} | {f"transforms.t.{k}": v for k, v in options.items()}


def when(kind, negate="false", **options):
    chosen = {"transforms.t.predicate": "p", "transforms.t.negate": negate, "predicates": "p"}
    return chosen | {"predicates.p.type": kind} | {f"predicates.p.{k}": v for k, v in options.items()}


def test_the_defaults_are_debeziums():
    connector = make({})
    mapping = connector.mapping
    assert (mapping.format, mapping.snapshot, mapping.tombstone) == ("debezium", "initial", True)
    assert (mapping.topic_for("shop", "my orders"), mapping.debezium.server_name) == ("cdc.shop.my_orders", "cdc")
    assert mapping.debezium.key_schema and mapping.debezium.value_schema
    assert connector.create_topics is not None
    assert (mapping.on_history_lost, connector.warnings) == ("fail", ())


def test_a_converter_that_the_config_does_not_name_is_connects_default_with_a_warning():
    connector = make({"key.converter": None, "key.converter.schemas.enable": "false"})
    assert connector.mapping.debezium.key_schema
    assert warned(connector) == {"key.converter"}
    assert not make({"key.converter.schemas.enable": "FALSE"}).mapping.debezium.key_schema


@pytest.mark.parametrize(
    ("mode", "update", "expected"),
    [
        ("change_streams", "post_image", (False, False, "lookup")),
        ("change_streams_update_full", "lookup", (False, True, "lookup")),
        ("change_streams_update_full", "post_image", (False, True, "when_available")),
        ("change_streams_with_pre_image", "lookup", (True, False, "when_available")),
        ("change_streams_update_full_with_pre_image", "lookup", (True, True, "when_available")),
    ],
)
def test_no_capture_mode_alters_a_collection(mode, update, expected):
    mapping = make({"capture.mode": mode, "capture.mode.full.update.type": update}).mapping
    assert (mapping.debezium.before, mapping.debezium.after, mapping.images) == expected


@pytest.mark.parametrize(
    ("properties", "captured"),
    [
        ({}, "shop.orders shop.Users shop.a_test.b shopping.carts my_test.orders"),
        ({"database.include.list": "^SHOP$"}, "shop.orders shop.Users shop.a_test.b"),
        ({"database.exclude.list": ".*_test, shop[a-z.]{4,9}"}, "shop.orders shop.Users shop.a_test.b"),
        ({"collection.include.list": "shop.orders,shop.users"}, "shop.orders shop.Users"),
        ({"collection.include.list": r".*\.orders", "database.exclude.list": "shop"}, "my_test.orders"),
        ({"collection.exclude.list": r"shop\..*,\Qmy_test.\E\p{Lower}+"}, "shopping.carts"),
        ({"filters.match.mode": "literal", "collection.include.list": "shop.users,shop.orders"}, "shop.orders"),
        ({"capture.scope": "database", "capture.target": "shopping"}, "shopping.carts"),
        ({"capture.scope": "collection", "capture.target": "shop.Users"}, "shop.Users"),
    ],
)
def test_the_lists_capture_what_debezium_captures(properties, captured):
    mapping = make(properties).mapping
    assert [each for each in NAMESPACES if mapping.matches(*each.split(".", 1))] == captured.split()


@pytest.mark.parametrize("written", ["shop.orders", r"shop\.orders", r"^shop\.orders$", r"\Qshop.orders\E"])
def test_one_spelled_out_collection_needs_no_listing(written):
    assert make({"collection.include.list": written}).mapping.namespace == "shop.orders"


def test_an_excluded_field_is_excluded_from_exactly_its_collections():
    one = make({"collection.include.list": "shop.orders", "field.exclude.list": "SHOP.ord*.card.cvv,shop.users.name"})
    assert (one.mapping.fields.exclude, warned(one)) == (("card.cvv",), {"field.exclude.list"})
    every = make({"database.include.list": "shop", "field.exclude.list": "*.*.a,shop.*.b"})
    assert every.mapping.fields.exclude == ("a", "b")
    for scope in ({}, {"database.include.list": "shop"}, {"collection.include.list": "shop.orders,shop.users"}):
        mapping = make(scope | {"field.exclude.list": "SHOP.ord*.card,*.*.a"}).mapping
        assert mapping.fields.exclude == ("a",)
        [override] = mapping.overrides
        assert override.fields.exclude == ("card",)
        assert [each for each in NAMESPACES if re.fullmatch(override.namespace_pattern, each)] == ["shop.orders"]


def test_the_start_is_debeziums():
    start = 1_700_000_000 << 32 | 7
    mapping = make({"snapshot.mode": "no_data", "capture.start.op.time": str(start)}).mapping
    assert (mapping.snapshot, Token.of(mapping.start_at.resume_token).time) == ("never", start)
    elsewhere = {"collection.include.list": "shop.orders", "snapshot.include.collection.list": "shop.users"}
    assert make(elsewhere).mapping.snapshot == "never"


def test_the_login_and_options_join_the_url_and_stay_secret():
    login = {"mongodb.user": "a@b", "mongodb.password": "p@ss/w:rd%?", "mongodb.authsource": "users"}
    options = {"mongodb.ssl.enabled": "true", "mongodb.connect.timeout.ms": "4000", "mongodb.socket.timeout.ms": "0"}
    connector = make(login | options)
    url = parse_uri(connector.mongo.url)
    assert (url["username"], url["password"]) == ("a@b", "p@ss/w:rd%?")
    assert url["options"] == {"authSource": "users", "tls": True, "connectTimeoutMS": 4}
    assert "p@ss" not in unquote(str(masked(connector.config)) + repr(connector))


@pytest.mark.parametrize(
    ("regex", "replacement", "topic"),
    [
        (r"([^.]+)\.([^.]+)\.([^.]+)", "$3", "orders"),
        (r"(?i)CDC\.(?<db>\w+)\..*", "${db}-$10", "shop-shop0"),
        (r"shop", "other", "cdc.shop.orders"),
        (r"cdc\.(.*?)", "new.$1", "new.shop.orders"),
        (r"cdc|cdc.*", "x", "x.shop.orders"),
    ],
)
def test_a_regex_router_gives_the_topic_that_java_gives(regex, replacement, topic):
    mapping = make(transform("RegexRouter", regex=regex, replacement=replacement)).mapping
    assert mapping.topic_for("shop", "orders") == topic


def test_a_predicate_chooses_the_topics_that_are_routed():
    router = transform("RegexRouter", regex=r"cdc\.(.*)", replacement="$1")
    for negate, topics in (("false", ["shop.a", "cdc.crm.a"]), ("true", ["cdc.shop.a", "crm.a"])):
        mapping = make(router | when("TopicNameMatches", negate, pattern=r"(cdc)\.shop\..*")).mapping
        assert [mapping.topic_for(db, "a") for db in ("shop", "crm")] == topics


def test_records_are_unwrapped_where_the_predicate_holds():
    unwrap = transform(UNWRAP, **{"flatten.struct": "true"})
    assert make(unwrap).mapping.debezium.unwrap.flatten
    assert make(unwrap | when("TopicNameMatches", "true", pattern="__debezium-heartbeat.*")).mapping.debezium.unwrap
    assert not make(unwrap | when("TopicNameMatches", pattern="other.*")).mapping.debezium.unwrap
    some = make(unwrap | when("TopicNameMatches", pattern=r"cdc\.shop.*")).mapping
    assert (some.debezium.unwrap, some.transforms[0].predicate.pattern) == (None, r"cdc\.shop.*")
    assert not make(transform("Filter") | when("RecordIsTombstone")).mapping.tombstone


def test_topics_are_created_as_their_group_says():
    creation = {"default.partitions": "3", "default.replication.factor": "-1", "default.cleanup.policy": "compact"}
    creation |= {"groups": "big", "big.include": r"cdc\.shop\.orders", "big.partitions": "12"}
    properties = {f"topic.creation.{name}": text for name, text in creation.items()}
    for collection, partitions in (("shop.orders", 12), ("shop.users", 3)):
        created = make(properties | {"collection.include.list": collection}).create_topics
        assert (created.partitions, created.config) == (partitions, {"cleanup.policy": "compact"})
    assert problems(properties).keys() == {"topic.creation.groups"}


def test_tolerating_errors_never_skips_a_record_without_a_trace():
    tolerant = make({"errors.tolerance": "all"})
    assert (tolerant.mapping.on_error, warned(tolerant)) == ("fail", {"errors.tolerance"})
    mapping = make({"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"}).mapping
    assert mapping.dead_letter_topic_for("a", "b") == "dead"


def test_tuning_is_accepted_with_a_warning():
    tuning = {"max.batch.size": "1", "heartbeat.interval.ms": "5", "producer.override.linger.ms": "5"}
    tuned = make(tuning | {"signal.data.collection": "a.b"})
    assert (tuned.mapping, warned(tuned)) == (make({}).mapping, {*tuning, "signal.data.collection"})


@pytest.mark.parametrize(
    ("name", "text", "hint"),
    [
        ("topic.prefix", None, "required"),
        ("topic.prefix", "{db}", "cannot be in a topic"),
        ("mongodb.connection.string", None, ""),
        ("mongodb.connection.string", "mongodb://127.0.0.1/?tlsCAFile=/missing.pem", "MONGEZIUM_ALLOW_FILES"),
        ("mongodb.user", "${env:SHOP_UNLISTED}", "MONGEZIUM_ALLOW_ENV"),
        ("mongodb.ssl.truststore", "/store.p12", "openssl pkcs12"),
        ("collection.include.list", "shop.(", "cannot be read"),
        ("mongodb.user", "\ud800", "surrogate"),
        ("topic.prefix", "${file:\udc00:a}", "surrogate"),
        ("capture.start.op.time", "1700000000", "4294967296"),
        ("field.renames", "a.b.c", "database.collection.field:newName"),
        ("snapshot.mode", "custom", "Java class"),
        ("cursor.pipeline", "[{", "JSON"),
        ("skipped.operations", "c,delete", "no operation"),
        ("tombstones.on.delete", "no", "false"),
        ("value.converter", "ByteArrayConverter", "structs"),
        ("value.converter", "io.confluent.connect.protobuf.ProtobufConverter", "not supported"),
        ("topic.creation.default.partitions", "many", "integer"),
        ("producer.override.partitioner.class", "Mine", "partitions"),
        ("producer.override.bootstrap.servers", "127.0.0.1:4", "other brokers"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_its_name_alone(name, text, hint):
    found = problems({name: text})
    assert hint in found[name] and found.keys() == {name}


def test_a_transform_or_guarantee_that_cannot_be_honoured_is_refused_by_name():
    assert problems(transform("com.example.Mine")).keys() == {"transforms.t.type"}
    assert problems(transform("RegexRouter", regex="(a)", replacement="$2")).keys() == {"transforms.t.replacement"}
    assert problems(transform("RegexRouter", regex="(a)", replacement="a b")).keys() == {"transforms.t.replacement"}
    assert problems({"exactly.once.support": "required"}, delivery="at_least_once").keys() == {"exactly.once.support"}


@pytest.mark.parametrize(("pattern", "replacement"), [("(", "a"), ("(a)", r"\2"), ("a", r"\g<b>"), ("a", "b/c")])
def test_a_rewrite_that_could_not_be_applied_is_refused_on_loading(pattern, replacement):
    rewrites = [{"pattern": pattern, "replacement": replacement}]
    with pytest.raises(ValueError, match="topicRewrites"):
        Mapping.model_validate({"namespace": "a.b", "topic": "a", "topicRewrites": rewrites})


def test_the_delimiter_and_a_string_key_reach_the_format():
    options = make({"topic.delimiter": "_", "key.converter": "StringConverter"}).mapping.debezium
    assert (options.topic_delimiter, options.key_string, options.key_schema) == ("_", True, False)


@pytest.mark.parametrize("password", ["top@tail", "top/tail", "top?a=tail", "1/@tail#"])
def test_a_password_is_masked_up_to_the_last_at_sign(password):
    assert masked({"schema.registry.url": f"http://u:{password}@a:1"}) == {"schema.registry.url": "http://u:***@a:1"}


def test_unicode_adjustment_reaches_the_mapping_only_where_it_can_change_a_name():
    avro = {"key.converter.schemas.enable": "false", "schema.name.adjustment.mode": "avro_unicode"}
    avro |= {"value.converter": "AvroConverter", "value.converter.schema.registry.url": "http://127.0.0.1:4"}
    plain = make(avro | {"collection.include.list": "shop.a,shop.b"}).mapping
    assert (plain.encoding, plain.debezium.schema_name_adjustment) == ("avro", "none")
    for more in (
        {},
        {"collection.include.list": "shop.a_b"},
        {"collection.include.list": "a.b", "topic.delimiter": "_"},
    ):
        assert make(avro | more).mapping.debezium.schema_name_adjustment == "avro_unicode"


def test_groups_and_predicates_are_tried_on_the_spelled_out_collections():
    listed = {"collection.include.list": "shop.orders,shop.users"}
    group = listed | {"topic.creation.groups": "g", "topic.creation.g.partitions": "3"}
    for include in (r"cdc\.shop\..*", ".*orders,.*users"):
        assert make(group | {"topic.creation.g.include": include}).create_topics.partitions == 3
    assert problems(group | {"topic.creation.g.include": ".*orders"}).keys() == {"topic.creation.groups"}
    assert make(listed | transform(UNWRAP) | when("TopicNameMatches", pattern="cdc.shop.*")).mapping.debezium.unwrap
