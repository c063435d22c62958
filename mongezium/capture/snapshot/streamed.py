"""Keeps an outbox's snapshot from sending again a message that the stream has sent."""

import sqlite3
from functools import cached_property

from pymongo.errors import OperationFailure

from mongezium.capture.read.events import later_than
from mongezium.capture.snapshot.chunks import Source
from mongezium.capture.snapshot.scratch import temporary_database
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.errors.rules import HISTORY_LOST, explain
from mongezium.mongo.stream import open_cursor
from mongezium.mongo.watch import Watch
from mongezium.position import Token
from mongezium.registry import Mapping

_WAIT_MS = 10
_COLUMNS = ((("operationType",), Style.TEXT), (("documentKey",), Style.KEY))


class StreamedInserts:
    """The ids inserted since a snapshot began. They are read from the oplog, so a restart forgets none."""

    def __init__(self, source: Source, mapping: Mapping, since: Token) -> None:
        self._client = source.client
        self._namespace = f"{source.db}.{source.name}"
        # The stream sends a document that enters the filter as an insert, which only its images show.
        self._filter = None if mapping.images == "lookup" else source.event_filter.filter
        self._watch = Watch(source.db, frozenset({source.name}), lookup=self._filter is None)
        self._through = since

    @cached_property
    def _db(self) -> sqlite3.Connection:
        return temporary_database("PRAGMA journal_mode = OFF; CREATE TABLE inserted (key BLOB PRIMARY KEY);")

    def without_them(self, events: list[bytes], token: Token) -> list[bytes]:
        """`token` is one that the feed's own cursor has reached."""
        try:
            self._catch_up(token)
        except OperationFailure as error:
            if explain(error).code != HISTORY_LOST:
                raise
            raise Fault(
                "outbox_history_lost",
                f"{self._namespace}: the oplog no longer reaches back to the start of its snapshot, so the messages "
                "that the stream has sent since cannot be told from those that are still to be copied.",
                "Run `mongezium snapshot` for the mapping, which sends every message in the collection again.",
            ) from None
        return [
            event
            for event, (_, key) in zip(events, extract(events, _COLUMNS), strict=True)
            if not self._db.execute("SELECT 1 FROM inserted WHERE key = ?", (key,)).fetchone()
        ]

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()

    def _as_filtered(self, events: list[bytes]) -> list[bytes]:
        if self._filter is None:
            return []
        rows = zip(events, extract(events, _COLUMNS), strict=True)
        return self._filter.changes([event for event, (operation, _) in rows if operation in ("update", "replace")])

    def _catch_up(self, token: Token) -> None:
        if self._through.covers(token.data):
            return
        with open_cursor(self._client, self._watch, self._through) as cursor:
            while not self._through.covers(token.data):
                batch = cursor.next_batch(_WAIT_MS)
                events = batch.events and later_than(batch.events, self._through)
                rows = extract(events + self._as_filtered(events), _COLUMNS)
                with self._db:
                    keys = [(key,) for operation, key in rows if operation == "insert"]
                    self._db.executemany("INSERT OR IGNORE INTO inserted VALUES (?)", keys)
                if not self._through.covers(batch.token.data):
                    self._through = batch.token
                # `token` may be another collection's event, which this cursor does not pass while MongoDB is idle.
                if not batch.events and batch.token.time >= token.time:
                    return
