"""The settings of Kafka's stock transforms."""

import pytest

from mongezium.registry.options.rewrites import rewritten
from mongezium.registry.transforms import routed_topic

from .cases import SETTINGS, settings_of, step

ON_ORDERS = {"type": "TopicNameMatches", "pattern": r".*\.orders"}


def settings(kind, **options):
    return SETTINGS.validate_python({"type": kind, **options})


def test_an_option_means_the_same_as_connect_spells_it_and_as_yaml_does():
    spelled = step("ReplaceField$Value", exclude=" a ,\xa0b", renames="c:d, e:f", replace_null_with_default="FALSE")
    native = {"exclude": ["a", "b"], "renames": {"c": "d", "e": "f"}, "replaceNullWithDefault": False}
    assert settings_of(spelled) == settings("ReplaceField$Value", **native)


def test_the_older_names_count_only_where_the_newer_ones_are_absent():
    older = {"whitelist": "a,b", "blacklist": "b"}
    assert list(filter(settings("ReplaceField$Key", **older).keeps, "abc")) == ["a"]
    assert list(filter(settings("ReplaceField$Key", **older, include="", exclude="a").keeps, "abc")) == ["b", "c"]


@pytest.mark.parametrize(
    ("kind", "options", "effects", "routes_each_record"),
    [
        ("ExtractField$Key", {"field": "id"}, {"key"}, False),
        ("ValueToKey", {"fields": "id"}, {"key"}, False),
        ("HeaderFrom$Key", {"fields": "a", "headers": "h", "operation": "move"}, {"key"}, False),
        ("HeaderFrom$Key", {"fields": "a", "headers": "h", "operation": "copy"}, set(), False),
        ("MaskField$Value", {"fields": "a"}, {"value"}, False),
        ("InsertHeader", {"header": "h", "valueLiteral": 1}, set(), False),
        ("Filter", {}, {"drop"}, False),
        ("RegexRouter", {"regex": ".*", "replacement": "t", "predicate": ON_ORDERS}, {"topic"}, False),
        (
            "RegexRouter",
            {"regex": ".*", "replacement": "t", "predicate": {"type": "RecordIsTombstone"}},
            {"topic"},
            True,
        ),
        ("TimestampRouter", {}, {"topic"}, True),
        ("TimestampRouter", {"topicFormat": "${topic}.x"}, {"topic"}, False),
    ],
)
def test_a_transform_says_what_it_may_change(kind, options, effects, routes_each_record):
    made = settings(kind, **options)
    assert (made.effects, made.routes_each_record) == (effects, routes_each_record)


@pytest.mark.parametrize(
    ("options", "topic"),
    [
        ({"regex": r"(?<db>\w+)\.(.*)", "replacement": "$2-${db}"}, "orders-shop"),
        ({"regex": "shop", "replacement": "t"}, "shop.orders"),
        ({"regex": "s|.*", "replacement": "t"}, "thop.orders"),
        ({"regex": "sh|.*", "replacement": "$0_"}, "sh_op.orders"),
        ({"regex": ".*", "replacement": "t", "predicate": ON_ORDERS}, "t"),
        ({"regex": ".*", "replacement": "t", "predicate": ON_ORDERS, "negate": True}, "shop.orders"),
    ],
)
def test_a_router_and_its_rewrite_give_the_same_topic(options, topic):
    router = settings("RegexRouter", **options)
    assert routed_topic("shop.orders", [router]) == rewritten("shop.orders", [router.rewrite]) == topic


@pytest.mark.parametrize(
    ("kind", "options", "place", "words"),
    [
        ("Cast$Value", {"spec": "a:integer"}, "spec", "int32"),
        ("ExtractField$Key", {"field": "`a", "fieldSyntaxVersion": "v2"}, "field", "backtick"),
        ("HeaderFrom$Key", {"fields": "a,b", "headers": "h", "operation": "copy"}, "headers", "one header for each"),
        ("InsertField$Value", {"offsetField": "at"}, "offsetField", "no offset"),
        ("RegexRouter", {"regex": "a", "replacement": "$1"}, "replacement", "names no group"),
        ("RegexRouter", {"regex": "a", "replacement": "a b"}, "replacement", "topic's name cannot"),
        ("RegexRouter", {"regex": "a", "replacement": ""}, "replacement", "empty"),
        ("RegexRouter", {"regex": "[a[b]", "replacement": "a"}, "regex", "unterminated"),
        ("RegexRouter", {"regex": "[" * 5000, "replacement": "a"}, "regex", "too deeply"),
        ("TimestampConverter$Key", {"targetType": "string", "format": "yyyy-MM-ddTHH"}, "format", "in quotes"),
        ("TimestampRouter", {"topicFormat": "${topic}/${timestamp}"}, "topicFormat", "no topic's name"),
        ("MaskField", {"fields": "a"}, "type", "MaskField$Key or MaskField$Value"),
        ("io.debezium.transforms.Filter", {}, "type", "a mapping's `filter`"),
    ],
)
def test_a_wrong_option_is_named_once_with_its_cure(kind, options, place, words):
    with pytest.raises(ValueError, match="validation error") as failure:
        settings(kind, **options)
    [error] = failure.value.errors()
    assert error["loc"] == (place,)
    assert words in error["msg"]
