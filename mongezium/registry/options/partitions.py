"""Source partitions: physical collections that each go to one partition of a topic."""

import uuid
from base64 import b64decode
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from mongezium.registry import names
from mongezium.registry.options.starts import StartToken
from mongezium.registry.problems import Finding, quoted
from mongezium.registry.values import Settings, Text

DEFAULT_MOST = 256


def _long(given: object) -> object:
    if isinstance(given, dict) and given.keys() in ({"$numberLong"}, {"$numberInt"}):
        return next(iter(given.values()))
    if isinstance(given, bool):
        raise ValueError("Expected a number, not true or false.")
    return given


def _uuid(given: object) -> object:
    try:
        match given:
            case {"$binary": {"base64": str(text)}}:
                return str(uuid.UUID(bytes=b64decode(text, validate=True)))
            case {"$uuid": str(text)} | str(text):
                return str(uuid.UUID(text))
    except ValueError:
        pass
    raise ValueError("Not a collection's UUID. `mongezium offset db.collection` prints it.")


Long = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_long, json_schema_input_type=int | dict[str, str])]


class InitialOffset(StartToken):
    logical_time: dict[str, Any] | None = None
    """Accepted. The token holds its own time."""


class SourcePartition(Settings):
    """One collection, and the partition of the topic that it goes to. Once in use, it never changes."""

    partition_id: Long
    """The Kafka partition. Ids run 0, 1, 2 and so on."""
    epoch: Annotated[Long, Field(ge=1)] = 1
    source_id: Text
    """A name for this collection's lineage, unique in the list."""
    connection_ref: Text | None = None
    """A MongoDB entry of `connections`; also spelled `connection`. By default, the mapping's."""
    database: Text
    collection: Annotated[str, Field(min_length=1)]
    collection_uuid: Annotated[str, BeforeValidator(_uuid, json_schema_input_type=str | dict[str, Any])] | None = None
    """By default, the one that the collection has when it is first seen."""
    initial_offset: InitialOffset | None = None
    """Where its first start begins. By default, now."""

    @classmethod
    def _complete(cls, data: dict[str, Any]) -> Iterator[Finding]:
        _respell_connection(data)
        if "namespace" in data and not data.keys() & {"database", "collection"}:
            data["database"], _, data["collection"] = str(data.pop("namespace")).partition(".")
        for key in data.keys() & {"connectionString", "connectionStringEnvironmentVariable"}:
            del data[key]
            yield (key,), 'A descriptor holds no URL. Add it to "connections", and name that in "connectionRef".'
        if isinstance(database := data.get("database"), str) and isinstance(name := data.get("collection"), str):
            try:
                names.checked_namespace(f"{database}.{name}")
            except ValueError as error:
                yield ("collection",), str(error)
            if "." in database:
                yield ("database",), "A database's name has no dot. Correct it."

    @property
    def namespace(self) -> str:
        return f"{self.database}.{self.collection}"


def _respell_connection(data: dict[str, Any]) -> None:
    if "connection" in data and "connectionRef" not in data:
        data["connectionRef"] = data.pop("connection")


def _checked_list(partitions: Sequence[SourcePartition]) -> tuple[SourcePartition, ...]:
    ordered = tuple(sorted(partitions, key=lambda each: each.partition_id))
    if not ordered:
        raise ValueError("There is no partition. List partition 0.")
    owners: dict[object, int] = {}
    for expected, each in enumerate(ordered):
        if each.partition_id != expected:
            how = f"{expected} is skipped" if each.partition_id > expected else f"{each.partition_id} is used twice"
            raise ValueError(f"Partition ids must run 0, 1, 2 and so on, but {how}. Append only the next id.")
        for claim, text in ((each.source_id, "sourceId"), ((each.connection_ref, each.namespace), "collection")):
            if (first := owners.setdefault(claim, expected)) != expected:
                cause = f"Partitions {first} and {expected} have the same {text} ({quoted(each.source_id)})."
                raise ValueError(f"{cause} Give each its own.")
    return ordered


SourcePartitions = Annotated[tuple[SourcePartition, ...], AfterValidator(_checked_list)]


class ManifestSource(Settings):
    """The MongoDB document that lists the source partitions."""

    connection_ref: Text | None = None
    """Where it is; also spelled `connection`. By default, on the mapping's connection."""
    database: Text
    collection: Text
    id: Text
    """Its `_id`."""
    connection_refs: tuple[Text, ...] = ()
    """The entries of `connections` that it may name, besides the mapping's and its own."""

    @classmethod
    def _complete(cls, data: dict[str, Any]) -> list[Finding]:
        _respell_connection(data)
        return []


class Manifest(Settings):
    """That document."""

    schema_version: Long = 1
    generation: Long
    partitions: SourcePartitions

    @classmethod
    def _complete(cls, data: dict[str, Any]) -> Iterator[Finding]:
        # Its keeper may have fields of its own there.
        for key in data.keys() - {"schemaVersion", "generation", "partitions"}:
            del data[key]
        if _long(data.get("schemaVersion", 1)) not in (1, "1"):
            yield ("schemaVersion",), "This release reads version 1. Write that version."
