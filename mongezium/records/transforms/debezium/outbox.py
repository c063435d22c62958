"""Debezium's `MongoEventRouter`, which is also what a mapping's `outbox` runs."""

import logging
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.records.base import Binding
from mongezium.records.batch import Batch, Column, Datums
from mongezium.records.data import NULL, OPTIONAL_STRING, STRING, DataError, Datum, Record, Schema
from mongezium.records.formats.debezium.release import Release
from mongezium.records.sources.debezium_envelope import envelopes_in, has_bare_exponent, has_document, op_and_time
from mongezium.records.transforms import Failures, Transform
from mongezium.records.transforms.debezium.envelope import ENVELOPE, document, is_named, member
from mongezium.records.transforms.debezium.outbox_fields import JSON, PACKAGE, Field, OutboxFields
from mongezium.registry.problems import quoted
from mongezium.registry.transforms import outbox
from mongezium.registry.transforms.debezium import replaced

log = logging.getLogger(__name__)

# What Java's `trim` removes.
_BLANKS = "".join(map(chr, range(0x21)))


class _Messages:
    """The fields of some outbox documents. It notes, by row, the first thing that is wrong with those that are read."""

    def __init__(self, fields: dict[str, Field]) -> None:
        self.fields = fields
        self.problems: dict[int, DataError] = {}

    def refuse(self, rows: Collection[int], clause: str) -> None:
        self.problems = dict.fromkeys(rows, DataError(clause)) | self.problems

    def column(self, name: str, excused: Collection[int] = ()) -> Column:
        field = self.fields[name]
        self.problems = {row: each for row, each in field.problems.items() if row not in excused} | self.problems
        return field.column

    def typed(self, name: str, kind: str, in_words: str, excused: Collection[int] = ()) -> list[Any]:
        column = self.column(name, excused)
        values = column.values()
        rows = enumerate(zip(column.schemas, values, strict=True))
        wrong = {row for row, (schema, value) in rows if schema and schema.type != kind and value is not None}
        self.refuse(wrong, f"its field {quoted(name)} is not {in_words}")
        return [None if row in wrong else each for row, each in enumerate(values)] if wrong else values


class MongoEventRouter(Transform[outbox.MongoEventRouter]):
    def __init__(self, settings: outbox.MongoEventRouter, binding: Binding) -> None:
        super().__init__(settings, binding)
        self._fields = OutboxFields(settings, binding.mapping)
        self._bare_exponents = Release.of(binding.mapping.debezium.version).bare_exponents
        self._placements = settings.placements
        self._topic = lru_cache(1024)(partial(replaced, settings.route_topic_regex, settings.route_topic_replacement))

    def apply(self, record: Record) -> Record | None:
        failures: Failures = {}
        routed = self.apply_all(Batch.of([(0, record)]), failures)
        if failures:
            raise failures[0]
        return routed.record(0) if routed else None

    def apply_all(self, batch: Batch, failures: Failures) -> Batch:
        """Where an envelope says what its event does, the message is read from the event, and nothing is parsed."""
        events, times = list(batch.events), list(batch.timestamps)
        chosen, passed = [], []
        for row, envelope in enumerate(envelopes_in(batch.values)):
            try:
                if envelope:
                    operation, times[row] = op_and_time(envelope)
                elif (value := batch.values.datum(row)).is_null:
                    continue
                elif is_named(value, ENVELOPE):
                    operation = member(value, "op")
                else:
                    passed.append(row)
                    continue
                if not self._is_message(operation):
                    continue
                if not (envelope and has_document(envelope)) or (self._bare_exponents and has_bare_exponent(envelope)):
                    events[row], times[row] = self._from_envelope(batch.record(row))
                chosen.append(row)
            except DataError as error:
                failures[batch.places[row]] = error
        messages = replace(batch, timestamps=times).only(chosen)
        routed = self._routed(messages, [events[row] for row in chosen], failures) if chosen else messages
        return routed.merged(batch.only(passed))

    def _is_message(self, operation: str) -> bool:
        if operation == "u":
            if (behavior := self.settings.table_op_invalid_behavior) == "fatal":
                raise DataError("it is an update, and an outbox takes only inserts")
            level = logging.WARNING if behavior == "warn" else logging.ERROR
            log.log(level, "%s: an outbox document was updated. Only inserts are sent.", self.binding.namespace)
        return operation not in ("u", "d")

    def _from_envelope(self, record: Record) -> tuple[bytes, int | None]:
        """An event with the document that the envelope has now, and the envelope's time."""
        if not (after := document(record, "after", member(record.value, "after"))):
            raise DataError("it has no document")
        own_time = self.settings.collection_field_event_timestamp
        time = record.value.value.get("ts_ms") if own_time else member(record.value, "ts_ms")
        return rawbson.document({"fullDocument": bytes([Kind.DOCUMENT]) + after}), time

    def _routed(self, batch: Batch, events: list[bytes], failures: Failures) -> Batch:
        settings, messages = self.settings, _Messages(self._fields.of(events))
        routes = messages.typed(settings.route_by_field, "string", "text")
        unrouted = [row for row, each in enumerate(routes) if each is None]
        messages.refuse(unrouted, f"its field {quoted(settings.route_by_field)} is null, so it names no topic")
        values = payloads = messages.column(settings.collection_field_event_payload)
        ids = messages.column(settings.collection_field_event_id).datums()
        headers = [(*given, ("id", each)) for given, each in zip(batch.headers, ids, strict=True)]
        inside: dict[str, tuple[Column, Collection[int]]] = {"payload": (payloads, ())}
        partitions: list[int | None] = [None] * len(batch)
        for field, place, name in self._placements:
            absent = messages.fields[field].missing if settings.collection_field_additional_missing == "ignore" else ()
            if place == "header":
                pairs = enumerate(zip(headers, messages.column(field, absent).datums(), strict=True))
                headers = [given if row in absent else (*given, (name, each)) for row, (given, each) in pairs]
            elif place == "envelope":
                inside[name] = messages.column(field, absent), absent
            else:
                numbers = enumerate(messages.typed(field, "int32", "a 32-bit integer", absent))
                partitions = [partitions[row] if row in absent else each for row, each in numbers]
        if len(inside) > 1:
            values = self._envelopes(inside, messages, routes)
        if settings.route_tombstone_on_empty_payload:
            both = zip(payloads.datums(), values.datums(), strict=True)
            values = Datums([NULL if _is_blank(payload) else value for payload, value in both])
        key = settings.collection_field_event_key
        keys = messages.column(key) if key else Datums([NULL] * len(batch))
        topics = [route if route is None or (topic := self._topic(route)) is None else topic for route in routes]
        times = self._timestamps(messages, batch)
        failures |= {batch.places[row]: problem for row, problem in messages.problems.items()}
        routed = Batch(batch.places, topics, keys, values, headers, times, batch.events, partitions)
        return routed.only([row for row in range(len(batch)) if row not in messages.problems])

    def _envelopes(
        self, inside: dict[str, tuple[Column, Collection[int]]], messages: _Messages, routes: list[str]
    ) -> Column:
        """`inside` has each member, with the rows that go without it."""
        field = self.settings.collection_field_event_schema_version
        versions = messages.typed(field, "int32", "a 32-bit integer") if field else [None] * len(routes)
        made = []
        for row, (route, version) in enumerate(zip(routes, versions, strict=True)):
            members = {name: column.datum(row) for name, (column, absent) in inside.items() if row not in absent}
            fields = tuple((name, each.schema or STRING) for name, each in members.items())
            made.append(Datum(_schema(route, version, fields), {name: each.value for name, each in members.items()}))
        return Datums(made)

    def _timestamps(self, messages: _Messages, batch: Batch) -> list[int | None]:
        """The batch has those of the envelopes."""
        if not (field := self.settings.collection_field_event_timestamp):
            return list(batch.timestamps)
        given = messages.column(field).values()
        early = [row for row, each in enumerate(given) if each is not None and each < 0]
        messages.refuse(early, f"its field {quoted(field)} is before 1970, which a record's timestamp cannot be")
        return [usual if own is None else own for own, usual in zip(given, batch.timestamps, strict=True)]


@lru_cache(maxsize=256)
def _schema(route: str, version: int | None, fields: tuple[tuple[str, Schema], ...]) -> Schema:
    return Schema("struct", name=f"{PACKAGE}.{route}.{JSON}", version=version, fields=fields)


def _is_blank(payload: Datum) -> bool:
    is_text = payload.schema == OPTIONAL_STRING
    return payload.is_null or (is_text and not payload.value.strip(_BLANKS))
