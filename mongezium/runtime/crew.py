"""The cursor groups, and the units of parts, that run on this worker."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from pymongo.errors import PyMongoError

from mongezium.kafka.membership import Membership
from mongezium.registry import MongoSettings
from mongezium.runtime.group import Group, Services
from mongezium.runtime.parts.plan import UnitSpec
from mongezium.runtime.parts.status import describe_part
from mongezium.runtime.plan import Plan
from mongezium.runtime.status import Json, describe_feed, describe_group
from mongezium.source.oplog import Oplog, inspect_oplog

if TYPE_CHECKING:
    from mongezium.runtime.parts.unit import Unit

_ORPHAN_SECONDS = 600.0


class Crew:
    def __init__(self, services: Services, membership: Membership, address: str) -> None:
        self._services = services
        self._membership = membership
        self._address = address
        # Replaced whole, so that other threads can read it without a lock.
        self._groups: dict[str, Group] = {}
        self._units: dict[str, Unit] = {}
        self._places: dict[str, int] = {}
        self._ordered = False
        self._orphaned_at: dict[Path, float] = {}
        self._oplogs: dict[MongoSettings, Oplog] = {}

    @property
    def has_leavers(self) -> bool:
        return any(each.stopping for each in self._members())

    def run(self, plan: Plan, units: dict[str, UnitSpec], ordered: bool, listed: bool, others: Iterable[str]) -> None:
        """Start and stop groups until those that run are the plan's groups that Kafka has given this worker.

        Until `ordered`, a mapping might be one that is paused, so nothing is published. Until `listed`, patterns
        may add feeds. `others` are the groups that other workers plan: counting them, all agree on a group's place.
        """
        self._ordered = ordered
        planned = {*plan.groups, *units}
        self._places = {name: place for place, name in enumerate(sorted({*planned, *others})) if name in planned}
        self._run_units(units)
        groups = {name: group for name, group in self._groups.items() if group.is_alive() or not group.stopping}
        for name, group in groups.items():
            if not self._runs_here(name):
                group.stop()
        for name in filter(self._runs_here, plan.groups):
            # A group that is still stopping keeps its place: its successor would only fence its last commit.
            if name not in groups:
                groups[name] = Group(name, self._services, partial(self._may_publish, name))
                groups[name].start()
            groups[name].want(plan.groups[name], complete=ordered and listed)
        self._groups = groups

    def stop(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for each in self._members():
            each.stop()
        for each in self._members():
            each.join(max(0, deadline - time.monotonic()))

    def loops(self) -> list[Thread]:
        return [*(loop for group in self._working() for loop in (group, group.publisher)), *self._working_units()]

    def beats(self) -> dict[str, float]:
        return {
            loop.name: loop.alive_at
            for group in self._groups.values()
            for loop in (group, group.publisher)
            if loop.is_alive()
        } | {unit.name: unit.alive_at for unit in self._units.values() if unit.is_alive()}

    def describe_feeds(self) -> list[Json]:
        feeds = [
            describe_feed(group, slot, self._oplogs.get(slot.spec.mongo))
            for group in self._working()
            for slot in group.slots.values()
            if not slot.removed
        ]
        for unit in self._working_units():
            spec = unit.progress.spec
            feeds += [describe_part(unit.progress, spec, name) for name in spec.targets]
        return [feed | {"worker": self._address, "local": True} for feed in feeds]

    def describe_groups(self) -> list[Json]:
        return [describe_group(group) for group in self._working()]

    def connections_in_use(self) -> set[MongoSettings]:
        slots = [slot for group in self._groups.values() for slot in group.slots.values()]
        return {slot.spec.mongo for slot in slots} | {feed.spec.mongo for slot in slots if (feed := slot.feed)}

    def watch_oplogs(self) -> None:
        oplogs = {}
        for mongo in self.connections_in_use():
            # An outage is the lanes' to report; these figures are simply absent meanwhile.
            with suppress(PyMongoError):
                oplogs[mongo] = inspect_oplog(self._services.connections[mongo])
        self._oplogs = oplogs

    def tidy_spool(self) -> None:
        """Free the space of groups that have long been another worker's, or nobody's."""
        spool, now = self._services.spool, time.monotonic()
        if spool and self._ordered and self._membership.placed:
            orphans = set(spool.path.glob("group-*")) - {self._services.spool_folder(name) for name in self._groups}
            self._orphaned_at = {folder: self._orphaned_at.get(folder, now) for folder in orphans}
            for folder, since in self._orphaned_at.items():
                if now - since > _ORPHAN_SECONDS:
                    spool.discard(folder)

    def _run_units(self, specs: dict[str, UnitSpec]) -> None:
        units = {name: unit for name, unit in self._units.items() if unit.is_alive() or not unit.stopping}
        for name, unit in units.items():
            if not self._runs_here(name):
                unit.stop()
        for name in filter(self._runs_here, specs):
            if name not in units:
                from mongezium.runtime.parts.unit import Unit

                units[name] = Unit(specs[name], self._services.ledger, partial(self._may_publish, name))
                units[name].start()
            units[name].want(specs[name])
        self._units = units

    def _members(self) -> "list[Group | Unit]":
        return [*self._groups.values(), *self._units.values()]

    def _working_units(self) -> "list[Unit]":
        return [unit for unit in self._units.values() if not unit.stopping]

    def _working(self) -> list[Group]:
        return [group for group in self._groups.values() if not group.stopping]

    def _runs_here(self, name: str) -> bool:
        if self._ordered and self._membership.placed:
            return self._owns(name)
        # Kafka may be down. A group that was spooling reads on, or the oplog would outrun it.
        folder = self._services.spool_folder(name)
        running = name in self._groups or name in self._units
        return name in self._places and (running or (folder is not None and any(folder.glob("*.spool"))))

    def _owns(self, name: str) -> bool:
        place = self._places.get(name)
        return place is not None and self._membership.owns(place)

    def _may_publish(self, name: str) -> bool:
        return self._ordered and self._membership.certain and self._owns(name)
