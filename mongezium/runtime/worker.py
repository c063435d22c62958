"""A worker: runs the cursor groups that the registry calls for, and says how they are."""

import logging
import threading
import time
from collections import defaultdict

from mongezium import __version__
from mongezium.formats.transcode import ENCODER
from mongezium.kafka.cluster import Cluster
from mongezium.kafka.ledger import Ledger
from mongezium.kafka.settings import KafkaSettings
from mongezium.registry import Mapping, MongoSettings, Registry
from mongezium.runtime.group import Group, Services
from mongezium.runtime.patterns import Discovery, DiscoveryContext, has_vanished
from mongezium.runtime.plan import Plan, make_plan
from mongezium.runtime.status import Json, describe_feed, describe_mapping, unstarted_feed
from mongezium.source.connection import Connections

log = logging.getLogger(__name__)

_STUCK_SECONDS = 120.0
_STOP_SECONDS = 7.0


class Worker:
    def __init__(self, registry: Registry, address: str) -> None:
        self.address = address
        self.registry = registry
        self._services = Services(Connections(), Ledger(Cluster(KafkaSettings.of(registry))), lambda: self.registry)
        self._groups: dict[str, Group] = {}
        self._discoveries: dict[MongoSettings, Discovery] = {}
        self._plan = Plan()
        self._replan = threading.Event()
        self._stopping = False
        self._alive_at = time.monotonic()

    def run(self) -> bool:
        """Work until `stop`. Returns False if a loop died instead."""
        log.info("Worker %s of `%s` starts, with the %s encoder.", self.address, self.registry.name, ENCODER)
        self._replan.set()
        while not self._stopping and not (dead := self._dead_loop()):
            self._alive_at = time.monotonic()
            if self._replan.wait(0.25):
                self._replan.clear()
                self._apply()
        if not self._stopping:
            log.critical("The loop %s died, so the worker stops. Nothing is lost; start it again.", dead)
        self._wind_down()
        return self._stopping

    def stop(self) -> None:
        self._stopping = True

    def sickness(self) -> str | None:
        """Why this process should be restarted. An outage of MongoDB or Kafka is never a reason."""
        if dead := self._dead_loop():
            return f"The loop {dead} is dead."
        beats = {"worker": self._alive_at}
        for group in list(self._groups.values()):
            beats |= {group.name: group.alive_at, group.publisher.name: group.publisher.alive_at}
        stuck = [name for name, at in beats.items() if time.monotonic() - at > _STUCK_SECONDS]
        return f"The loop {stuck[0]} is stuck." if stuck else None

    @property
    def ready(self) -> bool:
        return not self._stopping and self.sickness() is None

    def _feeds(self) -> dict[str, list[Json]]:
        feeds: dict[str, list[Json]] = defaultdict(list)
        for name, specs in self._plan.groups.items():
            group = self._groups.get(name)
            for feed, spec in specs.items():
                slot = group and group.slots.get(feed)
                described = (
                    describe_feed(group, slot) | {"worker": self.address} if group and slot else unstarted_feed(spec)
                )
                feeds[spec.mapping.name].append(described)
        return feeds

    def status(self) -> Json:
        feeds = self._feeds()
        denial = self._services.ledger.state.denial
        return {
            "name": self.registry.name,
            "worker": self.address,
            "version": __version__,
            "encoder": ENCODER,
            "delivery": self.registry.delivery,
            "warnings": [str(denial)] if denial else [],
            "mappings": [self._describe(mapping, feeds[mapping.name]) for mapping in self.registry.mappings],
        }

    def _describe(self, mapping: Mapping, feeds: list[Json]) -> Json:
        discovery = (
            self._discoveries.get(self.registry.mongo(mapping.connection)) if mapping.namespace_pattern else None
        )
        fault = self._plan.faults.get(mapping.name) or (discovery.fault if discovery else None)
        # A pattern that matches nothing yet is at work once it has looked.
        waiting = discovery and mapping in discovery.covered and not self._replan.is_set()
        feeds = [feed for feed in feeds if not has_vanished(mapping, (feed["error"] or {}).get("code"))]
        return describe_mapping(mapping.name, feeds, fault, "RUNNING" if waiting else "UNASSIGNED")

    def _apply(self) -> None:
        registry = self.registry
        for mongo in {registry.mongo(each.connection) for each in registry.mappings if each.namespace_pattern}:
            if mongo not in self._discoveries:
                self._discoveries[mongo] = Discovery(
                    mongo,
                    [
                        each
                        for each in registry.mappings
                        if each.namespace_pattern and registry.mongo(each.connection) == mongo
                    ],
                    DiscoveryContext(
                        self._services.connections,
                        self._services.ledger,
                        lambda mapping: self._feeds()[mapping.name],
                        self._replan.set,
                    ),
                )
                self._discoveries[mongo].start()
        plan = make_plan(registry, {mongo: each.namespaces for mongo, each in self._discoveries.items()})
        for name, fault in plan.faults.items():
            if name not in self._plan.faults:
                log.error("%s: %s", name, fault)
        self._plan = plan
        for name, specs in plan.groups.items():
            if name not in self._groups:
                group = Group(name, self._services)
                group.start()
                self._groups = self._groups | {name: group}
            self._groups[name].want(specs)

    def _dead_loop(self) -> str | None:
        for group in list(self._groups.values()):
            for loop in (group, group.publisher):
                if loop.ident is not None and not loop.is_alive() and not group.stopping:
                    return loop.name
        return None

    def _wind_down(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        for discovery in self._discoveries.values():
            discovery.stop()
        for group in self._groups.values():
            group.stop()
        for group in self._groups.values():
            group.join(max(0, deadline - time.monotonic()))
        log.info("Worker %s has stopped.", self.address)
