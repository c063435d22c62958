"""Copies a collection in chunks between the batches of its change stream.

With P the stream's position, a chunk is read as of T, one tick before P. Keys that the stream has
reported after T are left out, because that event carried the document. So a snapshot never takes a
key back in time, needs no writes to the source, and cannot outlast the oplog.
"""

import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from pymongo.errors import OperationFailure

from mongezium.formats import rawbson
from mongezium.formats.transcode import Style, extract, split
from mongezium.position import Snapshot, Token, time_of
from mongezium.source.chunks import Chunk, Source

# T is not readable yet, or no longer, or the collection was another one then: the stream must move on.
_TRY_LATER = frozenset({26, 72, 175, 239, 246, 250, 272, 361})
_MOST_HELD_BYTES = 1 << 30


class KeySupply(Protocol):
    def peek(self) -> list[bytes] | None:
        """Some document keys: None while they are not known yet, and none when all are done."""

    def advance(self) -> None:
        """Those keys are dealt with."""


class HeldChunks:
    """Chunks that wait, on disk, for the stream to pass them."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Chunk, int]] = deque()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as this object)
        self._read = self._written = 0

    @property
    def oldest_read(self) -> int | None:
        return self._waiting[0][0].read_at if self._waiting else None

    @property
    def full(self) -> bool:
        return self._written >= _MOST_HELD_BYTES

    def hold(self, chunk: Chunk) -> None:
        packed = rawbson.document({"events": rawbson.array(b"\x03" + event for event in chunk.events)})
        self._file.seek(self._written)
        self._written += self._file.write(packed)
        self._waiting.append((replace(chunk, events=[]), len(packed)))

    def release(self, token: Token) -> Chunk | None:
        if not self._waiting or self._waiting[0][0].safe_after >= token.time:
            return None
        chunk, size = self._waiting.popleft()
        self._file.seek(self._read)
        events = split(self._file.read(size), ("events",))
        self._read += size
        if not self._waiting:
            self._read = self._written = self._file.truncate(0)
        return replace(chunk, events=events)

    def close(self) -> None:
        self._file.close()


class SnapshotReader:
    """One feed's open snapshot. It must see every event of its collection that the cursor returns."""

    def __init__(self, source: Source, snapshot: Snapshot, supply: Callable[[Snapshot], KeySupply]) -> None:
        self._source = source
        self._unread: Snapshot | None = snapshot
        self._supply = supply
        self._keys: KeySupply | None = None
        self._key = (("documentKey",), source.shaper.key_style)
        self._changed: dict[bytes, int] = {}
        self._held = HeldChunks() if source.sharded else None
        # False while there is nothing to do until the stream moves.
        self.eager = True
        # Since when (monotonic clock), and why, every read has been refused.
        self.refused: tuple[float, str] | None = None

    def observe(self, events: list[bytes], token: Token) -> None:
        oldest = self._held and self._held.oldest_read
        horizon = oldest or token.time - 1
        if not oldest:
            self._changed = {key: at for key, at in self._changed.items() if at > horizon}
        rows = extract(events, ((("clusterTime",), Style.INT), self._key))
        self._changed.update((key, at) for at, key in rows if at > horizon)

    def next_chunk(self, token: Token) -> Chunk | None:
        """The next chunk that may be published with the stream at `token`."""
        self.eager = True
        chunk = self._held.release(token) if self._held else None
        if chunk is None:
            chunk = self._read(token)
            if chunk is None:
                self.eager = False
                return None
            if self._held:
                self._held.hold(chunk)
                return None
        return replace(chunk, events=self._unchanged(chunk))

    def close(self) -> None:
        if self._held:
            self._held.close()

    def _unchanged(self, chunk: Chunk) -> list[bytes]:
        if not self._changed:
            return chunk.events
        rows = zip(chunk.events, extract(chunk.events, (self._key,)), strict=True)
        return [event for event, (key,) in rows if self._changed.get(key, 0) <= chunk.read_at]

    def _read(self, token: Token) -> Chunk | None:
        if self._unread is None or (self._held and self._held.full):
            return None
        try:
            chunk = self._next(self._unread, token)
        except OperationFailure as error:
            if error.code not in _TRY_LATER:
                raise
            self.refused = self.refused or (time.monotonic(), (error.details or {}).get("codeName", ""))
            return None
        self.refused = None
        if chunk:
            self._unread = chunk.remaining
        return chunk

    def _next(self, snapshot: Snapshot, token: Token) -> Chunk | None:
        if snapshot.stage == "copy":
            return self._source.copy(snapshot, token)
        self._keys = self._keys or self._supply(snapshot)
        keys = self._keys.peek()
        # One tick before a drop, the documents are all still there.
        if keys is None or (self._source.uuid is None and token.time <= time_of(snapshot.sweep_before or token.data)):
            return None
        if not keys:
            return Chunk([], None, token.time - 1)
        resend = snapshot.stage == "keys"
        remaining = replace(snapshot, copied=snapshot.copied + len(keys)) if resend else snapshot
        chunk = self._source.check(keys, remaining, token, resend)
        self._keys.advance()
        return chunk
