"""Has MongoDB run stages on a batch of messages, with the result that each would have alone."""

import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import bson
from bson import CodecOptions
from bson.raw_bson import RawBSONDocument
from more_itertools import constrained_batches
from pymongo.database import Database
from pymongo.errors import DocumentTooLarge, OperationFailure

from mongezium.codec import rawbson
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.mongo.connection import cursor_replies
from mongezium.stages.base import Batch
from mongezium.stages.dialect import UUID_HEAD, translated
from mongezium.stages.message import CODEC, Document, Message

Stages = Sequence[Document]
# Gives, for some documents, what comes of each.
Plan = Callable[[list[bytes]], list[list[bytes]]]

_RAW = CodecOptions(document_class=RawBSONDocument)
_COMMAND_BYTES = 8 << 20
_COMMAND_MS = 60_000
_DOCUMENT = bytes([rawbson.Kind.DOCUMENT])


class Missing:
    """What an expression gives that names a field which is not there."""


MISSING = Missing()


class Evaluator:
    def __init__(self, database: Database[Document], blames_input: Callable[[OperationFailure], bool]) -> None:
        """`blames_input` tells an error in a stage or a message from an outage or a missing privilege."""
        self.database = database
        self._blames_input = blames_input

    def on(self, database: Database[Document]) -> "Evaluator":
        return Evaluator(database, self._blames_input)

    def check(self, stages: Stages) -> None:
        """An empty batch validates them. ValueError if MongoDB refuses."""
        try:
            self._aggregate([], translated(stages))
        except OperationFailure as error:
            if not self._blames_input(error):
                raise
            raise ValueError(f"MongoDB refuses it: {_message(error)[:300].rstrip('.')}. Correct the stage.") from None

    def check_expression(self, expression: Any) -> None:
        self.check([{"$replaceWith": {"v": expression}}])

    def values(self, expression: Any, messages: list[Message], batch: Batch) -> list[tuple[Message, Any]]:
        """The expression's value for each message, or `MISSING`. Messages on which it fails are rejected."""
        stages = translated([{"$replaceWith": {"v": expression}}])
        results = self._each(lambda documents: self._one_for_one(documents, stages), messages, batch)
        return [(message, bson.decode(raw, CODEC).get("v", MISSING)) for message, [raw] in results]

    def reshape(self, stages: Stages, messages: list[Message], batch: Batch) -> list[Message]:
        """For stages that make exactly one document of each."""
        return self._run(self._one_for_one, stages, messages, batch)

    def select(self, stages: Stages, messages: list[Message], batch: Batch) -> list[Message]:
        """For stages that only leave documents out."""
        return self._run(self._subset, stages, messages, batch)

    def run(self, stages: Stages, messages: list[Message], batch: Batch) -> list[Message]:
        """For any stages. Each message gets a sub-pipeline of its own, which is several times slower."""
        return self._run(self._one_by_one, stages, messages, batch)

    def _run(
        self,
        how: Callable[[list[bytes], Stages], list[list[bytes]]],
        stages: Stages,
        messages: list[Message],
        batch: Batch,
    ) -> list[Message]:
        stages = translated(stages) if messages else stages
        results = self._each(lambda documents: how(documents, stages), messages, batch)
        return [message.with_raw(raw) for message, outputs in results for raw in outputs]

    def _each(self, plan: Plan, messages: list[Message], batch: Batch) -> list[tuple[Message, list[bytes]]]:
        lots = constrained_batches(messages, _COMMAND_BYTES, get_len=lambda each: len(each.raw) + 32, strict=False)
        return [result for lot in lots for result in self._bisect(plan, list(lot), batch)]

    def _bisect(self, plan: Plan, messages: list[Message], batch: Batch) -> list[tuple[Message, list[bytes]]]:
        try:
            return list(zip(messages, plan([each.raw for each in messages]), strict=True))
        except (OperationFailure, DocumentTooLarge) as error:
            if isinstance(error, OperationFailure) and not self._blames_input(error):
                raise
            if len(messages) == 1:
                batch.reject(messages[0], _rejection(error))
                return []
        half, known = len(messages) // 2, len(batch.rejected)
        first = self._bisect(plan, messages[:half], batch)
        if batch.halting and len(batch.rejected) > known:
            return first
        return first + self._bisect(plan, messages[half:], batch)

    def _one_for_one(self, documents: list[bytes], stages: Stages) -> list[list[bytes]]:
        return [[each] for each in self._aggregate(documents, stages)]

    def _subset(self, documents: list[bytes], stages: Stages) -> list[list[bytes]]:
        # What passes comes back unchanged and in order. Equal documents that fare differently are interchangeable.
        passed, results = self._aggregate(documents, stages)[::-1], []
        for each in documents:
            results.append([passed.pop()] if passed and passed[-1] == each else [])
        return self._one_by_one(documents, stages) if passed else results

    def _one_by_one(self, documents: list[bytes], stages: Stages) -> list[list[bytes]]:
        wrapped = [rawbson.document({"i": rawbson.raw(i), "d": _DOCUMENT + each}) for i, each in enumerate(documents)]
        alone = {"let": {"mongeziumMessage": "$d"}, "pipeline": [{"$documents": ["$$mongeziumMessage"]}, *stages]}
        found = self._aggregate(wrapped, [{"$lookup": alone | {"as": "o"}}, {"$unwind": "$o"}, {"$unset": "d"}])
        results: list[list[bytes]] = [[] for _ in documents]
        for index, output in extract(found, ((("i",), Style.INT), (("o",), Style.RAW))):
            results[index].append(output[1:])
        return results

    def _aggregate(self, documents: list[bytes], stages: Stages) -> list[bytes]:
        """Drains the cursor before it gives anything, since an error may follow some results."""
        # Without `$literal`, a message's own text would be evaluated.
        given = RawBSONDocument(rawbson.document({"$literal": rawbson.array(_DOCUMENT + each for each in documents)}))
        command: Document = {
            "aggregate": 1,
            "pipeline": [{"$documents": given}, *stages],
            "cursor": {"batchSize": 1 << 30},
            "let": {UUID_HEAD: str(uuid.uuid4())[:19]},
            "maxTimeMS": _COMMAND_MS,
        }
        with self.database.client.start_session(causal_consistency=False) as session:

            def run(each: Document) -> bytes:
                return bytes(self.database.command(each, session=session, codec_options=_RAW).raw)

            return [each for _, found in cursor_replies(run, command) for each in found]


def _message(error: OperationFailure) -> str:
    return str((error.details or {}).get("errmsg", "")).rpartition(":: caused by :: ")[2].strip()


def _rejection(error: OperationFailure | DocumentTooLarge) -> Fault:
    if isinstance(error, DocumentTooLarge):
        return Fault("stage_failed", "The message is larger than MongoDB takes.", "Keep messages under 16 MB.")
    # MongoDB goes on to quote the values, which may be secret.
    reason = re.split(r""",? (?:but|not|got|found|value|in) |[:"(]|'(?!newRoot|replacement)""", _message(error))[0]
    cause = f"MongoDB could not apply it to a message: {reason[:200].strip(' .')} (code {error.code})."
    return Fault("stage_failed", cause, "Make the stage safe for such messages.")
