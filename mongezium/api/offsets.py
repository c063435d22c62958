"""Routes that show, set and forget where a connector's feeds resume."""

import json
import re
import time
from base64 import b64decode, b64encode
from typing import Any

import bson
from bson import json_util
from bson.errors import BSONError
from fastapi import APIRouter, HTTPException

from mongezium.api.catalog import Catalog
from mongezium.api.parts import sink_offset, sink_partition
from mongezium.api.shapes import Body, Message, Name
from mongezium.capture.spec import FeedSpec
from mongezium.connect.file import ConnectorRegistry
from mongezium.connect.translation import partitioner
from mongezium.position import Token, iso, seconds_of
from mongezium.registry import StartToken
from mongezium.streams.offsets import NoSuchOffsetError, read_offsets, set_offsets

Json = dict[str, Any]

_CLOCK_SKEW_SECONDS = 300
_FORMS = 'Send "resume_token" as GET returns it, {"resumeToken": {"_data": "82..."}}, {"sec": ..., "ord": ...} or null.'
# Debezium and mongo-kafka set one of these while a snapshot is unfinished.
_SNAPSHOT_KEYS = ("initsync", "snapshot", "incremental_snapshot_collections", "copy")
_KEYS = ("sec", "ord", "resume_token", "resumeToken", "_id", "lsid", "txnNumber", *_SNAPSHOT_KEYS)
_BESIDE_THE_TOKEN = ("transaction_", "incremental_snapshot_", "snapshot_completed", "HEARTBEAT")
_NOT_STOPPED = (
    "Connectors must be in the STOPPED state before their offsets can be modified. This can be done for the "
    "specified connector by issuing a 'PUT' request to the '/connectors/{}/stop' endpoint"
)


class Offset(Body):
    partition: Json
    offset: Json | None


class Offsets(Body):
    offsets: list[Offset]


def router(catalog: Catalog) -> APIRouter:
    routes = APIRouter(prefix="/connectors/{name}/offsets", tags=["offsets"])

    @routes.get("")
    def get_offsets(name: Name) -> Offsets:
        catalog.require(name, current=True)
        if unit := catalog.worker.view.parts.get(name):
            stored = read_offsets(catalog.worker.coordinator.store, unit).items()
            return Offsets(
                offsets=[
                    Offset(partition=sink_partition(unit, each), offset={"kafka_offset": at}) for each, at in stored
                ]
            )
        tokens, entries = catalog.operations.offsets(name), []
        for partition, feeds in _partitions(catalog, name):
            # Feeds that share a partition have all reached the oldest of their positions.
            if known := [tokens[feed.base] for feed in feeds if feed.base in tokens]:
                entries.append(Offset(partition=partition, offset=_offset(min(known, key=lambda each: each.data))))
        return Offsets(offsets=entries)

    @routes.patch("")
    def alter_offsets(name: Name, body: Offsets) -> Message:
        if not body.offsets:
            raise HTTPException(400, "Partitions / offsets need to be provided for an alter offsets request")
        _require_stopped(catalog, name)
        if unit := catalog.worker.view.parts.get(name):
            changes = dict(sink_offset(unit, entry.partition, entry.offset) for entry in body.offsets)
            try:
                set_offsets(catalog.worker.coordinator.store, unit, changes)
            except NoSuchOffsetError as error:
                raise HTTPException(400, str(error)) from None
        else:
            catalog.operations.set_offsets(name, _tokens(catalog, name, body.offsets))
        return Message(message="The offsets for this connector have been altered successfully")

    @routes.delete("")
    def reset_offsets(name: Name) -> Message:
        _require_stopped(catalog, name)
        if unit := catalog.worker.view.parts.get(name):
            set_offsets(catalog.worker.coordinator.store, unit, None)
        else:
            catalog.operations.set_offsets(name, {feed.base: None for feed in catalog.operations.feeds(name)})
        return Message(message="The offsets for this connector have been reset successfully")

    return routes


def _tokens(catalog: Catalog, name: str, entries: list[Offset]) -> dict[str, Token | None]:
    partitions, tokens = _partitions(catalog, name), dict[str, Token | None]()
    for entry in entries:
        feeds = next((feeds for partition, feeds in partitions if partition == entry.partition), None)
        if feeds is None:
            valid = ", ".join(json.dumps(partition) for partition, _ in partitions[:10]) or "none"
            raise HTTPException(400, f"Connector {name} has no such partition. Its partitions: {valid}.")
        tokens |= {feed.base: None if entry.offset is None else token_of(entry.offset) for feed in feeds}
    return tokens


def token_of(offset: Json) -> Token:
    if any(offset.get(key) not in (None, False, "false") for key in _SNAPSHOT_KEYS):
        cause = "This offset is from inside a snapshot, whose remaining documents would never be sent."
        raise HTTPException(400, f"{cause} Resume the old connector until it has finished, then stop it again.")
    if unknown := {key for key in offset if key not in _KEYS and not key.startswith(_BESIDE_THE_TOKEN)}:
        raise HTTPException(400, f"An offset has no key {min(unknown)[:80]!r}. {_FORMS}")
    try:
        token = _read_token(offset)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, BSONError):
        raise HTTPException(400, f"This offset is not a position in a change stream. {_FORMS}") from None
    own = _offset(token)
    # Debezium writes -1, or 0 seconds, for a time that it does not know.
    if offset.get("sec") != 0 and any(offset.get(key, -1) not in (-1, own[key]) for key in ("sec", "ord")):
        raise HTTPException(400, '"sec" and "ord" are not the time of the resume token. Send either, not both.')
    if own["sec"] > time.time() + _CLOCK_SKEW_SECONDS:
        cause = f"This offset is at {iso(own['sec'])}, so every change until then would be skipped."
        raise HTTPException(400, f"{cause} Send one that is not in the future.")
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


def _offset(token: Token) -> Json:
    return {
        "sec": seconds_of(token.time),
        "ord": token.time & 0xFFFFFFFF,
        "resume_token": b64encode(token.raw).decode(),
    }


def _partitions(catalog: Catalog, name: str) -> list[tuple[dict[str, str], list[FeedSpec]]]:
    registry = catalog.worker.registry
    own = registry if isinstance(registry, ConnectorRegistry) and catalog.is_in_file(name) else None
    partition_for = own.partitioner() if own else partitioner(catalog.config(name))
    sharing: dict[tuple[tuple[str, str], ...], list[FeedSpec]] = {}
    for feed in catalog.operations.feeds(name):
        partition = partition_for(feed.namespace, feed.topic)
        sharing.setdefault(tuple(partition.items()), []).append(feed)
    return [(dict(partition), feeds) for partition, feeds in sharing.items()]


def _require_stopped(catalog: Catalog, name: str) -> None:
    catalog.require(name, current=True)
    if (unit := catalog.worker.view.parts.get(name)) and unit.name != name:
        raise HTTPException(400, f"Connector {name} shares the offsets of {unit.name}. Change them there.")
    if catalog.target(name) != "STOPPED":
        raise HTTPException(400, _NOT_STOPPED.format(name))
    if fault := catalog.worker.view.broken.get(name):
        raise HTTPException(409, f"Connector {name} has no feeds until its config is corrected. {fault}")
    if not catalog.await_rest(name):
        raise HTTPException(409, f"Connector {name} is still stopping. Try again once its status has no task.")
