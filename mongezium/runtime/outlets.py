"""What a pipeline is given to work with, and the check of each record that it sends."""

import time
from collections.abc import Callable
from functools import cached_property

from pymongo.database import Database
from pymongo.errors import OperationFailure

from mongezium.faults import Fault
from mongezium.kafka.cluster import Cluster, Topic, is_missing
from mongezium.kafka.journal import journal_topic
from mongezium.kafka.lags import consumer_lags
from mongezium.kafka.ledger import Ledger
from mongezium.kafka.writer import Records
from mongezium.registry import CreateTopics, MongoSettings, Registry
from mongezium.runtime.policy import EVENT_TOO_LARGE, EXPRESSION_FAILED, UNKNOWN, explain
from mongezium.source.connection import Client, Connections
from mongezium.stages.base import Environment, State
from mongezium.stages.evaluation import Evaluator
from mongezium.stages.message import Document, Record

_FRESH_SECONDS = 5.0
_WEEK_MS = 7 * 24 * 3600 * 1000
# Kafka's framing of a batch, a record and its headers.
_FRAMING_BYTES = 384


def blames_input(error: OperationFailure) -> bool:
    return explain(error).code in (UNKNOWN, EXPRESSION_FAILED, EVENT_TOO_LARGE, "mongodb_too_old")


def stage_database(registry: Registry, connections: Connections) -> Database[Document]:
    mongo = registry.mongo(registry.stages.connection)
    client = connections[mongo]
    return client[registry.stages.database or mongo.database or client.get_default_database("mongezium").name]


def make_environment(
    registry: Registry,
    connections: Connections,
    cluster: Cluster,
    waiting: Callable[[Fault | None], None],
    state: Callable[[str], State],
) -> Environment:
    """`connections` must be the pipeline's own, since the worker closes those that no feed reads from."""

    def connect(url_or_name: str) -> Client:
        return connections[MongoSettings(url=url_or_name) if "://" in url_or_name else registry.mongo(url_or_name)]

    evaluator = Evaluator(stage_database(registry, connections), blames_input)
    return Environment(evaluator, connect, state, lambda: consumer_lags(cluster), f"{registry.name}.delay", waiting)


class Destinations:
    """A broker's refusal would abort the whole transaction and name no record, so each is checked first."""

    def __init__(self, ledger: Ledger, create: CreateTopics | None) -> None:
        self._ledger = ledger
        self._create = create
        self._delay_topic = f"{ledger.cluster.settings.name}.delay"
        # A producer's batches must fit every topic that it writes to.
        self.smallest_limit: int | None = None
        self._known: dict[str, Topic | Fault] = {}
        self._known_at = time.monotonic()

    @cached_property
    def _reader(self) -> Cluster:
        return Cluster(self._ledger.cluster.settings, read_only=True)

    def source(self, name: str) -> Topic:
        """A topic that is only read. Its writer creates it, unless it is the delay topic."""
        found = self._delays() if name == self._delay_topic else self._reader.describe([name])[name]
        if isinstance(found, Fault):
            cure = "Create it, or start what writes to it; the part starts by itself once it exists."
            raise Fault(found.code, found.cause, cure) if is_missing(found) else found
        return found

    def topic(self, name: str) -> Topic | Fault:
        if time.monotonic() - self._known_at > _FRESH_SECONDS:
            self._known, self._known_at = {}, time.monotonic()
        if name not in self._known:
            self._known[name] = found = self._look_up(name)
            if isinstance(found, Topic):
                self.smallest_limit = min(found.limit, self.smallest_limit or found.limit)
        return self._known[name]

    def objection(self, name: str, record: Record, more_bytes: int = 0) -> Fault | None:
        if name == self._delay_topic and (fault := self._objection_when_due(record)):
            return fault
        topic = self.topic(name)
        if isinstance(topic, Fault):
            return Fault(topic.code, topic.cause, "Create it, or set `createTopics`.") if is_missing(topic) else topic
        if record.key is None and "compact" in (topic.config or {}).get("cleanup.policy", ""):
            return Fault("key_missing", f"Topic {name} is compacted, and a record for it has no key.", "Use $setKey.")
        headers = sum(len(header) + len(value or b"") + 8 for header, value in record.headers)
        size = _FRAMING_BYTES + more_bytes + len(record.key or b"") + len(record.value or b"") + headers
        if size > (limit := min(topic.limit, self._ledger.cluster.settings.client_limit)):
            cause = f"A record for topic {name} takes {size} bytes with its headers, and the limit is {limit}."
            return Fault("output_too_large", cause, "Raise its max.message.bytes, or make the message smaller.")
        return None

    def _objection_when_due(self, record: Record) -> Fault | None:
        """A record that the relay could not forward would hold up all behind it."""
        from mongezium.stages.routing import TOPIC_HEADER

        final = (dict(record.headers).get(TOPIC_HEADER) or b"").decode(errors="replace")
        return _reserved(self._delay_topic) if final in ("", self._delay_topic) else self.objection(final, record)

    def _delays(self) -> Topic | Fault:
        return self._ledger.topics({self._delay_topic}, delay_topic_settings())[self._delay_topic]

    def _look_up(self, name: str) -> Topic | Fault:
        settings = self._ledger.cluster.settings
        journals = journal_topic(settings.name, "")
        if name in (settings.state_topic, settings.control_topic) or name.startswith(("__", journals)):
            return _reserved(name)
        if name == self._delay_topic:
            return self._delays()
        return self._ledger.topics({name}, self._create)[name]


def delay_topic_settings() -> CreateTopics:
    from mongezium.stages.routing import DELAY_PARTITIONS, LONGEST_DELAY_MS

    config = {"cleanup.policy": "delete", "retention.ms": str(LONGEST_DELAY_MS + _WEEK_MS), "retention.bytes": "-1"}
    return CreateTopics(partitions=DELAY_PARTITIONS, config=config)


def _reserved(name: str) -> Fault:
    return Fault("topic_reserved", f"Topic {name} is the worker's or Kafka's own.", "Send to another.")


def add_record(records: Records, record: Record) -> None:
    records.headers[len(records.keys)] += record.headers
    records.add(record.key, record.value)
    if record.partition is not None:
        records.partitions[-1] = record.partition
