"""`mongezium convert`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mongezium.registry import Problem, RegistryError
from mongezium.registry.formats.versions import numbers_of
from mongezium.worker.loading import CHECKS


def _checked_version(version: str | None) -> str | None:
    if version is None:
        return None
    try:
        numbers_of(version)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return version.strip()


def convert(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Connectors' JSON, .properties or Strimzi YAML files, or folders."),
    ],
    from_version: Annotated[
        str | None,
        typer.Option(
            metavar="V", callback=_checked_version, help="The connector's version that ran them, such as 2.5."
        ),
    ] = None,
    worker_properties: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The Kafka Connect worker's properties, for its converters and brokers."),
    ] = None,
) -> None:
    """Print the registry that does what Debezium or mongo-kafka connectors do.

    Secrets become references. Warnings, and the variables to set, go to stderr.
    """
    from mongezium.connect.convert.conversion import Origin, converted

    registry, notes = converted(_paths(files, worker_properties), CHECKS, Origin(from_version, worker_properties))
    print(json.dumps(registry, indent=2))
    for note in notes:
        print(note, file=sys.stderr)


def _paths(given: list[Path], worker_file: Path | None) -> list[Path]:
    from mongezium.worker.connector_files.paths import find_paths

    found = find_paths(map(str, given), Path())
    if found.failures:
        raise RegistryError(Problem("", None, None, "", cause) for _, cause in found.failures.values())
    # The worker's own file often lies in the folder of its connectors.
    paths = [
        each for each in found.files if each in given or not worker_file or each.resolve() != worker_file.resolve()
    ]
    if not paths:
        raise RegistryError([Problem("", None, None, "", " ".join(found.warnings) or "No connector's file is given.")])
    for warning in found.warnings:
        print(warning, file=sys.stderr)
    return paths
