"""Turns one feed's batches into the records and the checkpoint of a commit."""

import json
import logging
import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mongezium.capture.feed import Batch, Feed
from mongezium.capture.read.events import position_before
from mongezium.capture.start.slices import other_slicings
from mongezium.errors import Fault
from mongezium.failpoints import Failpoint, reach
from mongezium.kafka.cluster import Topic
from mongezium.kafka.headers import GAP_HEADER, token_headers
from mongezium.kafka.writer import Delivery, Records
from mongezium.position import Position
from mongezium.records import Encoded
from mongezium.records.key_text import key_text
from mongezium.state.checkpoint import Checkpoint
from mongezium.state.checkpoint_store import StoredState

log = logging.getLogger(__name__)

# Kafka's framing of a batch and a record, our header names, and a gap header.
_FRAMING_BYTES = 384


class TooLarge(Fault):
    def __init__(self, feed: Feed, key: bytes, size: int, client_limit: int) -> None:
        topic = feed.topic
        limit, setting = min(
            (topic.limit, f"max.message.bytes of topic {topic.name}"),
            (client_limit, "`message.max.bytes` under `stream.producer`"),
        )
        super().__init__(
            "record_too_large",
            f"{feed.spec.namespace}: the record for key {key_text(key)[:200]} takes {size} bytes "
            f"with its headers, and the limit is {limit}.",
            f"Raise {setting} to at least {size}; the mapping then goes on by itself. "
            "Or set `onError: dead_letter` to go on without this record.",
        )
        self._topic = topic

    def still_holds(self, topic: Topic) -> bool:
        return (topic.id, topic.limit) == (self._topic.id, self._topic.limit)


class FeedCommit:
    def __init__(self, feed: Feed, client_limit: int) -> None:
        self.feed = feed
        self.checkpoint = feed.checkpoint
        # Why the feed stops once this commit is made.
        self.fault: Fault | None = None
        self.dead_letters = Records(feed.spec.dead_letter_topic or "")
        # What a pipeline sends elsewhere, by topic.
        self.sent: dict[str, Records] = {}
        self._stubbed: list[Fault] = []
        self._client_limit = client_limit
        self._records = Records(feed.spec.topic)
        self._counts: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()
        self._incomplete = 0
        self._damaged: list[bytes] = []
        self._first: Batch | None = None
        self._current_at = feed.stats.current_at

    @property
    def extras(self) -> list[Records]:
        return [self.dead_letters, *self.sent.values()]

    @property
    def empty(self) -> bool:
        return self._first is None

    def add(self, batch: Batch) -> None:
        if self.fault or not self._follows(batch):
            return
        self._first = self._first or batch
        end = batch.end
        if batch.events:
            end = self._add_events(batch)
        self._current_at = self._current_at if self.fault else batch.current_at
        self.checkpoint = replace(self.checkpoint, position=end)

    def delivery(self) -> Delivery:
        first = self._first
        assert first
        self.checkpoint = replace(self.checkpoint, saved_ms=int(time.time() * 1000))
        if partition := self.feed.spec.partition:
            self._records.partitions = [partition.partition_id] * len(self._records.keys)
        else:
            self._records.spread(self.checkpoint.partitions)
        return Delivery(
            self._records,
            self.checkpoint.encode(),
            replace(self.feed.checkpoint, position=first.start).encode,
        )

    def committed(self) -> None:
        feed, stats = self.feed, self.feed.stats
        _log_snapshot(feed, self._first.start if self._first else feed.position, self.checkpoint)
        feed.checkpoint = self.checkpoint
        stats.records.update(self._counts)
        if self._counts:
            stats.last_record_at = time.time()
        stats.bytes.update(self._sizes)
        stats.incomplete += self._incomplete
        stats.damaged += len(self._damaged)
        stats.committed(self.checkpoint, self._current_at)
        for key in self._damaged[:10]:
            log.warning(
                "%s: document %s holds invalid UTF-8, sent as U+FFFD.",
                feed.spec.namespace,
                key_text(key)[:200],
            )
        stats.dead_letters += len(self._stubbed)
        for fault in self._stubbed[:10]:
            cure = f"Once that is cured, run `mongezium resend {feed.spec.mapping.name}`."
            log.error(
                "%s A stub is on topic %s. %s", fault.cause, self.dead_letters.topic, cure, extra={"code": fault.code}
            )
        if self.fault:
            feed.discard(self.fault)
        feed.started = True

    def _follows(self, batch: Batch) -> bool:
        """Only a batch that starts exactly at the last checkpoint may be sent."""
        at = self.checkpoint.position
        if batch.start.mark == at.mark:
            return True
        already_committed = batch.end.run == at.run and batch.end.number <= at.number
        if not already_committed and batch.end.run == self.feed.run:
            # Someone else has moved the checkpoint, so what was read no longer applies.
            self.feed.discard()
        return False

    def _add_events(self, batch: Batch) -> Position:
        encoded = self.feed.format.encode(batch.events)
        refused = self._refused(encoded, batch)
        if not refused or self.feed.spec.dead_letter_topic:
            for index, fault in refused.items():
                self._dead_letter(encoded, index, fault)
            self._append(encoded.without(refused), batch.start)
            return batch.end
        index = min(refused)
        count, end = self._halt(batch, index, refused[index])
        if count:
            self._append(self.feed.format.encode(batch.events[:count]), batch.start)
        return end

    def _halt(self, batch: Batch, index: int, fault: Fault) -> tuple[int, Position]:
        """Stop short of this event. Returns how many can be sent, and the position after them."""
        self.fault = fault
        count, end = position_before(batch.events, index, batch.start, batch.end, batch.kind == "snapshot")
        # Under a run of its own, the shortened batch cannot be taken for the whole one.
        return count, replace(end, number=batch.end.number, run=secrets.token_hex(4))

    def _refused(self, encoded: Encoded, batch: Batch) -> dict[int, Fault]:
        """By index: the records that cannot be delivered, and why."""
        limit = min(self.feed.topic.limit, self._client_limit)
        headers = _FRAMING_BYTES + len(replace(self.checkpoint, position=batch.end).encode())
        columns: tuple[Sequence[bytes | None], ...] = encoded.keys, encoded.values, encoded.tokens
        if headers + sum(max(_lengths(column), default=0) for column in columns) <= limit:
            return encoded.refused
        sizes = (headers + sum(_lengths(record)) for record in zip(*columns, strict=True))
        return encoded.refused | {
            index: TooLarge(self.feed, encoded.keys[index], size, self._client_limit)
            for index, size in enumerate(sizes)
            if size > limit
        }

    def _dead_letter(self, encoded: Encoded, index: int, fault: Fault, more: dict[str, object] | None = None) -> None:
        spec, key, token = self.feed.spec, encoded.keys[index], encoded.tokens[index]
        stub = {
            "mapping": spec.mapping.name,
            "namespace": spec.namespace,
            "topic": spec.topic,
            "key": key_text(key),
            "op": encoded.ops[index],
            "resumeToken": json.loads(token),
            "size": len(encoded.values[index] or b""),
            "reason": fault.cause,
        }
        self.dead_letters.add(key, json.dumps(stub | (more or {})).encode(), token)
        self._stubbed.append(fault)

    def _append(self, encoded: Encoded, start: Position) -> None:
        reach(Failpoint.ENCODED, self.feed.spec.collection, encoded)
        if not encoded.keys:
            return
        records, first = self._records, len(self._records.keys)
        tokens = token_headers(encoded.tokens, self.feed.spec.mapping.format)
        tombstones = self.feed.spec.mapping.tombstone and "d" in encoded.ops
        if tombstones or None in encoded.values:
            for key, value, token, op in zip(encoded.keys, encoded.values, tokens, encoded.ops, strict=True):
                if value is not None:
                    records.add(key, value, token)
                if tombstones and op == "d":
                    records.add(key, None, token)
        else:
            records.keys += encoded.keys
            records.values += encoded.values
            records.tokens += tokens
        self._announce_gap(first, start)
        self._count(encoded)

    def _announce_gap(self, first: int, start: Position) -> None:
        if start.gap and start.gaps > self.checkpoint.gaps_announced and len(self._records.keys) > first:
            self._records.headers[first].append((GAP_HEADER, json.dumps(start.gap.describe())))
            self.checkpoint = replace(self.checkpoint, gaps_announced=start.gaps)

    def _count(self, encoded: Encoded) -> None:
        counts = Counter(encoded.ops)
        self._counts.update(counts)
        if len(counts) == 1:
            self._sizes[encoded.ops[0]] += sum(_lengths(encoded.values))
        else:
            for op, value in zip(encoded.ops, encoded.values, strict=True):
                self._sizes[op] += len(value or b"")
        self._incomplete += encoded.incomplete
        self._damaged += encoded.damaged


def reconcile(feed: Feed, found: StoredState, in_doubt: FeedCommit | None) -> None:
    """After a commit of unknown outcome, or a start from the spool: go on from what Kafka holds."""
    stored = found.checkpoint
    resliced = other_slicings(feed.spec.identity, found) != feed.other_slicings
    # A feed from the spool may have been read under other settings.
    if found.topic.id != feed.topic.id or resliced or feed.checkpoint.shape != feed.spec.shape:
        feed.discard()
    elif stored and in_doubt and stored.position.mark == in_doubt.checkpoint.position.mark:
        in_doubt.committed()
    elif stored and stored.position.mark == feed.checkpoint.position.mark:
        # Nothing has landed. After an edit of `slices`, what is stored under this mark is long out of date.
        pass
    # For a feed that comes from the spool, Kafka is the authority even where it knows less.
    elif stored and (stored.order >= feed.checkpoint.order or feed.epoch == 0):
        feed.checkpoint = replace(feed.checkpoint, position=stored.position, gaps_announced=stored.gaps_announced)
    feed.topic = found.topic


def _lengths(values: Iterable[bytes | None]) -> Iterator[int]:
    return map(len, filter(None, values))


def _log_snapshot(feed: Feed, start: Position, checkpoint: Checkpoint) -> None:
    namespace = feed.spec.namespace
    if not feed.started:
        doing = "snapshot and stream" if start.snapshot else "stream"
        log.info("%s: %s to topic %s.", namespace, doing, feed.spec.topic)
    if start.snapshot and not checkpoint.position.snapshot and checkpoint.position.collection:
        log.info("%s: the snapshot is complete.", namespace)
