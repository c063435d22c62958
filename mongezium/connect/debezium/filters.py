"""Which collections a Debezium connector captures."""

import re
from dataclasses import dataclass
from typing import Any

from mongezium.connect.reading import Reader
from mongezium.registry import expressions, java_regex

_TARGET = "capture.target"
COLLECTIONS = "collection.include.list"
# People write `shop.orders`, and mean the dot.
_PLAIN = re.compile(r"\^?((?:[\w-]|\\?\.|\\-)+)\$?")


@dataclass(frozen=True)
class Captured:
    """What is known of a connector's collections without listing them."""

    namespaces: list[str] | None
    databases: list[str] | None


def read_collections(reader: Reader) -> Captured:
    """Sets `namespace` or `namespacePattern`."""
    literal = reader.choice("filters.match.mode", "regex", "literal") == "literal"
    (databases, not_databases), (collections, not_collections) = (
        _lists(reader, kind, literal) for kind in ("database", "collection")
    )
    conditions = [
        *(f"(?={_whole_database(databases)})" for _ in databases[:1]),
        *(f"(?!{_whole_database(not_databases)})" for _ in not_databases[:1]),
        *(f"(?!{any_of(not_collections)}$)" for _ in not_collections[:1]),
    ]
    pattern = "".join(conditions) + (any_of(collections) if collections else ".*")
    pattern = pattern if literal else f"(?i:{pattern})"
    captured = Captured(_plain(collections, dotted=True), _plain(databases, dotted=False))
    scope = reader.choice("capture.scope", "deployment", "database", "collection")
    target = "" if scope == "deployment" else reader.required(_TARGET)
    if target and scope == "database":
        pattern, captured = rf"(?={re.escape(target)}\.){pattern}", Captured(captured.namespaces, [target])
    elif target:
        captured = Captured([target], None)
    origin = _TARGET if scope == "collection" else COLLECTIONS
    if captured.namespaces is not None:
        captured = Captured([each for each in captured.namespaces if expressions.fullmatch(pattern, each)], None)
        if not captured.namespaces:
            reader.refuse(origin, "The other filters leave out all that this names, so nothing would be captured.")
    if captured.namespaces and len(captured.namespaces) == 1:
        reader.set("namespace", captured.namespaces[0], origin)
    else:
        reader.set("namespacePattern", pattern, origin)
    reader.draft.namespaces = captured.namespaces
    reader.draft.databases = None if collections or not_collections else captured.databases
    if reader.text(_TARGET) and not target:
        reader.warn_ignored(_TARGET, "Debezium ignores this unless `capture.scope` is database or collection.")
    return captured


def add_override(reader: Reader, pattern: str, settings: dict[str, Any], origin: str) -> None:
    overrides = reader.draft.mapping.setdefault("overrides", [])
    reader.draft.properties[f"overrides[{len(overrides)}]"] = origin
    reader.draft.properties.setdefault("overrides", origin)
    overrides.append({"namespacePattern": pattern} | settings)


def _lists(reader: Reader, kind: str, literal: bool) -> tuple[list[str], list[str]]:
    included, excluded = (patterns_in(reader, f"{kind}.{verb}.list", literal) for verb in ("include", "exclude"))
    if included and excluded:
        reader.refuse(f"{kind}.exclude.list", f"`{kind}.include.list` is given too. Keep one of them.")
    return included, excluded


def patterns_in(reader: Reader, name: str, literal: bool) -> list[str]:
    if literal:
        return [re.escape(each) for each in reader.items(name)]
    try:
        return [java_regex.pattern(each, capturing=False) for each in java_regex.listed(reader.text(name))]
    except ValueError as error:
        reader.refuse(name, str(error))
        return []


def _plain(patterns: list[str], dotted: bool) -> list[str] | None:
    """The names that these patterns spell out, if all of them do."""
    texts = [
        match[1].replace("\\", "") if (match := _PLAIN.fullmatch(each)) else java_regex.literal(each)
        for each in patterns
    ]
    names = [each for each in texts if each and ("." in each.strip(".")) == dotted and not each.endswith(".")]
    return list(dict.fromkeys(names)) if patterns and len(names) == len(patterns) else None


def any_of(patterns: list[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def _whole_database(patterns: list[str]) -> str:
    """Matches a namespace if one of the patterns matches all that is before its first dot."""
    return any_of([java_regex.without_dots(each) for each in patterns]) + r"\."
