"""Proves that a connector would go on with the records that another tool has been writing. It changes nothing.

The last records of each topic are traced back to their documents and changes, which are encoded again and compared.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from mongezium.capture.spec import FeedSpec
from mongezium.connect import Config
from mongezium.kafka.cluster import Cluster
from mongezium.migrate.changes import Changes, changed
from mongezium.migrate.proof.clues import Clues, clues_of
from mongezium.migrate.proof.comparison import Comparison, Origin
from mongezium.migrate.proof.contents import ReadOnlySchemas
from mongezium.migrate.proof.converters import guesses, is_named
from mongezium.migrate.proof.encoding import Encoder
from mongezium.migrate.proof.evidence import Evidence
from mongezium.migrate.proof.history import History
from mongezium.migrate.proof.topics import Sample, read_samples
from mongezium.migrate.report import Report, TopicReport
from mongezium.mongo.catalog import inspect_server
from mongezium.mongo.connection import Connections
from mongezium.registry import MongoSettings, RegistryError
from mongezium.registry.avro import SchemaRegistry
from mongezium.registry.formats.converters import Role

# The most collections that are searched for the records of a topic to which none is known to go.
_MOST_ORIGINS = 20


class Proof:
    def __init__(
        self, cluster: Cluster, connections: Connections, feeds: Sequence[FeedSpec], topics: Collection[str] = ()
    ) -> None:
        """`topics` are those that the old connector is known to have written to."""
        self._cluster = cluster
        self._connections = connections
        self._feeds = feeds
        self._topics = topics
        # By the feeds' sources. Converters change nothing that these depend on.
        self._evidence: dict[tuple[MongoSettings, str], Evidence] = {}
        self._clues: dict[SchemaRegistry | None, dict[str, list[Clues]]] = {}
        self._schemas: dict[SchemaRegistry, ReadOnlySchemas] = {}

    @cached_property
    def samples(self) -> dict[str, Sample]:
        names = {*self._topics, *(each.topic for each in self._feeds if not each.mapping.routed)}
        return read_samples(self._cluster, names | (set() if self._topics else set(self._routes())))

    def leave_out_taken_over(self) -> None:
        """Forget the topics on which Mongezium has had the last word."""
        self.samples = {name: each for name, each in self.samples.items() if not each.is_taken_over}

    def report(self, feeds: Sequence[FeedSpec]) -> Report:
        """`feeds` are those that this was made for, or the same with other converters."""
        clues, report = self._traced(feeds), Report()
        origins = {spec.base: self._origin(spec) for spec in feeds if _source(spec) in self._evidence}
        for name, records in sorted(clues.items()):
            sources = [origins[each.base] for each in self._sources(name, records, feeds) if each.base in origins]
            report.topics.append(Comparison(self.samples[name].topic, sources, clues).report(records))
        for name in sorted({*self._topics, *(each.topic for each in feeds if not each.mapping.routed)} - clues.keys()):
            report.topics.append(TopicReport(topic=name, sampled=0, unproven=["it has no record of the old connector"]))
        if not report.topics:
            report.unproven.append("No topic of this connector was found, so nothing was compared.")
        return report

    def learn(self, config: Config, feeds_for: Callable[[Config], Sequence[FeedSpec]]) -> Report:
        """The report for the converters that fit the records best, where `config` does not name its own."""
        records = [one for each in self.samples.values() for one in each.records]
        # After a way back, ours may be all that there is. They have the form that was proven then.
        records = records or [one for each in self.samples.values() for one in each.last]
        roles: tuple[Role, ...] = "key", "value"
        options = {role: guesses(config, role, (getattr(each, role) for each in records)) for role in roles}
        chosen = {role: each[0] if each else {} for role, each in options.items()}
        reports: dict[str, Report] = {}

        def report_for(choice: dict[Role, Changes]) -> Report:
            changes = choice["key"] | choice["value"]
            if (name := repr(changes)) not in reports:
                reports[name] = self.report(feeds_for(changed(config, changes)))
                reports[name].learned = changes
            return reports[name]

        notes = []
        for role in roles:
            scores: list[tuple[int, Changes]] = []
            for guess in options[role]:
                # The connector cannot have run with a converter that it refuses.
                with suppress(RegistryError):
                    topics = report_for(chosen | {role: guess}).topics
                    scores.append((sum(each.keys if role == "key" else each.values for each in topics), guess))
            best = [guess for score, guess in scores if 0 < score == max(score for score, _ in scores)]
            chosen[role] = best[0] if best else chosen[role]
            if best[1:]:
                names = " and ".join(str(each[f"{role}.converter"]).rpartition(".")[2] for each in best)
                notes.append(f"The {role}s fit {names} equally well. The first is assumed for `{role}.converter`.")
            elif options[role] and not best:
                notes.append(f"`{role}.converter` is inferred from the form of the {role}s, and none was made again.")
            elif not options[role] and not is_named(config, role):
                notes.append(f"No record shows the worker's `{role}.converter`. JsonConverter with schemas is assumed.")
        report = report_for(chosen)
        report.unproven += notes
        return report

    def _routes(self) -> Iterator[str]:
        """Where the newest documents and changes go, of the feeds whose records each name their topic."""
        routed = [each for each in self._feeds if each.mapping.routed]
        self._gather(routed, {})
        return (record.written.topic for spec in routed for record in self._origin(spec).pool)

    def _traced(self, feeds: Sequence[FeedSpec]) -> dict[str, list[Clues]]:
        """By topic, what its records tell. MongoDB is asked for what they name."""
        # Avro tells nothing until it is known to be Avro.
        registry = next((each.schema_registry for each in feeds), None)
        if registry not in self._clues:
            schemas = self._schemas_of(registry)
            found = {name: [clues_of(one, schemas) for one in each.records] for name, each in self.samples.items()}
            self._clues[registry] = {name: records for name, records in found.items() if records}
            wanted: dict[str, list[Clues]] = defaultdict(list)
            for name, records in self._clues[registry].items():
                for spec in self._sources(name, records, feeds):
                    wanted[spec.base] += records
            self._gather([each for each in feeds if each.base in wanted], wanted)
        return self._clues[registry]

    def _sources(self, topic: str, records: list[Clues], feeds: Sequence[FeedSpec]) -> list[FeedSpec]:
        if own := [each for each in feeds if each.topic == topic or each.mapping.routed]:
            return own
        named = {each.namespace for each in records}
        silent = [each for each in feeds if not (sample := self.samples.get(each.topic)) or not sample.last]
        return [each for each in feeds if each.namespace in named] or silent[:_MOST_ORIGINS]

    def _gather(self, feeds: Sequence[FeedSpec], wanted: dict[str, list[Clues]]) -> None:
        by_database: dict[tuple[MongoSettings, str], list[FeedSpec]] = defaultdict(list)
        for spec in feeds:
            by_database[spec.mongo, spec.db].append(spec)
        for (mongo, db), specs in by_database.items():
            client = self._connections[mongo]
            now = inspect_server(client).high_water_mark
            records = [each for spec in specs for each in wanted.get(spec.base, ())]
            ids = _ids(records) if all(each.ids for each in records) else ()
            changes = History(client, db, [each.collection for each in specs], ids).around(
                [each.time for each in records]
            )
            for spec in specs:
                evidence = self._evidence[_source(spec)] = Evidence(client, spec, now)
                evidence.look_at_newest()
                evidence.look_up(_ids(wanted.get(spec.base, ())))
                evidence.add_changes(changes.get(spec.collection, []))

    def _origin(self, spec: FeedSpec) -> Origin:
        return Origin(self._evidence[_source(spec)], Encoder(spec, self._schemas_of(spec.schema_registry)))

    def _schemas_of(self, registry: SchemaRegistry | None) -> ReadOnlySchemas | None:
        if registry and registry not in self._schemas:
            from mongezium.kafka.schemas import Schemas

            self._schemas[registry] = ReadOnlySchemas(Schemas(registry))
        return self._schemas[registry] if registry else None


def _source(spec: FeedSpec) -> tuple[MongoSettings, str]:
    return spec.mongo, spec.namespace


def _ids(records: Sequence[Clues]) -> set[bytes]:
    return {raw_id for each in records for spellings in each.ids for raw_id in spellings.values()}
