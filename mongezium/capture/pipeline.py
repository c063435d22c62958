"""A mapping's pipeline, between the format and the commit. Imported only for a mapping that has one."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NoReturn

from mongezium.capture.commit import FeedCommit
from mongezium.capture.feed import Batch, Feed
from mongezium.delivery.destinations import Destinations
from mongezium.delivery.record import Record, add_record
from mongezium.errors import Fault
from mongezium.kafka.headers import TOKEN_HEADER, token_headers
from mongezium.kafka.writer import Records
from mongezium.mongo.connection import Connections
from mongezium.position import Position
from mongezium.records import Binding, Encoded
from mongezium.registry import Registry
from mongezium.stages.environment import make_environment
from mongezium.stages.pipeline import Outcome, Pipeline, Rejection
from mongezium.state.checkpoint_store import CheckpointStore

# Room in a dead letter for all but its payload.
_STUB_BYTES = 4096


class Piping:
    """One feed's open pipeline."""

    def __init__(
        self, feed: Feed, registry: Registry, store: CheckpointStore, waiting: Callable[[Fault | None], None]
    ) -> None:
        spec = feed.spec
        style = Binding(spec.mapping, spec.db, spec.collection, spec.topic).json_style
        self.pipeline = Pipeline(spec.mapping.pipeline, registry.name, spec.mapping.name, style)
        self.destinations = Destinations(store, spec.create_topics)
        self._connections = Connections()
        try:
            self.pipeline.open(make_environment(registry, self._connections, store.cluster, waiting, _no_state))
        except BaseException:
            self.close()
            raise
        feed.batch_limit = self.pipeline.batch_limit

    def commit(self, feed: Feed, client_limit: int) -> FeedCommit:
        return _PipedCommit(feed, client_limit, self)

    def close(self) -> None:
        self.pipeline.close()
        self._connections.keep_only(set())


def _no_state(collection: str) -> NoReturn:
    raise AssertionError("the registry refuses a stage with state in a mapping")


class _PipedCommit(FeedCommit):
    def __init__(self, feed: Feed, client_limit: int, piping: Piping) -> None:
        super().__init__(feed, client_limit)
        self._piping = piping

    def _add_events(self, batch: Batch) -> Position:
        encoded, halting = self.feed.format.encode(batch.events), not self.feed.spec.dead_letter_topic
        refused = [Rejection(Record(None, None, (), index), fault) for index, fault in encoded.refused.items()]
        stop = min(encoded.refused) if halting and refused else len(encoded.keys)
        outcome = self._run(batch, encoded, stop)
        rejected, end = sorted(refused + outcome.rejected, key=lambda each: each.record.origin), batch.end
        if halting and rejected:
            record, fault = rejected[0]
            cure = f"{fault.cure} Then restart the mapping. Or set `onError: dead_letter` to go on without it."
            count, end = self._halt(batch, record.origin, Fault("pipeline_halted", fault.cause, cure))
            if self._piping.pipeline.sums_up and not (again := self._run(batch, encoded, count)).rejected:
                outcome = again
            outcome, rejected = outcome.before(count), []
        for record, fault in rejected:
            self._dead_letter(encoded, record.origin, fault, self._payload(record))
        self._append_outcome(outcome, encoded, batch.start)
        return end

    def _run(self, batch: Batch, encoded: Encoded, stop: int) -> Outcome:
        halting = not self.feed.spec.dead_letter_topic
        outcome = self._piping.pipeline.run(list(self._inputs(encoded, stop)), halting)
        return self._deliverable(outcome, len(replace(self.checkpoint, position=batch.end).encode()))

    def _inputs(self, encoded: Encoded, stop: int) -> Iterator[Record]:
        tombstones = self.feed.spec.mapping.tombstone
        tokens = token_headers(encoded.tokens, self.feed.spec.mapping.format)
        for index, (key, value, token) in enumerate(zip(encoded.keys[:stop], encoded.values, tokens, strict=False)):
            headers = ((TOKEN_HEADER, token),)
            if value is not None:
                yield Record(key, value, headers, index)
            if tombstones and encoded.ops[index] == "d" and index not in encoded.refused:
                yield Record(key, None, headers, index)

    def _deliverable(self, outcome: Outcome, checkpoint_bytes: int) -> Outcome:
        own, destinations = self.feed.spec.topic, self._piping.destinations
        kept = Outcome(rejected=outcome.rejected)
        for record in outcome.outputs:
            if fault := destinations.objection(own, record, checkpoint_bytes):
                kept.rejected.append(Rejection(record, fault))
            else:
                kept.outputs.append(record)
        for topic, record in outcome.sent:
            if fault := destinations.objection(topic, record, checkpoint_bytes if topic == own else 0):
                kept.rejected.append(Rejection(record, fault))
            elif topic == own:
                # Every record of the feed's own topic must come before its checkpoint.
                kept.outputs.append(record)
            else:
                kept.sent.append((topic, record))
        kept.outputs.sort(key=lambda each: each.origin)
        return kept

    def _payload(self, record: Record) -> dict[str, object]:
        if record.value is None:
            return {}
        payload = json.loads(record.value)
        sized = record._replace(value=json.dumps(payload).encode())
        too_large = self._piping.destinations.objection(self.dead_letters.topic, sized, _STUB_BYTES)
        return {"payloadOmitted": "It is too large for this topic."} if too_large else {"payload": payload}

    def _append_outcome(self, outcome: Outcome, encoded: Encoded, start: Position) -> None:
        first = len(self._records.keys)
        for record in outcome.outputs:
            add_record(self._records, record)
        for topic, record in outcome.sent:
            add_record(self.sent.setdefault(topic, Records(topic)), record)
        self._announce_gap(first, start)
        counted = [each for each in (*outcome.outputs, *(record for _, record in outcome.sent)) if each.value]
        self._count(
            replace(
                encoded, values=[each.value for each in counted], ops=[encoded.ops[each.origin] for each in counted]
            )
        )
