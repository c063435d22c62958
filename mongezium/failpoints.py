"""Named places at which a test can make something go wrong. A worker arms none, and no setting or variable can."""

from collections.abc import Callable
from enum import Enum, auto


class Failpoint(Enum):
    # A fragment of a split change event has been read.
    FRAGMENT_READ = auto()
    # With a snapshot's `Chunk`, which now waits for the stream to pass it.
    CHUNK_HELD = auto()
    # A task has batches to send, and has not looked at them yet.
    BEFORE_ENCODE = auto()
    # With the collection's name and its `Encoded` records, which the action may change.
    ENCODED = auto()
    # With a `Batch` that has been encoded while the commit before it is under way.
    ENCODED_AHEAD = auto()
    # With the commit's `Records`. Kafka has them uncommitted or, without transactions, all but each feed's last.
    BEFORE_COMMIT = auto()
    # Kafka has committed, and the task has yet to take note of it.
    AFTER_COMMIT = auto()


_actions: dict[Failpoint, Callable[..., object]] = {}


def arm(point: Failpoint, action: Callable[..., object]) -> None:
    _actions[point] = action


def reach(point: Failpoint, *details: object) -> None:
    if action := _actions.get(point):
        action(*details)
