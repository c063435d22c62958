"""The options of `format: change_stream`."""

from mongezium.registry.values import Settings


class ChangeStreamOptions(Settings):
    """How MongoDB's source connector was set up."""
