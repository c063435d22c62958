"""The stages that decide where a message goes, and when."""

import math
import re
import time
from typing import Any, ClassVar

from mongezium.errors import Fault
from mongezium.registry.names import checked_topic, delay_topic, own_topics
from mongezium.registry.problems import quoted
from mongezium.registry.values import Count, Settings
from mongezium.stages.base import Batch, Environment, Place, Stage
from mongezium.stages.evaluation import MISSING
from mongezium.stages.message import Message, key_for
from mongezium.state.delays import (
    DELAY_HEADERS,
    DELAY_VERSION,
    DUE_HEADER,
    LONGEST_DELAY_MS,
    TOPIC_HEADER,
    VERSION_HEADER,
    delay_partition,
)


def topic_problem(topic: object, deployment: str) -> str | None:
    """Why nothing can be sent there. It does not quote the name, which may come from a message."""
    if not isinstance(topic, str) or not topic:
        return "is missing, empty or not text"
    if topic in (*own_topics(deployment), delay_topic(deployment)):
        return "is one of the worker's own"
    try:
        # A brace would pass for a mapping's placeholder.
        checked_topic(re.sub(r"[{}]", " ", topic))
    except ValueError:
        return "is not a name that Kafka allows (up to 249 of a-z, A-Z, 0-9, dots, underscores and hyphens)"
    return None


def check_written_topic(topic: object, place: Place) -> None:
    if problem := topic_problem(topic, place.application):
        raise ValueError(f"The topic {quoted(topic)} {problem}. Choose another.")


def _is_constant(expression: object) -> bool:
    return not (isinstance(expression, dict) or (isinstance(expression, str) and expression.startswith("$")))


class Evaluating(Stage):
    """A stage that needs one expression's value for each message."""

    expression: Any

    def open(self, environment: Environment) -> None:
        super().open(environment)
        environment.evaluator.check_expression(self.expression)

    def values(self, messages: list[Message], batch: Batch) -> list[tuple[Message, Any]]:
        return self.environment.evaluator.values(self.expression, messages, batch)


class SetKey(Evaluating):
    def __init__(self, spec: Any, place: Place) -> None:
        if spec is None:
            raise ValueError('It needs an expression for the key, such as "$customer".')
        self.expression = spec

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        outputs = []
        for message, key in self.values(messages, batch):
            if key is None or key is MISSING:
                cure = "Give it a default with $ifNull, or leave such messages out with $match."
                batch.reject(message, Fault("stage_failed", "The key is missing or null.", cure))
            else:
                outputs.append(message.with_key(key_for(key)))
        return outputs


class _SendOptions(Settings):
    topic: Any


class _DelayOptions(_SendOptions):
    duration: Any


class Send(Evaluating):
    _model: ClassVar[type[_SendOptions]] = _SendOptions

    def __init__(self, spec: Any, place: Place) -> None:
        self.expression = dict(self._model.model_validate(spec))
        self._deployment = place.application
        if _is_constant(topic := self.expression["topic"]):
            check_written_topic(topic, place)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        for message, options in self.values(messages, batch):
            if problem := topic_problem(options.get("topic"), self._deployment):
                cure = "Make `topic` give another name for such messages."
                batch.reject(message, Fault("stage_failed", f"The topic {problem}.", cure))
            else:
                self._send(message, options, batch)
        return []

    def _send(self, message: Message, options: dict[str, Any], batch: Batch) -> None:
        batch.send(options["topic"], message)


class Delay(Send):
    """Keeps nothing: the message waits in the delay topic, from which the worker relays it."""

    _model = _DelayOptions
    _RANGE = f"a number of milliseconds from 0 to {LONGEST_DELAY_MS:,} (7 days)"

    def __init__(self, spec: Any, place: Place) -> None:
        super().__init__(spec, place)
        if _is_constant(duration := self.expression["duration"]) and _milliseconds(duration) is None:
            raise ValueError(f"The duration {quoted(duration)} is not {self._RANGE}. Correct it.")

    def _send(self, message: Message, options: dict[str, Any], batch: Batch) -> None:
        if (duration := _milliseconds(options.get("duration"))) is None:
            cure = "Make `duration` give one for such messages."
            batch.reject(message, Fault("stage_failed", f"The duration is not {self._RANGE}.", cure))
            return
        headers = (
            *(each for each in message.headers if each[0] not in DELAY_HEADERS),
            (VERSION_HEADER, DELAY_VERSION),
            (DUE_HEADER, b"%d" % (math.ceil(time.time() * 1000) + duration)),
            (TOPIC_HEADER, options["topic"].encode()),
        )
        delayed = message._replace(headers=headers, partition=delay_partition(duration))
        batch.send(self.environment.delay_topic, delayed)


def _milliseconds(duration: object) -> int | None:
    if isinstance(duration, bool) or not isinstance(duration, int | float):
        return None
    return math.ceil(duration) if 0 <= duration <= LONGEST_DELAY_MS else None


class _ThrottleOptions(Settings):
    max_per_second: Count


class Throttle(Stage):
    def __init__(self, spec: Any, place: Place) -> None:
        self._rate = _ThrottleOptions.model_validate(spec).max_per_second
        # A batch leaves all at once, so this is the size of a burst.
        self.batch_limit = math.ceil(self._rate / 4)
        self._released_at = time.monotonic()

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        if messages:
            self.environment.pause(self._released_at + len(messages) / self._rate - time.monotonic())
            self._released_at = time.monotonic()
        return messages
