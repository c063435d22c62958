"""A resume token in the forms that Debezium and MongoDB's connector give it as a Kafka Connect offset."""

import json
import re
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import bson
from bson import json_util
from bson.errors import BSONError

from mongezium.connect.plugin import CLASS, Config
from mongezium.connect.translation import find_plugin
from mongezium.connect.versions import named_version
from mongezium.errors import InvalidRequest
from mongezium.position import Token, iso, seconds_of
from mongezium.registry import StartToken
from mongezium.registry.formats.versions import is_before, numbers_of

Json = dict[str, Any]
# A partition and its offset, as Kafka Connect spells them. None forgets the offset.
Offset = tuple[Json, Json | None]

# What Debezium before 2.6 calls a sharded cluster, in place of a replica set's name.
CLUSTER = "cluster"

_CLOCK_SKEW_SECONDS = 300
_FORMS = 'Send "resume_token" as GET returns it, {"resumeToken": {"_data": "82..."}}, {"sec": ..., "ord": ...} or null.'
# Debezium and mongo-kafka set one of these while a snapshot is unfinished.
_SNAPSHOT_KEYS = ("initsync", "snapshot", "incremental_snapshot_collections", "copy")
_KEYS = ("sec", "ord", "resume_token", "resumeToken", "_id", "lsid", "txnNumber", *_SNAPSHOT_KEYS)
_BESIDE_THE_TOKEN = ("transaction_", "incremental_snapshot_", "snapshot_completed", "HEARTBEAT")


class Dialect:
    """How the connector that a config was written for spells its offsets, in the version that the config names."""

    def __init__(self, config: Config) -> None:
        plugin = find_plugin(config.get(CLASS, ""))
        self.is_debezium = bool(plugin and plugin.is_called("MongoDbConnector"))
        self.is_mongo_kafka = bool(plugin and plugin.is_called("MongoSourceConnector"))
        self._version = None
        with suppress(ValueError):
            if (named := named_version(config, self.is_debezium)) and numbers_of(named[1]):
                self._version = named[1]
        self.names_replica_sets = self.is_debezium and is_before(self._version, 2, 6)
        usual = "replica_set" if is_before(self._version, 2, 5) else "sharded"
        self.reads_each_shard = (config.get("mongodb.connection.mode", "").strip().lower() or usual) == "replica_set"

    def means(self, given: Json, partition: Json) -> bool:
        """Whether `given` is this partition, as any version spells it."""
        return given == partition or (self.is_debezium and given == partition | {"rs": given.get("rs")})

    def in_use(self, offsets: Sequence[Offset], partition: Json) -> list[Offset]:
        """Those for this partition. Kafka Connect also keeps what an earlier version or mode has left behind."""
        given = [each for each in offsets if self.means(each[0], partition)]
        plain = [each for each in given if each[0] == partition][-1:]
        whole = [each for each in given if each[0].get("rs") == CLUSTER][-1:]
        named = [each for each in given if each[0].get("rs", CLUSTER) != CLUSTER]
        older = (named or whole) if self.reads_each_shard else (whole or named)
        return (older or plain) if self.names_replica_sets else (plain or older)

    def may_have_finished(self, offset: Json) -> bool:
        """Whether it says `copy` in a version that goes on saying so until the first change after the copy."""
        return self.is_mongo_kafka and is_before(self._version, 1, 13, 1) and "copy" in offset

    def token_in(self, offsets: Sequence[Offset]) -> Token | None:
        """Where to go on from so that no shard's change is missed. None starts afresh, as that connector would."""
        tokens = [None if each is None or self.may_have_finished(each) else token_of(each) for _, each in offsets]
        known = [each for each in tokens if each]
        if not known or len(known) < len(tokens):
            return None
        return known[0] if len(known) == 1 else Token.at(min(each.time for each in known))

    def offsets_at(self, token: Token, partitions: Sequence[Json]) -> list[Offset]:
        # One shard does not find another's event, and any of them takes a time.
        token = token if len(partitions) == 1 else Token.at(token.time)
        offset = offset_of(token)
        if self.is_mongo_kafka and self._version:
            offset = mongo_kafka_offset_of(token)
        elif self.is_debezium and is_before(self._version, 2, 7):
            offset["resume_token"] = token.data
        return [(partition, offset) for partition in partitions]


def is_inside_snapshot(offset: Json) -> bool:
    return any(offset.get(key) not in (None, False, "false") for key in _SNAPSHOT_KEYS)


def token_of(offset: Json) -> Token:
    if is_inside_snapshot(offset):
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


def mongo_kafka_offset_of(token: Token) -> Json:
    return {"_id": json_util.dumps(bson.decode(token.raw))}
