"""A worker: runs its share of the cursor groups, and follows the registry and its commands as they change."""

import gc
import logging
import socket
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

from mongezium import __version__
from mongezium.capture.spec import has_vanished
from mongezium.capture.status import as_of_now, unassigned_feed
from mongezium.capture.task import Services
from mongezium.codec.transcode import ENCODER
from mongezium.delivery.status import AT_REST, Json
from mongezium.errors import Fault
from mongezium.mongo.connection import Connections
from mongezium.registry import Registry
from mongezium.registry.connector import Connector
from mongezium.state.commands import Commands, Reset, key
from mongezium.state.table import encode_record
from mongezium.streams.status import part_as_of_now
from mongezium.worker.assignment.peers import Holdings
from mongezium.worker.coordinator import Coordinator
from mongezium.worker.desired.state import DesiredState, desired_state, fulfilled
from mongezium.worker.discovery.manifests import Manifests, WatchContext
from mongezium.worker.discovery.patterns import DiscoveryContext, Patterns
from mongezium.worker.periodic import Periodic
from mongezium.worker.registry_file import RegistryFile
from mongezium.worker.status import describe_mapping, still_stopping
from mongezium.worker.task_manager import TaskManager

log = logging.getLogger(__name__)

_STUCK_SECONDS = 120.0
_STOP_SECONDS = 6.5
_LEAVE_SECONDS = 1.5
_CHORE_SECONDS = 5.0
_RETIRE_SECONDS = 0.25


def tune_interpreter() -> None:
    # A reader needs the interpreter only briefly between replies, and mongod idles for as long as it waits.
    sys.setswitchinterval(0.0005)
    # A batch makes thousands of tuples that die without forming cycles, so frequent collections find nothing.
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)


class Worker:
    # These are made anew when the Kafka settings change.
    coordinator: Coordinator
    _crew: TaskManager
    _loaded: bool
    _moved_in_with: object

    def __init__(self, file: RegistryFile, host: str, port: int) -> None:
        self.address = f"{host}:{port}"
        self.view = DesiredState()
        self._file = file
        # Unlike the address, this differs between machines that all listen on loopback.
        self._instance = f"{socket.gethostname()}-{port}"
        self._changed = threading.Event()
        self._lock = threading.RLock()
        self._stopping = False
        self._alive_at = time.monotonic()
        self.commands_fault: Fault | None = None
        self._peers_plans: set[str] = set()
        self._connections = Connections()
        self._patterns = Patterns(
            DiscoveryContext(self._connections, lambda: self.coordinator.store, self.feeds_of, self._changed.set)
        )
        self._manifests = Manifests(
            WatchContext(self._connections, lambda: self.coordinator, lambda: self.registry, self._changed.set)
        )
        self._chores = Periodic("Housekeeping", _CHORE_SECONDS, self._do_chores)
        # Not one of the chores, which can wait long for MongoDB.
        self._retiring = Periodic("Retiring hidden connectors", _RETIRE_SECONDS, self._retire)
        self._companions: list[threading.Thread] = [self._chores, self._retiring]
        self._move_in()
        self.refresh()

    @property
    def registry(self) -> Registry:
        return self._file.registry

    @property
    def registry_path(self) -> Path:
        return self._file.path

    @property
    def loaded(self) -> bool:
        """Whether `view` takes account of the control topic yet."""
        return self._loaded

    @property
    def ready(self) -> bool:
        return not self._stopping and self.sickness() is None

    def run(self, *companions: threading.Thread) -> bool:
        """Work until `stop`. Returns False if a loop, or one of `companions`, died instead."""
        log.info("Worker %s of `%s` starts, with the %s encoder.", self.address, self.registry.name, ENCODER)
        self._companions += companions
        self.coordinator.start()
        self._chores.start()
        self._retiring.start()
        while not self._stopping and not (dead := self._dead_loop()):
            self._alive_at = time.monotonic()
            if self._file.poll():
                self._adopt_registry()
            if self._changed.wait(0.25) or self._crew.is_unsettled():
                self._changed.clear()
                self.refresh()
        on_request, self._stopping = self._stopping, True
        if not on_request:
            log.critical("The loop %s died, so the worker stops. Nothing is lost; start it again.", dead)
        self._patterns.follow([])
        self._manifests.follow([])
        self._move_out()
        log.info("Worker %s has stopped.", self.address)
        return on_request

    def stop(self) -> None:
        self._stopping = True

    def reload(self) -> None:
        self._file.force()

    def refresh(self) -> None:
        """Bring `view` and the running groups up to date."""
        with self._lock:
            if self._stopping:
                return
            control = self.coordinator.control
            loaded = control.loaded
            commands = self._read_commands() if loaded else self.view.commands
            self.view = desired_state(self.registry, commands, self._patterns, self._manifests, self.view)
            self._loaded = loaded
            others = {group for peer in self.coordinator.peers() for group in peer["planned"]}
            self._crew.run(
                self.view.plan, self.view.units, loaded and not self.commands_fault, self._all_listed(), others
            )

    def sickness(self) -> str | None:
        """Why this process should be restarted. An outage of MongoDB or Kafka is never a reason."""
        if dead := self._dead_loop():
            return f"The loop {dead} is dead."
        beats = {"worker": self._alive_at} | self._crew.beats()
        stuck = [name for name, at in beats.items() if time.monotonic() - at > _STUCK_SECONDS]
        return f"The loop {stuck[0]} is stuck." if stuck else None

    def has_listed(self, name: str) -> bool:
        """Whether the connector's feeds are known: a pattern's are once MongoDB has been asked."""
        connector = self.view.connectors.get(name)
        return connector is None or self._covers(connector)

    def feeds_of(self, name: str) -> list[Json]:
        return self._feeds(self.view, self.coordinator.peers())[name]

    def is_at_rest(self, name: str, feeds: list[Json]) -> bool:
        """Whether a paused or stopped connector with these feeds sends nothing more."""
        return all(feed["state"] in AT_REST for feed in feeds) and name not in self._sending()

    def status(self) -> Json:
        view, peers = self.view, self.coordinator.peers()
        feeds = self._feeds(view, peers)
        return {
            "name": self.registry.name,
            "worker": self.address,
            "workers": sorted([self.address, *(peer["worker"] for peer in peers)]),
            "version": __version__,
            "encoder": ENCODER,
            "delivery": self.registry.delivery,
            "registry": self._file.describe(),
            "warnings": self.coordinator.warnings() + self._crew.warnings() + view.warnings(),
            "groups": self._crew.describe_groups(),
            "mappings": [self._describe(view, name, feeds[name]) for name in view.names],
        }

    def _feeds(self, view: DesiredState, peers: list[Json]) -> dict[str, list[Json]]:
        known = {feed["id"]: feed | {"local": False} for peer in peers for feed in peer["feeds"]}
        known |= {feed["id"]: feed for feed in self._crew.describe_feeds()}
        fault = self.commands_fault or self.coordinator.fault
        feeds: dict[str, list[Json]] = defaultdict(list)
        for spec in view.plan.specs():
            feeds[spec.mapping.name].append(
                as_of_now(known[spec.id], spec) if spec.id in known else unassigned_feed(spec, fault)
            )
        for name, unit in view.parts.items():
            feeds[name].append(part_as_of_now(known.get(f"part:{name}"), unit, name, fault))
        for name in self._sending():
            feeds[name] = list(map(still_stopping, feeds[name]))
        return feeds

    def _sending(self) -> set[str]:
        holdings = (self._crew.holdings(), *self.coordinator.roster.holdings())
        return {name for each in holdings if each for name in each.sending}

    def _describe(self, view: DesiredState, name: str, feeds: list[Json]) -> Json:
        fault, state_if_empty = view.faults().get(name), "UNASSIGNED"
        if connector := view.connectors.get(name):
            fault = fault or self._patterns.fault_of(connector) or self._manifests.fault_of(connector)
            feeds = [feed for feed in feeds if not has_vanished(connector.mapping, (feed["error"] or {}).get("code"))]
            # A pattern that matches nothing yet is at work once it has looked.
            if (
                self._loaded
                and not connector.mapping.partitioned
                and self._covers(connector)
                and not self._changed.is_set()
                and name not in self._sending()
            ):
                state_if_empty = view.commands.target(name)
        return describe_mapping(name, feeds, fault, state_if_empty)

    def _covers(self, connector: Connector) -> bool:
        return self._patterns.covers(connector) and self._manifests.covers(connector)

    def _read_commands(self) -> Commands:
        try:
            commands = Commands.of(self.coordinator.control.notes, self.coordinator.control.name)
        except Fault as fault:
            if not self.commands_fault:
                log.error("%s", fault, extra={"code": fault.code})
            self.commands_fault = fault
            return self.view.commands
        self.commands_fault = None
        return commands

    def _adopt_registry(self) -> None:
        if (self._file.kafka, self._file.spool) != self._moved_in_with:
            log.info("The spool or Kafka settings have changed, so every group stops at a commit and connects again.")
            with self._lock:
                self._move_out()
                earlier = self.coordinator
                self._move_in()
                earlier.close()
                self.coordinator.start()
        self._changed.set()

    def _move_in(self) -> None:
        self._loaded = False
        self._moved_in_with = self._file.kafka, self._file.spool
        self.coordinator = Coordinator(
            self._file.kafka, self._instance, self._report, self._holdings, self._changed.set
        )
        services = Services(
            self._connections, self.coordinator.store, lambda: self.registry, self._file.spool, self._unplanned_resets
        )
        self._crew = TaskManager(services, self.coordinator, self.address)

    def _move_out(self) -> None:
        self._crew.stop(_STOP_SECONDS)
        self.coordinator.leave(_LEAVE_SECONDS)

    def _unplanned_resets(self) -> dict[str, Reset]:
        view = self.view
        return {base: view.commands.resets[base] for base in view.commands.resets.keys() - view.plan.by_base().keys()}

    def _all_listed(self) -> bool:
        return all(map(self._covers, self.view.connectors.values()))

    def _holdings(self) -> Holdings:
        return self._crew.holdings()

    def _report(self) -> Json:
        planned = sorted([*self.view.plan.groups, *self.view.units])
        return {"worker": self.address, "planned": planned, "feeds": self._crew.describe_feeds()}

    def _retire(self) -> None:
        """Store which connectors the file hides, so that removing a mapping does not bring one back to life."""
        if self._loaded and not self.commands_fault and (names := self.view.lineup.unsaved):
            self.coordinator.control.write({key("retired", name): encode_record() for name in names})
            self.refresh()

    def _do_chores(self) -> None:
        view = self.view
        used = {each.mongo for each in view.connectors.values()} | self._crew.connections_in_use()
        self._connections.keep_only(used | self._manifests.connections_in_use())
        self._crew.watch_oplogs()
        # The feeds of a mapping that has a fault may be missing from the plan, and are not gone for good.
        if (
            self._all_listed()
            and not view.faults()
            and not any(map(self._manifests.fault_of, view.connectors.values()))
        ):
            self._crew.tidy_spool()
        # Placeholders in connectors may have new values, and other workers other plans.
        plans = {group for peer in self.coordinator.peers() for group in peer["planned"]}
        if view.commands.configs or plans != self._peers_plans:
            self._peers_plans = plans
            self._changed.set()
        if view.commands.resets or view.commands.requests:
            feeds = {feed["id"]: feed for each in self._feeds(view, self.coordinator.peers()).values() for feed in each}
            if done := fulfilled(view, feeds):
                # A feed's resets share one key, so deleting one that is done would delete its successor.
                self.coordinator.control.catch_up()
                if self._read_commands().resets == view.commands.resets:
                    self.coordinator.control.write(done)

    def _dead_loop(self) -> str | None:
        periodic = [
            loop
            for loop in (*self.coordinator.loops, *self._patterns.loops(), *self._manifests.loops())
            if not loop.stopping
        ]
        loops = (*self._companions, *periodic, *self._crew.loops())
        # Not `is_alive`, which is false for a moment after a starting thread has got its `ident`.
        started = [loop for loop in loops if loop.ident is not None]
        living = set(threading.enumerate())
        return next((loop.name for loop in started if loop not in living), None)
