"""Digests of a mapping's settings. They are stored, or pass between workers, so every release must give the same."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mongezium.registry import Mapping

# The options that decide what a record looks like.
_SHAPING = {"name", "format", "json_mode", "encoding", "tombstone", "key"}
_SHAPING |= {"filter", "fields", "debezium", "change_stream", "avro", "pipeline"}
_SHAPING |= {"operations", "event_pipeline", "snapshot_pipeline", "outbox", "transforms", "converters"}

# The options of version 0.1.0, whose revision lists every one of them. This never changes.
_FIRST: dict[str, Any] = {
    **dict.fromkeys(("name", "namespace", "namespace_pattern", "source_partitions", "partition_manifest"), True),
    **dict.fromkeys(("max_partition_count", "topic", "topic_rewrites", "snapshot", "snapshot_chunk_size"), True),
    **dict.fromkeys(("tombstone", "images", "on_history_lost", "on_error", "dead_letter_topic", "key"), True),
    **dict.fromkeys(("start_at", "filter", "format", "json_mode", "encoding", "avro", "pipeline"), True),
    **dict.fromkeys(("connection", "cursor_group", "slices"), True),
    "fields": {"include", "exclude", "mask"},
    "debezium": {"server_name", "topic_delimiter", "key_string", "key_schema", "value_schema"}
    | {"before", "after", "unwrap"},
    "change_stream": {"full_document", "full_document_before_change", "operations", "expanded", "document_only"}
    | {"formatter", "token_as_key", "key_wrapping", "value_wrapping"},
}


@dataclass(frozen=True, eq=False)
class _Same:
    """A cache key for this very mapping, which the thousands of feeds of a pattern share."""

    mapping: Mapping

    def __hash__(self) -> int:
        return id(self.mapping)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.mapping is self.mapping


def shape_of(mapping: Mapping) -> str:
    return _shape(_Same(mapping))


def revision_of(mapping: Mapping, commands: str) -> str:
    return _revision(_Same(mapping), commands)


@lru_cache(maxsize=128)
def _shape(key: _Same) -> str:
    # Defaults are left out, so that a release which adds an option does not change the digest.
    return _digest(key.mapping.model_dump_json(include=_SHAPING, exclude_defaults=True))


@lru_cache(maxsize=128)
def _revision(key: _Same, commands: str) -> str:
    mapping = key.mapping
    chosen = mapping.model_dump_json(exclude_defaults=True)
    later = "" if chosen == mapping.model_dump_json(include=_FIRST, exclude_defaults=True) else chosen
    return _digest(f"{mapping.model_dump_json(include=_FIRST)}{later} {commands}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
