"""Loads a registry or a connector's config, with its stages and Avro schemas checked.

Stages, Avro and the connector classes are imported only for settings that use them.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mongezium.registry import Registry, default_path
from mongezium.registry.connector import Connector
from mongezium.registry.document import Document
from mongezium.registry.loading import is_connector, read_document, validated
from mongezium.registry.problems import Finding


class _Checks:
    def stage_problems(self, stages: Sequence[tuple[str, Any]], folder: Path) -> Iterable[Finding]:
        from mongezium.stages.pipeline import problems

        return problems(stages, folder)

    def keeps_state(self, stage: str) -> bool:
        from mongezium.stages.table import stage_class

        return stage_class(stage).stateful

    def check_avro_schema(self, schema: dict[str, Any], format_: str) -> None:
        from mongezium.records.serialisers.avro import check_schema

        check_schema(schema, format_)


CHECKS = _Checks()


def load(path: Path | None = None) -> Registry:
    """Read a registry or a connector's file, and resolve its secrets. Raises `RegistryError`."""
    path = path or default_path()
    document = read_document(path)
    if isinstance(document.data, list) and len(document.data) == 1 and "application" in str(document.data[0]):
        # JSON Streams also takes a list of applications.
        [document.data] = document.data
    if is_connector(document.data):
        from mongezium.connect.file import load_connector

        return load_connector(document, path, CHECKS)
    return validated(document, path.parent, CHECKS)


def parse(data: dict[str, Any], source: str) -> Registry:
    """As `load`, for settings that are already parsed. `source` stands for the file in problems."""
    document = Document(source, data=data)
    document.admit(data, ())
    return validated(document, Path(), CHECKS)


def connector_from(name: str, config: dict[str, str], registry: Registry) -> Connector:
    """Raises `RegistryError`, with a property's name as the place of each problem."""
    from mongezium.connect.translation import Translation

    return Translation(name, config, CHECKS).connector(registry)
