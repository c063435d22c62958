"""What the other workers hold, remembered through an outage of Kafka.

Silence says that a worker is gone only if it could have been heard. So time counts here only while this worker's own
reports come back to it.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from mongezium.delivery.status import Json
from mongezium.state.kinds import Report

_SILENT_SECONDS = 5.0
# For a worker with changes in its spool, and for any that may still be reconnecting.
_PATIENT_SECONDS = 15.0
# A lone worker starts to report within a second of hearing another.
_ANSWER_SECONDS = 3.0
_ECHO_SECONDS = 2.0
_OUTAGE_SECONDS = 4.0


@dataclass(frozen=True)
class Holdings:
    """The part of a worker's report that others must respect."""

    instance: str = ""
    # The groups that it runs with a spool. Any of them may have spooled since, so no other worker starts one.
    running: frozenset[str] = frozenset()
    # The groups with changes in its spool, and whether it has been their publisher since it started them.
    spooled: dict[str, bool] = field(default_factory=dict)
    # The mappings that have feeds on their way out, which may still commit.
    sending: frozenset[str] = frozenset()
    # Never reported: a worker of 0.1.0 was here before this one started, and has not yet said whether it still is.
    awaited: bool = False

    @classmethod
    def of(cls, report: Report) -> Self | None:
        """None for a worker of 0.1.0, which reports none and places groups by name."""
        match report.get("holds"):
            case {"instance": str(name), "running": list(running), "spooled": dict(spooled), "sending": list(sending)}:
                published = {group: bool(each) for group, each in spooled.items()}
                return cls(name, frozenset(map(str, running)), published, frozenset(map(str, sending)))
        return None

    def describe(self) -> Json:
        running, sending = sorted(self.running), sorted(self.sending)
        return {"instance": self.instance, "running": running, "spooled": self.spooled, "sending": sending}


@dataclass
class _Peer:
    holdings: Holdings | None
    seconds_left: float
    waited_for: bool = False


class Peers:
    """One thread writes to it."""

    def __init__(self, changed: Callable[[], None]) -> None:
        # The keys of silent workers whose stored reports would hold up every later start.
        self.stale: list[bytes] = []
        self._changed = changed
        self._peers: dict[bytes, _Peer] = {}
        self._echoed_at = time.monotonic()

    def holdings(self) -> list[Holdings | None]:
        return [peer.holdings for peer in self._peers.values()]

    def recall(self, key: bytes, report: Report) -> None:
        """A report from before this worker started. Its worker may have been spooling ever since."""
        if (holdings := Holdings.of(report)) is None:
            self._keep(key, _Peer(Holdings(awaited=True), _ANSWER_SECONDS, waited_for=True))
        elif holdings.running or holdings.spooled:
            self._keep(key, _Peer(holdings, _PATIENT_SECONDS, waited_for=True))

    def hear(self, key: bytes, report: Report | None) -> None:
        if report is None:
            self._forget(key)
            return
        holdings, known = Holdings.of(report), self._peers.get(key)
        seconds = _PATIENT_SECONDS if holdings and holdings.spooled else _SILENT_SECONDS
        # The first report to arrive after an outage can be one from before it.
        self._keep(key, _Peer(holdings, max(seconds, known.seconds_left if known else 0)))

    def echo(self) -> None:
        """This worker has read a report of its own."""
        now = time.monotonic()
        passed, self._echoed_at = now - self._echoed_at, now
        for key, peer in self._peers.items():
            if passed > _OUTAGE_SECONDS and not peer.waited_for:
                peer.seconds_left, peer.waited_for = _PATIENT_SECONDS, True
            peer.seconds_left -= min(passed, _ECHO_SECONDS)
            if peer.seconds_left <= 0:
                self._forget(key)
                if peer.holdings and (peer.holdings.running or peer.holdings.spooled or peer.holdings.awaited):
                    self.stale.append(key)

    def _keep(self, key: bytes, peer: _Peer) -> None:
        known = self._peers.get(key)
        if not self._peers:
            self._echoed_at = time.monotonic()
        self._peers = self._peers | {key: peer}
        if known is None or known.holdings != peer.holdings:
            self._changed()

    def _forget(self, key: bytes) -> None:
        if key in self._peers:
            self._peers = {other: peer for other, peer in self._peers.items() if other != key}
            self._changed()
