"""The `full_document` format: a document's own fields, and nine more that an upsert store needs."""

import json

from mongezium.codec.transcode import Column, Style, extract
from mongezium.errors import Fault
from mongezium.position import time_of
from mongezium.records.base import OPS, Binding, Change, Encoded, Format, not_a_change
from mongezium.records.formats.full_document import order
from mongezium.records.keys import document_key

PREFIX = "__mongodb_cdc_"
_MEMBERS = {
    "document_id": '"%b"',
    "document_key": '"%b"',
    "operation_type": '"{operation}"',
    "is_deleted": "%b",
    "event_time_ms": "%d",
    "comparison_value": '"%b"',
    "resume_token": '"%b"',
    "partition_id": "{binding.partition_id}",
    "partition_epoch": "{binding.epoch}",
}
RESERVED = tuple(PREFIX + name for name in _MEMBERS)
_SUSPICIOUS = PREFIX.encode()


class FullDocument(Format):
    def __init__(self, binding: Binding) -> None:
        self._namespace = binding.namespace
        self._key_style = binding.key_style
        self._templates = {operation: (op, self._template(operation, binding)) for operation, op in OPS.items()}
        self._columns: list[Column] = [
            (("_id",), Style.RELAXED),
            (("_id", "_data"), Style.TEXT),
            (("operationType",), Style.TEXT),
            (("documentKey",), binding.key_style),
            (("documentKey",), Style.RELAXED),
            (("fullDocument",), binding.json_style),
            (("clusterTime",), Style.INT),
            (("wallTime",), Style.INT),
            (("incomplete",), Style.INT),
            ((), Style.DAMAGED),
        ]
        self._last_image: list[Column] = [
            (("fullDocumentBeforeChange",), binding.json_style),
            (("documentKey", "_id"), binding.json_style),
            ((), Style.DAMAGED),
        ]

    def encode(self, events: list[bytes]) -> Encoded:
        encoded, value_of = Encoded(), self._value
        for event, row in zip(events, extract(events, self._columns), strict=True):
            token, data, operation, key, whole_key, document, cluster, wall, incomplete, damaged = row
            if operation not in self._templates or key is None or data is None or cluster is None:
                raise not_a_change(self._namespace, operation)
            op, template = self._templates[operation]
            if wall is None:
                wall = (cluster >> 32) * 1000
            # A sweep's delete is no event of the stream: it stands one tick before its token, as a read does.
            if op == "r" or (op == "d" and time_of(data) != cluster):
                comparison = order.of_reading(cluster, wall)
            else:
                comparison = order.of_change(cluster, data, operation)
            deleted, reserved = False, None
            if op == "d" or document is None:
                # An update has no document only if a later delete took it, so that is the key's true state.
                deleted = True
                document, incomplete, damaged = self._remains(event, op, damaged)
            elif _SUSPICIOUS in document:
                reserved = _reserved_in(event, "fullDocument")
            if reserved:
                encoded.refused[len(encoded.keys)] = self._refusal(key, reserved)
                encoded.values.append(None)
            else:
                encoded.values.append(value_of(template, document, key, whole_key, deleted, wall, comparison, token))
            if incomplete:
                encoded.incomplete += 1
            if damaged:
                encoded.damaged.append(key)
            encoded.keys.append(key)
            encoded.tokens.append(token)
            encoded.ops.append(op)
        return encoded

    def document_key(self, key: bytes) -> bytes:
        return document_key(key, self._key_style)

    def read(self, value: bytes) -> Change:
        record = json.loads(value, parse_constant=str)
        operation = record.get(f"{PREFIX}operation_type") if isinstance(record, dict) else None
        if not isinstance(operation, str) or operation not in OPS:
            raise ValueError(f"the record has no {PREFIX}operation_type")
        document = {name: member for name, member in record.items() if name not in RESERVED}
        if record.get(f"{PREFIX}is_deleted") is True:
            return Change("d", document, None, incomplete=operation != "delete")
        return Change(OPS[operation], None, document)

    def _template(self, operation: str, binding: Binding) -> bytes:
        members = ",".join(f'"{PREFIX}{name}":{value}' for name, value in _MEMBERS.items())
        return b"%%b,%b}" % members.format(operation=operation, binding=binding).encode()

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
        texts = b"\n".join((key, whole_key, token)).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
        id_text, key_text, token_text = texts.split(b"\n")
        flag = b"true" if deleted else b"false"
        return template % (document[:-1], id_text, key_text, flag, wall, comparison, token_text)

    def _remains(self, event: bytes, op: str, damaged: bool) -> tuple[bytes, bool, bool]:
        """What is known of a document that is gone, whether that is only its id, and whether it is damaged."""
        [(image, identifier, image_damaged)] = extract([event], self._last_image)
        # Deleting a document with a reserved field must not be refused too, or its key would live on.
        if op == "d" and image and not (_SUSPICIOUS in image and _reserved_in(event, "fullDocumentBeforeChange")):
            return image, False, image_damaged
        return b'{"_id":%b}' % (identifier or b"null"), True, damaged

    def _refusal(self, key: bytes, name: str) -> Fault:
        return Fault(
            "reserved_field",
            f"{self._namespace}: document {key[:200].decode(errors='replace')} has the field {name}, "
            "which `format: full_document` reserves.",
            f'Leave it out with `fields: {{"exclude": ["{name}"]}}`, or set `onError: dead_letter` to go on without '
            "this record.",
        )


def _reserved_in(event: bytes, image: str) -> str | None:
    [kinds] = extract([event], [((image, name), Style.TYPE) for name in RESERVED])
    return next((name for name, kind in zip(RESERVED, kinds, strict=True) if kind is not None), None)
