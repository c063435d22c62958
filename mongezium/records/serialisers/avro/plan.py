"""A user's schema as the nodes of a native plan."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mongezium.codec.transcode import Style
from mongezium.codec.typed import Node
from mongezium.records.serialisers.avro.binary import Schema
from mongezium.records.serialisers.avro.scalars import scalar_of


class Place(NamedTuple):
    """How a record's field is found in a document."""

    source: bytes
    # What stands for it where it is missing, if it may be.
    absent: bytes | None
    demanded: bool


def nodes_of(parsed: Schema, style: Style, places: Mapping[str, list[Place]]) -> list[Node]:
    """For a schema that `DocumentWriter` has checked. `places` has each record's, by the record's name."""
    nodes: list[Node] = []
    named: dict[str, int] = {}

    def added(schema: Any) -> int:
        if isinstance(schema, str) and schema in named:
            return named[schema]
        # A record has its index before its fields have theirs, since they may refer to it.
        index = len(nodes)
        nodes.append(("null", None))
        if isinstance(schema, dict) and schema["type"] in ("record", "enum", "fixed"):
            named[schema["name"]] = index
        nodes[index] = node({"type": schema} if isinstance(schema, str) else schema)
        return index

    def node(schema: Any) -> Node:
        if isinstance(schema, list):
            return "union", [added(each) for each in schema]
        match schema["type"]:
            case "record":
                fields = zip(schema["fields"], places[schema["name"]], strict=True)
                return "record", [(it.source, added(field["type"]), it.absent, it.demanded) for field, it in fields]
            case "array":
                return "array", added(schema["items"])
            case "map":
                return "map", added(schema["values"])
        return scalar_of(schema, style)

    added(parsed)
    return nodes
