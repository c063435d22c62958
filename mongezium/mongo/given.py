"""Has MongoDB run stages on documents that come with the command."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from bson.raw_bson import RawBSONDocument
from more_itertools import constrained_batches
from pymongo.errors import OperationFailure

from mongezium.codec import rawbson
from mongezium.codec.transcode import Style, extract
from mongezium.mongo.connection import Client, cursor_replies, raw_command

Stages = Sequence[dict[str, Any]]

_COMMAND_BYTES = 8 << 20
_DOCUMENT = bytes([rawbson.Kind.DOCUMENT])
# How MongoDB refuses a query: BadValue, FailedToParse, TypeMismatch, InvalidPipelineOperator, and unnamed assertions.
_REFUSALS = frozenset({2, 9, 14, 168})


def aggregate(client: Client, db: str, documents: Iterable[bytes], stages: Stages, **options: Any) -> list[bytes]:
    lots = constrained_batches(documents, _COMMAND_BYTES, strict=False)
    return [each for lot in lots for each in _command(client, db, lot, stages, options)]


def aggregate_each(client: Client, db: str, documents: list[bytes], stages: Stages) -> list[list[bytes]]:
    """What comes of each document, which gets a sub-pipeline of its own."""
    numbered = (rawbson.document({"i": rawbson.raw(i), "d": _DOCUMENT + each}) for i, each in enumerate(documents))
    alone = {"let": {"given": "$d"}, "pipeline": [{"$documents": ["$$given"]}, *stages], "as": "d"}
    found = aggregate(client, db, numbered, [{"$lookup": alone}, {"$unwind": "$d"}])
    results: list[list[bytes]] = [[] for _ in documents]
    for index, output in extract(found, ((("i",), Style.INT), (("d",), Style.RAW))):
        results[index].append(output[1:])
    return results


def refusal(client: Client, db: str, stages: Stages, **options: Any) -> str | None:
    """Why MongoDB will not run these stages at all."""
    try:
        _command(client, db, (), stages, options)
    except OperationFailure as error:
        details = error.details or {}
        if error.code not in _REFUSALS and not details.get("codeName", "").startswith("Location"):
            raise
        return str(details.get("errmsg"))[:300].rstrip(".")
    return None


def _command(client: Client, db: str, lot: Sequence[bytes], stages: Stages, options: dict[str, Any]) -> list[bytes]:
    # Without `$literal`, a document's own text would be evaluated.
    given = RawBSONDocument(rawbson.document({"$literal": rawbson.array(_DOCUMENT + each for each in lot)}))
    command = {"aggregate": 1, "pipeline": [{"$documents": given}, *stages], "cursor": {"batchSize": len(lot) + 1}}
    with client.start_session(causal_consistency=False) as session:
        run = partial(raw_command, client, db, session=session)
        return [each for _, found in cursor_replies(run, command | options) for each in found]
