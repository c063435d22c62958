"""Which collections and fields a Debezium connector captures."""

import re
from dataclasses import dataclass

from mongezium.connect.reading import Reader
from mongezium.registry import expressions, java_regex
from mongezium.registry.problems import quoted

_TARGET = "capture.target"
_COLLECTIONS = "collection.include.list"
_FIELDS = "field.exclude.list"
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
        *(f"(?!{_any(not_collections)}$)" for _ in not_collections[:1]),
    ]
    pattern = "".join(conditions) + (_any(collections) if collections else ".*")
    pattern = pattern if literal else f"(?i:{pattern})"
    captured = Captured(_plain(collections, dotted=True), _plain(databases, dotted=False))
    scope = reader.choice("capture.scope", "deployment", "database", "collection")
    target = "" if scope == "deployment" else reader.required(_TARGET)
    if target and scope == "database":
        pattern, captured = rf"(?={re.escape(target)}\.){pattern}", Captured(captured.namespaces, [target])
    elif target:
        captured = Captured([target], None)
    origin = _TARGET if scope == "collection" else _COLLECTIONS
    if captured.namespaces is not None:
        captured = Captured([each for each in captured.namespaces if expressions.fullmatch(pattern, each)], None)
        if not captured.namespaces:
            reader.refuse(origin, "The other filters leave out all that this names, so nothing would be captured.")
    if captured.namespaces and len(captured.namespaces) == 1:
        reader.set("namespace", captured.namespaces[0], origin)
    else:
        reader.set("namespacePattern", pattern, origin)
    reader.draft.namespaces = captured.namespaces
    return captured


def read_fields(reader: Reader, captured: Captured) -> None:
    paths = []
    for entry in reader.items(_FIELDS):
        parts = entry.split(".", 2)
        if len(parts) < 3 or "" in parts:
            reader.refuse(_FIELDS, f"{quoted(entry)} names no field. Write database.collection.field.")
            continue
        verdicts = _applies(parts[0], parts[1], captured)
        if verdicts == {True}:
            paths.append(parts[2])
        elif True in verdicts:
            cause = f"{quoted(entry)} is for some of the collections, and a connector treats all of its own alike."
            reader.refuse(_FIELDS, f"{cause} Write *.*.{parts[2]}, or give that collection a connector of its own.")
        else:
            reader.warn(_FIELDS, f"{quoted(entry)} is for none of the captured collections.")
    if paths:
        reader.set("fields", {"exclude": list(dict.fromkeys(paths))}, _FIELDS)


def snapshots_all(reader: Reader, captured: Captured) -> bool:
    """Whether `snapshot.include.collection.list` holds every collection. It is refused if it holds some."""
    name = "snapshot.include.collection.list"
    patterns = _patterns(reader, name, literal=False)
    if not patterns or ".*" in patterns or set(reader.items(name)) == set(reader.items(_COLLECTIONS)):
        return True
    verdicts = {bool(expressions.fullmatch(f"(?i:{_any(patterns)})", each)) for each in captured.namespaces or ()}
    if len(verdicts) != 1:
        reader.refuse(name, "A connector snapshots all of its collections or none. Make one connector for each kind.")
    return True in verdicts


def _applies(database: str, collection: str, captured: Captured) -> set[bool]:
    def matches(wildcard: str, text: str) -> bool:
        pattern = ".*".join(map(re.escape, re.split(r"\*+", wildcard)))
        return bool(expressions.fullmatch(f"(?i:{pattern})", text))

    if captured.namespaces is not None:
        return {matches(f"{database}.{collection}", each) for each in captured.namespaces}
    verdicts = {matches(database, each) for each in captured.databases or ()} or {True, database == "*"}
    return verdicts if collection == "*" else verdicts | {False}


def _lists(reader: Reader, kind: str, literal: bool) -> tuple[list[str], list[str]]:
    included, excluded = (_patterns(reader, f"{kind}.{verb}.list", literal) for verb in ("include", "exclude"))
    if included and excluded:
        reader.refuse(f"{kind}.exclude.list", f"`{kind}.include.list` is given too. Keep one of them.")
    return included, excluded


def _patterns(reader: Reader, name: str, literal: bool) -> list[str]:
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


def _any(patterns: list[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def _whole_database(patterns: list[str]) -> str:
    """Matches a namespace if one of the patterns matches all that is before its first dot."""
    return _any([java_regex.without_dots(each) for each in patterns]) + r"\."
