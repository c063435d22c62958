"""Where a mapping stood before its topic was changed. Without a snapshot, it must go on from there."""

from collections.abc import Mapping

from mongezium.capture.spec import FeedSpec
from mongezium.capture.start.decision import start_token
from mongezium.capture.start.slices import delivered_through
from mongezium.position import Position, source_of
from mongezium.state.checkpoint import Checkpoint
from mongezium.state.commands import Reset


def position_on_earlier_topic(
    spec: FeedSpec, collection: bytes, stored: Mapping[str, list[Checkpoint]], resets: Mapping[str, Reset]
) -> Position | None:
    """Both are by `FeedSpec.base`: the checkpoints of this collection, and the resets that no feed follows."""
    own = {
        base: checkpoint
        for base, slices in stored.items()
        if (checkpoint := delivered_through(slices)) and _written_by(spec, checkpoint)
    }
    if own:
        base = max(own, key=lambda each: own[each].saved_ms)
        if (start := start_token(spec.mapping)) and start.time != own[base].start_at:
            # A new `startAt` beside a new topic asks for that topic to be filled from then.
            return None
        position, reset = own[base].position, resets.get(base)
        if reset is None or reset.generation <= position.generation:
            return Position(position.token, position.collection, landmarks=position.landmarks, former=position.former)
    else:
        # A connector that was given offsets, and another topic, before it ever ran.
        unused = (
            each for base, each in resets.items() if base not in stored and source_of(base) == source_of(spec.base)
        )
        reset = max(unused, key=lambda each: each.generation, default=None)
    return Position(reset.token, collection) if reset and reset.token else None


def has_streamed(spec: FeedSpec, stored: Mapping[str, list[Checkpoint]]) -> bool:
    """Whether this mapping has sent the collection to any topic."""
    return any(_written_by(spec, checkpoint) for slices in stored.values() for checkpoint in slices)


def _written_by(spec: FeedSpec, checkpoint: Checkpoint) -> bool:
    # Where the name was not stored, the shape tells: it is a digest of the name, among other things.
    return checkpoint.mapping == spec.mapping.name if checkpoint.mapping else checkpoint.shape == spec.shape
