"""A cursor group: its feeds' slots, its readers and its publisher, and the loop that tends them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from confluent_kafka import KafkaException

from mongezium.capture.buffer.backlog import Backlog
from mongezium.capture.buffer.files import FrameQueue, SpoolDirectory
from mongezium.capture.buffer.parking import Parking
from mongezium.capture.buffer.spool import Spool
from mongezium.capture.feed import Feed
from mongezium.capture.feed_state import FeedState
from mongezium.capture.publish import Publisher
from mongezium.capture.read.pool import ReaderPool
from mongezium.capture.read.reader import ReaderContext
from mongezium.capture.spec import FeedSpec
from mongezium.capture.start.opening import Admission, Applicant, note_partitions
from mongezium.errors import Fault
from mongezium.mongo.connection import Connections
from mongezium.registry import Registry
from mongezium.state.checkpoint_store import CheckpointStore
from mongezium.state.commands import Reset

_TICK_SECONDS = 0.5
_BUSY_TICK_SECONDS = 0.02
_REVIEW_SECONDS = 5.0
# Reading the settings of hundreds of topics every few seconds would be most of an idle worker's work.
_REVIEW_SECONDS_PER_FEED = 0.06
_LANE_STOP_SECONDS = 1.5
_FINAL_COMMIT_SECONDS = 3.5


@dataclass(frozen=True)
class Services:
    connections: Connections
    store: CheckpointStore
    registry: Callable[[], Registry]
    spool: SpoolDirectory | None
    unplanned_resets: Callable[[], dict[str, Reset]]

    def spool_of(self, group: str) -> Spool | None:
        if self.spool is None:
            return None
        deployment = self.store.cluster.settings.name
        return Spool(FrameQueue(self.spool, self.spool.folder_of(deployment, group)), Parking(self.spool, deployment))


class CaptureTask(threading.Thread):
    def __init__(self, name: str, services: Services, may_publish: Callable[[], bool]) -> None:
        super().__init__(name=f"group-{name}", daemon=True)
        self.group_name = name
        self.slots: dict[str, FeedState] = {}
        self.stopping = False
        self.alive_at = time.monotonic()
        self._services = services
        self._wake = threading.Event()
        self.backlog = Backlog(services.spool_of(name))
        self.publisher = Publisher(name, services.store, services.registry, self.backlog, may_publish, self._wake.set)
        context = ReaderContext(
            self.backlog, services.store, lambda: services.registry().heartbeat_seconds, self._wake.set
        )
        self.readers = ReaderPool(services.connections, context)
        self._wanted: tuple[dict[str, FeedSpec], bool] = {}, False
        self._applied: object = None
        # Slow questions to MongoDB and Kafka are asked here, one errand at a time, so that the loop never waits.
        self._errand: threading.Thread | None = None
        self._applicants: list[Applicant] = []
        # Admitted feeds, which join a reader once their parked changes are queued.
        self._replays: dict[Feed, Iterator[None]] = {}
        self._next_review = time.monotonic() + _REVIEW_SECONDS

    def want(self, specs: dict[str, FeedSpec], complete: bool) -> None:
        """`complete` is false while more feeds may yet turn up, such as those of a pattern."""
        self._wanted = specs, complete
        self._wake.set()

    def stop(self) -> None:
        self.stopping = True
        self._wake.set()

    def run(self) -> None:
        if self.backlog.spool:
            self.backlog.spool.recover(self._alive)
        self.publisher.start()
        while not self.stopping:
            self._alive()
            self._update_slots()
            self._take_in_admitted()
            self._replay_parked()
            self.readers.tend()
            settling = self._release_leavers() or bool(self._replays)
            self._send_errand()
            self._wake.wait(_BUSY_TICK_SECONDS if settling and self.publisher.fault is None else _TICK_SECONDS)
            self._wake.clear()
        self._wind_down()

    def _alive(self) -> None:
        self.alive_at = time.monotonic()

    def _update_slots(self) -> None:
        if (newest := self._wanted) is self._applied:
            return
        self._applied = wanted, complete = newest
        self.slots = self.slots | {feed: FeedState(spec) for feed, spec in wanted.items() if feed not in self.slots}
        for feed, slot in self.slots.items():
            if feed in wanted:
                slot.want(wanted[feed])
                self._restore(slot)
            else:
                slot.remove()
        if complete:
            self.backlog.forget_unrestored()

    def _restore(self, slot: FeedState) -> None:
        if feed := self.backlog.restore(slot.spec, slot.stats):
            slot.feed = feed
            self.readers.add(feed)
            if slot.spec.target != "RUNNING":
                slot.dismiss()

    def _take_in_admitted(self) -> None:
        if self._errand is not None:
            return
        for applicant in self._applicants:
            slot = self.slots[applicant.spec.id]
            slot.applying, slot.absent_at = False, applicant.absent_at
            if slot.removed or slot.spec != applicant.spec:
                continue
            if applicant.feed:
                slot.feed = applicant.feed
                self._replays[applicant.feed] = self.backlog.replay(applicant.feed)
            elif applicant.fault:
                slot.fail(applicant.fault)
        self._applicants = []

    def _replay_parked(self) -> None:
        for feed, replay in list(self._replays.items()):
            if next(replay, "done"):
                del self._replays[feed]
                self.readers.add(feed)

    def _release_leavers(self) -> bool:
        """Returns whether a feed is still on its way in or out."""
        settling = False
        for slot in self.slots.values():
            feed = slot.feed
            if feed is None:
                continue
            slot.follow_orders()
            if not feed.draining:
                if feed.started and slot.fault:
                    slot.recover()
            # Its checkpoint must not be read again while a commit could still move it.
            elif feed.drained and not self.readers.holds(feed) and feed not in self._replays:
                slot.feed, slot.lost = None, feed.lost or slot.lost
                if feed.fault and feed.spec == slot.spec:
                    slot.fail(feed.fault)
            else:
                settling = True
        if any(slot.removed for slot in self.slots.values()):
            self.slots = {
                feed: slot for feed, slot in self.slots.items() if not slot.removed or slot.feed or slot.applying
            }
        return settling

    def _send_errand(self) -> None:
        if self._errand is not None or self._applicants or not self.publisher.connected:
            return
        if time.monotonic() >= self._next_review:
            self._next_review = time.monotonic() + max(_REVIEW_SECONDS, len(self.slots) * _REVIEW_SECONDS_PER_FEED)
            feeds = [slot.feed for slot in self.slots.values() if slot.feed]
            self._start_errand(lambda: self._review(feeds))
            return
        # A mapping that has a new topic may go on from its last commit to the old one.
        draining = {slot.spec.namespace for slot in self.slots.values() if slot.removed and slot.feed}
        if due := [slot for slot in self.slots.values() if slot.due and slot.spec.namespace not in draining]:
            self._admit(due)

    def _admit(self, slots: list[FeedState]) -> None:
        services, publisher = self._services, self.publisher
        for slot in slots:
            slot.applying = True
        applicants = self._applicants = [
            Applicant(slot.spec, slot.stats, slot.lost, slot.absent_at, slot.fault) for slot in slots
        ]
        admission = Admission(
            services.connections, services.store, publisher.writer_id, publisher.epoch, services.unplanned_resets()
        )
        self._start_errand(lambda: admission.admit(applicants))

    def _start_errand(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                self._errand = None
                self._wake.set()

        errand = self._errand = threading.Thread(target=run, name=f"errand-{self.group_name}", daemon=True)
        errand.start()

    def _review(self, feeds: list[Feed]) -> None:
        """A producer does not notice that a topic was deleted, recreated or changed, so look now and then."""
        store = self._services.store
        # An outage is the publisher's to report, and the next review comes soon.
        with suppress(Fault, KafkaException):
            names = {name for feed in feeds for name in (feed.spec.topic, feed.spec.dead_letter_topic) if name}
            topics = store.topics(names, None)
            for feed in feeds:
                topic = topics[feed.spec.topic]
                dead_letters = topics.get(feed.spec.dead_letter_topic or "")
                if isinstance(topic, Fault) or isinstance(dead_letters, Fault) or topic.id != feed.topic.id:
                    feed.discard()
                else:
                    feed.topic = topic
                    note_partitions(feed.spec, feed.stats, feed.checkpoint, topic)

    def _wind_down(self) -> None:
        deadline = time.monotonic() + _LANE_STOP_SECONDS
        for reader in self.readers.stop():
            reader.join(max(0, deadline - time.monotonic()))
        self.publisher.finish(_FINAL_COMMIT_SECONDS)
        self.publisher.join(_FINAL_COMMIT_SECONDS)
        self.backlog.save()
        self.publisher.join()
