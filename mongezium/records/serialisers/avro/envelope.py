"""The `mongezium` format in Avro. Its documents are JSON strings, or records of the user's schema."""

import json
import time
from typing import Any

from mongezium.codec.rawbson import Kind, elements
from mongezium.codec.transcode import Column, Style, extract
from mongezium.records.base import OPS, Binding, Change, Encoded, not_a_change
from mongezium.records.serialisers.avro.binary import (
    FALSE,
    NULL,
    PRESENT,
    TRUE,
    Schema,
    long,
    optional_string,
    record,
    string,
)
from mongezium.records.serialisers.avro.scalars import Misfit
from mongezium.records.serialisers.avro.typed import DocumentWriter, parsed, refusal
from mongezium.records.serialisers.avro.wire import AvroFormat

_TEXT = ["null", "string"]
_DOCUMENT = Kind.DOCUMENT.value
_BEFORE, _AFTER = "fullDocumentBeforeChange", "fullDocument"
_OPS = {operation: (op, string(op.encode()), TRUE if op == "r" else FALSE) for operation, op in OPS.items()}


def envelope_schema(document: Schema | None) -> Schema:
    source = record(
        "mongezium.Source",
        **dict.fromkeys(("connector", "name", "db", "collection"), "string"),
        **{"ts_ms": "long", "ord": "long", "snapshot": "boolean"},
        **{"lsid": _TEXT, "txnNumber": ["null", "long"], "incomplete": "boolean"},
    )
    rest = {"updateDescription": _TEXT, "source": source, "ts_ms": "long"}
    if document is None:
        return record("mongezium.Envelope", op="string", before=_TEXT, after=_TEXT, **rest)
    # A name without a namespace would take the envelope's anyway.
    named = {"namespace": "mongezium"} | {key: value for key, value in document.items() if value or key != "namespace"}
    images = {"before": ["null", named], "beforeJson": _TEXT, "after": ["null", parsed(named)["name"]]}
    return record("mongezium.Envelope", op="string", **images, afterJson=_TEXT, **rest)


class AvroEnvelope(AvroFormat):
    def __init__(self, binding: Binding) -> None:
        document = binding.mapping.avro.document_schema
        super().__init__(binding, envelope_schema(document))
        self._namespace = binding.namespace
        self._style = style = binding.json_style
        self._typed = DocumentWriter(document, style) if document else None
        names = ("mongodb", binding.mapping.name, binding.db, binding.collection)
        self._source = b"".join(string(each.encode()) for each in names)
        self._columns: list[Column] = [
            (("_id",), Style.RELAXED),
            (("operationType",), Style.TEXT),
            (("documentKey",), binding.key_style),
            ((_BEFORE,), Style.TYPE if document else style),
            ((_AFTER,), Style.TYPE if document else style),
            (("updateDescription",), style),
            (("clusterTime",), Style.INT),
            (("wallTime",), Style.INT),
            (("lsid",), style),
            (("txnNumber",), Style.INT),
            (("incomplete",), Style.INT),
            ((), Style.DAMAGED),
        ]

    def _encode(self, events: list[bytes], prefix: bytes) -> Encoded:
        encoded = Encoded()
        now, source, typed = long(time.time_ns() // 1_000_000), self._source, self._typed
        no_image = NULL + NULL if typed else NULL
        rows = extract(events, self._columns)
        befores, afters = (self._written(events, rows, *each) for each in ((_BEFORE, 3), (_AFTER, 4)))
        for event, row, written_before, written_after in zip(events, rows, befores, afters, strict=True):
            token, operation, key, before, after, update, cluster, wall, lsid, txn, incomplete, damaged = row
            if operation not in _OPS or key is None or token is None or cluster is None:
                raise not_a_change(self._namespace, operation)
            op, op_field, snapshot = _OPS[operation]
            if typed:
                before, after = before == _DOCUMENT or None, after == _DOCUMENT or None
            has_before, has_after = op in "ud", op != "d"
            if incomplete or (has_before and before is None) or (has_after and after is None):
                incomplete = True
                encoded.incomplete += 1
            value = None
            try:
                parts = (
                    prefix,
                    op_field,
                    self._image(event, _BEFORE, written_before, incomplete) if has_before else no_image,
                    self._image(event, _AFTER, written_after, incomplete) if has_after else no_image,
                    NULL if update is None else optional_string(update),
                    source,
                    long((cluster >> 32) * 1000 if wall is None else wall),
                    long(cluster & 0xFFFFFFFF),
                    snapshot,
                    b"\0\0" if lsid is None or txn is None else optional_string(lsid) + PRESENT + long(txn),
                    TRUE if incomplete else FALSE,
                    now,
                )
                value = b"".join(parts)
            except Misfit as misfit:
                encoded.refused[len(encoded.keys)] = refusal(self._namespace, key, misfit)
            if damaged:
                encoded.damaged.append(key)
            encoded.values.append(value)
            encoded.keys.append(key)
            encoded.tokens.append(token)
            encoded.ops.append(op)
        return encoded

    def _written(self, events: list[bytes], rows: list[tuple[Any, ...]], name: str, column: int) -> list[bytes | None]:
        """Each event's image of this name: its JSON, or with a schema its Avro if the batch's writer takes it."""
        cells = [row[column] for row in rows]
        if self._typed is None:
            return cells
        return self._typed.write_batch(events, name) if any(cells) else [None] * len(events)

    def _image(self, event: bytes, name: str, written: bytes | None, incomplete: bool) -> bytes:
        if self._typed is None:
            return optional_string(written or self._stub(event))
        if written is not None:
            return b"%b%b%b" % (PRESENT, written, NULL)
        [(raw,)] = extract([event], [((name,), Style.RAW)])
        if (image := _document(raw)) is None:
            return NULL + optional_string(self._stub(event))
        try:
            return PRESENT + self._typed.write(image) + NULL
        except Misfit:
            # Refusing an old image would lose the very update that mends the document, or its delete.
            if name == _AFTER and not (incomplete and list(elements(image)) == ["_id"]):
                raise
            return NULL + optional_string(extract([image], [((), self._style)])[0][0])

    def _stub(self, event: bytes) -> bytes:
        [(identifier,)] = extract([event], [(("documentKey", "_id"), self._style)])
        return b'{"_id":%b}' % (identifier or b"null")

    def _change(self, record: Any) -> Change:
        op, source = record["op"], record["source"]
        if op not in OPS.values():
            raise ValueError("the record is not an envelope")
        images = (record.get(f"{name}Json") or record[name] for name in ("before", "after"))
        before, after = (json.loads(each, parse_constant=str) if isinstance(each, str) else each for each in images)
        return Change(op, before, after, f"{source['db']}.{source['collection']}", source["incomplete"])


def _document(raw: bytes | None) -> bytes | None:
    return raw[1:] if raw and raw.startswith(b"\x03") else None
