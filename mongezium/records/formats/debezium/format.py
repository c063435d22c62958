"""The `debezium` format: what Debezium's MongoDB connector writes through Kafka Connect's JsonConverter."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mongezium.codec import rawbson
from mongezium.codec.transcode import Column, Style, extract
from mongezium.records import keys
from mongezium.records.base import OPS, Binding, Change, Encoded, Format, not_a_change
from mongezium.records.formats.debezium import annotations, older
from mongezium.records.formats.debezium import schemas as debezium_schemas
from mongezium.records.formats.debezium.naming import schema_name, server_name
from mongezium.records.formats.debezium.release import Release
from mongezium.records.formats.debezium.schemas import Schema, as_jackson, constant, quoted, wrapped

__all__ = ["Debezium", "schema_name"]

_NULL = b"null"
_PLUS = ord("+")
_ENDING = re.compile(rb',"op":"(.)","ts_ms":\d+,"transaction":null}}?\Z')
# Places among `Debezium.columns`.
_OPERATION, _WHOLE_KEY, _IDENTIFIER, _BEFORE, _AFTER, _UPDATED = range(1, 7)
_QUOTED = (Style.DEBEZIUM_RELAXED_QUOTED, Style.DEBEZIUM_STRICT_QUOTED, Style.JAVA_RELAXED_QUOTED)


class Debezium(Format):
    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._options = options = binding.mapping.debezium
        self.release = release = Release.of(options.version)
        self.with_before = options.before and release.has("before")
        self.server_name = server_name(binding)
        self._schema_name = schema_name(binding)
        self._whole_key = binding.key_style is Style.DOCUMENT_KEY
        self._cuts_keys = annotations.cuts_keys(binding.mapping)
        self._key_template = wrapped(b'{"id":%b}', self.key_schema() if options.key_schema else None)
        self._null_id = b'"null"'
        if options.key_string:
            self._key_template, self._null_id = b"Struct{id=%b}", _NULL
        self._templates = {operation: (op, self._template(op)) for operation, op in OPS.items()}
        if not options.after:
            self.blind_spot = "its updates carry no document"
        # Debezium's key has only the id, so the document key is spelled only where it is needed.
        whole_key = Style.DOCUMENT_KEY if self._whole_key else Style.DEBEZIUM_RELAXED if self._cuts_keys else Style.TYPE
        self._key_columns: list[Column] = [
            (("documentKey",), whole_key),
            (("documentKey", "_id"), Style.DEBEZIUM_RELAXED if options.key_string else Style.DEBEZIUM_RELAXED_QUOTED),
        ]
        self._columns = self.columns(Style.DEBEZIUM_STRICT_QUOTED, Style.JAVA_RELAXED_QUOTED)

    def columns(self, documents: Style, updates: Style) -> list[Column]:
        """What a record is made of, in any encoding."""
        return [
            (("_id",), Style.RELAXED),
            (("operationType",), Style.TEXT),
            *self._key_columns,
            (("fullDocumentBeforeChange",), documents if self.with_before else Style.TYPE),
            (("fullDocument",), documents),
            (("updateDescription", "updatedFields"), updates),
            (("updateDescription", "removedFields"), Style.PLAIN),
            (("updateDescription", "truncatedArrays"), Style.PLAIN),
            (("clusterTime",), Style.INT),
            (("wallTime",), Style.INT),
            (("lsid",), documents),
            (("txnNumber",), Style.INT),
            (("incomplete",), Style.INT),
            ((annotations.REPLICA_SET,), Style.TEXT),
            ((annotations.TRANSACTION, "total_order"), Style.INT),
            ((annotations.TRANSACTION, "data_collection_order"), Style.INT),
            ((), Style.DAMAGED),
        ]

    def rows(self, events: list[bytes], columns: list[Column]) -> Iterable[Sequence[Any]]:
        """The cells of `columns`, spelled as the release spells them."""
        rows = extract(events, columns)
        return (self._as_older(list(row), columns) for row in rows) if self.release.bare_exponents else rows

    def key_schema(self) -> Schema:
        return debezium_schemas.key_schema(self._schema_name, with_document_key=self._whole_key)

    def value_schema(self) -> Schema:
        return debezium_schemas.value_schema(self._schema_name, self.release)

    def encode(self, events: list[bytes]) -> Encoded:
        encoded = Encoded()
        now = b"%d" % (time.time_ns() // 1_000_000)
        with_before, with_after = self.with_before, self._options.after
        whole_seconds = self.release.whole_seconds
        # This loop runs once per record, so the usual event goes through it without a call to a helper.
        for (
            token, operation, whole_key, identifier, before, after, updated, removed, truncated,
            cluster, wall, lsid, txn, incomplete, replica_set, total_order, collection_order, damaged,
        ) in self.rows(events, self._columns):  # fmt: skip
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
                ms, order, wall = (cluster >> 32) * 1000 if whole_seconds else wall, cluster & 0xFFFFFFFF, b"%d" % wall
            lsid, txn = (_NULL, _NULL) if lsid is None or txn is None else (lsid, b"%d" % txn)
            block = _NULL if total_order is None else _transaction_block(lsid, txn, total_order, collection_order)
            rs = _replica_set(replica_set) if replica_set else b'""'
            us, ns = ms * 1000, ms * 1_000_000
            encoded.values.append(
                template % (before, after, update, ms, us, ns, rs, order, lsid, txn, wall, now, block)
            )
            encoded.keys.append(key)
            encoded.tokens.append(token)
            encoded.ops.append(op)
        return encoded

    def document_key(self, key: bytes) -> bytes:
        with suppress(ValueError, RecursionError):
            document = self._named_by(key)
            event = rawbson.document({"operationType": rawbson.raw("delete"), "documentKey": b"\x03" + document})
            [row] = self.rows([event], self._columns)
            if self.key(row[_WHOLE_KEY], row[_IDENTIFIER]) == key:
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
            members += b',"documentKey":' + quoted(whole_key.decode())
        return self._key_template % members

    def _named_by(self, key: bytes) -> bytes:
        if not self._options.key_string:
            members = _payload(key)
        elif self._cuts_keys:
            members = {"id": _struct_body(key)}
        else:
            members = _struct_members(key)
        match members:
            case {"id": str(identifier), "documentKey": str(whole)}:
                fields = rawbson.elements(keys.document_key(whole.encode(), Style.DOCUMENT_KEY))
            case {"id": str(identifier)} if self._cuts_keys:
                return older.uncut(identifier)
            case {"id": str(identifier)}:
                fields = {}
            case _:
                raise ValueError
        # The id's own type is kept, since `3` and `3.0` are two record keys.
        return rawbson.document(fields | {"_id": keys.parsed(identifier)})

    def _as_older(self, row: list[Any], columns: list[Column]) -> list[Any]:
        if self._cuts_keys and row[_WHOLE_KEY] and row[_OPERATION] != "read":
            # Respelled first, since the cut may fall inside a string.
            cut = older.cut_id(older.with_bare_exponents(row[_WHOLE_KEY], quoted=False))
            row[_IDENTIFIER] = cut if self._options.key_string else quoted(cut.decode())
            spelled: tuple[int, ...] = (_BEFORE, _AFTER, _UPDATED)
        else:
            spelled = (_IDENTIFIER, _BEFORE, _AFTER, _UPDATED)
        for place in spelled:
            # One byte is found far sooner than two.
            if isinstance(text := row[place], bytes) and _PLUS in text and b"E+" in text:
                row[place] = older.with_bare_exponents(text, quoted=columns[place][1] in _QUOTED)
        return row

    def _template(self, op: str) -> bytes:
        source = {
            "version": constant(self.release.label),
            "connector": b'"mongodb"',
            "name": constant(self.server_name),
            "ts_ms": b"%d",
            "snapshot": b'"true"' if op == "r" else b'"false"',
            "db": constant(self._binding.db),
            "sequence": _NULL,
            "ts_us": b"%d",
            "ts_ns": b"%d",
            "rs": b"%b",
            "collection": constant(self._binding.collection),
            "ord": b"%d",
            **dict.fromkeys(("h", "tord", "stxnid"), _NULL),
            **dict.fromkeys(("lsid", "txnNumber", "wallTime"), b"%b"),
        }
        envelope = {
            **dict.fromkeys(("before", "after"), b"%b"),
            **dict.fromkeys(("patch", "filter"), _NULL),
            "updateDescription": b"%b",
            "source": _object(source, self.release),
            "op": constant(op),
            **dict.fromkeys(("ts_ms", "transaction"), b"%b"),
        }
        return wrapped(_object(envelope, self.release), self.value_schema() if self._options.value_schema else None)


def _object(members: dict[str, bytes], release: Release) -> bytes:
    """A template takes the same values in every release. One that the release lacks is written with no width."""
    text, comma = b"", b""
    for name, value in members.items():
        if release.has(name):
            text, comma = b'%b%b"%b":%b' % (text, comma, name.encode(), value), b","
        else:
            text += {b"%b": b"%.0b", b"%d": b"%.0a"}.get(value, b"")
    return b"{%b}" % text


_replica_set = lru_cache(maxsize=64)(quoted)


def _transaction_block(lsid: bytes, txn: bytes, total_order: int, collection_order: int) -> bytes:
    return b'{"id":%b:%b","total_order":%d,"data_collection_order":%d}' % (
        lsid[:-1],
        txn,
        total_order,
        collection_order,
    )


def _struct_body(key: bytes) -> str:
    return key.decode().removeprefix("Struct{id=").removesuffix("}")


def _struct_members(key: bytes) -> dict[str, str]:
    """The id is JSON, so its end can be found whatever it holds."""
    text = _struct_body(key)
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
