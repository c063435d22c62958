"""Events as structs of the default schemas of MongoDB's source connector, spelled as JsonConverter does."""

import json
from collections.abc import Sequence
from typing import Any

from mongezium.codec.transcode import Column, Style
from mongezium.records.base import Binding
from mongezium.records.formats.debezium.schemas import as_jackson, constant

STRUCTS = ("struct", "structWithSchema")
_NULL = b"null"
_EVENT = (
    b'{"_id":%%b,"operationType":"%b","fullDocumentBeforeChange":%%b,"fullDocument":%%b,"ns":%b,"to":null,'
    b'"documentKey":%%b,"updateDescription":%%b,"clusterTime":%%b,"txnNumber":%%b,"lsid":%%b}'
)
_UPDATE = b'{"updatedFields":%b,"removedFields":%b,"truncatedArrays":%b,"disambiguatedPaths":%b}'
_DOCUMENTS = ("_id", "fullDocument", "fullDocumentBeforeChange")

Schema = dict[str, Any]


def _plain(kind: str, *, optional: bool = True) -> Schema:
    return {"type": kind, "optional": optional}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items, "optional": True}


def _struct(name: str, fields: dict[str, Schema], *, optional: bool = True) -> Schema:
    members = [schema | {"field": field} for field, schema in fields.items()]
    return {"type": "struct", "fields": members, "optional": optional, "name": name}


_TEXT, _REQUIRED = _plain("string"), _plain("string", optional=False)
_TRUNCATED = _struct("truncatedArray", {"field": _REQUIRED, "newSize": _plain("int32", optional=False)}, optional=False)
_CHANGES = {
    "updatedFields": _TEXT,
    "removedFields": _array(_REQUIRED),
    "truncatedArrays": _array(_TRUNCATED),
    "disambiguatedPaths": _TEXT,
}
_MEMBERS = {
    "_id": _REQUIRED,
    **dict.fromkeys(("operationType", "fullDocumentBeforeChange", "fullDocument"), _TEXT),
    **{name: _struct(name, {"db": _REQUIRED, "coll": _TEXT}) for name in ("ns", "to")},
    "documentKey": _TEXT,
    "updateDescription": _struct("updateDescription", _CHANGES),
    "clusterTime": _TEXT,
    "txnNumber": _plain("int64"),
    "lsid": _struct("lsid", {"id": _REQUIRED, "uid": _REQUIRED}),
}


def _with_schema(name: str, fields: dict[str, Schema], payload: bytes) -> bytes:
    return b'{"schema":%b,"payload":%b}' % (constant(_struct(name, fields, optional=False)), payload)


_KEY = b'{"_id":"%b"}'
KEY_WRAPPERS = {"struct": _KEY, "structWithSchema": _with_schema("keySchema", {"_id": _REQUIRED}, _KEY)}
_VALUE_WRAPPERS = {"struct": b"%b", "structWithSchema": _with_schema("ChangeStream", _MEMBERS, b"%b")}


class Structs:
    """Every member is present, and each document is one JSON string, which `style` gives."""

    def __init__(self, binding: Binding, style: Style) -> None:
        self._options = binding.mapping.change_stream
        self._namespace = constant({"db": binding.db, "coll": binding.collection})
        self.columns: list[Column] = [
            (("updateDescription", "updatedFields"), style),
            (("updateDescription", "removedFields"), Style.RELAXED),
            (("updateDescription", "truncatedArrays"), Style.RELAXED),
            (("updateDescription", "disambiguatedPaths"), style),
            (("txnNumber",), Style.INT),
            (("lsid", "id"), style),
            (("lsid", "uid"), style),
        ]

    def template(self, operation: str) -> bytes:
        return _VALUE_WRAPPERS[self._options.value_wrapping] % (_EVENT % (operation.encode(), self._namespace))

    def copy(self, template: bytes, whole_key: bytes, document: bytes | None) -> bytes:
        name = whole_key[:-2] + rb', \"copyingData\": true}"'
        return template % (name, _NULL, document or _NULL, whole_key, _NULL, _NULL, _NULL, _NULL)

    def event(self, template: bytes, parts: Sequence[Any], after: bytes | None, before: bytes | None) -> bytes:
        name, whole_key, cluster, _, _, updated, removed, truncated, paths, txn, session, user = parts
        update = _NULL
        if updated:
            shown = paths if paths and self._options.expanded else _NULL
            update = _UPDATE % (updated, _list(removed), _list(truncated), shown)
        return template % (
            name,
            before or _NULL,
            after or _NULL,
            whole_key,
            update,
            cluster,
            _NULL if txn is None else b"%d" % txn,
            b'{"id":%b,"uid":%b}' % (_unquoted(session), _unquoted(user)) if session and user else _NULL,
        )

    def read(self, value: bytes) -> dict[str, Any]:
        """The event, with its token and its images parsed."""
        event = json.loads(value)
        if self._options.value_wrapping == "structWithSchema" and isinstance(event, dict):
            event = event.get("payload")
        if not isinstance(event, dict) or not all(isinstance(event.get(name), str | None) for name in _DOCUMENTS):
            raise ValueError("the record is not a struct of the connector's schema")
        return event | {name: json.loads(event.get(name) or "null", parse_constant=str) for name in _DOCUMENTS}


def _list(cell: bytes | None) -> bytes:
    return cell if cell == b"[]" else as_jackson(cell or _NULL)


def _unquoted(cell: bytes) -> bytes:
    """Where the formatter makes a string of a binary, the connector does not quote it twice."""
    return b'"%b"' % cell[3:-3] if cell.startswith(rb'"\"') else cell
