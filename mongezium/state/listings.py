"""When a pattern's collections were last listed, which tells where a new collection starts."""

import zlib
from collections.abc import Iterable
from functools import lru_cache

from mongezium.registry import Mapping
from mongezium.state import kinds
from mongezium.state.compacted import CompactedTopic
from mongezium.state.kinds import Listing


def absent_at(state: CompactedTopic, mapping: Mapping, namespace: str) -> int | None:
    """A cluster time at which this collection of a pattern did not exist yet."""
    listing = _last_listing(state, mapping)
    # Without `startAt`, the collections that were there from the first start at the first listing.
    return _last_listed_without(listing, namespace) or (None if mapping.start_at else listing.get("time"))


def save_listing(state: CompactedTopic, mapping: Mapping, now: int, without_position: Iterable[str]) -> None:
    last, key = _last_listing(state, mapping), _key(mapping)
    waiting = {_digest(each): _last_listed_without(last, each) for each in without_position}
    listing = Listing(time=last.get("time", now) if waiting else now, looked=now, waiting=waiting)
    named = kinds.LAST_LISTING.put(mapping.name, {"key": key.decode(), "pattern": mapping.namespace_pattern})
    state.write({key: kinds.LISTING.encode(listing), **named})


def _key(mapping: Mapping) -> bytes:
    return kinds.LISTING.key(f"{mapping.topic}|{mapping.namespace_pattern}")


def _last_listing(state: CompactedTopic, mapping: Mapping) -> Listing:
    if not mapping.namespace_pattern:
        return {}
    own = state.known(_key(mapping))
    if not (stored := state.known(kinds.LAST_LISTING.key(mapping.name))):
        return _merged(own, None, True, state.name)
    last = kinds.LAST_LISTING.decode(stored, state.name)
    return _merged(own, state.known(last["key"].encode()), last["pattern"] == mapping.namespace_pattern, state.name)


@lru_cache(maxsize=64)
def _merged(stored_own: bytes | None, stored_earlier: bytes | None, same_pattern: bool, topic: str) -> Listing:
    """Cached, since each collection of a pattern asks for a record that may name them all."""
    own, earlier = (kinds.LISTING.decode(each, topic) if each else Listing() for each in (stored_own, stored_earlier))
    if earlier.get("looked", 0) <= own.get("looked", 0):
        return own
    if same_pattern:
        return earlier
    # Another pattern's listing says nothing of the collections that it did not match.
    return {**own, "waiting": own.get("waiting", {}) | earlier["waiting"]}


def _digest(namespace: str) -> str:
    # Thousands must fit in one record. Two that are spelled alike only start earlier than they need to.
    return f"{zlib.crc32(namespace.encode()):x}"


def _last_listed_without(listing: Listing, namespace: str) -> int | None:
    return listing.get("waiting", {}).get(_digest(namespace), listing.get("looked"))
