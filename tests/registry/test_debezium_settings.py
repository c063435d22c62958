"""Debezium's settings that become a mapping's own keys, and those that it ignores."""

import json

import pytest

from tests.registry.test_debezium_config import JSON, UNWRAP, make, problems, transform, warned

LOUD = "IGNORED, SO MORE MAY BE SENT"
BOTH = {"collection.include.list": "shop.orders,shop.users"}
FILTERS = "snapshot.collection.filter.overrides"
STRATEGY = "io.debezium.schema.{}TopicNamingStrategy"
MATCH = {"$match": {"fullDocument.total": {"$gt": 5}}}


def warning(properties, name):
    [found] = [each for each in make(properties).warnings if each.startswith(f"{name}: ")]
    return found


@pytest.mark.parametrize(
    "name",
    ["_comment", "flush.synchronously", "database.history.kafka.topic", "include.schema.changes", "plugin.name"],
)
def test_an_ignored_property_is_a_quiet_warning_with_no_guess(name):
    assert make({name: "x"}).mapping == make({}).mapping
    assert LOUD not in (text := warning({name: "x"}, name)) and "Did you mean" not in text


@pytest.mark.parametrize(
    ("name", "more", "sent"),
    [
        ("database.include", {}, "every collection of every database will be sent"),
        ("colection.include.list", {}, "every collection of every database will be sent"),
        ("table.include.list", {"database.include.list": "shop"}, "every collection of shop will be sent"),
        ("table.exclude.list", BOTH, "all of shop.orders, shop.users will be sent"),
        ("capture.target", {}, "every collection of every database will be sent"),
        ("collection.inlcude.list", {}, "every collection of every database will be sent"),
        ("field.exlude.list", {}, "hides no field"),
        ("feild.exclude.list", {}, "hides no field"),
        ("cursor.pipline", {}, "leaves nothing out"),
        ("column.exclude.list", {}, "hides no field"),
        ("column.mask.with.3.chars", {}, "hides no field"),
        ("field.blacklist", {"connector.plugin.version": "2.5"}, "hides no field"),
        ("pipeline", {}, "leaves nothing out"),
        (f"{FILTERS}.shop.orders", {}, "leaves nothing out"),
    ],
)
def test_an_ignored_attempt_to_select_or_hide_comes_first_and_says_what_is_sent(name, more, sent):
    connector = make({"max.batch.size": "1", name: "shop.orders.card"} | more)
    assert connector.mapping == make(more).mapping
    assert connector.warnings[0].startswith(f"{name}: {LOUD}") and sent in connector.warnings[0]


@pytest.mark.parametrize(("kind", "loud"), [("MaskField$Value", True), ("Filter", True), ("RegexRouter", False)])
def test_a_transform_that_would_hide_something_and_is_not_listed_is_a_loud_warning(kind, loud):
    name = "transforms.pii.type"
    assert (LOUD in warning({name: f"org.apache.kafka.connect.transforms.{kind}"}, name)) == loud


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("capture_mode", "capture.mode"),
        ("database.include", "database.include.list"),
        ("connect.timeout.ms", "mongodb.connect.timeout.ms"),
        ("value.converter.schema.enable", "value.converter.schemas.enable"),
        ("table.include.list", None),
        ("_transforms", None),
        ("topic.prefx", None),
    ],
)
def test_a_spelling_is_suggested_only_for_a_near_miss_that_is_not_set(name, meant):
    assert warning({name: "x"}, name).partition("Did you mean ")[2] == (f'"{meant}"?' if meant else "")


def test_brokers_that_connect_would_ignore_are_no_reason_to_refuse():
    assert warned(make({"bootstrap.servers": "127.0.0.1:9"})) == {"bootstrap.servers"}


def test_our_own_class_still_refuses_what_it_does_not_know():
    own = dict.fromkeys(("mongodb.connection.string", "topic.prefix", "key.converter", "value.converter"))
    own |= {"connector.class": "MongeziumConnector", "namespace": "a.b", "topic": "t"}
    assert problems(own | {"_comment": "x"}).keys() == {"_comment"}


@pytest.mark.parametrize(
    ("skipped", "sent"),
    [
        ("u, d,t", "insert"),
        ("c", "update replace delete"),
        ("none", "insert update replace delete"),
        ("r,c,u", "delete"),
    ],
)
def test_skipped_operations_are_left_out(skipped, sent):
    assert make({"skipped.operations": skipped}).mapping.operations == tuple(sent.split())


def test_a_cursor_pipeline_runs_in_its_order():
    given = {"cursor.pipeline": "[{$match: {'fullDocument.total': {$gt: 5}}}]", "skipped.operations": "c,u"}
    for order in ("internal_first", "user_first"):
        mapping = make(given | {"cursor.pipeline.order": order}).mapping
        assert (mapping.event_pipeline, mapping.operations) == ((MATCH,), ("delete",))
    alone = make(given | {"cursor.pipeline.order": "user_only"})
    assert len(alone.mapping.operations) == 4 and alone.warnings[0].startswith(f"skipped.operations: {LOUD}")
    relabel = {"$set": {"operationType": "delete"}}
    mapping = make(given | {"cursor.pipeline": json.dumps([relabel]), "cursor.pipeline.order": "user_first"}).mapping
    assert mapping.event_pipeline == (relabel, {"$match": {"operationType": {"$in": ["delete"]}}})
    assert problems({"cursor.pipeline": '[{"$group": {}}]'}).keys() == {"cursor.pipeline"}


def test_large_documents_are_skipped_before_the_users_stages_and_with_a_warning():
    skip = {"cursor.oversize.handling.mode": "skip", "cursor.pipeline": json.dumps([MATCH])}
    assert problems(skip).keys() == {"cursor.oversize.skip.threshold"}
    connector = make(skip | {"cursor.oversize.skip.threshold": "900"})
    limit, own = connector.mapping.event_pipeline
    assert own == MATCH and {"$lte": [{"$bsonSize": "$fullDocument"}, 900]} in limit["$match"]["$expr"]["$and"]
    assert warned(connector) == {"cursor.oversize.handling.mode"}


def test_each_collection_gets_its_own_renames_in_the_order_given():
    mapping = make(BOTH | {"field.renames": "shop.users.a:own, *.*.a:b,shop.orders.c.d:e,shop.*.b:f"}).mapping
    renames = [list(mapping.for_collection("shop", each).fields.rename.items()) for each in ("orders", "users")]
    assert renames == [[("a", "b"), ("c.d", "e"), ("b", "f")], [("a", "own"), ("b", "f")]]
    assert make({"field.renames": "*.*.a:b,*.*.a:c"}).mapping.fields.rename == {"a": "b"}
    assert problems({"field.renames": "*.*.a:b,*.*.c:a,*.*.a:d"}).keys() == {"field.renames"}


@pytest.mark.parametrize("name", ["field.exclude.list", "field.renames"])
def test_a_bad_path_for_one_collection_is_blamed_on_its_property(name):
    assert problems({name: "shop.orders.items.0" + ":b" * (name == "field.renames")}).keys() == {name}


@pytest.mark.parametrize("mode", ["initial", "when_needed", "always"])
def test_only_the_listed_collections_are_copied(mode):
    mapping = make({"snapshot.mode": mode, "snapshot.include.collection.list": r"SHOP\.o.*"}).mapping
    assert [mapping.for_collection("shop", each).snapshot for each in ("orders", "users")] == [mode, "never"]


def test_a_collection_that_initial_only_does_not_copy_is_not_streamed_either():
    once = BOTH | {"snapshot.mode": "initial_only"}
    mapping = make(once | {"snapshot.include.collection.list": "shop.orders"}).mapping
    assert (mapping.snapshot, mapping.matches("shop", "orders"), mapping.matches("shop", "users")) == (
        "initial_only",
        True,
        False,
    )
    assert problems(once | {"snapshot.include.collection.list": "a.b"}).keys() == {"snapshot.include.collection.list"}
    by_parts = {"snapshot.mode": "configuration_based", "snapshot.mode.configuration.based.snapshot.data": "true"}
    assert make(by_parts).mapping.snapshot == "initial_only"


def test_a_snapshots_query_is_for_its_collection_alone():
    query = {FILTERS: "shop.orders", f"{FILTERS}.shop.orders": "{paid: true}"}
    assert make(query | {"collection.include.list": "shop.orders"}).mapping.snapshot_filter == {"paid": True}
    mapping = make(query | BOTH).mapping
    assert [mapping.for_collection("shop", each).snapshot_filter for each in ("orders", "users")] == [
        {"paid": True},
        None,
    ]
    assert problems(query | {f"{FILTERS}.shop.orders": "paid"}).keys() == {f"{FILTERS}.shop.orders"}


@pytest.mark.parametrize(
    ("more", "topic"),
    [
        ({}, "cdc.transaction"),
        ({"topic.delimiter": "-", "topic.transaction": "tx"}, "cdc-tx"),
        ({"transaction.topic": "tx.${database.server.name}"}, "tx.cdc"),
    ],
)
def test_transactions_go_to_debeziums_topic(more, topic):
    assert make({"provide.transaction.metadata": "true"} | more).mapping.debezium.transaction_topic == topic


def test_the_unicode_strategy_escapes_the_prefix_too():
    mapping = make({"topic.naming.strategy": STRATEGY.format("DefaultUnicode"), "topic.prefix": "my_app"}).mapping
    assert mapping.topic_for("shop", "é b") == "my_u005fapp.shop._u00e9_u0020b"


def test_the_schema_strategy_sends_everything_to_one_topic_once_a_version_is_named():
    strategy = {"topic.naming.strategy": STRATEGY.format("Schema")}
    named = strategy | {"connector.plugin.version": "3.6"}
    bare = {f"{role}.converter.schemas.enable": "false" for role in ("key", "value")}
    assert make(named | bare).mapping.topic_for("shop", "a") == "cdc"
    assert problems(named).keys() == {"topic.naming.strategy"}
    assert (make(strategy).mapping, warned(make(strategy))) == (make({}).mapping, {"topic.naming.strategy"})


@pytest.mark.parametrize(("version", "written"), [("3.2", True), ("3.1", False), ("", False)])
def test_context_headers_are_written_on_request_for_a_version_that_has_them(version, written):
    connector = make({"extended.headers.enabled": "true", "connector.plugin.version": version})
    assert (connector.mapping.debezium.context_headers, bool(connector.warnings)) == (written, not written)


def test_converters_are_set_only_where_the_formats_options_cannot_say_them():
    assert make({"key.converter": "StringConverter", "header.converter": JSON}).mapping.converters is None
    assert make({"value.converter": "StringConverter"}).mapping.converter("value").type == "string"
    assert make({"value.converter.decimal.format": "numeric"}).mapping.converter("value").decimal_format == "numeric"
    headers = transform(UNWRAP, **{"add.headers": "op"}) | {"header.converter": "StringConverter"}
    assert make(headers).mapping.converters.header.type == "string"
    avro = {"key.converter": "AvroConverter", "key.converter.schema.registry.url": "http://127.0.0.1:4"}
    assert [make(avro).mapping.converter(role).type for role in ("key", "value")] == ["avro", "json"]


def test_a_binary_converter_has_its_delegate_with_that_ones_options():
    delegate = "value.converter.delegate.converter.type"
    given = {"value.converter": "io.debezium.converters.BinaryDataConverter", delegate: JSON}
    connector = make(given | {f"{delegate}.schemas.enable": "false"})
    converter = connector.mapping.converter("value")
    assert (converter.type, converter.delegate.type, converter.delegate.schemas) == ("bytes", "json", False)
    assert connector.warnings == ()


def test_unwrapped_documents_may_be_avro_with_adjusted_names():
    avro = {"value.converter": "AvroConverter", "value.converter.schema.registry.url": "http://127.0.0.1:4"}
    mapping = make(avro | transform(UNWRAP) | {"schema.name.adjustment.mode": "avro"}).mapping
    assert (mapping.converted, mapping.encoding, mapping.debezium.schema_name_adjustment) == (True, "avro", "avro")
