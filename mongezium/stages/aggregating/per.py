"""`$per`: gathers messages into arrays. Each waiting message has a slot of its own, so it is written once."""

import time
from dataclasses import asdict, dataclass
from typing import Any

from bson.raw_bson import RawBSONDocument
from pydantic import Field

from mongezium.codec import rawbson
from mongezium.errors import Fault
from mongezium.registry.values import Count, Settings, Text
from mongezium.stages.aggregating.stateful import CollectionName, Stateful
from mongezium.stages.aggregating.store import STATE_BYTES
from mongezium.stages.base import Batch, Place
from mongezium.stages.message import Message, with_field

_MESSAGE_BYTES = STATE_BYTES - 100
# Later stages send the array to MongoDB as one document.
_ARRAY_BYTES = 8 << 20
_HEAD = "head"


class _Options(Settings):
    amount: Count
    into: Text = Field(alias="as")
    timeout: Count | None = None
    """Milliseconds, from the arrival of an array's first message."""
    collection: CollectionName | None = Field(None, alias="_collection")


@dataclass
class _Head:
    """The array that is being filled."""

    key: bytes | None = None
    since: float = 0.0
    count: int = 0
    size: int = 0


class Per(Stateful):
    kind = "per"

    def __init__(self, spec: Any, place: Place) -> None:
        options = self._options = _Options.model_validate(spec)
        # No edit of the stage may strand the messages that wait.
        self.keep_in(options.collection, "", place)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        [stored] = self.load([_HEAD])
        head, now = _Head(**stored or {}), time.time()
        outputs: list[Message] = []
        # The last of the array's messages, which have no slot yet.
        fresh: list[bytes] = []

        def release(origin: int) -> None:
            nonlocal head, fresh
            array = [RawBSONDocument(each) for each in self._take(head.count - len(fresh)) + fresh]
            outputs.append(Message(head.key, rawbson.raw(with_field({}, self._options.into, array))[1:], (), origin))
            head, fresh = _Head(), []

        if self._is_due(head, now):
            release(-1)
        for message in messages:
            if (size := len(message.raw) + len(message.key or b"")) > _MESSAGE_BYTES:
                cause = f"A message has {size:,} bytes, and the most that can wait is {_MESSAGE_BYTES:,}."
                batch.reject(message, Fault("state_too_large", cause, "Make it smaller first, as with $project."))
                if batch.halting:
                    break
                continue
            if not head.count:
                head = _Head(message.key, now)
            fresh.append(message.raw)
            head.count += 1
            head.size += size
            if self._is_due(head, now):
                release(message.origin)
        if fresh or outputs:
            self._hold(head, fresh)
        return outputs

    def _is_due(self, head: _Head, now: float) -> bool:
        timeout = self._options.timeout
        late = timeout is not None and head.count > 0 and (now - head.since) * 1000 >= timeout
        return late or head.count >= self._options.amount or head.size >= _ARRAY_BYTES

    def _take(self, count: int) -> list[bytes]:
        held = [each["message"] for each in self.load(range(count)) if each]
        if len(held) < count:
            cause = f"Messages that $per was holding have been removed from the collection {self._collection}."
            raise Fault("state_unreadable", cause, "Restore the collection, or drop it to go on without them.")
        for slot in range(count):
            self.save(slot, None)
        return held

    def _hold(self, head: _Head, fresh: list[bytes]) -> None:
        slots = range(head.count - len(fresh), head.count)
        # One query here spares one for each `save`.
        self.load([_HEAD, *slots])
        self.save(_HEAD, asdict(head))
        for slot, raw in zip(slots, fresh, strict=True):
            self.save(slot, {"message": raw})
