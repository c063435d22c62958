"""One timed drain into Kafka. Progress is read from end offsets, so no consumer competes for the cores."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from threading import Event
from typing import Any

from benchmarks.arena import Arena
from benchmarks.contestants import Job, Mongezium, Peer, Running, busy_feed
from benchmarks.measuring import Run, Stopwatch, cores_used, peak_rss, percentiles
from benchmarks.workloads import IMAGE_MARK, Backlog
from mongezium.errors import Fault
from mongezium.sandbox.demo.worker import LocalWorker

_POLL_SECONDS = 0.025
_CHECK_SECONDS = 5
_SILENT_SECONDS = 120
# One whole round of heartbeats.
_IDLE_SECONDS = 10

# Wraps a drain, and adds figures of its own to the run.
Probe = Callable[[Running, Run], Any]


def drain(
    contestant: Mongezium | Peer,
    backlog: Backlog,
    snapshot: bool = False,
    limit: int | None = None,
    probe: Probe | None = None,
) -> Run:
    """With `limit`, the run is ended once that many records have arrived."""
    arena, wanted = contestant.arena, min(limit or backlog.events, backlog.events)
    run: Run = {}
    with arena.run_name() as name:
        job = Job(name, backlog.orders.full_name, None if snapshot else backlog.start, backlog.document_bytes)
        arena.topics.create([job.topic])
        arena.settle()
        with contestant.start(job) as running:
            with probe(running, run) if probe else nullcontext():
                watch = _follow(arena, job, running, wanted)
            run["peak_mb"] = peak_rss(running.pid) / 1e6
        offsets = sum(arena.topics.ends(job.topic))
        # Without transactions there are no markers, so offsets are records.
        records = arena.topics.count(job.topic) if running.worker else offsets
        value = arena.topics.first_value(job.topic)
    if not wanted <= records <= backlog.events:
        raise Fault("benchmark", f"{records:,} records were committed, not {wanted:,}.", "Find out why.")
    images, reshaped = value.count(IMAGE_MARK), isinstance(contestant, Mongezium) and contestant.options
    if images != 1 + backlog.workload.updates and not reshaped:
        raise Fault("benchmark", f"A record holds {images} images: {value[:300]!r}.", "Correct the settings.")
    facts = {"records": records, "timed_records": wanted, "value_bytes": len(value)}
    return watch.figures(running.launched, records / offsets) | run | facts


def _follow(arena: Arena, job: Job, running: Running, wanted: int) -> Stopwatch:
    watch, seen = arena.stopwatch(running.pid), 0
    moved = checked = time.monotonic()
    while True:
        if (count := sum(arena.topics.ends(job.topic))) > seen:
            watch.mark(seen := count)
            moved = checked = time.monotonic()
        if seen >= wanted and (not running.worker or _committed(running.worker, job) >= wanted):
            # A commit is acknowledged just before its markers are written.
            watch.mark(sum(arena.topics.ends(job.topic)))
            return watch
        if time.monotonic() > checked + _CHECK_SECONDS:
            running.check()
            checked = time.monotonic()
        if time.monotonic() > moved + _SILENT_SECONDS:
            raise Fault("benchmark", f"The drain stalled at {seen:,} of {wanted:,} records.", "Find out why.")
        time.sleep(_POLL_SECONDS)


def _committed(worker: LocalWorker, job: Job) -> int:
    feed = busy_feed(worker, job)
    return sum(feed["records"].values()) if feed else 0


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
