"""Drains a backlog with a real worker and with a bare cursor. Exits 1 if a target is missed."""

import argparse
import os
import sys

from pymongo import MongoClient

from benchmarks.contestants import Arena, bare_cursor, mongezium
from benchmarks.report import report
from benchmarks.workloads import WORKLOADS, Workload
from mongezium.faults import Fault
from mongezium.sandbox import Kafka, MongoDB

# The sandbox's default turns the optimising compiler off.
_JVM = ("-Xms1g", "-Xmx1g")


def _contest(arena: Arena, workload: Workload) -> bool:
    orders = arena.orders
    orders.database.create_collection(orders.name, changeStreamPreAndPostImages={"enabled": True})
    with mongezium(arena) as drain_worker, bare_cursor(arena) as drain_cursor:
        print(f"Writing {arena.events:,} {workload.title}, then draining them", file=sys.stderr)
        workload.write(orders, arena.events)
        # Unmeasured, so that neither contestant pays for a cold cache.
        drain_cursor()
        baseline, worker = drain_cursor(), drain_worker()
    size = orders.database.command("collStats", orders.name)["avgObjSize"]
    title = f"A backlog of {arena.events:,} {workload.title} of {size:,.0f} bytes, exactly once"
    return report(title, arena.events, baseline, worker)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="default: all")
    parser.add_argument("--events", type=int, default=200_000, help="the backlog's size (default: %(default)s)")
    options = parser.parse_args()
    if options.events < 1:
        parser.error("--events must be at least 1")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}. Starting the servers", file=sys.stderr)
    with MongoDB(cache_gb=1) as mongo, Kafka(jvm_options=_JVM) as kafka, MongoClient(mongo.uri) as client:
        print(f"MongoDB {mongo.version} and Apache Kafka {kafka.version} share those cores", file=sys.stderr)
        held = [
            _contest(Arena(mongo.uri, kafka.bootstrap, client.bench[name], options.events), WORKLOADS[name])
            for name in dict.fromkeys(options.workload or WORKLOADS)
        ]
    return 0 if all(held) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Fault as fault:
        sys.exit(str(fault))
    except KeyboardInterrupt:
        sys.exit(130)
