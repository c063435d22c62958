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
        value = json.loads(json.dumps(written), object_hook=_value)
        bson.encode({"": value})
    except (ValueError, TypeError, LookupError, ArithmeticError, BSONError) as error:
        raise ValueError(f"This is not valid Extended JSON: {str(error).rstrip('.')}. Correct that value.") from None
    return value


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
