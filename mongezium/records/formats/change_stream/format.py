"""The `change_stream` format: MongoDB's own event, as a driver or MongoDB's source connector would show it."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mongezium.codec.transcode import Column, Style, extract
from mongezium.errors import Fault
from mongezium.records.base import OPS, Binding, Change, Encoded, Format, not_a_change
from mongezium.records.formats.change_stream.struct import STRUCTS, Structs
from mongezium.records.formats.change_stream.text import Keys, Values, has_old_exponents, unwrapped
from mongezium.registry.options.selection import OPERATIONS
from mongezium.registry.options.server_stages import reshapes

if TYPE_CHECKING:
    from mongezium.records.formats.change_stream.rewriting import Rewriter

_NULL = b"null"
_NOWHERE = ("",)
_PARTS = ("_id", "documentKey", "clusterTime", "fullDocument", "fullDocumentBeforeChange")
_DETAILS = (
    "updateDescription",
    "updateDescription.disambiguatedPaths",
    "wallTime",
    "collectionUUID",
    "txnNumber",
    "lsid",
)
# Members are in the order that MongoDB 8.0 gives them; a snapshot's, in the connector's.
_EVENT = '{%b"_id":%b,"operationType":"OP","clusterTime":%b%b%b%b,"ns":NS,"documentKey":%b%b%b}'
_COPY = '{"_id":%b,"copyingData":true},"operationType":"insert","documentKey":%b,"fullDocument":%b,"ns":NS}'
_OPTIONAL = {
    "transaction": '"txnNumber":%b,"lsid":%b,',
    "uuid": ',"collectionUUID":%b',
    "wall": ',"wallTime":%b',
    "after": ',"fullDocument":%b',
    "update": ',"updateDescription":%b',
    "paths": ',"disambiguatedPaths":%b',
    "before": ',"fullDocumentBeforeChange":%b',
}


class ChangeStream(Format):
    """Events are put together from their parts, which leaves out whatever the worker added or asked for."""

    def __init__(self, binding: Binding) -> None:
        self.blind_spot = _blind_spot(binding)
        self._binding, self._namespace = binding, binding.namespace
        self._options = options = binding.mapping.change_stream
        self._keys, self._values = Keys(binding), Values(binding)
        self._structs = Structs(binding, self._values.style) if options.value_wrapping in STRUCTS else None
        self._templates = {operation: (op, self._template(operation, binding)) for operation, op in OPS.items()}
        # A pipeline, or a key's schema, may use the pre-image although the value does not hold it.
        hidden = options.document_only and not (binding.mapping.event_pipeline or options.key_schema)
        self._before_mode = "off" if hidden else options.full_document_before_change
        self._copies_reshaped = reshapes(binding.mapping.snapshot_pipeline)
        self._old_exponents = has_old_exponents(options)
        self._optional = {name: self._values.template(text) for name, text in _OPTIONAL.items()}
        unwanted = {"fullDocumentBeforeChange": self._before_mode == "off", "collectionUUID": not options.expanded}
        paths = _PARTS if self._structs else _PARTS + _DETAILS
        self._columns: list[Column] = [
            (("_id",), Style.RELAXED),
            (("operationType",), Style.TEXT),
            *self._keys.columns,
            (("collectionUUID",), Style.TYPE),
            (("incomplete",), Style.INT),
            (("shown",), Style.TYPE),
            *((_NOWHERE if unwanted.get(path) else tuple(path.split(".")), self._values.style) for path in paths),
            *(self._structs.columns if self._structs else ()),
            ((), Style.DAMAGED),
        ]

    def encode(self, events: list[bytes]) -> Encoded:
        encoded, key_of, parts_of = Encoded(), self._keys.key, self._values.parts
        event_of = self._structs.event if self._structs else self._event
        reshaped: list[int] = []
        for row in extract(events, self._columns):
            token, operation, document_key, token_key, from_stream, looked_up, shown = row[:7]
            parts = parts_of(row[7:-1])
            name, whole_key, cluster, after, before = parts[:5]
            if operation not in self._templates or name is None or whole_key is None or cluster is None:
                raise not_a_change(self._namespace, operation)
            op, template = self._templates[operation]
            key, lacking = key_of(document_key, token_key, op == "r"), None
            if op in "ud" and not shown:
                after, before, lacking = self._images(operation, after, before, looked_up)
            if template is None:
                value = None
            elif shown or (op == "r" and self._copies_reshaped):
                value = None
                reshaped.append(len(encoded.keys))
            elif lacking and lacking[1] == "required" and from_stream:
                # MongoDB never saw a sweep's delete, so no image can be required of that.
                value, encoded.refused[len(encoded.keys)] = None, self._refusal(key, lacking[0])
            elif self._options.document_only:
                value = None if after in (None, _NULL) else template % after
            elif self._structs and op == "r":
                value = self._structs.copy(template, whole_key, after)
            elif op == "r":
                value = template % (whole_key[:-1], whole_key, after or _NULL)
            else:
                value = event_of(template, parts, after, None if op == "c" else before)
            if lacking:
                encoded.incomplete += 1
            if row[-1]:
                encoded.damaged.append(key)
            encoded.keys.append(key)
            encoded.values.append(value)
            encoded.tokens.append(token)
            encoded.ops.append(op)
        for index in reshaped:
            self._rewriter.reshape(encoded, index, events[index])
        if self._old_exponents:
            for index, (key, value) in enumerate(zip(encoded.keys, encoded.values, strict=True)):
                if b"E+" in key or (value and b"E+" in value):
                    self._rewriter.respell(encoded, index, events[index])
        return encoded

    @cached_property
    def _rewriter(self) -> "Rewriter":
        from mongezium.records.formats.change_stream.rewriting import Rewriter

        return Rewriter(self._binding)

    def document_key(self, key: bytes) -> bytes:
        return self._keys.document_key(key)

    def read(self, value: bytes) -> Change:
        if self._structs:
            event = self._structs.read(value)
        else:
            event = json.loads(unwrapped(value, self._options.value_wrapping), parse_constant=str)
        if self._options.document_only and isinstance(event, dict):
            return Change(None, None, event)
        match event:
            case {"operationType": str(operation), "ns": {"db": str(db), "coll": str(name)}} if operation in OPERATIONS:
                copied = isinstance(event.get("_id"), dict) and "copyingData" in event["_id"]
                op, after = "r" if copied else OPS[operation], event.get("fullDocument")
                incomplete = op == "u" and after is None
                return Change(op, event.get("fullDocumentBeforeChange"), after, f"{db}.{name}", incomplete)
        raise ValueError("the record is not a change event")

    def _images(
        self, operation: str, after: bytes | None, before: bytes | None, looked_up: bool
    ) -> tuple[bytes | None, bytes | None, tuple[str, str] | None]:
        """The two images as the options show them, and the name and mode of one that is missing."""
        mode, lacking = self._options.full_document, None
        if operation == "delete" or (operation == "update" and mode == "default"):
            after = None
        elif operation == "update" and (looked_up or after is None):
            after, lacking = (after if mode == "updateLookup" else None) or _NULL, ("fullDocument", mode)
        if before is None and self._before_mode != "off":
            before = _NULL
            if not lacking or mode != "required":
                lacking = "fullDocumentBeforeChange", self._before_mode
        return after, before, lacking

    def _event(self, template: bytes, parts: Sequence[Any], after: bytes | None, before: bytes | None) -> bytes:
        name, whole_key, cluster, _, _, update, paths, wall, uuid, txn, lsid = parts
        optional = self._optional
        if paths and not self._options.expanded:
            update = b"".join(update.rsplit(optional["paths"] % paths, 1))
        return template % (
            optional["transaction"] % (txn, lsid) if txn and lsid else b"",
            name,
            cluster,
            optional["uuid"] % uuid if uuid else b"",
            optional["wall"] % wall if wall else b"",
            optional["after"] % after if after else b"",
            whole_key,
            optional["update"] % update if update else b"",
            optional["before"] % before if before else b"",
        )

    def _template(self, operation: str, binding: Binding) -> bytes | None:
        """None for an operation that gets no record."""
        shown = "insert" if operation == "read" else operation
        if shown not in self._options.operations:
            return None
        if self._structs:
            return self._structs.template(shown)
        layout = "%b" if self._options.document_only else _COPY if operation == "read" else _EVENT
        namespace = self._values.constant({"db": binding.db, "coll": binding.collection})
        return self._values.wrapped(self._values.template(layout.replace("OP", operation)).replace(b"NS", namespace))

    def _refusal(self, key: bytes, image: str) -> Fault:
        return Fault(
            "image_missing",
            f"{self._namespace}: a change to document {key[:200].decode(errors='replace')} has no {image}, "
            "which is `required`: images were off then, or have expired.",
            f"Set `changeStream.{image}` to `whenAvailable`, or `onError: dead_letter` to go on without this record.",
        )


def _blind_spot(binding: Binding) -> str | None:
    options = binding.mapping.change_stream
    spots = {
        "its keys are resume tokens": options.token_as_key,
        "its events pass through a pipeline": bool(binding.mapping.event_pipeline),
        "it leaves out some operations": set(options.operations) != set(OPERATIONS),
        "its updates carry no document": options.full_document == "default",
        "its deletes leave no record": options.document_only and not binding.mapping.tombstone,
        "its keys do not tell a string from an ObjectId": options.formatter == "SimplifiedJson",
    }
    return next((spot for spot, applies in spots.items() if applies), None)
