"""Remembers what the stream has said about each key since the oldest chunk that is still to be sent was read."""

from typing import NamedTuple

from mongezium.capture.read.events import DOCUMENT
from mongezium.capture.snapshot.scratch import Scratch
from mongezium.codec.transcode import Style, extract
from mongezium.records import key_style
from mongezium.records.documents import may_lose_records, shows_document
from mongezium.registry import Mapping
from mongezium.registry.options.server_stages import reshapes

_KEYS_PER_QUERY = 500
# A cluster time is unsigned, and SQLite's integers are not.
_SHIFT = 1 << 63
_UPSERT = """
    INSERT INTO changed VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (owner, key) DO UPDATE SET at = excluded.at,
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
    """One snapshot's rows in its reader's temporary database."""

    def __init__(self, mapping: Mapping, scratch: Scratch) -> None:
        self._scratch = scratch
        self._owner = next(scratch.owners)
        # The time of the last event that was taken in.
        self.newest = 0
        # The same, of the events after which a document would have to be read again.
        self.imageless_at = 0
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

    def observe(self, events: list[bytes], horizon: int) -> None:
        """Take in these events, and forget all that are not after `horizon`."""
        recent = [(event, at) for event, (at,) in zip(events, extract(events, _TIME), strict=True) if at > horizon]
        if not recent and not self.newest:
            return
        cells = extract([event for event, _ in recent], self._columns)
        with self._scratch.db as db:
            db.execute("DELETE FROM changed WHERE owner = ? AND at <= ?", (self._owner, horizon - _SHIFT))
            db.executemany(_UPSERT, (self._row(at, *row) for (_, at), row in zip(recent, cells, strict=True)))
        self.newest = max([self.newest if self.newest > horizon else 0, *(at for _, at in recent)])

    def among(self, keys: list[bytes], after: int) -> dict[bytes, LastChange]:
        """Those of these keys that have changed after that time."""
        db, since = self._scratch.db, (self._owner, after - _SHIFT)
        # Listing a changed key costs less than looking for one of the chunk's.
        listed = db.execute("SELECT key FROM changed WHERE owner = ? AND at > ? LIMIT ?", (*since, len(keys)))
        if len(few := {key for (key,) in listed}) < len(keys):
            keys = list(few.intersection(keys))
        found = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            lot = keys[start : start + _KEYS_PER_QUERY]
            query = f"SELECT * FROM changed WHERE owner = ? AND +at > ? AND key IN ({','.join('?' * len(lot))})"
            for _, key, at, settled_at, in_transaction, image in db.execute(query, (*since, *lot)):
                found[key] = LastChange(at + _SHIFT, settled_at + _SHIFT, bool(in_transaction), image)
        return found

    def close(self) -> None:
        self.observe([], self.newest)

    def _row(
        self, at: int, key: bytes, operation: str, transaction: int | None, incomplete: int | None, image: bytes | None
    ) -> tuple[int, bytes, int, int, bool, bytes | None]:
        mapping = self._mapping
        image = image if image and image[:1] == DOCUMENT else None
        shown = image is not None and shows_document(mapping, operation, bool(incomplete))
        # `full_document` writes an update whose document is gone as a delete.
        ended = operation == "delete" or (image is None and mapping.format == "full_document")
        settled = ended or (shown and self._all_arrive)
        # A document that was looked up may be newer than the partial updates that are still to come.
        looked_up = incomplete or (operation == "update" and mapping.images == "lookup")
        kept = None if settled or self._reshaped or (looked_up and not shown) else image
        if not settled and not kept:
            self.imageless_at = at
        return self._owner, key, at - _SHIFT, (at if settled else 0) - _SHIFT, transaction is not None, kept
