"""What is measured. A scenario prepares its data, and names a function for each contestant's run."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from benchmarks import fleet_scenarios, latency, starting, writer
from benchmarks.baseline import RELEASE, Baseline
from benchmarks.bench import CONTESTANTS, TIMED_SECONDS, Bench, Entry, Heat
from benchmarks.cases import CONFIGS, FORMATS, OTHER_PIPELINES, OUTBOX_CONFIGS, PARTS, PIPELINES, Shared
from benchmarks.contestants import PEERS, Job, Loop, Mongezium, Peer
from benchmarks.draining import follow, idle_cpu, status_latency
from benchmarks.measuring import Run
from benchmarks.workloads import Backlog, Workload, create
from mongezium.errors import Fault

ROUND_TRIP_MS = 20
_SMALL_HEAP_MB = 256
# Whether each is a snapshot.
_DISTANT = {"stream": False, "snapshot": True}
_BRIEF = f"Each is timed for at most {TIMED_SECONDS} s."
_BRIEF_PEERS = f"The peers are timed for at most {TIMED_SECONDS} s."


def _of(backlog: Backlog, what: str) -> str:
    return f"{backlog.events:,} {what} of {backlog.document_bytes:,} bytes"


def _inserts(bench: Bench, outbox: bool = False) -> Backlog:
    return bench.arena.backlog(Workload(bench.scaled(200_000), outbox=outbox))


def _million(bench: Bench) -> Backlog:
    return bench.arena.backlog(Workload(bench.scaled(1_000_000)))


def inserts(bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench)
    yield Heat(f"Backlog: {_of(backlog, 'inserts')}", bench.race(backlog), _BRIEF_PEERS)


def status(bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench)
    entries = bench.ours(bench.draining(backlog, probe=status_latency))
    yield Heat(f"/status while draining {_of(backlog, 'inserts')}", entries)


def python_encoder(bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench)
    entries = bench.ours(bench.draining(backlog, brief=True), "(Python encoder)", encoder="python")
    yield Heat(f"The Python encoder: {_of(backlog, 'inserts')}", entries, _BRIEF)


def formats(bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench)
    entries: dict[str, Entry] = {}
    for name, options in {"default": {}, **bench.chosen(FORMATS)}.items():
        entries |= bench.ours(bench.draining(backlog, brief=True), name, options=options)
    yield Heat(f"Formats and options: {_of(backlog, 'inserts')}", entries, _BRIEF)


def _stages(pipelines: Mapping[str, Any], parts: Mapping[str, Any], bench: Bench) -> Iterator[Heat]:
    arena, backlog = bench.arena, _inserts(bench)
    with arena.run_name() as source:
        job, run = Job(source, backlog.orders.full_name, backlog.start), bench.draining(backlog, brief=True)

        @cache
        def fill() -> None:
            arena.topics.create([job.topic])
            with Mongezium(arena).start(job) as running:
                follow(arena, job, running, backlog.events)

        def run_part(worker: Mongezium, number: int) -> Run:
            fill()
            return run(worker, number)

        entries = bench.ours(run, "default")
        for name, pipeline in bench.chosen(pipelines).items():
            entries |= bench.ours(run, name, options={"pipeline": pipeline})
        for name, pipeline in bench.chosen(parts).items():
            entries |= bench.ours(run_part, name, part={"fromTopic": job.topic, "pipeline": pipeline})
        note = f"{_BRIEF} A part reads the default format's records." if parts else _BRIEF
        yield Heat(f"Pipelines: {_of(backlog, 'inserts')}", entries, note)


def _same_config(cases: Mapping[str, Shared], bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench, outbox=cases is OUTBOX_CONFIGS)
    entries: dict[str, Entry] = {}
    for name, shared in bench.chosen(cases).items():
        run = bench.draining(backlog, brief=True, shared=shared)
        entries |= bench.ours(run, name)
        if peer := bench.peers.get(shared.peer):
            entries[f"{shared.peer} {name}"] = partial(run, peer)
    avro = " For Avro, Connect has a stand-in for Confluent's converter, built on Apicurio's AvroData."
    title = (
        f"The same connector config on both sides: {_of(backlog, 'messages' if backlog.workload.outbox else 'inserts')}"
    )
    yield Heat(title, entries, _BRIEF + avro * ("unwrap-avro" in cases))


def groups(bench: Bench) -> Iterator[Heat]:
    yield fleet_scenarios.groups(bench, _inserts(bench))


def small_heap(bench: Bench) -> Iterator[Heat]:
    backlog = _inserts(bench)
    with ExitStack() as stack:
        entries: dict[str, Entry] = {}
        for name in bench.peers:
            peer = stack.enter_context(closing(Peer(bench.arena, name, f"{_SMALL_HEAP_MB}m", 1_000_000)))
            entries[name] = partial(bench.draining(backlog), peer)
        title = f"Peers on a {_SMALL_HEAP_MB} MB heap: {_of(backlog, 'inserts')}"
        yield Heat(title, entries, f"{_BRIEF} Their batches are a quarter of those on the 2 GB heap.")


def updates(bench: Bench) -> Iterator[Heat]:
    backlog = bench.arena.backlog(Workload(bench.scaled(60_000), updates=True))
    yield Heat(f"Backlog: {_of(backlog, 'updates')}, both images", bench.race(backlog), _BRIEF_PEERS)


def _sized(size: int, events: int, bench: Bench) -> Iterator[Heat]:
    backlog = bench.arena.backlog(Workload(bench.scaled(events), size))
    yield Heat(f"Backlog: {_of(backlog, 'inserts')}", bench.race(backlog), _BRIEF_PEERS)


def snapshot(bench: Bench) -> Iterator[Heat]:
    backlog = _million(bench)
    entries = bench.race(backlog, True)
    if "release" in bench.contestants:
        release = replace(bench.worker, baseline=Baseline(RELEASE))
        entries["release"] = partial(bench.draining(backlog, snapshot=True), release)
    yield Heat(f"Snapshot: {_of(backlog, 'documents')}", entries, f"{_BRIEF_PEERS} The release is {RELEASE}.")


def distance(bench: Bench) -> Iterator[Heat]:
    backlog = _million(bench)
    entries: dict[str, Entry] = {}
    for name, copies in bench.chosen(_DISTANT).items():
        # The sizes of reads and commits take a moment to adapt.
        run = bench.draining(backlog, snapshot=copies, brief=True, warm_up=bench.seconds(1))
        entries |= bench.ours(run, f"{name} near", delay=0) | bench.ours(run, f"{name} far", delay=ROUND_TRIP_MS / 2000)
    note = f"{_BRIEF} That follows its first second. Near and far both pass through the relays."
    yield Heat(f"{ROUND_TRIP_MS} ms more in each round trip to both servers: {_of(backlog, 'inserts')}", entries, note)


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
    writes = bench.scaled(5 * writer.RATE)
    entries: dict[str, Entry] = {}
    if "cursor" in bench.contestants:
        entries["cursor"] = lambda _: latency.of_cursor(bench.arena, writes)

    @cache
    def warm_broker() -> None:
        # Many small transactions take other paths through the broker than a drain does.
        with suppress(Fault):
            latency.through_kafka(Loop(bench.arena), writes)

    def through_kafka(contestant: Mongezium | Loop, _: int) -> Run:
        warm_broker()
        return latency.through_kafka(contestant, writes)

    if "loop" in bench.contestants:
        entries["loop"] = partial(through_kafka, Loop(bench.arena))
    entries |= bench.ours(through_kafka)
    note = (
        f"Single inserts with write concern {writer.WRITE_CONCERN}, which waits for the journal; journal interval "
        f"{bench.arena.describe()['journal_interval_ms']} ms. From before the insert to a read_committed consumer."
    )
    yield Heat(f"Latency: {writes:,} writes at {writer.RATE:,} a second", entries, note)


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


class Scenario(NamedTuple):
    prepare: Callable[[Bench], AbstractContextManager[Heat]]
    # Those that it can measure.
    contestants: set[str]
    cases: Collection[str]
    # No target needs it, so it runs only if it is named.
    extra: bool


def _scenario(
    prepare: Callable[[Bench], Iterator[Heat]], *others: str, cases: Collection[str] = (), extra: bool = False
) -> Scenario:
    return Scenario(contextmanager(prepare), {"mongezium", *others}, cases, extra)


_RACERS = ("cursor", "loop", *PEERS)
# In running order, which lets neighbours share their data. The last leaves thousands of collections and topics behind.
SCENARIOS = {
    "inserts": _scenario(inserts, *_RACERS),
    "configs": _scenario(partial(_same_config, CONFIGS), *PEERS, cases=CONFIGS),
    "formats": _scenario(formats, cases=FORMATS),
    "stages": _scenario(partial(_stages, PIPELINES, PARTS), cases=PIPELINES | PARTS),
    "other-stages": _scenario(partial(_stages, OTHER_PIPELINES, {}), cases=OTHER_PIPELINES, extra=True),
    "status": _scenario(status),
    "python": _scenario(python_encoder, extra=True),
    "groups": _scenario(groups),
    "small-heap": Scenario(contextmanager(small_heap), set(PEERS), (), extra=True),
    "outbox": _scenario(partial(_same_config, OUTBOX_CONFIGS), "debezium", cases=OUTBOX_CONFIGS),
    "updates": _scenario(updates, *_RACERS),
    "small-documents": _scenario(partial(_sized, 200, 150_000), *_RACERS, extra=True),
    "large-documents": _scenario(partial(_sized, 100_000, 2000), *_RACERS, extra=True),
    "snapshot": _scenario(snapshot, *CONTESTANTS),
    "distance": _scenario(distance, cases=_DISTANT),
    "memory": _scenario(memory),
    "latency": _scenario(write_latency, "cursor", "loop"),
    "start": _scenario(start, "debezium"),
    "resume": _scenario(resume, "debezium"),
    "mappings": _scenario(mappings),
    "connectors": _scenario(fleet_scenarios.connectors),
    "control": _scenario(fleet_scenarios.control),
    "tenants": _scenario(fleet_scenarios.tenants),
}
