"""The batches that have been read and not yet committed: bounded in bytes, and overflowing to the spool."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

from mongezium.capture.buffer.budget import MemoryBudget
from mongezium.capture.buffer.files import Damaged
from mongezium.capture.buffer.spool import Spool
from mongezium.capture.feed import Batch, Feed
from mongezium.capture.spec import FeedSpec
from mongezium.capture.stats import FeedStats
from mongezium.errors import Fault
from mongezium.errors.retry import Reporter
from mongezium.mongo.sizing import ASSUMED_DOCUMENT_BYTES

log = logging.getLogger(__name__)

# Even a heartbeat takes memory, so a long outage must fill the backlog too.
_BATCH_OVERHEAD = 1024
_EVENT_OVERHEAD = 64
# Enough for the commit under way, the one being encoded and some chunks more. The rest is left to the stream.
_CONGESTED_SHARE = 0.8
# A batch that has waited this long goes to disk, or a kill would lose what the oplog may no longer hold.
_LATE_SECONDS = 2.0
_REPLAY_SECONDS = 0.1


def weight(batch: Batch) -> int:
    return batch.size + _BATCH_OVERHEAD + _EVENT_OVERHEAD * len(batch.events)


class Backlog:
    """In order: `_head` in memory, the spool's unread batches, and `_tail`, which waits for room in either."""

    def __init__(self, spool: Spool | None = None, budget: MemoryBudget | None = None) -> None:
        self.spool = spool
        self.share = (budget or MemoryBudget()).join()
        # Why the spool takes no more.
        self.fault: Fault | None = None
        self._event_bytes = ASSUMED_DOCUMENT_BYTES
        self._head: deque[Batch] = deque()
        self._tail: deque[Batch] = deque()
        self._head_size = 0
        # How many batches at the front of `_head` are in the spool too.
        self._saved = 0
        self._changed = threading.Condition()
        self._reporter = Reporter("Spooling")

    @property
    def size(self) -> int:
        return self.share.backlog_bytes

    @property
    def most_events(self) -> int:
        """How many events a reader should ask for at once. They are few while many groups are behind."""
        return max(1, self.share.most_batch // self._event_bytes)

    @property
    def empty(self) -> bool:
        with self._changed:
            return not (self._head or self._tail or self._unread)

    @property
    def congested(self) -> bool:
        """Snapshots wait while this holds: unlike the oplog, a collection can be read later."""
        return self.size >= self.share.most_backlog * _CONGESTED_SHARE or self._saved > 0 or self._unread > 0

    @property
    def _unread(self) -> int:
        return self.spool.frames.unread if self.spool else 0

    def restore(self, spec: FeedSpec, stats: FeedStats) -> Feed | None:
        with self._changed:
            if self.spool is None:
                return None
            self.spool.parking.recover(spec.id)
            return self.spool.restore(spec, stats)

    def replay(self, feed: Feed) -> Iterator[None]:
        """Queue what is parked for a newly opened feed. Yields whenever it is time to let other work in."""
        if self.spool is None:
            return
        batches, pause_at = self.spool.parking.replay(feed), time.monotonic() + _REPLAY_SECONDS
        while not feed.ending:
            if time.monotonic() > pause_at or not self.wait_for_room(0):
                yield
                pause_at = time.monotonic() + _REPLAY_SECONDS
                continue
            with self._changed:
                try:
                    self.put([next(batches)])
                except StopIteration:
                    self.spool.parking.discard_if_sent(feed)
                    return
                except Damaged as reason:
                    log.warning("%s: its parked changes are dropped, as %s.", feed.spec.namespace, reason)
                    self.spool.parking.discard(feed.spec.id)
                    return

    def forget_unrestored(self) -> None:
        """No further feed will be restored. Until this, the spool is not read."""
        with self._changed:
            if self.spool:
                self.spool.forget_unrestored()

    def wait_for_room(self, timeout: float) -> bool:
        with self._changed:
            self._flow()
            return self._changed.wait_for(
                lambda: self.size < self.share.most_backlog or bool(self.spool and not self._tail), timeout
            )

    def note_read(self, events: list[bytes]) -> None:
        """Size the next read by all that the cursor returned, whether or not a feed keeps it."""
        if events:
            self._event_bytes = sum(map(len, events)) // len(events) + _EVENT_OVERHEAD
            self.share.note_use()

    def put(self, batches: list[Batch]) -> None:
        if batches:
            with self._changed:
                self._tail.extend(batches)
                self.share.backlog_bytes += sum(map(weight, batches))
                if any(batch.events for batch in batches):
                    self.share.note_use()
                self._flow()
                self._changed.notify_all()

    def peek(self, most_bytes: int, timeout: float, skip: int = 0) -> list[Batch]:
        """The oldest batches but `skip`. They stay until `release`, so a failed commit can be tried again."""
        with self._changed:
            self._load(most_bytes, skip)
            self._changed.wait_for(lambda: len(self._head) > skip, timeout)
            taken: list[Batch] = []
            for batch in islice(self._head, skip, None):
                most_bytes -= weight(batch)
                if taken and most_bytes < 0:
                    break
                taken.append(batch)
            return taken

    def release(self, count: int) -> None:
        """Be done with the oldest batches. Those that were spooled and not sent are parked."""
        with self._changed:
            if self.spool and self._saved:
                self.spool.park_unsent(list(islice(self._head, min(count, self._saved))))
            for _ in range(count):
                batch = self._head.popleft()
                if self.spool:
                    self.spool.parking.discard_if_sent(batch.feed)
                batch.feed.sending.batches += 1
                self.share.backlog_bytes -= (freed := weight(batch))
                self._head_size -= freed
                if self.spool and self._saved:
                    self._saved -= 1
                    self.spool.frames.release()
            self._flow()
            self._changed.notify_all()

    def save(self) -> None:
        """Put all that is left in the spool, if there is one."""
        with self._changed:
            self._flow(everything=True)

    def _flow(self, everything: bool = False) -> None:
        most = self.share.most_backlog if self.spool and self._tail else math.inf
        while self._tail and not self._unread and self._head_size < most:
            self._take(self._tail.popleft())
        late = self._head and time.monotonic() - self._head[0].made_at > _LATE_SECONDS
        try:
            if self.spool and (self._tail or late or everything):
                self._spill(self.spool)
        except Fault as fault:
            self.fault = fault
            self._reporter.report(fault)
        else:
            self.fault = None
            self._reporter.recovered()

    def _spill(self, spool: Spool) -> None:
        # The head goes too: after a kill, the spool is of use only if it starts at Kafka's checkpoint.
        while self._saved < len(self._head):
            some = list(islice(self._head, self._saved, self._saved + 64))
            spool.save(some, in_memory=True)
            self._saved += len(some)
        spool.save(list(self._tail), in_memory=False)
        self.share.backlog_bytes -= sum(map(weight, self._tail))
        self._tail.clear()

    def _load(self, wanted: int, skip: int) -> None:
        spool = self.spool
        if spool is None or spool.has_unrestored:
            return
        if spool.frames.unread:
            wanted += sum(map(weight, islice(self._head, skip)))
        while spool.frames.unread and self._head_size < wanted:
            try:
                batch = spool.load()
            except Damaged:
                self._saved = 0
                break
            if batch is None:
                spool.frames.release_last_read()
            else:
                self._take(batch)
                self._saved += 1
                self.share.backlog_bytes += weight(batch)
        self._flow()

    def _take(self, batch: Batch) -> None:
        self._head.append(batch)
        self._head_size += weight(batch)
