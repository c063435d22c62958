"""Copies a collection in chunks between the batches of its change stream.

With P the stream's position, a chunk is read as of T, one tick before P. A key that the stream has
reported after T is left out if that took its whole document to the topic, and is otherwise sent as its
last event left it. So a snapshot never takes a key back in time, needs no writes to the source, and
cannot outlast the oplog. A chunk that is read ahead is no different, except that the stream moves on before it is sent.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from pymongo.errors import OperationFailure

from mongezium.capture.snapshot.ahead import PagesAhead
from mongezium.capture.snapshot.changed import ChangedKeys, LastChange
from mongezium.capture.snapshot.chunks import Chunk, Source
from mongezium.capture.snapshot.faults import ReadFault
from mongezium.capture.snapshot.scratch import HeldChunks, Scratch
from mongezium.capture.snapshot.streamed import StreamedInserts
from mongezium.codec import rawbson
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.failpoints import Failpoint, reach
from mongezium.position import Snapshot, Token, time_of
from mongezium.registry import Mapping

# Each document that must be read again costs a query. Beyond so many, a new chunk costs less.
_FEW_REREADS = 10
_OPERATION = ((("operationType",), Style.TEXT),)
_INCOMPLETE = ((("incomplete",), Style.INT),)


class KeySupply(Protocol):
    # Why the keys are not known yet.
    fault: Fault | None
    # It has given out keys whose chunks are not sent yet. Those end with their reader, and it is then of no more use.
    ahead: bool

    def peek(self) -> list[bytes] | None:
        """Some document keys: None while they are not known yet, and none when all are done."""

    def advance(self) -> None:
        """Go on to the next keys."""


class SnapshotReader:
    """One feed's open snapshot. It must see every event of its collection that the cursor returns."""

    def __init__(
        self,
        source: Source,
        mapping: Mapping,
        snapshot: Snapshot,
        supply: Callable[[Snapshot], KeySupply],
        scratch: Scratch,
    ) -> None:
        self._source = source
        self._unread: Snapshot | None = snapshot
        self._unsent: Snapshot | None = snapshot
        self._supply = supply
        self._keys: KeySupply | None = None
        self._key = (("documentKey",), source.event_filter.key_style)
        self._changed = ChangedKeys(mapping, scratch)
        self._held = HeldChunks(scratch)
        # The pages from `_unread` on.
        self._ahead: PagesAhead | None = None
        since = Token.of({"_data": snapshot.since}) if snapshot.since else None
        self._streamed = StreamedInserts(source, mapping, since) if since else None
        # The next chunk to send, while one of its keys is in the middle of a transaction.
        self._due: Chunk | None = None
        # An update whose document was looked up puts a state on the topic that the stream has yet to reach.
        self._topic_runs_ahead = mapping.images in ("lookup", "when_available")
        # False while there is nothing to do until the stream moves.
        self.eager = True
        # Since when (monotonic clock), and why, every read has been refused.
        self.refused: tuple[float, ReadFault] | None = None
        self._rereading = False

    @property
    def keys_fault(self) -> Fault | None:
        return self._keys.fault if self._keys else None

    @property
    def waits_for_transaction(self) -> bool:
        return self._due is not None

    @property
    def reads_ahead(self) -> bool:
        return self._ahead is not None

    def observe(self, events: list[bytes], token: Token) -> None:
        if self._ahead and self._ahead.stale:
            self._drop_ahead()
        oldest = self._due or self._held.oldest
        read_at = oldest.read_at if oldest else self._ahead.read_at if self._ahead else None
        self._changed.observe(events, read_at or token.time - 1)
        if not self._topic_runs_ahead:
            self._topic_runs_ahead = any(incomplete for (incomplete,) in extract(events, _INCOMPLETE))

    def next_chunk(self, token: Token, patience: float = 0.0) -> Chunk | None:
        """The next chunk that may be published with the stream at `token`.

        One that is being read ahead is waited for only `patience` seconds.
        """
        try:
            return self._next_chunk(token, patience)
        except OperationFailure as error:
            if (fault := ReadFault.of(error)) is None:
                raise
            if fault.lasting:
                raise fault.as_failure(f"{self._source.db}.{self._source.name}") from error
            self._try_later(fault)
            return None

    def read_ahead(self, token: Token) -> None:
        """Start on the next pages. The first is never read ahead, so a small collection takes no thread."""
        unread = self._unread
        if unread and unread.stage == "copy" and unread.upper and not self.refused and not self._held.full:
            self._ahead = self._ahead or PagesAhead(self._source, unread, token)
            self._ahead.read_on(token)
            if self._ahead.read_at is None:
                self._drop_ahead()

    def close(self) -> None:
        self._drop_ahead()
        self._held.clear()
        self._changed.close()
        if self._streamed:
            self._streamed.close()

    def _drop_ahead(self) -> None:
        if self._ahead:
            self._ahead.close()
        self._ahead = None

    def _try_later(self, fault: ReadFault) -> None:
        self._drop_ahead()
        self.refused = self.refused[0] if self.refused else time.monotonic(), fault
        self.eager = fault.capped and self._source.exact
        if fault.capped:
            self._source.exact = False
        if fault.other_collection:
            self._source.try_next_uuid()
        if self._due:
            # Its changed documents cannot be read as they were, so it is read afresh, with all after it.
            self._held.clear()
            self._unread, self._due, self._keys, self._rereading = self._unsent, None, None, True

    def _next_chunk(self, token: Token, patience: float) -> Chunk | None:
        self.eager = False
        if not self._due and self._held.oldest and self._is_passed(self._held.oldest, token):
            self._due = self._held.release()
        if not self._due:
            if self._unread is None or self._held.full:
                return None
            chunk = self._next(self._unread, token, patience)
            if not self._rereading:
                self.refused = None
            if chunk is None:
                self.eager = self.reads_ahead
                return None
            self._unread = chunk.remaining
            if self._held.oldest or not self._is_passed(chunk, token):
                self._held.hold(chunk)
                reach(Failpoint.CHUNK_HELD, chunk)
                self.eager = True
                return None
            self._due = chunk
        events = self._up_to_date(self._due, token)
        if events is None:
            return None
        if self._streamed and events:
            events = self._streamed.without_them(events, token)
        chunk, self._due = replace(self._due, events=self._source.event_filter.copied(events)), None
        self._unsent, self.eager = chunk.remaining, True
        if self._keys and not self._held.oldest:
            self._keys.ahead = False
        if self._rereading:
            self.refused, self._rereading = None, False
        return chunk

    def _is_passed(self, chunk: Chunk, token: Token) -> bool:
        """Whether every change that is in the chunk, or on the topic ahead of it, has been observed."""
        if self._source.sharded:
            return token.time > chunk.safe_after
        # An idle server's stream stays at its last write, so a token at that very time has to do.
        reached = token.time > chunk.safe_after or (token.time == chunk.safe_after and token != Token.at(token.time))
        return reached or (self._source.exact and not self._topic_runs_ahead)

    def _changes_in(self, chunk: Chunk) -> tuple[list[bytes], dict[bytes, LastChange]]:
        """The keys of the chunk's events, unless nothing has changed since it was read, and what became of them."""
        if self._changed.newest <= chunk.read_at:
            return [], {}
        keys = [key for (key,) in extract(chunk.events, (self._key,))]
        return keys, self._changed.among(keys, chunk.read_at)

    def _rereads(self, chunk: Chunk) -> int:
        changes = self._changes_in(chunk)[1].values()
        return len({change.at for change in changes if not change.image and change.settled_at <= chunk.read_at})

    def _up_to_date(self, chunk: Chunk, token: Token) -> list[bytes] | None:
        """The chunk's events as of `token`, or None until the stream has left a transaction."""
        keys, changed = self._changes_in(chunk)
        if not changed:
            return chunk.events
        touched = {key: event for key, event in zip(keys, chunk.events, strict=True) if key in changed}
        # A delete is never owed: a later event means that the document was there again.
        owed = {
            key: (event, changed[key])
            for (key, event), (operation,) in zip(
                touched.items(), extract(list(touched.values()), _OPERATION), strict=True
            )
            if operation == "read" and changed[key].settled_at <= chunk.read_at
        }
        images = {key: change.image for key, (_, change) in owed.items() if change.image}
        by_time: dict[int, list[bytes]] = defaultdict(list)
        for event, change in owed.values():
            if not change.image:
                if change.in_transaction and change.at >= token.time:
                    return None
                by_time[change.at].append(event)
        for at, events in by_time.items():
            # As of the key's own last event, not of the stream: no cross-shard transaction can be ahead of that.
            found = extract(self._source.read_again(events, at), (self._key, (("fullDocument",), Style.RAW)))
            images |= {key: image for key, image in found if key in owed and owed[key][1].at == at}
        return [
            rawbson.document(rawbson.elements(event) | {"fullDocument": images[key]}) if key in images else event
            for event, key in zip(chunk.events, keys, strict=True)
            if key in images or key not in changed
        ]

    def _copy(self, snapshot: Snapshot, token: Token, patience: float) -> Chunk | None:
        if self._ahead:
            if (page := self._ahead.take(token, patience)) is None:
                return None
            if self._ahead.read_at is None:
                self._drop_ahead()
            chunk = self._source.chunk_of(page)
            if self._changed.imageless_at <= chunk.read_at or self._rereads(chunk) <= _FEW_REREADS:
                return chunk
            self._drop_ahead()
        return self._source.copy(snapshot, token)

    def _next(self, snapshot: Snapshot, token: Token, patience: float) -> Chunk | None:
        if snapshot.stage == "copy":
            return self._copy(snapshot, token, patience)
        self._keys = self._keys or self._supply(snapshot)
        keys = self._keys.peek()
        # One tick before a drop, the documents are all still there.
        if keys is None or (not self._source.uuids and token.time <= time_of(snapshot.sweep_before or token.data)):
            return None
        if not keys:
            return Chunk([], None, token.time - 1)
        resend = snapshot.stage == "keys"
        remaining = replace(snapshot, copied=snapshot.copied + len(keys)) if resend else snapshot
        chunk = self._source.check(keys, remaining, token, resend)
        self._keys.advance()
        self._keys.ahead = True
        return chunk
