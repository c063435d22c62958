"""A group's parts on disk, from which it goes on reading after a restart while Kafka is down.

Nothing here is trusted: the publisher sends a part only if it follows on from the checkpoint in Kafka.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable

from mongezium.runtime.feed import Feed, Part
from mongezium.runtime.parking import Parking
from mongezium.runtime.plan import FeedSpec
from mongezium.runtime.spool_files import Damaged, FrameQueue
from mongezium.runtime.spool_parts import Stored, decode_part, encode_part
from mongezium.runtime.tally import Tally

log = logging.getLogger(__name__)


class Spool:
    def __init__(self, frames: FrameQueue, parking: Parking) -> None:
        self.frames = frames
        self.parking = parking
        # By feed id: the feed whose parts these are, how many are unread, and what an earlier process left.
        self._feeds: dict[str, Feed] = {}
        self._unread: Counter[str] = Counter()
        self._unwanted: Counter[str] = Counter()
        self._left: dict[str, tuple[Stored, Stored]] = {}

    @property
    def size(self) -> int:
        return self.frames.size + self.parking.size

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
            log.warning("The spool's changes for %s are parked, as this group no longer has that feed.", feed)
            self._unwanted[feed] = self._unread.pop(feed)
        self._left = {}

    def save(self, parts: list[Part], in_memory: bool) -> None:
        if parts:
            self.frames.append([encode_part(part) for part in parts], in_memory)
        for part in () if in_memory else parts:
            self._feeds[part.feed.spec.id] = part.feed
            self._unread[part.feed.spec.id] += 1

    def park_unsent(self, parts: list[Part]) -> None:
        """Before these parts leave the queue, keep each that its feed's checkpoint has not passed."""
        unsent = defaultdict(list)
        for part in parts:
            if not part.feed.checkpoint.position.token.covers(part.end.token.data):
                unsent[part.feed.spec.id].append((part.end.token, encode_part(part)))
        for feed, encoded in unsent.items():
            self.parking.park(feed, encoded)

    def load(self) -> Part | None:
        """The next unread part, or None if no feed wants it. After `Damaged` the spool is empty."""
        try:
            stored, events = decode_part(payload := self.frames.peek())
            name = stored.checkpoint.feed
            if not (self._unread[name] or self._unwanted[name]):
                raise Damaged("a frame is not the one that was written")
        except Damaged as damage:
            self._give_up(damage)
            raise
        if self._unwanted[name]:
            self.parking.park(name, [(stored.end.token, payload)])
        self.frames.advance()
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
