"""Shard keys: the `documentKey` that they give a document, and the order of a change to one."""

from collections import defaultdict
from collections.abc import Iterable

from pymongo.errors import OperationFailure

from mongezium.faults import Fault
from mongezium.formats import rawbson
from mongezium.formats.transcode import Style, extract
from mongezium.position import Token, time_of
from mongezium.source.catalog import UNAUTHORIZED
from mongezium.source.connection import Client

_COLUMNS = (
    (("_id", "_data"), Style.TEXT),
    (("_id",), Style.RAW),
    (("operationType",), Style.TEXT),
    (("txnNumber",), Style.TYPE),
    (("documentKey",), Style.KEY),
    (("documentKey",), Style.DOCUMENT_KEY),
)


def key_fields(client: Client, db: str, collection: str) -> tuple[str, ...]:
    """The paths that make up a document's key: those of the shard key, then `_id`."""
    try:
        entry = client.config.collections.find_one({"_id": f"{db}.{collection}"}) if client.is_mongos else None
    except OperationFailure as error:
        if error.code != UNAUTHORIZED:
            raise
        raise Fault(
            "shard_key_denied",
            f"{db}.{collection}: `key: documentKey` needs its shard key, which this user may not read.",
            "Grant it find on config.collections.",
        ) from error
    return tuple(dict.fromkeys([*(entry["key"] if entry else ()), "_id"]))


def document_keys(documents: list[bytes], fields: Iterable[str]) -> list[bytes]:
    names = list(fields)
    rows = extract(documents, [(tuple(name.split(".")), Style.RAW) for name in names])
    return [rawbson.document({name: value for name, value in zip(names, row, strict=True) if value}) for row in rows]


class MoveOrderer:
    """A shard-key update is a delete on one shard and an insert on another, at one time and in either order.

    With the insert first, the delete would remove a living document from the topic. So a transaction's inserts
    wait until the stream has passed their time, and each document's events are then put in a possible order.
    """

    def __init__(self, start: Token) -> None:
        self._held: list[bytes] = []
        self._released = start

    def order(self, events: list[bytes], token: Token) -> tuple[list[bytes], Token]:
        """The events that can go on now, and the position after them."""
        events = self._held + events
        rows = extract(events, _COLUMNS)
        risky = [
            index
            for index, (_, _, operation, transaction, _, _) in enumerate(rows)
            if operation == "insert" and transaction
        ]
        ready = next((index for index in risky if time_of(rows[index][0]) >= token.time), len(events))
        self._held = events[ready:]
        if not self._held:
            self._released = token
        elif ready:
            self._released = Token(rows[ready - 1][0], rows[ready - 1][1][1:])
        events = events[:ready]
        if risky and risky[0] < ready:
            places: dict[tuple[int, str, bytes], list[int]] = defaultdict(list)
            for index, (name,) in enumerate(extract(events, ((("ns", "coll"), Style.TEXT),))):
                if rows[index][4]:
                    places[time_of(rows[index][0]), name, rows[index][4]].append(index)
            for indexes in places.values():
                if len({rows[index][5] for index in indexes}) > 1:
                    for index, event in zip(indexes, _in_order([events[each] for each in indexes]), strict=True):
                        events[index] = event
        return events, self._released


def _in_order(events: list[bytes]) -> list[bytes]:
    """One document's events at one time: first its stay that was already open, last the one that remains."""
    stays: list[list[tuple[str, bytes]]] = []
    open_stays: dict[bytes, list[tuple[str, bytes]]] = {}
    columns = ((("operationType",), Style.TEXT), (("documentKey",), Style.RAW), (("fullDocument",), Style.RAW))
    for event, (operation, key, after) in zip(events, extract(events, columns), strict=True):
        stay = open_stays.pop(_spelled(key[1:]), None)
        if stay is None:
            stays.append(stay := [])
        stay.append((operation, event))
        if operation != "delete":
            # An update can change the shard key without leaving its shard.
            now = document_keys([after[1:]], rawbson.elements(key[1:]))[0] if after and len(after) > 1 else key[1:]
            open_stays[_spelled(now)] = stay
    stays.sort(key=lambda stay: (stay[0][0] == "insert", stay[-1][0] != "delete"))
    return [event for stay in stays for _, event in stay]


def _spelled(document_key: bytes) -> bytes:
    return bytes(extract([document_key], (((), Style.DOCUMENT_KEY),))[0][0])
