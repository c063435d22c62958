"""The stages that report on a stream."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from mongezium.codec.messages import from_json
from mongezium.logs import LEVELS
from mongezium.registry.problems import quoted, suggestion
from mongezium.registry.values import Settings, Text
from mongezium.stages.base import Batch, Place, Stage
from mongezium.stages.evaluation import MISSING
from mongezium.stages.message import Document, Message, key_for, to_json, with_field
from mongezium.stages.routing import Evaluating, check_written_topic

_JAVA_LEVELS = {"SEVERE": logging.ERROR} | dict.fromkeys(("CONFIG", "FINE", "FINER", "FINEST", "ALL"), logging.DEBUG)
_LEVELS = LEVELS | _JAVA_LEVELS
_TRACE_ID = re.compile(r"[0-9a-f]{32}")


class _LogOptions(Settings):
    message: Any
    level: Text = "INFO"
    attributes: dict[str, Any] = Field(default_factory=dict)


class Log(Evaluating):
    def __init__(self, spec: Any, place: Place) -> None:
        options = _LogOptions.model_validate(spec)
        if options.level.upper() not in _LEVELS:
            raise ValueError(f"{quoted(options.level)} is not a level. {suggestion(options.level, _LEVELS, 'levels')}")
        self._level = _LEVELS[options.level.upper()]
        self._logger = logging.getLogger(place.application)
        self._owner = place.owner
        # Names such as `http.method` could not be the fields of an expression.
        self._names = list(options.attributes)
        self.expression = {"message": options.message, "corr": "$_corr", "values": list(options.attributes.values())}

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        # Evaluated at any level, so that the level never decides which messages are rejected.
        results = self.values(messages, batch)
        if self._level != LEVELS["OFF"] and self._logger.isEnabledFor(self._level):
            for _, found in results:
                self._logger.log(self._level, "%s", _text(found.get("message")), extra={"fields": self._fields(found)})
        return [message for message, _ in results]

    def _fields(self, found: Document) -> Document:
        fields: Document = {"connector": self._owner}
        if self._names:
            fields["attributes"] = dict(zip(self._names, json.loads(to_json(found["values"])), strict=True))
        if isinstance(corr := found.get("corr"), str) and _TRACE_ID.fullmatch(trace := corr.replace("-", "").lower()):
            fields |= {"trace_id": trace, "span_id": trace[:16]}
        return fields


class Trace(Evaluating):
    def __init__(self, spec: Any, place: Place) -> None:
        self.expression = "$$ROOT" if spec is None else spec
        self._logger = logging.getLogger("mongezium.trace")
        self._extra = {"fields": {"connector": place.owner}}

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        results = self.values(messages, batch)
        for _, value in results:
            self._logger.info("%s", _text(value), extra=self._extra)
        return [message for message, _ in results]


def _text(value: object) -> str:
    return key_for(None if value is MISSING else value).decode()


class _ProbeOptions(Settings):
    name: Text
    topic: Text


class Probe(Stage):
    """Each batch's count is committed with the batch, so a minute's counts add up whatever crashes."""

    def __init__(self, spec: Any, place: Place) -> None:
        self._options = _ProbeOptions.model_validate(spec)
        check_written_topic(self._options.topic, place)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        if messages:
            name, minute = self._options.name, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:00Z")
            count = from_json(to_json({"name": name, "minute": minute, "count": len(messages)}))
            batch.send(self._options.topic, Message(name.encode(), count, (), messages[-1].origin))
        return messages


class _LagOptions(Settings):
    into: Text = Field(alias="as")


class Lag(Stage):
    def __init__(self, spec: Any, place: Place) -> None:
        self._into = _LagOptions.model_validate(spec).into

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        lags = self.environment.lags() if messages else {}
        return [each.with_document(with_field(each.document(), self._into, lags)) for each in messages]
