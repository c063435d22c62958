"""Documents that fit a config: they have the fields that its transforms and schemas ask for."""

import json
from datetime import UTC, datetime
from typing import Any

from bson import Binary, Code, DatetimeMS, Decimal128, Int64, ObjectId, Regex, Timestamp

from peers.case import OUTBOX, Config, items, transforms_of

Document = dict[str, Any]

OBJECT_ID = ObjectId("65f1" * 6)
AWKWARD_IDS = (
    *(7, Int64(2**53 + 1), 1.5, 'q"é😀\x1f', True, OBJECT_ID, Decimal128("2.50"), DatetimeMS(1_700_000_000_123)),
    *(Binary(b"0123456789abcdef", 4), {"a": Int64(1), "b": {"c": "é"}}),
)
AWKWARD_VALUES: Document = {
    "long": Int64(2**53 + 1),
    "whole": 2.0,
    "large": 1e21,
    "small": -1.5e-7,
    "decimal": Decimal128("1.50"),
    "text": 'q"\\/\n\x01é\u2028😀\\u001f',
    "nothing": None,
    "oid": OBJECT_ID,
    "old": DatetimeMS(-315_619_200_005),
    "stamp": Timestamp(5, 6),
    "bytes": b"ab",
    "uuid": Binary(b"\1" * 16, 4),
    "pattern": Regex("a.b", "im"),
    "code": Code("f()"),
    "lines": [{"sku": "a", "count": 1}, {"sku": "b", "count": 2}],
}
_PLACED = 1_700_000_000_123


class Documents:
    """Each call gives another document. Names of topics within it hold the case's tag."""

    def __init__(self, config: Config, tag: str) -> None:
        self._tag = tag
        self._count = 0
        self._outbox = next((each for each in transforms_of(config) if each.get("type") == OUTBOX), None)
        self._wanted = _wanted(config)

    def __call__(self, id_: object, fields: Document | None = None) -> Document:
        self._count += 1
        if self._outbox is not None:
            return self._event(self._outbox, fields or {}) | {"_id": id_}
        usual = self._order()
        wanted = {name: _numbered(shape, self._count) for name, shape in self._wanted.items() if name not in usual}
        return {"_id": id_} | usual | wanted | (fields or {}) | {"_id": id_}

    def _order(self) -> Document:
        count = self._count
        return {
            "name": f"é {count}",
            "customer": f"c{count % 3}",
            "kind": f"{self._tag}.{'ab'[count % 2]}",
            "total": count,
            "quantity": 9,
            "ratio": count / 4,
            "open": count % 2 == 0,
            "created": datetime(2026, 1, 31, 9, 0, count % 60, 120_000, UTC),
            "placed": Int64(_PLACED + count),
            "day": "2026-01-31",
            "secret": "hush",
            "address": {"city": "Zürich", "zip": 8000 + count},
            "tags": ["a", "b", "c"],
        }

    def _event(self, options: Config, fields: Document) -> Document:
        count = self._count
        payload = {"order": count, "note": "é", "address": {"city": "Zürich"}, "tags": ["a", "b"]} | fields
        placed = [each.partition(":")[0] for each in items(options.get("collection.fields.additional.placement", ""))]
        event: Document = {"_id": None, "type": "Created", **{name: f"{name} {count}" for name in placed}}
        for option, default, value in (
            ("collection.field.event.id", None, f"event-{count}"),
            ("collection.field.event.key", "aggregateid", f"order-{count % 3}"),
            ("route.by.field", "aggregatetype", f"{self._tag}.{'ab'[count % 2]}"),
            ("collection.field.event.timestamp", None, Int64(_PLACED + count * 10**7)),
            ("collection.field.event.schema.version", None, 1 + count % 2),
            ("collection.field.event.payload", "payload", json.dumps({"order": count}) if count % 5 == 4 else payload),
        ):
            if name := options.get(option, default):
                event[name] = value
        return event


def _wanted(config: Config) -> Document:
    """Field names, each with None for a string or with the fields within it."""
    wanted: Document = {}
    for options in transforms_of(config):
        if options.get("type", "").endswith("ValueToKey"):
            wanted |= dict.fromkeys(items(options.get("fields", "")))
    for name in ("output.schema.key", "output.schema.value"):
        if config.get(name):
            wanted |= (_shape(json.loads(config[name])) or {}).get("fullDocument") or {}
    return wanted


def _shape(schema: Any) -> Document | None:
    if isinstance(schema, list):
        return next(filter(None, map(_shape, schema)), None)
    if isinstance(schema, dict) and "fields" in schema:
        return {each["name"]: _shape(each["type"]) for each in schema["fields"]}
    return None


def _numbered(shape: Document | None, count: int) -> object:
    return {name: _numbered(each, count) for name, each in shape.items()} if shape else f"v{count % 4}"
