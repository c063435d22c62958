"""The options, pipelines and connector configs that are measured, by the names that `--cases` takes."""

import json
from typing import Any, NamedTuple

from peers.case import OUTBOX, UNWRAP, Config
from peers.cases.parts import chain, converters, step


def _record(name: str, /, **fields: object) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


_ORDER = _record(
    "Order",
    _id="string",
    number="long",
    placedAt={"type": "long", "logicalType": "timestamp-millis"},
    status="string",
    gift="boolean",
    customer=_record("Customer", id="long", email="string"),
    lines={"type": "array", "items": _record("Line", sku="string", quantity="int", price="double")},
    note=["null", "string"],
)

# A mapping's options.
FORMATS: dict[str, dict[str, Any]] = {
    **{name: {"format": name} for name in ("debezium", "change_stream", "full_document")},
    "avro": {"encoding": "avro"},
    "schemas": {"format": "debezium", "debezium": {"keySchema": True, "valueSchema": True}},
    "unwrap": {"format": "debezium", "debezium": {"unwrap": {}}},
    "fields": {"fields": {"exclude": ["gift"], "mask": ["customer.id"]}},
    "filter": {"filter": {"number": {"$gte": 0}}},
    "typed-avro": {"encoding": "avro", "avro": {"schema": _ORDER}},
}

# Every condition passes all, so that a run's records can be counted.
PIPELINES: dict[str, list[dict[str, Any]]] = {
    "match": [{"$match": {"after.number": {"$gte": 0}}}],
    "set-unset": [{"$set": {"after.total": {"$sum": "$after.lines.price"}}}, {"$unset": "source"}],
}
PARTS = {f"part-{name}": pipeline for name, pipeline in PIPELINES.items()}
OTHER_PIPELINES: dict[str, list[dict[str, Any]]] = {
    "redact": [{"$redact": {"$cond": [{"$eq": ["$quantity", 1]}, "$$PRUNE", "$$DESCEND"]}}],
    "jq": [{"$jq": ".after"}],
}


class Shared(NamedTuple):
    """Settings that both a real connector and the worker get. <namespace>, <topic> and <registry> are filled in."""

    peer: str
    config: Config


_JSON, _UNWRAP = converters("json", "json"), chain(step(UNWRAP))
_REGISTRY = {f"{role}.converter.schema.registry.url": "<registry>" for role in ("key", "value")}
_INFERRED = {
    "publish.full.document.only": "true",
    "output.format.value": "schema",
    "output.schema.infer.value": "true",
}
CONFIGS = {
    "unwrap": Shared("debezium", _JSON | _UNWRAP),
    "unwrap-flat": Shared("debezium", _JSON | chain(step(UNWRAP, {"flatten.struct": "true"}))),
    "unwrap-schemas": Shared("debezium", converters("schemas", "schemas") | _UNWRAP),
    "unwrap-avro": Shared("debezium", converters("avro", "avro") | _REGISTRY | _UNWRAP),
    "exclusion": Shared("debezium", _JSON | {"field.exclude.list": "<namespace>.customer.id"}),
    "key": Shared("debezium", converters("string", "json") | chain(step("ExtractField$Key", field="id"))),
    "match": Shared("mongo-kafka", {"pipeline": json.dumps([{"$match": {"fullDocument.number": {"$gte": 0}}}])}),
    "inference": Shared("mongo-kafka", converters("string", "schemas") | _INFERRED),
}
# These need a backlog of messages.
OUTBOX_CONFIGS = {"outbox": Shared("debezium", _JSON | chain(step(OUTBOX, {"route.topic.replacement": "<topic>"})))}
