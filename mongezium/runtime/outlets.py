"""What a pipeline is given to work with, and the check of each record that it sends."""

import time
from collections.abc import Callable

from pymongo.database import Database
from pymongo.errors import OperationFailure

from mongezium.faults import Fault
from mongezium.kafka.cluster import Cluster, Topic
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
        self._known: dict[str, Topic | Fault] = {}
        self._known_at = time.monotonic()

    @property
    def smallest_limit(self) -> int | None:
        """A producer's batches must fit every topic that it writes to."""
        return min((each.limit for each in self._known.values() if isinstance(each, Topic)), default=None)

    def topic(self, name: str) -> Topic | Fault:
        if time.monotonic() - self._known_at > _FRESH_SECONDS:
            self._known, self._known_at = {}, time.monotonic()
        if name not in self._known:
            self._known[name] = self._look_up(name)
        return self._known[name]

    def objection(self, name: str, record: Record, more_bytes: int = 0) -> Fault | None:
        topic = self.topic(name)
        if isinstance(topic, Fault):
            return topic
        if record.key is None and "compact" in (topic.config or {}).get("cleanup.policy", ""):
            return Fault("key_missing", f"Topic {name} is compacted, and a record for it has no key.", "Use $setKey.")
        headers = sum(len(header) + len(value or b"") + 8 for header, value in record.headers)
        size = _FRAMING_BYTES + more_bytes + len(record.key or b"") + len(record.value or b"") + headers
        if size > (limit := min(topic.limit, self._ledger.cluster.settings.client_limit)):
            cause = f"A record for topic {name} takes {size} bytes with its headers, and the limit is {limit}."
            return Fault("output_too_large", cause, "Raise its max.message.bytes, or make the message smaller.")
        return None

    def _look_up(self, name: str) -> Topic | Fault:
        settings = self._ledger.cluster.settings
        if name in (settings.state_topic, settings.control_topic) or name.startswith("__"):
            return Fault("topic_reserved", f"Topic {name} is the worker's or Kafka's own.", "Send to another.")
        return self._ledger.topics({name}, self._create)[name]


def add_record(records: Records, record: Record) -> None:
    records.headers[len(records.keys)] += record.headers
    records.add(record.key, record.value)
    if record.partition is not None:
        records.partitions[-1] = record.partition
