"""The publisher commits a group's backlog to Kafka, and finds out what stuck when a commit goes wrong."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mongezium.capture.buffer.backlog import Backlog
from mongezium.capture.commit import FeedCommit, reconcile
from mongezium.capture.feed import Batch, Feed
from mongezium.errors import Fault, TransientFault
from mongezium.errors.retry import Backoff, Reporter
from mongezium.errors.rules import explain
from mongezium.failpoints import Failpoint, reach
from mongezium.kafka.writer import Records, TopicRefused, Writer
from mongezium.registry import Registry
from mongezium.state.checkpoint_store import CheckpointStore, StoredState, state_key

if TYPE_CHECKING:
    from mongezium.capture.pipeline import Piping

_COMMIT_BYTES = 8 << 20
_STAGE_SECONDS = 1.0
_SLOW_SECONDS = 3.0
_UNASSIGNED = TransientFault(
    "kafka_unreachable",
    "Kafka has not confirmed that this group is still this worker's.",
    "Check the brokers and the network; the worker keeps trying.",
)


class _GiveUp(Exception):
    """The commit in hand is no longer wanted."""


class Publisher(threading.Thread):
    def __init__(
        self,
        group: str,
        store: CheckpointStore,
        registry: Callable[[], Registry],
        backlog: Backlog,
        may_publish: Callable[[], bool],
        changed: Callable[[], None],
    ) -> None:
        super().__init__(name=f"publisher-{group}", daemon=True)
        settings = store.cluster.settings
        self.writer_id = settings.transactional_id(group) if settings.transactional else ""
        # Rises with every new producer. A feed's checkpoint is trusted only in the epoch that read it.
        self.epoch = 0
        self.fault: Fault | None = None
        self.alive_at = time.monotonic()
        self._store = store
        self._registry = registry
        self._pipings: dict[Feed, Piping] = {}
        self._backlog = backlog
        self._may_publish = may_publish
        self._changed = changed
        self._writer: Writer | None = None
        self._batch_limit = 1 << 20
        self._in_hand: list[Feed] = []
        self._in_doubt: dict[Feed, FeedCommit] = {}
        self._busy_since = time.monotonic()
        self._stop_at: float | None = None
        self._backoff = Backoff()
        self._reporter = Reporter(f"Publishing group {group}")
        self._stage_reporter = Reporter(f"A pipeline of group {group}")

    @property
    def connected(self) -> bool:
        return self._writer is not None

    def finish(self, within: float) -> None:
        """Commit what has been read, as far as time allows, and end."""
        self._stop_at = time.monotonic() + within

    def run(self) -> None:
        while not self._finished():
            self._alive()
            try:
                self._step()
            except _GiveUp:
                self._disconnect()
            except Exception as error:
                self._disconnect()
                self._recover_from(explain(error))
        self._disconnect()
        for piping in self._pipings.values():
            piping.close()

    def _finished(self) -> bool:
        return self._stop_at is not None and (self._backlog.empty or time.monotonic() > self._stop_at)

    def _step(self) -> None:
        writer = self._writer or self._connect()
        batches = self._backlog.peek(_COMMIT_BYTES, timeout=0.25)
        if batches:
            self._busy_since = time.monotonic()
            if not self.writer_id:
                # Without transactions, this is all that stops a worker whose work has moved.
                self._await_assignment()
            reach(Failpoint.BEFORE_ENCODE)
            self._verify(batches)
            commits, taken = self._prepare(batches)
            self._busy_since = time.monotonic()
            self._commit(writer, commits)
            self._backlog.release(taken)
        for feed in [feed for feed in self._pipings if feed.draining and feed.drained]:
            self._pipings.pop(feed).close()
        if self.fault:
            self.fault = None
            self._backoff.reset()
            self._reporter.recovered()

    def _connect(self) -> Writer:
        # A timeout and real fencing look the same, so only the assignment says whether to take the id back.
        self._busy_since = time.monotonic()
        self._await_assignment()
        writer = Writer(self._store.cluster.settings, self.writer_id or None, self._batch_limit)
        try:
            writer.fence_predecessor(self._waiting_to_take_over)
            self._require_assignment()
        except BaseException:
            writer.close()
            raise
        self.epoch += 1
        self._writer = writer
        self._changed()
        return writer

    def _disconnect(self) -> None:
        writer, self._writer, self._in_hand = self._writer, None, []
        if writer:
            writer.close()

    def _verify(self, batches: list[Batch]) -> None:
        """After a failed commit, only Kafka knows what was written."""
        doubted = {batch.feed for batch in batches if batch.feed.epoch != self.epoch and not batch.feed.discarded}
        if not doubted:
            return
        topics = self._store.topics({feed.spec.topic for feed in doubted}, None)
        wanted = {feed.spec.id: topic for feed in doubted if not isinstance(topic := topics[feed.spec.topic], Fault)}
        found = self._store.settled(wanted, self.writer_id, self._alive) if wanted else {}
        for feed in doubted:
            result = found.get(feed.spec.id) or topics[feed.spec.topic]
            if isinstance(result, StoredState):
                reconcile(feed, result, self._in_doubt.pop(feed, None))
                feed.epoch = self.epoch
            elif isinstance(result, Fault):
                feed.discard(result)

    def _prepare(self, batches: list[Batch]) -> tuple[list[FeedCommit], int]:
        """Also returns how many of the batches they take. Stages run here, before a transaction is open."""
        commits: dict[Feed, FeedCommit] = {}
        taken, deadline = 0, time.monotonic() + _STAGE_SECONDS
        for batch in batches:
            if self._pipings and taken and time.monotonic() > deadline:
                break
            feed, taken = batch.feed, taken + 1
            if feed.discarded:
                continue
            self._fit_batches(feed.topic.limit)
            try:
                if feed not in commits:
                    commits[feed] = self._new_commit(feed)
                commits[feed].add(batch)
            except _GiveUp:
                feed.discard()
            except Exception as error:
                feed.discard(explain(error))
            feed.stage_fault = None
        for piping in self._pipings.values():
            self._fit_batches(piping.destinations.smallest_limit or self._batch_limit)
        return [commit for feed, commit in commits.items() if not commit.empty and not feed.discarded], taken

    def _fit_batches(self, limit: int) -> None:
        # The broker measures whole batches, and a producer's batch size is fixed when it is made.
        if limit < self._batch_limit:
            self._batch_limit = limit
            raise _GiveUp

    def _new_commit(self, feed: Feed) -> FeedCommit:
        # A feed from the spool has not been through opening.
        feed.format.prepare()
        limit = self._store.cluster.settings.client_limit
        if not feed.spec.mapping.pipeline:
            return FeedCommit(feed, limit)
        if feed not in self._pipings:
            from mongezium.capture.pipeline import Piping

            self._pipings[feed] = Piping(feed, self._registry(), self._store, partial(self._stage_waits, feed))
        return self._pipings[feed].commit(feed, limit)

    def _stage_waits(self, feed: Feed, fault: Fault | None) -> None:
        self._alive()
        if self._finished() or feed.discarded or (fault and feed.draining):
            raise _GiveUp
        feed.stage_fault = fault
        if fault:
            self._stage_reporter.report(fault)

    def _commit(self, writer: Writer, commits: list[FeedCommit]) -> None:
        if not commits:
            return
        self._in_hand = [commit.feed for commit in commits]
        self._in_doubt = {commit.feed: commit for commit in commits}
        deliveries = [commit.delivery() for commit in commits]
        state = None
        if self._store.state.topic:
            keys: list[bytes | None] = [state_key(feed.spec.id) for feed in self._in_hand]
            values: list[bytes | None] = [delivery.checkpoint for delivery in deliveries]
            state = Records(self._store.state.name, keys, values, [None] * len(keys), [0] * len(keys))
        try:
            writer.commit(
                deliveries, [records for commit in commits for records in commit.extras], state, self._waiting
            )
        except TopicRefused as refusal:
            culprits = [
                commit.feed
                for commit in commits
                if refusal.topic in (commit.feed.spec.topic, *(records.topic for records in commit.extras))
            ]
            topic = self._store.topics({refusal.topic}, None)[refusal.topic]
            for feed in culprits:
                # A limit that was lowered a moment ago is no reason to wait for an operator.
                feed.discard(refusal if topic == feed.topic or refusal.topic != feed.spec.topic else None)
            raise _GiveUp if culprits else refusal from None
        self._in_hand, self._in_doubt = [], {}
        for commit in commits:
            commit.committed()

    def _await_assignment(self) -> None:
        while not self._may_publish():
            self._waiting(_UNASSIGNED)
            time.sleep(0.05)

    def _require_assignment(self) -> None:
        if not self._may_publish():
            raise _GiveUp

    def _waiting_to_take_over(self, fault: Fault) -> None:
        self._waiting(fault)
        self._require_assignment()

    def _alive(self) -> None:
        self.alive_at = time.monotonic()

    def _waiting(self, fault: Fault) -> None:
        self._alive()
        if self._finished() or any(feed.discarded for feed in self._in_hand):
            raise _GiveUp
        if self.alive_at - self._busy_since > _SLOW_SECONDS:
            self.fault = fault
            self._reporter.report(fault)

    def _recover_from(self, fault: Fault) -> None:
        self.fault = fault
        self._reporter.report(fault)
        resume_at = time.monotonic() + self._backoff.step()
        while time.monotonic() < resume_at and not self._finished():
            time.sleep(0.05)
