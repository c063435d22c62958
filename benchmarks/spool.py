"""Freezes Kafka under two workers, one with a spool, while a small oplog rolls. Exits 1 unless only the other loses."""

import argparse
import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pymongo import MongoClient

from benchmarks.measuring import peak_rss
from benchmarks.plot import Line, Panel, draw
from benchmarks.workloads import Orders
from mongezium.errors import Fault
from mongezium.kafka.cluster import Cluster
from mongezium.kafka.headers import GAP_HEADER
from mongezium.kafka.reader import headers_of
from mongezium.kafka.settings import KafkaSettings
from mongezium.sandbox import Kafka, MongoDB
from mongezium.sandbox.demo.audit import committed_records
from mongezium.sandbox.demo.worker import LocalWorker, local_worker
from mongezium.worker.loading import load

_OPLOG_MB = 10
_RATE = 3000
_BATCH = 150
_CALM_SECONDS = 15
_DEADLINE_SECONDS = 300
_JVM = ("-Xms1g", "-Xmx1g")


@dataclass
class Runner:
    topic: str
    worker: LocalWorker
    lag: Line
    spooled: Line
    feed: dict[str, Any] = field(default_factory=dict)

    def sample(self, at: float) -> None:
        status = self.worker.status()
        self.feed = status["mappings"][0]["feeds"][0]
        if self.feed["lagSeconds"] is not None:
            self.lag.points.append((at, self.feed["lagSeconds"]))
        self.spooled.points.append((at, sum(group["spoolBytes"] for group in status["groups"]) / 1e6))

    @property
    def caught_up(self) -> bool:
        return self.feed["phase"] == "streaming" and not self.spooled.points[-1][1]


def _start(stack: ExitStack, common: dict[str, Any], orders: Orders, name: str, colour: str, **more: Any) -> Runner:
    topic = name.replace(" ", "-")
    mapping = {"namespace": orders.full_name, "topic": topic, "snapshot": "never"}
    worker = stack.enter_context(local_worker(common | more | {"name": topic, "collectionMappings": [mapping]}))
    worker.process.start()
    next(worker.watch("commit its start position"))
    return Runner(topic, worker, Line(name, colour), Line(name, colour))


def _write(orders: Orders, stop: threading.Event) -> int:
    started, written = time.monotonic(), 0
    while not stop.wait(started + written / _RATE - time.monotonic()):
        orders.insert_many([{"_id": number, "note": "x" * 180} for number in range(written, written + _BATCH)])
        written += _BATCH
    return written


class Clock:
    def __init__(self, runners: list[Runner]) -> None:
        self._runners = runners
        self._started = time.monotonic()

    @property
    def now(self) -> float:
        return time.monotonic() - self._started

    def sample_for(self, seconds: float) -> None:
        end = self.now + seconds
        while self.now < end:
            for runner in self._runners:
                runner.sample(self.now)
            time.sleep(max(0, min(1, end - self.now)))

    def sample_until_caught_up(self) -> None:
        end = self.now + _DEADLINE_SECONDS
        while not all(runner.caught_up for runner in self._runners):
            if self.now > end:
                states = [(runner.topic, runner.feed["phase"], runner.feed["error"]) for runner in self._runners]
                raise Fault("benchmark", f"A worker did not catch up: {states}.", "Try on a less busy machine.")
            self.sample_for(1)


def _outage(kafka: Kafka, orders: Orders, runners: list[Runner], seconds: int) -> int:
    """Returns how many documents were written. The writes go on until both workers have caught up."""
    clock, stop = Clock(runners), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(_write, orders, stop)
        try:
            clock.sample_for(_CALM_SECONDS)
            kafka.freeze()
            clock.sample_for(seconds)
            window = runners[0].feed["oplog"] or {}
            kafka.thaw()
            clock.sample_until_caught_up()
            recovery = clock.now - _CALM_SECONDS - seconds
            clock.sample_for(_CALM_SECONDS)
        finally:
            stop.set()
    written = writing.result()
    print(f"{written:,} inserts at {written / clock.now:,.0f} a second; load average {os.getloadavg()[0]:.1f}")
    print(f"The oplog held {window.get('windowSeconds')} s. Both workers caught up {recovery:.0f} s after the thaw")
    clock.sample_for(5)
    clock.sample_until_caught_up()
    return written


def _audit(runner: Runner, written: int) -> tuple[int, int, int, int]:
    """Inserts lost and repeated, and the gaps that status and headers report."""
    peak, cluster = peak_rss(runner.worker.process.pid), Cluster(KafkaSettings.of(load(runner.worker.registry)))
    keys, announced = [], 0
    for record in committed_records(cluster, runner.topic, 1):
        keys.append(json.loads(record.key() or b"")["_id"])
        announced += GAP_HEADER in dict(headers_of(record))
    lost, repeated = len(set(range(written)) - set(keys)), len(keys) - len(set(keys))
    print(
        f"{runner.lag.name}: {lost:,} lost, {repeated:,} repeated; gaps: {runner.feed['gaps']} in status, {announced} "
        f"in headers; peak spool {max(size for _, size in runner.spooled.points):.0f} MB; peak RSS {peak / 1e6:.0f} MB"
    )
    return lost, repeated, runner.feed["gaps"], announced


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spool", description=__doc__)
    parser.add_argument("--seconds", type=int, default=90, help="how long Kafka is frozen (default: %(default)s)")
    parser.add_argument("--plot", type=Path, help="write lag and spool size to this SVG file")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {options.plot.parent}")
    print(
        f"{os.cpu_count()} cores. Starting the servers; Kafka will be frozen for {options.seconds} s", file=sys.stderr
    )
    with ExitStack() as stack:
        mongo, kafka = stack.enter_context(MongoDB(oplog_mb=_OPLOG_MB)), stack.enter_context(Kafka(jvm_options=_JVM))
        client: MongoClient[dict[str, Any]] = stack.enter_context(MongoClient(mongo.uri))
        orders = client.bench.create_collection("orders")
        common = {
            "persistence": {"url": mongo.uri},
            "stream": {"producer": {"bootstrap.servers": kafka.bootstrap}},
            "createTopics": {"partitions": 1},
        }
        bare = _start(stack, common, orders, "without a spool", "#d55e00")
        spooling = _start(stack, common, orders, "with a spool", "#0072b2", spool={"directory": "spool"})
        written = _outage(kafka, orders, [spooling, bare], options.seconds)
        (lost, repeated, gaps, announced), with_spool = _audit(bare, written), _audit(spooling, written)
    if options.plot:
        panels = [Panel("Lag (s)", [bare.lag, spooling.lag]), Panel("Spool (MB)", [spooling.spooled])]
        options.plot.write_text(draw(panels, "Kafka frozen", _CALM_SECONDS, _CALM_SECONDS + options.seconds))
    return 0 if lost and gaps and announced and not repeated and not any(with_spool) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Fault as fault:
        sys.exit(str(fault))
    except KeyboardInterrupt:
        sys.exit(130)
