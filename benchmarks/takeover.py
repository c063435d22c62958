"""How long a standby takes to deliver a write made just after the busy worker is killed, frozen or stopped."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from pymongo import MongoClient

from benchmarks.workloads import Orders
from mongezium.sandbox import Kafka, MongoDB, ServerProcess
from mongezium.sandbox.demo.worker import LocalWorker, local_worker

_TARGET_SECONDS = 15.0
_RUNS = 3
_ENDINGS: dict[str, Callable[[ServerProcess], object]] = {
    "SIGKILL": ServerProcess.kill,
    "SIGSTOP": ServerProcess.freeze,
    "SIGTERM": ServerProcess.stop,
}


def _until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The workers did not get there in 120 s.")
        time.sleep(0.02)


def _feed(worker: LocalWorker) -> dict[str, Any]:
    return dict(worker.status()["mappings"][0]["feeds"][0])


def _takeover(registry: dict[str, Any], orders: Orders, end: Callable[[ServerProcess], object]) -> float:
    with local_worker(registry) as first, local_worker(registry) as second:
        first.process.start()
        second.process.start()
        _until(lambda: all(len(each.status()["workers"]) == 2 for each in (first, second)))
        _until(lambda: all(_feed(each)["state"] == "RUNNING" for each in (first, second)))
        _until(lambda: _feed(first)["local"] != _feed(second)["local"])
        busy, standby = (first, second) if _feed(first)["local"] else (second, first)
        began = time.monotonic()
        end(busy.process)
        orders.insert_one({})
        _until(lambda: (feed := _feed(standby))["local"] and feed["records"]["c"])
        return time.monotonic() - began


def main() -> int:
    slowest = 0.0
    with MongoDB() as mongo, Kafka() as kafka, MongoClient[dict[str, Any]](mongo.uri) as client:
        for ending, end in _ENDINGS.items():
            seconds = []
            for run in range(_RUNS):
                name = f"{ending.lower()}{run}"
                registry = {
                    "name": name,
                    "persistence": {"url": mongo.uri},
                    "stream": {"producer": {"bootstrap.servers": kafka.bootstrap}},
                    "createTopics": True,
                    "collectionMappings": [{"namespace": f"shop.{name}", "topic": name}],
                }
                seconds.append(_takeover(registry, client.shop.create_collection(name), end))
            print(f"{ending}: median {statistics.median(seconds):.1f} s, {min(seconds):.1f} to {max(seconds):.1f}")
            slowest = max(slowest, *seconds)
    return 0 if slowest <= _TARGET_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
