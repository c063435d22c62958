"""Who copies MongoDB to Kafka: a real worker, the bare loop, and two connectors on real Kafka Connect."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.arena import Arena, say
from benchmarks.baseline import Baseline
from benchmarks.cases import Shared
from benchmarks.topics import PARTITIONS
from mongezium.errors import Fault
from mongezium.sandbox.connect import Connect, debezium_plugin, mongodb_plugin
from mongezium.sandbox.demo.worker import LocalWorker, local_worker
from mongezium.sandbox.process import Scratch, ServerProcess
from peers import avro
from peers.case import Config

_STRING = "org.apache.kafka.connect.storage.StringConverter"
_BATCH_BYTES = 4_000_000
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
    # With this, the worker runs the same connector config as that peer.
    shared: Shared | None = None
    # The images in each event.
    images: int = 1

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
    # Its own count of records, if it uses transactions.
    committed: Callable[[], int] | None = None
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
    # More collections to map, each to the existing topic of its name.
    quiet: list[str] = field(default_factory=list)
    # Runs in place of today's code.
    baseline: Baseline | None = None
    # A part's settings. It then writes the job's topic, and there is no mapping.
    part: dict[str, Any] | None = None
    # Seconds in each direction. With one, even 0, both servers are reached through relays.
    delay: float | None = None
    file_limit: int | None = None

    def mapping(self, job: Job) -> dict[str, Any]:
        start = {"snapshot": "never", "startAt": datetime.fromtimestamp(job.start or 0, UTC).isoformat()}
        return {"namespace": job.namespace, "topic": job.topic} | (start if job.start else {}) | self.options

    def deploy(self, job: Job) -> AbstractContextManager[LocalWorker]:
        if job.shared:
            config = connector_config(self.arena, job.shared.peer, job)
            return self.prepare(job.name, {"connectors": [{"name": job.name, "config": config}]})
        if self.part:
            return self.prepare(job.name, {"parts": [self.part | {"name": "part", "toTopic": job.topic}]})
        quiet = [self.mapping(job) | {"namespace": each, "topic": each} for each in self.quiet]
        return self.prepare(job.name, {"collectionMappings": [self.mapping(job), *quiet]})

    @contextmanager
    def prepare(self, name: str, work: dict[str, Any]) -> Iterator[LocalWorker]:
        """A worker, not yet started, with `work` in its registry."""
        uri, bootstrap = self.arena.addresses(self.delay)
        registry = {
            "name": f"{name}.worker",
            "delivery": "exactly_once",
            "persistence": {"url": uri},
            "stream": {"producer": {"bootstrap.servers": bootstrap}},
            "createTopics": {"partitions": PARTITIONS},
            "collectionMappings": [],
        }
        if self.options.get("encoding") == "avro":
            registry["schemaRegistry"] = {"url": self.arena.schemas.url}
        with local_worker(registry | work) as worker:
            package = self.baseline.environment if self.baseline else []
            worker.process.command[:0] = ["env", f"MONGEZIUM_ENCODER={self.encoder}", *package]
            if self.file_limit:
                worker.process.command[:0] = ["sh", "-c", f'ulimit -Sn {self.file_limit} && exec "$@"', "sh"]
            yield worker

    @contextmanager
    def start(self, job: Job) -> Iterator[Running]:
        with self.deploy(job) as worker:
            launched = time.monotonic()
            worker.process.start()
            yield Running(worker.process.pid, launched, partial(feeds, worker), partial(committed, worker), worker)
            worker.process.stop(15)


def feeds(worker: LocalWorker) -> list[dict[str, Any]]:
    """Raises if any mapping has failed."""
    mappings = worker.status()["mappings"]
    for mapping in mappings:
        if mapping["state"] == "FAILED":
            raise Fault("benchmark", f"Mapping {mapping['name']} failed: {mapping['error']}.", "Correct that.")
    return [feed for mapping in mappings for feed in mapping["feeds"]]


def committed(worker: LocalWorker) -> int:
    return sum(sum(feed["records"].values()) for feed in feeds(worker))


@dataclass
class Loop:
    """A new process of `benchmarks.loop` for each job."""

    arena: Arena

    @contextmanager
    def start(self, job: Job) -> Iterator[Running]:
        arguments = (*self.arena.addresses(None), job.namespace, job.topic, job.start or 0)
        command = [sys.executable, "-m", "benchmarks.loop", *map(str, arguments), str(job.document_bytes * job.images)]
        with closing(Scratch("loop")) as scratch:
            loop, launched = ServerProcess("The bare loop", command, scratch.path / "log"), time.monotonic()

            def counts() -> list[int]:
                return [int(line) for line in loop.log.splitlines() if line.isdigit()]

            try:
                loop.start()
                loop.wait_until(lambda: bool(counts()))
                yield Running(loop.pid, launched, loop.check_running, lambda: counts()[-1])
            finally:
                loop.kill()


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


def connector_config(arena: Arena, peer: str, job: Job, batch_bytes: int = _BATCH_BYTES) -> Config:
    batch = min(8192, max(16, batch_bytes // job.document_bytes))
    config = {name: str(value) for name, value in PEERS[peer][1](arena.mongo.uri, job, batch).items()}
    blanks = {"<namespace>": job.namespace, "<topic>": job.topic, "<registry>": arena.schemas.url}
    for name, text in (job.shared.config if job.shared else {}).items():
        config[name] = re.sub(r"<\w+>", lambda blank: blanks[blank[0]], text)
    return config


class Peer:
    """A connector, at least once, in a JVM of its own that stays up, and so stays warm, between jobs."""

    def __init__(self, arena: Arena, name: str, heap: str = "2g", batch_bytes: int = _BATCH_BYTES) -> None:
        self.arena = arena
        self._name = name
        self._heap = heap
        self._batch_bytes = batch_bytes
        self._stack = ExitStack()
        self._connect: Connect | None = None

    @property
    def running(self) -> bool:
        return self._connect is not None

    def new_connect(self, *more_plugins: Path) -> Connect:
        return Connect(
            self.arena.kafka.bootstrap,
            [PEERS[self._name][0](), *more_plugins],
            heap=self._heap,
            properties=_PRODUCER,
            jvm_options=("-XX:+UseParallelGC",),
        )

    def settings(self, job: Job) -> Config:
        return avro.substituted(connector_config(self.arena, self._name, job, self._batch_bytes))

    @contextmanager
    def start(self, job: Job) -> Iterator[Running]:
        if self._connect is None:
            # Only Debezium is timed in Avro, and the converter's many jars slow a start.
            converters = [avro.plugin()] if self._name == "debezium" else []
            self._connect = self._stack.enter_context(self.new_connect(*converters))
            self.arena.residents.add(self._connect.pid)
        connect, launched = self._connect, time.monotonic()
        try:
            connect.create(job.name, self.settings(job))
            yield Running(connect.pid, launched, lambda: connect.running(job.name))
            connect.delete(job.name)
            # Its task stops a moment later.
            self.arena.settle(1)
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


Contestant = Mongezium | Loop | Peer
