"""Whole raw batches from MongoDB, with the least that a client can do."""

from collections.abc import Generator
from typing import Any

from bson import Int64, Timestamp

from benchmarks.workloads import Orders
from mongezium.codec.transcode import Style, extract, split
from mongezium.mongo.connection import raw_command

# What the worker asks for.
_STREAM = {"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable", "showExpandedEvents": True}


def batches(
    orders: Orders, start: Timestamp | None, size: int, by_id: bool = False
) -> Generator[list[bytes], None, None]:
    """The change stream from `start`, or without one the whole collection. The first batch is empty."""
    db, client = orders.database.name, orders.database.client
    copy: list[dict[str, Any]] = [{"$sort": {"_id": 1}}] if by_id else []
    pipeline = [{"$changeStream": _STREAM | {"startAtOperationTime": start}}] if start else copy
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
