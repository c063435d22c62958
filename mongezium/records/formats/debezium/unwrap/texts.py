"""From the JSON texts of Debezium's key and envelope back to BSON."""

from bson import json_util
from bson.codec_options import DatetimeConversion
from bson.errors import BSONError

from mongezium.codec import rawbson

_OPTIONS = json_util.LEGACY_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_MS)


def parsed_document(text: str) -> bytes | None:
    """None unless the text is a document in Extended JSON, of any dialect."""
    try:
        return document_in(rawbson.raw(json_util.loads(text, json_options=_OPTIONS)))
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, BSONError):
        return None


def key_document(identifier: str) -> bytes | None:
    """Before Debezium 2.5, the text of a sharded collection's id may go on with more fields."""
    return parsed_document(f'{{"id":{identifier}}}')


def document_in(value: bytes | None) -> bytes | None:
    """Of a RAW value."""
    return value[1:] if value and value[0] == rawbson.Kind.DOCUMENT else None
