"""One timed drain into Kafka. Progress is read from end offsets, so no consumer competes for the cores."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from threading import Event
from typing import Any

from benchmarks.arena import Arena
from benchmarks.cases import Shared
from benchmarks.contestants import Contestant, Job, Mongezium, Running
from benchmarks.measuring import Run, Stopwatch, cores_used, peak_rss, percentiles
from benchmarks.workloads import IMAGE_MARK, Backlog
from mongezium.errors import Fault

_POLL_SECONDS = 0.025
_CHECK_SECONDS = 3
_SILENT_SECONDS = 45
_MOST_SCHEMA_REQUESTS = 100
# One whole round of heartbeats.
_IDLE_SECONDS = 10

# Wraps a drain, and adds figures of its own to the run.
Probe = Callable[[Running, Run], Any]


def drain(
    contestant: Contestant,
    backlog: Backlog,
    snapshot: bool = False,
    seconds: float | None = None,
    warm_up: float = 0,
    shared: Shared | None = None,
    probe: Probe | None = None,
) -> Run:
    """With `seconds`, a run that is not over by then is ended. They follow the first record and the `warm_up`."""
    arena, images, run = contestant.arena, 1 + backlog.workload.updates, Run()
    arena.schemas.requests.clear()
    with arena.run_name() as name:
        start = None if snapshot else backlog.start
        job = Job(name, backlog.orders.full_name, start, backlog.document_bytes, shared=shared, images=images)
        arena.topics.create([job.topic])
        arena.settle()
        with contestant.start(job) as running:
            with probe(running, run) if probe else nullcontext():
                watch = follow(arena, job, running, backlog.events, warm_up + seconds if seconds else math.inf)
            run["peak_mb"] = peak_rss(running.pid) / 1e6
            least = running.committed() if running.committed else watch.marks[-1].seen
        offsets = sum(arena.topics.ends(job.topic))
        # Without transactions there are no markers, so offsets are records.
        records = arena.topics.count(job.topic) if running.committed else offsets
        value = arena.topics.first_value(job.topic)
    if not least <= records <= backlog.events:
        cause = f"{records:,} records were committed, where {least:,} of {backlog.events:,} were reported."
        raise Fault("benchmark", cause, "Find out why.")
    if value.count(IMAGE_MARK) != images and not (isinstance(contestant, Mongezium) and contestant.options):
        raise Fault("benchmark", f"A record does not hold {images} images: {value[:300]!r}.", "Correct the settings.")
    if (requests := len(arena.schemas.requests)) > _MOST_SCHEMA_REQUESTS:
        cause = f"The converter asked the Schema Registry {requests:,} times, so its rate means nothing."
        raise Fault("benchmark", cause, "Let it remember its schemas' ids, as Confluent's does.")
    facts = {"records": records, "value_bytes": len(value)}
    return watch.figures(running.launched, records / offsets, warm_up) | run | facts


def follow(arena: Arena, job: Job, running: Running, wanted: int, seconds: float = math.inf) -> Stopwatch:
    """Until `wanted` records have arrived, or more arrive `seconds` after the first."""
    watch, seen = arena.stopwatch(running.pid), 0
    moved = checked = time.monotonic()
    while True:
        if (count := sum(arena.topics.ends(job.topic))) > seen:
            watch.mark(seen := count)
            moved = checked = time.monotonic()
        is_late = seen and moved > watch.marks[0].at + seconds
        if is_late or (seen >= wanted and (not running.committed or running.committed() >= wanted)):
            # A commit is acknowledged just before its markers are written.
            time.sleep(_POLL_SECONDS)
            watch.mark(sum(arena.topics.ends(job.topic)))
            return watch
        if time.monotonic() > checked + _CHECK_SECONDS:
            running.check()
            checked = time.monotonic()
        if time.monotonic() > moved + _SILENT_SECONDS:
            raise Fault("benchmark", f"The drain stalled at {seen:,} of {wanted:,} records.", "Find out why.")
        time.sleep(_POLL_SECONDS)


@contextmanager
def status_latency(running: Running, run: Run) -> Iterator[None]:
    """Asks for /status 20 times a second during the drain."""
    done = Event()
    waits: list[float] = []

    def ask() -> None:
        # The port opens long before the load begins, and a request made then would time the start-up.
        next(feed for feed in running.own_worker.watch("commit a record") if any(feed["records"].values()))
        while not waits or not done.wait(0.05):
            started = time.monotonic()
            running.own_worker.status()
            waits.append((time.monotonic() - started) * 1000)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield
        finally:
            done.set()
    asking.result()
    run |= percentiles(waits)


@contextmanager
def idle_cpu(running: Running, run: Run) -> Iterator[None]:
    """The worker's CPU after the drain, with every mapping running."""
    yield
    worker = running.own_worker
    worker.process.wait_until(lambda: all(each["state"] == "RUNNING" for each in worker.status()["mappings"]))
    time.sleep(1)
    run["idle_percent"] = 100 * cores_used([running.pid], _IDLE_SECONDS)
