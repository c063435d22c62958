"""The ceiling: whole raw batches from MongoDB, counted and thrown away."""

import os
import time
from contextlib import closing

from bson import Timestamp

from benchmarks.arena import Arena
from benchmarks.measuring import Run
from benchmarks.raw_cursor import batches
from benchmarks.workloads import Backlog
from mongezium.errors import Fault

_BATCH_BYTES = (250_000, 1_000_000, 4_000_000, 16_000_000)
_SILENT_SECONDS = 60


def best_batch(arena: Arena, backlog: Backlog, snapshot: bool) -> int:
    """Tries each size on the backlog's first eighth, after a pass that warms the cache."""
    sizes = [max(1, size // backlog.document_bytes) for size in _BATCH_BYTES]
    drain(arena, backlog, snapshot, sizes[1], backlog.events // 8 + 1)
    return max(sizes, key=lambda size: drain(arena, backlog, snapshot, size, backlog.events // 8 + 1)["rate"])


def drain(arena: Arena, backlog: Backlog, snapshot: bool, size: int, limit: int | None = None) -> Run:
    wanted, count = limit or backlog.events, 0
    watch, launched = arena.stopwatch(os.getpid()), time.monotonic()
    with closing(batches(backlog.orders, None if snapshot else Timestamp(backlog.start, 0), size)) as stream:
        for batch in stream:
            count += len(batch)
            watch.mark(count)
            if count >= wanted or time.monotonic() > watch.marks[-1].at + _SILENT_SECONDS:
                break
    if count < wanted or count > backlog.events:
        raise Fault("benchmark", f"The bare cursor saw {count:,} of {wanted:,} events.", "Check the workload.")
    return watch.figures(launched) | {"records": count, "batch": size}
