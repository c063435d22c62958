"""One entry of `collectionMappings`. A new key is one annotated line in `Mapping`."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, SerializeAsAny, model_validator

from mongezium.registry import names
from mongezium.registry.avro import AvroOptions, combination_problems
from mongezium.registry.change_stream import ChangeStreamOptions
from mongezium.registry.debezium import DebeziumOptions
from mongezium.registry.problems import Finding, quoted
from mongezium.registry.rewrites import Rewrite, rewritten
from mongezium.registry.selection import Fields, Filter
from mongezium.registry.values import Count, Settings, Text, is_spelling_of, reject, scalar_text

# 0x82 marks the cluster time, whose 8 bytes start every token.
_TOKEN_DATA = re.compile(r"82(?:[0-9A-F]{2}){8,}")
_OPTIONS_OF = (
    ("debezium", "format", "debezium"),
    ("changeStream", "format", "change_stream"),
    ("avro", "encoding", "avro"),
)
_START_FORMS = 'Write a time such as "2026-01-31T09:00:00Z", or {"resumeToken": {"_data": "82..."}}.'


def _checked_token(token: dict[str, Any]) -> dict[str, Any]:
    data = token.get("_data")
    if not isinstance(data, str) or not _TOKEN_DATA.fullmatch(data.upper()):
        raise ValueError('Not a resume token: "_data" is hexadecimal and starts with 82. Copy it whole.')
    if token.keys() - {"_data", "_typeBits"}:
        raise ValueError('A resume token has only "_data" and "_typeBits". Remove the other keys.')
    # Tokens are compared as text, and the server writes them in capitals.
    return token | {"_data": data.upper()}


class StartToken(Settings):
    resume_token: Annotated[dict[str, Any], AfterValidator(_checked_token)]


def _start(given: object) -> datetime | StartToken:
    if isinstance(given, dict | StartToken):
        return StartToken.model_validate(given)
    try:
        time = given if isinstance(given, datetime) else datetime.fromisoformat(str(given).upper())
    except ValueError:
        raise ValueError(f"{quoted(given)} is not an ISO time. {_START_FORMS}") from None
    if time.tzinfo is None:
        raise ValueError(f"{quoted(given)} has no time zone. {_START_FORMS}")
    if not 0 < time.timestamp() < 2**32:
        raise ValueError(f"{quoted(given)} is outside MongoDB's clock. Use a year from 1970 to 2105.")
    return time


StartAt = Annotated[
    datetime | StartToken,
    PlainValidator(_start, json_schema_input_type=datetime | StartToken),
    SerializeAsAny(),
]


class Mapping(Settings):
    """A collection, or every collection that matches a pattern, and its topic."""

    name: Text = Field(default="")
    """The connector's name. By default, the namespace or the pattern."""
    namespace: Annotated[Text, AfterValidator(names.checked_namespace)] | None = None
    """`db.collection`, split at the first dot."""
    namespace_pattern: Annotated[Text, AfterValidator(names.checked_pattern)] | None = None
    """In place of `namespace`: a regular expression for the whole of `db.collection`."""
    topic: Annotated[Text, AfterValidator(names.checked_topic)]
    """The Kafka topic. It may use `{db}` and `{collection}`."""
    topic_rewrites: tuple[Rewrite, ...] = ()
    """Applied in turn to the topic's name, once its placeholders are filled in."""
    snapshot: Literal["initial", "when_needed", "never"] = "initial"
    """When existing documents are copied to the topic."""
    snapshot_chunk_size: Count | None = None
    """The most documents in one snapshot chunk. By default, sized automatically."""
    tombstone: bool = False
    """Send a null-valued record after each delete."""
    images: Literal["enable", "require", "when_available", "lookup"] = "enable"
    """Turn pre- and post-images on, only check that they are on, use them where they are on, or do without."""
    on_history_lost: Literal["continue", "fail"] = "continue"
    """For `initial` and `never`: what to do when the position has left the oplog."""
    on_error: Literal["fail", "dead_letter"] = "fail"
    """For one record that cannot be delivered: stop the mapping, or write a stub to `deadLetterTopic`."""
    dead_letter_topic: Annotated[Text, AfterValidator(names.checked_topic)] | None = None
    """It may use `{db}` and `{collection}`."""
    key: Literal["id", "documentKey"] = "id"
    """`documentKey` is for sharded collections whose `_id` repeats across shards."""
    start_at: StartAt | None = None
    """Where the first start begins. By default, now."""
    filter: Filter | None = None
    """A MongoDB query. The topic holds the documents that match it."""
    fields: Fields | None = None
    format: Literal["mongezium", "debezium", "change_stream", "full_document"] = "mongezium"
    debezium: DebeziumOptions = Field(default_factory=DebeziumOptions)
    change_stream: ChangeStreamOptions = Field(default_factory=ChangeStreamOptions)
    json_mode: Literal["relaxed", "canonical", "plain"] = "relaxed"
    """How BSON types are written in record values."""
    encoding: Literal["json", "avro"] = "json"
    avro: AvroOptions = Field(default_factory=AvroOptions)
    connection: Text | None = None
    """A MongoDB entry of `connections`. By default, `persistence`."""
    cursor_group: Text | None = None
    """Mappings with this label share a cursor of their own."""
    slices: Annotated[Count, Field(le=64)] = 1
    """Split the collection by a hash of `_id` into this many feeds, each with its own cursor."""

    @classmethod
    def _complete(cls, data: dict[str, Any]) -> Iterator[Finding]:
        if "namespace" in data and "namespacePattern" in data:
            yield ("namespacePattern",), 'Both "namespace" and "namespacePattern" are given. Keep one.'
        elif "namespace" not in data and "namespacePattern" not in data:
            yield (), 'Add "namespace" (or "namespacePattern") to say which collection to capture.'
        if is_spelling_of(data.get("onError"), "dead_letter") and "deadLetterTopic" not in data:
            yield ("onError",), 'Add "deadLetterTopic" to say where the stubs go.'
        if "deadLetterTopic" in data and data["deadLetterTopic"] == data.get("topic"):
            yield ("deadLetterTopic",), "Stubs would be taken for documents there. Name another topic."
        if (source := source_of(data)) and source.isprintable():
            data.setdefault("name", source.strip() or "unnamed")

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        reject(self._meaningless())
        return self

    def _meaningless(self) -> Iterator[Finding]:
        given = self.model_dump(include={"debezium", "change_stream", "avro"}, exclude_defaults=True, by_alias=True)
        for key, setting, needed in _OPTIONS_OF:
            if given.get(key) and getattr(self, setting) != needed:
                yield (key,), f'These options are for `{setting}: {needed}`. Set that, or remove "{key}".'
        if self.format == "debezium" and self.json_mode != "relaxed":
            yield ("jsonMode",), '`format: debezium` spells values as Debezium does. Remove "jsonMode".'
        if self.encoding == "avro":
            yield from combination_problems(self)

    def matches(self, db: str, collection: str) -> bool:
        """Whether this mapping captures that collection. No pattern captures MongoDB's own."""
        namespace = f"{db}.{collection}"
        if self.namespace_pattern is None:
            return namespace == self.namespace
        return not names.is_internal(db, collection) and bool(re.fullmatch(self.namespace_pattern, namespace))

    def topic_for(self, db: str, collection: str) -> str:
        return rewritten(names.filled_topic(self.topic, db, collection), self.topic_rewrites)

    def dead_letter_topic_for(self, db: str, collection: str) -> str | None:
        wanted = self.dead_letter_topic if self.on_error == "dead_letter" else None
        return wanted and names.filled_topic(wanted, db, collection)


def source_of(entry: dict[str, Any]) -> str | None:
    """The namespace or pattern of an unvalidated mapping."""
    source = scalar_text(entry.get("namespace")) or scalar_text(entry.get("namespacePattern"))
    return source if isinstance(source, str) else None
