"""Digests of a mapping's settings. They are stored, or pass between workers, so every release must give the same."""

import hashlib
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


def shape_of(mapping: Mapping) -> str:
    # Defaults are left out, so that a release which adds an option does not change the digest.
    return _digest(mapping.model_dump_json(include=_SHAPING, exclude_defaults=True))


def revision_of(mapping: Mapping, commands: str) -> str:
    chosen = mapping.model_dump_json(exclude_defaults=True)
    later = "" if chosen == mapping.model_dump_json(include=_FIRST, exclude_defaults=True) else chosen
    return _digest(f"{mapping.model_dump_json(include=_FIRST)}{later} {commands}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
