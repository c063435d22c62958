"""`mongezium schema`."""

import json

from mongezium.registry import json_schema


def schema() -> None:
    """Print the registry's JSON Schema, for editors and linters."""
    print(json.dumps(json_schema(), indent=2))
