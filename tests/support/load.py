"""Concurrent writers, and the check that a topic holds exactly what they did."""

import itertools
import json
import random
import threading
import time
from collections import Counter, defaultdict

from pymongo.errors import PyMongoError

from tests.support.waiting import wait_until


class Load:
    """Inserts, updates, deletes and transactions on one collection, from entering until leaving.

    Enter it once the mapping is RUNNING. Each document's `v` only ever rises, and no id is used twice.
    """

    def __init__(self, collection, writers=2, pause=0.01, seconds=240):
        self.collection = collection
        self._ids = [document["_id"] for document in collection.find({}, {"_id": 1})]
        self._fresh = itertools.count(10_000_000)
        self._pause = pause
        self._deadline = time.monotonic() + seconds
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._write, args=(n,), daemon=True) for n in range(writers)]
        self.writes = 0

    def __enter__(self):
        # MongoDB's own account of what happened, read with the driver's ordinary API.
        self._history = self.collection.watch([{"$project": {"documentKey": 1}}], max_await_time_ms=50)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def let_write(self, count=30):
        target = self.writes + count
        wait_until(lambda: self.writes >= target, what=f"{count} more writes")

    def assert_delivered_once(self, rig, topic, snapshots=1):
        """Every change is on the topic once and in order, no key goes back, and the replay is the collection."""
        expected = self._changes()
        rig.assert_mirrors(self.collection, topic, timeout=90)
        records = [record for record in rig.records(topic) if record.value]
        delivered, versions, reads = defaultdict(list), defaultdict(list), Counter()
        for record in records:
            key = record.key["_id"]
            if record.value["op"] == "r":
                reads[key] += 1
            else:
                delivered[key].append(json.loads(record.headers["resumeToken"])["_data"])
            if record.value["after"]:
                versions[key].append(record.value["after"].get("v", 0))
        assert dict(delivered) == expected
        assert [key for key, seen in versions.items() if seen != sorted(seen)] == []
        assert [key for key, count in reads.items() if count > snapshots] == []
        return records

    def _changes(self):
        self.collection.insert_one({"_id": -1})
        changes = defaultdict(list)
        with self._history:
            for event in self._history:
                changes[event["documentKey"]["_id"]].append(event["_id"]["_data"])
                if event["documentKey"]["_id"] == -1:
                    break
        return dict(changes)

    def _write(self, writer):
        chance = random.Random(writer)
        while not self._stopping.wait(self._pause) and time.monotonic() < self._deadline:
            try:
                if chance.random() < 0.2:
                    with self.collection.database.client.start_session() as session, session.start_transaction():
                        for _ in range(4):
                            self._one(chance, session)
                else:
                    self._one(chance, None)
                self.writes += 1
            except PyMongoError as error:
                if not error.has_error_label("TransientTransactionError"):
                    raise

    def _one(self, chance, session):
        roll = chance.random()
        if roll < 0.25 or not self._ids:
            self._ids.append(new := next(self._fresh))
            self.collection.insert_one({"_id": new, "v": 0}, session=session)
        elif roll < 0.9:
            # Half the updates go to a few keys, where a wrong order would show.
            target = chance.choice(self._ids if roll < 0.6 else self._ids[-8:])
            self.collection.update_one({"_id": target}, {"$inc": {"v": 1}}, session=session)
        else:
            self.collection.delete_one({"_id": chance.choice(self._ids)}, session=session)
