"""The `mongezium` format: `{"op", "before", "after", "source", "ts_ms"}`."""

import json
import time

from mongezium.codec.transcode import ENCODER, Column, Style, extract
from mongezium.records.base import OPS, Binding, Change, Encoded, Format, not_a_change
from mongezium.records.keys import document_key


class Envelope(Format):
    def __init__(self, binding: Binding) -> None:
        self._namespace = binding.namespace
        self._json_style = json_style = binding.json_style
        self._key_style = key_style = binding.key_style
        name, db, collection = binding.mapping.name, binding.db, binding.collection
        source = {"connector": "mongodb", "name": name, "db": db, "collection": collection}
        pieces = {op: _pieces(op, source) for op in OPS.values()}
        self._templates = {operation: (op, _template(pieces[op])) for operation, op in OPS.items()}
        self._plan = None
        if ENCODER == "native":
            from mongezium.codec._native import EnvelopePlan

            templates = [(operation, op, op in "ud", op != "d", pieces[op]) for operation, op in OPS.items()]
            self._plan = EnvelopePlan(templates, key_style, json_style)
        self._columns: list[Column] = [
            (("_id",), Style.RELAXED),
            (("operationType",), Style.TEXT),
            (("documentKey",), key_style),
            (("fullDocumentBeforeChange",), json_style),
            (("fullDocument",), json_style),
            (("updateDescription",), Style.RELAXED if json_style is Style.CANONICAL else json_style),
            (("clusterTime",), Style.INT),
            (("wallTime",), Style.INT),
            (("lsid",), json_style),
            (("txnNumber",), Style.INT),
            (("incomplete",), Style.INT),
            ((), Style.DAMAGED),
        ]

    def encode(self, events: list[bytes]) -> Encoded:
        now = time.time_ns() // 1_000_000
        columns = self._plan.write(events, now) if self._plan else None
        return Encoded(*columns) if columns else self.encode_in_python(events, now)

    def encode_in_python(self, events: list[bytes], now: int) -> Encoded:
        """The reference of the native plan, and the way of every batch that has an unusual event."""
        encoded = Encoded()
        # This loop runs once per record, so the usual event goes through it without a call to a helper.
        for event, row in zip(events, extract(events, self._columns), strict=True):
            token, operation, key, before, after, update, cluster, wall, lsid, txn, incomplete, damaged = row
            if operation not in self._templates or key is None or token is None or cluster is None:
                raise not_a_change(self._namespace, operation)
            op, template = self._templates[operation]
            if op == "d":
                after = b"null"
            elif op != "u":
                before = b"null"
            if before is None or after is None:
                stub = self._stub(event)
                before, after, incomplete = before or stub, after or stub, True
            extras = b"" if lsid is None or txn is None else b',"lsid":%b,"txnNumber":%d' % (lsid, txn)
            if incomplete:
                extras += b',"incomplete":true'
                encoded.incomplete += 1
            if damaged:
                encoded.damaged.append(key)
            if wall is None:
                wall = (cluster >> 32) * 1000
            update = b"" if update is None else self._update_member(event, update)
            encoded.values.append(template % (before, after, update, wall, cluster & 0xFFFFFFFF, extras, now))
            encoded.keys.append(key)
            encoded.tokens.append(token)
            encoded.ops.append(op)
        return encoded

    def document_key(self, key: bytes) -> bytes:
        return document_key(key, self._key_style)

    def is_deletion(self, value: bytes) -> bool:
        if value.startswith(b'{"op":"'):
            return value.startswith(b'{"op":"d"')
        # Another tool's envelope may have its members in any order.
        return super().is_deletion(value)

    def read(self, value: bytes) -> Change:
        match envelope := json.loads(value, parse_constant=str):
            case {"op": "c" | "r" | "u" | "d" as op, "source": {"db": str(db), "collection": str(name)} as source}:
                incomplete = source.get("incomplete") is True
                return Change(op, envelope.get("before"), envelope.get("after"), f"{db}.{name}", incomplete)
            case {"op": "c" | "r" | "u" | "d" as op}:
                return Change(op, envelope.get("before"), envelope.get("after"))
        raise ValueError("the record is not an envelope")

    def _stub(self, event: bytes) -> bytes:
        [(identifier,)] = extract([event], [(("documentKey", "_id"), self._json_style)])
        return b'{"_id":%b}' % (identifier or b"null")

    def _update_member(self, event: bytes, description: bytes) -> bytes:
        if self._json_style is Style.CANONICAL:
            # Only `updatedFields` holds the document's values; array sizes and indexes stay plain numbers.
            path = ("updateDescription", "updatedFields")
            [(relaxed, canonical)] = extract([event], [(path, Style.RELAXED), (path, Style.CANONICAL)])
            if relaxed != canonical:
                label = b'"updatedFields":'
                description = description.replace(label + relaxed, label + canonical, 1)
        return b',"updateDescription":' + description


def _pieces(op: str, source: dict[str, str]) -> list[str]:
    """The text around the two images, the description, the time, the ordinal, the session and the present time."""
    members = json.dumps(source, ensure_ascii=False, separators=(",", ":"))[1:-1]
    opening, snapshot = f',"source":{{{members},"ts_ms":', f',"snapshot":{json.dumps(op == "r")}'
    return [f'{{"op":"{op}","before":', ',"after":', "", opening, ',"ord":', snapshot, '},"ts_ms":', "}"]


def _template(pieces: list[str]) -> bytes:
    return "{}%b{}%b{}%b{}%d{}%d{}%b{}%d{}".format(*(each.replace("%", "%%") for each in pieces)).encode()
