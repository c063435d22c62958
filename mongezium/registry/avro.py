"""The options of `encoding: avro`, and how to reach a Schema Registry."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mongezium.registry.problems import Finding
from mongezium.registry.secrets import Secret
from mongezium.registry.values import Settings

if TYPE_CHECKING:
    from mongezium.registry.mapping import Mapping


class SchemaRegistry(Settings):
    """A Schema Registry with Confluent's API."""

    url: Secret

    def secret_files(self) -> list[Path]:
        return [self.url.file] if self.url.file else []


class AvroOptions(Settings):
    """How records are written in Avro."""


def combination_problems(mapping: "Mapping") -> Iterator[Finding]:
    """For a mapping with `encoding: avro`: its other settings that mean nothing beside that."""
    yield from ()
