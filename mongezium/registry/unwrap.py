"""The options of Debezium's `ExtractNewDocumentState` transform."""

from mongezium.registry.values import Settings


class Unwrap(Settings):
    """Write the document alone, as Debezium's `ExtractNewDocumentState` does."""
