"""A connector's `transforms` and `predicates`."""

import re
from dataclasses import dataclass
from typing import Any

from mongezium.connect.plugin import Draft
from mongezium.connect.reading import Reader
from mongezium.connect.unwrap import read_unwrap
from mongezium.registry import expressions, java_regex, names
from mongezium.registry.problems import quoted

_CONNECT = "org.apache.kafka.connect.transforms."
_ROUTER, _FILTER = f"{_CONNECT}RegexRouter", f"{_CONNECT}Filter"
_TOPIC_MATCHES, _IS_TOMBSTONE = f"{_CONNECT}predicates.TopicNameMatches", f"{_CONNECT}predicates.RecordIsTombstone"
_UNWRAP = "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"
_OF_ANY = ("type", "predicate", "negate", "plugin.version")
_SUPPORTED = "Supported: RegexRouter, Debezium's ExtractNewDocumentState, and Filter with RecordIsTombstone."


@dataclass(frozen=True)
class _Predicate:
    # In Java's syntax. None stands for RecordIsTombstone.
    topics: str | None
    negated: bool


def read_transforms(reader: Reader) -> None:
    aliases = reader.items("transforms")
    for kind in ("transforms", "predicates"):
        listed = tuple(f"{each}." for each in reader.items(kind))
        for name in reader.under(f"{kind}."):
            if not name.startswith(listed):
                reader.warn(f"{kind}.{name}", f"`{kind}` does not list this one, so it has no effect.")
    for alias in aliases:
        prefix = f"transforms.{alias}."
        kind, predicate = reader.required(f"{prefix}type"), _predicate(reader, prefix)
        if _is(kind, _ROUTER):
            _route(reader, prefix, predicate)
        elif _is(kind, _UNWRAP) and reader.draft.mapping.get("format") == "debezium":
            _unwrap(reader, prefix, predicate)
        elif _is(kind, _FILTER) and predicate == _Predicate(None, negated=False):
            _drop_tombstones(reader, prefix)
        elif kind:
            reader.refuse(
                f"{prefix}type", f"{quoted(kind)} would change the records, and cannot run here. {_SUPPORTED}"
            )


def known_topics(draft: Draft) -> list[str] | None:
    """A draft's topics after its rewrites so far, if they can be told without listing collections."""
    mapping = draft.mapping
    template = str(mapping.get("topic", ""))
    namespaces = [mapping["namespace"]] if mapping.get("namespace") else draft.namespaces or ()
    topics = [names.filled_topic(template, *each.partition(".")[::2]) for each in namespaces] or [template]
    if any(map(names.PLACEHOLDER.search, topics)):
        return None
    for each in mapping.get("topicRewrites", ()):
        topics = [
            match.expand(each["replacement"]) if (match := expressions.fullmatch(each["pattern"], topic)) else topic
            for topic in topics
        ]
    return topics


def matches_every_topic(python_patterns: list[str], draft: Draft) -> bool | None:
    """Whether they do together. False if they match none, and None if only some, or if it cannot be told."""
    if (topics := known_topics(draft)) is not None:
        verdicts = {any(expressions.fullmatch(each, topic) for each in python_patterns) for topic in topics}
        return verdicts.pop() if len(verdicts) == 1 else None
    answers = {_matches_by_its_start(each, draft.mapping) for each in python_patterns}
    return True if True in answers else None if None in answers else False


def _matches_by_its_start(python_pattern: str, mapping: dict[str, Any]) -> bool | None:
    stem = python_pattern.removeprefix("^").removesuffix("$")
    start = "" if mapping.get("topicRewrites") else names.PLACEHOLDER.split(mapping.get("topic", ""))[0]
    # One entry for each character that the pattern begins with.
    steps = re.findall(r"\\\W|.", stem[:-2]) if re.fullmatch(r"(?:\\\W|[\w.-])*\.\*", stem) else None
    if steps is None:
        return None
    if not re.match("".join(steps[: len(start)]), start):
        return False
    return True if len(steps) <= len(start) else None


def _is(given: str, class_name: str) -> bool:
    return given in (class_name, class_name.rpartition(".")[2])


def _only(reader: Reader, prefix: str, *known: str) -> None:
    reader.refuse_unknown((prefix + each for each in reader.under(prefix)), [prefix + each for each in known])


def _predicate(reader: Reader, prefix: str) -> _Predicate | None:
    alias, negated = reader.text(f"{prefix}predicate"), reader.flag(f"{prefix}negate")
    if not alias:
        return None
    if alias not in reader.items("predicates"):
        reader.refuse(f"{prefix}predicate", f"`predicates` does not list {quoted(alias)}. Add it there.")
        return None
    own = f"predicates.{alias}."
    kind = reader.required(f"{own}type")
    if _is(kind, _IS_TOMBSTONE):
        return _Predicate(None, negated)
    if _is(kind, _TOPIC_MATCHES):
        _only(reader, own, "type", "pattern", "plugin.version")
        try:
            java_regex.pattern(reader.required(f"{own}pattern"), capturing=False)
            return _Predicate(reader.text(f"{own}pattern"), negated)
        except ValueError as error:
            reader.refuse(f"{own}pattern", str(error))
    elif kind:
        reader.refuse(f"{own}type", f"{quoted(kind)} is not supported. Use TopicNameMatches or RecordIsTombstone.")
    return None


def _route(reader: Reader, prefix: str, predicate: _Predicate | None) -> None:
    _only(reader, prefix, *_OF_ANY, "regex", "replacement")
    java, place = reader.required(f"{prefix}regex"), f"{prefix}regex"
    try:
        pattern = java_regex.pattern(java)
        whole = java_regex.pattern(java, capturing=False) if re.search(r"\||[*+?}]\?", pattern) else None
        place = f"{prefix}replacement"
        replacement = java_regex.replacement(reader.required(place), pattern)
    except ValueError as error:
        reader.refuse(place, str(error))
        return
    if whole:
        # RegexRouter tests the whole name but replaces the first match, which here can be shorter.
        replacement += f"\\g<{re.compile(pattern).groups + 1}>"
        pattern = f"(?=(?:{whole})$)(?>{pattern})(.*)"
    if predicate and predicate.topics is None:
        reader.refuse(f"{prefix}predicate", "A tombstone goes to the topic of its document. Remove the predicate.")
    elif predicate and predicate.topics:
        condition = java_regex.pattern(predicate.topics, capturing=False)
        pattern = f"(?{'!' if predicate.negated else '='}(?:{condition})$)(?:{pattern})"
    if java and replacement:
        earlier = reader.draft.mapping.get("topicRewrites", [])
        reader.set("topicRewrites", [*earlier, {"pattern": pattern, "replacement": replacement}], "transforms")


def _unwrap(reader: Reader, prefix: str, predicate: _Predicate | None) -> None:
    mapping = reader.draft.mapping
    if predicate:
        topics = predicate.topics and java_regex.pattern(predicate.topics)
        matches = matches_every_topic([topics], reader.draft) if topics else None
        if matches is None:
            cause = "A connector unwraps all of its records or none, and this may choose only some."
            reader.refuse(f"{prefix}predicate", f"{cause} Remove it, or make a connector for each kind.")
        elif matches == predicate.negated:
            reader.warn(f"{prefix}predicate", "This holds for none of the connector's topics, so nothing is unwrapped.")
            return
    if "unwrap" in mapping.get("debezium", {}):
        reader.refuse(f"{prefix}type", "An earlier transform has unwrapped the records. Keep one of the two.")
    own = {name: text for name, text in reader.under(prefix).items() if name not in _OF_ANY}
    read_unwrap(prefix, own, reader.draft)


def _drop_tombstones(reader: Reader, prefix: str) -> None:
    _only(reader, prefix, *_OF_ANY)
    if "unwrap" in reader.draft.mapping.get("debezium", {}):
        reader.refuse(f"{prefix}type", "Remove this, and set `delete.tombstone.handling.mode` of the unwrap transform.")
    reader.draft.mapping["tombstone"] = False
