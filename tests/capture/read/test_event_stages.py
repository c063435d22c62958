"""A pipeline keeps the events that MongoDB would keep, whoever decides and however little of them is sent."""

import json

import pytest
from bson import Decimal128, json_util

from mongezium.capture.read import server_stages
from mongezium.capture.read.server_stages import EventStages
from mongezium.codec.rawbson import elements
from mongezium.mongo.given import aggregate_each
from mongezium.records.formats.change_stream.shown import as_shown
from tests.records.changes import event
from tests.records.mongo_kafka import mapping_of

UPDATE = {"updatedFields": {"n": 2}, "removedFields": [], "truncatedArrays": [], "disambiguatedPaths": {}}
DOCUMENTS = [{"n": 1, "note": "unread"}, {"n": 2, "lines": [{"sku": "a"}]}, {"n": Decimal128("2")}]
EVENTS = [
    event(operation, index, **members)
    for index, document in enumerate({"_id": index} | each for index, each in enumerate(DOCUMENTS))
    for operation, members in [
        ("read", {"fullDocument": document}),
        ("insert", {"fullDocument": document}),
        ("update", {"fullDocument": document, "updateDescription": UPDATE, "fullDocumentBeforeChange": document}),
        ("update", {"fullDocument": document, "updateDescription": UPDATE, "incomplete": True}),
        ("delete", {"fullDocumentBeforeChange": document}),
    ]
]
PIPELINES = [
    [{"$match": {"fullDocument.n": 2}}],
    [{"$match": {"operationType": "insert"}}, {"$match": {"fullDocument.lines.sku": {"$regex": "^a"}}}],
    [{"$match": {"$or": [{"collectionUUID": {"$exists": True}}, {"fullDocumentBeforeChange.n": 1}]}}],
    [{"$match": {"$or": [{"updateDescription.disambiguatedPaths": {"$exists": True}}, {"_id.copyingData": True}]}}],
    [{"$match": {"$expr": {"$gt": ["$fullDocument.n", 1]}}}],
    [{"$match": {"$expr": {"$eq": [{"$size": {"$objectToArray": "$$ROOT"}}, 7]}}}],
    [{"$match": {"mongeziumIndex": {"$exists": False}, "fullDocument.n": {"$mod": [2, 0]}}}],
    [{"$match": {"fullDocument.n": 2}}, {"$set": {"a": 1}}],
]


def mapping_with(pipeline, after="whenAvailable"):
    images = {"change.stream.full.document": after, "change.stream.full.document.before.change": "whenAvailable"}
    return mapping_of(images | {"pipeline": json.dumps(pipeline)})


@pytest.mark.parametrize("after", ["default", "whenAvailable"])
def test_a_pipeline_keeps_the_events_that_mongodb_keeps_when_it_sees_them_whole(mongo, after):
    for pipeline in PIPELINES:
        mapping = mapping_with(pipeline, after)
        outputs = aggregate_each(mongo.client, "shop", as_shown(mapping, EVENTS), json_util.loads(json.dumps(pipeline)))
        expected = [each for each, output in zip(EVENTS, outputs, strict=True) if output]
        kept = EventStages(mongo.client, "shop.orders", mapping).applied(EVENTS)
        assert list(map(identity, kept)) == list(map(identity, expected)), pipeline
        assert 0 < len(kept) < len(EVENTS), pipeline


def identity(raw):
    members = elements(raw)
    return members["operationType"], members["documentKey"], "incomplete" in members


def test_mongodb_is_sent_only_the_doubtful_events_and_only_the_fields_that_are_read(mongo, monkeypatch):
    sent, real = [], server_stages.aggregate

    def aggregate(client, db, documents, stages):
        sent.extend(documents)
        return real(client, db, documents, stages)

    monkeypatch.setattr(server_stages, "aggregate", aggregate)
    EventStages(mongo.client, "shop.orders", mapping_with(PIPELINES[0])).applied(EVENTS[:10])
    assert sent == []
    EventStages(mongo.client, "shop.orders", mapping_with(PIPELINES[4])).applied(EVENTS)
    assert len(sent) == len(EVENTS)
    assert not any(b"unread" in each for each in sent)


def test_no_match_hides_an_event_that_lacks_a_required_image(mongo):
    stages = EventStages(mongo.client, "shop.orders", mapping_with([{"$match": {"fullDocument.n": 9}}], "required"))
    assert stages.applied(EVENTS) == EVENTS[3::5]
