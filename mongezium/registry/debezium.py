"""The options of `format: debezium`."""

from typing import Self

from pydantic import model_validator

from mongezium.registry.unwrap import Unwrap
from mongezium.registry.values import Settings, Text, reject


class DebeziumOptions(Settings):
    """How Debezium was set up."""

    server_name: Text | None = None
    """Its `topic.prefix`. By default, what comes before `.db.collection` in the topic, else the mapping's name."""
    topic_delimiter: Text = "."
    """Its `topic.delimiter`, which is part of the schemas' names."""
    key_string: bool = False
    """Write keys as StringConverter does: `Struct{id=42}`."""
    key_schema: bool = False
    """Wrap keys in JsonConverter's `schema` and `payload`."""
    value_schema: bool = False
    """The same for values."""
    before: bool = True
    """Whether updates and deletes carry the document as it was."""
    after: bool = True
    """Whether updates carry the whole document."""
    unwrap: Unwrap | None = None

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if self.key_string and self.key_schema:
            reject([(("keySchema",), "JsonConverter's wrapper has no place in a string. Remove it, or `keyString`.")])
        return self
