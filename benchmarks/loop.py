"""The bare loop: a reading and a producing thread, the native encoder and transactions, and nothing else.

It writes the default format's records with their token header, and copies in the order of ids, as a snapshot must if
it is to resume. It keeps no position and checks no size.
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
from mongezium.kafka.headers import TOKEN_HEADER
from mongezium.kafka.settings import KafkaSettings
from mongezium.records.base import Binding, Encoded
from mongezium.records.formats.envelope import Envelope
from mongezium.registry import Mapping
from mongezium.worker.worker import tune_interpreter

_BATCH_BYTES = 2_000_000
_BATCHES_AHEAD = 8
_COMMIT_BYTES = 32_000_000
_DOCUMENT: list[Column] = [((), Style.KEY), ((), Style.RELAXED)]
# In a snapshot's records only the document varies.
_READ = (
    b'{"op":"r","before":null,"after":%b,"source":{"connector":"mongodb","name":"shop.orders","db":"shop",'
    b'"collection":"orders","ts_ms":1700000000000,"ord":1,"snapshot":true},"ts_ms":1700000000000}'
)
_READ_TOKEN = b'{"_data":"826553F100000000012B0429296E1404"}'


def _of_documents(documents: list[bytes]) -> Encoded:
    rows = extract(documents, _DOCUMENT)
    keys, values = [key for key, _ in rows], [_READ % after for _, after in rows]
    return Encoded(keys=keys, values=values, tokens=[_READ_TOKEN] * len(rows))


def copy(uri: str, bootstrap: str, namespace: str, topic: str, start: int, event_bytes: int) -> None:
    """Streams from the second `start`, or with 0 copies the collection."""
    db, _, name = namespace.partition(".")
    envelope = Envelope(Binding(Mapping.model_validate({"namespace": namespace, "topic": topic}), db, name, topic))
    size, encode = max(1, _BATCH_BYTES // event_bytes), envelope.encode if start else _of_documents
    waiting: Queue[list[bytes]] = Queue(_BATCHES_AHEAD)

    def read() -> None:
        for batch in batches(MongoClient[Any](uri)[db][name], Timestamp(start, 0) if start else None, size, by_id=True):
            # The stream may begin with the collection's creation.
            if start and batch and b"documentKey" not in batch[0]:
                batch = [each for each in batch if b"documentKey" in each]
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
            for key, value, token in zip(records.keys, records.values, records.tokens, strict=True):
                produce(topic, value, key, -1, None, None, 0, [(TOKEN_HEADER, token)])
            total += len(records.keys)
            if waiting.empty() or (total - committed) * event_bytes >= _COMMIT_BYTES:
                break
            batch = waiting.get()
        producer.commit_transaction(60)


if __name__ == "__main__":
    tune_interpreter()
    uri, bootstrap, namespace, topic, start, event_bytes = sys.argv[1:]
    copy(uri, bootstrap, namespace, topic, int(start), int(event_bytes))
