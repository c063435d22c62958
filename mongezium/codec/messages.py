"""Messages on their way to MongoDB's stages. `native/src/messages/` must give the same bytes."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import DecimalException
from itertools import accumulate
from typing import Any

from bson import DatetimeConversion, Decimal128, json_util
from bson.errors import BSONError

from mongezium.codec import rawbson
from mongezium.codec.transcode import ENCODER

Path = tuple[str, ...]

_JSON = json_util.JSONOptions(tz_aware=True, datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_WRAPPERS = frozenset(
    {"$oid", "$date", "$binary", "$uuid", "$timestamp", "$regularExpression", "$minKey", "$maxKey"}
    | {f"$number{kind}" for kind in ("Int", "Long", "Double", "Decimal")}
)
_DEEPEST = 150
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^"{}\[\]]++')
_UNFIT = (ValueError, TypeError, LookupError, AssertionError, ArithmeticError, RecursionError, BSONError)


def read_json(texts: list[bytes]) -> list[bytes | None]:
    """What `from_json` makes of each text. None leaves a text to it, as one that is wrong or unusual."""
    if ENCODER != "native":
        return [None] * len(texts)
    from mongezium.codec import _native

    documents: list[bytes | None] = _native.read_json(texts)
    return documents


def excerpts(documents: list[bytes], paths: Sequence[Path], label: str) -> list[bytes]:
    """What each document has on these paths, after its index under the name `label`. An array is kept whole."""
    if ENCODER != "native":
        return python_excerpts(documents, paths, label)
    from mongezium.codec import _native

    found: list[bytes] = _native.excerpts(documents, paths, label)
    return found


def python_excerpts(documents: list[bytes], paths: Sequence[Path], label: str) -> list[bytes]:
    return [
        rawbson.join([(label.encode(), rawbson.raw(index)), *_kept(document, paths)])
        for index, document in enumerate(documents)
    ]


def _kept(document: bytes, paths: Sequence[Path]) -> list[tuple[bytes, bytes]]:
    kept = []
    for name, kind, data in rawbson.walk(document):
        if below := [path[1:] for path in paths if path[0].encode() == name]:
            whole = kind != rawbson.Kind.DOCUMENT or () in below
            kept.append((name, bytes([kind]) + (data if whole else rawbson.join(_kept(data, below)))))
    return kept


def from_json(text: bytes) -> bytes:
    """A JSON object as BSON, with Extended JSON's values as their types. ValueError, which quotes nothing, if not."""
    hook = _typed if b'"$' in text else None
    try:
        try:
            value = rawbson.raw(json.loads(text, object_hook=hook, parse_constant=_refuse))
        except OverflowError:
            value = rawbson.raw(json.loads(text, object_hook=hook, parse_constant=_refuse, parse_int=_integer))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, at character {error.pos})") from None
    except (*_UNFIT, DecimalException) as error:
        raise ValueError(f"it is not JSON that BSON can hold ({type(error).__name__})") from None
    if value[0] != rawbson.Kind.DOCUMENT:
        raise ValueError("it is JSON, but not an object")
    if text.count(b"{") + text.count(b"[") > _DEEPEST and _is_too_deep(text):
        raise ValueError(f"it is nested more than {_DEEPEST} levels deep, which MongoDB cannot store")
    return value[1:]


def _is_too_deep(text: bytes) -> bool:
    brackets = _ALL_BUT_BRACKETS.sub(b"", text)
    return max(accumulate(1 if each in b"{[" else -1 for each in brackets)) > _DEEPEST


def _typed(members: dict[str, Any]) -> Any:
    if len(members) == 1 and not _WRAPPERS.isdisjoint(members):
        # What only looks like a typed value stays an object.
        with suppress(*_UNFIT):
            return json_util.object_hook(members, _JSON)
    return members


def _integer(digits: str) -> int | Decimal128:
    return number if -(2**63) <= (number := int(digits)) < 2**63 else Decimal128(digits)


def _refuse(constant: str) -> None:
    raise json.JSONDecodeError(f"a bare {constant}", "", 0)
