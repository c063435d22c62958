"""A resume token in the forms that Debezium and MongoDB's connector give it as a Kafka Connect offset."""

import json
import re
import time
from base64 import b64decode, b64encode
from typing import Any

import bson
from bson import json_util
from bson.errors import BSONError

from mongezium.errors import InvalidRequest
from mongezium.position import Token, iso, seconds_of
from mongezium.registry import StartToken

Json = dict[str, Any]

_CLOCK_SKEW_SECONDS = 300
_FORMS = 'Send "resume_token" as GET returns it, {"resumeToken": {"_data": "82..."}}, {"sec": ..., "ord": ...} or null.'
# Debezium and mongo-kafka set one of these while a snapshot is unfinished.
_SNAPSHOT_KEYS = ("initsync", "snapshot", "incremental_snapshot_collections", "copy")
_KEYS = ("sec", "ord", "resume_token", "resumeToken", "_id", "lsid", "txnNumber", *_SNAPSHOT_KEYS)
_BESIDE_THE_TOKEN = ("transaction_", "incremental_snapshot_", "snapshot_completed", "HEARTBEAT")


def token_of(offset: Json) -> Token:
    if any(offset.get(key) not in (None, False, "false") for key in _SNAPSHOT_KEYS):
        cause = "This offset is from inside a snapshot, whose remaining documents would never be sent."
        raise InvalidRequest(f"{cause} Resume the old connector until it has finished, then stop it again.")
    if unknown := {key for key in offset if key not in _KEYS and not key.startswith(_BESIDE_THE_TOKEN)}:
        raise InvalidRequest(f"An offset has no key {min(unknown)[:80]!r}. {_FORMS}")
    try:
        token = _read_token(offset)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, BSONError):
        raise InvalidRequest(f"This offset is not a position in a change stream. {_FORMS}") from None
    own = offset_of(token)
    # Debezium writes -1, or 0 seconds, for a time that it does not know.
    if offset.get("sec") != 0 and any(offset.get(key, -1) not in (-1, own[key]) for key in ("sec", "ord")):
        raise InvalidRequest('"sec" and "ord" are not the time of the resume token. Send either, not both.')
    if own["sec"] > time.time() + _CLOCK_SKEW_SECONDS:
        cause = f"This offset is at {iso(own['sec'])}, so every change until then would be skipped."
        raise InvalidRequest(f"{cause} Send one that is not in the future.")
    return token


def _read_token(offset: Json) -> Token:
    match offset:
        case _ if len(offset.keys() & {"resume_token", "resumeToken", "_id"}) > 1:
            raise ValueError("two tokens")
        case {"_id": text}:
            # mongo-kafka's form.
            document = json_util.loads(text)
        case {"resume_token": str(text)} if re.fullmatch("82[0-9A-F]+", text):
            # Older versions of Debezium keep the bare `_data`.
            document = {"_data": text}
        case {"resume_token": text}:
            document = bson.decode(b64decode(text, validate=True))
        case {"resumeToken": {"_typeBits": str(bits)} as given}:
            # The header of a record in another tool's format.
            document = {**given, "_typeBits": b64decode(bits, validate=True)}
        case {"resumeToken": given}:
            document = json_util.loads(json.dumps(given))
        case _:
            seconds, counter = offset["sec"], offset.get("ord", 0)
            if {type(seconds), type(counter)} != {int} or not (0 < seconds < 2**32 and 0 <= counter < 2**32):
                raise ValueError("not a cluster time")
            return Token.at(seconds << 32 | counter)
    checked = StartToken.model_validate({"resumeToken": document}).resume_token
    if not isinstance(checked.get("_typeBits", b""), bytes):
        raise ValueError("not type bits")
    return Token.of(checked)


def offset_of(token: Token) -> Json:
    return {
        "sec": seconds_of(token.time),
        "ord": token.time & 0xFFFFFFFF,
        "resume_token": b64encode(token.raw).decode(),
    }
