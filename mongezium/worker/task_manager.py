"""The cursor groups, and the tasks of parts, that run on this worker."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import TYPE_CHECKING

from pymongo.errors import PyMongoError

from mongezium.capture.status import describe_feed, describe_group
from mongezium.capture.task import CaptureTask, Services
from mongezium.delivery.status import Json
from mongezium.mongo.oplog import Oplog, inspect_oplog
from mongezium.registry import MongoSettings
from mongezium.streams.spec import StreamSpec
from mongezium.streams.status import describe_part
from mongezium.worker.assignment.peers import Holdings
from mongezium.worker.assignment.spools import SpoolKeeper
from mongezium.worker.coordinator import Coordinator
from mongezium.worker.desired.feeds import DesiredFeeds

if TYPE_CHECKING:
    from mongezium.streams.task import StreamTask

_LOOK_SECONDS = 1.0


class TaskManager:
    def __init__(self, services: Services, coordinator: Coordinator, address: str) -> None:
        self._services = services
        self._coordinator = coordinator
        self._membership = coordinator.membership
        self._keeper = SpoolKeeper(services)
        self._address = address
        # Replaced whole, so that other threads can read it without a lock.
        self._groups: dict[str, CaptureTask] = {}
        self._units: dict[str, StreamTask] = {}
        self._places: dict[str, int] = {}
        self._ordered = False
        self._plan = DesiredFeeds()
        self._spooled: frozenset[str] = frozenset()
        self._looked_at = 0.0
        # The groups that a spool keeps here, and those that one keeps on another worker, whatever Kafka assigns.
        self._kept: set[str] = set()
        self._yielded: set[str] = set()
        self._oplogs: dict[MongoSettings, Oplog] = {}

    def is_unsettled(self) -> bool:
        """Whether `run` is due: a group is on its way out, or a spool has begun or drained."""
        if time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._looked_at = time.monotonic()
            if self._keeper.spooled(self._plan) != self._spooled:
                return True
        return any(each.stopping for each in self._members())

    def holdings(self) -> Holdings:
        groups = self._groups
        sending = frozenset(
            slot.spec.mapping.name
            for group in groups.values()
            for slot in group.slots.values()
            if slot.feed and (slot.removed or group.stopping or slot.spec.target != "RUNNING")
        )
        if not self._may_keep:
            return Holdings(self._coordinator.instance, sending=sending)
        spooled = {name: name in groups and groups[name].publisher.epoch > 0 for name in self._spooled}
        return Holdings(self._coordinator.instance, frozenset(groups), spooled, sending)

    def warnings(self) -> list[str]:
        return self._keeper.warnings

    def run(
        self, plan: DesiredFeeds, units: dict[str, StreamSpec], ordered: bool, listed: bool, others: Iterable[str]
    ) -> None:
        """Start and stop groups until those that run are the plan's groups that Kafka has given this worker.

        Until `ordered`, a mapping might be one that is paused, so nothing is published. Until `listed`, patterns
        may add feeds. `others` are the groups that other workers plan: counting them, all agree on a group's place.
        """
        planned, peers = {*plan.groups, *units}, self._coordinator.roster.holdings()
        by_name = None in peers
        places = self._coordinator.places.arrange({*planned, *others}, ordered and listed, by_name)
        self._places = {name: places[name] for name in planned}
        groups = {name: group for name, group in self._groups.items() if group.is_alive() or not group.stopping}
        # Looked at after that, since a group that stops may leave its last changes in the spool.
        self._plan, self._spooled = plan, self._keeper.spooled(plan)
        # A worker that places by name heeds no spool, and would only fight over the group.
        self._heed_spools(None if by_name or self._coordinator.control.denial else list(filter(None, peers)), groups)
        self._ordered = ordered
        self._run_units(units)
        for name, group in groups.items():
            if not self._runs_here(name):
                group.stop()
        for name in filter(self._runs_here, plan.groups):
            # A group that is still stopping keeps its place: its successor would only fence its last commit.
            if name not in groups:
                groups[name] = CaptureTask(name, self._services, partial(self._may_publish, name))
                groups[name].start()
            groups[name].want(plan.groups[name], complete=ordered and listed)
        self._groups = groups

    def stop(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for each in self._members():
            each.stop()
        for each in self._members():
            each.join(max(0, deadline - time.monotonic()))
        self._spooled = self._keeper.spooled(self._plan)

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
            spec = unit.stats.spec
            feeds += [describe_part(unit.stats, spec, name) for name in spec.targets]
        return [feed | {"worker": self._address, "local": True} for feed in feeds]

    def describe_groups(self) -> list[Json]:
        return [describe_group(group) for group in self._working()]

    def connections_in_use(self) -> set[MongoSettings]:
        slots = [slot for group in self._groups.values() for slot in group.slots.values()]
        return {slot.spec.mongo for slot in slots} | {feed.spec.mongo for slot in slots if (feed := slot.feed)}

    def watch_oplogs(self) -> None:
        oplogs = {}
        for mongo in self.connections_in_use():
            # An outage is the readers' to report; these figures are simply absent meanwhile.
            with suppress(PyMongoError):
                oplogs[mongo] = inspect_oplog(self._services.connections[mongo])
        self._oplogs = oplogs

    def tidy_spool(self) -> None:
        if self._ordered and self._membership.placed:
            self._keeper.tidy(self._plan, self._groups.values())

    @property
    def _may_keep(self) -> bool:
        # Without transactions, nothing would fence a worker that only thinks it still has a group.
        return self._services.spool is not None and self._services.store.cluster.settings.transactional

    def _heed_spools(self, peers: list[Holdings] | None, running: dict[str, CaptureTask]) -> None:
        """A spool may be the only copy of its changes, so its group stays with it until it has drained."""
        if peers is None:
            self._kept, self._yielded = set(), set()
            return
        own = self.holdings()
        # Of two spools, the one whose worker has been publishing is the one that follows on from Kafka.
        kept = {
            name
            for name, published in own.spooled.items()
            if all(
                (published, own.instance) > (peer.spooled[name], peer.instance)
                for peer in peers
                if name in peer.spooled
            )
        }
        theirs = {name for peer in peers for name in (*peer.spooled, *(peer.running - running.keys()))}
        self._kept, self._yielded = kept, theirs - kept

    def _run_units(self, specs: dict[str, StreamSpec]) -> None:
        units = {name: unit for name, unit in self._units.items() if unit.is_alive() or not unit.stopping}
        for name, unit in units.items():
            if not self._runs_here(name):
                unit.stop()
        for name in filter(self._runs_here, specs):
            if name not in units:
                from mongezium.streams.task import StreamTask

                units[name] = StreamTask(specs[name], self._services.store, partial(self._may_publish, name))
                units[name].start()
            units[name].want(specs[name])
        self._units = units

    def _members(self) -> "list[CaptureTask | StreamTask]":
        return [*self._groups.values(), *self._units.values()]

    def _working_units(self) -> "list[StreamTask]":
        return [unit for unit in self._units.values() if not unit.stopping]

    def _working(self) -> list[CaptureTask]:
        return [group for group in self._groups.values() if not group.stopping]

    def _runs_here(self, name: str) -> bool:
        if self._ordered and self._membership.placed:
            return self._owns(name)
        # Kafka may be down. A group that was spooling reads on, or the oplog would outrun it.
        running = name in self._groups or name in self._units
        return name in self._places and (running or name in self._spooled)

    def _owns(self, name: str) -> bool:
        place = self._places.get(name)
        if place is None or name in self._yielded:
            return False
        return name in self._kept or self._membership.owns(place)

    def _may_publish(self, name: str) -> bool:
        return self._ordered and self._membership.certain and self._owns(name)
