"""One mapping under test: its settings, its collections, and the account of what was written to them."""

import itertools
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from random import Random

from pymongo import DeleteOne, ReplaceOne, UpdateOne
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from chaos.decoding import Document
from chaos.features import Choice, Settings, describe, settings_of
from chaos.oracle import Act, Findings, View
from chaos.promise import Promise, Write
from chaos.servers import Servers
from chaos.waiting import Stuck

# The colon keeps an id from reading as hex, base64 or a number, which an unwrapped topic's sweep would leave alone.
IDS = [f"key:{number}" for number in range(40)]
# Enough that every slice of every collection has one, with up to three slices and two collections.
PROBES = [f"probe:{number}" for number in range(17)]
REGIONS = 8
# In every value that `fields` hides.
SECRET = "hush-hush"
_WRITE_SECONDS = 150

Operation = DeleteOne | ReplaceOne[Document] | UpdateOne


def persist(action: Callable[[], object]) -> None:
    """Repeat it until MongoDB acknowledges it, so that no write is in doubt."""
    deadline = time.monotonic() + _WRITE_SECONDS
    while True:
        try:
            action()
            return
        except PyMongoError as error:
            if time.monotonic() > deadline:
                raise Stuck(f"MongoDB itself took no write for {_WRITE_SECONDS} s: {error!s:.300}") from error
            time.sleep(0.2)


class Subject:
    """Whoever changes its collections holds `lock`, so `documents` is what they hold."""

    def __init__(self, servers: Servers, run: str, number: int, choice: Choice) -> None:
        self.name = f"m{number}"
        self.label = f"{self.name} ({describe(choice)})"
        self.settings: Settings = settings_of(choice) | {"snapshotChunkSize": 4}
        self.setup = self.settings.pop("setup")
        self.promise = Promise(settings_of(choice), servers.sharded)
        database = servers.client[f"{run}_{self.name}" if self.setup.get("own_database") else run]
        names = [self.name, f"{self.name}b"] if self.setup.get("manifest") else [self.name]
        self.collections = [database[name] for name in names]
        self.topic = self.collections[0].full_name
        self.totals_topic = f"{self.topic}.totals" if self.setup.get("part") else None
        self.lock = threading.RLock()
        self.documents: dict[str, Document] = {}
        self.act, self.view = Act(), View()
        # What the reader found wrong with single records.
        self.flaws: Findings = defaultdict(list)
        # The newest version of each probe on the topic, the records that its part is to count, and the part's totals.
        self.probed: dict[str, int] = {}
        self.inputs = 0
        self.totals: list[int] = []
        self._servers = servers
        self._versions = itertools.count(1)

    def mapping(self) -> Document:
        first = self.collections[0]
        source: Document = {"namespace": first.full_name}
        if self.setup.get("pattern"):
            source = {"namespacePattern": re.escape(first.full_name) + "(_.+)?", "topic": "{db}.{collection}"}
        elif self.setup.get("manifest"):
            source = {"partitionManifest": {"database": first.database.name, "collection": "lists", "id": self.name}}
        return {"name": self.name, "topic": self.topic} | source | self.settings

    def create(self) -> None:
        for collection in self.collections:
            self._servers.create(collection, images=bool(self.setup.get("images")))
        if self.setup.get("manifest"):
            partitions = [
                {"partitionId": number, "sourceId": each.name, "namespace": each.full_name}
                for number, each in enumerate(self.collections)
            ]
            manifest = {"_id": self.name, "schemaVersion": 1, "generation": 1, "partitions": partitions}
            self.collections[0].database.lists.insert_one(manifest)

    def place_of(self, id_: str) -> int:
        return int(id_.partition(":")[2]) % len(self.collections)

    def fresh(self, id_: str, chance: Random) -> Document:
        """A whole new version. It stays on its shard."""
        version = next(self._versions)
        return {
            "_id": id_,
            "region": self.documents[id_]["region"] if id_ in self.documents else chance.randrange(REGIONS),
            "v": version,
            "at": datetime(2026, 1, 1) + timedelta(milliseconds=version),
            "open": chance.random() < 0.8,
            "total": chance.randrange(10**6),
            "note": "new",
            "secret": f"{SECRET} {version}",
            "inner": {"n": version, "secret": f"{SECRET} {version}"},
        }

    def put(self, document: Document) -> Write:
        return Write(self.documents.get(document["_id"]), document)

    def update(self, id_: str, **fields: object) -> Write:
        """A field that is given as None is removed."""
        before, version = self.documents[id_], next(self._versions)
        after = before | {"v": version} | fields
        return Write(before, {name: value for name, value in after.items() if value is not None}, partial=True)

    def write(self, writes: list[Write]) -> None:
        """At most one for each document."""
        persist(lambda: self.send(writes))
        self.note(writes)

    def send(self, writes: list[Write], session: ClientSession | None = None) -> None:
        batches: dict[int, list[Operation]] = defaultdict(list)
        for write in writes:
            batches[self.place_of(_id_of(write))].append(_operation(write))
        for place, batch in batches.items():
            self.collections[place].bulk_write(batch, ordered=False, session=session)

    def note(self, writes: Iterable[Write]) -> None:
        for write in writes:
            self.act.writes.append(write)
            if write.after:
                self.documents[_id_of(write)] = write.after
            else:
                del self.documents[_id_of(write)]

    def replaced_by(self, documents: dict[str, Document]) -> None:
        """The collection now holds these, and no change event says so."""
        self.doom(len(self.act.writes))
        pairs = [(self.documents.get(id_), documents.get(id_)) for id_ in sorted(self.documents | documents)]
        self.note(Write(before, after) for before, after in pairs if before != after)

    def doom(self, first: int = 0) -> None:
        """History is lost from that write of this act on, until the mapping is seen to deliver again."""
        self.act.doomed = range(min(first, self.act.doomed.start) if self.act.doomed else first, 1 << 62)

    def actual(self) -> list[Document]:
        found: list[list[Document]] = []
        persist(lambda: found.append([document for each in self.collections for document in each.find()]))
        return found[0]

    @property
    def collection(self) -> Collection[Document]:
        return self.collections[0]


def _id_of(write: Write) -> str:
    return str((write.before or write.after or {})["_id"])


def _operation(write: Write) -> Operation:
    """It names the version that it replaces, so sending it twice changes nothing more."""
    before, after, partial = write
    if before is None:
        assert after
        return UpdateOne({"_id": after["_id"], "region": after["region"]}, {"$setOnInsert": after}, upsert=True)
    old = {name: before[name] for name in ("_id", "region", "v")}
    if after is None:
        return DeleteOne(old)
    if not partial:
        return ReplaceOne(old, after)
    changed = {name: value for name, value in after.items() if before.get(name) != value}
    changed |= {f"inner.{name}": value for name, value in changed.pop("inner", {}).items()}
    return UpdateOne(old, {"$set": changed, "$unset": dict.fromkeys(before.keys() - after.keys(), True)})
