"""A mapping with everything that it needs to run, wherever it was defined."""

from dataclasses import dataclass, field

from mongezium.registry.avro import SchemaRegistry
from mongezium.registry.connections import MongoSettings
from mongezium.registry.mapping import Mapping
from mongezium.registry.model import CreateTopics, Registry
from mongezium.registry.partitions import SourcePartition


@dataclass(frozen=True)
class Connector:
    mapping: Mapping
    mongo: MongoSettings
    create_topics: CreateTopics | None
    # The properties that it was made from over HTTP; None for a mapping of the file.
    config: dict[str, str] | None = field(default=None, repr=False)
    schema_registry: SchemaRegistry | None = None
    # Settings that were accepted, and have no effect here.
    warnings: tuple[str, ...] = ()
    # Set where this stands for one source partition of a mapping.
    partition: SourcePartition | None = None


def file_connectors(registry: Registry) -> list[Connector]:
    return [
        Connector(
            each,
            registry.mongo(each.connection),
            registry.create_topics,
            None,
            registry.schema_registry,
            registry.warnings,
        )
        for each in registry.mappings
    ]
