"""The `full_document` format in Avro: the user's record, with the nine fields after its own."""

import json
from contextlib import suppress
from typing import Any

from mongezium.codec import rawbson
from mongezium.codec.transcode import Column, Style, extract
from mongezium.records.base import Binding, Change, Encoded
from mongezium.records.formats.full_document.format import PREFIX, RESERVED, FullDocument
from mongezium.records.serialisers.avro.binary import FALSE, TRUE, Schema, field, long, string
from mongezium.records.serialisers.avro.scalars import Misfit
from mongezium.records.serialisers.avro.typed import DocumentWriter, parsed, refusal
from mongezium.records.serialisers.avro.wire import AvroFormat

_NOT_STRINGS = {"is_deleted": "boolean", "event_time_ms": "long", "partition_id": "int", "partition_epoch": "long"}
_TYPES = {name: _NOT_STRINGS.get(name.removeprefix(PREFIX), "string") for name in RESERVED}
_COLUMNS: list[Column] = [
    (("fullDocument",), Style.RAW),
    (("fullDocumentBeforeChange",), Style.RAW),
    (("documentKey", "_id"), Style.RAW),
]


def flat_schema(document: Schema) -> Schema:
    if taken := [each["name"] for each in document["fields"] if each["name"] in RESERVED]:
        raise ValueError(f"`format: full_document` adds the field {taken[0]} itself. Remove it.")
    try:
        parsed(document | {"name": f"{document['name']}_"})
    except ValueError:
        raise ValueError("With `format: full_document` the record cannot hold itself. Name another one.") from None
    own = _nullable(document)
    return own | {"fields": [*own["fields"], *(field(*each) for each in _TYPES.items())]}


def _nullable(document: Schema) -> Schema:
    """A delete may know no more than the `_id`. Null goes last, where it leaves a default valid."""
    fields = [each if _takes_null(each) else each | {"type": [*_branches(each), "null"]} for each in document["fields"]]
    return document | {"fields": fields}


def _branches(field: Schema) -> list[object]:
    return field["type"] if isinstance(field["type"], list) else [field["type"]]


def _takes_null(field: Schema) -> bool:
    return any(each in ("null", {"type": "null"}) for each in _branches(field))


class _Added(FullDocument):
    """Its values are the nine fields alone, in Avro, after a byte that says whether the document is gone."""

    def _template(self, operation: str, binding: Binding) -> bytes:
        parts = string(operation.encode()), long(binding.partition_id) + long(binding.epoch)
        return b"%%b%%b%%b%%b%%b%b%%b%%b%%b%%b%%b%%b%b" % tuple(each.replace(b"%", b"%%") for each in parts)

    def _value(
        self,
        template: bytes,
        document: bytes,
        key: bytes,
        whole_key: bytes,
        deleted: bool,
        wall: int,
        comparison: bytes,
        token: bytes,
    ) -> bytes:
        flag = TRUE if deleted else FALSE
        return template % (
            flag, long(len(key)), key, long(len(whole_key)), whole_key,
            flag, long(wall), long(len(comparison)), comparison, long(len(token)), token,
        )  # fmt: skip


class AvroFullDocument(AvroFormat):
    def __init__(self, binding: Binding) -> None:
        document = binding.mapping.avro.document_schema
        assert document is not None
        super().__init__(binding, flat_schema(document))
        self._namespace = binding.namespace
        self._added = _Added(binding)
        demanded = [each["name"] for each in document["fields"] if not _takes_null(each)]
        self._whole = DocumentWriter(_nullable(document), binding.json_style, demanded)
        self._partial = DocumentWriter(_nullable(document), binding.json_style)

    def _encode(self, events: list[bytes], prefix: bytes) -> Encoded:
        encoded = self._added.encode(events)
        written = self._whole.write_batch(events, "fullDocument")
        for index, (added, own) in enumerate(zip(encoded.values, written, strict=True)):
            if added is None:
                continue
            try:
                if (deleted := added.startswith(TRUE)) or own is None:
                    [(after, before, identifier)] = extract([events[index]], _COLUMNS)
                    last = before if encoded.ops[index] == "d" else None
                    own = self._remains(last, identifier) if deleted else self._whole.write(after[1:])
                encoded.values[index] = b"".join((prefix, own, added[1:]))
            except Misfit as misfit:
                encoded.values[index] = None
                encoded.refused[index] = refusal(self._namespace, encoded.keys[index], misfit)
        return encoded

    def _remains(self, image: bytes | None, identifier: bytes) -> bytes:
        """A delete is never refused, or its key would live on."""
        for document in filter(None, (image and image[1:], rawbson.document({"_id": identifier}))):
            with suppress(Misfit):
                return self._partial.write(document)
        return self._partial.write(rawbson.document({}))

    def _change(self, record: Any) -> Change:
        return self._json.read(json.dumps(record).encode())
