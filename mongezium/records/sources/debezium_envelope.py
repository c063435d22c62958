"""Debezium's envelope as a datum, which tells what it can without being parsed."""

import json
import re
from functools import lru_cache
from typing import Any

from mongezium.records.batch import Column
from mongezium.records.data import NULL, Datum, Schema
from mongezium.records.serialisers.json_converter import Lazy

# Inside the envelope's texts, the quotes of these would be escaped.
_NO_SNAPSHOT = b'"snapshot":"false"', b'"snapshot":null'
_ENDING = re.compile(rb'(.)","ts_ms":(\d+)')
_BARE_EXPONENT = re.compile(rb"E(?<=\dE)\d++[,}\]]")


class Envelope(Datum):
    """One that no transform has changed, so that its documents are still those of its record's event."""

    __slots__ = ()

    def __init__(self, schema: Schema | None, payload: bytes) -> None:
        super().__init__(schema, None, payload, _parsed)

    @property
    def json_with_nulls(self) -> bytes | None:
        return self.json and self.json.replace(*_NO_SNAPSHOT, 1)


class Envelopes(Lazy):
    """Each is an `Envelope`, or a tombstone."""

    def datum(self, row: int) -> Datum:
        return Envelope(self.schemas[row], payload) if (payload := self.jsons[row]) else NULL

    def values(self) -> list[Any]:
        return Column.values(self)

    def jsons_with_nulls(self) -> list[bytes | None]:
        return [each and each.replace(*_NO_SNAPSHOT, 1) for each in self.jsons]


def envelopes_in(column: Column) -> list[bytes | None]:
    """The JSON of each `Envelope`, and None for any other datum."""
    if isinstance(column, Envelopes):
        return column.jsons
    return [each.json if isinstance(each, Envelope) else None for each in column.datums()]


def op_and_time(payload: bytes) -> tuple[str, int]:
    """An envelope's `op` and `ts_ms`."""
    return _read_ending(payload[payload.rindex(b',"op":"') + 7 :])


def has_document(payload: bytes) -> bool:
    """Of the envelope of an insert or a read, which has no `before`."""
    return payload.startswith((b'{"before":null,"after":"{', b'{"after":"{'))


def has_bare_exponent(payload: bytes) -> bool:
    """Whether an envelope's documents may hold a double that is spelled as by an older release."""
    return b"E" in payload and bool(_BARE_EXPONENT.search(payload))


@lru_cache(maxsize=16)
def _read_ending(ending: bytes) -> tuple[str, int]:
    found = _ENDING.match(ending)
    assert found
    return found[1].decode(), int(found[2])


def _parsed(_: Schema | None, payload: bytes) -> Any:
    envelope = json.loads(payload)
    # Debezium leaves this null, and what JsonConverter writes is the schema's default.
    if envelope["source"]["snapshot"] == "false":
        envelope["source"]["snapshot"] = None
    return envelope
