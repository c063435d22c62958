"""Debezium's `ExtractNewDocumentState`."""
