"""What patterns and manifests share: a thread for each thing that is watched."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from mongezium.worker.periodic import Periodic

Key = TypeVar("Key")
Watch = TypeVar("Watch", bound=Periodic)


def keep_watching(running: dict[Key, Watch], wanted: Iterable[Key], make: Callable[[Key], Watch]) -> dict[Key, Watch]:
    """Start the watches that are new, and stop those that are no longer wanted. Returns those that now run."""
    watches = {key: running.get(key) or make(key) for key in wanted}
    for key in watches.keys() - running.keys():
        watches[key].start()
    for key in running.keys() - watches.keys():
        running[key].stop()
    return watches
