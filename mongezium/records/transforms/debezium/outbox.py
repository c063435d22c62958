"""Debezium's `MongoEventRouter`, which is also what a mapping's `outbox` runs."""

import logging
import re
from typing import Any

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.codec.spelling import signed
from mongezium.codec.transcode import Style, extract
from mongezium.records.base import Binding
from mongezium.records.data import NULL, OPTIONAL_STRING, STRING, DataError, Datum, Record, Schema
from mongezium.records.formats.debezium.release import Release
from mongezium.records.formats.debezium.unwrap.documents import Unwrapper
from mongezium.records.formats.debezium.unwrap.json_converter import schemaless
from mongezium.records.formats.debezium.unwrap.values import Converter, Misfit
from mongezium.records.serialisers.json_converter import lazily
from mongezium.records.transforms import Transform
from mongezium.records.transforms.debezium.envelope import ENVELOPE, described, document, is_named, member
from mongezium.registry.formats.debezium import Unwrap
from mongezium.registry.problems import quoted
from mongezium.registry.transforms import outbox
from mongezium.registry.transforms.debezium import replaced

log = logging.getLogger(__name__)

# The name of the schema of `after`, from which those of a message's parts are made.
_PACKAGE, _JSON = "io.debezium.data", "Json"
_TIMESTAMP = Schema("int64", name="io.debezium.time.Timestamp", version=1)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|\{\}|\[\]|[{}\[\]]|, ')
_EXPONENT = re.compile(rb'(\{"\$numberDouble": "-?[0-9.]+E)\+')
# What Java's `trim` removes.
_BLANKS = "".join(map(chr, range(0x21)))

# By name, the RAW values of an outbox document.
_Message = dict[str, bytes]


class MongoEventRouter(Transform[outbox.MongoEventRouter]):
    def __init__(self, settings: outbox.MongoEventRouter, binding: Binding) -> None:
        super().__init__(settings, binding)
        self._writer = Unwrapper(Unwrap(), binding.mapping.debezium.version).writer
        self._bare_exponents = Release.of(binding.mapping.debezium.version).bare_exponents
        converter = binding.mapping.converter("value")
        self._takes_any_json = bool(binding.mapping.outbox) and converter.type == "json" and not converter.schemas
        self._placements = settings.placements
        self._enveloped = any(each.place == "envelope" for each in self._placements)

    def apply(self, record: Record) -> Record | None:
        if record.value.is_null:
            return None
        if not is_named(record.value, ENVELOPE):
            return record
        operation = member(record.value, "op")
        if operation == "u":
            self._pass_over_update()
        if operation in ("u", "d"):
            return None
        if not (after := document(record, "after", member(record.value, "after"))):
            raise DataError("it has no document")
        message = {name: value for name, value in rawbson.elements(after).items() if value[0] != Kind.UNDEFINED}
        try:
            return self._routed(record, message)
        except Misfit as misfit:
            raise DataError(misfit.clause) from None

    def _pass_over_update(self) -> None:
        if (behavior := self.settings.table_op_invalid_behavior) == "fatal":
            raise DataError("it is an update, and an outbox takes only inserts")
        level = logging.WARNING if behavior == "warn" else logging.ERROR
        log.log(level, "%s: an outbox document was updated. Only inserts are sent.", self.binding.namespace)

    def _routed(self, record: Record, message: _Message) -> Record:
        settings = self.settings
        route = self._typed(message, settings.route_by_field, "string", "text")
        if route is None:
            raise DataError(f"its field {quoted(settings.route_by_field)} is null, so it names no topic")
        payload = self._field(message, settings.collection_field_event_payload)
        headers = [*record.headers, ("id", self._field(message, settings.collection_field_event_id))]
        inside, partition = {"payload": payload}, None
        for field, place, name in self._placements:
            if field not in message and settings.collection_field_additional_missing == "ignore":
                continue
            if place == "header":
                headers.append((name, self._field(message, field)))
            elif place == "envelope":
                inside[name] = self._field(message, field)
            else:
                partition = self._typed(message, field, "int32", "a 32-bit integer")
        value = self._envelope(inside, message, route) if self._enveloped else payload
        if settings.route_tombstone_on_empty_payload and _is_blank(payload):
            value = NULL
        key_field = settings.collection_field_event_key
        topic = replaced(settings.route_topic_regex, settings.route_topic_replacement, route)
        return record._replace(
            topic=route if topic is None else topic,
            key=self._field(message, key_field) if key_field else NULL,
            value=value,
            headers=tuple(headers),
            timestamp=self._timestamp(record, message),
            partition=partition,
        )

    def _envelope(self, inside: dict[str, Datum], message: _Message, route: str) -> Datum:
        field = self.settings.collection_field_event_schema_version
        schema = Schema(
            "struct",
            name=f"{_PACKAGE}.{route}.{_JSON}",
            version=self._typed(message, field, "int32", "a 32-bit integer") if field else None,
            fields=tuple((name, each.schema or STRING) for name, each in inside.items()),
        )
        return Datum(schema, {name: each.value for name, each in inside.items()})

    def _timestamp(self, record: Record, message: _Message) -> int | None:
        field = self.settings.collection_field_event_timestamp
        given = self._field(message, field).value if field else None
        if given is not None and given < 0:
            raise DataError(f"its field {quoted(field)} is before 1970, which a record's timestamp cannot be")
        timestamp: int | None = member(record.value, "ts_ms") if given is None else given
        return timestamp

    def _typed(self, message: _Message, name: str, kind: str, in_words: str) -> Any:
        datum = self._field(message, name)
        if not datum.is_null and datum.schema and datum.schema.type != kind:
            raise DataError(f"its field {quoted(name)} is not {in_words}")
        return datum.value

    def _field(self, message: _Message, name: str) -> Datum:
        """The real router converts every field, and so fails on some that it never sends."""
        if not (raw := message.get(name)):
            raise DataError(f"it has no field {quoted(name)}")
        kind, settings = raw[0], self.settings
        if kind == Kind.NULL:
            return Datum(OPTIONAL_STRING, None)
        if name == settings.collection_field_event_timestamp:
            if kind not in (Kind.INT64, Kind.INT32, Kind.DATE):
                raise DataError(f"its field {quoted(name)} is neither a date nor a whole number of milliseconds")
            return Datum(_TIMESTAMP, signed(raw[1:]))
        as_text = name == settings.collection_field_event_payload and not settings.collection_expand_json_payload
        if as_text and kind == Kind.DOCUMENT:
            [(text,)] = extract([raw[1:]], [((), Style.JAVA_EXTENDED)])
            text = _EXPONENT.sub(rb"\1", text) if self._bare_exponents else text
            return Datum(OPTIONAL_STRING, _indented(text.decode()))
        fields = Converter("array").fields(rawbson.document({name: raw}))
        [value] = fields.values()
        try:
            payload = self._writer.payload(value, value)
        except Misfit as misfit:
            if self._takes_any_json and name == settings.collection_field_event_payload:
                return lazily(None, schemaless(value).encode())
            raise misfit.inside(name) from None
        [(_, schema)] = described(self._writer.record_schema(fields, f"{_PACKAGE}.{_JSON}", {})).fields
        return lazily(schema, payload.encode())


def _is_blank(payload: Datum) -> bool:
    is_text = payload.schema == OPTIONAL_STRING
    return payload.is_null or (is_text and not payload.value.strip(_BLANKS))


def _indented(text: str) -> str:
    """One line of the Java driver's JSON, as the driver writes it with `indent`."""
    depth = 0

    def respelled(found: re.Match[str]) -> str:
        nonlocal depth
        token = found[0]
        if token in ("}", "]"):
            depth -= 1
            return f"\n{'  ' * depth}{token}"
        depth += token in ("{", "[")
        return f"{token[0]}\n{'  ' * depth}" if token in ("{", "[", ", ") else token

    return _JSON_TOKEN.sub(respelled, text)
