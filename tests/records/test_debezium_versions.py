"""`debezium.version`, name adjustment and transaction records. `test_debezium_releases.py` asks the real releases."""

import json

import bson
import pytest
from bson import Decimal128, Int64

from mongezium.records import Binding, format_for
from mongezium.records.formats.debezium.adjustment import adjusted_field_name, adjusted_schema_name
from mongezium.registry import Mapping

from .test_debezium import WALL, event, key_of, made, value_of

SOURCE = "version connector name ts_ms snapshot db sequence {} collection ord {} lsid txnNumber {}"
JOINT = {"lsid": {"id": 1}, "txnNumber": Int64(4)}


def mapped(collection="orders", **settings):
    mapping = Mapping.model_validate({"namespace": f"db.{collection}", "topic": "t", "format": "debezium", **settings})
    return format_for(Binding(mapping, "db", collection, mapping.topic_for("db", collection)))


@pytest.mark.parametrize(
    ("version", "documents", "source"),
    [
        ("1.9", "after patch filter", SOURCE.format("rs", "h tord stxnid", "")),
        ("2.1.4.Final", "before after patch filter", SOURCE.format("rs", "", "")),
        ("2.5", "before after", SOURCE.format("rs", "", "wallTime")),
        ("2.6", "before after", SOURCE.format("ts_us ts_ns", "", "wallTime")),
        ("4.0", "before after", SOURCE.format("ts_us ts_ns", "", "wallTime")),
    ],
)
def test_an_envelope_and_its_schema_have_the_fields_of_the_version(version, documents, source):
    images = {"fullDocument": {"n": 2}, "fullDocumentBeforeChange": {"n": 1}}
    value = value_of(made(version=version, valueSchema=True), "replace", replicaSet="rs%", **images)
    payload, schemas = value["payload"], {each["field"]: each for each in value["schema"]["fields"]}
    assert list(payload) == list(schemas) == f"{documents} updateDescription source op ts_ms transaction".split()
    assert list(payload["source"]) == [each["field"] for each in schemas["source"]["fields"]] == source.split()
    assert (payload["after"], payload["source"].get("rs", "rs%"), payload["source"]["ord"]) == ('{"n": 2}', "rs%", 7)


@pytest.mark.parametrize(("version", "time"), [("3.3.2", WALL // 1000 * 1000), ("3.4", WALL), (None, WALL)])
def test_a_changes_time_is_whole_seconds_until_3_4(version, time):
    source = value_of(made(version=version), "delete")["source"]
    assert (source["ts_ms"], source["ts_ns"], source["wallTime"]) == (time, time * 1_000_000, WALL)


@pytest.mark.parametrize(("version", "optional"), [("2.6.1", False), ("2.6.2", True), ("2.6", True)])
def test_a_version_without_a_patch_means_the_last_patch(version, optional):
    source = made(version=version).value_schema()["fields"][3]
    assert {each["field"]: each["optional"] for each in source["fields"]}["ts_us"] is optional


def test_a_version_without_pre_images_does_not_miss_them():
    assert [made(version=each).encode([event("delete")]).incomplete for each in ("1.9", "2.0")] == [0, 1]


@pytest.mark.parametrize(("version", "spelled"), [("2.7", "1.0E7"), ("3.6.1", "1.0E7"), ("3.6", "1.0E+7")])
@pytest.mark.parametrize("string", [False, True])
def test_a_large_double_is_spelled_as_by_the_versions_driver_and_no_string_changes(version, spelled, string):
    format_, decoys = made(version=version, keyString=string), ['"1.0E+7', "\\", "😀E+\n", Decimal128("1E+7")]
    document = {"_id": {"E+": decoys, "n": 1e7}}
    old, new = (each.encode([event("insert", document, fullDocument=document)]) for each in (format_, made()))
    assert spelled.encode() + b"}" in old.keys[0] and old.keys[0].count(b"E+") == 4 + spelled.count("+")
    after, newest = (json.loads(each.values[0])["after"] for each in (old, new))
    assert after == newest.replace('"n": 1.0E+7', f'"n": {spelled}')
    assert bson.decode(format_.document_key(old.keys[0])) == document


@pytest.mark.parametrize("options", [{}, {"keyString": True}, {"keySchema": True}])
@pytest.mark.parametrize(
    ("document_key", "cut"),
    [
        ({"_id": 42}, "42"),
        ({"_id": 42, "region": "é"}, '42,"region": "é"'),
        ({"customer": "é", "_id": 42}, 'er": "é","_id": 42'),
        ({"store": 1e7, "_id": 42}, ': 1.0E7,"_id": 42'),
        ({"city": "E+", "_id": 42}, ' "E+","_id": 42'),
        ({"uid": 7, "_id": 42}, '7,"_id": 42'),
    ],
)
def test_a_cut_key_still_leads_a_sweep_to_its_document_and_back_to_itself(options, document_key, cut):
    format_ = made(version="2.4", **options)
    key = key_of(format_, document_key)
    assert (f"Struct{{id={cut}}}" if "keyString" in options else json.dumps(cut, ensure_ascii=False)) in key.decode()
    assert bson.decode(found := format_.document_key(key))["_id"] == 42
    assert key_of(format_, found) == key
    [read] = format_.encode([event("read", document_key, fullDocument={})]).keys
    assert read == key_of(made(version="2.5", **options), document_key) == key_of(format_, {"_id": 42})


def test_unwrap_parses_a_cut_key_that_is_still_json():
    keys = [{"_id": 42, "region": "eu"}, {"customer": "eu", "_id": 42}]
    encoded = made(version="2.4", unwrap={}).encode([event("insert", each, fullDocument=each) for each in keys])
    assert encoded.keys == [b'{"id":42,"region":"eu"}', b'{"id":42}']


def test_a_key_whose_value_was_cut_names_no_document():
    format_ = made(version="2.4")
    with pytest.raises(ValueError, match="not a record key"):
        format_.document_key(key_of(format_, {"k": "abc", "_id": 42}))


@pytest.mark.parametrize(
    ("name", "mode", "version", "schema", "field"),
    [
        ("1-a.2_é", "none", None, "1-a.2_é", "1-a.2_é"),
        ("1-a.2_é", "avro", None, "_1_a.2__", "_1_a_2__"),
        ("1a", "avro", "2.2", "_a", "_a"),
        ("1a", "avro", "2.1", "_a", "_1a"),
        (".😀", "avro", None, "___", "___"),
        ("1a.b_", "avro_unicode", None, "_u0031a.b_u005f", "_u0031a_u002eb_u005f"),
        ("\nĀ😀", "avro_unicode", None, "_u00a_u100_ud83d_ude00", "_u00a_u100_ud83d_ude00"),
    ],
)
def test_names_are_adjusted_as_by_debezium(name, mode, version, schema, field):
    assert (adjusted_schema_name(name, mode, version), adjusted_field_name(name, mode, version)) == (schema, field)


@pytest.mark.parametrize(
    ("settings", "options", "name"),
    [
        ({}, {}, "my_shop.db.a-_"),
        ({}, {"schemaNameAdjustment": "avro"}, "my_shop.db.a__"),
        ({"topicEscapes": "unicode"}, {}, "my_u005fshop.db.a-_u00e9"),
        ({"topic": "my_shop"}, {}, "my_shop.db.a-_"),
        ({"topic": "my_shop"}, {"version": "2.7"}, "my_shop"),
    ],
)
def test_a_schema_is_named_after_the_topic_that_debezium_would_choose(settings, options, name):
    format_ = mapped("a-é", debezium={"serverName": "my_shop", "keySchema": True, **options}, **settings)
    assert json.loads(key_of(format_, {"_id": 1}))["schema"]["name"] == f"{name}.Key"


def test_begin_and_end_surround_an_event_and_pass_through_transforms():
    route = {"type": "RegexRouter", "regex": "(.*)", "replacement": "new.$1"}
    format_ = mapped(debezium={"transactionTopic": "tx", "contextHeaders": True}, tombstone=True, transforms=[route])
    place = {"total_order": 3, "data_collection_order": 1, "begin": True, "end": {"db.stock": 2, "db.orders": 1}}
    written = format_.encode([event("insert"), event("delete", transaction=place, **JOINT), event("insert")]).written
    assert [(each.origin, each.topic, len(each.headers)) for each in written] == [
        (0, "new.t", 3), (1, "new.tx", 0), (1, "new.t", 3), (1, "new.t", 3), (1, "new.tx", 0), (2, "new.t", 3),
    ]  # fmt: skip
    block = json.loads(written[2].value)["transaction"]
    assert block == {"id": '{"id": 1}:4', "total_order": 3, "data_collection_order": 1}
    assert json.loads(written[1].key) == json.loads(written[4].key) == {"id": block["id"]}
    assert [json.loads(written[4].value)[name] for name in ("status", "event_count", "ts_ms")] == ["END", 3, WALL]
    assert format_.is_deletion(written[2].value)


def test_a_delete_that_unwrap_drops_still_ends_its_transaction():
    format_ = mapped(debezium={"transactionTopic": "tx", "unwrap": {}})
    place = {"total_order": 1, "data_collection_order": 1, "begin": True, "end": {"db.orders": 1}}
    written = format_.encode([event("delete", transaction=place, **JOINT)]).written
    assert [json.loads(each.value)["status"] for each in written] == ["BEGIN", "END"]


@pytest.mark.parametrize(("replaces", "snapshot"), [(True, "false"), (False, None)])
def test_a_changes_snapshot_flag_is_a_null_that_the_converter_may_replace(replaces, snapshot):
    [written] = mapped(converters={"value": {"replaceNullWithDefault": replaces}}).encode([event("delete")]).written
    assert json.loads(written.value)["source"]["snapshot"] == snapshot
