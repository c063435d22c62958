"""Turns the registry's mappings into feeds, and sorts those into cursor groups."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from mongezium import registry
from mongezium.faults import Fault
from mongezium.registry import MongoSettings, Registry

Namespace = tuple[str, str]

# The options that decide what a record looks like.
_SHAPING = ("format", "json_mode", "encoding", "tombstone")


@dataclass(frozen=True)
class FeedSpec:
    """One collection going to one topic."""

    mapping: registry.Mapping
    mongo: MongoSettings
    db: str
    collection: str
    topic: str

    @cached_property
    def namespace(self) -> str:
        return f"{self.db}.{self.collection}"

    @cached_property
    def id(self) -> str:
        # A topic's name cannot hold a bar, so no two feeds share an id.
        return f"{self.topic}|{self.namespace}"

    @cached_property
    def group(self) -> str:
        return self.mapping.cursor_group or f"{self.mapping.connection or 'default'}.{self.db}"

    @cached_property
    def shape(self) -> str:
        # Defaults are left out, so that a release which adds an option does not change the digest.
        options = self.mapping.model_dump_json(include=set(_SHAPING), exclude_defaults=True)
        return hashlib.sha256(options.encode()).hexdigest()[:8]


@dataclass
class Plan:
    groups: dict[str, dict[str, FeedSpec]] = field(default_factory=lambda: defaultdict(dict))
    # By mapping name: why some or all of its feeds are not planned.
    faults: dict[str, Fault] = field(default_factory=dict)


def make_plan(settings: Registry, discovered: Mapping[MongoSettings, Iterable[Namespace]]) -> Plan:
    plan = Plan()
    planned: set[str] = set()
    # A mapping that names a collection wins over a pattern that also matches it.
    for mapping in sorted(settings.mappings, key=lambda mapping: mapping.namespace is None):
        mongo = settings.mongo(mapping.connection)
        for spec in _without_collisions(plan, mapping, _feeds_of(mapping, mongo, discovered.get(mongo, ()))):
            if spec.id not in planned:
                planned.add(spec.id)
                plan.groups[spec.group][spec.id] = spec
    return plan


def _feeds_of(mapping: registry.Mapping, mongo: MongoSettings, namespaces: Iterable[Namespace]) -> Iterable[FeedSpec]:
    if mapping.namespace is not None:
        db, _, collection = mapping.namespace.partition(".")
        return [FeedSpec(mapping, mongo, db, collection, mapping.topic_for(db, collection))]
    return [
        FeedSpec(mapping, mongo, db, collection, mapping.topic_for(db, collection))
        for db, collection in namespaces
        if mapping.matches(db, collection)
    ]


def _without_collisions(plan: Plan, mapping: registry.Mapping, specs: Iterable[FeedSpec]) -> list[FeedSpec]:
    """Leave out collections whose names differ only in what a topic's name cannot keep apart."""
    by_topic: dict[str, dict[str, list[FeedSpec]]] = defaultdict(lambda: defaultdict(list))
    for spec in specs:
        intended = mapping.topic.replace("{db}", spec.db).replace("{collection}", spec.collection)
        # Kafka holds `.` and `_` to be the same in topic names.
        by_topic[spec.topic.replace(".", "_")][intended].append(spec)
    kept = []
    for by_intent in by_topic.values():
        sharing = [spec for each in by_intent.values() for spec in each]
        if len(by_intent) == 1:
            kept += sharing
            continue
        plan.faults[mapping.name] = Fault(
            "topic_collision",
            f"{' and '.join(spec.namespace for spec in sharing)} would collide in topic {sharing[0].topic}.",
            "Leave all but one of them out of `namespacePattern`, and give those mappings of their own.",
        )
    return kept
