"""Turns connectors into feeds, and sorts those into cursor groups."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from mongezium import registry
from mongezium.faults import Fault
from mongezium.formats import Binding, Format, format_for
from mongezium.position import FeedId
from mongezium.registry import CreateTopics, MongoSettings
from mongezium.registry.avro import SchemaRegistry
from mongezium.registry.connector import Connector
from mongezium.registry.expressions import TooSlow
from mongezium.registry.partitions import SourcePartition
from mongezium.runtime.orders import FeedOrders, Orders, Target
from mongezium.runtime.overlaps import hides, narrowed, skips_pipeline

Namespace = tuple[str, str]

# The options that decide what a record looks like.
_SHAPING = {"name", "format", "json_mode", "encoding", "tombstone", "key"}
_SHAPING |= {"filter", "fields", "debezium", "change_stream", "avro", "pipeline"}


@dataclass(frozen=True)
class FeedSpec:
    """One collection, or one slice of it, going to one topic. A running feed restarts when this changes."""

    mapping: registry.Mapping
    mongo: MongoSettings
    db: str
    collection: str
    topic: str
    slice: int = 0
    target: Target = "RUNNING"
    schema_registry: SchemaRegistry | None = None
    partition: SourcePartition | None = None
    create_topics: CreateTopics | None = field(default=None, compare=False)
    shares_topic: bool = field(default=False, compare=False)
    orders: FeedOrders = field(default=FeedOrders(), compare=False)

    def new_format(self) -> Format:
        schemas = None
        if self.schema_registry and self.mapping.encoding == "avro":
            from mongezium.kafka.schemas import Schemas

            schemas = Schemas(self.schema_registry)
        binding = Binding(self.mapping, self.db, self.collection, self.topic, schemas=schemas)
        if self.partition:
            binding = replace(binding, partition_id=self.partition.partition_id, epoch=self.partition.epoch)
        return format_for(binding)

    @cached_property
    def namespace(self) -> str:
        return f"{self.db}.{self.collection}"

    @cached_property
    def identity(self) -> FeedId:
        # Two partitions may have one namespace, on different connections. No namespace holds a `$`.
        source = f"{self.namespace}${self.partition.partition_id}" if self.partition else self.namespace
        return FeedId(f"{self.topic}|{source}", self.slice, self.mapping.slices)

    @property
    def base(self) -> str:
        return self.identity.base

    @cached_property
    def id(self) -> str:
        return str(self.identity)

    @cached_property
    def group(self) -> str:
        group = f"{self.mapping.connection or 'default'}.{self.db}"
        # A slow stage holds up its whole group.
        group = self.mapping.cursor_group or (f"{group}.{self.mapping.name}" if self.mapping.pipeline else group)
        return group if self.mapping.slices == 1 else f"{group}.slice-{self.slice + 1}-of-{self.mapping.slices}"

    @cached_property
    def dead_letter_topic(self) -> str | None:
        return self.mapping.dead_letter_topic_for(self.db, self.collection)

    @cached_property
    def revision(self) -> str:
        """Tells a report about this feed from one about an earlier setting or order."""
        asked = f"{self.mapping.model_dump_json()} {self.target} {self.orders.restart}"
        return hashlib.sha256(asked.encode()).hexdigest()[:8]

    @cached_property
    def shape(self) -> str:
        # Defaults are left out, so that a release which adds an option does not change the digest.
        options = self.mapping.model_dump_json(include=_SHAPING, exclude_defaults=True)
        return hashlib.sha256(options.encode()).hexdigest()[:8]


@dataclass
class Plan:
    groups: dict[str, dict[str, FeedSpec]] = field(default_factory=lambda: defaultdict(dict))
    # By mapping name: why some or all of its feeds are not planned.
    faults: dict[str, Fault] = field(default_factory=dict)
    # By the names of a mapping and of the one that sends them in its place: those collections.
    shadowed: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    has_collisions: bool = False

    def warnings(self) -> Iterator[tuple[str, Fault]]:
        for (name, owner), namespaces in self.shadowed.items():
            some = ", ".join(namespaces[:3]) + (f" and {len(namespaces) - 3} more" if namespaces[3:] else "")
            cause = (
                f"It is shadowed by {owner}, which sends {some} to the same topic. "
                "There its `fields` and `filter` apply too, and its other options do not."
            )
            yield name, Fault("mapping_shadowed", cause, "If that is not meant, keep the two from overlapping.")

    def specs(self) -> Iterator[FeedSpec]:
        return (spec for group in self.groups.values() for spec in group.values())

    def of(self, name: str) -> list[FeedSpec]:
        return [spec for spec in self.specs() if spec.mapping.name == name]

    def by_base(self) -> dict[str, list[FeedSpec]]:
        slices = defaultdict(list)
        for spec in self.specs():
            slices[spec.base].append(spec)
        return slices


@dataclass(frozen=True)
class Seniority:
    """Which of two collections whose topics collide was there first."""

    # By base: the cluster time of its newest checkpoint. Every worker reads the same, and a restart does too.
    checkpoints: Mapping[str, int] = field(default_factory=dict)
    # The bases of the last plan, which decide until the checkpoints have been read.
    planned: Container[str] = ()

    def of(self, spec: FeedSpec) -> tuple[int, bool]:
        return self.checkpoints.get(spec.base, 0), spec.base in self.planned


def make_plan(
    connectors: Iterable[Connector],
    discovered: Mapping[MongoSettings, Iterable[Namespace]],
    deployment: str,
    orders: Orders | None = None,
    seniority: Seniority | None = None,
    dormant: Iterable[Connector] = (),
) -> Plan:
    """`dormant` connectors get no feeds, but what they hide is hidden in those that they overlap."""
    plan, orders, connectors = Plan(), orders or Orders(), list(connectors)
    reserved = {each.mapping.topic: each.mapping.name for each in connectors[::-1] if each.mapping.partitioned}
    owners: dict[str, FeedSpec] = {}
    claims: dict[str, dict[str, registry.Mapping]] = defaultdict(dict)
    # A mapping that names a collection wins over a pattern that also matches it. A retired one overlaps nothing.
    for connector in sorted(
        connectors, key=lambda each: (each.mapping.name in orders.retired, each.mapping.namespace is None)
    ):
        name = connector.mapping.name
        specs = list(_feeds_of(plan, connector, discovered.get(connector.mongo, ())))
        if name in orders.retired:
            specs = [spec for spec in specs if spec.base not in owners]
        for spec in specs:
            claims[spec.base][name] = connector.mapping
        for spec in _without_collisions(plan, connector.mapping, specs, seniority or Seniority()):
            if fault := _objection(spec, deployment, owners.get(spec.base), reserved.get(spec.topic, name)):
                plan.faults[name] = fault
            else:
                owners.setdefault(spec.base, spec)
    # Asked directly, since a named collection starts before a pattern has listed it.
    for connector in [*(each for each in connectors if each.mapping.namespace_pattern), *dormant]:
        for spec in (
            owners.values() if hides(connector.mapping) and connector.mapping.name not in orders.retired else ()
        ):
            if _may_cover(connector, spec):
                claims[spec.base][connector.mapping.name] = connector.mapping
    owners = {
        base: each for base, spec in owners.items() if (each := _with_overlaps(plan, spec, claims[base].values()))
    }
    users = Counter(spec.topic for spec in owners.values())
    for spec in owners.values():
        name = spec.mapping.name
        spec = replace(
            spec,
            target=orders.target(name),
            orders=orders.for_feed(name, spec.base),
            shares_topic=users[spec.topic] > 1,
        )
        for each in (replace(spec, slice=index) for index in range(spec.mapping.slices)):
            plan.groups[each.group][each.id] = each
    return plan


def _objection(spec: FeedSpec, deployment: str, owner: FeedSpec | None, reserver: str) -> Fault | None:
    if reserver != spec.mapping.name:
        cause = f"Topic {spec.topic} belongs to the source partitions of {reserver}."
        return Fault("feed_taken", cause, f"Give {spec.mapping.name} another topic.")
    if own := {spec.topic, spec.dead_letter_topic} & {f"{deployment}.state", f"{deployment}.control"}:
        return Fault(
            "topic_reserved",
            f"{spec.namespace} would be written to {own.pop()}, which is one of the worker's own topics.",
            "Give it another topic, or choose another top-level `name`.",
        )
    if owner and (spec.mapping.namespace or owner.mongo != spec.mongo):
        return Fault(
            "feed_taken",
            f"Mapping {owner.mapping.name} already sends {spec.namespace} to topic {spec.topic}.",
            "Remove one of the two, or give it another topic.",
        )
    return None


def _may_cover(connector: Connector, spec: FeedSpec) -> bool:
    if spec.partition or connector.mongo != spec.mongo:
        return False
    # An expression that gives no answer is taken to match.
    with suppress(TooSlow):
        if not connector.mapping.matches(spec.db, spec.collection):
            return False
    with suppress(TooSlow):
        return connector.mapping.topic_for(spec.db, spec.collection) == spec.topic
    return True


def _with_overlaps(plan: Plan, spec: FeedSpec, claimants: Iterable[registry.Mapping]) -> FeedSpec | None:
    mapping = spec.mapping
    others = [each for each in claimants if each.name != mapping.name]
    if piped := next((each for each in others if skips_pipeline(mapping, each)), None):
        plan.faults[mapping.name] = Fault(
            "overlap_conflict",
            f"{spec.namespace} is not sent: {mapping.name} and {piped.name} both map it to topic {spec.topic}, "
            f"and {mapping.name} would skip the `pipeline` of {piped.name}, which may hide something.",
            f"Leave it out of one of the two, or begin the pipeline of {mapping.name} with the same stages.",
        )
        return None
    for other in others:
        plan.shadowed[other.name, mapping.name].append(spec.namespace)
        mapping = narrowed(mapping, other)
    return spec if mapping is spec.mapping else replace(spec, mapping=mapping)


def _feeds_of(plan: Plan, connector: Connector, namespaces: Iterable[Namespace]) -> Iterator[FeedSpec]:
    mapping = connector.mapping
    if mapping.namespace is not None:
        db, _, collection = mapping.namespace.partition(".")
        namespaces = [(db, collection)]
    for db, collection in sorted(namespaces):
        try:
            topic = mapping.topic_for(db, collection) if mapping.matches(db, collection) else None
        except TooSlow as fault:
            plan.faults.setdefault(mapping.name, fault)
            continue
        if topic is not None:
            yield FeedSpec(
                mapping,
                connector.mongo,
                db,
                collection,
                topic,
                schema_registry=connector.schema_registry if mapping.encoding == "avro" else None,
                partition=connector.partition,
                create_topics=connector.create_topics,
            )


def _without_collisions(
    plan: Plan, mapping: registry.Mapping, specs: Iterable[FeedSpec], seniority: Seniority
) -> list[FeedSpec]:
    """Of collections whose names differ only in what a topic's name cannot keep apart, keep the one that runs."""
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
        plan.has_collisions = True
        senior = max(by_intent.values(), key=lambda each: max(map(seniority.of, each)))
        cause = f"{' and '.join(spec.namespace for spec in sharing)} would collide in topic {sharing[0].topic}."
        if any(max(map(seniority.of, senior))):
            kept += senior
            cause += f" Only {' and '.join(spec.namespace for spec in senior)}, which had it first, is sent."
        plan.faults[mapping.name] = Fault(
            "topic_collision",
            cause,
            "Leave all but one of them out of `namespacePattern`, and give those mappings of their own.",
        )
    return kept
