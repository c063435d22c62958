"""Everything that should be running, worked out from the registry file and the operators' commands."""

import logging
from dataclasses import dataclass, field

from mongezium.delivery.status import Json
from mongezium.errors import Fault
from mongezium.registry import Registry
from mongezium.registry.connector import Connector
from mongezium.state.commands import Commands, Notes, key
from mongezium.streams.spec import StreamSpec, plan_streams
from mongezium.worker.desired.connectors import Connectors, all_connectors
from mongezium.worker.desired.feeds import DesiredFeeds, Seniority, desired_feeds
from mongezium.worker.discovery.manifests import Manifests
from mongezium.worker.discovery.patterns import Patterns

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DesiredState:
    lineup: Connectors = field(default_factory=lambda: Connectors(Commands(), {}))
    plan: DesiredFeeds = field(default_factory=DesiredFeeds)
    # By connector name: the task that each part runs in.
    parts: dict[str, StreamSpec] = field(default_factory=dict)

    @property
    def commands(self) -> Commands:
        return self.lineup.commands

    @property
    def connectors(self) -> dict[str, Connector]:
        return self.lineup.connectors

    @property
    def broken(self) -> dict[str, Fault]:
        return self.lineup.broken

    @property
    def names(self) -> list[str]:
        return [*self.connectors, *self.broken, *self.parts]

    @property
    def units(self) -> dict[str, StreamSpec]:
        return {unit.group: unit for unit in self.parts.values()}

    def warnings(self) -> list[str]:
        own = [(name, warning) for name, each in self.connectors.items() for warning in each.warnings]
        return [f"{name}: {warning}" for name, warning in (*own, *self.lineup.warnings(), *self.plan.warnings())]

    def faults(self) -> dict[str, Fault]:
        return self.plan.faults | self.broken


def desired_state(
    registry: Registry, commands: Commands, patterns: Patterns, manifests: Manifests, earlier: DesiredState
) -> DesiredState:
    lineup = all_connectors(registry, commands, earlier.lineup.unsaved)
    commands, connectors = lineup.commands, lineup.connectors
    parts = {name: unit for unit in plan_streams(registry, commands) for name in unit.targets}
    sources = [*connectors.values(), *manifests.follow(connectors.values())]
    discovered = patterns.follow(sources)
    seniority = Seniority(patterns.checkpoint_times(), earlier.plan.by_base())
    plan = desired_feeds(sources, discovered, registry.name, commands, seniority, lineup.dormant)
    patterns.note_collisions(plan.has_collisions)
    view = DesiredState(lineup, plan, parts)
    for warning in sorted({*view.warnings()} - {*earlier.warnings()}):
        log.warning("%s", warning)
    for name, problem in view.faults().items():
        if str(problem) != str(earlier.faults().get(name)):
            log.error("%s: %s", name, problem, extra={"code": problem.code})
    return view


def fulfilled(view: DesiredState, feeds: dict[str, Json]) -> Notes:
    """Deletions for the commands that every slice of their feed has carried out."""
    done: Notes = {}
    for base, slices in view.plan.by_base().items():
        reset, requests = view.commands.resets.get(base), view.commands.requests.get(base, ())
        states = [feeds.get(spec.id) for spec in slices] if reset or requests else []
        running = [each for each in states if each and each["position"] and each["state"] == "RUNNING"]
        if len(running) < len(slices):
            continue
        if reset and all(each["position"]["generation"] >= reset.generation for each in running):
            done[key("reset", base)] = None
        for request in requests:
            if all((each["position"]["request"], each["snapshot"] is None) > (request.id, False) for each in running):
                done[request.key(base)] = None
    return done
