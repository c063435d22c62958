"""The options of `format: change_stream`."""

from typing import Literal, Self

from pydantic import model_validator

from mongezium.registry.selection import OPERATIONS, Operation
from mongezium.registry.values import Settings, reject

Wrapping = Literal["none", "string", "schema", "struct", "structWithSchema"]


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
    """As JsonConverter does: write the key's JSON as a `string`, that with a `schema`, or in the connector's struct."""
    value_wrapping: Wrapping = "none"
    """The same for values."""

    @property
    def converted(self) -> bool:
        """Whether these options need Kafka Connect's data model, as `transforms` do."""
        return False

    @property
    def routed(self) -> bool:
        """Whether each record names its own topic."""
        return False

    @model_validator(mode="after")
    def _check_formatter(self) -> Self:
        if self.formatter == "none":
            theirs = {"token_as_key", "key_wrapping", "value_wrapping"}
            given = self.model_dump(include=theirs, exclude_defaults=True, by_alias=True)
            reject(((key,), 'This imitates MongoDB\'s connector. Set "formatter" too, or remove it.') for key in given)
        if self.key_wrapping.startswith("struct") and not self.token_as_key:
            reject([(("keyWrapping",), 'This struct holds the resume token. Set "tokenAsKey" too, or remove it.')])
        if self.value_wrapping.startswith("struct") and self.document_only:
            reject([(("valueWrapping",), 'This struct holds a whole event. Remove it, or "documentOnly".')])
        return self
