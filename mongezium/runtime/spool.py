"""Parts on disk, with enough about their feeds to go on reading after a restart while Kafka is down.

Nothing here is trusted: the publisher sends a part only if it follows on from the checkpoint in Kafka.
"""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bson.errors import BSONError

from mongezium.faults import Fault
from mongezium.formats import rawbson
from mongezium.formats.transcode import Style, extract, split
from mongezium.kafka.checkpoint import Checkpoint, pack_position, unpack_position
from mongezium.kafka.cluster import Topic
from mongezium.position import FeedId, Position, Token
from mongezium.runtime.feed import Feed, Kind, Part
from mongezium.runtime.plan import FeedSpec
from mongezium.runtime.spool_files import Damaged, FrameQueue
from mongezium.runtime.tally import Tally
from mongezium.source.slicing import Share

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stored:
    """A part as it is read back."""

    checkpoint: Checkpoint
    topic: Topic
    sharded: bool
    share: Share
    other_slicings: str
    start: Position
    end: Position
    kind: Kind
    current_at: float
    made_at: float


def encode_part(part: Part) -> bytes:
    feed, topic = part.feed, part.feed.topic
    # The monotonic clock does not outlast a reboot.
    to_unix = time.time() - time.monotonic()
    about = {
        "checkpoint": feed.checkpoint.encode().decode(),
        "topic": [topic.name, topic.id, topic.partitions, topic.limit],
        "sharded": feed.sharded,
        "inherited": [[str(other), token.data] for other, token in feed.share.inherited],
        "otherSlicings": feed.other_slicings,
        "start": pack_position(part.start),
        "end": pack_position(part.end),
        "kind": part.kind,
        "times": [part.current_at + to_unix, part.made_at + to_unix],
    }
    events = rawbson.array(b"\x03" + event for event in part.events)
    return rawbson.document({"about": rawbson.raw(json.dumps(about)), "events": events})


def decode_part(payload: bytes) -> tuple[Stored, list[bytes]]:
    try:
        return _stored(json.loads(extract([payload], ((("about",), Style.TEXT),))[0][0])), split(payload, ("events",))
    except (
        Fault,
        BSONError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise Damaged(f"a frame is not a part ({type(error).__name__})") from error


def _stored(about: dict[str, Any]) -> Stored:
    checkpoint = Checkpoint.decode(about["checkpoint"].encode(), "The spool")
    name, topic_id, partitions, limit = about["topic"]
    identity = FeedId.parse(checkpoint.feed)
    inherited = tuple((FeedId.parse(other), Token.of({"_data": data})) for other, data in about["inherited"])
    current_at, made_at = (each - time.time() + time.monotonic() for each in about["times"])
    return Stored(
        checkpoint,
        Topic(name, topic_id, partitions, {"max.message.bytes": str(int(limit))}),
        about["sharded"],
        Share(identity.slice, identity.slices, inherited),
        about["otherSlicings"],
        unpack_position(about["start"]),
        unpack_position(about["end"]),
        about["kind"],
        current_at,
        made_at,
    )


class Spool:
    def __init__(self, frames: FrameQueue) -> None:
        self.frames = frames
        # By feed id: the feed whose parts these are, how many are unread, and what an earlier process left.
        self._feeds: dict[str, Feed] = {}
        self._unread: Counter[str] = Counter()
        self._unwanted: Counter[str] = Counter()
        self._left: dict[str, tuple[Stored, Stored]] = {}

    @property
    def has_unclaimed(self) -> bool:
        return bool(self._left)

    def recover(self, alive: Callable[[], None]) -> None:
        try:
            for payload in self.frames.recover():
                stored, _ = decode_part(payload)
                feed = stored.checkpoint.feed
                self._left[feed] = self._left.get(feed, (stored,))[0], stored
                self._unread[feed] += 1
                alive()
        except (Damaged, OSError) as damage:
            self._give_up(damage)

    def restore(self, spec: FeedSpec, tally: Tally) -> Feed | None:
        """The feed as an earlier process left it, if that process had spooled any of it."""
        if spec.id not in self._left:
            return None
        first, last = self._left.pop(spec.id)
        # No publisher epoch is 0, so the checkpoint is read from Kafka before anything is sent.
        feed = Feed(
            spec, tally, last.sharded, last.share, last.end, first.checkpoint, last.topic, 0, last.other_slicings
        )
        feed.sent, tally.current_at = self._unread[spec.id], first.current_at
        if last.end.collection is None and not last.end.snapshot:
            feed.leave()
        self._feeds[spec.id] = feed
        log.info("%s: going on from the spool.", spec.namespace)
        return feed

    def forget_unclaimed(self) -> None:
        for feed in self._left:
            log.warning("The spool's changes for %s are dropped, as this group no longer has that feed.", feed)
            self._unwanted[feed] = self._unread.pop(feed)
        self._left = {}

    def save(self, parts: list[Part], in_memory: bool) -> None:
        if parts:
            self.frames.append([encode_part(part) for part in parts], in_memory)
        for part in () if in_memory else parts:
            self._feeds[part.feed.spec.id] = part.feed
            self._unread[part.feed.spec.id] += 1

    def load(self) -> Part | None:
        """The next unread part, or None if no feed wants it. After `Damaged` the spool is empty."""
        try:
            stored, events = decode_part(self.frames.read())
            name = stored.checkpoint.feed
            if not (self._unread[name] or self._unwanted[name]):
                raise Damaged("a frame is not the one that was written")
        except Damaged as damage:
            self._give_up(damage)
            raise
        if self._unwanted[name]:
            self._unwanted[name] -= 1
            return None
        self._unread[name] -= 1
        feed = self._feeds[name]
        size = sum(map(len, events))
        return Part(feed, stored.start, stored.end, stored.kind, events, size, stored.current_at, stored.made_at)

    def _give_up(self, reason: Exception) -> None:
        log.error("The spool is dropped, as %s. Its changes are read from the oplog again.", reason)
        for name, feed in self._feeds.items():
            if self._unread[name]:
                feed.abandon()
                feed.settled += self._unread[name]
        self._feeds, self._unread, self._unwanted, self._left = {}, Counter(), Counter(), {}
        self.frames.clear()
