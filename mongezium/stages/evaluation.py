"""Has MongoDB run stages on a batch of messages, with the result that each would have alone."""

import re
import uuid
from collections.abc import Callable
from typing import Any

import bson
from more_itertools import constrained_batches
from pymongo import ReadPreference
from pymongo.database import Database
from pymongo.errors import DocumentTooLarge, OperationFailure

from mongezium.codec.messages import excerpts
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.mongo.given import COMMAND_BYTES, Stages, one_by_one, run_command
from mongezium.stages.base import Batch
from mongezium.stages.dialect import UUID_HEAD, translated
from mongezium.stages.message import CODEC, Document, Message
from mongezium.stages.query_paths import paths_read

# Gives, for some documents, what comes of each.
Plan = Callable[[list[bytes]], list[list[bytes]]]

_COMMAND_MS = 60_000
# What a command takes for each message, beyond its bytes.
_FRAMING_BYTES = 32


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

    def select(self, query: Document, messages: list[Message], batch: Batch) -> list[Message]:
        """The messages that match."""
        if not messages:
            return []
        stages = translated([{"$match": query}])
        results = self._each(lambda documents: self._matching(documents, stages), messages, batch)
        return [message for message, passed in results if passed]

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
        if 0 < sum(len(each.raw) + _FRAMING_BYTES for each in messages) <= COMMAND_BYTES:
            return self._bisect(plan, messages, batch)
        lots = constrained_batches(
            messages, COMMAND_BYTES, get_len=lambda each: len(each.raw) + _FRAMING_BYTES, strict=False
        )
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

    def _matching(self, documents: list[bytes], stages: Stages) -> list[list[bytes]]:
        """Sends only the fields that the query reads, and gets only indexes back."""
        paths = paths_read(stages[0]["$match"])
        # A message that may be too large for MongoDB is refused or taken whole, as by any other stage.
        if paths is None or len(documents[0]) > COMMAND_BYTES:
            return self._subset(documents, stages)
        label = "i" * (1 + max((len(path[0]) for path in paths if not path[0].strip("i")), default=0))
        found = self._aggregate(excerpts(documents, paths, label), [*stages, {"$project": {"_id": 0, label: 1}}])
        passed = {index for (index,) in extract(found, (((label,), Style.INT),))}
        return [[each] if index in passed else [] for index, each in enumerate(documents)]

    def _subset(self, documents: list[bytes], stages: Stages) -> list[list[bytes]]:
        # What passes comes back unchanged and in order. Equal documents that fare differently are interchangeable.
        passed, results = self._aggregate(documents, stages)[::-1], []
        for each in documents:
            results.append([passed.pop()] if passed and passed[-1] == each else [])
        return self._one_by_one(documents, stages) if passed else results

    def _one_by_one(self, documents: list[bytes], stages: Stages) -> list[list[bytes]]:
        return one_by_one(self._aggregate, documents, stages)

    def _aggregate(self, documents: list[bytes], stages: Stages) -> list[bytes]:
        options = {"let": {UUID_HEAD: str(uuid.uuid4())[:19]}, "maxTimeMS": _COMMAND_MS}
        return run_command(self.database, ReadPreference.PRIMARY, documents, stages, options)


def _message(error: OperationFailure) -> str:
    return str((error.details or {}).get("errmsg", "")).rpartition(":: caused by :: ")[2].strip()


def _rejection(error: OperationFailure | DocumentTooLarge) -> Fault:
    if isinstance(error, DocumentTooLarge):
        return Fault("stage_failed", "The message is larger than MongoDB takes.", "Keep messages under 16 MB.")
    # MongoDB goes on to quote the values, which may be secret.
    reason = re.split(r""",? (?:but|not|got|found|value|in) |[:"(]|'(?!newRoot|replacement)""", _message(error))[0]
    cause = f"MongoDB could not apply it to a message: {reason[:200].strip(' .')} (code {error.code})."
    return Fault("stage_failed", cause, "Make the stage safe for such messages.")
