"""Numbers resets and snapshot requests. A checkpoint holds the last number done, so they must be stored in order."""

import secrets
import threading
import time
from collections.abc import Callable

from mongezium.capture.spec import FeedSpec
from mongezium.errors import Fault, TransientFault
from mongezium.kafka.cluster import Topic, is_missing
from mongezium.state import kinds
from mongezium.state.checkpoint_store import CheckpointStore, StoredState
from mongezium.state.commands import Commands
from mongezium.worker.worker import Worker

_ROUNDS = 20
_NUMBER_SPREAD = 1 << 20

# Spares this worker's own commands from overtaking each other.
_numbering = threading.Lock()


def store_in_turn(worker: Worker, feeds: list[FeedSpec], writes_for: Callable[[str, int], kinds.Writes]) -> None:
    """Store a numbered command for each feed. One that follows a higher number would be taken for done.

    Another worker may be numbering at this moment, and only the topic's order tells who came first.
    So whoever finds a higher number ahead of its own withdraws that command and numbers it again.
    """
    control = worker.coordinator.control
    with _numbering, control.recording() as seen:
        # Read after the recording began: a command that was done and deleted before that is in a checkpoint.
        done = {base: _highest_done(found) for base, found in stored_states(worker.coordinator.store, feeds).items()}
        waiting, withdrawn = list(done), kinds.Writes()
        for _ in range(_ROUNDS):
            highest = _highest_numbers(list(seen), control.name)
            numbers = {base: number_after(done[base], highest.get(base, 0)) for base in waiting}
            commands = {base: writes_for(base, number) for base, number in numbers.items()}
            writes = {key: value for command in commands.values() for key, value in command.items()}
            worker.command(writes | {key: None for key in withdrawn if key not in writes})
            ours = set(writes.items())
            # Others' records can lie between ours, so all before our last one count.
            last = max((index for index, each in enumerate(list(seen)) if each in ours), default=len(seen))
            highest = _highest_numbers([each for each in seen[:last] if each not in ours], control.name)
            waiting = [base for base in waiting if highest.get(base, 0) >= numbers[base]]
            if not waiting:
                return
            withdrawn = {key: None for base in waiting for key in commands[base]}
    cause = f"{feeds[0].mapping.name}: other workers keep storing commands ahead of this one."
    raise TransientFault("contested", cause, "Try again.")


def stored_states(store: CheckpointStore, feeds: list[FeedSpec]) -> dict[str, StoredState | None]:
    """By `FeedSpec.base`. None where a feed has a topic of its own, and that does not exist."""
    topics = store.topics({spec.own_topic for spec in feeds if spec.own_topic}, None)
    for topic in topics.values():
        if isinstance(topic, Fault) and not is_missing(topic):
            raise topic
    wanted = {spec.id: topic for spec in feeds if isinstance(topic := spec.topic_among(topics), Topic)}
    found, stored = store.read(wanted) if wanted else {}, {}
    for spec in feeds:
        if isinstance(each := found.get(spec.id), Fault):
            raise each
        stored[spec.base] = each
    return stored


def _highest_done(found: StoredState | None) -> int:
    positions = [each.position for each in found.siblings.values()] if found else []
    return max((number for each in positions for number in (each.request, each.generation)), default=0)


def _highest_numbers(records: list[tuple[bytes, bytes | None]], topic: str) -> dict[str, int]:
    """By feed: the highest number of any request or reset among these, though it be replaced or deleted later."""
    highest: dict[str, int] = {}
    for name, value in records:
        if value and name.startswith((kinds.REQUEST.key(""), kinds.RESET.key(""))):
            commands = Commands.of({name: value}, topic)
            numbers = {feed: each[0].id for feed, each in commands.requests.items()}
            numbers |= {feed: each.generation for feed, each in commands.resets.items()}
            highest |= {feed: max(number, highest.get(feed, 0)) for feed, number in numbers.items()}
    return highest


def number_after(*numbers: int) -> int:
    """A number above all these. The clock keeps it above those of commands that are done and forgotten.

    The random step keeps two workers from choosing the same one, which would make two commands one.
    """
    return max(int(time.time() * 1000), *numbers) + 1 + secrets.randbelow(_NUMBER_SPREAD)
