"""From a write to its reader. The writer is another process, so that it shares no interpreter with the reader."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing

from benchmarks.arena import Arena
from benchmarks.contestants import Job, Loop, Mongezium
from benchmarks.measuring import Run, percentiles
from benchmarks.raw_cursor import batches
from benchmarks.workloads import Orders, create
from benchmarks.writer import RATE, STAMP
from mongezium.errors import Fault
from mongezium.sandbox.process import Scratch, ServerProcess

# The first second's writes open the connections, and are left out.
_WARM_UP = RATE
_SILENT_SECONDS = 30


def of_cursor(arena: Arena, writes: int) -> Run:
    with arena.run_name() as name:
        orders = create(arena.client[name].orders)
        with closing(batches(orders, orders.database.command("ping")["operationTime"], 1000)) as stream:
            next(stream)
            return _measure(arena, orders, writes, lambda: next(stream), os.getpid())


def through_kafka(contestant: Mongezium | Loop, writes: int) -> Run:
    arena = contestant.arena
    with arena.run_name() as name:
        orders = create(arena.client[name].orders)
        # The loop either copies or streams.
        start = orders.database.command("ping")["operationTime"].time if isinstance(contestant, Loop) else None
        job = Job(name, orders.full_name, start)
        arena.topics.create([job.topic])
        with contestant.start(job) as running, arena.topics.consumer(job.topic) as consumer:
            if running.worker:
                next(feed for feed in running.worker.watch("start streaming") if not feed["snapshot"])

            def read() -> list[bytes]:
                message = consumer.poll(1)
                return [message.value() or b""] if message is not None and not message.error() else []

            run = _measure(arena, orders, writes, read, running.pid)
        if (records := arena.topics.count(job.topic)) != run["records"]:
            raise Fault("benchmark", f"{records:,} records were committed, not {run['records']:,}.", "Find out why.")
        return run


def _measure(arena: Arena, orders: Orders, writes: int, read: Callable[[], Iterable[bytes]], pid: int) -> Run:
    total = _WARM_UP + writes
    arrivals: dict[int, int] = {}
    command = [sys.executable, "-m", "benchmarks.writer", str(arena.mongo.port), orders.database.name, str(total)]
    arena.settle()
    watch = arena.stopwatch(pid)
    watch.mark(0)
    with closing(Scratch("writer")) as scratch:
        writer = ServerProcess("The writer", command, scratch.path / "log")
        try:
            writer.start()
            heard = time.monotonic()
            while len(arrivals) < total:
                values, now = read(), time.monotonic_ns()
                # The cursor also shows the collection's creation, which has no stamp.
                arrivals |= {int(stamp[1]): now for value in values if (stamp := STAMP.search(value))}
                if values:
                    heard = time.monotonic()
                elif time.monotonic() > heard + _SILENT_SECONDS:
                    cause = f"Only {len(arrivals):,} of {total:,} writes arrived. {writer.log[-500:]}"
                    raise Fault("benchmark", cause, "Find out why.")
        finally:
            writer.kill()
    watch.mark(total)
    costs = {name: value for name, value in watch.figures(0).items() if name.endswith("_us")}
    sent = sorted(arrivals)[_WARM_UP:]
    facts = {"writes_per_s": (len(sent) - 1) / (sent[-1] - sent[0]) * 1e9, "records": total}
    return percentiles([(arrivals[at] - at) / 1e6 for at in sent]) | costs | facts
