"""A connector's `transforms` and `predicates`.

The mapping's `topicRewrites`, `tombstone` and `debezium.unwrap` take as many of the first transforms as they can say
exactly, since they need no data model. The others become its `transforms`.
"""

import re
from typing import Any

from mongezium.connect.plugin import Draft
from mongezium.connect.reading import Reader
from mongezium.connect.transforms.options import append, read_options, written
from mongezium.connect.transforms.outbox import read_outbox
from mongezium.connect.transforms.unwrap import read_new_record_state, read_unwrap
from mongezium.registry import expressions, java_regex, names
from mongezium.registry.formats.versions import is_before
from mongezium.registry.problems import quoted
from mongezium.registry.transforms import TRANSFORMS, debezium, kafka, outbox, routed_topic
from mongezium.registry.transforms.base import TransformSettings
from mongezium.registry.transforms.lookup import Model, Table, unknown_type, validator
from mongezium.registry.transforms.predicates import PREDICATES

# Debezium's transforms that run a script, and the nearest thing to each.
_SCRIPTED = {
    "io.debezium.transforms.Filter": "`cursor.pipeline` with a $match, `skipped.operations`, or a mapping's `filter`",
    "io.debezium.transforms.ContentBasedRouter": "MongoEventRouter, or `$send` in a mapping's `pipeline`",
}
_NO_TOMBSTONES = {"type": "Filter", "predicate": {"type": "RecordIsTombstone"}}


def read_transforms(reader: Reader) -> None:
    for kind in ("transforms", "predicates"):
        listed = tuple(f"{each}." for each in reader.items(kind))
        for name in reader.under(f"{kind}."):
            if not name.startswith(listed):
                reader.warn_ignored(f"{kind}.{name}", f"`{kind}` does not list this one, so it has no effect.")
    # MongoDB's connector has versions of its own, which say nothing of Debezium's transforms.
    version = reader.version if reader.draft.mapping.get("format") == "debezium" else None
    for alias in reader.items("transforms"):
        prefix = f"transforms.{alias}."
        found, condition = _class(reader, prefix, TRANSFORMS, "transform"), _condition(reader, prefix)
        if found is None:
            continue
        name, model = found
        if model is debezium.ExtractNewDocumentState:
            if (needed := _unless_settled(reader, prefix, condition)) is not None:
                read_unwrap(prefix, reader.under(prefix), reader.draft, version, needed, _is_first(reader))
        elif model is debezium.ExtractNewRecordState:
            read_new_record_state(reader, prefix, version, condition)
        elif model is outbox.MongoEventRouter:
            read_outbox(reader, prefix, version, condition)
        else:
            fixed = {"type": name, **condition}
            if model is debezium.ByLogicalTableRouter and is_before(version, 2, 0):
                fixed["schemaNameAdjustmentMode"] = reader.text(f"{prefix}schema.name.adjustment.mode", "avro")
            if settings := read_options(reader, prefix, model, fixed):
                _add(reader, settings)


def known_topics(draft: Draft) -> list[str] | None:
    """A draft's topics after its rewrites and transforms so far, if they can be told without listing collections."""
    mapping = draft.mapping
    template = str(mapping.get("topic", ""))
    namespaces = [mapping["namespace"]] if mapping.get("namespace") else draft.namespaces or ()
    topics = [names.filled_topic(template, *each.partition(".")[::2]) for each in namespaces] or [template]
    routers = _routers(mapping)
    if any(map(names.PLACEHOLDER.search, topics)) or any(each.routes_each_record for each in routers):
        return None
    for each in mapping.get("topicRewrites", ()):
        topics = [
            match.expand(each["replacement"]) if (match := expressions.fullmatch(each["pattern"], topic)) else topic
            for topic in topics
        ]
    return [routed_topic(topic, routers) for topic in topics]


def matches_every_topic(python_patterns: list[str], draft: Draft) -> bool | None:
    """Whether they do together. False if they match none, and None if only some, or if it cannot be told."""
    if (topics := known_topics(draft)) is not None:
        verdicts = {any(expressions.fullmatch(each, topic) for each in python_patterns) for topic in topics}
        return verdicts.pop() if len(verdicts) == 1 else None
    answers = {_matches_by_its_start(each, draft.mapping) for each in python_patterns}
    return True if True in answers else None if None in answers else False


def _matches_by_its_start(python_pattern: str, mapping: dict[str, Any]) -> bool | None:
    stem = python_pattern.removeprefix("^").removesuffix("$")
    renamed = mapping.get("topicRewrites") or _routers(mapping)
    start = "" if renamed else names.PLACEHOLDER.split(mapping.get("topic", ""))[0]
    # One entry for each character that the pattern begins with.
    steps = re.findall(r"\\\W|.", stem[:-2]) if re.fullmatch(r"(?:\\\W|[\w.-])*\.\*", stem) else None
    if steps is None:
        return None
    if not re.match("".join(steps[: len(start)]), start):
        return False
    return True if len(steps) <= len(start) else None


def _routers(mapping: dict[str, Any]) -> list[TransformSettings]:
    chain = map(validator(TRANSFORMS, "transform"), mapping.get("transforms", ()))
    return [each for each in chain if "topic" in each.effects]


def _class(reader: Reader, prefix: str, table: Table[Model], kind: str) -> tuple[str, type[Model]] | None:
    given = reader.required(f"{prefix}type")
    if nearest := _SCRIPTED.get(given):
        cause = f"{quoted(given)} runs a script, such as Groovy, which cannot run here."
        reader.refuse(f"{prefix}type", f"{cause} The nearest thing is {nearest}.")
    elif given and given not in table:
        reader.refuse(f"{prefix}type", unknown_type(given, table, kind))
    return table.get(given)


def _condition(reader: Reader, prefix: str) -> dict[str, Any]:
    """A transform's `predicate` and `negate`, as a registry has them."""
    alias, negated = reader.text(f"{prefix}predicate"), reader.flag(f"{prefix}negate")
    own = f"predicates.{alias}."
    if alias and alias not in reader.items("predicates"):
        reader.refuse(f"{prefix}predicate", f"`predicates` does not list {quoted(alias)}. Add it there.")
    elif alias and (found := _class(reader, own, PREDICATES, "predicate")):
        predicate = read_options(reader, own, found[1], {"type": found[0]})
        return {"predicate": written(predicate), "negate": negated} if predicate else {}
    return {}


def _unless_settled(reader: Reader, prefix: str, condition: dict[str, Any]) -> dict[str, Any] | None:
    """The condition, less one that all of the connector's topics meet. None if none of them does."""
    pattern = condition.get("predicate", {}).get("pattern")
    if not pattern or not _is_first(reader):
        return condition
    if (matches := matches_every_topic([java_regex.pattern(pattern)], reader.draft)) is None:
        return condition
    if matches != condition["negate"]:
        return {}
    reader.warn(f"{prefix}predicate", "This holds for none of the connector's topics, so nothing is unwrapped.")
    return None


def _add(reader: Reader, settings: TransformSettings) -> None:
    first, mapping = _is_first(reader), reader.draft.mapping
    if first and isinstance(settings, kafka.RegexRouter) and not settings.routes_each_record:
        rewrite = settings.rewrite.model_dump()
        reader.set("topicRewrites", [*mapping.get("topicRewrites", ()), rewrite], "transforms")
    elif first and written(settings) == _NO_TOMBSTONES:
        mapping["tombstone"] = False
    else:
        append(reader.draft, settings)


def _is_first(reader: Reader) -> bool:
    """Whether the mapping's other keys can still say a transform. They do not act on a transaction's markers."""
    marked = reader.text("provide.transaction.metadata").lower() == "true"
    return not (reader.draft.mapping.get("transforms") or (marked and reader.draft.mapping.get("format") == "debezium"))
