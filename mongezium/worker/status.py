"""A connector's status, from those of its feeds."""

from dataclasses import dataclass
from typing import get_args

from mongezium.delivery.status import Error, FeedStatus, Json, State, state_of_fault
from mongezium.errors import Fault

_WORST_FIRST = get_args(State)


@dataclass(frozen=True)
class ConnectorStatus:
    name: str
    state: State
    error: Error | None
    feeds: list[FeedStatus]

    @staticmethod
    def of(name: str, feeds: list[FeedStatus], fault: Fault | None, state_if_empty: State) -> "ConnectorStatus":
        """A connector is only as well as its worst feed."""
        states = [feed.state for feed in feeds] + ([state_of_fault(fault)] if fault else [])
        state = min(states, key=_WORST_FIRST.index, default=state_if_empty)
        errors = (feed.error for feed in feeds if feed.state == state and feed.error)
        return ConnectorStatus(name, state, Error.of(fault) or next(errors, None), feeds)

    def describe(self) -> Json:
        error, feeds = self.error.describe() if self.error else None, [feed.describe() for feed in self.feeds]
        return {"name": self.name, "state": self.state, "error": error, "feeds": feeds}
