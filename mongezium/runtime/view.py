"""Everything that should be running, worked out from the registry file and the operators' orders."""

import logging
from dataclasses import dataclass, field

from mongezium.faults import Fault
from mongezium.registry import Registry
from mongezium.registry.connect import connector_from
from mongezium.registry.connector import Connector, file_connectors
from mongezium.runtime.manifests import Manifests
from mongezium.runtime.orders import Notes, Orders, key
from mongezium.runtime.parts.plan import UnitSpec, plan_units
from mongezium.runtime.patterns import Patterns
from mongezium.runtime.plan import Plan, make_plan
from mongezium.runtime.status import Json

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    orders: Orders = field(default_factory=Orders)
    connectors: dict[str, Connector] = field(default_factory=dict)
    # Connectors made over HTTP whose settings no longer work, such as for a secret that is gone.
    broken: dict[str, Fault] = field(default_factory=dict)
    plan: Plan = field(default_factory=Plan)
    # By connector name: the unit that each part runs in.
    parts: dict[str, UnitSpec] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.connectors, *self.broken, *self.parts]

    @property
    def units(self) -> dict[str, UnitSpec]:
        return {unit.group: unit for unit in self.parts.values()}

    def warnings(self) -> list[str]:
        own = [(name, warning) for name, each in self.connectors.items() for warning in each.warnings]
        return [f"{name}: {warning}" for name, warning in (*own, *self.plan.warnings())]

    def faults(self) -> dict[str, Fault]:
        return self.plan.faults | self.broken


def make_view(registry: Registry, orders: Orders, patterns: Patterns, manifests: Manifests, earlier: View) -> View:
    connectors = {each.mapping.name: each for each in file_connectors(registry)}
    parts = {name: unit for unit in plan_units(registry, orders) for name in unit.targets}
    broken = {}
    # A mapping or part of the file hides a connector of the same name, which is how one is moved into the file.
    for name in sorted(orders.configs.keys() - connectors.keys() - parts.keys()):
        try:
            connectors[name] = connector_from(name, orders.configs[name], registry)
        except Fault as fault:
            broken[name] = fault
    sources = [*connectors.values(), *manifests.follow(connectors.values())]
    view = View(orders, connectors, broken, make_plan(sources, patterns.follow(sources), registry.name, orders), parts)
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
