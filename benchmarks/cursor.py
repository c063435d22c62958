"""The ceiling: whole raw batches from MongoDB, counted and thrown away."""

import os
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

from bson import Int64, Timestamp

from benchmarks.arena import Arena
from benchmarks.measuring import Run
from benchmarks.workloads import Backlog, Orders
from mongezium.codec.transcode import Style, extract, split
from mongezium.errors import Fault
from mongezium.mongo.connection import raw_command
from mongezium.mongo.watch import Watch

_BATCH_BYTES = (250_000, 1_000_000, 4_000_000, 16_000_000)
_SILENT_SECONDS = 60


def batches(orders: Orders, start: Timestamp | None, size: int) -> Generator[list[bytes], None, None]:
    """The worker's own change stream from `start`, or without one the whole collection. The first batch is empty."""
    db, client = orders.database.name, orders.database.client
    pipeline = Watch(db, frozenset([orders.name])).pipeline({"startAtOperationTime": start}) if start else []
    with client.start_session(causal_consistency=False) as session:

        def ask(**command: Any) -> tuple[Int64, bytes]:
            reply = raw_command(client, db, command, session)
            return Int64(extract([reply], ((("cursor", "id"), Style.INT),))[0][0]), reply

        cursor, _ = ask(aggregate=orders.name, pipeline=pipeline, cursor={"batchSize": 0})
        try:
            yield []
            while cursor:
                cursor, reply = ask(getMore=cursor, collection=orders.name, batchSize=size)
                yield split(reply, ("cursor", "nextBatch"))
        finally:
            if cursor:
                raw_command(client, db, {"killCursors": orders.name, "cursors": [cursor]}, session)


def best_batch(arena: Arena, backlog: Backlog, snapshot: bool) -> int:
    """Tries each size on the backlog's first quarter, after a pass that warms the cache."""
    sizes = [max(1, size // backlog.document_bytes) for size in _BATCH_BYTES]
    drain(arena, backlog, snapshot, sizes[1], backlog.events // 4 + 1)
    return max(sizes, key=lambda size: drain(arena, backlog, snapshot, size, backlog.events // 4 + 1)["rate"])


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
