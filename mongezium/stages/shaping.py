"""The stages that are MongoDB's own, with JSON Streams' additions."""

import uuid
from typing import Any, ClassVar

from pydantic import Field

from mongezium.registry.connections import MongoConfig
from mongezium.registry.values import Settings, Text
from mongezium.stages.base import Batch, Environment, Place, Stage
from mongezium.stages.dialect import translated
from mongezium.stages.message import Document, Message, field_of


class _Native(Stage):
    name: ClassVar[str]
    pure = True

    def __init__(self, spec: Any, place: Place) -> None:
        self.stages: list[Document] = [{self.name: spec}]

    def open(self, environment: Environment) -> None:
        self.evaluator = environment.evaluator
        self.evaluator.check(self.stages)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        return self.evaluator.run(self.stages, messages, batch)


class Reshape(_Native):
    """One document in, one out."""

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        return self.evaluator.reshape(self.stages, messages, batch)


class AddFields(Reshape):
    name = "$addFields"


class Project(Reshape):
    name = "$project"


class Unset(Reshape):
    name = "$unset"


class ReplaceRoot(Reshape):
    name = "$replaceRoot"


class ReplaceWith(Reshape):
    name = "$replaceWith"


class Redact(_Native):
    name = "$redact"


class Match(_Native):
    name = "$match"

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        return self.evaluator.select(self.stages[0][self.name], messages, batch)


class _UnwindOptions(Settings):
    path: Text
    include_array_index: Text | None = None
    preserve_null_and_empty_arrays: bool = False
    new_ids: bool = False


class Unwind(_Native):
    name = "$unwind"

    def __init__(self, spec: Any, place: Place) -> None:
        self._options = _UnwindOptions.model_validate({"path": spec} if isinstance(spec, str) else spec)
        super().__init__(self._options.model_dump(by_alias=True, exclude={"new_ids"}, exclude_none=True), place)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        outputs = super().run(messages, batch)
        if not self._options.new_ids:
            return outputs
        path = self._options.path.removeprefix("$")
        return [each if field_of(each.document(), path, ()) == () else _renamed(each) for each in outputs]


def _renamed(message: Message) -> Message:
    new = str(uuid.uuid4())
    return message.with_document(message.document() | {"_id": new}).with_key(new.encode())


class _LookupOptions(Settings):
    source: Text = Field(alias="from")
    into: Text = Field(alias="as")
    local_field: Text | None = None
    foreign_field: Text | None = None
    let: dict[str, Any] | None = None
    pipeline: list[dict[str, Any]] | None = None
    inner: bool = False
    unwind: bool = False
    connection_string: str | None = None
    connection: Text | None = None
    database: Text | None = None


class Lookup(_Native):
    name = "$lookup"

    def __init__(self, spec: Any, place: Place) -> None:
        options = self._options = _LookupOptions.model_validate(spec)
        if options.connection_string and options.connection:
            raise ValueError('Both "connectionString" and "connection" are given. Keep one.')
        if (options.connection_string or options.connection) and not options.database:
            raise ValueError('Another connection needs "database". Add it.')
        if options.connection_string:
            MongoConfig.model_validate({"url": options.connection_string})
        own = ("inner", "unwind", "connectionString", "connection", "database")
        super().__init__({key: value for key, value in spec.items() if key not in own and value is not None}, place)
        if options.unwind:
            self.stages.append({"$unwind": f"${options.into}"})
        translated(self.stages)

    def open(self, environment: Environment) -> None:
        options, self.evaluator = self._options, environment.evaluator
        if options.database:
            other = options.connection_string or options.connection
            client = environment.connect(other) if other else environment.database.client
            self.evaluator = self.evaluator.on(client[options.database])
        self.evaluator.check(self.stages)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        if self._options.unwind:
            return super().run(messages, batch)
        joined = self.evaluator.reshape(self.stages, messages, batch)
        return [each for each in joined if not self._options.inner or field_of(each.document(), self._options.into)]
