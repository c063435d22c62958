"""From the launch of a process to its first committed record: a first start, and a resume on a long topic."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.arena import Arena
from benchmarks.contestants import Job, Mongezium, Peer
from benchmarks.measuring import Run
from benchmarks.workloads import Orders, create, insert
from mongezium.errors import Fault
from mongezium.sandbox.kafka import LOGGING_JARS
from mongezium.sandbox.maven import java, maven_jars
from mongezium.sandbox.process import ServerProcess, run_tool

# Enough to reach every partition.
_DOCUMENTS = 100
# Debezium stores a position only for streamed events, so a resume is prepared with some.
_PREPARING_ROUNDS = 2


def fill(arena: Arena, topic: str, records: int) -> None:
    jars = maven_jars(f"org.apache.kafka:kafka-tools:{arena.kafka.version}", *LOGGING_JARS)
    arena.topics.create([topic])
    run_tool(
        f"fill topic {topic}",
        [
            *(java(), "-Xmx512m", "-XX:+UseParallelGC", "-cp", jars / "*"),
            *("org.apache.kafka.tools.ProducerPerformance", "--bootstrap-server", arena.kafka.bootstrap),
            *("--topic", topic, "--num-records", str(records), "--record-size", "8", "--throughput", "-1"),
            *("--command-property", "batch.size=262144", "linger.ms=50"),
        ],
        "Correct what it names.",
    )
    if (found := sum(arena.topics.ends(topic))) != records:
        raise Fault("benchmark", f"Topic {topic} holds {found:,} records, not {records:,}.", "Try again.")


@contextmanager
def _launcher(contestant: Mongezium | Peer, job: Job) -> Iterator[Callable[[], ServerProcess]]:
    """Yields the function that launches the process, the first time and every later one."""
    if isinstance(contestant, Mongezium):
        with contestant.deploy(job) as worker:

            def launch_worker() -> ServerProcess:
                worker.process.start()
                return worker.process

            yield launch_worker
        return
    connect, launched = contestant.new_connect(), False

    def launch() -> ServerProcess:
        nonlocal launched
        if launched:
            connect.process.start()
        else:
            stack.enter_context(connect).create(job.name, contestant.settings(job))
            launched = True
        return connect.process

    with ExitStack() as stack:
        yield launch


def _deliver(arena: Arena, orders: Orders, topic: str, launch: Callable[[], ServerProcess]) -> Run:
    """Writes some documents, launches, and waits for exactly their records."""
    before = arena.topics.ends(topic)
    insert(orders, _DOCUMENTS)
    arena.settle()
    launched = time.monotonic()
    process = launch()
    while arena.topics.ends(topic) == before:
        process.check_running()
        if time.monotonic() > launched + 180:
            raise Fault("benchmark", f"{process.name} gave no record. {process.log[-500:]}", "Find out why.")
        time.sleep(0.02)
    seconds = time.monotonic() - launched
    process.wait_until(lambda: arena.topics.count(topic, before) >= _DOCUMENTS, 60)
    if (records := arena.topics.count(topic, before)) != _DOCUMENTS:
        raise Fault("benchmark", f"{records} records were committed, not {_DOCUMENTS}.", "Find out why.")
    return {"seconds": seconds, "records": records}


def first_start(contestant: Mongezium | Peer) -> Run:
    arena = contestant.arena
    with arena.run_name() as name:
        orders = create(arena.client[name].orders)
        job = Job(name, orders.full_name, None)
        arena.topics.create([job.topic])
        with _launcher(contestant, job) as launch:
            return _deliver(arena, orders, job.topic, launch)


class Resumer:
    """One deployment that is stopped cleanly and launched again for each run."""

    def __init__(self, stack: ExitStack, contestant: Mongezium | Peer, job: Job, orders: Orders) -> None:
        self._arena, self._job, self._orders = contestant.arena, job, orders
        self._launch = stack.enter_context(_launcher(contestant, job))
        self._process: ServerProcess | None = None

    def run(self) -> Run:
        if self._process is None:
            self._rounds(_PREPARING_ROUNDS)
        return self._rounds(1)

    def _rounds(self, count: int) -> Run:
        try:
            return [_deliver(self._arena, self._orders, self._job.topic, self._start) for _ in range(count)][-1]
        finally:
            if self._process:
                self._process.stop(30)

    def _start(self) -> ServerProcess:
        if not (self._process and self._process.running):
            self._process = self._launch()
        return self._process
