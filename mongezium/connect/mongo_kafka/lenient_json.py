"""The JSON in the connector's properties, which the Java driver reads as leniently as the shell does."""

import json
import re
from typing import Any

from mongezium.connect.reading import Reader

_TOKEN = re.compile(
    r""" "(?:\\.|[^"\\])*" | '(?P<single>(?:\\.|[^'\\])*)' | (?P<name>[$\w]+)(?=\s*:)
    | /(?P<regex>(?:\\.|[^/\\])+)/(?P<flags>[a-z]*) """,
    re.S | re.X,
)


def read_shell_json(reader: Reader, name: str, kind: type[list[Any] | dict[str, Any]]) -> Any:
    """Empty if the property is unset or refused."""
    if not reader.text(name):
        return kind()
    try:
        value = json.loads(_TOKEN.sub(_strict, reader.text(name)), strict=False)
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, kind):
        return value
    reader.refuse(name, f"This is not a JSON {'array' if kind is list else 'object'}. Correct it.")
    return kind()


def _strict(token: re.Match[str]) -> str:
    if token["single"] is not None:
        return '"{}"'.format(re.sub(r'\\.|"', lambda it: {"\\'": "'", '"': '\\"'}.get(it[0], it[0]), token["single"]))
    if token["regex"]:
        return json.dumps({"$regex": token["regex"], "$options": token["flags"]})
    return f'"{token["name"]}"' if token["name"] else token[0]
