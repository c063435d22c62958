"""The open snapshots of one reader, which take turns."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from pymongo.errors import OperationFailure

from mongezium.capture.feed import Feed
from mongezium.capture.read.filter import EventFilter
from mongezium.capture.snapshot.chunks import Chunk, Source
from mongezium.capture.snapshot.reader import KeySupply, SnapshotReader
from mongezium.capture.snapshot.sweep import AskedKeys, SweepScan
from mongezium.errors import Fault
from mongezium.errors.policy import is_retried
from mongezium.errors.rules import EXPRESSION_FAILED, UNKNOWN, explain
from mongezium.mongo.connection import Client
from mongezium.mongo.sizing import BatchSizer
from mongezium.position import Snapshot, Token
from mongezium.records.documents import shows_document
from mongezium.state.checkpoint_store import CheckpointStore

log = logging.getLogger(__name__)

_STALL_SECONDS = 30.0
# Each document that changes while its chunk is held may cost a query, during which the stream waits.
_MOST_REREADS = 1000


@contextmanager
def alone(feed: Feed) -> Iterator[None]:
    """An error in here fails this feed and no other, unless it is one that the whole reader should retry."""
    try:
        yield
    except Exception as error:
        if is_retried(error):
            raise
        feed.drain(explain(error))


class SnapshotScheduler:
    def __init__(self, client: Client, store: CheckpointStore) -> None:
        self._client = client
        self._store = store
        self._readers: dict[Feed, SnapshotReader] = {}

    @property
    def eager(self) -> bool:
        return any(reader.eager for reader in self._readers.values())

    @property
    def waits_for_transaction(self) -> bool:
        return any(reader.waits_for_transaction for reader in self._readers.values())

    def add(self, feed: Feed, event_filter: EventFilter) -> None:
        spec, position = feed.spec, feed.position
        if position.snapshot:
            mapping = spec.mapping
            rereads = mapping.images in ("lookup", "when_available") and not shows_document(mapping, "update", True)
            limits = mapping.snapshot_chunk_size, _MOST_REREADS if feed.start.sharded and rereads else None
            sizer = BatchSizer(lambda: min(filter(None, (*limits, feed.sending.batch_limit)), default=None))
            source = Source(
                self._client,
                spec.db,
                spec.collection,
                list(position.uuids),
                feed.start.sharded,
                feed.start.share,
                event_filter,
                sizer,
            )
            self._readers[feed] = SnapshotReader(source, mapping, position.snapshot, partial(self._keys, feed))

    def remove(self, feed: Feed) -> None:
        if reader := self._readers.pop(feed, None):
            reader.close()

    def observe(self, events: dict[Feed, list[bytes]], token: Token) -> None:
        for feed, reader in self._readers.items():
            reader.observe(events.get(feed, []), token)

    def next_chunk(self, reached: Token, token: Token, current_at: float | None) -> tuple[Feed, Chunk] | None:
        for feed, reader in list(self._readers.items()):
            # Before the cursor itself is this far, a chunk would be older than records that are already sent.
            ready = reached.covers(feed.position.token.data) and feed.start.share.is_past_inheritance(reached)
            if feed.ending or feed.reading.replaced_by or not ready:
                reader.eager = False
                continue
            chunk = None
            with alone(feed):
                chunk = _next_chunk(feed, reader, token)
            feed.reading.fault = reader.keys_fault or _stall(feed, reader, current_at)
            if chunk or reader.eager:
                # To the back of the line, so that a small collection does not wait for a large one.
                self._readers[feed] = self._readers.pop(feed)
                if chunk and not chunk.remaining:
                    self._readers.pop(feed).close()
                return (feed, chunk) if chunk else None
        return None

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()

    def _keys(self, feed: Feed, snapshot: Snapshot) -> KeySupply:
        if snapshot.stage == "keys":
            return AskedKeys(feed, snapshot.copied)
        if feed.reading.sweep is None or feed.reading.sweep.ahead:
            feed.reading.sweep = SweepScan(self._store, feed, snapshot.sweep_before or "")
        return feed.reading.sweep


def _next_chunk(feed: Feed, reader: SnapshotReader, token: Token) -> Chunk | None:
    try:
        return reader.next_chunk(token)
    except OperationFailure as error:
        snapshot = feed.position.snapshot
        if not (snapshot and snapshot.query) or explain(error).code not in (UNKNOWN, EXPRESSION_FAILED):
            raise
        # An operator's query that fails on some document must not stop the stream.
        note = f"A snapshot ended early, as MongoDB refused its query (code {error.code}). Correct it and ask again."
        feed.stats.notes["query"] = note
        log.error("%s: %s", feed.spec.namespace, note)
        return Chunk([], None, token.time - 1)


def _stall(feed: Feed, reader: SnapshotReader, current_at: float | None) -> Fault | None:
    # While the stream catches up, MongoDB is right to refuse a read so far in the past.
    if reader.refused is None or current_at is None or current_at - reader.refused[0] < _STALL_SECONDS:
        return None
    fault = reader.refused[1]
    stall = fault.as_stall(feed.spec.namespace)
    if fault.other_collection:
        # The stream has shown no drop, so opening must look at what the collection is now.
        feed.drain(stall)
    return stall
