"""The options of `format: change_stream`."""

from typing import Literal, Self

from pydantic import model_validator

from mongezium.registry.formats.output_schema import OutputSchema
from mongezium.registry.formats.topic_mapper import TopicMapper
from mongezium.registry.formats.versions import Version, is_before
from mongezium.registry.options.selection import OPERATIONS, Operation
from mongezium.registry.values import Settings, reject

Wrapping = Literal["none", "string", "schema", "struct", "structWithSchema", "bson"]


class ChangeStreamOptions(Settings):
    """What the events hold, and how MongoDB's source connector was set up."""

    full_document: Literal["default", "updateLookup", "whenAvailable", "required"] = "updateLookup"
    """What an update carries: no document, the best there is, or the exact post-image (else null, or an error)."""
    full_document_before_change: Literal["off", "whenAvailable", "required"] = "whenAvailable"
    """Whether updates, replacements and deletes carry the pre-image."""
    operations: tuple[Operation, ...] = OPERATIONS
    """The events that get a record. A snapshot's documents count as inserts."""
    expanded: bool = False
    """Keep `collectionUUID` and `disambiguatedPaths`, as MongoDB's `showExpandedEvents` does."""
    document_only: bool = False
    """Write the document in place of the event. An event without one has no record."""
    formatter: Literal["none", "DefaultJson", "ExtendedJson", "SimplifiedJson"] = "none"
    """Write keys and values as the connector does with this formatter. It takes the place of `jsonMode`."""
    token_as_key: bool = False
    """Key each record by its event's `_id`, so that no two share a key."""
    key_wrapping: Wrapping = "none"
    """Write the key as JsonConverter does (a `string`, that with a `schema`, or a struct), or as `bson`."""
    value_wrapping: Wrapping = "none"
    """The same for values."""
    key_schema: OutputSchema | None = None
    """For a struct: an Avro record that picks the key's fields from the event. By default, its `_id`."""
    value_schema: OutputSchema | None = None
    """For a struct: an Avro record that picks the value's fields. By default, the connector's."""
    infer_schema: bool = False
    """For a struct: give each value the schema of its own fields."""
    topics: TopicMapper | None = None
    """For an `eventPipeline` that changes `ns`: name each record's topic after that, in place of `topic`."""
    version: Version | None = None
    """The connector's version, which decides its default schema, its inference and its spelling of exponents."""

    @property
    def converted(self) -> bool:
        """Whether these options need Kafka Connect's data model, as `transforms` do."""
        own_schema = self.key_schema or self.value_schema or self.infer_schema
        # The format's templates hold the default schema of 1.15 to 2.1.
        other_default = self.version and (is_before(self.version, 1, 15) or not is_before(self.version, 2, 2))
        other_struct = self.value_wrapping.startswith("struct") and (self.document_only or other_default)
        return bool(own_schema or other_struct or self.routed or "bson" in (self.key_wrapping, self.value_wrapping))

    @property
    def routed(self) -> bool:
        """Whether each record names its own topic."""
        return self.topics is not None

    @model_validator(mode="after")
    def _check_formatter(self) -> Self:
        if self.formatter == "none":
            theirs = {"token_as_key", "key_wrapping", "value_wrapping"}
            given = self.model_dump(include=theirs, exclude_defaults=True, by_alias=True)
            reject(((key,), 'This imitates MongoDB\'s connector. Set "formatter" too, or remove it.') for key in given)
        if self.key_wrapping.startswith("struct") and not (self.token_as_key or self.key_schema):
            reject([(("keyWrapping",), 'This struct holds the resume token. Set "tokenAsKey" too, or remove it.')])
        schemas = {
            "keySchema": (self.key_schema, "keyWrapping", self.key_wrapping),
            "valueSchema": (self.value_schema, "valueWrapping", self.value_wrapping),
            "inferSchema": (self.infer_schema, "valueWrapping", self.value_wrapping),
        }
        reject(
            ((key,), f'This describes a struct. Set "{needed}" to `struct`, or remove it.')
            for key, (schema, needed, wrapping) in schemas.items()
            if schema and not wrapping.startswith("struct")
        )
        if self.value_schema and self.infer_schema:
            reject([(("inferSchema",), 'Both "valueSchema" and "inferSchema" are given. Keep one.')])
        return self
