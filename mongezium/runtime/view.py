"""Everything that should be running, worked out from the registry file and the operators' orders."""

import logging
from dataclasses import dataclass, field

from mongezium.faults import Fault
from mongezium.registry import Registry
from mongezium.registry.connector import Connector
from mongezium.runtime.lineup import Lineup, make_lineup
from mongezium.runtime.manifests import Manifests
from mongezium.runtime.orders import Notes, Orders, key
from mongezium.runtime.parts.plan import UnitSpec, plan_units
from mongezium.runtime.patterns import Patterns
from mongezium.runtime.plan import Plan, Seniority, make_plan
from mongezium.runtime.status import Json

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    lineup: Lineup = field(default_factory=lambda: Lineup(Orders(), {}))
    plan: Plan = field(default_factory=Plan)
    # By connector name: the unit that each part runs in.
    parts: dict[str, UnitSpec] = field(default_factory=dict)

    @property
    def orders(self) -> Orders:
        return self.lineup.orders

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
    def units(self) -> dict[str, UnitSpec]:
        return {unit.group: unit for unit in self.parts.values()}

    def warnings(self) -> list[str]:
        own = [(name, warning) for name, each in self.connectors.items() for warning in each.warnings]
        return [f"{name}: {warning}" for name, warning in (*own, *self.lineup.warnings(), *self.plan.warnings())]

    def faults(self) -> dict[str, Fault]:
        return self.plan.faults | self.broken


def make_view(registry: Registry, orders: Orders, patterns: Patterns, manifests: Manifests, earlier: View) -> View:
    lineup = make_lineup(registry, orders, earlier.lineup.unsaved)
    orders, connectors = lineup.orders, lineup.connectors
    parts = {name: unit for unit in plan_units(registry, orders) for name in unit.targets}
    sources = [*connectors.values(), *manifests.follow(connectors.values())]
    discovered = patterns.follow(sources)
    seniority = Seniority(patterns.checkpoint_times(), earlier.plan.by_base())
    plan = make_plan(sources, discovered, registry.name, orders, seniority, lineup.dormant)
    patterns.note_collisions(plan.has_collisions)
    view = View(lineup, plan, parts)
    for warning in sorted({*view.warnings()} - {*earlier.warnings()}):
        log.warning("%s", warning)
    for name, problem in view.faults().items():
        if str(problem) != str(earlier.faults().get(name)):
            log.error("%s: %s", name, problem, extra={"code": problem.code})
    return view


def fulfilled(view: View, feeds: dict[str, Json]) -> Notes:
    """Deletions for the orders that every slice of their feed has carried out."""
    done: Notes = {}
    for base, slices in view.plan.by_base().items():
        reset, requests = view.orders.resets.get(base), view.orders.requests.get(base, ())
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
