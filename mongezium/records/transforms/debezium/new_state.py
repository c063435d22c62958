"""The two transforms that take a change out of Debezium's envelope."""

from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from mongezium.codec import rawbson
from mongezium.codec.transcode import Column, Style, extract
from mongezium.records.base import Binding
from mongezium.records.batch import Batch
from mongezium.records.data import NULL, STRING, DataError, Datum, Record, Schema
from mongezium.records.formats.debezium.adjustment import adjusted_schema_name
from mongezium.records.formats.debezium.unwrap.added import added_fields, referenced, with_added
from mongezium.records.formats.debezium.unwrap.documents import Parts, Unwrapper
from mongezium.records.formats.debezium.unwrap.texts import key_document
from mongezium.records.formats.debezium.unwrap.values import Misfit
from mongezium.records.serialisers.json_converter import lazily
from mongezium.records.transforms import Failures, Transform
from mongezium.records.transforms.debezium.envelope import (
    ENVELOPE,
    KEY,
    described,
    document,
    is_named,
    member,
    original,
)
from mongezium.registry.formats.debezium import Unwrap
from mongezium.registry.formats.versions import is_before
from mongezium.registry.transforms import debezium

_Settings = TypeVar("_Settings", bound=debezium.ExtractNewState)
_ID = ("documentKey", "_id")


class _ExtractNewState(Transform[_Settings]):
    def __init__(self, settings: _Settings, binding: Binding) -> None:
        self._version = version = binding.mapping.debezium.version
        super().__init__(settings.as_read_by(version), binding)
        self._deletes = settings.deletes(version)
        self._headers = self.settings.headers

    def _with_headers(self, record: Record) -> Record:
        if record.value.is_null:
            found = [(name, Datum(STRING, "d") if each.field == "op" else None) for name, each in self._headers]
        else:
            found = [(name, referenced(record.value, each, self._version)) for name, each in self._headers]
        return record._replace(headers=(*record.headers, *((name, datum) for name, datum in found if datum)))


class ExtractNewRecordState(_ExtractNewState[debezium.ExtractNewRecordState]):
    def apply(self, record: Record) -> Record | None:
        if record.value.is_null:
            return self._with_headers(record) if self._deletes.tombstone else None
        if not is_named(record.value, ENVELOPE):
            return record
        after, before = member(record.value, "after"), record.value.value.get("before")
        # With neither, it takes the change for a table's truncation.
        if after is None and (
            self._deletes.record == "drop" or (before is None and not is_before(self._version, 2, 1))
        ):
            return None
        if after is None and self._deletes.record == "null" and not self.settings.route_by_field:
            assert record.value.schema
            return self._with_headers(record)._replace(value=Datum(record.value.schema.by_name["after"], None))
        raise DataError(
            "its document is text, which only ExtractNewDocumentState takes out of MongoDB's envelope: "
            "use that in place of ExtractNewRecordState"
        )


class ExtractNewDocumentState(_ExtractNewState[debezium.ExtractNewDocumentState]):
    def __init__(self, settings: debezium.ExtractNewDocumentState, binding: Binding) -> None:
        super().__init__(settings, binding)
        settings = self.settings
        options = Unwrap(
            arrayEncoding=settings.array_encoding,
            flatten=settings.flatten_struct,
            delimiter=settings.flatten_struct_delimiter,
            rewriteDeletes=self._deletes.record == "rewrite",
            rewriteWithId=settings.delete_tombstone_handling_mode_rewrite_with_id,
        )
        self._unwrapper = Unwrapper(options, self._version, settings.adjustment)
        self._fields = settings.fields
        self._name_adjustment = "none" if is_before(self._version, 3, 6) else settings.adjustment

    def apply(self, record: Record) -> Record | None:
        if not is_named(record.key, KEY) or not (record.value.is_null or is_named(record.value, ENVELOPE)):
            return record
        envelope = record.value
        deleted = envelope.is_null or (member(envelope, "after"), member(envelope, "updateDescription")) == (None, None)
        if not self._deletes.tombstone if envelope.is_null else deleted and self._deletes.record == "drop":
            return None
        try:
            identified = self._key_document(record)
            fields, payload = self._unwrapper.key(identified)
            key = lazily(described(self._unwrapper.writer.record_schema(fields, None, {})), payload.encode())
            blank = envelope.is_null or (deleted and self._deletes.record == "null")
            value = NULL if blank else self._value(record, rawbson.elements(identified)["id"], deleted)
        except Misfit as misfit:
            raise DataError(f"{misfit.clause}. {misfit.cure.removesuffix('.')}") from None
        return self._with_headers(record)._replace(topic=self._topic(record), key=key, value=value)

    def apply_all(self, batch: Batch, failures: Failures) -> Batch:
        """As the first transform, it finds most of its work done by the source."""
        enveloped = any(is_named(Datum(each, None), KEY) for each in batch.keys.distinct_schemas().values())
        return super().apply_all(batch, failures) if enveloped else batch

    def _key_document(self, record: Record) -> bytes:
        text = member(record.key, "id", "key")
        if identifier := original(record, _ID, Style.DEBEZIUM_RELAXED, text):
            return rawbson.document({"id": identifier})
        if parsed := key_document(str(text)):
            return parsed
        # The text was cut from the middle of a shard key, and the real transform fails on it.
        if is_before(self._version, 2, 5) and record.event:
            return rawbson.document({"id": extract([record.event], [(_ID, Style.RAW)])[0][0]})
        raise DataError('the field "id" of its key is not JSON')

    def _value(self, record: Record, identifier: bytes, deleted: bool) -> Datum:
        envelope = record.value
        assert envelope.schema and envelope.schema.name
        if after := document(record, "after", envelope.value.get("after")):
            parts = Parts(identifier, deleted, None, after, None)
        else:
            update = envelope.value.get("updateDescription") or {}
            before = document(record, "before", envelope.value.get("before"))
            updated = document(record, "updatedFields", update.get("updatedFields"))
            parts = Parts(identifier, deleted, before, None, updated, update.get("removedFields") or ())
        fields, origins, _ = self._unwrapper.value(parts)
        added = added_fields(envelope, self._fields, self._version)
        steps = envelope.schema.name.removesuffix(ENVELOPE).split(".")
        name = ".".join(adjusted_schema_name(each, self._name_adjustment) for each in steps)
        schema = described(self._unwrapper.writer.record_schema(fields, name, origins))
        if added:
            schema = _extended(schema, tuple((name, each.schema) for name, each in added.items() if each.schema))
        return lazily(schema, with_added(self._unwrapper.payload(fields), fields, added).encode())

    def _topic(self, record: Record) -> str:
        """A delete and its tombstone go where the document went."""
        if not (field := self.settings.route_by_field):
            return record.topic
        for image in ("fullDocument", "fullDocumentBeforeChange"):
            columns: list[Column] = [((image,), Style.TYPE), ((image, field), Style.TEXT)]
            [(kind, topic)] = extract([record.event], columns)
            if kind == rawbson.Kind.DOCUMENT:
                return topic if topic and topic.strip() else record.topic
        raise DataError(f'it has no document whose field "{field}" would name its topic: turn the images on')


@lru_cache(maxsize=256)
def _extended(schema: Schema, fields: tuple[tuple[str, Schema], ...]) -> Schema:
    return replace(schema, fields=(*schema.fields, *fields))
