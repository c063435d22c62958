"""`$deduplicate`: only the first message with each value of an expression passes."""

import time
from typing import Any

from pydantic import Field

from mongezium.errors import Fault
from mongezium.registry.values import Settings
from mongezium.stages.aggregating.ordering import identity
from mongezium.stages.aggregating.stateful import CollectionName, Stateful
from mongezium.stages.base import Batch, Environment, Place
from mongezium.stages.evaluation import MISSING
from mongezium.stages.message import Message


class _Options(Settings):
    expression: Any
    collection: CollectionName | None = None
    cache_window: int = Field(1000, ge=0, strict=True)
    """Changes nothing: every batch is checked against the collection, so no duplicate slips past a cache."""


class Deduplicate(Stateful):
    kind = "deduplicate"

    def __init__(self, spec: Any, place: Place) -> None:
        options = _Options.model_validate(spec)
        self._expression = options.expression
        self.keep_in(options.collection, options.expression, place)

    def open(self, environment: Environment) -> None:
        environment.evaluator.check_expression(self._expression)
        super().open(environment)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        firsts: dict[bytes, Message] = {}
        for message, value in self.environment.evaluator.values(self._expression, messages, batch):
            if value is not None and value is not MISSING:
                firsts.setdefault(identity(value), message)
                continue
            # Otherwise all such messages but one would vanish as each other's duplicates.
            cause = "The expression is null or missing for a message."
            batch.reject(message, Fault("stage_failed", cause, "Give it a value for every message, as with $ifNull."))
            if batch.halting:
                break
        new = [id_ for id_, seen in zip(firsts, self.load(firsts), strict=True) if not seen]
        for id_ in new:
            self.save(id_, {"_timestamp": time.time_ns() // 1_000_000})
        return [firsts[id_] for id_ in new]
