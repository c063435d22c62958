"""Pipelines that change keys, topics and deletes, and BSON output, on the real connector and on Mongezium."""

import pytest

from peers import report
from peers.case import MONGO_KAFKA, NEWEST, Case
from peers.cases.parts import MONGO_KAFKA_BASE, chain, converters, step
from peers.run import compare
from peers.servers import Servers
from tests.records.mongo_kafka import INFERRED, ONLY

COPY = {"startup.mode": "copy_existing"}
TOMBSTONES = ONLY | {"publish.full.document.only.tombstone.on.delete": "true"}
BEFORE = {"change.stream.full.document.before.change": "whenAvailable"}
BSON = {f"output.format.{role}": "bson" for role in ("key", "value")}
BSON |= {f"{role}.converter": "org.apache.kafka.connect.converters.ByteArrayConverter" for role in ("key", "value")}
BY_CUSTOMER = {"pipeline": "[{$set: {'ns.coll': '$fullDocument.customer'}}]"}
CASES = {
    "routed": COPY | BY_CUSTOMER | {"topic.suffix": "v1"},
    "routed-again": BY_CUSTOMER | chain(step("RegexRouter", regex="(.*)c1", replacement="$1first")),
    "rekeyed": COPY | {"pipeline": "[{$set: {documentKey: {by: '$fullDocument.customer'}}}, {$unset: 'wallTime'}]"},
    "keyless": COPY | {"pipeline": "[{$replaceWith: {_id: '$_id', ns: '$ns', total: '$fullDocument.total'}}]"},
    "soft-deletes": TOMBSTONES
    | BEFORE
    | {"pipeline": "[{$set: {fullDocument: {$ifNull: ['$fullDocument', '$fullDocumentBeforeChange']}}}]"},
    "closed-is-gone": TOMBSTONES
    | {"pipeline": "[{$set: {fullDocument: {$cond: ['$fullDocument.open', '$fullDocument', '$$REMOVE']}}}]"},
    "shell": {"pipeline": "[{$match: {'fullDocument.customer': {$in: [/1$/]}, wallTime: {$gt: new Date(5)}}}]"},
    "copy-reshaped": COPY
    | {"startup.mode.copy.existing.pipeline": "[{$unwind: '$tags'}, {$set: {_id: {$concat: ['$_id', '$tags']}}}]"},
    "inferred": COPY | INFERRED | converters("string", "schemas") | {"pipeline": "[{$unset: 'fullDocument.secret'}]"},
    "bson": COPY | BSON | BEFORE | {"change.stream.full.document": "whenAvailable"},
    "expanded": {"change.stream.show.expanded.events": "true", "pipeline": "[{$match: {documentKey: {$exists: 1}}}]"},
}


@pytest.mark.peers
@pytest.mark.server
def test_the_same_pipelines_give_the_same_topics_keys_and_values(tmp_path):
    base = MONGO_KAFKA_BASE | converters("string", "string")
    cases = [Case(f"mongokafka-{name}", base | config, NEWEST[MONGO_KAFKA]) for name, config in CASES.items()]
    with Servers(tmp_path) as servers:
        verdicts = list(compare(servers, cases))
    assert len(verdicts) == len(cases)
    assert not [report.line(each) for each in verdicts if not each.passed]
