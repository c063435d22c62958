"""The fields that a Debezium connector leaves out or renames."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    for index, (pattern, entries) in enumerate(groupby(_renames(reader, captured), lambda each: each.pattern)):
        renames = {each.path: each.new_name for each in entries}
        _add(reader, pattern or (".*" if index else None), {"rename": renames}, RENAMED)


def _renames(reader: Reader, captured: Captured) -> Iterator[_Entry]:
    """Where two entries rename one field of a collection, the first leaves nothing for the second."""
    earlier: dict[str, list[str | None]] = {}
    taken_again = set[str]()
    for entry in _entries(reader, RENAMED, captured):
        patterns = earlier.setdefault(entry.path, [])
        if entry.path in taken_again:
            cause = f"{quoted(entry.path)} is renamed, given to another field, and renamed again."
            reader.refuse(RENAMED, f"{cause} Give each field its last name in one step.")
        elif None not in patterns and entry.pattern not in patterns:
            others = "".join(f"(?!{each}$)" for each in patterns)
            yield replace(entry, pattern=others + (entry.pattern or ".*")) if others else entry
        patterns.append(entry.pattern)
        if (new_path := "".join(entry.path.rpartition(".")[:2]) + entry.new_name) in earlier:
            taken_again.add(new_path)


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
            reader.warn_ignored(name, f"{quoted(entry)} is for none of the captured collections.")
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
