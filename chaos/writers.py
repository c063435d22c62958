"""Concurrent writers. Each owns its keys, and gives every write a higher version than the last."""

import itertools
import random
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence

from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from chaos.oracle import Change
from chaos.servers import Document

KEYS = 100
REGIONS = 4
_BUSY_KEYS = 3
_PAUSE_SECONDS = 0.1
# Two images and the update's description then pass 16 MB, so MongoDB must split the event.
_LARGE_BYTES = 6_000_000
_LARGE_EVERY = 900

Made = list[tuple[str, Change]]


class Writer(threading.Thread):
    def __init__(self, number: int, seed: int, collections: Sequence[Collection[Document]], large: bool) -> None:
        super().__init__(name=f"writer-{number}", daemon=True)
        self.acknowledged: dict[str, set[Change]] = defaultdict(set)
        self.counts: Counter[str] = Counter()
        self.stopping = threading.Event()
        self._first_key = number * KEYS
        self._chance = random.Random(f"{seed}/writer/{number}")
        self._collections = collections
        self._large = large
        self._versions = itertools.count(1)

    def run(self) -> None:
        for turn in itertools.count():
            if self.stopping.wait(_PAUSE_SECONDS):
                return
            try:
                if self._large and turn % _LARGE_EVERY == 60:
                    self._write_large()
                elif len(self._collections) > 1 and self._chance.random() < 0.15:
                    self._transact()
                else:
                    self._note("single", self._write(self._chance.choice(self._collections), self._key(), None))
            except PyMongoError:
                # It may or may not have happened. The oracle learns which from the change stream.
                self.counts["doubtful"] += 1

    def _key(self) -> int:
        return self._first_key + self._chance.randrange(self._chance.choice((_BUSY_KEYS, KEYS)))

    def _note(self, kind: str, made: Made) -> None:
        self.counts[kind] += 1
        for name, change in made:
            self.acknowledged[name].add(change)

    def _transact(self) -> None:
        targets = [(collection, self._key()) for collection in self._collections for _ in range(2)]

        def write_all(session: ClientSession) -> Made:
            return [made for collection, key in targets for made in self._write(collection, key, session)]

        with self._collections[0].database.client.start_session() as session:
            self._note("transactions", session.with_transaction(write_all))

    def _write(self, collection: Collection[Document], key: int, session: ClientSession | None) -> Made:
        version, region, dice = next(self._versions), self._chance.randrange(REGIONS), self._chance.random()
        fields = {"v": version, "total": self._chance.randrange(10**6)}
        old = collection.find_one({"_id": key}, {"region": 1, "v": 1}, session=session)
        change = Change(key, version)
        if old is None:
            collection.insert_one({"_id": key, "region": region, **fields}, session=session)
            return [(collection.name, change)]
        # The filter names the old version, so a doubtful write that lands late cannot take a key back.
        if dice < 0.15:
            change = Change(key, old["v"], deleted=True)
            done = collection.delete_one(old, session=session).deleted_count
        elif dice < 0.35:
            done = collection.replace_one(old, {"region": old["region"], **fields}, session=session).matched_count
        else:
            moved = {"region": region} if dice < 0.45 else {}
            done = collection.update_one(old, {"$set": fields | moved}, session=session).matched_count
        return [(collection.name, change)] if done else []

    def _write_large(self) -> None:
        collection, version = self._collections[0], next(self._versions)
        where = {"_id": 10**6 + version, "region": 0}
        collection.insert_one({**where, "v": 1, "padding": "a" * _LARGE_BYTES})
        collection.update_one(where, {"$set": {"v": 2, "padding": "b" * _LARGE_BYTES}})
        collection.delete_one(where)
        changes = (Change(where["_id"], 1), Change(where["_id"], 2), Change(where["_id"], 2, deleted=True))
        self._note("large", [(collection.name, change) for change in changes])
