"""From a write to its reader. Run as a module, this is the writer, so that it shares no interpreter with the reader."""

import random
import re
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from pymongo import MongoClient, WriteConcern

from benchmarks import cursor
from benchmarks.arena import Arena
from benchmarks.contestants import Job, Mongezium
from benchmarks.measuring import Run, percentiles
from benchmarks.workloads import Orders, create, order
from mongezium.errors import Fault
from mongezium.sandbox.process import Scratch, ServerProcess

RATE = 1000
WRITE_CONCERN = "majority"
# The first second's writes open the connections, and are left out.
_WARM_UP = RATE
_THREADS = 32
# As text, the stamp reads the same in BSON and in any format.
_STAMP = re.compile(rb"sent@(\d+)@")


def of_cursor(arena: Arena, writes: int) -> Run:
    with arena.run_name() as name:
        orders = create(arena.client[name].orders)
        with closing(cursor.batches(orders, orders.database.command("ping")["operationTime"], 1000)) as stream:
            next(stream)
            return _measure(arena, orders, writes, lambda: next(stream))


def of_worker(contestant: Mongezium, writes: int) -> Run:
    arena = contestant.arena
    with arena.run_name() as name:
        orders = create(arena.client[name].orders)
        job = Job(name, orders.full_name, None)
        arena.topics.create([job.topic])
        with contestant.start(job) as running, arena.topics.consumer(job.topic) as consumer:
            next(feed for feed in running.own_worker.watch("start streaming") if not feed["snapshot"])

            def read() -> list[bytes]:
                message = consumer.poll(1)
                return [message.value() or b""] if message is not None and not message.error() else []

            run = _measure(arena, orders, writes, read)
        if (records := arena.topics.count(job.topic)) != run["records"]:
            raise Fault("benchmark", f"{records:,} records were committed, not {run['records']:,}.", "Find out why.")
        return run


def _measure(arena: Arena, orders: Orders, writes: int, read: Callable[[], Iterable[bytes]]) -> Run:
    total = _WARM_UP + writes
    arrivals: dict[int, int] = {}
    command = [sys.executable, "-m", "benchmarks.latency", arena.mongo.uri, orders.database.name, str(total)]
    arena.settle()
    with closing(Scratch("writer")) as scratch:
        writer = ServerProcess("The writer", command, scratch.path / "log")
        try:
            writer.start()
            deadline = time.monotonic() + 60 + 3 * total / RATE
            while len(arrivals) < total:
                values, now = read(), time.monotonic_ns()
                # The cursor also shows the collection's creation, which has no stamp.
                arrivals |= {int(stamp[1]): now for value in values if (stamp := _STAMP.search(value))}
                if time.monotonic() > deadline:
                    cause = f"Only {len(arrivals):,} of {total:,} writes arrived. {writer.log[-500:]}"
                    raise Fault("benchmark", cause, "Find out why.")
        finally:
            writer.kill()
    sent = sorted(arrivals)[_WARM_UP:]
    achieved = (len(sent) - 1) / (sent[-1] - sent[0]) * 1e9
    return percentiles([(arrivals[at] - at) / 1e6 for at in sent]) | {"writes_per_s": achieved, "records": total}


def _write(uri: str, db: str, total: int) -> None:
    """Single inserts on a fixed schedule, from enough threads that a slow one delays no other."""
    rng = random.Random(0)
    documents = [order(number, rng) for number in range(total)]
    with MongoClient[Any](uri) as client, ThreadPoolExecutor(_THREADS) as pool:
        orders = client[db].get_collection("orders", write_concern=WriteConcern(WRITE_CONCERN))
        started = time.monotonic()

        def write(first: int) -> None:
            for number in range(first, total, _THREADS):
                time.sleep(max(0, started + number / RATE - time.monotonic()))
                orders.insert_one(documents[number] | {"stamp": f"sent@{time.monotonic_ns()}@"})

        list(pool.map(write, range(_THREADS)))


if __name__ == "__main__":
    _write(sys.argv[1], sys.argv[2], int(sys.argv[3]))
