"""Where a first start begins: a time or a resume token."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator, SerializeAsAny

from mongezium.registry.problems import quoted
from mongezium.registry.values import Settings

# 0x82 marks the cluster time, whose 8 bytes start every token.
_TOKEN_DATA = re.compile(r"82(?:[0-9A-F]{2}){8,}")
_START_FORMS = 'Write a time such as "2026-01-31T09:00:00Z", or {"resumeToken": {"_data": "82..."}}.'


def _checked_token(token: dict[str, Any]) -> dict[str, Any]:
    data = token.get("_data")
    if not isinstance(data, str) or not _TOKEN_DATA.fullmatch(data.upper()):
        raise ValueError('Not a resume token: "_data" is hexadecimal and starts with 82. Copy it whole.')
    if token.keys() - {"_data", "_typeBits"}:
        raise ValueError('A resume token has only "_data" and "_typeBits". Remove the other keys.')
    # Tokens are compared as text, and the server writes them in capitals.
    return token | {"_data": data.upper()}


class StartToken(Settings):
    resume_token: Annotated[dict[str, Any], AfterValidator(_checked_token)]


def _start(given: object) -> datetime | StartToken:
    if isinstance(given, dict | StartToken):
        return StartToken.model_validate(given)
    try:
        time = given if isinstance(given, datetime) else datetime.fromisoformat(str(given).upper())
    except ValueError:
        raise ValueError(f"{quoted(given)} is not an ISO time. {_START_FORMS}") from None
    if time.tzinfo is None:
        raise ValueError(f"{quoted(given)} has no time zone. {_START_FORMS}")
    if not 0 < time.timestamp() < 2**32:
        raise ValueError(f"{quoted(given)} is outside MongoDB's clock. Use a year from 1970 to 2105.")
    return time


StartAt = Annotated[
    datetime | StartToken,
    PlainValidator(_start, json_schema_input_type=datetime | StartToken),
    SerializeAsAny(),
]
