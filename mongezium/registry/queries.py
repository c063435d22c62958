"""MongoDB's queries and expressions as a registry holds them: in Extended JSON."""

import json
from collections.abc import Iterator
from typing import Any

import bson
from bson import json_util
from bson.errors import BSONError

_OPTIONS = json_util.JSONOptions(tz_aware=True, datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)


def extended_json(written: object) -> Any:
    """With `{"$oid": ...}` and the like as BSON values. Raises ValueError with cause and cure."""
    try:
        value = json.loads(json.dumps(_with_exact_integers(written)), object_hook=_value)
        bson.encode({"": value})
    except (ValueError, TypeError, LookupError, ArithmeticError, BSONError) as error:
        raise ValueError(f"This is not valid Extended JSON: {str(error).rstrip('.')}. Correct that value.") from None
    return value


def _with_exact_integers(written: object) -> object:
    if isinstance(written, dict):
        return {name: _with_exact_integers(member) for name, member in written.items()}
    if isinstance(written, list | tuple):
        return list(map(_with_exact_integers, written))
    if isinstance(written, int | float) and abs(written) >= 2**53 and (digits := str(written)).lstrip("-").isdigit():
        return int(digits) if -(2**63) <= int(digits) < 2**63 else {"$numberDecimal": digits}
    return written


def _value(members: dict[str, Any]) -> Any:
    # The driver would take the `$regex` operator, and a `$validate` condition's `$code`, for values.
    return members if members.keys() & {"$regex", "$code"} else json_util.object_hook(members, _OPTIONS)


def words_in(written: object) -> Iterator[str]:
    """Every operator and variable, at any depth."""
    if isinstance(written, dict):
        for name, member in written.items():
            yield name
            yield from words_in(member)
    elif isinstance(written, list | tuple):
        for item in written:
            yield from words_in(item)
    elif isinstance(written, str) and written.startswith("$$"):
        yield written.partition(".")[0]
