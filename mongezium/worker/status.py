"""Describes feeds and mappings as the plain data that `/status` returns."""

from mongezium.delivery.status import AT_REST, Json, describe_fault, state_of_fault
from mongezium.errors import Fault

_WORST_FIRST = ("FAILED", "RESTARTING", "UNASSIGNED", "PAUSED", "STOPPED", "RUNNING")


def still_stopping(feed: Json) -> Json:
    """For a feed whose mapping has former feeds, such as other slices, that are still committing."""
    return feed | {"state": "UNASSIGNED", "phase": "stopping"} if feed["state"] in AT_REST else feed


def describe_mapping(name: str, feeds: list[Json], fault: Fault | None, state_if_empty: str) -> Json:
    """A mapping is only as well as its worst feed."""
    states = [feed["state"] for feed in feeds] + ([state_of_fault(fault)] if fault else [])
    state = min(states, key=_WORST_FIRST.index, default=state_if_empty)
    errors = (feed["error"] for feed in feeds if feed["state"] == state and feed["error"])
    return {
        "name": name,
        "state": state,
        "error": describe_fault(fault) or next(errors, None),
        "feeds": feeds,
    }
