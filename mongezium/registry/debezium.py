"""The options of `format: debezium`."""

from mongezium.registry.unwrap import Unwrap
from mongezium.registry.values import Settings, Text


class DebeziumOptions(Settings):
    """How Debezium was set up."""

    server_name: Text | None = None
    """Its `topic.prefix`. By default, what comes before `.db.collection` in the topic, else the mapping's name."""
    key_schema: bool = False
    """Wrap keys in JsonConverter's `schema` and `payload`."""
    value_schema: bool = False
    """The same for values."""
    before: bool = True
    """Whether updates and deletes carry the document as it was."""
    after: bool = True
    """Whether updates carry the whole document."""
    unwrap: Unwrap | None = None
