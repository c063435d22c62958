"""Draws a few runs that between them hold every legal pair of features."""

from dataclasses import dataclass
from typing import Any

import covertable

from chaos.features import DEPLOYMENT, ILLEGAL, MAPPING, Choice


@dataclass(frozen=True)
class Plan:
    deployment: Choice
    mappings: list[Choice]


def deployments() -> list[Choice]:
    """Each one costs a set of servers, so take the shortest of a few tries."""
    return list(min((covertable.make(DEPLOYMENT, salt=salt) for salt in range(20)), key=len))


def plans(seed: int) -> list[Plan]:
    """The run is a factor too, so each run has every feature of a mapping, for each of its faults to strike."""
    runs = deployments()
    factors = {name: list(values) for name, values in MAPPING.items()} | {"run": [str(n) for n in range(len(runs))]}
    constraints = [
        {"operator": "not", "condition": {"operator": "and", "conditions": [_among(left), _among(right)]}}
        for left, right in ILLEGAL
    ]
    # Where a choice is free, the first value is taken: a pipeline, a slice or a part costs a cursor and a producer.
    rows = covertable.make(factors, salt=seed, constraints=constraints, weights={name: {0: 2} for name in MAPPING})
    return [
        Plan(deployment, [{name: row[name] for name in MAPPING} for row in rows if row["run"] == str(number)])
        for number, deployment in enumerate(runs)
    ]


def _among(side: str) -> dict[str, Any]:
    name, values = side.split(":")
    return {"operator": "in", "left": name, "values": values.split()}
