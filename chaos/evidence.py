"""What the oracle is shown: the topics as a plain consumer reads them, and MongoDB's own account of the writes."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from bson import Timestamp
from confluent_kafka import OFFSET_BEGINNING, Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec
from pymongo.collection import Collection

from chaos.oracle import Change, Record
from chaos.servers import Document, Servers

PARTITIONS = 3


def consumer(servers: Servers, topics: Sequence[str]) -> Consumer:
    settings = {
        "group.id": "chaos-oracle",
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 200,
        "fetch.queue.backoff.ms": 10,
    }
    reader = Consumer(servers.kafka_config | settings)
    reader.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for topic in topics for n in range(PARTITIONS)])
    return reader


def parse(message: Any) -> Record:
    value = message.value()
    return Record(json.loads(message.key())["_id"], value and json.loads(value), message.partition(), message.offset())


def read_topic(servers: Servers, topic: str, seconds: float = 60) -> list[Record]:
    """Every committed record up to the true end, which lies past any open transaction."""
    request = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(PARTITIONS)}
    replies = servers.admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=30)
    ends = {where.partition: reply.result().offset for where, reply in replies.items()}
    records, deadline = [], time.monotonic() + seconds
    with closing(consumer(servers, [topic])) as reader:
        while ends:
            if time.monotonic() > deadline:
                raise TimeoutError(f"a transaction on {topic}, partitions {sorted(ends)}, did not end in {seconds:g} s")
            for message in reader.consume(1000, 0.1):
                if (error := message.error()) is None:
                    records.append(parse(message))
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                elif (message.offset() or 0) >= ends.get(message.partition() or 0, 0):
                    ends.pop(message.partition() or 0, None)
    return records


def witness(collection: Collection[Document], since: Timestamp, last: set[Change]) -> Iterator[Change]:
    """The changes that the driver's ordinary change stream shows, until it has shown all of `last`."""
    fields = {"operationType": 1, "documentKey": 1, "fullDocument.v": 1, "fullDocumentBeforeChange.v": 1}
    awaited, deadline = set(last), time.monotonic() + 300
    with collection.watch(
        [{"$match": {"operationType": {"$in": ["insert", "update", "replace", "delete"]}}}, {"$project": fields}],
        full_document="required",
        full_document_before_change="required",
        start_at_operation_time=since,
    ) as stream:
        while awaited:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The change stream of {collection.full_name} never showed {awaited}")
            if event := stream.try_next():
                deleted = event["operationType"] == "delete"
                image = event["fullDocumentBeforeChange" if deleted else "fullDocument"]
                change = Change(event["documentKey"]["_id"], image["v"], deleted)
                awaited.discard(change)
                yield change
