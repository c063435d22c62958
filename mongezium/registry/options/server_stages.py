"""A mapping's `eventPipeline` and `snapshotPipeline`, which MongoDB runs on each event or document by itself."""

from typing import Annotated, Any

from pydantic import PlainValidator

from mongezium.registry.problems import quoted
from mongezium.registry.queries import extended_json

Stage = dict[str, Any]

# Every event is put together again before the stages see it, so this one has nothing to do.
SPLIT = "$changeStreamSplitLargeEvent"
_OF_A_STREAM = ("$match", "$addFields", "$set", "$project", "$unset", "$replaceRoot", "$replaceWith", "$redact", SPLIT)
_ACROSS_DOCUMENTS = frozenset(
    {"$group", "$limit", "$skip", "$sample", "$count", "$sortByCount", "$bucket", "$bucketAuto", "$facet"}
    | {"$setWindowFields", "$densify", "$fill", "$unionWith", "$geoNear", "$search", "$vectorSearch", "$out", "$merge"}
)


def name_of(stage: Stage) -> str:
    return next(iter(stage))


def reshapes(stages: tuple[Stage, ...]) -> bool:
    """Whether they can do more than leave something out."""
    return any(name_of(each) not in ("$match", "$sort", SPLIT) for each in stages)


def _checked_stage(given: object) -> Stage:
    if not (isinstance(given, dict) and len(given) == 1 and str(name_of(given)).startswith("$")):
        raise ValueError('Expected one stage, such as {"$match": {"operationType": "insert"}}.')
    extended_json(given)
    return given


def _checked_event_stage(given: object) -> Stage:
    if (name := name_of(stage := _checked_stage(given))) not in _OF_A_STREAM:
        raise ValueError(f"MongoDB allows no {quoted(name)} on a change stream. Use {', '.join(_OF_A_STREAM[:-1])}.")
    return stage


def _checked_snapshot_stage(given: object) -> Stage:
    if (name := name_of(stage := _checked_stage(given))) in _ACROSS_DOCUMENTS:
        cause = f"{name} works on a whole collection at once, and a snapshot is read in chunks so that it can resume."
        raise ValueError(f"{cause} Remove it, or write its result to a collection with $merge and map that one.")
    return stage


EventPipeline = tuple[Annotated[Stage, PlainValidator(_checked_event_stage, json_schema_input_type=Stage)], ...]
SnapshotPipeline = tuple[Annotated[Stage, PlainValidator(_checked_snapshot_stage, json_schema_input_type=Stage)], ...]
