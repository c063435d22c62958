"""The loop of one task: read, run the stages, and commit outputs, state and offsets together."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from mongezium.delivery.destinations import Destinations
from mongezium.delivery.record import add_record
from mongezium.errors import Fault, TransientFault
from mongezium.errors.retry import Backoff, Reporter
from mongezium.errors.rules import UNKNOWN, explain
from mongezium.kafka.cluster import ClientErrors, Topic
from mongezium.kafka.reader import group_consumer
from mongezium.kafka.writer import Records, Writer
from mongezium.state.checkpoint_store import CheckpointStore
from mongezium.state.input_offsets import InputOffsets, Offsets
from mongezium.streams.input import InputReader, written_at
from mongezium.streams.spec import StreamSpec
from mongezium.streams.status import StreamStats
from mongezium.streams.work import Product, Work

log = logging.getLogger(__name__)

_REVIEW_SECONDS = 3.0
_SLOW_SECONDS = 3.0
_FIRST_FETCH_SECONDS = 30.0
# Trying these again unasked would only fail again at the same record, and repeat its side effects.
_AWAIT_OPERATOR = frozenset({UNKNOWN, "record_refused"})
_UNASSIGNED = TransientFault(
    "kafka_unreachable",
    "Kafka has not confirmed that this part is still this worker's.",
    "Check the brokers and the network; the worker keeps trying.",
)


class _GiveUp(BaseException):
    """Drop what is in hand, and start again from the last commit. No stage may take this for its own failure."""


class StreamTask(threading.Thread):
    def __init__(self, spec: StreamSpec, store: CheckpointStore, may_publish: Callable[[], bool]) -> None:
        super().__init__(name=spec.group, daemon=True)
        self.wanted = spec
        self.stats = StreamStats(spec)
        self.stopping = False
        self.alive_at = time.monotonic()
        self._store = store
        self._may_publish = may_publish
        self._batch_bytes = 1 << 20
        self._busy_since = self._retry_at = 0.0
        self._backoff = Backoff(first=0.25, longest=3.0)
        self._reporter = Reporter(spec.name)

    def want(self, spec: StreamSpec) -> None:
        if spec != self.wanted:
            self.wanted = spec

    def stop(self) -> None:
        self.stopping = True

    def run(self) -> None:
        stats = self.stats
        while not self.stopping:
            self.alive_at = time.monotonic()
            if self.wanted is not stats.spec:
                stats.started, stats.fault, self._retry_at = False, None, 0.0
                stats.spec = self.wanted
            if stats.rested is stats.spec or self.alive_at < self._retry_at:
                time.sleep(0.05)
                continue
            try:
                with ExitStack() as cleanup:
                    (self._come_to_rest if stats.spec.resting else self._work)(stats.spec, cleanup)
            except _GiveUp:
                pass
            except Exception as error:
                self._fail(explain(error))

    def _come_to_rest(self, spec: StreamSpec, cleanup: ExitStack) -> None:
        """A commit that was given up on, here or on another worker, could still land. Taking the id settles it."""
        self._await_assignment()
        try:
            self._take_over(spec, cleanup)
        except Exception as error:
            # A user that Kafka refuses has no commit under way, and must still be able to stop the part.
            if isinstance(explain(error), TransientFault):
                raise
        self.stats.rested, self.stats.fault = spec, None

    def _work(self, spec: StreamSpec, cleanup: ExitStack) -> None:
        """After any error all of this is made anew, so only what is committed lasts."""
        self._await_assignment()
        cluster, errors = self._store.cluster, ClientErrors()
        destinations = Destinations(self._store, spec.registry.create_topics)
        topic = destinations.source(spec.topic)
        for name in sorted(spec.outputs):
            if isinstance(found := destinations.topic(name), Fault):
                raise found
        self._fit_batches(destinations)
        writer = self._take_over(spec, cleanup)
        consumer = group_consumer(cluster.settings, spec.consumer_group, errors)
        cleanup.callback(consumer.close)
        bookmark = InputOffsets(self._store, consumer, spec.name, topic)
        committed = self.stats.offsets = self._within(topic, bookmark.read())
        work: Work
        if spec.parts:
            from mongezium.streams.parts import Streams

            work = Streams(spec, cluster, destinations, self._waiting_in_stage, cleanup)
            reader, time_of = InputReader(consumer, topic.name, committed), written_at
        else:
            from mongezium.streams.relay import Relay, due_at

            work = Relay(destinations)
            reader, time_of = InputReader(consumer, topic.name, committed, due_at), due_at
        review_at = time.monotonic() + _REVIEW_SECONDS
        fetch_by = time.monotonic() + _FIRST_FETCH_SECONDS
        while True:
            self._await_assignment()
            messages = reader.take(work.batch_limit)
            errors.raise_refusal()
            # Before any stage sees them: the consumer carries its old offsets into a recreated topic.
            if messages or time.monotonic() > review_at:
                self._review(topic, destinations)
                review_at = time.monotonic() + _REVIEW_SECONDS
            if messages:
                self.stats.working_on(min(map(time_of, messages)))
            product = work.run(messages)
            if self._fit_batches(destinations):
                raise _GiveUp
            offsets = reader.offsets(messages[max(0, product.halt.origin) :] if product.halt else [])
            if product.outputs or product.changelog or offsets != committed:
                self._busy_since = time.monotonic()
                bookmark.commit(writer, offsets, _by_topic(product), self._waiting)
                self._count(product, committed := offsets)
                work.committed()
            if product.halt:
                # Only the relay has no side effect that trying again would repeat.
                self._fail(product.halt.fault, for_good=bool(spec.parts))
                return
            # A part that failed at a message is not well just because it has yet to fetch it again.
            if (current_at := reader.current_at()) is not None:
                self._recover(current_at)
            elif messages:
                fetch_by = time.monotonic() + _FIRST_FETCH_SECONDS
            elif time.monotonic() > fetch_by:
                raise errors.silence()

    def _take_over(self, spec: StreamSpec, cleanup: ExitStack) -> Writer:
        def waiting(fault: Fault) -> None:
            self._waiting(fault)
            self._require_assignment()

        settings = self._store.cluster.settings
        writer_id = settings.transactional_id(spec.group) if settings.transactional else None
        writer = Writer(settings, writer_id, self._batch_bytes)
        cleanup.callback(writer.close)
        # A timeout and real fencing look the same, so only the assignment says whether to take the id back.
        self._require_assignment()
        writer.fence_predecessor(waiting)
        self._require_assignment()
        return writer

    def _fit_batches(self, destinations: Destinations) -> bool:
        """Returns whether a new producer is needed: its batch size is fixed when it is made."""
        earlier = self._batch_bytes
        self._batch_bytes = min(earlier, destinations.smallest_limit or earlier)
        return self._batch_bytes < earlier

    def _within(self, topic: Topic, offsets: Offsets) -> Offsets:
        bounds = self._store.cluster.offsets([(topic.name, partition) for partition in offsets])
        for (_, partition), (first, end) in bounds.items():
            if not first <= (offset := offsets[partition]) <= end:
                offsets[partition] = first
                if offset:
                    note = (
                        f"Partition {partition} of topic {topic.name} no longer had offset {offset}, so reading went "
                        f"on from its first, {first}. Raise the topic's retention."
                    )
                    self.stats.notes = self.stats.notes | {partition: note}
                    log.warning("%s: %s", self.stats.spec.name, note, extra={"code": "offset_gone"})
        return offsets

    def _review(self, topic: Topic, destinations: Destinations) -> None:
        """A consumer by assignment notices neither new partitions nor a recreated topic."""
        found = destinations.source(topic.name)
        if (found.id, found.partitions) != (topic.id, topic.partitions):
            raise _GiveUp

    def _count(self, product: Product, offsets: Offsets) -> None:
        self.stats.offsets, self.stats.committed_at = offsets, time.monotonic()
        now = time.time()
        for owner, topic, record, fault in product.outputs:
            count = self.stats.counts[owner]
            count.written_at[topic] = now
            if fault:
                count.dead_letters += 1
            else:
                count.records += 1
                count.bytes += len(record.key or b"") + len(record.value or b"")
        if letters := [each for each in product.outputs if each.fault]:
            _, topic, _, fault = letters[0]
            log.warning("Dead letters: %d. The first is on topic %s: %s", len(letters), topic, fault)

    def _await_assignment(self) -> None:
        self._busy_since = time.monotonic()
        self._waiting_in_stage(None)
        while not self._may_publish():
            self._waiting(_UNASSIGNED)
            time.sleep(0.05)

    def _require_assignment(self) -> None:
        if not self._may_publish():
            raise _GiveUp

    def _waiting(self, fault: Fault) -> None:
        self._waiting_in_stage(fault if time.monotonic() - self._busy_since > _SLOW_SECONDS else None)

    def _waiting_in_stage(self, fault: Fault | None) -> None:
        self.alive_at = time.monotonic()
        if self.stopping or self.wanted is not self.stats.spec:
            raise _GiveUp
        if fault:
            self.stats.fail(fault)
            self._reporter.report(fault)

    def _fail(self, fault: Fault, for_good: bool = False) -> None:
        self.stats.fail(fault)
        self._reporter.report(fault)
        wait = float("inf") if for_good or fault.code in _AWAIT_OPERATOR else self._backoff.step()
        self._retry_at = time.monotonic() + wait

    def _recover(self, current_at: float) -> None:
        self.stats.current_at, self.stats.started = current_at, True
        if self.stats.fault:
            self.stats.fault = None
            self._backoff.reset()
            self._reporter.recovered()


def _by_topic(product: Product) -> list[Records]:
    topics: dict[str, Records] = {}
    for _, topic, record, _ in product.outputs:
        if topic not in topics:
            topics[topic] = Records(topic)
        add_record(topics[topic], record)
    return [*topics.values(), *filter(None, [product.changelog])]
