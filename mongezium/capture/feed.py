"""A feed while it runs, and the batches in which its work travels from reader to publisher."""

import secrets
import time
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mongezium.capture.snapshot.reader import KeySupply
from mongezium.capture.spec import FeedSpec
from mongezium.capture.stats import FeedStats
from mongezium.errors import Fault
from mongezium.kafka.cluster import Topic
from mongezium.mongo.slicing import Share
from mongezium.position import LostHistory, Position
from mongezium.records import Format
from mongezium.state.checkpoint import Checkpoint

_UNTIL_OPENED = 10


@dataclass(eq=False)
class Feed:
    """A feed from one opening until it leaves. To change anything about it, it leaves and is opened again."""

    spec: FeedSpec
    stats: FeedStats
    sharded: bool
    share: Share
    # Owned by the reader: how far the feed has been read.
    position: Position
    # Owned by the publisher: the newest checkpoint, and the topic, as verified in this publisher epoch.
    checkpoint: Checkpoint
    topic: Topic
    epoch: int
    # How far other slicings of this feed had got at opening, which is what `share` was made from.
    other_slicings: str
    # The collection is not the one in `position`, and its drop must show by this cluster time.
    replaced_by: int | None = None
    # The UUID that the collection had then. If the stream shows a move to it, nothing was replaced.
    found_uuid: bytes | None = None

    run: str = field(default_factory=lambda: secrets.token_hex(4))
    # How many batches the reader has sent, and how many of them the publisher is done with.
    sent: int = 0
    settled: int = 0
    started: bool = False
    # A leaving feed is read no further. An discarded one's batches are also dropped, to be read again.
    draining: bool = False
    discarded: bool = False
    fault: Fault | None = None
    # Why it leaves, if MongoDB cannot go on from its position. Opening decides what follows.
    lost: LostHistory | None = None
    # When (monotonic clock) its last cursor last answered, unless that one failed.
    read_at: float | None = None
    # What holds this feed up while the others in its reader go on.
    trouble: Fault | None = None
    # Kept here, so that a long replay of the topic outlasts the reader that began it.
    suspects: KeySupply | None = None
    sweep_fault: Fault | None = None
    stage_fault: Fault | None = None
    # The most events in one batch, where slow stages would keep a commit waiting.
    batch_limit: int | None = None
    format: Format = field(init=False)

    def __post_init__(self) -> None:
        self.format = self.spec.new_format()
        if self.spec.mapping.pipeline:
            self.batch_limit = _UNTIL_OPENED

    @property
    def drained(self) -> bool:
        return self.sent == self.settled

    def advance(self, events: list[bytes], kind: "Kind", current_at: float, **changes: Any) -> "Batch":
        start = self.position
        self.position = replace(start, number=start.number + 1, run=self.run, **changes)
        self.sent += 1
        return Batch(self, start, self.position, kind, events, sum(map(len, events)), current_at)

    def drain(self, fault: Fault | None = None) -> None:
        self.fault = self.fault or fault
        self.draining = True

    def lose_history(self, reason: str) -> None:
        self.lost = LostHistory(self.position.token, reason)
        self.drain()

    def discard(self, fault: Fault | None = None) -> None:
        self.drain(fault)
        self.discarded = True


Kind = Literal["changes", "snapshot"]


@dataclass(frozen=True, slots=True)
class Batch:
    """The events that take one feed from `start` to `end`. Without events it is a heartbeat."""

    feed: Feed
    start: Position
    end: Position
    kind: Kind
    events: list[bytes]
    size: int
    # Every change made before this moment (monotonic clock) is in this batch or an earlier one.
    current_at: float
    made_at: float = field(default_factory=time.monotonic)
