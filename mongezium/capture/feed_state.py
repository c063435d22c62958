"""A feed's place in its group, which outlasts the feed's failures and restarts."""

import time
from dataclasses import dataclass, field

from mongezium.capture.feed import Feed
from mongezium.capture.spec import FeedSpec, has_vanished
from mongezium.capture.start.decision import next_request, reset_is_due
from mongezium.capture.stats import FeedStats
from mongezium.errors import Fault, TransientFault
from mongezium.errors.retry import Backoff, Reporter
from mongezium.errors.rules import UNKNOWN
from mongezium.position import LostHistory

# Trying these again unasked would only fail again at the same record.
_AWAIT_OPERATOR = frozenset({UNKNOWN, "record_refused", "pipeline_halted", "snapshot_refused"})


@dataclass(eq=False)
class FeedState:
    spec: FeedSpec
    removed: bool = False
    feed: Feed | None = None
    applying: bool = False
    fault: Fault | None = None
    # The newest fault and its Unix time, kept after recovery.
    last_fault: tuple[Fault, float] | None = None
    retry_at: float = 0.0
    absent_at: int | None = None
    # Remembered until a restart, since the proof of it leaves the oplog sooner than the position does.
    lost: LostHistory | None = None
    stats: FeedStats = field(default_factory=FeedStats)
    _backoff: Backoff = field(default_factory=lambda: Backoff(first=0.5, longest=3.0))
    _reporter: Reporter = field(init=False)

    def __post_init__(self) -> None:
        self._reporter = Reporter(self.spec.namespace)

    @property
    def due(self) -> bool:
        idle = self.feed is None and not self.applying and not self.removed
        return idle and self.spec.target == "RUNNING" and time.monotonic() >= self.retry_at

    def want(self, spec: FeedSpec) -> None:
        earlier, self.spec = self.spec, spec
        if self.removed or spec != earlier or spec.commands.restart != earlier.commands.restart:
            self.removed, self.fault, self.retry_at = False, None, 0.0
            if spec.commands.restart != earlier.commands.restart:
                self.lost = None
            self.dismiss()
            return
        if self.feed and not self.feed.draining:
            self.feed.spec = spec
        if spec.commands != earlier.commands:
            self.retry_at = 0.0

    def dismiss(self) -> None:
        """Have the feed leave. One from the spool may long have read STOPPED elsewhere, so it must send nothing."""
        if self.feed and self.feed.epoch == 0 and self.spec.target != "RUNNING":
            self.feed.discard()
        elif self.feed:
            self.feed.drain()

    def follow_orders(self) -> None:
        """Resets and snapshots begin at opening, so a feed that has one due leaves to apply again."""
        feed = self.feed
        if feed and (
            reset_is_due(self.spec, feed.position)
            or (feed.position.collection and next_request(self.spec, feed.position))
        ):
            feed.drain()

    def remove(self) -> None:
        self.removed = True
        if self.feed:
            self.feed.drain()

    def fail(self, fault: Fault) -> None:
        if self.fault is None or self.fault.code != fault.code or isinstance(fault, TransientFault):
            self.stats.errors[fault.code] += 1
            self.last_fault = fault, time.time()
        self.fault = fault
        if not has_vanished(self.spec.mapping, fault.code):
            self._reporter.report(fault)
        self.retry_at = float("inf") if fault.code in _AWAIT_OPERATOR else time.monotonic() + self._backoff.step()

    def recover(self) -> None:
        self.fault = None
        self._backoff.reset()
        self._reporter.recovered()
