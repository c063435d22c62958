"""The servers that all contestants share, and the data on them."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

from pymongo import MongoClient

from benchmarks.measuring import Stopwatch, cores_used
from benchmarks.topics import Topics
from benchmarks.workloads import Backlog, Orders, Workload, load
from mongezium.sandbox import Kafka, MongoDB, Proxy
from mongezium.sandbox.light_registry import StandIn

# The sandbox's default turns the optimising compiler off.
_BROKER_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")
_BROKER = {"log.segment.delete.delay.ms": 1000, "log.initial.task.delay.ms": 1000}
_CACHE_GB = 4
_STARTED = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - _STARTED:5.0f} s] {text}", file=sys.stderr, flush=True)


class Arena:
    def __init__(self, stack: ExitStack) -> None:
        self.mongo = stack.enter_context(MongoDB(cache_gb=_CACHE_GB))
        self.kafka = stack.enter_context(Kafka(jvm_options=_BROKER_JVM, properties=_BROKER, relayed=True))
        self.mongo_relay = stack.enter_context(Proxy(self.mongo.port))
        self.schemas = stack.enter_context(StandIn())
        self.client: MongoClient[dict[str, Any]] = stack.enter_context(MongoClient(self.mongo.uri))
        self.topics = Topics(self.kafka.bootstrap)
        # Processes besides the two servers that stay up between runs.
        self.residents: set[int] = set()
        self._numbers = count(1)
        self._backlog: Backlog | None = None

    def backlog(self, workload: Workload) -> Backlog:
        """Only the newest is reused: a cursor on an older one would also scan all that was written since."""
        if self._backlog is None or self._backlog.workload != workload:
            self.forget_backlog()
            say(f"Loading {workload}")
            self._backlog = load(self.client[f"bench{next(self._numbers)}"].orders, workload)
        return self._backlog

    def forget_backlog(self) -> None:
        if self._backlog:
            self.client.drop_database(self._backlog.orders.database.name)
        self._backlog = None

    def collection(self, namespace: str) -> Orders:
        db, _, name = namespace.partition(".")
        return self.client[db][name]

    def addresses(self, delay: float | None) -> tuple[str, str]:
        """Of MongoDB and Kafka: their own, or with a `delay` in each direction, those of their relays."""
        if delay is None:
            return self.mongo.uri, self.kafka.bootstrap
        # Never quite none, so that the relays do the same work on both sides of a ratio.
        self.mongo_relay.delay = self.kafka.relay.delay = delay or 1e-9
        return f"mongodb://{self.mongo_relay.address}/?directConnection=true", self.kafka.relay.address

    def new_name(self) -> str:
        return f"run{next(self._numbers)}"

    @contextmanager
    def run_name(self) -> Iterator[str]:
        """A new name. The topics that start with it and a dot are deleted afterwards."""
        name = self.new_name()
        try:
            yield name
        finally:
            self.topics.delete(f"{name}.")

    def stopwatch(self, pid: int) -> Stopwatch:
        return Stopwatch({"cpu_us": pid, "mongod_us": self.mongo.process.pid, "kafka_us": self.kafka.process.pid})

    def settle(self, seconds: float = 2) -> None:
        """Waits a little for what the last run left behind, such as compiling, so that the next does not pay."""
        pids = [self.mongo.process.pid, self.kafka.process.pid, *self.residents]
        deadline = time.monotonic() + seconds
        while cores_used(filter(_alive, pids), 0.2) > 0.25 and time.monotonic() < deadline:
            pass

    def describe(self) -> dict[str, Any]:
        journal = self.client.admin.command("getParameter", 1, journalCommitInterval=1)["journalCommitInterval"]
        return {
            "cores": os.cpu_count(),
            "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
            "python": sys.version.split()[0],
            "mongodb": self.client.server_info()["version"],
            "mongodb_cache_gb": _CACHE_GB,
            "journal_interval_ms": journal or 100,
            "kafka": self.kafka.version,
        }


def _alive(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")
