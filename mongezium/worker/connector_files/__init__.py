"""The connectors that a registry's `connectors` lists. A file that is wrong takes no other connector with it."""

import os
from dataclasses import replace
from pathlib import Path

from mongezium.registry import Registry
from mongezium.registry.connector import ConnectorFiles, FileConnector
from mongezium.registry.text.document import Document
from mongezium.worker.connector_files.choice import choose
from mongezium.worker.connector_files.paths import find_paths
from mongezium.worker.connector_files.reading import Reader, Translate


def read_connector_files(
    registry: Registry, document: Document, folder: Path, translate: Translate, earlier: ConnectorFiles | None
) -> ConnectorFiles:
    """`document` is the registry's, and `earlier` is what runs now. Raises `RegistryError` for a path that is wrong."""
    paths, reader = find_paths(registry.connectors, folder), Reader(registry, translate)
    for index, (path, cause) in paths.failures.items():
        scratch = replace(document, problems=[])
        scratch.report(("connectors", index) if document.offsets else (), cause)
        reader.unreadable[path] = tuple(scratch.problems)
    if reader.unreadable and earlier is None:
        raise replace(document, problems=[each for some in reader.unreadable.values() for each in some]).error()
    for index, entry in enumerate(registry.connectors):
        if isinstance(entry, dict):
            reader.read_inline(document, index, entry)
    for path in paths.files:
        if os.path.realpath(path) != os.path.realpath(document.source):
            reader.read_file(path)
    running = earlier.by_name if earlier else dict[str, FileConnector]()
    secrets = [file for each in (*reader.connectors, *running.values()) for file in each.secret_files]
    reader.pass_over({*secrets, *registry.secret_files()})
    by_name, problems = choose(reader, running)
    watched = (file for each in (*reader.connectors, *by_name.values()) for file in each.secret_files)
    return ConnectorFiles(by_name, problems, (*paths.warnings, *reader.notes), tuple(dict.fromkeys(watched)))
