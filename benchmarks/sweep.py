"""Heals a topic whose collection lost most of its documents unseen. Exits 1 if a target is missed."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import httpx
from confluent_kafka import Message
from pymongo import MongoClient

from benchmarks.measuring import peak_rss
from benchmarks.workloads import Orders
from mongezium.errors import Fault
from mongezium.kafka.cluster import Cluster
from mongezium.kafka.settings import KafkaSettings
from mongezium.sandbox import Kafka, MongoDB
from mongezium.sandbox.demo.audit import committed_records
from mongezium.sandbox.demo.worker import LocalWorker, local_worker
from mongezium.worker.loading import load

_MOST_BYTES = 300_000_000
_KEEP_EVERY = 10
_PARTITIONS = 6
_BATCH = 50_000
_DEADLINE_SECONDS = 3600
_JVM = ("-Xms1g", "-Xmx1g")


def _fill(orders: Orders, keys: int) -> None:
    for start in range(0, keys, _BATCH):
        orders.insert_many([{"_id": number} for number in range(start, min(start + _BATCH, keys))])


def _replace_with_survivors(orders: Orders) -> None:
    """`$out` renames a new collection onto this one, so the change stream shows no delete."""
    orders.aggregate([{"$match": {"_id": {"$mod": [_KEEP_EVERY, 0]}}}, {"$out": orders.name}])


def _wait(worker: LocalWorker, what: str, done: Callable[[dict[str, Any]], object]) -> None:
    print(f"Waiting for the worker to {what}", file=sys.stderr)
    for feed in worker.watch(what, _DEADLINE_SECONDS):
        if done(feed):
            return
        time.sleep(0.5)


def _copied(documents: int) -> Callable[[dict[str, Any]], bool]:
    return lambda feed: feed["records"]["r"] >= documents and not feed["snapshot"]


def _count_deletes(records: Iterable[Message], keys: int) -> tuple[int, int]:
    """How many `d` records there are, and how many keys have other than one if gone, or none if kept."""
    deletes = [0] * keys
    for record in records:
        if (record.value() or b"").startswith(b'{"op":"d"'):
            deletes[int((record.key() or b"")[len(b'{"_id":') : -1])] += 1
    return sum(deletes), sum(count != bool(key % _KEEP_EVERY) for key, count in enumerate(deletes))


def _measure(worker: LocalWorker, orders: Orders, keys: int) -> bool:
    worker.process.start()
    _wait(worker, "fill the topic", _copied(keys))
    peak_before = peak_rss(worker.process.pid)
    _replace_with_survivors(orders)
    kept = orders.count_documents({})
    _wait(worker, "record the gap", lambda feed: feed["gaps"])

    started = time.monotonic()
    httpx.post(f"{worker.url}/connectors/orders/snapshot", timeout=60, trust_env=False).raise_for_status()
    _wait(worker, "copy and sweep", _copied(keys + kept))
    seconds, peak = time.monotonic() - started, peak_rss(worker.process.pid)
    worker.process.stop()
    print(f"{keys:,} live keys, of which {keys - kept:,} had vanished")
    print(f"Snapshot and sweep: {seconds:.0f} s, ending at load average {os.getloadavg()[0]:.1f}")
    print(f"Peak RSS: {peak / 1e6:.0f} MB of {_MOST_BYTES / 1e6:.0f} allowed ({peak_before / 1e6:.0f} MB before)")

    cluster = Cluster(KafkaSettings.of(load(worker.registry)))
    deletes, wrong = _count_deletes(committed_records(cluster, orders.full_name, _PARTITIONS), keys)
    print(f"Committed d records: {deletes:,}; keys with too few or too many: {wrong:,}")
    return peak <= _MOST_BYTES and not wrong


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--keys", type=int, default=5_000_000, help="live keys on the topic (default: %(default)s)")
    keys = parser.parse_args().keys
    if keys < _KEEP_EVERY:
        parser.error(f"--keys must be at least {_KEEP_EVERY}")
    print(f"{os.cpu_count()} cores. Starting the servers, and writing {keys:,} documents", file=sys.stderr)
    with MongoDB(cache_gb=1) as mongo, Kafka(jvm_options=_JVM) as kafka, MongoClient[Any](mongo.uri) as client:
        orders = client.bench.orders
        _fill(orders, keys)
        registry = {
            "persistence": {"url": mongo.uri},
            "stream": {"producer": {"bootstrap.servers": kafka.bootstrap}},
            "createTopics": {"partitions": _PARTITIONS},
            "collectionMappings": [{"name": "orders", "namespace": orders.full_name, "topic": orders.full_name}],
        }
        with local_worker(registry) as worker:
            return 0 if _measure(worker, orders, keys) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Fault as fault:
        sys.exit(str(fault))
    except KeyboardInterrupt:
        sys.exit(130)
