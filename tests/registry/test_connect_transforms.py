"""How a connector's `transforms` and `predicates` become a mapping."""

import pytest

from mongezium.connect.transforms import known_topics
from tests.records.chains import OUTBOX, RECORD_STATE, ROUTER, STOCK, UNWRAP, translated

MODE = "delete.tombstone.handling.mode"
RENAME = {"type": f"{STOCK}RegexRouter", "regex": r"cdc\.(.*)", "replacement": "$1"}
NO_TOMBSTONES = {"type": "Filter", "if.type": "RecordIsTombstone"}
TO_KEY = {"type": f"{STOCK}ValueToKey", "fields": "a, b"}


def accepted(chain, version=None, **more):
    translation = translated(chain, version, **more)
    assert not translation.findings()
    return translation.draft.mapping


def warnings(chain, version=None):
    found = translated(chain, version).draft.warnings
    return {place.removeprefix("transforms."): text for place, text in found if place.startswith("transforms.")}


def types(mapping):
    return [each["type"] for each in mapping.get("transforms", ())]


def test_a_chain_that_the_older_keys_can_say_has_no_transforms():
    mapping = accepted([RENAME, NO_TOMBSTONES, {"type": UNWRAP, MODE: "rewrite-with-tombstone"}])
    assert mapping["topicRewrites"] == [{"pattern": r"cdc\.(.*)", "replacement": r"\g<1>"}]
    assert (mapping["debezium"]["unwrap"], mapping["tombstone"], types(mapping)) == (
        {"rewriteDeletes": True},
        False,
        [],
    )


def test_nothing_moves_ahead_of_a_transform_that_came_before_it():
    mapping = accepted([TO_KEY, {"type": UNWRAP}, RENAME, NO_TOMBSTONES])
    assert types(mapping) == ["ValueToKey", "ExtractNewDocumentState", "RegexRouter", "Filter"]
    assert mapping["transforms"][0] == {"type": "ValueToKey", "fields": ["a", "b"]}
    assert mapping["tombstone"] and "topicRewrites" not in mapping and "unwrap" not in mapping["debezium"]


@pytest.mark.parametrize(
    "transform",
    [
        {"type": UNWRAP, "add.headers": "op"},
        {"type": UNWRAP, "add.fields": "transaction.id"},
        {"type": UNWRAP, "sanitize.field.names": "true"},
        {"type": UNWRAP, "if.type": "TopicNameMatches", "if.pattern": r"cdc\.shop.*"},
        RENAME | {"if.type": "RecordIsTombstone"},
        NO_TOMBSTONES | {"negate": "true"},
        {"type": "Filter", "if.type": "HasHeaderKey", "if.name": "a"},
    ],
)
def test_what_the_older_keys_cannot_say_exactly_is_a_transform(transform):
    assert len(accepted([transform])["transforms"]) == 1


def test_a_router_also_moves_the_markers_of_transactions():
    assert types(accepted([RENAME], provide_transaction_metadata="true")) == ["RegexRouter"]


def test_the_topics_are_known_past_transforms_unless_each_record_has_its_own():
    logical = {"type": ROUTER, "topic.regex": "cdc.*", "topic.replacement": "all"}
    only = {"collection_include_list": "shop.a"}
    assert known_topics(translated([TO_KEY, logical], **only).draft) == ["all"]
    assert known_topics(translated([{"type": OUTBOX}], **only).draft) is None


@pytest.mark.parametrize(
    ("transform", "place", "hint"),
    [
        ({"type": "com.example.OrderRouter"}, "transforms.t0.type", "RegexRouter"),
        ({"type": "io.debezium.transforms.Filter", "condition": "true"}, "transforms.t0.type", "cursor.pipeline"),
        ({"type": "io.debezium.transforms.ContentBasedRouter"}, "transforms.t0.type", "script"),
        ({"type": "io.debezium.transforms.outbox.EventRouter"}, "transforms.t0.type", "MongoEventRouter"),
        ({"type": "ValueToKey"}, "transforms.t0.fields", "required"),
        ({"type": "ValueToKey", "fields": ""}, "transforms.t0.fields", "required"),
        ({"type": "TimestampConverter$Key", "target.type": "date time"}, "transforms.t0.target.type", "not a valid"),
        ({"type": "Filter", "if.type": "TopicNameMatches", "if.pattern": "("}, "predicates.p0.pattern", "expression"),
        ({"type": "Filter", "if.type": "com.example.IsBig"}, "predicates.p0.type", "Java"),
        ({"type": "Filter", "predicate": "absent"}, "transforms.t0.predicate", "does not list"),
        ({"type": ROUTER, "topic.regex": "a", "topic.replacement": "$1"}, "transforms.t0.topic.replacement", "group"),
        ({"type": UNWRAP, f"{MODE}.rewrite-with-id": "maybe"}, f"transforms.t0.{MODE}.rewrite-with-id", "true"),
        (
            {"type": OUTBOX, "collection.fields.additional.placement": "type:heder"},
            "transforms.t0.collection.fields.additional.placement",
            "field:header",
        ),
    ],
)
def test_a_refusal_names_its_property_and_no_other(transform, place, hint):
    [(found, message)] = translated([transform, {"type": UNWRAP}]).findings()
    assert found == place
    assert hint in message


@pytest.mark.parametrize(
    ("transform", "name", "text", "hint"),
    [
        (TO_KEY, "feilds", "c", "ignores it"),
        ({"type": UNWRAP, MODE: "drop"}, "flatenn.struct", "true", "flatten.struct"),
        ({"type": UNWRAP, MODE: "drop"}, "flattenStruct", "true", "flatten.struct"),
        ({"type": UNWRAP, MODE: "drop"}, "route.by.field", "kind", "routes nothing"),
        ({"type": OUTBOX}, "table.field.event.key", "id", "`collection.field.event.key`"),
        ({"type": OUTBOX}, "collection.op.invalid.behavior", "fatal", "`table.op.invalid.behavior`"),
        ({"type": OUTBOX}, "tracing.span.context.field", "trace", "No trace"),
    ],
)
def test_an_option_that_the_real_transform_ignores_is_a_warning_and_changes_nothing(transform, name, text, hint):
    assert accepted([transform | {name: text}]) == accepted([transform])
    [(place, message)] = warnings([transform | {name: text}]).items()
    assert place == f"t0.{name}"
    assert hint in message


def test_an_empty_option_is_unset_unless_empty_text_means_something():
    mapping = accepted([{"type": UNWRAP, MODE: "", "flatten.struct": "", "add.fields.prefix": ""}])
    assert mapping["debezium"]["unwrap"] == {"addFieldsPrefix": ""}


@pytest.mark.parametrize(
    ("options", "version", "rewritten", "tombstone", "warned"),
    [
        ({}, None, False, True, [MODE]),
        ({}, "2.7", False, False, []),
        ({}, "3.2", False, True, []),
        ({"drop.tombstones": "false"}, None, False, True, []),
        ({"delete.handling.mode": "rewrite"}, None, True, False, ["delete.handling.mode"]),
        ({"delete.handling.mode": "rewrite"}, "3.1", True, False, []),
        ({"delete.handling.mode": "rewrite"}, "3.6", False, True, ["delete.handling.mode"]),
        ({MODE: "rewrite"}, None, True, False, []),
        ({MODE: "rewrite"}, "2.4", False, False, [MODE]),
    ],
)
def test_deletes_follow_the_version_and_a_doubt_is_a_warning(options, version, rewritten, tombstone, warned):
    mapping = accepted([{"type": UNWRAP} | options], version)
    assert ("rewriteDeletes" in mapping["debezium"]["unwrap"], mapping["tombstone"]) == (rewritten, tombstone)
    assert list(warnings([{"type": UNWRAP} | options], version)) == [f"t0.{each}" for each in warned]


def test_an_older_option_keeps_its_meaning_unless_the_named_version_has_dropped_it():
    chain = [{"type": "UnwrapFromMongoDbEnvelope", MODE: "drop", "operation.header": "true", "add.fields": "op,rs"}]
    [transform] = accepted(chain)["transforms"]
    assert (transform["operationHeader"], transform["addFields"]) == (True, ["op"])
    assert warnings(chain).keys() == {"t0.operation.header", "t0.add.fields"}
    [transform] = accepted(chain, "2.5")["transforms"]
    assert ("operationHeader" in transform, transform["addFields"]) == (False, ["op", "rs"])


def test_the_transform_for_tables_is_accepted_with_word_of_what_it_will_do():
    assert "FAILS" in warnings([{"type": RECORD_STATE}])["t0.type"]
    assert "drops their tombstones" in warnings([{"type": UNWRAP}, {"type": RECORD_STATE}])["t1.type"]
