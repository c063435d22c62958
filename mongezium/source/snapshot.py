"""Copies a collection in chunks between the batches of its change stream.

With P the stream's position, a chunk is read as of T, one tick before P. Keys that the stream has
reported after T are left out, because that event carried the document. So a snapshot never takes a
key back in time, needs no writes to the source, and cannot outlast the oplog.
"""

import tempfile
import time
import uuid
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from bson import Binary
from bson.raw_bson import RawBSONDocument
from pymongo.errors import OperationFailure

from mongezium.formats import rawbson
from mongezium.formats.transcode import Style, extract, split
from mongezium.position import Snapshot, Token
from mongezium.source.connection import Client, raw_command, timestamp
from mongezium.source.events import EventMaker
from mongezium.source.sizing import BatchSizer
from mongezium.source.slicing import Share

# T is not readable yet, or no longer, or the collection was another one then: the stream must move on.
_TRY_LATER = frozenset({26, 72, 175, 239, 246, 250, 272, 361})
_MOST_HELD_BYTES = 1 << 30
_ID = ((("_id",), Style.RAW),)
_KEY = ((("documentKey",), Style.KEY),)
_TIME_AND_KEY = ((("clusterTime",), Style.INT), *_KEY)
_SERVER_TIME = ((("$clusterTime", "clusterTime"), Style.INT),)


@dataclass(frozen=True)
class Source:
    client: Client
    db: str
    name: str
    uuid: bytes | None
    sharded: bool
    share: Share
    chunk_size: int | None = None

    def as_of(self, token: Token) -> dict[str, Any]:
        options: dict[str, Any] = {"readConcern": {"level": "snapshot", "atClusterTime": timestamp(token.time - 1)}}
        if self.uuid:
            # Without it, a dropped collection would read as an empty one.
            options["collectionUUID"] = Binary.from_uuid(uuid.UUID(bytes=self.uuid))
        return options


@dataclass(frozen=True, slots=True)
class Chunk:
    events: list[bytes]
    # What remains to be done once these events are published.
    remaining: Snapshot | None
    read_at: int
    # A cross-shard transaction is visible before its events; they have all come once P passes this.
    safe_after: int = 0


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

    def __init__(self, source: Source, snapshot: Snapshot) -> None:
        self._source = source
        self._unread: Snapshot | None = snapshot
        self._sizer = BatchSizer(source.chunk_size)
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
        self._changed.update((key, at) for at, key in extract(events, _TIME_AND_KEY) if at > horizon)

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
        rows = zip(chunk.events, extract(chunk.events, _KEY), strict=True)
        return [event for event, (key,) in rows if self._changed.get(key, 0) <= chunk.read_at]

    def _read(self, token: Token) -> Chunk | None:
        if self._unread is None or (self._held and self._held.full):
            return None
        try:
            chunk = self._copy(self._unread, token)
        except OperationFailure as error:
            if error.code not in _TRY_LATER:
                raise
            self.refused = self.refused or (time.monotonic(), (error.details or {}).get("codeName", ""))
            return None
        self.refused = None
        self._unread = chunk.remaining
        return chunk

    def _copy(self, snapshot: Snapshot, token: Token) -> Chunk:
        if snapshot.upper is None:
            newest, server_time = self._find(token, {}, sort={"_id": -1}, limit=1, projection={"_id": 1})
            if not newest:
                return Chunk([], None, token.time - 1, server_time)
            total = self._source.client[self._source.db][self._source.name].estimated_document_count()
            snapshot = replace(snapshot, upper=extract(newest, _ID)[0][0], total=total // self._source.share.slices)
        documents, server_time = self._find(
            token, _range(snapshot, self._source.share), sort={"_id": 1}, limit=self._sizer.count
        )
        self._sizer.observe(len(documents), sum(map(len, documents)))
        ids = [value for (value,) in extract(documents, _ID)]
        events = EventMaker(self._source.db, self._source.name, token).reads(documents, ids)
        finished = not ids or ids[-1] == snapshot.upper
        remaining = None if finished else replace(snapshot, last=ids[-1], copied=snapshot.copied + len(ids))
        return Chunk(events, remaining, token.time - 1, server_time)

    def _find(self, token: Token, query: dict[str, Any], limit: int, **options: Any) -> tuple[list[bytes], int]:
        source = self._source
        command = {
            "find": source.name,
            "filter": query,
            "limit": limit,
            "batchSize": limit,
            "singleBatch": True,
        }
        reply = raw_command(source.client, source.db, command | options | source.as_of(token))
        return split(reply, ("cursor", "firstBatch")), extract([reply], _SERVER_TIME)[0][0]


def _range(snapshot: Snapshot, share: Share) -> dict[str, Any]:
    # `$expr` compares across BSON types, as the index does; a plain `$gt` sees only ids of one type.
    bounds = [("$lte", snapshot.upper), ("$gt", snapshot.last)]
    within = [{"$expr": {test: ["$_id", _literal(value)]}} for test, value in bounds if value is not None]
    within += share.of_documents()
    return {"$and": [*within, RawBSONDocument(snapshot.query)] if snapshot.query else within}


def _literal(value: bytes) -> RawBSONDocument:
    return RawBSONDocument(rawbson.document({"$literal": value}))
