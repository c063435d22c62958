"""How two keys or values differ in form. No text here holds a value, only names and types."""

import json
from collections.abc import Iterator
from typing import Any

from mongezium.migrate.proof.contents import Content, Embedded

# What these hold depends on the one change, and the record may have been made again from another.
_OF_ONE_CHANGE = frozenset({"updatedFields", "disambiguatedPaths", "lsid", "txnNumber"})
_KINDS = (
    (bool, "a boolean"),
    (int | float, "a number"),
    (str, "a string"),
    (Embedded, "JSON in a string"),
    (dict, "an object"),
    (list, "an array"),
)


def shape_differences(old: Content, new: Content) -> list[str]:
    if old.framing != new.framing:
        return [f"it is {old.framing}, and would be {new.framing}"]
    return list(_shapes(old.payload, new.payload, ""))


def schema_differences(old: Content, new: Content) -> list[str]:
    return list(_schemas(old.schema, new.schema, "")) if old.framing == new.framing else []


def _shapes(old: Any, new: Any, path: str) -> Iterator[str]:
    if old is None or new is None:
        return
    if _kind(old) != _kind(new):
        yield f"{_named(path)} is {_kind(old)}, and would be {_kind(new)}"
    elif isinstance(old, Embedded):
        yield from _shapes(old.value, new.value, path)
    elif isinstance(old, list):
        for pair in zip(old[:1], new[:1], strict=False):
            yield from _shapes(*pair, f"{path}[]")
    elif isinstance(old, dict):
        for name in (each for each in old | new if each not in _OF_ONE_CHANGE):
            inner = f"{path}.{name}"
            yield from (
                _shapes(old[name], new[name], inner) if name in old and name in new else _lone(inner, name in old)
            )


def _schemas(old: Any, new: Any, path: str) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        # The branches of an Avro union.
        for pair in zip(old, new, strict=True):
            yield from _schemas(*pair, path)
    elif isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            before, after = old.get(name), new.get(name)
            if name == "fields" and before and after:
                yield from _fields(before, after, path)
            elif name in ("type", "items", "values") and isinstance(before, dict | list):
                yield from _schemas(before, after, path)
            elif before != after:
                yield f"the {name} of {_named(path)} is {_brief(before)}, and would be {_brief(after)}"
    else:
        yield f"the type of {_named(path)} is {_brief(old)}, and would be {_brief(new)}"


def _fields(before: list[Any], after: list[Any], path: str) -> Iterator[str]:
    old, new = ({each.get("field", each.get("name")): each for each in fields} for fields in (before, after))
    for name in old | new:
        inner = f"{path}.{name}"
        yield from _schemas(old[name], new[name], inner) if name in old and name in new else _lone(inner, name in old)
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield f"the fields of {_named(path)} would be in another order"


def _lone(path: str, is_old: bool) -> Iterator[str]:
    yield f"{_named(path)} would be {'missing' if is_old else 'added'}"


def _kind(node: object) -> str:
    return next((kind for type_, kind in _KINDS if isinstance(node, type_)), type(node).__name__)


def _named(path: str) -> str:
    return f"`{path.removeprefix('.')}`" if path else "the whole"


def _brief(node: object) -> str:
    return "unset" if node is None else json.dumps(node)[:120]
