"""The spool on disk: a locked directory, and in it one queue of checksummed frames for each cursor group."""

import fcntl
import hashlib
import logging
import os
import shutil
import struct
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mongezium.errors import Fault, TransientFault

log = logging.getLogger(__name__)

VERSION = 1
_MAGIC = b"MONGEZIUM-SPOOL"
_FILE_HEADER = _MAGIC + bytes([VERSION])
_FRAME = struct.Struct("<II")
_SEGMENT_BYTES = 16 << 20


class Damaged(Exception):
    """What was written cannot be read back."""


class SpoolDirectory:
    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path = path
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        try:
            path.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._held = (path / "lock").open("w")
            fcntl.flock(self._held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            cause = f"Another worker is using the spool directory {path}."
            raise Fault("spool_locked", cause, "Give each worker a `spool.directory` of its own.") from None
        except OSError as error:
            cause = f"The spool directory {path} cannot be used: {error.strerror}."
            raise Fault("spool_unusable", cause, "Make it writable, or change `spool.directory`.") from None
        self.size = sum(each.stat().st_size for each in path.glob("*/*.spool"))

    def folder_of(self, deployment: str, group: str) -> Path:
        return self.path / f"group-{_digest(deployment, group)}"

    def parking_of(self, deployment: str, feed: str) -> Path:
        return self.path / f"parked-{_digest(deployment, feed)}"

    def reserve(self, size: int, capped: bool = True) -> None:
        with self._lock:
            if capped and size > 0 and self.size + size > self.max_bytes:
                raise TransientFault(
                    "spool_full",
                    f"The spool {self.path} has reached its {self.max_bytes} bytes, so reading is paused.",
                    "Bring Kafka back before the oplog rolls over, or raise `spool.maxBytes`.",
                )
            self.size += size

    def discard(self, folder: Path) -> None:
        self.reserve(-sum(each.stat().st_size for each in folder.glob("*.spool")))
        shutil.rmtree(folder, ignore_errors=True)


def _digest(deployment: str, name: str) -> str:
    # A name may hold any character.
    return hashlib.sha256(f"{deployment}/{name}".encode(errors="surrogatepass")).hexdigest()[:16]


@dataclass
class _Segment:
    path: Path
    size: int
    # Frames in it that are not yet released.
    frames: int = 0


def read_frames(path: Path, offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Each whole frame from `offset` on, with the offset after it. Raises `Damaged` where the good ones end."""
    with path.open("rb") as file:
        size, header = os.fstat(file.fileno()).st_size, file.read(len(_FILE_HEADER))
        if header != _FILE_HEADER:
            other_version = header.startswith(_MAGIC) and len(header) == len(_FILE_HEADER)
            raise Damaged(f"it is of version {header[-1]}" if other_version else "it is not a spool file")
        file.seek(max(offset, len(_FILE_HEADER)))
        while head := file.read(_FRAME.size):
            length, checksum = _FRAME.unpack(head.ljust(_FRAME.size, b"\0"))
            if len(head) < _FRAME.size or not 0 < length <= size - file.tell():
                raise Damaged("it is cut short")
            payload = file.read(length)
            if zlib.crc32(payload) != checksum:
                raise Damaged("a checksum is wrong")
            yield payload, file.tell()


class FrameQueue:
    """Frames are appended, then read, then released, each in order. A file goes once all its frames are released."""

    def __init__(self, directory: SpoolDirectory, folder: Path) -> None:
        self.unread = 0
        self.size = 0
        self._directory = directory
        self._folder = folder
        self._segments: deque[_Segment] = deque()
        self._cursor: tuple[Path, int] | None = None
        self._after_peeked: tuple[Path, int] | None = None
        self._number = 0

    def recover(self) -> Iterator[bytes]:
        """The frames that an earlier process left, up to the first damage. What follows that is removed."""
        damaged = False
        for path in sorted(self._folder.glob("*.spool")):
            found, segment = path.stat().st_size, _Segment(path, 0)
            try:
                for payload, end in () if damaged or not path.stem.isdecimal() else read_frames(path):
                    segment.frames, segment.size = segment.frames + 1, end
                    yield payload
            except Damaged as damage:
                log.warning("Spool file %s is used only in part, as %s. The rest is read from the oplog.", path, damage)
                damaged = True
            self._directory.reserve(segment.size - found)
            if segment.frames:
                os.truncate(path, segment.size)
                self._segments.append(segment)
                self._number = int(path.stem)
                self.unread += segment.frames
                self.size += segment.size
            else:
                path.unlink()

    def append(self, payloads: list[bytes], already_read: bool, capped: bool = True) -> None:
        """All or nothing, and on the disk when this returns. What only moves within the spool is not `capped`."""
        frames = b"".join(_FRAME.pack(len(payload), zlib.crc32(payload)) + payload for payload in payloads)
        fresh = not self._segments or self._segments[-1].size >= _SEGMENT_BYTES
        segment = _Segment(self._folder / f"{self._number + 1:012d}.spool", 0) if fresh else self._segments[-1]
        data = _FILE_HEADER + frames if fresh else frames
        self._directory.reserve(len(data), capped)
        try:
            self._write(segment, data)
        except OSError as error:
            self._directory.reserve(-len(data))
            raise TransientFault(
                "spool_full",
                f"The spool {self._directory.path} cannot be written ({error.strerror}), so reading is paused.",
                "Free space there, or bring Kafka back before the oplog rolls over.",
            ) from error
        if fresh:
            self._number += 1
            self._segments.append(segment)
        segment.size += len(data)
        segment.frames += len(payloads)
        self.size += len(data)
        if already_read:
            self._cursor = segment.path, segment.size
        else:
            self.unread += len(payloads)

    def scan(self) -> Iterator[bytes]:
        """Every frame, without counting any as read."""
        for segment in list(self._segments):
            try:
                yield from (payload for payload, _ in islice(read_frames(segment.path), segment.frames))
            except OSError as error:
                raise Damaged(f"{segment.path} is gone") from error

    def peek(self) -> bytes:
        """The next unread frame, which stays unread until `advance`."""
        path, offset = self._cursor or (Path(), 0)
        segment = next(each for each in self._segments if (each.path.name, each.size) > (path.name, offset))
        try:
            payload, end = next(read_frames(segment.path, offset if segment.path == path else 0))
        except (OSError, StopIteration) as error:
            raise Damaged(f"{segment.path} is gone or cut short") from error
        self._after_peeked = segment.path, end
        return payload

    def advance(self) -> None:
        self._cursor = self._after_peeked
        self.unread -= 1

    def release(self) -> None:
        """Be done with the oldest frame."""
        self._release_in(self._segments[0])

    def release_last_read(self) -> None:
        self._release_in(next(each for each in self._segments if self._cursor and each.path == self._cursor[0]))

    def _release_in(self, segment: _Segment) -> None:
        segment.frames -= 1
        if not segment.frames:
            self._segments.remove(segment)
            self._remove(segment)

    def clear(self) -> None:
        while self._segments:
            self._remove(self._segments.popleft())
        self._directory.discard(self._folder)
        self.unread = 0

    def _write(self, segment: _Segment, data: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with os.fdopen(os.open(segment.path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            # Past the known size there can only be the remains of a write that failed.
            file.truncate(segment.size)
            file.seek(segment.size)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not segment.size:
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _remove(self, segment: _Segment) -> None:
        segment.path.unlink(missing_ok=True)
        self.size -= segment.size
        self._directory.reserve(-segment.size)
