"""Reads Debezium's envelope, whatever earlier transforms have made of it."""

import json
from functools import lru_cache
from typing import Any

from mongezium.codec.transcode import Style, extract
from mongezium.records.data import DataError, Datum, Record, Schema
from mongezium.records.formats.debezium.unwrap.texts import document_in, parsed_document
from mongezium.records.serialisers.json_converter import schema_of

ENVELOPE, KEY = ".Envelope", ".Key"
# For each document of an envelope: where the event has it, and how Debezium spells it.
_ORIGINS = {
    "before": (("fullDocumentBeforeChange",), Style.DEBEZIUM_STRICT),
    "after": (("fullDocument",), Style.DEBEZIUM_STRICT),
    "updatedFields": (("updateDescription", "updatedFields"), Style.JAVA_RELAXED),
}


def is_named(datum: Datum, ending: str) -> bool:
    """Debezium knows its own keys and envelopes by the names of their schemas."""
    return bool(datum.schema and (datum.schema.name or "").endswith(ending))


def member(datum: Datum, name: str, role: str = "value") -> Any:
    if not datum.schema or name not in datum.schema.by_name or datum.is_null:
        raise DataError(f'its {role} has no field "{name}"')
    return datum.value.get(name)


def original(record: Record, path: tuple[str, ...], style: Style, text: object) -> bytes | None:
    """The event's RAW value, if the text still spells it. That saves parsing, and keeps what JSON cannot say."""
    if not record.event or not isinstance(text, str):
        return None
    [(spelled, value)] = extract([record.event], [(path, style), (path, Style.RAW)])
    return bytes(value) if spelled == text.encode(errors="replace") else None


def document(record: Record, name: str, text: object) -> bytes | None:
    """The BSON behind one of the envelope's texts."""
    if text is None:
        return None
    found = document_in(original(record, *_ORIGINS[name], text))
    if not (found := found or parsed_document(str(text))):
        raise DataError(f'its field "{name}" does not hold a document')
    return found


@lru_cache(maxsize=256)
def described(text: str) -> Schema:
    """From JsonConverter's form of a schema."""
    return schema_of(json.loads(text))
