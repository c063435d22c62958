"""The connector's schemas, BSON output, versions and pipeline output, in `format: change_stream`."""

import json

import bson
import pytest
from bson import Int64

from mongezium.codec import rawbson
from mongezium.connect.plugin import VERSION
from mongezium.records.formats.change_stream.shown import as_shown, lacking_required_images
from tests.avro.support import record
from tests.records.changes import event, made
from tests.records.mongo_kafka import INFERRED, ONLY, STRUCTS, format_of, mapping_of, sent

DOCUMENT = {"_id": 1, "kind": "big", "total": Int64(5)}
UPDATE = {"updatedFields": {"total": 5}, "removedFields": [], "truncatedArrays": [], "disambiguatedPaths": {}}
EVENTS = [
    event("read", fullDocument=DOCUMENT),
    event("insert", fullDocument=DOCUMENT, txnNumber=Int64(1), lsid={"id": b"a", "uid": b"b"}),
    event("update", fullDocument=DOCUMENT, updateDescription=UPDATE, fullDocumentBeforeChange={"_id": 1}),
    event("update", fullDocument=DOCUMENT, updateDescription=UPDATE, incomplete=True),
    event("update", updateDescription=UPDATE),
    event("replace", fullDocument=DOCUMENT),
    event("delete", fullDocumentBeforeChange=DOCUMENT),
]
TOMBSTONES = ONLY | {"publish.full.document.only.tombstone.on.delete": "true"}
RESHAPED, ROUTED = {"pipeline": "[{$set: {a: 1}}]"}, {"pipeline": "[{$replaceWith: '$$ROOT'}]"}
BARE = {"value.converter.schemas.enable": "false"}


def piped(raw, output):
    """As a pipeline that gives this output leaves the event."""
    content = ("fullDocument", "fullDocumentBeforeChange", "updateDescription")
    kept = {name: value for name, value in rawbson.elements(raw).items() if name not in content}
    return rawbson.document(kept | {"shown": b"\3" + output if isinstance(output, bytes) else rawbson.raw(output)})


@pytest.mark.parametrize("after", ["default", "updateLookup", "whenAvailable"])
@pytest.mark.parametrize(
    "properties",
    [
        {},
        TOMBSTONES,
        {"change.stream.full.document.before.change": "whenAvailable", "change.stream.show.expanded.events": "true"},
        {"change.stream.document.key.as.key": "false", "key.converter": "JsonConverter"},
        STRUCTS | {"output.format.key": "schema", "key.converter": "JsonConverter"},
    ],
)
def test_a_pipeline_that_changes_nothing_gives_the_records_of_none(properties, after):
    properties = properties | {"change.stream.full.document": after}
    expected = sent(format_of(properties).encode(EVENTS))
    for pipeline in (RESHAPED, ROUTED):
        mapping = mapping_of(properties | pipeline)
        events = list(map(piped, EVENTS, as_shown(mapping, EVENTS)))
        assert sent(format_of(properties | pipeline).encode(events)) == expected


def test_a_pipelines_output_takes_the_place_of_the_event_in_the_key_too():
    outputs = [{"_id": "t", "documentKey": {"k": 2}, "a": 1}, {"_id": "t"}]
    assert [each[1:] for each in sent(format_of(RESHAPED).encode([piped(EVENTS[1], it) for it in outputs]))] == [
        (b'{"k": 2}', b'{"_id": "t", "documentKey": {"k": 2}, "a": 1}'),
        (b'{"_id": "t"}', b'{"_id": "t"}'),
    ]


def test_without_a_formatter_a_pipeline_changes_only_the_value():
    format_ = made("change_stream", eventPipeline=[{"$set": {"a": 1}}])
    [(_, key, value)] = sent(format_.encode([piped(EVENTS[1], {"documentKey": {"k": 2}})]))
    assert (key, value) == (made("change_stream").encode(EVENTS).keys[1], b'{"documentKey":{"k":2}}')


def test_a_tombstone_is_sent_for_whatever_a_pipeline_leaves_without_a_document():
    events = [piped(EVENTS[-1], {"fullDocument": {"gone": True}}), piped(EVENTS[1], {})]
    events += [piped(EVENTS[-1], {"fullDocument": None})]
    assert [each[2] for each in sent(format_of(TOMBSTONES | RESHAPED).encode(events))] == [b'{"gone": true}', None]


def test_a_record_goes_to_the_topic_of_the_namespace_that_a_pipeline_leaves():
    pairs = {"a.b": "exact", "c": "base", r"/e(\..*)?": "{coll_sep}{db}"}
    naming = {"topic.prefix": "p", "topic.separator": "-", "topic.namespace.map": json.dumps(pairs)}
    spaces = [dict(zip(("db", "coll"), each.split(), strict=False)) for each in ("a b", "c d", "c", "e f", "e", "g é")]
    encoded = format_of(ROUTED | naming).encode([piped(EVENTS[1], {"ns": each}) for each in (*spaces, {"db": 1})])
    assert [each[0] for each in sent(encoded)] == ["p-exact", "p-base-d", "p-base", "p-f-e", "p-e", "p-g-_"]
    assert [(index, fault.code) for index, fault in encoded.refused.items()] == [(6, "event_unusable")]


def test_a_copy_is_keyed_by_the_id_that_its_pipeline_leaves():
    format_ = format_of({"copy.existing": "true", "copy.existing.pipeline": "[{$set: {_id: '$kind'}}]"})
    assert format_.encode([event("read", fullDocument={"_id": "big"})]).keys == [b'{"_id": "big"}']


def test_a_missing_required_image_is_told_before_a_pipeline_hides_it():
    mapping = mapping_of({"change.stream.full.document": "required"})
    refused = format_of({"change.stream.full.document": "required"}).encode(EVENTS).refused
    assert sorted(lacking_required_images(mapping, EVENTS)) == [*refused] == [3, 4]


def test_bson_output_is_the_documents_own_bytes():
    forms = {f"output.format.{role}": "bson" for role in ("key", "value")}
    forms |= {f"{role}.converter": "ByteArrayConverter" for role in ("key", "value")}
    key, records = bson.encode({"_id": 1}), sent(format_of(TOMBSTONES | forms).encode([EVENTS[1], EVENTS[-1]]))
    assert [each[1:] for each in records] == [(key, bson.encode(DOCUMENT)), (key, None)]


def test_a_keys_schema_picks_from_the_whole_event_and_a_misfit_names_no_value():
    schema = record(**{"fullDocument.kind": "string", "fullDocument.total": "int"})
    format_ = format_of(TOMBSTONES | {"output.format.key": "schema", "output.schema.key": json.dumps(schema)})
    encoded = format_.encode([EVENTS[1], event("insert", fullDocument=DOCUMENT | {"total": "s3cret"}), EVENTS[-1]])
    assert [each[1] for each in sent(encoded)] == [b"Struct{fullDocument.kind=big,fullDocument.total=5}"]
    wrong, missing = map(str, encoded.refused.values())
    assert ("'fullDocument.total' is of BSON type string" in wrong, "s3cret" in wrong) == (True, False)
    assert "'fullDocument.kind' is missing" in missing


@pytest.mark.parametrize(
    ("version", "members"),
    [("1.8.1", ""), ("1.14.1", "before"), ("2.1", "before truncated"), ("2.2.0", "before truncated wall")],
)
def test_the_default_schema_is_that_of_the_named_version(version, members):
    [(_, _, value)] = sent(format_of(STRUCTS | {VERSION: version}).encode([EVENTS[2]]))
    names = {"before": b"fullDocumentBeforeChange", "truncated": b"truncatedArrays", "wall": b"wallTime"}
    assert [word for word, name in names.items() if name in value] == members.split()


@pytest.mark.parametrize(("version", "items"), [("1.8.1", ['{"a": 1}', "{}"]), ("1.9.1", [{"a": 1}, {"a": None}])])
def test_inference_merges_an_arrays_documents_from_version_1_9(version, items):
    format_ = format_of(INFERRED | BARE | ONLY | {VERSION: version})
    [(_, _, value)] = sent(format_.encode([event("insert", fullDocument={"list": [{"a": 1}, {}]})]))
    assert json.loads(value) == {"list": items}


@pytest.mark.parametrize(("version", "number"), [("2.0.1", b"1.0E7"), ("3.0.0", b"1.0E+7"), ("", b"1.0E+7")])
def test_a_large_double_is_spelled_as_by_the_named_version_and_its_key_is_read_back(version, number):
    format_ = format_of(ONLY | {VERSION: version})
    [(_, key, value)] = sent(format_.encode([event("insert", 1e7, fullDocument={"a": [1e7, "b 1.0E+7"]})]))
    assert (key, value) == (b'{"_id": %b}' % number, b'{"a": [%b, "b 1.0E+7"]}' % number)
    assert format_.document_key(key) == bson.encode({"_id": 1e7})
