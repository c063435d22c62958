"""A mapping from key to bytes that may be far larger than memory: written once, then read bucket by bucket."""

import struct
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Self

_ENTRIES_PER_BUCKET = 200_000
_MOST_BUCKETS = 256
_LENGTHS = struct.Struct("<II")


class Buckets:
    """Entries go to unnamed temporary files by the hash of their key, so one key's entries stay together, in order."""

    def __init__(self, expected: int) -> None:
        count = min(_MOST_BUCKETS, expected // _ENTRIES_PER_BUCKET + 1)
        self._open = ExitStack()
        self._files = [self._open.enter_context(tempfile.TemporaryFile()) for _ in range(count)]  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def add(self, key: bytes, value: bytes) -> None:
        self._files[hash(key) % len(self._files)].write(_LENGTHS.pack(len(key), len(value)) + key + value)

    def entries(self) -> Iterator[Iterator[tuple[bytes, bytes]]]:
        """For each bucket, its entries in the order that they were added."""
        for file in self._files:
            file.seek(0)
            yield _entries(file)

    def newest(self) -> Iterator[dict[bytes, bytes]]:
        """For each bucket, the last value of each of its keys."""
        return (dict(entries) for entries in self.entries())


def _entries(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    read = file.read
    while head := read(_LENGTHS.size):
        key_length, value_length = _LENGTHS.unpack(head)
        yield read(key_length), read(value_length)
