"""Follows the topics as a plain `read_committed` consumer, and hands each record to its subject."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import fastavro
import httpx
from bson import json_util
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from chaos.decoding import Decoder
from chaos.servers import Servers
from chaos.subject import PROBES, SECRET, Subject

PARTITIONS = 2
_CONSUMER = {
    "group.id": "chaos-oracle",
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "auto.offset.reset": "earliest",
    "fetch.wait.max.ms": 200,
    "fetch.queue.backoff.ms": 10,
}


class Reader:
    def __init__(self, servers: Servers, subjects: Sequence[Subject]) -> None:
        @cache
        def schema_of(number: int) -> Any:
            reply = httpx.get(f"{servers.schemas.url}/schemas/ids/{number}", trust_env=False, timeout=30)
            if reply.is_error:
                raise LookupError(f"no schema has the id {number}")
            return fastavro.parse_schema(json.loads(reply.json()["schema"]))

        self._decoders = {each: Decoder(each.settings, schema_of) for each in subjects}
        self._subjects = {topic: each for each in subjects for topic in (each.topic, each.totals_topic) if topic}
        self._consumer = Consumer(servers.kafka_config | _CONSUMER)
        self._consumer.assign(
            [TopicPartition(topic, n, OFFSET_BEGINNING) for topic in self._subjects for n in range(PARTITIONS)]
        )

    def close(self) -> None:
        self._consumer.close()

    def read(self) -> int:
        """Take in all that has arrived, and return how many records that was."""
        messages = self._consumer.consume(100_000, 0.1)
        for message in messages:
            if not message.error():
                subject = self._subjects[str(message.topic())]
                try:
                    self._take(subject, message)
                except Exception as error:
                    subject.flaws["undecodable"].append(
                        f"{_place(message)}: {error!r:.200} in {message.value()!r:.300}"
                    )
        return len(messages)

    def _take(self, subject: Subject, message: Any) -> None:
        key, value, headers = message.key(), message.value(), dict(message.headers() or ())
        if message.topic() == subject.totals_topic:
            subject.totals += [json_util.loads(value)["total"]] if value else []
            return
        subject.inputs += value is not None
        if subject.promise.fields and any(SECRET.encode() in each for each in (key, value, *headers.values()) if each):
            subject.flaws["leaked"].append(f"{_place(message)} holds a hidden value")
        if subject.promise.marked and headers.get("marked") != b"yes":
            raise ValueError("the record has not been through the transforms")
        record = self._decoders[subject].decode(key, value)
        record.partition, record.offset = message.partition(), message.offset()
        record.token, record.gap = headers["resumeToken"], "mongezium.gap" in headers
        id_ = record.key[0]
        if subject.setup.get("manifest") and record.partition != subject.place_of(id_):
            subject.flaws["reordered"].append(f"{_place(message)} is not in its collection's partition")
        if id_ in PROBES and record.after:
            subject.probed[id_] = record.after["v"]
        subject.act.records.append(record)


def _place(message: Any) -> str:
    return f"[{message.partition()}]@{message.offset()}"
