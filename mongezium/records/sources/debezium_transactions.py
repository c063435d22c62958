"""Debezium's BEGIN and END records, made from what the reader has noted on the events."""

import heapq
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import bson

from mongezium.codec.transcode import Column, Style, extract
from mongezium.records.data import Datum, Record
from mongezium.records.formats.debezium.annotations import REPLICA_SET, TRANSACTION
from mongezium.records.formats.debezium.release import Release
from mongezium.records.formats.debezium.schemas import transaction_key_schema, transaction_value_schema
from mongezium.records.java.maps import hash_ordered
from mongezium.records.serialisers.json_converter import schema_of

_MARKS: list[Column] = [((TRANSACTION, "begin"), Style.INT), ((TRANSACTION, "end"), Style.RAW)]
_DETAILS: list[Column] = [
    (("lsid",), Style.DEBEZIUM_STRICT),
    (("txnNumber",), Style.INT),
    (("clusterTime",), Style.INT),
    (("wallTime",), Style.INT),
    ((REPLICA_SET,), Style.TEXT),
]

Indexed = tuple[int, Record]


class Boundaries:
    def __init__(self, topic: str, release: Release) -> None:
        self._topic = topic
        self._release = release
        self._key_schema = schema_of(transaction_key_schema(release))
        self._value_schema = schema_of(transaction_value_schema(release))

    def around(self, changes: Iterator[Indexed], events: list[bytes]) -> Iterator[Indexed]:
        """An event that has no record of its own, such as an unwrapped delete, still begins or ends its transaction."""
        marks = list(enumerate(extract(events, _MARKS)))
        begins = ((index, self._record(events[index], None)) for index, (begin, _) in marks if begin)
        ends = ((index, self._record(events[index], bson.decode(end[1:]))) for index, (_, end) in marks if end)
        return heapq.merge(begins, changes, ends, key=itemgetter(0))

    def _record(self, event: bytes, counts: dict[str, int] | None) -> Record:
        [(session, number, cluster, wall, replica_set)] = extract([event], _DETAILS)
        identifier = f"{session.decode()}:{number}"
        value: dict[str, Any] = {"status": "END" if counts else "BEGIN", "id": identifier}
        if counts:
            named = {f"{replica_set}.{name}" if replica_set else name: count for name, count in counts.items()}
            value["event_count"] = sum(counts.values())
            value["data_collections"] = [
                {"data_collection": name, "event_count": count} for name, count in hash_ordered(named).items()
            ]
        if "ts_ms" in self._value_schema.by_name:
            value["ts_ms"] = (cluster >> 32) * 1000 if wall is None or self._release.whole_seconds else wall
        key = Datum(self._key_schema, {"id": identifier})
        return Record(self._topic, key, Datum(self._value_schema, value), event=event)
