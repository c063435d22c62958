"""What is measured. A scenario prepares its data, and names a function for each contestant's run."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from benchmarks import cursor, latency, starting
from benchmarks.arena import Arena
from benchmarks.baseline import Baseline
from benchmarks.contestants import PEERS, Job, Mongezium, Peer
from benchmarks.draining import drain, idle_cpu, status_latency
from benchmarks.measuring import Run
from benchmarks.workloads import Backlog, Workload, create
from mongezium.sandbox.schema_registry import Apicurio

CONTESTANTS = ("cursor", "mongezium", *PEERS)
_SMALL_HEAP_MB = 256
FORMATS = {name: {"format": name} for name in ("debezium", "change_stream", "full_document")}
FORMATS |= {"avro": {"encoding": "avro"}}
_OTHER_OPTIONS: dict[str, dict[str, Any]] = {
    "debezium, with schemas": {"format": "debezium", "debezium": {"keySchema": True, "valueSchema": True}},
    "debezium, unwrapped": {"format": "debezium", "debezium": {"unwrap": {}}},
    "filter": {"filter": {"number": {"$gte": 0}}},
    "fields": {"fields": {"exclude": ["gift"], "mask": ["customer.id"]}},
}
_PIPELINES = {
    "$match": [{"$match": {"after.number": {"$gte": 0}}}],
    "$set and $unset": [{"$set": {"after.total": {"$sum": "$after.lines.price"}}}, {"$unset": "source"}],
    "$redact": [{"$redact": {"$cond": [{"$eq": ["$quantity", 1]}, "$$PRUNE", "$$DESCEND"]}}],
    "$jq": [{"$jq": ".after"}],
}

# Takes the run's number, from 0, and returns None to sit that run out.
Entry = Callable[[int], Run | None]
WorkerEntry = Callable[[Mongezium, int], Run | None]


@dataclass
class Heat:
    title: str
    entries: dict[str, Entry]
    note: str = ""


@dataclass
class Bench:
    arena: Arena
    contestants: list[str]
    scale: float
    options: dict[str, Any]
    baseline: Baseline | None = None
    peers: dict[str, Peer] = field(default_factory=dict)
    warmed: set[object] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.peers = {name: Peer(self.arena, name) for name in PEERS if name in self.contestants}
        self.worker = Mongezium(self.arena, self.options)

    def close(self) -> None:
        for peer in self.peers.values():
            peer.close()

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))

    def label(self, variant: str = "") -> str:
        """Other mapping options give another label, so that their figures are kept beside the default's."""
        return " ".join(filter(None, ["mongezium", variant, json.dumps(self.options) if self.options else ""]))

    def ours(self, entry: WorkerEntry, variant: str = "", **changes: Any) -> dict[str, Entry]:
        """An entry for the worker with these changes, and one for the baseline's if there is a baseline."""
        if "mongezium" not in self.contestants:
            return {}
        label, worker = self.label(variant), replace(self.worker, **changes)
        entries: dict[str, Entry] = {label: partial(entry, worker)}
        if self.baseline:
            entries[f"{label} at {self.baseline.commit}"] = partial(entry, replace(worker, baseline=self.baseline))
        return entries

    def drain(self, who: Mongezium | Peer, backlog: Backlog, snapshot: bool = False, **how: Any) -> Run:
        """A JVM first meets each kind of work unmeasured: a peer's own, and for the worker the broker's."""
        peer = isinstance(who, Peer)
        if (kind := (who, snapshot, backlog.workload.updates) if peer else "broker") not in self.warmed:
            most = min(backlog.events // (4 if backlog.workload.updates else 1), self.scaled(40_000))
            drain(who if peer else self.worker, backlog, snapshot, limit=most if peer else self.scaled(200_000))
            self.warmed.add(kind)
        return drain(who, backlog, snapshot, **how)

    def draining(self, backlog: Backlog, **how: Any) -> Callable[[Mongezium | Peer, int], Run]:
        return lambda who, _: self.drain(who, backlog, **how)

    def race(
        self, backlog: Backlog, snapshot: bool = False, peer_limit: Callable[[int], int | None] = lambda _: None
    ) -> dict[str, Entry]:
        def of_peer(peer: Peer, run: int) -> Run:
            return self.drain(peer, backlog, snapshot, limit=peer_limit(run))

        entries: dict[str, Entry] = {}
        if "cursor" in self.contestants:
            batch = cache(partial(cursor.best_batch, self.arena, backlog, snapshot))
            entries["cursor"] = lambda _: cursor.drain(self.arena, backlog, snapshot, batch())
        entries |= self.ours(self.draining(backlog, snapshot=snapshot))
        for name, peer in self.peers.items():
            entries[name] = partial(of_peer, peer)
        return entries


def _of(backlog: Backlog, what: str) -> str:
    return f"{backlog.events:,} {what} of {backlog.document_bytes:,} bytes"


def _inserts(bench: Bench) -> Backlog:
    return bench.arena.backlog(Workload(bench.scaled(200_000)))


def inserts(bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench)
    yield Heat(f"Backlog: {_of(backlog, 'inserts')}", bench.race(backlog))


def status(bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench)
    entries = bench.ours(bench.draining(backlog, probe=status_latency))
    yield Heat(f"/status while draining {_of(backlog, 'inserts')}", entries)


def python_encoder(bench: Bench) -> Iterator[Heat]:
    backlog, limit = _inserts(bench), bench.scaled(20_000)
    entries = bench.ours(bench.draining(backlog, limit=limit), "(Python encoder)", encoder="python")
    yield Heat(f"The Python encoder: the first {limit:,} of {_of(backlog, 'inserts')}", entries)


def formats(bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench)
    entries: dict[str, Entry] = {}
    with Apicurio() as schemas:
        top_level = {"schemaRegistry": {"url": schemas.url}}
        for label, options in {"default": {}, **FORMATS, **_OTHER_OPTIONS}.items():
            limit = bench.scaled(40_000) if label in _OTHER_OPTIONS else None
            entries |= bench.ours(bench.draining(backlog, limit=limit), label, options=options, top_level=top_level)
        note = f"The last {len(_OTHER_OPTIONS)} are timed on the first {bench.scaled(40_000):,}."
        yield Heat(f"Formats and options: {_of(backlog, 'inserts')}", entries, note)


def stages(bench: Bench) -> Iterator[Heat]:
    backlog, limit = _inserts(bench), bench.scaled(20_000)
    entries = bench.ours(bench.draining(backlog), "no pipeline")
    for label, pipeline in _PIPELINES.items():
        entries |= bench.ours(bench.draining(backlog, limit=limit), label, options={"pipeline": pipeline})
    yield Heat(f"A mapping's pipeline: {_of(backlog, 'inserts')}", entries, f"Timed on the first {limit:,}.")


def small_heap(bench: Bench) -> Iterator[Heat]:
    backlog, limit = _inserts(bench), bench.scaled(25_000)
    with ExitStack() as stack:
        entries: dict[str, Entry] = {}
        for name in bench.peers:
            peer = stack.enter_context(closing(Peer(bench.arena, name, f"{_SMALL_HEAP_MB}m", 1_000_000)))
            entries[name] = partial(bench.draining(backlog, limit=limit), peer)
        title = f"Peers on a {_SMALL_HEAP_MB} MB heap: the first {limit:,} of {_of(backlog, 'inserts')}"
        yield Heat(title, entries, "Their batches are a quarter of those on the 2 GB heap.")


def updates(bench: Bench) -> Iterator[Heat]:
    backlog = bench.arena.backlog(Workload(bench.scaled(60_000), updates=True))
    yield Heat(f"Backlog: {_of(backlog, 'updates')}, both images", bench.race(backlog))


def _sized(size: int, events: int, for_peers: int, bench: Bench) -> Iterator[Heat]:
    backlog, limit = bench.arena.backlog(Workload(bench.scaled(events), size)), bench.scaled(for_peers)
    entries = bench.race(backlog, peer_limit=lambda _: limit)
    yield Heat(f"Backlog: {_of(backlog, 'inserts')}", entries, f"The peers are timed on the first {limit:,}.")


def snapshot(bench: Bench) -> Iterator[Heat]:
    backlog, limit = bench.arena.backlog(Workload(bench.scaled(1_000_000))), bench.scaled(250_000)
    entries = bench.race(backlog, True, lambda run: limit if run else None)
    note = f"Each peer runs once in full, and otherwise on the first {limit:,}."
    yield Heat(f"Snapshot: {_of(backlog, 'documents')}", entries, note)


def memory(bench: Bench) -> Iterator[Heat]:
    def run(worker: Mongezium, events: int) -> Run:
        return bench.drain(worker, bench.arena.backlog(Workload(events)))

    # The larger goes first, while the snapshot's data is still the newest in the oplog.
    small, large = bench.scaled(100_000), bench.scaled(1_000_000)
    entries = bench.ours(lambda worker, number: None if number else run(worker, large), "10x")
    entries |= bench.ours(lambda worker, _: run(worker, small), "1x")
    yield Heat(f"Memory: backlogs of {small:,} and {large:,} inserts", entries, "The larger is run once.")


def write_latency(bench: Bench) -> Iterator[Heat]:
    bench.arena.forget_backlog()
    writes = bench.scaled(5 * latency.RATE)
    entries: dict[str, Entry] = {}
    if "cursor" in bench.contestants:
        entries["cursor"] = lambda _: latency.of_cursor(bench.arena, writes)

    def of_worker(worker: Mongezium, number: int) -> Run:
        if not number:
            # Unmeasured: many small transactions take other paths through the broker than a drain does.
            latency.of_worker(worker, writes)
        return latency.of_worker(worker, writes)

    entries |= bench.ours(of_worker)
    note = (
        f"Single inserts with write concern {latency.WRITE_CONCERN}, which waits for the journal; journal interval "
        f"{bench.arena.describe()['journal_interval_ms']} ms. From before the insert to a read_committed consumer."
    )
    yield Heat(f"Latency: {writes:,} writes at {latency.RATE:,} a second", entries, note)


def start(bench: Bench) -> Iterator[Heat]:
    bench.arena.forget_backlog()
    entries = bench.ours(lambda worker, _: starting.first_start(worker))
    if debezium := bench.peers.get("debezium"):
        entries["debezium"] = lambda _: starting.first_start(debezium)
    yield Heat("From process launch to the first record", entries)


def resume(bench: Bench) -> Iterator[Heat]:
    arena, records = bench.arena, bench.scaled(10_000_000)
    arena.forget_backlog()
    with arena.run_name() as name, ExitStack() as stack:
        theirs, ours = create(arena.client[name].theirs), create(arena.client[name].ours)
        job = Job(name, theirs.full_name, None)
        starting.fill(arena, job.topic, records)
        shared = Job(name, ours.full_name, None, other_topic=job.topic)
        worker = starting.Resumer(stack, bench.worker, shared, ours)
        entries: dict[str, Entry] = {bench.label(): lambda _: worker.run()} if "mongezium" in bench.contestants else {}
        if debezium := bench.peers.get("debezium"):
            peer = starting.Resumer(stack, debezium, job, theirs)
            entries["debezium"] = lambda _: peer.run()
        note = "After a clean stop. Both write to one topic, which was filled with 8-byte records beforehand."
        yield Heat(f"From process launch to the first record, resuming on {records:,} records", entries, note)


def mappings(bench: Bench) -> Iterator[Heat]:
    count = bench.scaled(500)
    backlog = bench.arena.backlog(Workload(bench.scaled(200_000), collections=count))
    bench.arena.topics.create(quiet := backlog.quiet_namespaces, 1)
    entries = bench.ours(bench.draining(backlog), "one")
    entries |= bench.ours(bench.draining(backlog, probe=idle_cpu), "many", quiet=quiet)
    yield Heat(f"One mapping, and {count} with one busy: {_of(backlog, 'inserts')}", entries)
    bench.arena.topics.delete(f"{backlog.orders.database.name}.")


_ALL = set(CONTESTANTS)
# In running order, which lets neighbours share their data. Each has the contestants that it can measure.
SCENARIOS = {
    name: (contextmanager(scenario), takers)
    for name, scenario, takers in (
        ("inserts", inserts, _ALL),
        ("status", status, {"mongezium"}),
        ("python", python_encoder, {"mongezium"}),
        ("formats", formats, {"mongezium"}),
        ("stages", stages, {"mongezium"}),
        ("small-heap", small_heap, set(PEERS)),
        ("updates", updates, _ALL),
        ("small-documents", partial(_sized, 200, 150_000, 40_000), _ALL),
        ("large-documents", partial(_sized, 100_000, 2000, 400), _ALL),
        ("snapshot", snapshot, _ALL),
        ("memory", memory, {"mongezium"}),
        ("latency", write_latency, {"cursor", "mongezium"}),
        ("start", start, {"mongezium", "debezium"}),
        ("resume", resume, {"mongezium", "debezium"}),
        ("mappings", mappings, {"mongezium"}),
    )
}
