"""Who copies MongoDB to Kafka: a real worker, and two connectors on real Kafka Connect."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.arena import Arena, say
from benchmarks.baseline import Baseline
from benchmarks.topics import PARTITIONS
from mongezium.errors import Fault
from mongezium.sandbox.connect import Connect, debezium_plugin, mongodb_plugin
from mongezium.sandbox.demo.worker import LocalWorker, local_worker

_STRING = "org.apache.kafka.connect.storage.StringConverter"
_PRODUCER = {
    "producer.compression.type": "lz4",
    "producer.linger.ms": 50,
    "producer.batch.size": 512 << 10,
    "producer.max.request.size": 4 << 20,
}


@dataclass(frozen=True)
class Job:
    name: str
    namespace: str
    # The second to stream from. Without one, the job starts with a snapshot.
    start: int | None
    document_bytes: int = 1000
    other_topic: str | None = None

    @property
    def topic(self) -> str:
        """By default, the name that both connectors derive."""
        return self.other_topic or f"{self.name}.{self.namespace}"


@dataclass(frozen=True)
class Running:
    pid: int
    launched: float
    # Raises if the contestant has failed.
    check: Callable[[], object]
    worker: LocalWorker | None = None

    @property
    def own_worker(self) -> LocalWorker:
        """For what is measured only on Mongezium."""
        assert self.worker, "a peer has no worker"
        return self.worker


@dataclass
class Mongezium:
    """A new worker process for each job, with default settings unless `options` change the mapping."""

    arena: Arena
    options: dict[str, Any] = field(default_factory=dict)
    encoder: str = "native"
    top_level: dict[str, Any] = field(default_factory=dict)
    # More collections to map, each to the existing topic of its name.
    quiet: list[str] = field(default_factory=list)
    # Runs in place of today's code.
    baseline: Baseline | None = None

    @contextmanager
    def deploy(self, job: Job) -> Iterator[LocalWorker]:
        start = {"snapshot": "never", "startAt": datetime.fromtimestamp(job.start or 0, UTC).isoformat()}
        common = (start if job.start else {}) | self.options
        routes = [(job.namespace, job.topic), *zip(self.quiet, self.quiet, strict=True)]
        registry = {
            "name": f"{job.name}.worker",
            "delivery": "exactly_once",
            "persistence": {"url": self.arena.mongo.uri},
            "stream": {"producer": {"bootstrap.servers": self.arena.kafka.bootstrap}},
            "createTopics": {"partitions": PARTITIONS},
            "collectionMappings": [{"namespace": source, "topic": topic} | common for source, topic in routes],
        }
        with local_worker(registry | self.top_level) as worker:
            package = self.baseline.environment if self.baseline else []
            worker.process.command[:0] = ["env", f"MONGEZIUM_ENCODER={self.encoder}", *package]
            yield worker

    @contextmanager
    def start(self, job: Job) -> Iterator[Running]:
        with self.deploy(job) as worker:
            launched = time.monotonic()
            worker.process.start()
            yield Running(worker.process.pid, launched, lambda: busy_feed(worker, job), worker)
            worker.process.stop(15)


def busy_feed(worker: LocalWorker, job: Job) -> dict[str, Any] | None:
    for mapping in worker.status()["mappings"]:
        if mapping["state"] == "FAILED":
            raise Fault("benchmark", f"Mapping {mapping['name']} failed: {mapping['error']}.", "Correct that.")
        feeds: list[dict[str, Any]] = mapping["feeds"]
        for feed in feeds:
            if feed["topic"] == job.topic:
                return feed
    return None


def _debezium(uri: str, job: Job, batch: int) -> dict[str, object]:
    start = {"snapshot.mode": "no_data", "capture.start.op.time": (job.start or 0) << 32}
    return (start if job.start else {"snapshot.mode": "initial"}) | {
        "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
        "mongodb.connection.string": uri,
        "topic.prefix": job.name,
        "capture.scope": "collection",
        "capture.target": job.namespace,
        "collection.include.list": job.namespace,
        "capture.mode": "change_streams_update_full_with_pre_image",
        "capture.mode.full.update.type": "post_image",
        "max.batch.size": batch,
        "max.queue.size": 4 * batch,
        "snapshot.fetch.size": batch,
        "query.fetch.size": batch,
        "poll.interval.ms": 20,
    }


def _mongo_kafka(uri: str, job: Job, batch: int) -> dict[str, object]:
    db, _, collection = job.namespace.partition(".")
    start = {"startup.mode": "timestamp", "startup.mode.timestamp.start.at.operation.time": job.start}
    copy = {"startup.mode": "copy_existing", "startup.mode.copy.existing.queue.size": 4 * batch}
    return (start if job.start else copy) | {
        "connector.class": "com.mongodb.kafka.connect.MongoSourceConnector",
        "connection.uri": uri,
        "topic.prefix": job.name,
        "database": db,
        "collection": collection,
        "change.stream.full.document": "whenAvailable",
        "change.stream.full.document.before.change": "whenAvailable",
        # Its records are JSON text already, so this is its cheapest path.
        "key.converter": _STRING,
        "value.converter": _STRING,
        "batch.size": batch,
        "poll.max.batch.size": batch,
        "poll.await.time.ms": 100,
    }


PEERS: dict[str, tuple[Callable[[], Path], Callable[[str, Job, int], dict[str, object]]]] = {
    "debezium": (debezium_plugin, _debezium),
    "mongo-kafka": (mongodb_plugin, _mongo_kafka),
}


class Peer:
    """A connector, at least once, in a JVM of its own that stays up, and so stays warm, between jobs."""

    def __init__(self, arena: Arena, name: str, heap: str = "2g", batch_bytes: int = 4_000_000) -> None:
        self.arena = arena
        self._plugin, self._settings = PEERS[name]
        self._heap = heap
        self._batch_bytes = batch_bytes
        self._stack = ExitStack()
        self._connect: Connect | None = None

    def new_connect(self) -> Connect:
        return Connect(
            self.arena.kafka.bootstrap,
            [self._plugin()],
            heap=self._heap,
            properties=_PRODUCER,
            jvm_options=("-XX:+UseParallelGC",),
        )

    def settings(self, job: Job) -> dict[str, object]:
        return self._settings(self.arena.mongo.uri, job, min(8192, max(16, self._batch_bytes // job.document_bytes)))

    @contextmanager
    def start(self, job: Job) -> Iterator[Running]:
        if self._connect is None:
            self._connect = self._stack.enter_context(self.new_connect())
            self.arena.residents.add(self._connect.pid)
        connect, launched = self._connect, time.monotonic()
        try:
            connect.create(job.name, self.settings(job))
            yield Running(connect.pid, launched, lambda: connect.running(job.name))
            connect.delete(job.name)
            self.arena.settle()
        except Exception:
            # A connector that is left behind would run on beside the next contestant.
            say(f"Connect's log ends: {connect.process.log[-1500:]}")
            self.close()
            raise

    def close(self) -> None:
        if self._connect:
            self.arena.residents.discard(self._connect.pid)
        self._connect = None
        self._stack.close()
