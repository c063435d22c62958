"""Shows and sets a task's offsets, from any worker."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from mongezium.delivery.session import Session
from mongezium.errors import Fault, InvalidRequest
from mongezium.kafka.cluster import REQUEST_SECONDS, ClientErrors, Topic, is_missing
from mongezium.kafka.reader import group_consumer
from mongezium.kafka.writer import for_at_most
from mongezium.state.checkpoint_store import CheckpointStore
from mongezium.state.input_offsets import InputOffsets, Offsets
from mongezium.streams.spec import StreamSpec


def read_offsets(store: CheckpointStore, spec: StreamSpec) -> Offsets:
    """A partition that would be read from its beginning is left out."""
    if (topic := _input(store, spec)) is None:
        return {}
    with _stored_offsets(store, spec, topic) as stored:
        return {partition: offset for partition, offset in stored.read().items() if offset}


def set_offsets(store: CheckpointStore, spec: StreamSpec, changes: Mapping[int, int] | None) -> None:
    """For a task at rest. None forgets them all."""
    settings, topic = store.cluster.settings, _input(store, spec)
    _check(store, spec, topic, changes or {})
    if topic is None:
        return
    # With the task's own id, so that no commit of its last run can land afterwards.
    session = Session(settings, spec.group, lambda: True, for_at_most(REQUEST_SECONDS))
    with closing(session), _stored_offsets(store, spec, topic) as stored:
        session.open()
        offsets = stored.read()
        session.commit(
            [], [], *stored.to_commit(dict.fromkeys(offsets, 0) if changes is None else {**offsets, **changes})
        )


def _check(store: CheckpointStore, spec: StreamSpec, topic: Topic | None, changes: Mapping[int, int]) -> None:
    if unknown := [each for each in changes if topic is None or not 0 <= each < topic.partitions]:
        raise InvalidRequest(f"Topic {spec.topic} has no partition {unknown[0]}. Name one that it has.")
    for (_, partition), (_, end) in store.cluster.offsets([(spec.topic, each) for each in changes]).items():
        if not 0 <= changes[partition] <= end:
            cause = f"Partition {partition} of topic {spec.topic} has no offset {changes[partition]}."
            raise InvalidRequest(f"{cause} Send one from 0 to {end}.")


def _input(store: CheckpointStore, spec: StreamSpec) -> Topic | None:
    topic = store.topics({spec.topic}, None)[spec.topic]
    if isinstance(topic, Fault) and not is_missing(topic):
        raise topic
    return topic if isinstance(topic, Topic) else None


@contextmanager
def _stored_offsets(store: CheckpointStore, spec: StreamSpec, topic: Topic) -> Iterator[InputOffsets]:
    with closing(group_consumer(store.cluster.settings, spec.consumer_group, ClientErrors())) as consumer:
        yield InputOffsets(store, consumer, spec.name, topic)
