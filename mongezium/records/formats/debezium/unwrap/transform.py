"""`format: debezium` with `unwrap`: the document alone, as after Debezium's `ExtractNewDocumentState`."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from mongezium.codec import rawbson
from mongezium.codec.transcode import Column, Style, extract
from mongezium.codec.unwrap import unwrapper
from mongezium.errors import Fault
from mongezium.records.base import OPS, Binding, Change, Encoded, Format, not_a_change
from mongezium.records.data import Datum
from mongezium.records.formats.debezium.format import Debezium, schema_name
from mongezium.records.formats.debezium.unwrap.added import added_fields, with_added
from mongezium.records.formats.debezium.unwrap.batch import WithParts, with_schemas
from mongezium.records.formats.debezium.unwrap.columns import EnvelopeFields
from mongezium.records.formats.debezium.unwrap.documents import Parts, Unwrapper
from mongezium.records.formats.debezium.unwrap.keys import readings, struct_readings, struct_text
from mongezium.records.formats.debezium.unwrap.texts import document_in, key_document
from mongezium.records.formats.debezium.unwrap.values import Misfit
from mongezium.records.formats.wrapper import Wrapper
from mongezium.records.serialisers.json_converter import schema_of
from mongezium.registry.formats.debezium import DELETED
from mongezium.registry.formats.versions import is_before
from mongezium.registry.transforms.debezium import Reference

_HEAD: list[Column] = [(("_id",), Style.RELAXED), (("operationType",), Style.TEXT), (("clusterTime",), Style.INT)]
_COLUMNS: list[Column] = [
    *_HEAD,
    (("documentKey", "_id"), Style.RAW),
    (("fullDocumentBeforeChange",), Style.RAW),
    (("fullDocument",), Style.RAW),
    (("updateDescription", "updatedFields"), Style.RAW),
    (("updateDescription", "removedFields"), Style.PLAIN),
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
    removed: bytes | None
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
        self._unwrapper = Unwrapper(options, debezium.version)
        self._cuts_keys = is_before(debezium.version, 2, 5)
        bare = debezium.model_copy(
            update={"unwrap": None, "key_string": False, "key_schema": False, "value_schema": False}
        )
        envelopes = replace(binding, mapping=binding.mapping.model_copy(update={"debezium": bare}))
        self._envelopes = Debezium(envelopes)
        self._envelope_schema = schema_of(self._envelopes.value_schema())
        self._wanted = [(name, Reference.of(path)) for name, path in options.added.items()]
        self._columns = EnvelopeFields(envelopes, self._wanted) if self._wanted else None
        self._added_schemas = self._columns.schemas if self._columns else []
        plan = self._unwrapper.plan(debezium)._replace(
            key_string=debezium.key_string,
            key_schemas=debezium.key_schema,
            schema_name=self._schema_name if debezium.value_schema else None,
            added_names=list(options.added),
            added_schemas=self._added_schemas,
        )
        # A field that the release's envelope lacks is refused at every record.
        self._unwrap = unwrapper(plan) if len(self._added_schemas) == len(self._wanted) else None
        if not debezium.after:
            self.blind_spot = "its updates carry only the fields that changed"
        elif not (options.rewrite_deletes or binding.mapping.tombstone):
            self.blind_spot = "its deletes leave no record"

    def encode(self, events: list[bytes]) -> Encoded:
        if not (self._unwrap and events):
            return self._in_python(events)
        tokens, operations, times = zip(*extract(events, _HEAD), strict=True)
        if None in tokens or None in times or not OPS.keys() >= set(operations):
            return self._in_python(events)
        made = self._unwrap(events, self._columns.members(events) if self._columns else [])
        keys: list[Any] = with_schemas(made.key_schemas, made.keys) if self._debezium.key_schema else made.keys
        values = with_schemas(made.value_schemas, made.values) if self._debezium.value_schema else made.values
        encoded = WithParts(keys, values, list(tokens), [OPS[each] for each in operations], made.incomplete)
        if None in keys:
            self._fill_in(encoded, events, [index for index, key in enumerate(keys) if key is None])
        else:
            encoded.parts = made
        return encoded

    def _fill_in(self, encoded: Encoded, events: list[bytes], declined: list[int]) -> None:
        rest = self._in_python([events[index] for index in declined])
        for index, key, value in zip(declined, rest.keys, rest.values, strict=True):
            encoded.keys[index], encoded.values[index] = key, value
        encoded.incomplete += rest.incomplete
        encoded.damaged = rest.damaged
        encoded.refused = {declined[place]: fault for place, fault in rest.refused.items()}

    def _in_python(self, events: list[bytes]) -> Encoded:
        encoded = Encoded()
        envelopes = self._envelopes.encode(events) if self._wanted or self._cuts_keys else encoded
        for index, (raw, row) in enumerate(zip(events, extract(events, _COLUMNS), strict=True)):
            event = _Event(*row)
            if event.operation not in OPS or None in (event.token, event.cluster_time, event.identifier):
                raise not_a_change(self._namespace, event.operation)
            key = value = None
            try:
                cut = key_document(json.loads(envelopes.keys[index])["id"]) if self._is_cut(raw) else None
                key = self._key(cut or rawbson.document({"id": event.identifier}))
                value = self._value(event, envelopes.values[index] if self._wanted else None, key, encoded)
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

    def _is_cut(self, raw: bytes) -> bool:
        """Whether Debezium's key holds more of the document key than `_id`."""
        return self._cuts_keys and len(rawbson.elements(rawbson.elements(raw)["documentKey"][1:])) > 1

    def _key(self, document: bytes) -> bytes:
        fields, key = self._unwrapper.key(document)
        if self._debezium.key_string:
            try:
                key = struct_text(fields)
            except Misfit as misfit:
                raise Misfit(misfit.problem, "Give the document another `_id`, or remove `unwrap`.", ("_id",)) from None
        elif self._debezium.key_schema:
            key = _wrapped(self._unwrapper.writer.record_schema(fields, None, {}), key)
        return key.encode()

    def _value(self, event: _Event, envelope: bytes | None, key: bytes, encoded: Encoded) -> bytes | None:
        debezium, deleted = self._debezium, event.operation == "delete"
        if deleted and not self._options.rewrite_deletes:
            return None
        wanted = debezium.before if deleted else debezium.after or event.updated is None
        before = document_in(event.before) if debezium.before else None
        after = document_in(event.after) if wanted else None
        removed = json.loads(event.removed) if event.removed and not after else ()
        parts = Parts(event.identifier, deleted, before, after, document_in(event.updated), removed)
        fields, origins, damaged = self._unwrapper.value(parts)
        if wanted and (event.looked_up or not (before if deleted else after)):
            encoded.incomplete += 1
        if damaged:
            encoded.damaged.append(key)
        added = self._added(envelope) if envelope else {}
        value = with_added(self._unwrapper.payload(fields), fields, added)
        if debezium.value_schema:
            schema = self._unwrapper.writer.record_schema(fields, self._schema_name, origins, self._added_schemas)
            value = _wrapped(schema, value)
        return value.encode()

    def _added(self, envelope: bytes) -> dict[str, Datum]:
        return added_fields(Datum(self._envelope_schema, json.loads(envelope)), self._wanted, self._debezium.version)

    def _readings(self, key: bytes) -> list[bytes]:
        try:
            return struct_readings(key) if self._debezium.key_string else readings(key, self._debezium.key_schema)
        except ValueError:
            return []

    def _gives(self, identifier: bytes, key: bytes) -> bool:
        return self._key(rawbson.document({"id": identifier})) == key

    def _refusal(self, key: bytes, misfit: Misfit) -> Fault:
        shown = (key.rpartition(b'"payload":')[2][:-1] if key.startswith(b'{"schema":') else key)[:200]
        return Fault(
            "unwrap_misfit",
            f"{self._namespace}: the document with key {shown.decode(errors='replace')} cannot be unwrapped, "
            f"because {misfit.clause}.",
            f"{misfit.cure} Or set `onError: dead_letter` to go on without this record.",
        )


def _wrapped(schema: str, body: str) -> str:
    return f'{{"schema":{schema},"payload":{body}}}'
