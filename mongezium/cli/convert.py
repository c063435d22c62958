"""`mongezium convert`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mongezium.worker.loading import CHECKS


def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A connector's JSON or .properties file.")],
) -> None:
    """Print the registry that does what a Debezium or mongo-kafka connector does.

    Secrets become references. Warnings, and the variables to set, go to stderr.
    """
    from mongezium.connect.conversion import converted

    registry, notes = converted(file, CHECKS)
    print(json.dumps(registry, indent=2))
    for note in notes:
        print(note, file=sys.stderr)
