"""When a pattern's collections were last listed, which tells where a new collection starts."""

import zlib
from typing import Any

from mongezium.registry import Mapping
from mongezium.state.compacted import CompactedTopic
from mongezium.state.table import decode_record


def _bookmark_key(mapping: Mapping) -> bytes:
    return f"pattern/{mapping.topic}|{mapping.namespace_pattern}".encode()


def _last_bookmark_key(mapping: Mapping) -> bytes:
    """Its record names the mapping's last bookmark, whose key an edit changes."""
    return f"last-pattern/{mapping.name}".encode()


def _bookmark_of(state: CompactedTopic, mapping: Mapping) -> dict[str, Any]:
    """`looked` is the cluster time of a listing, and `waiting` has the collections in it that had no position yet.

    `time` is of the last listing in which all had one, or else of the first.
    """
    if not mapping.namespace_pattern:
        return {}
    own, last = _note(state, _bookmark_key(mapping)), _note(state, _last_bookmark_key(mapping))
    earlier = _note(state, last["key"].encode()) if last else {}
    if earlier.get("looked", 0) <= own.get("looked", 0):
        return own
    if last["pattern"] == mapping.namespace_pattern:
        return earlier
    # Another pattern's listing says nothing of the collections that it did not match.
    return own | {"waiting": own.get("waiting", {}) | earlier["waiting"]}


def _note(state: CompactedTopic, key: bytes) -> dict[str, Any]:
    stored = state.known(key)
    return decode_record(stored, state.name) if stored else {}


def _short(namespace: str) -> str:
    # Thousands must fit in one record. Two that are spelled alike only start earlier than they need to.
    return f"{zlib.crc32(namespace.encode()):x}"


def _last_listed_without(bookmark: dict[str, Any], namespace: str) -> int | None:
    listed: int | None = bookmark.get("waiting", {}).get(_short(namespace), bookmark.get("looked"))
    return listed


def absent_at(state: CompactedTopic, mapping: Mapping, namespace: str) -> int | None:
    """A cluster time at which this collection of a pattern did not exist yet."""
    bookmark = _bookmark_of(state, mapping)
    # Without `startAt`, the collections that were there from the first start at the first listing.
    return _last_listed_without(bookmark, namespace) or (None if mapping.start_at else bookmark.get("time"))
