"""When MongoDB holds two BSON values equal, and which it puts first."""

import hashlib
from datetime import datetime
from decimal import Decimal
from typing import Any

from bson import Code, DatetimeMS, DBRef, Decimal128, MaxKey, MinKey, ObjectId, Regex, Timestamp

from mongezium.codec import rawbson

Rank = tuple[Any, ...]


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal128) and not isinstance(value, bool)


def rank(value: Any) -> Rank:
    """Compares as the value does in MongoDB. The first member is the place of its type.

    Stored ids are digests of this, so it is a stored format.
    """
    match value:
        case None:
            return (5,)
        case bool():
            return 40, value
        case Code():
            return (60, str(value)) if value.scope is None else (65, str(value), rank(value.scope))
        case str():
            return 15, value
        case int() | float() | Decimal128():
            number = value.to_decimal() if isinstance(value, Decimal128) else Decimal(value)
            return (10,) if number.is_nan() else (10, number)
        case dict():
            members = ((name, rank(member)) for name, member in value.items())
            return 20, *((member[0], name, member) for name, member in members)
        case DBRef():
            return rank(value.as_doc())
        case list():
            return 25, *map(rank, value)
        case bytes():
            return 30, len(value), getattr(value, "subtype", 0), bytes(value)
        case ObjectId():
            return 35, value.binary
        case datetime() | DatetimeMS():
            return 45, int(DatetimeMS(value) if isinstance(value, datetime) else value)
        case Timestamp():
            return 47, value.time, value.inc
        case Regex():
            return 50, rawbson.raw(value)
        case MinKey():
            return (-1,)
        case MaxKey():
            return (127,)
    raise TypeError(f"{type(value).__name__} is not a BSON type")


def identity(value: Any) -> bytes:
    """The same for values that MongoDB holds equal, such as 1 and 1.0."""
    return hashlib.sha256(_spelled(rank(value))).digest()[:16]


def _spelled(part: Any) -> bytes:
    if isinstance(part, tuple):
        return b"(%b)" % b"".join(map(_spelled, part))
    if isinstance(part, Decimal):
        part = _shortest(part)
    if isinstance(part, int):
        return b"%d," % part
    text = part.encode() if isinstance(part, str) else part
    return b"%d:%b" % (len(text), text)


def _shortest(number: Decimal) -> str:
    sign, digits, exponent = number.as_tuple()
    if isinstance(exponent, str):
        return str(number)
    significant = "".join(map(str, digits)).rstrip("0")
    return f"{'-' * sign}{significant}e{exponent + len(digits) - len(significant)}" if significant else "0"
