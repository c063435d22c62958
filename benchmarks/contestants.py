"""Who drains the backlog. Each is a context manager: it takes its position, and yields the function that drains."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bson import Int64, Timestamp
from bson.codec_options import CodecOptions
from bson.raw_bson import RawBSONDocument

from benchmarks.measuring import Mark, Result, peak_rss, time_drain
from benchmarks.workloads import Orders
from mongezium.demo.audit import committed_records
from mongezium.demo.worker import LocalWorker, local_worker
from mongezium.faults import Fault
from mongezium.kafka.cluster import Cluster
from mongezium.kafka.settings import KafkaSettings
from mongezium.registry import load

Drain = Callable[[], Result]

_PARTITIONS = 6
_DEADLINE_SECONDS = 900
_RAW = CodecOptions(document_class=RawBSONDocument)
_IMAGES = {"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable"}


@dataclass(frozen=True)
class Arena:
    mongodb_uri: str
    bootstrap: str
    orders: Orders
    events: int


@contextmanager
def bare_cursor(arena: Arena) -> Iterator[Drain]:
    """The ceiling: whole raw batches from `aggregate` and `getMore`, counted and thrown away."""
    start = arena.orders.database.command("ping")["operationTime"]

    def drain() -> Result:
        timing = time_drain(_batches(arena.orders, start), arena.events)
        return Result("bare cursor", timing, timing.events)

    yield drain


def _batches(orders: Orders, start: Timestamp) -> Iterator[Mark]:
    db, count, deadline = orders.database, 0, time.monotonic() + _DEADLINE_SECONDS
    pipeline = [{"$changeStream": _IMAGES | {"startAtOperationTime": start}}]
    with db.client.start_session() as session:
        opened = db.command("aggregate", orders.name, pipeline=pipeline, cursor={"batchSize": 0}, session=session)
        cursor = Int64(opened["cursor"]["id"])
        while time.monotonic() < deadline:
            reply = db.command("getMore", cursor, collection=orders.name, session=session, codec_options=_RAW)
            count += len(reply["cursor"]["nextBatch"])
            yield time.monotonic(), count
    raise Fault("benchmark", f"The bare cursor saw only {count:,} events.", "Check the workload.")


@contextmanager
def mongezium(arena: Arena) -> Iterator[Drain]:
    """A real worker with default settings, restarted after the backlog was written."""
    topic = arena.orders.full_name
    registry = {
        "name": f"{topic}.worker",
        "delivery": "exactly_once",
        "persistence": {"url": arena.mongodb_uri},
        "stream": {"producer": {"bootstrap.servers": arena.bootstrap}},
        "createTopics": {"partitions": _PARTITIONS},
        "collectionMappings": [{"namespace": topic, "topic": topic, "snapshot": "never"}],
    }

    def drain() -> Result:
        timing = time_drain(_commits(worker), arena.events)
        name, peak = f"mongezium ({worker.status()['encoder']})", peak_rss(worker.process.pid)
        worker.process.stop()
        records = committed_records(Cluster(KafkaSettings.of(load(worker.registry))), topic, _PARTITIONS)
        return Result(name, timing, sum(1 for _ in records), peak)

    with local_worker(registry) as worker:
        worker.process.start()
        next(worker.watch("commit its start position"))
        worker.process.stop()
        yield drain


def _commits(worker: LocalWorker) -> Iterator[Mark]:
    worker.process.start()
    for feed in worker.watch("drain the backlog", _DEADLINE_SECONDS):
        # The commit's age takes the polling interval out of the measure.
        yield time.monotonic() - (feed["lastCommitAgeSeconds"] or 0), sum(feed["records"].values())
