"""A lane reads one cursor for some feeds, and their snapshots between its batches."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from mongezium.faults import Fault, TransientFault
from mongezium.position import Token
from mongezium.runtime.backlog import Backlog
from mongezium.runtime.feed import Feed, Kind, Part
from mongezium.runtime.freshness import Freshness
from mongezium.runtime.policy import explain
from mongezium.source.connection import Client
from mongezium.source.events import Sorted, Upheaval, later_than, sort_batch, with_looked_up_images
from mongezium.source.snapshot import SnapshotReader, Source
from mongezium.source.stream import StreamBatch, Watch, open_cursor

log = logging.getLogger(__name__)

_IDLE_WAIT_MS = 500
_SNAPSHOT_WAIT_MS = 1
_SNAPSHOT_STALL_SECONDS = 30.0


@dataclass(frozen=True)
class LaneContext:
    backlog: Backlog
    heartbeat_seconds: Callable[[], float]
    ended: Callable[[], None]


class Lane(threading.Thread):
    """Lives as long as its cursor. Whatever ends it, its feeds' positions say where the next lane starts."""

    def __init__(self, client: Client, watch: Watch, feeds: list[Feed], context: LaneContext) -> None:
        super().__init__(name=f"lane-{watch.db}", daemon=True)
        self.watch = watch
        self.feeds = feeds
        self.freshness = Freshness()
        self.fault: Fault | None = None
        self.stopping = False
        self.finished = False
        # True while reading waits for the publisher.
        self.held_back = False
        self.token = min((feed.position.token for feed in feeds), key=lambda token: token.data)
        # The cursor starts at the beginning of a cluster time, so at first it is behind `token`.
        self._reached = Token.at(self.token.time)
        self._client = client
        self._context = context
        self._by_collection: dict[str, list[Feed]] = defaultdict(list)
        for feed in feeds:
            self._by_collection[feed.spec.collection].append(feed)
        self._known_through = {
            name: min((feed.position.token for feed in each), key=lambda token: token.data)
            for name, each in self._by_collection.items()
        }
        self._snapshots: dict[Feed, SnapshotReader] = {}
        self._replaced = [feed for feed in feeds if feed.replaced_by]
        self._next_heartbeat = 0.0

    def run(self) -> None:
        try:
            self._read()
        except Exception as error:
            self.fault = explain(error)
        finally:
            self._heartbeat()
            for reader in self._snapshots.values():
                reader.close()
            self.finished = True
            self._context.ended()

    def _read(self) -> None:
        self._snapshots = {feed: self._reader_for(feed) for feed in self.feeds if feed.position.snapshot}
        with open_cursor(self._client, self.watch, self.token) as cursor:
            while self._wait_for_room():
                self._route(cursor.next_batch(self._wait_ms()))
                self._notice_silent_replacements()
                self._copy_a_chunk()
                if time.monotonic() >= self._next_heartbeat:
                    self._heartbeat()

    def _wait_for_room(self) -> bool:
        while not self.stopping and not self._context.backlog.wait_for_room(0.2):
            self.held_back = True
        self.held_back = False
        return not self.stopping

    def _wait_ms(self) -> int:
        busy = self.freshness.current_at is None or any(reader.eager for reader in self._snapshots.values())
        return _SNAPSHOT_WAIT_MS if busy else _IDLE_WAIT_MS

    def _route(self, batch: StreamBatch) -> None:
        found = sort_batch(batch, self.watch.db, self._known_through)
        token = self._reached = found.upheaval.token if found.upheaval else batch.token
        if self.token.covers(token.data):
            token = self.token
        # Look-ups can fail, so they all come before any position moves.
        news = self._news(found, token)
        for feed, reader in self._snapshots.items():
            reader.observe(found.changes.get(feed.spec.collection, []), token)
        was_current_at = self.freshness.current_at
        self.freshness.observe(token.time, batch.server_time)
        self.token = token
        if found.upheaval:
            self._end_collections(found.upheaval, news)
        self._context.backlog.put([self._part(feed, events, was_current_at) for feed, events in news.items()])

    def _news(self, found: Sorted, token: Token) -> dict[Feed, list[bytes]]:
        news = {}
        for name, changes in found.changes.items():
            if name in found.imageless:
                changes = with_looked_up_images(self._client, self.watch.db, name, changes, token)
            for feed in self._by_collection.get(name, ()):
                if not feed.leaving and (events := later_than(changes, feed.position.token)):
                    news[feed] = events
        return news

    def _end_collections(self, upheaval: Upheaval, news: dict[Feed, list[bytes]]) -> None:
        for name, what in upheaval.what.items():
            for feed in self._by_collection[name]:
                if not feed.leaving and not feed.position.token.covers(upheaval.token.data):
                    self._end_collection(feed, what, news.pop(feed, []))
        # The rest of the batch was not looked at, so the next lane reads it again.
        self.stopping = True

    def _notice_silent_replacements(self) -> None:
        for feed in self._replaced:
            if not feed.leaving and feed.replaced_by and self.token.time >= feed.replaced_by:
                self._end_collection(feed, "is not the collection that it was", [])

    def _end_collection(self, feed: Feed, what: str, last_events: list[bytes]) -> None:
        """Admission decides what follows, so that it is the same whether or not the worker restarts first."""
        note = f"{feed.spec.namespace} {what}."
        log.warning("%s", note)
        feed.tally.notes["collection"] = note
        self._context.backlog.put([self._part(feed, last_events, collection=None, snapshot=None)])
        feed.leave()
        self.stopping = True

    def _copy_a_chunk(self) -> None:
        for feed, reader in list(self._snapshots.items()):
            if self.stopping:
                return
            if feed.leaving or feed.replaced_by or not self._has_reached(feed):
                reader.eager = False
            elif self._copy_from(feed, reader):
                return

    def _has_reached(self, feed: Feed) -> bool:
        """Before that, a chunk would be older than records that have already been sent."""
        return self._reached.covers(feed.position.token.data) and feed.share.is_past_inheritance(self._reached)

    def _copy_from(self, feed: Feed, reader: SnapshotReader) -> bool:
        try:
            chunk = reader.next_chunk(self.token)
        except Exception as error:
            if isinstance(fault := explain(error), TransientFault):
                raise
            feed.leave(fault)
            self.stopping = True
            return True
        feed.trouble = self._snapshot_trouble(feed, reader)
        if chunk is None:
            return reader.eager
        self._context.backlog.put([self._part(feed, chunk.events, kind="snapshot", snapshot=chunk.remaining)])
        # Feeds take turns, so that a small collection does not wait for a large one.
        del self._snapshots[feed]
        if chunk.remaining:
            self._snapshots[feed] = reader
        else:
            reader.close()
        return True

    def _snapshot_trouble(self, feed: Feed, reader: SnapshotReader) -> Fault | None:
        if reader.refused is None:
            return None
        since, reason = reader.refused
        # While the stream catches up, MongoDB is right to refuse a read so far in the past.
        if min(time.monotonic(), self.freshness.current_at or 0) - since < _SNAPSHOT_STALL_SECONDS:
            return None
        return TransientFault(
            "snapshot_stalled",
            f"{feed.spec.namespace}: MongoDB keeps refusing the snapshot's reads ({reason}).",
            "Check that minSnapshotHistoryWindowInSeconds is at least 60; the worker keeps trying.",
        )

    def _heartbeat(self) -> None:
        """Save every feed's position: otherwise a quiet feed's token would age out of the oplog."""
        if self.freshness.current_at is None:
            return
        self._next_heartbeat = time.monotonic() + self._context.heartbeat_seconds()
        self._context.backlog.put([self._part(feed, []) for feed in self.feeds if not feed.leaving])

    def _part(
        self,
        feed: Feed,
        events: list[bytes],
        waiting_since: float | None = None,
        kind: Kind = "changes",
        **changes: object,
    ) -> Part:
        current_at = self.freshness.current_at or time.monotonic()
        if feed.drained:
            feed.tally.current_at = waiting_since or current_at
        if not feed.position.token.covers(self.token.data):
            changes["token"] = self.token
        return feed.advance(events, kind, current_at, **changes)

    def _reader_for(self, feed: Feed) -> SnapshotReader:
        spec, position = feed.spec, feed.position
        assert position.snapshot
        source = Source(
            self._client,
            spec.db,
            spec.collection,
            position.collection,
            feed.sharded,
            feed.share,
            spec.mapping.snapshot_chunk_size,
        )
        return SnapshotReader(source, position.snapshot)
