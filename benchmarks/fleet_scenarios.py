"""The scenarios of many databases, connectors and cursor groups."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import fleets
from benchmarks.bench import Bench, Entry, Heat
from benchmarks.contestants import Mongezium
from benchmarks.measuring import Run
from benchmarks.workloads import Backlog

_LIMIT = f"A first start, which creates the topics, under a soft limit of {fleets.FILE_LIMIT:,} files."


def groups(bench: Bench, backlog: Backlog) -> Heat:
    count, seconds = bench.scaled(40), bench.seconds(6)
    entries = bench.ours(lambda worker, _: fleets.groups_behind(worker, backlog, count, seconds))
    note = f"Once all have committed, they work for {seconds:g} s, and then Kafka stalls for as long."
    return Heat(f"Memory: {count} cursor groups, each {backlog.events:,} inserts behind", entries, note)


def connectors(bench: Bench) -> Iterator[Heat]:
    arena = bench.arena
    namespaces = fleets.populate(arena, "service", bench.scaled(50), 1)

    def measure(contestant: Mongezium, _: int) -> Run:
        run = Run()
        with arena.run_name() as name:
            work = fleets.by_connectors(name, arena.mongo.uri, namespaces)
            with fleets.started(contestant, name, work, namespaces, run) as worker:
                run["idle_percent"] = fleets.idle_percent(worker, bench.seconds(10))
        return run

    yield Heat(f"{len(namespaces)} Debezium configs, each for a database of one MongoDB", bench.ours(measure), _LIMIT)


def control(bench: Bench) -> Iterator[Heat]:
    count, seconds = len(fleets.populate(bench.arena, "idle", 1, bench.scaled(100))), bench.seconds(20)
    entries = bench.ours(lambda worker, _: fleets.control_traffic(worker, r"idle0\..*", count, seconds))
    note = f"Keys and values before compression, over {seconds:g} s."
    yield Heat(f"The control topic of two idle workers with {count} feeds", entries, note)


def tenants(bench: Bench) -> Iterator[Heat]:
    arena, databases, writes = bench.arena, 2 * bench.scaled(500), 2 * bench.scaled(15_000)
    arena.forget_backlog()
    everyone = fleets.populate(arena, "tenant", databases, 3)
    even = [each for each in everyone if int(each.partition(".")[0][-1]) % 2 == 0]

    def half(contestant: Mongezium, name: str, run: Run) -> None:
        with fleets.started(contestant, name, fleets.by_pattern(name, r"tenant\d*[02468]\..*"), even, run):
            pass

    def whole(contestant: Mongezium, name: str, run: Run) -> None:
        with fleets.started(contestant, name, fleets.by_pattern(name, r"tenant\d+\..*"), everyone, run) as worker:
            run["idle_percent"] = fleets.idle_percent(worker, bench.seconds(20))
            run["unrelated_us"] = fleets.unrelated_cost(arena, worker, name, everyone[0], writes)

    def one(contestant: Mongezium, name: str, run: Run) -> None:
        with fleets.started(contestant, name, fleets.by_name(name, everyone[0]), everyone[:1], run) as worker:
            run["unrelated_us"] = fleets.unrelated_cost(arena, worker, name, everyone[0], writes)

    def once(measure: Callable[[Mongezium, str, Run], None], contestant: Mongezium, number: int) -> Run | None:
        # The topics stay, since deleting thousands would keep the broker busy through the next start.
        if number:
            return None
        measure(contestant, arena.new_name(), run := Run())
        return run

    entries: dict[str, Entry] = {}
    for label, measure in (("half", half), ("all", whole), ("one", one)):
        entries |= bench.ours(partial(once, measure), label)
    note = (
        f"{_LIMIT} Half has a pattern for every other database, and one a single mapping. Each is run once. "
        f"The unrelated writes are {writes:,} bulk inserts and updates, and their figure is the median of three rounds."
    )
    yield Heat(f"{databases:,} databases of 3 collections under one pattern", entries, note)
