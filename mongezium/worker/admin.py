"""What an operator can ask of any worker. Each order goes to the control topic, and its owner carries it out."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from mongezium.capture.spec import FeedSpec
from mongezium.capture.start.slices import delivered_through
from mongezium.errors import Fault, TransientFault
from mongezium.kafka.cluster import Topic, is_missing
from mongezium.position import Token
from mongezium.state.checkpoint_store import StoredState
from mongezium.state.commands import Commands, Notes, Request, Reset, Target, key
from mongezium.state.table import encode_record
from mongezium.streams.spec import written_by
from mongezium.worker.worker import Worker

_PATIENCE_SECONDS = 10.0
_KEY_BYTES_PER_REQUEST = 200_000
_NUMBERING_ROUNDS = 20
_NUMBER_SPREAD = 1 << 20

# Spares this worker's own commands from overtaking each other.
_numbering = threading.Lock()


class Admin:
    """Methods block, and raise `Fault`s or driver errors (see `policy.explain`). They trust that `name` exists."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def catch_up(self) -> None:
        """Take in every order that any worker has accepted so far."""
        self._worker.coordinator.control.catch_up()
        self._worker.refresh()

    def cluster_id(self) -> str:
        return self._worker.coordinator.store.cluster.id

    def put(self, name: str, config: dict[str, str], target: Target | None = None) -> None:
        if denial := self._worker.coordinator.control.denial:
            raise Fault(denial.code, f"A connector made over HTTP could not be kept. {denial.cause}", denial.cure)
        # The state goes first, so that a connector made STOPPED never runs for a moment.
        notes: Notes = {key("target", name): encode_record(state=target), key("retired", name): None} if target else {}
        self._order(notes | {key("connector", name): encode_record(config=config)})

    def delete(self, name: str) -> None:
        """Its position stays, as in Kafka Connect."""
        self._order({key(kind, name): None for kind in ("connector", "target", "restart", "topics", "retired")})

    def delete_hidden(self, name: str) -> None:
        """The commands under this name stay, since they are for the file's mapping."""
        self._order({key(kind, name): None for kind in ("connector", "retired")})

    def set_target(self, name: str, target: Target) -> None:
        notes: Notes = {key("target", name): None if target == "RUNNING" else encode_record(state=target)}
        if name in self._worker.view.commands.retired:
            notes[key("retired", name)] = None
        self._order(notes)

    def restart(self, name: str) -> None:
        number = _after(self._worker.view.commands.restarts.get(name, 0))
        self._order({key("restart", name): encode_record(id=number)})

    def feeds(self, name: str) -> list[FeedSpec]:
        """One for each collection and topic, however it is sliced. Waits for a pattern's first listing."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._worker.has_listed(name):
            if time.monotonic() > deadline:
                raise TransientFault(
                    "not_listed", f"{name}: its collections are not listed yet.", "See its status, and try again."
                )
            time.sleep(0.05)
        self._worker.refresh()
        return list({spec.base: spec for spec in self._worker.view.plan.of(name)}.values())

    def offsets(self, name: str) -> dict[str, Token]:
        """By `FeedSpec.base`: where each feed would resume. A feed without a position is left out."""
        tokens = {}
        for spec, found in self._stored(name):
            stored = delivered_through(found.siblings.values()) if found else None
            reset = self._worker.view.commands.resets.get(spec.base)
            if reset and (stored is None or reset.generation > stored.position.generation):
                token = reset.token
            else:
                token = stored.position.token if stored else None
            if token:
                tokens[spec.base] = token
        return tokens

    def set_offsets(self, name: str, tokens: Mapping[str, Token | None]) -> None:
        """By `FeedSpec.base`: resume from this token, or for None as on a first start."""
        self._order_in_turn(name, lambda base, number: Reset(number, tokens[base]).note(base) if base in tokens else {})

    def snapshot(self, name: str, query: bytes | None = None) -> list[FeedSpec]:
        """Send the documents that match this raw BSON query again, or all of them. Returns the feeds asked."""
        return self._order_in_turn(name, lambda base, number: Request(number, query).note(base))

    def resend(self, name: str, base: str, keys: list[bytes]) -> None:
        """Send `r` for each of these record keys that has a document, and `d` for each that has none."""
        spec = next(each for each in self.feeds(name) if each.base == base)
        format_ = spec.new_format()
        for each in keys:
            try:
                format_.document_key(each)
            except ValueError as error:
                raise Fault(
                    "key_unreadable", f"{name}: {error}.", "Send keys exactly as they are on the topic."
                ) from None

        def requests(feed: str, first: int) -> Notes:
            notes: Notes = {}
            for number, some in enumerate(_in_lots(keys) if feed == base else (), first):
                notes |= Request(number, keys=tuple(some)).note(base)
            return notes

        self._order_in_turn(name, requests)

    def topics(self, name: str) -> list[str]:
        """The topics in use: all of the connector's, or after a reset those written to since."""
        since = self._worker.view.commands.topics_reset_at.get(name)
        feeds = self._worker.feeds_of(name)
        if unit := self._worker.view.parts.get(name):
            part = unit.part(name)
            named = [unit.topic, *(written_by(part) if part else ())] if since is None else []
            return sorted({*named, *(topic for topic, at in feeds[0]["writtenAt"].items() if at > (since or 0))})
        return sorted({feed["topic"] for feed in feeds if since is None or (feed["lastRecordAt"] or 0) > since})

    def reset_topics(self, name: str) -> None:
        self._order({key("topics", name): encode_record(at=time.time())})

    def set_log_level_everywhere(self, logger: str, level: str) -> None:
        """`level` is a key of `logs.LEVELS`. Like Kafka Connect's, it lasts until a worker restarts."""
        self._order({key("logger", logger): encode_record(level=level)})

    def _order_in_turn(self, name: str, notes_for: Callable[[str, int], Notes]) -> list[FeedSpec]:
        """Store numbered commands for each feed. One that follows a higher number would be taken for done.

        Another worker may be numbering at this moment, and only the topic's order tells who came first.
        So whoever finds a higher number ahead of its own withdraws that order and numbers it again.
        """
        control = self._worker.coordinator.control
        with _numbering, control.recording() as seen:
            # Read after the recording began: an order that was done and deleted before that is in a checkpoint.
            stored = self._stored(name)
            done = {spec.base: _highest_done(found) for spec, found in stored}
            waiting, withdrawn = list(done), Notes()
            for _ in range(_NUMBERING_ROUNDS):
                highest = _highest_numbers(list(seen), control.name)
                numbers = {base: _after(done[base], highest.get(base, 0)) for base in waiting}
                commands = {base: notes_for(base, number) for base, number in numbers.items()}
                notes = {each: value for order in commands.values() for each, value in order.items()}
                self._order(notes | {each: None for each in withdrawn if each not in notes})
                ours = set(notes.items())
                # Others' records can lie between ours, so all before our last one count.
                last = max((index for index, each in enumerate(list(seen)) if each in ours), default=len(seen))
                highest = _highest_numbers([each for each in seen[:last] if each not in ours], control.name)
                waiting = [base for base in waiting if commands[base] and highest.get(base, 0) >= numbers[base]]
                if not waiting:
                    return [spec for spec, _ in stored]
                withdrawn = {each: None for base in waiting for each in commands[base]}
        raise TransientFault("contested", f"{name}: other workers keep storing orders ahead of this one.", "Try again.")

    def _stored(self, name: str) -> list[tuple[FeedSpec, StoredState | None]]:
        specs, store = self.feeds(name), self._worker.coordinator.store
        topics = store.topics({spec.topic for spec in specs}, None)
        for topic in topics.values():
            if isinstance(topic, Fault) and not is_missing(topic):
                raise topic
        wanted = {spec.id: topic for spec in specs if isinstance(topic := topics[spec.topic], Topic)}
        found = store.read(wanted) if wanted else {}
        stored = []
        for spec in specs:
            if isinstance(each := found.get(spec.id), Fault):
                raise each
            stored.append((spec, each))
        return stored

    def _order(self, notes: Notes) -> None:
        if fault := self._worker.commands_fault:
            raise fault
        if notes:
            self._worker.coordinator.control.write(notes)
            self._worker.refresh()


def _in_lots(keys: list[bytes]) -> Iterator[list[bytes]]:
    lot: list[bytes] = []
    size = 0
    for each in dict.fromkeys(keys):
        if lot and size + len(each) > _KEY_BYTES_PER_REQUEST:
            yield lot
            lot, size = [], 0
        lot.append(each)
        size += len(each)
    if lot:
        yield lot


def _highest_done(found: StoredState | None) -> int:
    positions = [each.position for each in found.siblings.values()] if found else []
    return max((number for each in positions for number in (each.request, each.generation)), default=0)


def _highest_numbers(notes: list[tuple[bytes, bytes | None]], topic: str) -> dict[str, int]:
    """By feed: the highest number of any request or reset among these, though it be replaced or deleted later."""
    highest: dict[str, int] = {}
    for name, value in notes:
        if value and name.startswith((b"request/", b"reset/")):
            commands = Commands.of({name: value}, topic)
            numbers = {feed: each[0].id for feed, each in commands.requests.items()}
            numbers |= {feed: each.generation for feed, each in commands.resets.items()}
            highest |= {feed: max(number, highest.get(feed, 0)) for feed, number in numbers.items()}
    return highest


def _after(*numbers: int) -> int:
    """A number above all these. The clock keeps it above those of commands that are done and forgotten.

    The random step keeps two workers from choosing the same one, which would make two commands one.
    """
    return max(int(time.time() * 1000), *numbers) + 1 + secrets.randbelow(_NUMBER_SPREAD)
