"""What is kept of each record and document, and the verdict on one key."""

import hashlib
import json
import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

from mongezium.buckets import Buckets
from mongezium.records import Change, Format

Kind = Literal["missing", "stale", "ghost"]
KINDS: tuple[Kind, ...] = ("missing", "stale", "ghost")
# In place of a feed's index, for a record on a shared topic that does not say whose it is.
ANYONE = -1
ABSENT = bytes(16)

_PACKED = struct.Struct("<BiQ16s?")


class Seen(IntEnum):
    RECORD = 0
    TOMBSTONE = 1
    DOCUMENT = 2


class Sighting(NamedTuple):
    what: int
    feed: int
    # The cluster time of a record's resume token or of a snapshot read; 0 where there is none.
    time: int
    digest: bytes
    incomplete: bool = False

    def pack(self) -> bytes:
        return _PACKED.pack(*self)


class Difference(NamedTuple):
    # "changed": the key was written after its document was read, so the two say nothing about each other.
    kind: Kind | Literal["changed"]
    feed: int
    key: bytes
    incomplete: bool


def digest_of(codec: Format, value: bytes) -> bytes:
    """Equal for records of equal documents, whatever their op. ValueError if the value is not of this format."""
    return digest(read(codec, value))


def read(codec: Format, value: bytes) -> Change:
    try:
        return codec.read(value)
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("not a record of this format") from error


def digest(change: Change) -> bytes:
    if change.op == "d":
        return ABSENT
    text = json.dumps(change.after, sort_keys=True, default=repr)
    return hashlib.blake2b(text.encode(), digest_size=len(ABSENT)).digest()


def by_key(buckets: Buckets) -> Iterator[tuple[bytes, list[Sighting]]]:
    """Each key's latest sightings: at most a record and a document for each feed."""
    for entries in buckets.entries():
        latest: dict[bytes, list[Sighting]] = defaultdict(list)
        for key, packed in entries:
            _supersede(latest[key], Sighting(*_PACKED.unpack(packed)))
        yield from latest.items()


def _supersede(known: list[Sighting], new: Sighting) -> None:
    if new.what == Seen.TOMBSTONE:
        # It repeats the deletion just before it, which unlike a tombstone names its collection.
        if any(old.what == Seen.RECORD and (old.time, old.digest) == (new.time, ABSENT) for old in known):
            return
        new = new._replace(what=Seen.RECORD)
    known[:] = [old for old in known if old.what != new.what or new.feed not in (old.feed, ANYONE)]
    known.append(new)


def judge(key: bytes, sightings: list[Sighting], now: float = math.inf) -> Iterator[Difference]:
    """A record later than MongoDB's `now` is from before a restore, and excuses nothing."""
    records = {each.feed: each for each in sightings if each.what == Seen.RECORD}
    documents = {each.feed: each for each in sightings if each.what == Seen.DOCUMENT}
    present = {each.digest for each in documents.values()} - {ABSENT}
    unowned = records.get(ANYONE)
    for feed in sorted(documents.keys() | records.keys()):
        record, document = records.get(feed, unowned), documents.get(feed)
        has = record.digest if record else ABSENT
        wants = document.digest if document else ABSENT
        if feed == ANYONE:
            fine = has == ABSENT or bool(present) or len(records) > 1
        else:
            fine = has == wants or (feed not in records and (wants == ABSENT or has in present))
        if fine:
            continue
        read_at = document.time if document else min((each.time for each in documents.values()), default=0)
        if record and 0 < read_at < record.time <= now:
            yield Difference("changed", feed, key, False)
        else:
            kind: Kind = "missing" if has == ABSENT else "ghost" if wants == ABSENT else "stale"
            yield Difference(kind, feed, key, bool(record and record.incomplete))
