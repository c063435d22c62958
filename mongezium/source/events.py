"""Sorts a batch of raw events by collection, and makes events for what the stream did not report."""

import struct
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from bson import DatetimeMS
from bson.raw_bson import RawBSONDocument

from mongezium.formats import rawbson
from mongezium.formats.transcode import Style, extract, split
from mongezium.position import Position, Token
from mongezium.source.connection import Client, raw_command, timestamp
from mongezium.source.stream import StreamBatch, token_of

DOCUMENT = b"\x03"
_CHANGES = frozenset({"insert", "update", "replace", "delete"})
_ROUTING = (
    (("operationType",), Style.TEXT),
    (("ns", "coll"), Style.TEXT),
    (("fullDocument",), Style.TYPE),
)
_RENAME_TARGET = ((("to", "db"), Style.TEXT), (("to", "coll"), Style.TEXT))
_TOKEN_DATA = ((("_id", "_data"), Style.TEXT),)
_LENGTH = struct.Struct("<i").pack


@dataclass(frozen=True, slots=True)
class Upheaval:
    """A drop or rename: after `token`, these names no longer mean the collections that they meant."""

    token: Token
    what: dict[str, str]


@dataclass(slots=True)
class Sorted:
    changes: dict[str, list[bytes]]
    # Collections with an update that came without the document.
    imageless: set[str]
    upheaval: Upheaval | None = None


def sort_batch(batch: StreamBatch, db: str, live: dict[str, Token]) -> Sorted:
    """Group changes by collection, up to the first drop or rename that is news to `live`.

    `live` gives, for each followed collection, the token before which everything is already known.
    """
    result = Sorted(defaultdict(list), set())
    changes = result.changes
    for event, (operation, name, image) in zip(batch.events, extract(batch.events, _ROUTING), strict=True):
        if operation in _CHANGES:
            changes[name].append(event)
            if operation == "update" and image != DOCUMENT[0]:
                result.imageless.add(name)
        elif operation in ("drop", "rename"):
            token = token_of(event)
            what = _describe_upheaval(event, operation, db, name)
            news = {name: how for name, how in what.items() if name in live and not live[name].covers(token.data)}
            if news:
                result.upheaval = Upheaval(token, news)
                break
    return result


def _describe_upheaval(event: bytes, operation: str, db: str, name: str) -> dict[str, str]:
    if operation == "drop":
        return {name: "was dropped"}
    to_db, to_name = extract([event], _RENAME_TARGET)[0]
    what = {name: f"was renamed to {to_db}.{to_name}"}
    if to_db == db:
        what[to_name] = "was replaced by a rename or $out"
    return what


def later_than(events: list[bytes], token: Token) -> list[bytes]:
    if not token.covers(token_of(events[0]).data):
        return events
    rows = extract(events, _TOKEN_DATA)
    return [event for event, (data,) in zip(events, rows, strict=True) if not token.covers(data)]


def find_by_keys(
    client: Client, db: str, name: str, document_keys: list[bytes], options: dict[str, Any]
) -> tuple[list[bytes], int]:
    """The documents with these keys, and the cluster time of the newest reply."""
    documents: list[bytes] = []
    server_time = 0
    ids = [rawbson.elements(key)["_id"] for key in document_keys]
    wanted = dict(zip((row[0] for row in extract(document_keys, (((), Style.KEY),))), ids, strict=True))
    while wanted:
        among = rawbson.document({"$in": rawbson.array(wanted.values())})
        query = {"find": name, "filter": {"_id": RawBSONDocument(among)}, "singleBatch": True}
        reply = raw_command(client, db, query | {"batchSize": 1 << 30} | options)
        server_time = extract([reply], ((("$clusterTime", "clusterTime"), Style.INT),))[0][0]
        found = split(reply, ("cursor", "firstBatch"))
        documents += found
        before = len(wanted)
        for (key,) in extract(found, (((), Style.KEY),)):
            wanted.pop(key, None)
        # A reply is cut off at 16 MB, so only one that brings nothing new proves the rest absent.
        if len(wanted) == before:
            break
    return documents, server_time


def with_looked_up_images(client: Client, db: str, name: str, events: list[bytes], at: Token) -> list[bytes]:
    """Give each update that lacks its post-image the document as it is now, marked incomplete."""
    columns = (
        (("operationType",), Style.TEXT),
        (("fullDocument",), Style.TYPE),
        (("documentKey",), Style.RAW),
        (("documentKey",), Style.KEY),
    )
    lacking = {
        index: (document_key[1:], key)
        for index, (operation, image, document_key, key) in enumerate(extract(events, columns))
        if operation == "update" and image != DOCUMENT[0]
    }
    if not lacking:
        return events
    concern = {"level": "majority", "afterClusterTime": timestamp(at.time - 1)}
    found, _ = find_by_keys(client, db, name, [key for key, _ in lacking.values()], {"readConcern": concern})
    current = {key: document for document, (key,) in zip(found, extract(found, (((), Style.KEY),)), strict=True)}
    repaired = list(events)
    for index, (_, key) in lacking.items():
        if key in current:
            patch = {"fullDocument": DOCUMENT + current[key], "incomplete": rawbson.raw(True)}
            repaired[index] = rawbson.document(rawbson.elements(events[index]) | patch)
    return repaired


class EventMaker:
    """Wraps what a snapshot found in the shape of a change event, so that one path formats both."""

    def __init__(self, db: str, name: str, token: Token) -> None:
        self._common = {
            "_id": DOCUMENT + token.raw,
            "clusterTime": rawbson.raw(timestamp(token.time - 1)),
            "wallTime": rawbson.raw(DatetimeMS(int(time.time() * 1000))),
            "ns": rawbson.raw({"db": db, "coll": name}),
        }

    def reads(self, documents: list[bytes], ids: list[bytes]) -> list[bytes]:
        head = self._head("read")
        fixed = 4 + len(head) + len(b"\x03fullDocument\x00") + 1
        join = b"".join
        return [
            join(
                (
                    _LENGTH(fixed + len(value) + 9 + len(document)),
                    head,
                    _LENGTH(len(value) + 9),
                    value[:1],
                    b"_id\x00",
                    value[1:],
                    b"\x00\x03fullDocument\x00",
                    document,
                    b"\x00",
                )
            )
            for document, value in zip(documents, ids, strict=True)
        ]

    def _head(self, operation: str) -> bytes:
        fields = self._common | {"operationType": rawbson.raw(operation)}
        return rawbson.document(fields)[4:-1] + b"\x03documentKey\x00"


def position_before(
    events: list[bytes], index: int, start: Position, end: Position, copied: bool
) -> tuple[int, Position]:
    """How many events can be sent while stopping short of `index`, and the position after them."""
    if index == 0:
        return 0, start
    if not copied:
        return index, replace(start, token=token_of(events[index - 1]))
    if start.snapshot is None:
        return 0, start
    last = extract([events[index - 1]], ((("documentKey", "_id"), Style.RAW),))[0][0]
    return index, replace(
        start,
        token=end.token,
        snapshot=replace(start.snapshot, last=last, copied=start.snapshot.copied + index),
    )
