"""What many databases, connectors and cursor groups cost a worker, and the servers."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import median
from typing import Any

from benchmarks.arena import Arena, say
from benchmarks.contestants import Job, Mongezium, committed, feeds
from benchmarks.measuring import Run, cores_used, cpu_seconds, footprint
from benchmarks.workloads import Backlog, create, insert
from mongezium.errors import Fault
from mongezium.sandbox.demo.worker import LocalWorker
from peers.case import DEBEZIUM

FILE_LIMIT = 1024
_START_SECONDS = 180
# Asking for the status of thousands of feeds costs the worker CPU, so it is seldom done while that is measured.
_STATUS_SECONDS = 20
_ROUNDS = 3


def populate(arena: Arena, prefix: str, databases: int, collections: int) -> list[str]:
    """Each collection gets one document. Returns the namespaces."""

    def make(place: tuple[int, int]) -> str:
        orders = create(arena.client[f"{prefix}{place[0]}"][f"orders{place[1]}"])
        insert(orders, 1)
        return orders.full_name

    say(f"Creating {databases * collections:,} collections")
    with ThreadPoolExecutor(8) as pool:
        namespaces = list(pool.map(make, product(range(databases), range(collections))))
    arena.client.admin.command("fsync")
    return namespaces


def by_pattern(name: str, pattern: str) -> dict[str, Any]:
    return {"collectionMappings": [{"namespacePattern": pattern, "topic": f"{name}.{{db}}.{{collection}}"}]}


def by_name(name: str, namespace: str) -> dict[str, Any]:
    return {"collectionMappings": [{"namespace": namespace, "topic": f"{name}.{namespace}"}]}


def by_connectors(name: str, uri: str, namespaces: Sequence[str]) -> dict[str, Any]:
    common = {"connector.class": DEBEZIUM, "mongodb.connection.string": uri, "topic.prefix": name}
    databases = [each.partition(".")[0] for each in namespaces]
    return {"connectors": [{"name": db, "config": common | {"database.include.list": db}} for db in databases]}


@contextmanager
def started(
    contestant: Mongezium, name: str, work: dict[str, Any], namespaces: Sequence[str], run: Run
) -> Iterator[LocalWorker]:
    """A first start, in which the worker also creates the topics. Adds its figures, and then its peaks, to `run`."""
    arena, topics = contestant.arena, [f"{name}.{each}" for each in namespaces]
    documents = sum(arena.collection(each).estimated_document_count() for each in namespaces)
    with replace(contestant, file_limit=FILE_LIMIT).prepare(name, work | {"createTopics": True}) as worker:
        arena.settle()
        launched = checked = time.monotonic()
        worker.process.start()
        with footprint(worker.process.pid, run):
            while not (arena.topics.all_written(topics) and _all_running(worker, len(topics))):
                worker.process.check_running()
                if time.monotonic() > checked + _STATUS_SECONDS:
                    running, checked = sum(each["state"] == "RUNNING" for each in feeds(worker)), time.monotonic()
                    say(progress := f"{running:,} of {len(topics):,} feeds run after {checked - launched:.0f} s")
                    if checked > launched + _START_SECONDS:
                        raise Fault("benchmark", f"Only {progress}.", "Find out why.")
                time.sleep(0.5)
            run |= {"seconds": time.monotonic() - launched, "start_cpu_s": cpu_seconds(worker.process.pid)}
            run["records"] = arena.topics.count_in(topics)
            if run["records"] != documents:
                raise Fault("benchmark", f"{run['records']:,} records were sent, not {documents:,}.", "Find out why.")
            yield worker
        worker.process.stop(15)


def _all_running(worker: LocalWorker, count: int) -> bool:
    return sum(each["state"] == "RUNNING" and not each["snapshot"] for each in feeds(worker)) == count


def idle_percent(worker: LocalWorker, seconds: float) -> float:
    time.sleep(seconds / 10)
    return 100 * cores_used([worker.process.pid], seconds)


def unrelated_cost(arena: Arena, worker: LocalWorker, name: str, namespace: str, writes: int) -> float:
    """mongod's CPU in µs for each write to a database that nobody follows, until the worker has read past it."""
    orders, costs, topic = arena.client[f"unrelated-{name}"].orders, [], f"{name}.{namespace}"
    for _ in range(_ROUNDS):
        arena.settle()
        ends, before = arena.topics.first_ends([topic]), cpu_seconds(arena.mongo.process.pid)
        insert(orders, writes // 2)
        orders.update_many({}, {"$inc": {"number": 1}})
        insert(arena.collection(namespace), 1)
        worker.process.wait_until(partial(_has_moved, arena, topic, ends))
        costs.append((cpu_seconds(arena.mongo.process.pid) - before) / writes * 1e6)
        orders.drop()
    return median(costs)


def _has_moved(arena: Arena, topic: str, ends: list[int]) -> bool:
    return arena.topics.first_ends([topic]) != ends


def groups_behind(contestant: Mongezium, backlog: Backlog, count: int, seconds: float) -> Run:
    """Every group has the whole backlog to send. They work for a while, and then Kafka stalls as long."""
    arena, run = contestant.arena, Run()
    with arena.run_name() as name:
        job = Job(name, backlog.orders.full_name, backlog.start)
        topics = [f"{name}.group{number}" for number in range(count)]
        arena.topics.create(topics, 1)
        mappings = [contestant.mapping(job) | {"name": each, "topic": each, "cursorGroup": each} for each in topics]
        with replace(contestant, delay=0).prepare(name, {"collectionMappings": mappings}) as worker:
            worker.process.start()
            with footprint(worker.process.pid, run):
                worker.process.wait_until(lambda: arena.topics.all_written(topics), _START_SECONDS)
                time.sleep(seconds)
                run["records"] = committed(worker)
                arena.kafka.relay.delay = seconds
                time.sleep(seconds)
                worker.process.check_running()
        if not run["records"] <= sum(arena.topics.first_ends(topics)):
            raise Fault("benchmark", f"Kafka holds fewer than the {run['records']:,} records sent.", "Find out why.")
    return run


def control_traffic(contestant: Mongezium, pattern: str, count: int, seconds: float) -> Run:
    """What two idle workers write to the control topic, before compression."""
    arena = contestant.arena
    with arena.run_name() as name, ExitStack() as stack:
        work = by_pattern(name, pattern) | {"createTopics": True}
        workers = [stack.enter_context(contestant.prepare(name, work)) for _ in range(2)]
        for worker in workers:
            worker.process.start()

        def settled() -> bool:
            return all(len(each.status()["workers"]) == 2 and _all_running(each, count) for each in workers)

        workers[0].process.wait_until(settled, _START_SECONDS)
        time.sleep(seconds / 6)
        written = arena.topics.bytes_written(f"{name}.worker.control", seconds)
        if not settled():
            raise Fault("benchmark", "The workers did not both keep running.", "Find out why.")
        if (records := arena.topics.count_in([each["topic"] for each in feeds(workers[0])])) != count:
            raise Fault("benchmark", f"{records:,} records were sent, not {count:,}.", "Find out why.")
    return {"control_mb_per_hour": written / seconds * 3600 / 1e6, "records": records}
