"""What Debezium's transforms do here beyond the real ones. `test_debezium_transforms_java.py` has the rest."""

import json
import logging

import pytest
from bson import DatetimeMS, MinKey

from mongezium.registry import Mapping

from .chains import FAILS, TOPIC, format_of, sent
from .test_debezium_transforms_java import CHANGES, DOCUMENTS, message
from .test_unwrap import OID, event, insert

UNWRAP = {"type": "ExtractNewDocumentState"}
LOGICAL = {"type": "ByLogicalTableRouter", "topicRegex": "cdc.*", "topicReplacement": "all"}


def chain(*transforms, **more):
    return {"topic": TOPIC, "format": "debezium", "tombstone": True, "transforms": transforms, **more}


def brief(mapping, change):
    return [(each["topic"], each["key"], each["value"]) for each in sent(mapping, change)]


def cause(mapping, change):
    return format_of(mapping).encode([change]).refused[0].cause


def test_the_short_outbox_sends_the_payload_as_json_under_a_plain_key():
    [record] = sent({"outbox": True}, message())
    assert (record["topic"], record["key"], record["value"]) == ("outbox.event.order", "7", '{"a":1}')
    assert record["headers"] == [["id", str(OID)]]


def test_each_option_of_the_short_outbox_names_a_field():
    fields = {"routeBy": "type", "key": "k", "payload": "body", "id": "n", "timestamp": "when"}
    outbox = {"outbox": {"topic": "{route}.v1", "headers": ["aggregatetype:of", "at", "absent"], **fields}}
    [record] = sent(outbox, message(k=3, body=[1], n="x", when=DatetimeMS(9), unsent=[MinKey(), 1]))
    assert (record["topic"], record["key"], record["value"], record["timestamp"]) == ("made.v1", "3", "[1]", 9)
    assert record["headers"] == [["id", "x"], ["of", "order"], ["at", "5"]]


def test_a_payload_that_has_no_schema_is_sent_as_plain_json_and_in_no_other_form():
    mixed = message(payload={"prices": [1, 2.5], "lines": [{"a": 1}, {"a": None}, []]})
    assert sent({"outbox": True}, mixed)[0]["value"] == '{"prices":[1,2.5],"lines":[{"a":1},{"a":null},[]]}'
    assert '"payload.prices"' in cause({"outbox": True, "converters": {"value": {"schemas": True}}}, mixed)


def test_an_empty_payload_is_a_tombstone_only_if_asked():
    assert sent({"outbox": True}, message(payload=None))[0]["value"] == "null"
    assert sent({"outbox": {"tombstones": True}}, message(payload=None))[0]["value"] is None


def test_an_outbox_sends_no_delete_and_reports_an_update(caplog):
    with caplog.at_level(logging.WARNING):
        assert sent({"outbox": True, "tombstone": True}, CHANGES["delete"]) == []
        assert not caplog.text
        assert sent({"outbox": True}, CHANGES["update"]) == []
    assert "shop.1st-orders: an outbox document was updated" in caplog.text
    assert "update" in cause({"outbox": {"onUpdate": "fail"}}, CHANGES["update"])


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"aggregateid": ...}, 'no field "aggregateid"'),
        ({"aggregatetype": 5}, '"aggregatetype" is not text'),
        ({"payload": {"a": MinKey(), "b": "secret"}}, '"payload.a"'),
        ({"at": "secret"}, '"at" is neither'),
        ({"at": -1}, '"at" is before 1970'),
    ],
)
def test_a_message_that_does_not_fit_is_refused_by_its_field(fields, named):
    text = cause({"outbox": {"timestamp": "at"}}, message(**fields))
    assert named in text
    assert "secret" not in text


@pytest.mark.parametrize("outbox", [{"topic": "{kind}"}, {"topic": "a b"}, {"headers": ["a:b:c"]}, {"rout": "a"}, "on"])
def test_a_wrong_outbox_is_refused_on_loading(outbox):
    with pytest.raises(ValueError, match="outbox"):
        Mapping.model_validate({"namespace": "a.b", "outbox": outbox})


def test_a_document_and_its_tombstones_go_to_the_topic_that_it_names():
    mapping = chain(UNWRAP | {"routeByField": "kind", "deleteTombstoneHandlingMode": "rewrite-with-tombstone"})
    assert Mapping.model_validate({"namespace": "a.b", **mapping}).routed
    topics = {
        name: [each[0] for each in brief(mapping, CHANGES[name])] for name in ("insert", "read", "update", "delete")
    }
    assert topics == {"insert": ["a"], "read": [TOPIC], "update": ["b"], "delete": ["a", "a"]}
    assert "images" in cause(mapping, CHANGES["bare delete"])


def test_the_logical_router_takes_an_envelope_and_gives_its_tombstone_the_same_key():
    key = f'{{"id":"1","__dbz__physicalTableIdentifier":"{TOPIC}"}}'
    delete, tombstone = brief(chain(LOGICAL, debezium={"valueSchema": True}), CHANGES["delete"])
    assert (delete[:2], tombstone) == (("all", key), ("all", key, None))
    assert json.loads(delete[2])["schema"]["name"] == "all.Envelope"


def test_unwrapping_never_brings_back_what_an_earlier_transform_hid():
    masked = {"type": "MaskField$Value", "fields": "after", "replacement": '{"n": {"$numberLong": "1"}}'}
    assert brief(chain(masked, UNWRAP), insert(secret=1)) == [(TOPIC, '{"id":1}', '{"n":1}')]
    assert sent(chain({"type": "MaskField$Key", "fields": "id"}, UNWRAP), insert()) == FAILS


def test_the_transform_for_tables_names_the_one_to_use():
    assert "ExtractNewDocumentState" in cause(chain({"type": "ExtractNewRecordState"}), insert())


def test_two_names_that_are_adjusted_alike_are_refused():
    mapping = chain(UNWRAP | {"fieldNameAdjustmentMode": "avro"})
    assert '"x.a_b" would be adjusted' in cause(mapping, insert(x={"a-b": 1, "a_b": 2}))


@pytest.mark.parametrize("version", [None, "2.2", "2.4", "2.7"])
def test_the_format_and_the_transform_unwrap_alike(version):
    options = {"version": version, "keySchema": True, "valueSchema": True, "after": False}
    unwrap = {"rewriteDeletes": True, "flatten": True, "addFields": ["op", "snapshot", "source.ts_ms:at"]}
    transform = {"deleteHandlingMode": "rewrite", "dropTombstones": False, "flattenStruct": True}
    as_format = Mapping.model_validate({"namespace": "a.b", **chain(debezium=options | {"unwrap": unwrap})})
    as_transform = chain(UNWRAP | transform | {"addFields": unwrap["addFields"]}, debezium=options)
    cut_midway = event("delete", documentKey={"region": "eu", "_id": 1})
    for change in (*CHANGES.values(), *DOCUMENTS.values(), cut_midway):
        assert sent(as_format, change) == sent(as_transform, change)
