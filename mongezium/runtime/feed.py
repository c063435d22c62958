"""A feed while it runs, and the parts in which its work travels from lane to publisher."""

import secrets
import time
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mongezium.faults import Fault
from mongezium.formats import Format
from mongezium.kafka.checkpoint import Checkpoint
from mongezium.kafka.cluster import Topic
from mongezium.position import LostHistory, Position
from mongezium.runtime.plan import FeedSpec
from mongezium.runtime.tally import Tally
from mongezium.source.slicing import Share
from mongezium.source.snapshot import KeySupply

_UNTIL_OPENED = 10


@dataclass(eq=False)
class Feed:
    """A feed from one admission until it leaves. To change anything about it, it leaves and is admitted again."""

    spec: FeedSpec
    tally: Tally
    sharded: bool
    share: Share
    # Owned by the lane: how far the feed has been read.
    position: Position
    # Owned by the publisher: the newest checkpoint, and the topic, as verified in this publisher epoch.
    checkpoint: Checkpoint
    topic: Topic
    epoch: int
    # How far other slicings of this feed had got at admission, which is what `share` was made from.
    other_slicings: str
    # The collection is not the one in `position`, and its drop must show by this cluster time.
    replaced_by: int | None = None
    # The UUID that the collection had then. If the stream shows a move to it, nothing was replaced.
    found_uuid: bytes | None = None

    run: str = field(default_factory=lambda: secrets.token_hex(4))
    # How many parts the lane has sent, and how many of them the publisher is done with.
    sent: int = 0
    settled: int = 0
    started: bool = False
    # A leaving feed is read no further. An abandoned one's parts are also dropped, to be read again.
    leaving: bool = False
    abandoned: bool = False
    fault: Fault | None = None
    # Why it leaves, if MongoDB cannot go on from its position. Admission decides what follows.
    lost: LostHistory | None = None
    # When (monotonic clock) its last cursor last answered, unless that one failed.
    read_at: float | None = None
    # What holds this feed up while the others in its lane go on.
    trouble: Fault | None = None
    # Kept here, so that a long replay of the topic outlasts the lane that began it.
    suspects: KeySupply | None = None
    sweep_trouble: Fault | None = None
    stage_trouble: Fault | None = None
    # The most events in one part, where slow stages would keep a commit waiting.
    batch_limit: int | None = None
    format: Format = field(init=False)

    def __post_init__(self) -> None:
        self.format = self.spec.new_format()
        if self.spec.mapping.pipeline:
            self.batch_limit = _UNTIL_OPENED

    @property
    def drained(self) -> bool:
        return self.sent == self.settled

    def advance(self, events: list[bytes], kind: "Kind", current_at: float, **changes: Any) -> "Part":
        start = self.position
        self.position = replace(start, number=start.number + 1, run=self.run, **changes)
        self.sent += 1
        return Part(self, start, self.position, kind, events, sum(map(len, events)), current_at)

    def leave(self, fault: Fault | None = None) -> None:
        self.fault = self.fault or fault
        self.leaving = True

    def lose_history(self, reason: str) -> None:
        self.lost = LostHistory(self.position.token, reason)
        self.leave()

    def abandon(self, fault: Fault | None = None) -> None:
        self.leave(fault)
        self.abandoned = True


Kind = Literal["changes", "snapshot"]


@dataclass(frozen=True, slots=True)
class Part:
    """The events that take one feed from `start` to `end`. Without events it is a heartbeat."""

    feed: Feed
    start: Position
    end: Position
    kind: Kind
    events: list[bytes]
    size: int
    # Every change made before this moment (monotonic clock) is in this part or an earlier one.
    current_at: float
    made_at: float = field(default_factory=time.monotonic)
