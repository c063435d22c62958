"""The order of the cursor groups. The nth belongs to whichever worker has the nth partition of `<name>.state`.

The order is kept in the control topic, so that all workers have the same one and a new group moves no other.
"""

from collections.abc import Set
from contextlib import suppress

from mongezium.errors import Fault
from mongezium.state import kinds
from mongezium.state.control import Control

_KEY = kinds.PLACES.key("groups")


class Places:
    def __init__(self, control: Control) -> None:
        self.fault: Fault | None = None
        self._control = control
        self._order: list[str] = []
        self._stored: list[str] = []
        # What to store, and whether any worker may do so or only the first partition's.
        self._due: tuple[list[str], bool] | None = None

    def arrange(self, groups: Set[str], complete: bool, by_name: bool) -> dict[str, int]:
        """Each group's place. Until `complete`, a group that is missing may yet turn up.

        `by_name` is for when another worker knows no other order than that.
        """
        stored = self._read()
        if stored is None or self._control.fault:
            self._order, self._due = sorted(groups), None
        elif by_name:
            # Stored too, so that nothing moves when the last such worker has gone.
            self._order = sorted(groups)
            self._due = (self._order, True) if complete else None
        else:
            # Until a new group is stored, which in an outage takes long, it keeps the place that it has here.
            settled = stored != self._stored or groups <= set(stored)
            self._order = _with_new(stored if settled else self._order, groups, complete)
            self._due = (_without_gaps(self._order, groups) if complete else self._order), False
        self._stored = stored or []
        return {name: place for place, name in enumerate(self._order)}

    def store(self, leading: bool) -> None:
        if due := self._due:
            order, anyone = due
            if (leading or anyone) and self._control.loaded and order != self._read():
                self._control.write({_KEY: kinds.PLACES.encode({"order": order})})

    def _read(self) -> list[str] | None:
        record, self.fault = self._control.records.get(_KEY), None
        with suppress(Fault, KeyError, TypeError):
            return [str(name) for name in kinds.PLACES.decode(record, self._control.name)["order"]] if record else []
        self.fault = Fault(
            "state_version",
            f"This release cannot read the order of the groups in topic {self._control.name}, so it sorts them.",
            f"Run the release of Mongezium that wrote it, or write a tombstone for the key {_KEY.decode()}.",
        )
        return None


def _with_new(order: list[str], groups: Set[str], complete: bool) -> list[str]:
    """New groups take the places of those that are gone, and then the next ones."""
    new = sorted(groups - set(order))
    kept = [new.pop(0) if complete and new and name not in groups else name for name in order]
    return kept + new


def _without_gaps(order: list[str], groups: Set[str]) -> list[str]:
    """The last groups take the places of those that are gone, which keeps the workers' shares even."""
    count = sum(name in groups for name in order)
    last = [name for name in order[count:] if name in groups]
    return [name if name in groups else last.pop() for name in order[:count]]
