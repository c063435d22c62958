"""`format: debezium` with `unwrap`: the document alone, as after Debezium's `ExtractNewDocumentState`."""

import json
from typing import NamedTuple

from mongezium.codec import rawbson
from mongezium.codec.transcode import Column, Style, extract
from mongezium.errors import Fault
from mongezium.records.base import OPS, Binding, Change, Encoded, Format, not_a_change
from mongezium.records.formats.debezium.format import schema_name
from mongezium.records.formats.debezium.unwrap.added import AddedFields
from mongezium.records.formats.debezium.unwrap.json_converter import payload, record_schema
from mongezium.records.formats.debezium.unwrap.keys import readings, struct_readings, struct_text
from mongezium.records.formats.debezium.unwrap.values import STRUCT, Converter, Fields, Misfit, flattened
from mongezium.records.formats.wrapper import Wrapper
from mongezium.registry.formats.debezium import DELETED

_COLUMNS: list[Column] = [
    (("_id",), Style.RELAXED),
    (("operationType",), Style.TEXT),
    (("clusterTime",), Style.INT),
    (("documentKey", "_id"), Style.RAW),
    (("fullDocumentBeforeChange",), Style.RAW),
    (("fullDocument",), Style.RAW),
    (("updateDescription", "updatedFields"), Style.RAW),
    (("incomplete",), Style.INT),
]


class _Event(NamedTuple):
    """Its id and documents are RAW values."""

    token: bytes
    operation: str
    cluster_time: int
    identifier: bytes
    before: bytes | None
    after: bytes | None
    updated: bytes | None
    looked_up: int | None


class Unwrap(Wrapper):
    """It replaces key and value, and needs BSON's types for that. So it reads the events, not the envelope."""

    def __init__(self, inner: Format, binding: Binding) -> None:
        super().__init__(inner, binding)
        self._debezium = debezium = binding.mapping.debezium
        assert debezium.unwrap
        self._options = options = debezium.unwrap
        self._namespace = binding.namespace
        self._schema_name = schema_name(binding)
        self._added = AddedFields(binding, options.added)
        if not debezium.after:
            self.blind_spot = "its updates carry only the fields that changed"
        elif not (options.rewrite_deletes or binding.mapping.tombstone):
            self.blind_spot = "its deletes leave no record"

    def encode(self, events: list[bytes]) -> Encoded:
        encoded = Encoded()
        for index, (raw, row) in enumerate(zip(events, extract(events, _COLUMNS), strict=True)):
            event = _Event(*row)
            if event.operation not in OPS or None in (event.token, event.cluster_time, event.identifier):
                raise not_a_change(self._namespace, event.operation)
            key = value = None
            try:
                key = self._key(event.identifier)
                value = self._value(event, raw, key, encoded)
            except Misfit as misfit:
                key = key or extract([raw], [(("documentKey",), Style.KEY)])[0][0]
                encoded.refused[index] = self._refusal(key, misfit)
            encoded.keys.append(key)
            encoded.values.append(value)
            encoded.tokens.append(event.token)
            encoded.ops.append(OPS[event.operation])
        return encoded

    def document_key(self, key: bytes) -> bytes:
        match self._readings(key):
            case [identifier] if self._gives(identifier, key):
                return rawbson.document({"_id": identifier})
        raise ValueError(f"{key[:200]!r} is not the record key of exactly one `_id`")

    def document_keys(self, key: bytes) -> list[bytes]:
        return [rawbson.document({"_id": each}) for each in self._readings(key) if self._gives(each, key)]

    def read(self, value: bytes) -> Change:
        document = json.loads(value)
        if self._debezium.value_schema:
            document = document.get("payload") if isinstance(document, dict) else None
        if not isinstance(document, dict):
            raise ValueError("the record is not an unwrapped document")
        added = {path: document.pop(name, None) for name, path in self._options.added.items()}
        if self._options.rewrite_deletes and document.pop(DELETED, False) is True:
            return Change("d", document or None, None)
        return Change(added.get("op"), None, document)

    def is_deletion(self, value: bytes) -> bool:
        return Format.is_deletion(self, value)

    def _key(self, identifier: bytes) -> bytes:
        converter = Converter(self._options.array_encoding, narrow=True, key=True)
        try:
            value = converter.value(identifier[0], identifier[1:])
            if self._debezium.key_string:
                return struct_text({"id": value}).encode()
            key = f'{{"id":{payload(value, value)}}}'
        except Misfit as misfit:
            cure = "Give the document another `_id`, or remove `unwrap`."
            raise Misfit(misfit.problem, cure, ("_id", *misfit.path)) from None
        if self._debezium.key_schema:
            key = _wrapped(record_schema({"id": value}, None, {}), key)
        return key.encode()

    def _value(self, event: _Event, raw: bytes, key: bytes, encoded: Encoded) -> bytes | None:
        options, op = self._options, OPS[event.operation]
        if op == "d" and not options.rewrite_deletes:
            return None
        fields = self._document(event, key, encoded)
        if options.rewrite_deletes:
            fields[DELETED] = "boolean", json.dumps(op == "d")
            if options.rewrite_with_id and "_id" not in fields:
                fields |= self._identifier(event)
        fields, origins = flattened(fields, options.delimiter) if options.flatten else (fields, {})
        value = payload((STRUCT, fields), (STRUCT, fields))
        if self._added.names:
            if taken := self._added.names & fields.keys():
                raise Misfit("has the name of one of `addFields`", "Choose another `addFieldsPrefix`.", (min(taken),))
            value = f"{value[:-1]}{',' if fields else ''}{self._added.members(raw, op)}}}"
        if self._debezium.value_schema:
            value = _wrapped(record_schema(fields, self._schema_name, origins, self._added.schemas), value)
        return value.encode()

    def _document(self, event: _Event, key: bytes, encoded: Encoded) -> Fields:
        deleted = event.operation == "delete"
        wanted = self._debezium.before if deleted else self._debezium.after or event.updated is None
        image = _document_in(event.before if deleted else event.after) if wanted else None
        converter = Converter(self._options.array_encoding, narrow=image is None)
        if image:
            fields = converter.fields(image)
        elif deleted:
            fields = {}
        else:
            fields = converter.fields(_document_in(event.updated) or rawbson.document({})) | self._identifier(event)
            if self._options.flatten:
                fields = {name.replace(".", self._options.delimiter): value for name, value in fields.items()}
        if wanted and (event.looked_up or not image):
            encoded.incomplete += 1
        if converter.damaged:
            encoded.damaged.append(key)
        return fields

    def _identifier(self, event: _Event) -> Fields:
        return Converter(self._options.array_encoding, narrow=True).fields(rawbson.document({"_id": event.identifier}))

    def _readings(self, key: bytes) -> list[bytes]:
        try:
            return struct_readings(key) if self._debezium.key_string else readings(key, self._debezium.key_schema)
        except ValueError:
            return []

    def _gives(self, identifier: bytes, key: bytes) -> bool:
        return self._key(identifier) == key

    def _refusal(self, key: bytes, misfit: Misfit) -> Fault:
        shown = (key.rpartition(b'"payload":')[2][:-1] if key.startswith(b'{"schema":') else key)[:200]
        return Fault(
            "unwrap_misfit",
            f"{self._namespace}: the document with key {shown.decode(errors='replace')} cannot be unwrapped, "
            f"because its field {json.dumps('.'.join(misfit.path)[:200])} {misfit.problem}.",
            f"{misfit.cure} Or set `onError: dead_letter` to go on without this record.",
        )


def _document_in(value: bytes | None) -> bytes | None:
    return value[1:] if value and value[0] == rawbson.Kind.DOCUMENT else None


def _wrapped(schema: str, body: str) -> str:
    return f'{{"schema":{schema},"payload":{body}}}'
