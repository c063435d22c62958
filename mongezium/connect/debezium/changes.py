"""Which of its collections' changes a Debezium connector sends."""

import json
from typing import Any

from mongezium.connect.mongo_kafka.lenient_json import read_shell_json
from mongezium.connect.reading import Reader
from mongezium.registry.options.selection import OPERATIONS
from mongezium.registry.problems import quoted

SKIPPED, PIPELINE, ORDER = "skipped.operations", "cursor.pipeline", "cursor.pipeline.order"
ORDERS = ("internal_first", "user_first", "user_only")
OVERSIZE, THRESHOLD = "cursor.oversize.handling.mode", "cursor.oversize.skip.threshold"

# MongoDB has no truncate, and a snapshot's reads are never skipped.
_CODES = {"c": ("insert",), "u": ("update", "replace"), "d": ("delete",), "t": (), "r": (), "none": ()}


def read_changes(reader: Reader) -> None:
    """Sets `operations` and `eventPipeline`."""
    operations, stages = _operations(reader), read_shell_json(reader, PIPELINE, list)
    # Any word is harmless where there is nothing to put in order.
    order = reader.choice(ORDER, *ORDERS) if stages or operations != OPERATIONS else ORDERS[0]
    if operations != OPERATIONS:
        if order == "user_only":
            reader.warn_ignored(SKIPPED, f"Debezium ignores this with `{ORDER}=user_only`.")
        elif order == "user_first" and any(map(_may_set_the_operation, stages)):
            stages.append({"$match": {"operationType": {"$in": list(operations)}}})
        else:
            reader.set("operations", list(operations), SKIPPED)
    if sizes := _size_limit(reader):
        stages.insert(0, sizes)
    if stages:
        reader.set("eventPipeline", stages, PIPELINE)


def _operations(reader: Reader) -> tuple[str, ...]:
    skipped = set[str]()
    for code in reader.items(SKIPPED):
        if code.lower() not in _CODES:
            reader.refuse(SKIPPED, f"{quoted(code)} is no operation. Use c, u, d and t with commas between, or none.")
        elif code.lower() == "r":
            reader.warn(SKIPPED, "As in Debezium, `r` skips nothing. Set `snapshot.mode=no_data` for no snapshot.")
        skipped.update(_CODES.get(code.lower(), ()))
    return tuple(each for each in OPERATIONS if each not in skipped)


def _may_set_the_operation(stage: object) -> bool:
    return isinstance(stage, dict) and "$match" not in stage and "operationType" in json.dumps(stage)


def _size_limit(reader: Reader) -> dict[str, Any] | None:
    if reader.choice(OVERSIZE, "fail", "split", "skip") != "skip":
        return None
    if (most := reader.number(THRESHOLD)) <= 0:
        reader.refuse(THRESHOLD, f"`{OVERSIZE}=skip` needs the size of the largest document to send. Give it in bytes.")
        return None
    reader.warn(OVERSIZE, f"As in Debezium, a change whose document has over {most} bytes is skipped without a trace.")
    small = [{"$lte": [{"$bsonSize": image}, most]} for image in ("$fullDocument", "$fullDocumentBeforeChange")]
    return {"$match": {"$expr": {"$and": small}}}
