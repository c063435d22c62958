"""Copies a collection in chunks between the batches of its change stream.

With P the stream's position, a chunk is read as of T, one tick before P. A key that the stream has
reported after T is left out if that took its whole document to the topic, and is otherwise sent as its
last event left it. So a snapshot never takes a key back in time, needs no writes to the source, and
cannot outlast the oplog.
"""

import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from typing import IO, Protocol

from pymongo.errors import OperationFailure

from mongezium.capture.snapshot.changed import ChangedKeys
from mongezium.capture.snapshot.chunks import Chunk, Source
from mongezium.capture.snapshot.faults import ReadFault
from mongezium.capture.snapshot.streamed import StreamedInserts
from mongezium.codec import rawbson
from mongezium.codec.transcode import Style, extract, split
from mongezium.errors import Fault
from mongezium.failpoints import Failpoint, reach
from mongezium.position import Snapshot, Token, time_of
from mongezium.registry import Mapping

_MOST_HELD_BYTES = 1 << 30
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


class HeldChunks:
    """Chunks that wait, on disk, for the stream to pass them."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Chunk, int]] = deque()
        self._file: IO[bytes] | None = None
        self._read = self._written = 0

    @property
    def oldest(self) -> Chunk | None:
        """The next chunk, without its events."""
        return self._waiting[0][0] if self._waiting else None

    @property
    def full(self) -> bool:
        return self._written >= _MOST_HELD_BYTES

    def hold(self, chunk: Chunk) -> None:
        packed = rawbson.document({"events": rawbson.array(b"\x03" + event for event in chunk.events)})
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (closed by `clear`)
        self._file.seek(self._written)
        self._written += self._file.write(packed)
        self._waiting.append((replace(chunk, events=[]), len(packed)))

    def release(self) -> Chunk:
        assert self._file
        chunk, size = self._waiting.popleft()
        self._file.seek(self._read)
        events = split(self._file.read(size), ("events",))
        self._read += size
        if not self._waiting:
            self.clear()
        return replace(chunk, events=events)

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._waiting.clear()
        self._file, self._read, self._written = None, 0, 0


class SnapshotReader:
    """One feed's open snapshot. It must see every event of its collection that the cursor returns."""

    def __init__(
        self, source: Source, mapping: Mapping, snapshot: Snapshot, supply: Callable[[Snapshot], KeySupply]
    ) -> None:
        self._source = source
        self._unread: Snapshot | None = snapshot
        self._unsent: Snapshot | None = snapshot
        self._supply = supply
        self._keys: KeySupply | None = None
        self._key = (("documentKey",), source.event_filter.key_style)
        self._changed = ChangedKeys(mapping)
        self._held = HeldChunks()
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

    def observe(self, events: list[bytes], token: Token) -> None:
        oldest = self._due or self._held.oldest
        self._changed.observe(events, oldest.read_at if oldest else token.time - 1)
        if not self._topic_runs_ahead:
            self._topic_runs_ahead = any(incomplete for (incomplete,) in extract(events, _INCOMPLETE))

    def next_chunk(self, token: Token) -> Chunk | None:
        """The next chunk that may be published with the stream at `token`."""
        try:
            return self._next_chunk(token)
        except OperationFailure as error:
            if (fault := ReadFault.of(error)) is None:
                raise
            if fault.lasting:
                raise fault.as_failure(f"{self._source.db}.{self._source.name}") from error
            self._try_later(fault)
            return None

    def close(self) -> None:
        self._held.clear()
        self._changed.close()
        if self._streamed:
            self._streamed.close()

    def _try_later(self, fault: ReadFault) -> None:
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

    def _next_chunk(self, token: Token) -> Chunk | None:
        self.eager = False
        if not self._due and self._held.oldest and self._is_passed(self._held.oldest, token):
            self._due = self._held.release()
        if not self._due:
            if self._unread is None or self._held.full:
                return None
            chunk = self._next(self._unread, token)
            if not self._rereading:
                self.refused = None
            if chunk is None:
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

    def _up_to_date(self, chunk: Chunk, token: Token) -> list[bytes] | None:
        """The chunk's events as of `token`, or None until the stream has left a transaction."""
        if not self._changed:
            return chunk.events
        rows = extract(chunk.events, (self._key, (("operationType",), Style.TEXT)))
        changed = self._changed.among([key for key, _ in rows], chunk.read_at)
        # A delete is never owed: a later event means that the document was there again.
        owed = {
            key: (event, changed[key])
            for event, (key, operation) in zip(chunk.events, rows, strict=True)
            if key in changed and operation == "read" and changed[key].settled_at <= chunk.read_at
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
            for event, (key, _) in zip(chunk.events, rows, strict=True)
            if key in images or key not in changed
        ]

    def _next(self, snapshot: Snapshot, token: Token) -> Chunk | None:
        if snapshot.stage == "copy":
            return self._source.copy(snapshot, token)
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
