"""The publisher commits a task's backlog to Kafka, and finds out what stuck when a commit goes wrong."""

import time
from collections.abc import Callable
from functools import partial

from mongezium.capture.buffer.backlog import Backlog
from mongezium.capture.commit import FeedCommit, reconcile
from mongezium.capture.encode import Encoder
from mongezium.capture.encode_chain import ChainEncoder
from mongezium.capture.feed import Batch, Feed
from mongezium.delivery.session import GiveUp, Session
from mongezium.delivery.task import Loop
from mongezium.errors import Fault
from mongezium.errors.retry import Reporter, Retries
from mongezium.errors.rules import explain
from mongezium.failpoints import Failpoint, reach
from mongezium.kafka.writer import Records, TopicRefused
from mongezium.registry import Registry
from mongezium.state import kinds
from mongezium.state.checkpoint_store import CheckpointStore, StoredState

_COMMIT_BYTES = 8 << 20
_STAGE_SECONDS = 1.0


class Publisher(Loop):
    def __init__(
        self,
        group: str,
        store: CheckpointStore,
        registry: Callable[[], Registry],
        backlog: Backlog,
        is_assigned: Callable[[], bool],
        opened: Callable[[], None],
    ) -> None:
        super().__init__(f"publisher-{group}")
        self.session = Session(store.cluster.settings, group, is_assigned, self._waiting)
        self._store = store
        self._registry = registry
        self._backlog = backlog
        self._opened = opened
        # Those that hold connections or know other topics. A plain encoder is made for each commit.
        self._encoders: dict[Feed, Encoder] = {}
        self._in_hand: list[Feed] = []
        self._in_doubt: dict[Feed, FeedCommit] = {}
        self._stop_at: float | None = None
        self._retries = Retries(f"Publishing group {group}")
        self._stage_reporter = Reporter(f"A pipeline of group {group}")

    @property
    def fault(self) -> Fault | None:
        return self._retries.fault

    def finish(self, within: float) -> None:
        """Commit what has been read, as far as time allows, and end."""
        self._stop_at = time.monotonic() + within

    def run(self) -> None:
        while not self._finished():
            self.beat()
            if not self._retries.due:
                time.sleep(0.05)
                continue
            try:
                self._publish()
                self._retries.succeed()
            except GiveUp:
                self._close_session()
            except Exception as error:
                self._close_session()
                self._retries.fail(explain(error))
        self._close_session()
        for encoder in self._encoders.values():
            encoder.close()

    def _publish(self) -> None:
        if not self.session.is_open:
            self.session.open()
            self._opened()
        if batches := self._backlog.peek(_COMMIT_BYTES, timeout=0.25):
            if not self.session.transactional_id:
                # Without transactions, this is all that stops a worker whose work has moved.
                self.session.await_assignment()
            reach(Failpoint.BEFORE_ENCODE)
            self._verify_checkpoints(batches)
            # All encoding comes before the transaction opens, so that no slow stage can time it out.
            commits, taken = self._encode(batches)
            self._commit(commits)
            # Only now, so that a failed commit can be tried again.
            self._backlog.release(taken)
        for feed in [feed for feed in self._encoders if feed.ending and not feed.unsent]:
            self._encoders.pop(feed).close()

    def _verify_checkpoints(self, batches: list[Batch]) -> None:
        """After a failed commit, only Kafka knows what was written."""
        epoch = self.session.epoch
        doubted = {each.feed for each in batches if each.feed.sending.epoch != epoch and not each.feed.discarded}
        if not doubted:
            return
        described = self._store.topics({name for feed in doubted if (name := feed.spec.own_topic)}, None)
        topics = {feed: feed.spec.topic_among(described) for feed in doubted}
        wanted = {feed.spec.id: topic for feed, topic in topics.items() if not isinstance(topic, Fault)}
        found = self._store.read_fenced(wanted, self.session.transactional_id, self.beat) if wanted else {}
        for feed in doubted:
            result = found.get(feed.spec.id) or topics[feed]
            if isinstance(result, StoredState):
                reconcile(feed, result, self._in_doubt.pop(feed, None))
                feed.sending.epoch = epoch
            elif isinstance(result, Fault):
                feed.discard(result)

    def _encode(self, batches: list[Batch]) -> tuple[list[FeedCommit], int]:
        """Each feed's share of the next commit, and how many of the batches they take."""
        commits: dict[Feed, FeedCommit] = {}
        taken, deadline = 0, time.monotonic() + _STAGE_SECONDS
        for batch in batches:
            if self._encoders and taken and time.monotonic() > deadline:
                break
            feed, taken = batch.feed, taken + 1
            if feed.discarded:
                continue
            self.session.fit(feed.topic.limit)
            try:
                if feed not in commits:
                    commits[feed] = FeedCommit(feed, self._encoder(feed))
                commits[feed].add(batch)
            except GiveUp:
                feed.discard()
            except Exception as error:
                feed.discard(explain(error))
            feed.sending.fault = None
        for encoder in self._encoders.values():
            self.session.fit(encoder.smallest_limit)
        return [commit for feed, commit in commits.items() if not commit.empty and not feed.discarded], taken

    def _encoder(self, feed: Feed) -> Encoder:
        # A feed from the spool has not been opened, which would have done this.
        feed.format.prepare()
        if feed in self._encoders:
            return self._encoders[feed]
        if feed.spec.mapping.pipeline:
            from mongezium.capture.encode_pipeline import PipelineEncoder

            encoder = PipelineEncoder(feed, self._registry(), self._store, partial(self._stage_waits, feed))
            self._encoders[feed], feed.sending.batch_limit = encoder, encoder.batch_limit
        elif feed.spec.mapping.converted:
            self._encoders[feed] = ChainEncoder(feed, self._store)
        else:
            return Encoder(feed, self._store.cluster.settings.client_limit)
        return self._encoders[feed]

    def _commit(self, commits: list[FeedCommit]) -> None:
        if not commits:
            return
        self._in_hand = [commit.feed for commit in commits]
        self._in_doubt = {commit.feed: commit for commit in commits}
        deliveries = [commit.delivery() for commit in commits]
        state = Records(self._store.state.name)
        for feed, delivery in zip(self._in_hand, deliveries, strict=True):
            state.add(kinds.POSITION.key(feed.spec.id), delivery.checkpoint)
        state.spread(1)
        extras = [records for commit in commits for records in commit.extras.values()]
        try:
            self.session.commit(deliveries, extras, state if self._store.state.topic else None)
        except TopicRefused as refusal:
            raise GiveUp if self._discard_refused(commits, refusal) else refusal from None
        self._in_hand, self._in_doubt = [], {}
        for commit in commits:
            commit.committed()

    def _discard_refused(self, commits: list[FeedCommit], refusal: TopicRefused) -> bool:
        """Returns whether any feed wrote to that topic. The others can then go on."""
        feeds = [commit.feed for commit in commits if refusal.topic in (commit.feed.spec.own_topic, *commit.extras)]
        topic = self._store.topics({refusal.topic}, None)[refusal.topic]
        for feed in feeds:
            # A limit that was lowered a moment ago is no reason to wait for an operator.
            feed.discard(refusal if topic == feed.topic or refusal.topic != feed.spec.own_topic else None)
        return bool(feeds)

    def _close_session(self) -> None:
        self._in_hand = []
        self.session.close()

    def _finished(self) -> bool:
        return self._stop_at is not None and (self._backlog.empty or time.monotonic() > self._stop_at)

    def _waiting(self, fault: Fault | None) -> None:
        self.beat()
        if self._finished() or any(feed.discarded for feed in self._in_hand):
            raise GiveUp
        if fault:
            self._retries.report(fault)

    def _stage_waits(self, feed: Feed, fault: Fault | None) -> None:
        self.beat()
        if self._finished() or feed.discarded or (fault and feed.ending):
            raise GiveUp
        feed.sending.fault = fault
        if fault:
            self._stage_reporter.report(fault)
