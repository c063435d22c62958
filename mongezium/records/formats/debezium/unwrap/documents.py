"""The key and the document that `ExtractNewDocumentState` makes of a change. `unwrap` and the transform share this."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from mongezium.codec import rawbson
from mongezium.codec.unwrap import Plan
from mongezium.records.formats.debezium.adjustment import adjusted_field_name
from mongezium.records.formats.debezium.unwrap.json_converter import OlderWriter, Writer
from mongezium.records.formats.debezium.unwrap.values import (
    ARRAY,
    BLANK,
    INDEXED,
    STRUCT,
    Converter,
    Fields,
    Misfit,
    Value,
    flattened,
)
from mongezium.records.java.maps import hash_ordered
from mongezium.registry.formats.debezium import DELETED, Adjustment, DebeziumOptions, Unwrap
from mongezium.registry.formats.versions import is_before
from mongezium.registry.transforms.debezium import ExtractNewDocumentState


class Parts(NamedTuple):
    """What an envelope holds of a change. Its documents are BSON."""

    # The RAW value of `_id`.
    identifier: bytes
    deleted: bool
    before: bytes | None
    after: bytes | None
    updated: bytes | None
    removed: Sequence[str] = ()


class Struct(NamedTuple):
    fields: Fields
    # The dotted path of each flattened field.
    origins: dict[str, str]
    # Whether it held invalid UTF-8.
    damaged: bool = False


def options_of(settings: ExtractNewDocumentState, version: str | None) -> Unwrap:
    """`settings` are as that version reads them."""
    return Unwrap(
        arrayEncoding=settings.array_encoding,
        flatten=settings.flatten_struct,
        delimiter=settings.flatten_struct_delimiter,
        rewriteDeletes=settings.deletes(version).record == "rewrite",
        rewriteWithId=settings.delete_tombstone_handling_mode_rewrite_with_id,
    )


class Unwrapper:
    """Its methods raise `Misfit`."""

    def __init__(self, options: Unwrap, version: str | None, adjustment: Adjustment = "none") -> None:
        self._options, self._version, self._adjustment = options, version, adjustment
        self._older = is_before(version, 3, 2)
        self.writer = OlderWriter() if self._older else Writer()
        self._deletes_have_documents = not is_before(version, 2, 3)
        self._patches_documents = is_before(version, 2, 5) and not is_before(version, 2, 2)
        self._reworks = adjustment != "none" or (self._older and options.array_encoding == "document")

    def plan(self, debezium: DebeziumOptions) -> Plan:
        """What has the native encoder do the same."""
        options, version = self._options, self._version
        return Plan(
            before=debezium.before,
            after=debezium.after,
            indexed=options.array_encoding == "document",
            delimiter=options.delimiter if options.flatten else None,
            deleted_field=DELETED if options.rewrite_deletes else None,
            rewrite_with_id=options.rewrite_with_id,
            adjustment=self._adjustment,
            keeps_leading_digit=adjusted_field_name("1", "avro", version) == "_1",
            older=self._older,
            deletes_have_documents=self._deletes_have_documents,
            patches_documents=self._patches_documents,
            cuts_keys=is_before(version, 2, 5),
        )

    def key(self, document: bytes) -> tuple[Fields, str]:
        """The fields of a document that has `id`, and their JSON."""
        try:
            fields = self._reworked(Converter(self._options.array_encoding, narrow=True, key=True).fields(document))
            return fields, self.payload(fields)
        except Misfit as misfit:
            cure = "Give the document another `_id`, or do not unwrap it."
            raise Misfit(misfit.problem, cure, ("_id", *misfit.path[1:])) from None

    def value(self, parts: Parts) -> Struct:
        options = self._options
        image = (parts.before if self._deletes_have_documents else None) if parts.deleted else parts.after
        converter = Converter(options.array_encoding, narrow=image is None)
        if image:
            fields = converter.fields(image)
        elif parts.deleted:
            fields = {}
        else:
            fields = self._partial(parts, converter)
        if options.rewrite_deletes:
            fields[DELETED] = "boolean", json.dumps(parts.deleted)
            if options.rewrite_with_id and "_id" not in fields:
                fields |= self._identifier(parts)
        fields = self._reworked(fields)
        fields, origins = flattened(fields, options.delimiter) if options.flatten else (fields, {})
        return Struct(fields, origins, converter.damaged)

    def payload(self, fields: Fields) -> str:
        return self.writer.payload((STRUCT, fields), (STRUCT, fields))

    def _partial(self, parts: Parts, converter: Converter) -> Fields:
        fields = converter.fields(parts.updated) if parts.updated else {}
        if self._patches_documents and parts.before:
            fields = Converter(self._options.array_encoding).fields(parts.before) | fields
            fields = {name: value for name, value in fields.items() if name not in parts.removed}
        if "_id" not in fields:
            fields |= self._identifier(parts)
        if self._options.flatten:
            return {name.replace(".", self._options.delimiter): value for name, value in fields.items()}
        return fields

    def _identifier(self, parts: Parts) -> Fields:
        return Converter(self._options.array_encoding, narrow=True).fields(rawbson.document({"_id": parts.identifier}))

    def _reworked(self, fields: Fields) -> Fields:
        """With the names adjusted, which in Debezium also does away with empty arrays."""
        if not self._reworks:
            return fields
        reworked: Fields = {}
        for name, value in fields.items():
            if (adjusted := adjusted_field_name(name, self._adjustment, self._version)) in reworked:
                raise Misfit("would be adjusted to the name of another", path=(name,))
            if self._adjustment == "none" or value[0] not in (ARRAY, INDEXED) or value[1]:
                try:
                    reworked[adjusted] = self._reworked_value(value)
                except Misfit as misfit:
                    raise misfit.inside(name) from None
            elif not self._older:
                reworked[adjusted] = value[0], BLANK
        return reworked

    def _reworked_value(self, value: Value) -> Value:
        kind, body = value
        if kind == ARRAY:
            return kind, [self._reworked_value(each) for each in body]
        if kind == INDEXED and self._older:
            body = hash_ordered(body)
        return (kind, self._reworked(body)) if kind in (STRUCT, INDEXED) else value
