"""The bare loop: a reading and a producing thread, the transcoder and transactions, and nothing else.

It keeps no position, checks no size and writes no header, so its rate is a bound on any worker's.
Run as a module, it prints the number of records so far after each commit.
"""

import sys
import threading
from queue import Queue
from typing import Any

from bson import Timestamp
from confluent_kafka import Producer
from pymongo import MongoClient

from benchmarks.raw_cursor import batches
from mongezium.codec.transcode import Column, Style, extract
from mongezium.kafka.settings import KafkaSettings
from mongezium.worker.worker import tune_interpreter

_BATCH_BYTES = 2_000_000
_BATCHES_AHEAD = 8
_COMMIT_BYTES = 32_000_000
_EVENT: list[Column] = [
    (("documentKey",), Style.KEY),
    *(((name,), Style.RELAXED) for name in ("fullDocumentBeforeChange", "fullDocument", "updateDescription")),
]
_DOCUMENT: list[Column] = [((), Style.KEY), ((), Style.RELAXED)]

Records = list[tuple[bytes, bytes]]


def _of_events(events: list[bytes]) -> Records:
    return [
        (key, b'{"before":%b,"after":%b,"updateDescription":%b}' % (before or b"null", after, update or b"null"))
        for key, before, after, update in extract(events, _EVENT)
        if after
    ]


def _of_documents(documents: list[bytes]) -> Records:
    return [(key, b'{"after":%b}' % after) for key, after in extract(documents, _DOCUMENT)]


def copy(uri: str, bootstrap: str, namespace: str, topic: str, start: int, event_bytes: int) -> None:
    """Streams from the second `start`, or with 0 copies the collection."""
    db, _, name = namespace.partition(".")
    size, encode = max(1, _BATCH_BYTES // event_bytes), _of_events if start else _of_documents
    waiting: Queue[list[bytes]] = Queue(_BATCHES_AHEAD)

    def read() -> None:
        for batch in batches(MongoClient[Any](uri)[db][name], Timestamp(start, 0) if start else None, size):
            if batch:
                waiting.put(batch)

    producer = Producer(KafkaSettings(topic, True, {"bootstrap.servers": bootstrap}, {}).for_producer(topic))
    producer.init_transactions(60)
    producer.list_topics(topic, 60)
    threading.Thread(target=read, daemon=True).start()
    produce, total = producer.produce, 0
    while True:
        print(total, flush=True)
        batch = waiting.get()
        producer.begin_transaction()
        committed = total
        while True:
            records = encode(batch)
            for key, value in records:
                produce(topic, value, key)
            total += len(records)
            if waiting.empty() or (total - committed) * event_bytes >= _COMMIT_BYTES:
                break
            batch = waiting.get()
        producer.commit_transaction(60)


if __name__ == "__main__":
    tune_interpreter()
    uri, bootstrap, namespace, topic, start, event_bytes = sys.argv[1:]
    copy(uri, bootstrap, namespace, topic, int(start), int(event_bytes))
