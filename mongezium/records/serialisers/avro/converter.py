"""Confluent's AvroConverter."""

import json
from collections.abc import Callable
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple
from zlib import crc32

from cachetools import LRUCache
from fastavro import parse_schema, schemaless_reader

from mongezium.codec.unwrap import JsonToAvro, json_to_avro
from mongezium.errors import Fault
from mongezium.records.base import Binding
from mongezium.records.data import DataError, Datum, Schema
from mongezium.records.serialisers import Converter
from mongezium.records.serialisers.avro.connect_schema import from_avro, to_avro
from mongezium.records.serialisers.avro.connect_value import Writer, layout_of, value_of, writer_of
from mongezium.records.serialisers.avro.wire import PREFIX_BYTES, fetched, store_of, unregistered
from mongezium.records.serialisers.json_converter import lazily
from mongezium.registry.formats.converters import ConverterSettings, Role

# An inferred schema follows its document, so there is no end to them.
_CACHED = 1000


class _Writers(NamedTuple):
    of_value: Writer
    # For a datum whose JSON is known, which then need not be parsed.
    of_json: JsonToAvro | None = None


class AvroConverter(Converter):
    """It asks the Schema Registry once for each topic and schema, as the first such record is written."""

    def __init__(self, settings: ConverterSettings, role: Role, binding: Binding) -> None:
        super().__init__(settings, role, binding)
        self._store = store_of(binding)
        self._writer = lru_cache(_CACHED)(self._new_writer)
        self._reader = lru_cache(_CACHED)(self._new_reader)
        self._unregistered: LRUCache[bytes, str] = LRUCache(_CACHED)
        # Hashing a schema takes as long as writing a record, and most records have the schema of the one before.
        self._last: tuple[str, Schema | None, bool, _Writers] | None = None

    def write(self, topic: str, datum: Datum) -> bytes | None:
        if datum.is_null:
            return None
        last = self._last
        if not (last and last[0] == topic and last[1] is datum.schema and last[2] == self.comparing):
            last = self._last = topic, datum.schema, self.comparing, self._writer(topic, datum.schema, self.comparing)
        of_value, of_json = last[3]
        return (of_json and datum.json and of_json.write(datum.json)) or of_value(datum.value)

    def write_all(self, topic: str, schema: Schema, payloads: list[bytes]) -> list[bytes]:
        """Values of one schema, each given as JsonConverter's payload."""
        of_value, of_json = self._writer(topic, schema, self.comparing)
        written = of_json.write_all(payloads) if of_json else [None] * len(payloads)
        return [each or of_value(lazily(schema, text).value) for each, text in zip(written, payloads, strict=True)]

    def read(self, written: bytes) -> Datum:
        framed = len(written) >= PREFIX_BYTES and written[0] == 0
        if not (framed and (read := self._reader(written[:PREFIX_BYTES]))):
            raise ValueError("the record is not Avro with a schema of this Schema Registry")
        return read(written[PREFIX_BYTES:])

    def _new_writer(self, topic: str, schema: Schema | None, comparing: bool) -> _Writers:
        avro = to_avro(schema)
        with_defaults = self.settings.replace_null_with_default
        write = writer_of(schema, self.role, with_defaults)
        text = json.dumps(avro, separators=(",", ":"), ensure_ascii=False)
        prefix = self._prefix(f"{topic}-{self.role}", text, comparing)
        if _is_bytes(avro):
            return _Writers(lambda value: prefix + _without_length(write(value)))
        return _Writers(lambda value: prefix + write(value), json_to_avro(layout_of(schema, with_defaults), prefix))

    def _prefix(self, subject: str, text: str, comparing: bool) -> bytes:
        if self.binding.mapping.avro.auto_register and not comparing:
            return self._registered(subject, text).to_bytes(PREFIX_BYTES)
        if (schema_id := self._store.look_up(subject, text)) is not None:
            return schema_id.to_bytes(PREFIX_BYTES)
        if not comparing:
            raise unregistered(subject)
        # No registry gives out a negative id.
        prefix = (crc32(text.encode()) | 1 << 31).to_bytes(PREFIX_BYTES)
        self._unregistered[prefix] = text
        return prefix

    def _registered(self, subject: str, text: str) -> int:
        try:
            return self._store.register(subject, text)
        except Fault as fault:
            if fault.code != "schema_incompatible":
                raise
            # The next record may have another schema, so this one follows `onError`.
            raise DataError(f"its schema breaks the compatibility rule of subject {subject}") from None

    def _new_reader(self, prefix: bytes) -> Callable[[bytes], Datum] | None:
        if not (text := self._unregistered.get(prefix) or fetched(self._store, prefix)):
            return None
        try:
            avro = json.loads(text)
            schema, parsed = from_avro(avro), parse_schema(json.loads(text, object_hook=_without_logical_type))
        except Exception:  # The id may be of a Protobuf or JSON schema.
            return None

        def read(data: bytes) -> Datum:
            source = BytesIO(data)
            try:
                found = source.read() if _is_bytes(avro) else schemaless_reader(source, parsed, None)
                if not source.read(1):
                    return Datum(schema, value_of(schema, found))
            except Exception:  # fastavro has no one error for damaged bytes.
                pass
            raise ValueError("the record does not follow the schema that it names")

        return read


def _is_bytes(avro: Any) -> bool:
    """Confluent's serialiser writes a record that is only bytes without their length."""
    return bool((avro["type"] if isinstance(avro, dict) else avro) == "bytes")


def _without_length(written: bytes) -> bytes:
    return written[next(index for index, byte in enumerate(written) if byte < 0x80) + 1 :]


def _without_logical_type(node: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in node.items() if name != "logicalType"}
