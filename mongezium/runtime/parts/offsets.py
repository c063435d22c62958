"""Shows and sets a unit's offsets, from any worker."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from mongezium.faults import Fault
from mongezium.kafka.bookmark import Bookmark, Offsets
from mongezium.kafka.cluster import REQUEST_SECONDS, ClientErrors, Topic, is_missing
from mongezium.kafka.intake import group_consumer
from mongezium.kafka.ledger import Ledger
from mongezium.kafka.writer import Writer
from mongezium.runtime.parts.plan import UnitSpec


class NoSuchOffsetError(ValueError):
    """Nothing was changed."""


def read_offsets(ledger: Ledger, spec: UnitSpec) -> Offsets:
    """A partition that would be read from its beginning is left out."""
    if (topic := _input(ledger, spec)) is None:
        return {}
    with _bookmark(ledger, spec, topic) as bookmark:
        return {partition: offset for partition, offset in bookmark.read().items() if offset}


def set_offsets(ledger: Ledger, spec: UnitSpec, changes: Mapping[int, int] | None) -> None:
    """For a unit at rest. None forgets them all."""
    settings, topic = ledger.cluster.settings, _input(ledger, spec)
    _check(ledger, spec, topic, changes or {})
    if topic is None:
        return
    deadline = time.monotonic() + REQUEST_SECONDS

    def waiting(fault: Fault) -> None:
        if time.monotonic() > deadline:
            raise fault

    # With the unit's own id, so that no commit of its last run can land afterwards.
    writer_id = settings.transactional_id(spec.group) if settings.transactional else None
    with closing(Writer(settings, writer_id)) as writer, _bookmark(ledger, spec, topic) as bookmark:
        writer.take_over(waiting)
        offsets = bookmark.read()
        bookmark.commit(writer, dict.fromkeys(offsets, 0) if changes is None else {**offsets, **changes}, [], waiting)


def _check(ledger: Ledger, spec: UnitSpec, topic: Topic | None, changes: Mapping[int, int]) -> None:
    if unknown := [each for each in changes if topic is None or not 0 <= each < topic.partitions]:
        raise NoSuchOffsetError(f"Topic {spec.topic} has no partition {unknown[0]}. Name one that it has.")
    for (_, partition), (_, end) in ledger.cluster.offsets([(spec.topic, each) for each in changes]).items():
        if not 0 <= changes[partition] <= end:
            cause = f"Partition {partition} of topic {spec.topic} has no offset {changes[partition]}."
            raise NoSuchOffsetError(f"{cause} Send one from 0 to {end}.")


def _input(ledger: Ledger, spec: UnitSpec) -> Topic | None:
    topic = ledger.topics({spec.topic}, None)[spec.topic]
    if isinstance(topic, Fault) and not is_missing(topic):
        raise topic
    return topic if isinstance(topic, Topic) else None


@contextmanager
def _bookmark(ledger: Ledger, spec: UnitSpec, topic: Topic) -> Iterator[Bookmark]:
    with closing(group_consumer(ledger.cluster.settings, spec.consumer_group, ClientErrors())) as consumer:
        yield Bookmark(ledger, consumer, spec.name, topic)
