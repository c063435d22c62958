"""Debezium's transforms."""

from mongezium.records.transforms.debezium.new_state import ExtractNewDocumentState, ExtractNewRecordState
from mongezium.records.transforms.debezium.outbox import MongoEventRouter
from mongezium.records.transforms.debezium.router import ByLogicalTableRouter

__all__ = ["ByLogicalTableRouter", "ExtractNewDocumentState", "ExtractNewRecordState", "MongoEventRouter"]
