"""Writes to the worker's own topics, outside any transaction."""

import json
from typing import Any

from mongezium.errors import Fault

VERSION = 1


def encode_record(**fields: Any) -> bytes:
    return json.dumps({"v": VERSION, **fields}, separators=(",", ":")).encode()


def decode_record(stored: bytes, topic: str) -> dict[str, Any]:
    try:
        fields = json.loads(stored)
    except ValueError:
        fields = None
    if not isinstance(fields, dict) or fields.get("v") != VERSION:
        raise Fault(
            "state_version",
            f"Topic {topic} holds a record that this release cannot read.",
            "Run the release of Mongezium that wrote it, or a later one; nothing else may write to that topic.",
        )
    return fields
