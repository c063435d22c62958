"""The stages' state in MongoDB. A change waits in memory until Kafka has committed it, and is written only then."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import bson
from pymongo import ReadPreference, UpdateOne, WriteConcern
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.read_concern import ReadConcern

from mongezium.errors import Fault
from mongezium.stages.aggregating.ordering import identity
from mongezium.stages.message import CODEC, Document

VERSION = 1
# A change travels in one Kafka record, which brokers limit to 1 MB by default.
STATE_BYTES = 500_000
_IDS_PER_QUERY = 10_000


class StateTooLargeError(ValueError):
    """Nothing was changed."""


class Store:
    def __init__(self, database: Database[Document]) -> None:
        self._database = database.with_options(
            CODEC, ReadPreference.PRIMARY, WriteConcern("majority", wtimeout=30_000), ReadConcern("majority")
        )
        self._states: dict[str, StoredState] = {}

    def state(self, collection: str) -> "StoredState":
        if collection not in self._states:
            self._states[collection] = StoredState(self._database[collection])
        return self._states[collection]

    def touched(self) -> list[bytes]:
        """The changes since the last `apply` or `discard`, each under 512 KB."""
        return [bson.encode(each) for each in chain.from_iterable(s.changes.values() for s in self._states.values())]

    def apply(self, number: int, entries: Sequence[bytes]) -> None:
        """Writes what commit `number` holds. Doing so again, or after a later commit's, changes nothing."""
        writes: dict[str, list[UpdateOne]] = defaultdict(list)
        for raw in entries:
            entry = _readable(bson.decode(raw), "The journal")
            writes[entry.pop("collection")].append(_guarded(number, entry))
        for collection, each in writes.items():
            self._database[collection].bulk_write(each, ordered=False)
        self.discard()

    def discard(self) -> None:
        for state in self._states.values():
            state.forget()


class StoredState:
    def __init__(self, collection: Collection[Document]) -> None:
        self._collection = collection
        self.changes: dict[bytes, Document] = {}
        # The commit that wrote each document of the latest `get`.
        self._commits: dict[bytes, int] = {}

    def get(self, ids: Sequence[Any]) -> list[Document | None]:
        keys = [identity(each) for each in ids]
        found = self._read([each for each in dict.fromkeys(keys) if each not in self.changes])
        self._commits = {key: found.get(key, {}).get("commit", 0) for key in keys}
        states = ((self.changes.get(key) or found.get(key, {})).get("state") for key in keys)
        return [bson.decode(each, CODEC) if each else None for each in states]

    def put(self, id_: Any, document: Document | None) -> None:
        """Costs a query, unless the latest `get` had this id. Raises `StateTooLargeError`."""
        # As bytes, since MongoDB refuses some names and depths, and by then the change would be committed.
        state = None if document is None else bson.encode(document)
        if state and len(state) > STATE_BYTES:
            raise StateTooLargeError(f"{len(state):,} bytes, and the limit is {STATE_BYTES:,}")
        key = identity(id_)
        if key not in self.changes and key not in self._commits:
            self.get([id_])
        after = self.changes[key]["after"] if key in self.changes else self._commits[key]
        entry = {"_id": key, "v": VERSION, "collection": self._collection.name, "after": after, "state": state}
        if document and "_timestamp" in document:
            entry["_timestamp"] = document["_timestamp"]
        self.changes[key] = entry

    def forget(self) -> None:
        self.changes, self._commits = {}, {}

    def _read(self, keys: list[bytes]) -> dict[bytes, Document]:
        return {
            each["_id"]: _readable(each, f"The collection {self._collection.full_name}")
            for first in range(0, len(keys), _IDS_PER_QUERY)
            for each in self._collection.find({"_id": {"$in": keys[first : first + _IDS_PER_QUERY]}})
        }


def _guarded(number: int, entry: Document) -> UpdateOne:
    """A deleted state leaves its document, whose number stops a late writer from bringing it back."""
    # A change must outrank what it was made from, even if the journal was lost and its numbers began again.
    commit = bson.Int64(max(number, entry.pop("after") + 1))
    newer = {"$cond": [{"$lt": ["$commit", commit]}, {"$literal": entry | {"commit": commit}}, "$$ROOT"]}
    return UpdateOne({"_id": entry["_id"]}, [{"$replaceWith": newer}], upsert=True)


def _readable(stored: Document, where: str) -> Document:
    if stored.get("v") != VERSION:
        cause = f"{where} holds a stage's state in a format that this release does not know."
        raise Fault("state_unreadable", cause, "Run the release that wrote it, or a later one.")
    return stored
