"""Remembers what the stream has said about each key since the oldest chunk that is still to be sent was read."""

import sqlite3
from typing import NamedTuple

from mongezium.capture.read.events import DOCUMENT
from mongezium.codec.transcode import Style, extract
from mongezium.records import key_style
from mongezium.records.documents import may_lose_records, shows_document
from mongezium.registry import Mapping
from mongezium.registry.options.server_stages import reshapes

_KEYS_PER_QUERY = 500
# A cluster time is unsigned, and SQLite's integers are not.
_SHIFT = 1 << 63
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE changed (key BLOB PRIMARY KEY, at INTEGER, settled_at INTEGER, in_transaction INTEGER, image BLOB);
    CREATE INDEX by_time ON changed (at);
"""
_UPSERT = """
    INSERT INTO changed VALUES (?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET at = excluded.at,
    settled_at = max(settled_at, excluded.settled_at), in_transaction = excluded.in_transaction, image = excluded.image
"""
_TIME = ((("clusterTime",), Style.INT),)


class LastChange(NamedTuple):
    at: int
    # When an event last took the whole document to the topic, or deleted it.
    settled_at: int
    in_transaction: bool
    # The document as a RAW value, if this event had one that the topic can take next.
    image: bytes | None


class ChangedKeys:
    """A temporary SQLite database, which moves to disk once it outgrows a cache of 2 MB."""

    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        self._all_arrive = not may_lose_records(mapping)
        # The images are then not the documents that a snapshot sends.
        self._reshaped = reshapes(mapping.event_pipeline)
        self._columns = (
            (("documentKey",), key_style(mapping)),
            (("operationType",), Style.TEXT),
            (("txnNumber",), Style.INT),
            (("incomplete",), Style.INT),
            (("fullDocument",), Style.RAW),
        )
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def observe(self, events: list[bytes], horizon: int) -> None:
        """Take in these events, and forget all that are not after `horizon`."""
        recent = [(event, at) for event, (at,) in zip(events, extract(events, _TIME), strict=True) if at > horizon]
        cells = extract([event for event, _ in recent], self._columns)
        with self._db:
            self._db.execute("DELETE FROM changed WHERE at <= ?", (horizon - _SHIFT,))
            self._db.executemany(_UPSERT, (self._row(at, *row) for (_, at), row in zip(recent, cells, strict=True)))

    def __bool__(self) -> bool:
        return self._db.execute("SELECT 1 FROM changed LIMIT 1").fetchone() is not None

    def among(self, keys: list[bytes], after: int) -> dict[bytes, LastChange]:
        """Those of these keys that have changed after that time."""
        few = {key for (key,) in self._db.execute("SELECT key FROM changed LIMIT ?", (_KEYS_PER_QUERY,))}
        if len(few) < _KEYS_PER_QUERY:
            keys = list(few.intersection(keys))
        found = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            lot = keys[start : start + _KEYS_PER_QUERY]
            query = f"SELECT * FROM changed WHERE key IN ({','.join('?' * len(lot))}) AND +at > ?"
            for key, at, settled_at, in_transaction, image in self._db.execute(query, (*lot, after - _SHIFT)):
                found[key] = LastChange(at + _SHIFT, settled_at + _SHIFT, bool(in_transaction), image)
        return found

    def close(self) -> None:
        self._db.close()

    def _row(
        self, at: int, key: bytes, operation: str, transaction: int | None, incomplete: int | None, image: bytes | None
    ) -> tuple[bytes, int, int, bool, bytes | None]:
        mapping = self._mapping
        image = image if image and image[:1] == DOCUMENT else None
        shown = image is not None and shows_document(mapping, operation, bool(incomplete))
        # `full_document` writes an update whose document is gone as a delete.
        ended = operation == "delete" or (image is None and mapping.format == "full_document")
        settled = ended or (shown and self._all_arrive)
        # A document that was looked up may be newer than the partial updates that are still to come.
        looked_up = incomplete or (operation == "update" and mapping.images == "lookup")
        kept = None if settled or self._reshaped or (looked_up and not shown) else image
        return key, at - _SHIFT, (at if settled else 0) - _SHIFT, transaction is not None, kept
