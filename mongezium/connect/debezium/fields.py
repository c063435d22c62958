"""The fields that a Debezium connector leaves out or renames."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mongezium.connect.debezium.filters import Captured, add_override
from mongezium.connect.reading import Reader
from mongezium.registry import expressions
from mongezium.registry.problems import quoted

EXCLUDED, RENAMED = "field.exclude.list", "field.renames"


@dataclass(frozen=True)
class _Entry:
    # For its collections. None stands for all that are captured.
    pattern: str | None
    path: str
    new_name: str


def read_fields(reader: Reader, captured: Captured) -> None:
    """Sets `fields`, and adds to `overrides` what is for only some of the collections."""
    excluded: dict[str | None, list[str]] = {}
    for entry in dict.fromkeys(_entries(reader, EXCLUDED, captured)):
        excluded.setdefault(entry.pattern, []).append(entry.path)
    for pattern, paths in excluded.items():
        _add(reader, pattern, {"exclude": paths}, EXCLUDED)
    # Renames apply in turn, so those after the first that is for some collections become overrides too.
    for index, (pattern, entries) in enumerate(groupby(_entries(reader, RENAMED, captured), lambda each: each.pattern)):
        renames: dict[str, str] = {}
        for entry in entries:
            renames.setdefault(entry.path, entry.new_name)
        _add(reader, pattern or (".*" if index else None), {"rename": renames}, RENAMED)


def _add(reader: Reader, pattern: str | None, fields: dict[str, Any], origin: str) -> None:
    if pattern:
        add_override(reader, pattern, {"fields": fields}, origin)
    else:
        reader.set("fields", reader.draft.mapping.get("fields", {}) | fields, origin)
        reader.draft.properties |= {f"fields.{key}": origin for key in fields}


def _entries(reader: Reader, name: str, captured: Captured) -> Iterator[_Entry]:
    form = "database.collection.field" + ":newName" * (name == RENAMED)
    for entry in reader.items(name):
        field, _, new_name = map(str.strip, entry.partition(":")) if name == RENAMED else (entry, "", "")
        parts = field.split(".", 2)
        if len(parts) < 3 or "" in parts or (name == RENAMED and (not new_name or ":" in new_name)):
            reader.refuse(name, f"{quoted(entry)} names no field. Write {form}.")
        elif True not in (verdicts := _applies(parts[0], parts[1], captured)):
            reader.warn(name, f"{quoted(entry)} is for none of the captured collections.")
        else:
            yield _Entry(_pattern(".".join(parts[:2])) if False in verdicts else None, parts[2], new_name)


def _pattern(wildcard: str) -> str:
    return "(?i:{})".format(".*".join(map(re.escape, re.split(r"\*+", wildcard))))


def _applies(database: str, collection: str, captured: Captured) -> set[bool]:
    def matches(wildcard: str, text: str) -> bool:
        return bool(expressions.fullmatch(_pattern(wildcard), text))

    if captured.namespaces is not None:
        return {matches(f"{database}.{collection}", each) for each in captured.namespaces}
    verdicts = {matches(database, each) for each in captured.databases or ()} or {True, database == "*"}
    return verdicts if collection == "*" else verdicts | {False}
