"""What a feed has done since this worker took it on."""

import time
from collections import Counter
from dataclasses import dataclass, field

from mongezium.errors import Fault
from mongezium.records import Encoded
from mongezium.state.checkpoint import Checkpoint


@dataclass
class FeedStats:
    records: Counter[str] = field(default_factory=Counter)
    bytes: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    # The newest fault and its Unix time, kept after recovery.
    last_fault: tuple[Fault, float] | None = None
    incomplete: int = 0
    damaged: int = 0
    dead_letters: int = 0
    # Unix time.
    last_record_at: float | None = None
    checkpoint: Checkpoint | None = None
    committed_at: float | None = None
    # Every change made before this moment (monotonic clock) is on the topic.
    current_at: float = field(default_factory=time.monotonic)
    # When the open snapshot was first seen here, and how far it was: the base of its rate.
    snapshot_base: tuple[float, int] | None = None
    # Things worth knowing that stop nothing, by topic of concern.
    notes: dict[str, str] = field(default_factory=dict)

    def note_fault(self, fault: Fault) -> None:
        self.errors[fault.code] += 1
        self.last_fault = fault, time.time()

    def count(self, sent: Encoded, dead_letters: int) -> None:
        counts = Counter(sent.ops)
        self.records.update(counts)
        if len(counts) == 1:
            self.bytes[sent.ops[0]] += sum(map(len, filter(None, sent.values)))
        else:
            for op, value in zip(sent.ops, sent.values, strict=True):
                self.bytes[op] += len(value or b"")
        if counts:
            self.last_record_at = time.time()
        self.incomplete += sent.incomplete
        self.damaged += len(sent.damaged)
        self.dead_letters += dead_letters

    def committed(self, checkpoint: Checkpoint, current_at: float) -> None:
        self.checkpoint = checkpoint
        self.committed_at = time.monotonic()
        self.current_at = current_at
        snapshot = checkpoint.position.snapshot
        if snapshot is None:
            self.snapshot_base = None
        elif self.snapshot_base is None or snapshot.copied < self.snapshot_base[1]:
            self.snapshot_base = self.committed_at, snapshot.copied

    def snapshot_seconds_left(self) -> float | None:
        snapshot = self.checkpoint and self.checkpoint.position.snapshot
        if not snapshot or not self.snapshot_base or snapshot.copied <= self.snapshot_base[1]:
            return None
        since, base = self.snapshot_base
        return max(0, snapshot.total - snapshot.copied) * (time.monotonic() - since) / (snapshot.copied - base)
