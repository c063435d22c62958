"""What the cursors on a whole cluster have seen of its collections coming and going, which spares listings."""

import threading
import time
from collections.abc import Set
from dataclasses import dataclass, field

from mongezium.registry import MongoSettings

# A cursor that is further behind than this would keep a new collection waiting.
_STALE_SECONDS = 15.0


@dataclass
class _Coverage:
    """An unbroken stretch of one cluster's history."""

    through: int
    current_at: float
    # By listener: the databases that it has yet to hear of.
    unheard: dict[str, set[str]] = field(default_factory=dict)


class CatalogNews:
    def __init__(self) -> None:
        self._coverage: dict[MongoSettings, _Coverage] = {}
        self._lock = threading.Lock()

    def observe(self, mongo: MongoSettings, since: int, through: int, databases: Set[str], current_at: float) -> None:
        """A cursor has read from one cluster time to another, and is current as of `current_at` (monotonic clock)."""
        with self._lock:
            known = self._coverage.get(mongo)
            # A restored cluster's time goes back, and then no cursor reaches the old end.
            if known is None or since > known.through or current_at > known.current_at + _STALE_SECONDS:
                known = self._coverage[mongo] = _Coverage(through, current_at)
            if through >= known.through:
                known.through, known.current_at = through, max(known.current_at, current_at)
            for unheard in known.unheard.values():
                unheard |= databases

    def through(self, mongo: MongoSettings) -> int | None:
        """The cluster time that the next `take` reaches at least."""
        known = self._coverage.get(mongo)
        return known.through if known else None

    def take(self, mongo: MongoSettings, listener: str) -> set[str] | None:
        """The databases in which a collection was created, renamed or dropped since this listener last asked.

        None if no cursor has covered that time. The listener must then list them all, after this call.
        """
        with self._lock:
            if (known := self._coverage.get(mongo)) is None:
                return None
            unheard, known.unheard[listener] = known.unheard.get(listener), set()
            return unheard if time.monotonic() - known.current_at < _STALE_SECONDS else None
