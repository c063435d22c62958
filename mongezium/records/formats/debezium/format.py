"""The `debezium` format: what Debezium's MongoDB connector writes through Kafka Connect's JsonConverter."""

import json
import re
import time
from contextlib import suppress
from typing import Any

from mongezium.codec import rawbson
from mongezium.codec.transcode import Column, Style, extract
from mongezium.records import keys
from mongezium.records.base import OPS, Binding, Change, Encoded, Format, not_a_change
from mongezium.records.formats.debezium import schemas as debezium_schemas
from mongezium.records.formats.debezium.schemas import Schema, as_jackson, constant, wrapped
from mongezium.registry.names import filled_topic

# The release whose records these are, in the shape that consumers parse, and still honest about the writer.
VERSION = "3.6.3.Mongezium"

_NULL = b"null"
_ENDING = re.compile(rb',"op":"(.)","ts_ms":\d+,"transaction":null}}?\Z')


class Debezium(Format):
    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._options = options = binding.mapping.debezium
        self.server_name = server_name(binding)
        self._schema_name = schema_name(binding)
        self._whole_key = binding.key_style is Style.DOCUMENT_KEY
        self._key_template = wrapped(b'{"id":%b}', self.key_schema() if options.key_schema else None)
        self._null_id = b'"null"'
        if options.key_string:
            self._key_template, self._null_id = b"Struct{id=%b}", _NULL
        self._templates = {operation: (op, self._template(op)) for operation, op in OPS.items()}
        if not options.after:
            self.blind_spot = "its updates carry no document"
        # Debezium's key has only the id, so the document key is spelled only where it is needed.
        self.key_columns: list[Column] = [
            (("documentKey",), Style.DOCUMENT_KEY if self._whole_key else Style.TYPE),
            (("documentKey", "_id"), Style.DEBEZIUM_RELAXED if options.key_string else Style.DEBEZIUM_RELAXED_QUOTED),
        ]
        self._columns = self.columns(Style.DEBEZIUM_STRICT_QUOTED, Style.JAVA_RELAXED_QUOTED)

    def columns(self, documents: Style, updates: Style) -> list[Column]:
        """What a record is made of, in any encoding."""
        return [
            (("_id",), Style.RELAXED),
            (("operationType",), Style.TEXT),
            *self.key_columns,
            (("fullDocumentBeforeChange",), documents if self._options.before else Style.TYPE),
            (("fullDocument",), documents),
            (("updateDescription", "updatedFields"), updates),
            (("updateDescription", "removedFields"), Style.PLAIN),
            (("updateDescription", "truncatedArrays"), Style.PLAIN),
            (("clusterTime",), Style.INT),
            (("wallTime",), Style.INT),
            (("lsid",), documents),
            (("txnNumber",), Style.INT),
            (("incomplete",), Style.INT),
            ((), Style.DAMAGED),
        ]

    def key_schema(self) -> Schema:
        return debezium_schemas.key_schema(self._schema_name, with_document_key=self._whole_key)

    def value_schema(self) -> Schema:
        return debezium_schemas.value_schema(self._schema_name)

    def encode(self, events: list[bytes]) -> Encoded:
        encoded = Encoded()
        now = b"%d" % (time.time_ns() // 1_000_000)
        with_before, with_after = self._options.before, self._options.after
        # This loop runs once per record, so the usual event goes through it without a call to a helper.
        for (
            token, operation, whole_key, identifier, before, after, updated, removed, truncated,
            cluster, wall, lsid, txn, incomplete, damaged,
        ) in extract(events, self._columns):  # fmt: skip
            if operation not in self._templates or whole_key is None or token is None or cluster is None:
                raise not_a_change(self._binding.namespace, operation)
            op, template = self._templates[operation]
            key = (
                self._key_template % identifier
                if identifier and not self._whole_key
                else self.key(whole_key, identifier)
            )
            if not with_before or op in "cr":
                before = _NULL
            if op == "d" or (operation == "update" and not with_after):
                after, incomplete = _NULL, False
            if incomplete or before is None or after is None:
                before, after = before or _NULL, after or _NULL
                encoded.incomplete += 1
            if damaged:
                encoded.damaged.append(key)
            update = _NULL if updated is None else _update_description(updated, removed, truncated)
            if op == "r":
                # Not the clock: the changes that follow a read may be older than that, and must not lose to it.
                ms, order, wall = (cluster >> 32) * 1000, -1, _NULL
            elif wall is None:
                ms, order, wall = (cluster >> 32) * 1000, cluster & 0xFFFFFFFF, _NULL
            else:
                ms, order, wall = wall, cluster & 0xFFFFFFFF, b"%d" % wall
            lsid, txn = (_NULL, _NULL) if lsid is None or txn is None else (lsid, b"%d" % txn)
            encoded.values.append(
                template % (before, after, update, ms, ms * 1000, ms * 1_000_000, order, lsid, txn, wall, now)
            )
            encoded.keys.append(key)
            encoded.tokens.append(token)
            encoded.ops.append(op)
        return encoded

    def document_key(self, key: bytes) -> bytes:
        with suppress(ValueError, RecursionError):
            match _struct_members(key) if self._options.key_string else _payload(key):
                case {"id": str(identifier), "documentKey": str(whole)}:
                    fields = rawbson.elements(keys.document_key(whole.encode(), Style.DOCUMENT_KEY))
                case {"id": str(identifier)}:
                    fields = {}
                case _:
                    raise ValueError
            # The id's own type is kept, since `3` and `3.0` are two record keys.
            document = rawbson.document(fields | {"_id": keys.parsed(identifier)})
            [cells] = extract([rawbson.document({"documentKey": b"\x03" + document})], self.key_columns)
            if self.key(*cells) == key:
                return document
        raise ValueError(f"{key[:200]!r} is not a record key that `format: debezium` writes with these options")

    def is_deletion(self, value: bytes) -> bool:
        ending = _ENDING.search(value[-80:])
        return ending[1] == b"d" if ending else super().is_deletion(value)

    def read(self, value: bytes) -> Change:
        match _payload(value):
            case {
                "op": "c" | "r" | "u" | "d" as op,
                "after": str() | None as after,
                "source": {"db": str(db), "collection": str(name)},
            } as envelope if isinstance(before := envelope.get("before"), str | None):
                incomplete = after is None and op != "d" and self._options.after
                return Change(op, _document(before), _document(after), f"{db}.{name}", incomplete)
        raise ValueError("the record is not a Debezium envelope")

    def key(self, whole_key: Any, identifier: bytes | None) -> bytes:
        members = identifier or self._null_id
        if self._whole_key and not _is_only_id(whole_key):
            if self._options.key_string:
                return self._key_template % (b"%b,documentKey=%b" % (members, whole_key))
            members += b',"documentKey":' + as_jackson(json.dumps(whole_key.decode(), ensure_ascii=False).encode())
        return self._key_template % members

    def _template(self, op: str) -> bytes:
        source = b"".join(
            (
                b'{"version":%b,"connector":"mongodb","name":%b,' % (constant(VERSION), constant(self.server_name)),
                b'"ts_ms":%%d,"snapshot":"%b","db":%b,' % (constant(op == "r"), constant(self._binding.db)),
                b'"sequence":null,"ts_us":%%d,"ts_ns":%%d,"collection":%b,' % constant(self._binding.collection),
                b'"ord":%d,"lsid":%b,"txnNumber":%b,"wallTime":%b}',
            )
        )
        envelope = (
            b'{"before":%%b,"after":%%b,"updateDescription":%%b,"source":%b,"op":%b,"ts_ms":%%b,"transaction":null}'
        ) % (source, constant(op))
        return wrapped(envelope, self.value_schema() if self._options.value_schema else None)


def server_name(binding: Binding) -> str:
    """Debezium's `topic.prefix`, which is `source.name` and starts the names of the schemas."""
    prefix = binding.topic.removesuffix(_topic_suffix(binding))
    return binding.mapping.debezium.server_name or (
        prefix if prefix not in ("", binding.topic) else binding.mapping.name
    )


def schema_name(binding: Binding) -> str:
    """The topic that Debezium would choose, wherever a transform then sends the record."""
    return server_name(binding) + _topic_suffix(binding)


def _topic_suffix(binding: Binding) -> str:
    template = binding.mapping.debezium.topic_delimiter.join(("", "{db}", "{collection}"))
    return filled_topic(template, binding.db, binding.collection)


def _struct_members(key: bytes) -> dict[str, str]:
    """The id is JSON, so its end can be found whatever it holds."""
    text = key.decode().removeprefix("Struct{id=").removesuffix("}")
    _, end = json.JSONDecoder().raw_decode(text)
    whole = text[end:].removeprefix(",documentKey=")
    return {"id": text[:end]} | ({"documentKey": whole} if whole else {})


def _is_only_id(whole_key: bytes) -> bool:
    if whole_key.startswith(b'{"$oid":'):
        return True
    return whole_key.startswith(b'{"_id":') and len(json.loads(whole_key)) == 1


def _update_description(updated: bytes, removed: bytes | None, truncated: bytes | None) -> bytes:
    removed = _NULL if removed is None or removed == b"[]" else as_jackson(removed)
    if truncated is None or truncated == b"[]":
        truncated = _NULL
    else:
        # Inside a field's name these quotes would be escaped.
        truncated = as_jackson(truncated).replace(b',"newSize":', b',"size":')
    return b'{"removedFields":%b,"updatedFields":%b,"truncatedArrays":%b}' % (removed, updated, truncated)


def _payload(text: bytes) -> Any:
    match parsed := json.loads(text):
        case {"schema": _, "payload": payload}:
            return payload
    return parsed


def _document(text: str | None) -> object:
    return None if text is None else json.loads(text, parse_constant=str)
