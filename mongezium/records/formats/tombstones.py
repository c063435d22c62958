"""`tombstone: true`: a record without a value follows each delete, so that compaction removes the key."""

from mongezium.records.base import Encoded
from mongezium.records.formats.wrapper import Wrapper


class Tombstones(Wrapper):
    def encode(self, events: list[bytes]) -> Encoded:
        encoded = self.inner.encode(events)
        encoded.tombstones = True
        return encoded
