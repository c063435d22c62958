"""What operators have asked for, as it is kept in the control topic."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import bson

from mongezium.errors import Fault
from mongezium.position import Token
from mongezium.records.key_text import key_bytes, key_text
from mongezium.state.table import decode_record, encode_record

Target = Literal["RUNNING", "PAUSED", "STOPPED"]
Notes = dict[bytes, bytes | None]

_KINDS = frozenset({"connector", "target", "restart", "topics", "reset", "request", "lineage", "retired"})


def key(kind: str, subject: str) -> bytes:
    return f"{kind}/{subject}".encode()


@dataclass(frozen=True)
class Reset:
    """Forget the position. `generation` tells a feed whether it has done so yet."""

    generation: int
    # Where to start instead; None is a first start.
    token: Token | None

    def note(self, feed: str) -> Notes:
        token = self.token and b64encode(self.token.raw).decode()
        return {key("reset", feed): encode_record(generation=self.generation, token=token)}


@dataclass(frozen=True)
class Request:
    """Send documents again: all of them, those that match a query, or those with these record keys."""

    id: int
    query: bytes | None = None
    keys: tuple[bytes, ...] | None = None

    @property
    def whole(self) -> bool:
        return self.query is None and self.keys is None

    def key(self, feed: str) -> bytes:
        return key("request", f"{self.id}/{feed}")

    def note(self, feed: str) -> Notes:
        keys = self.keys and [key_text(key) for key in self.keys]
        return {self.key(feed): encode_record(query=self.query and b64encode(self.query).decode(), keys=keys)}


@dataclass(frozen=True)
class FeedCommands:
    reset: Reset | None = None
    requests: tuple[Request, ...] = ()
    # Raised to make the feed start again from its last commit.
    restart: int = 0
    # The id that the feed's topic had when it was given to source partitions.
    partitioned_topic: str | None = None


@dataclass
class Commands:
    # By connector name.
    configs: dict[str, dict[str, str]] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)
    restarts: dict[str, int] = field(default_factory=dict)
    topics_reset_at: dict[str, float] = field(default_factory=dict)
    # Connectors made over HTTP whose place the registry file has taken. They stay stopped until they are resumed.
    retired: set[str] = field(default_factory=set)
    # By feed.
    resets: dict[str, Reset] = field(default_factory=dict)
    requests: dict[str, list[Request]] = field(default_factory=lambda: defaultdict(list))
    # By topic: its id.
    partitioned: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, notes: Mapping[bytes, bytes], topic: str) -> Self:
        commands = cls()
        for name, stored in sorted(notes.items()):
            kind, _, subject = name.decode(errors="replace").partition("/")
            try:
                if kind in _KINDS:
                    commands._take(kind, subject, decode_record(stored, topic))
            except (Fault, LookupError, TypeError, ValueError, bson.errors.BSONError) as error:
                # Not skipped, since it might be a pause.
                raise Fault(
                    "state_version",
                    f"Topic {topic} holds an order that this release cannot read, under the key {kind}/{subject}.",
                    "Run the release of Mongezium that wrote it, or a later one. Or write a tombstone for that key.",
                ) from error
        return commands

    def target(self, name: str) -> Target:
        return self.targets.get(name, "RUNNING")

    def for_feed(self, name: str, feed: str) -> FeedCommands:
        requests, topic = tuple(self.requests.get(feed, ())), feed.partition("|")[0]
        return FeedCommands(self.resets.get(feed), requests, self.restarts.get(name, 0), self.partitioned.get(topic))

    def _take(self, kind: str, subject: str, fields: dict[str, Any]) -> None:
        match kind:
            case "connector":
                self.configs[subject] = fields["config"]
            case "target":
                self.targets[subject] = fields["state"]
            case "restart":
                self.restarts[subject] = fields["id"]
            case "topics":
                self.topics_reset_at[subject] = fields["at"]
            case "retired":
                self.retired.add(subject)
            case "lineage":
                self.partitioned[subject] = fields["topic"]
            case "reset":
                token = Token.of(bson.decode(b64decode(fields["token"]))) if fields["token"] else None
                self.resets[subject] = Reset(fields["generation"], token)
            case "request":
                number, _, feed = subject.partition("/")
                keys = tuple(map(key_bytes, fields["keys"])) if fields.get("keys") else None
                self.requests[feed].append(Request(int(number), fields["query"] and b64decode(fields["query"]), keys))
