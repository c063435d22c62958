"""The changes behind some records, read again from the oplog. Only they tell of documents that are gone."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from bson.raw_bson import RawBSONDocument
from pymongo.errors import OperationFailure, PyMongoError

from mongezium.capture.read.events import sort_batch, with_looked_up_images
from mongezium.codec import rawbson
from mongezium.errors import Fault
from mongezium.errors.rules import HISTORY_LOST, explain
from mongezium.mongo.catalog import inspect_server
from mongezium.mongo.connection import Client
from mongezium.mongo.stream import open_cursor
from mongezium.mongo.watch import Watch
from mongezium.position import Token

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 10.0
# How far before the newest record to start, and how long a change may have waited for its record.
_WINDOW_SECONDS, _LAG_SECONDS = 600, 60
_MOST_EVENTS = 2000


@dataclass(frozen=True)
class _Narrowed(Watch):
    ids: tuple[bytes, ...] = ()

    def pipeline(self, start: dict[str, Any]) -> list[dict[str, Any]]:
        among = RawBSONDocument(rawbson.document({"$in": rawbson.array(self.ids)}))
        return super().pipeline(start) + ([{"$match": {"documentKey._id": among}}] if self.ids else [])


class History:
    """It may be incomplete. A record whose change is missing is compared with its document, or is not proven."""

    def __init__(self, client: Client, db: str, collections: Collection[str], ids: Collection[bytes] = ()) -> None:
        """With `ids`, only the changes of those documents."""
        self._client = client
        self._watch = _Narrowed(db, frozenset(collections), ids=tuple(ids))
        self._events: dict[str, deque[bytes]] = defaultdict(lambda: deque(maxlen=_MOST_EVENTS))
        self._lock = threading.Lock()
        self._given_up = False

    def around(self, times: Sequence[float]) -> dict[str, list[bytes]]:
        """By collection: the changes that led to records of these Unix times. Without any, the latest changes."""
        # MongoDB cannot be told to stop scanning a long oplog for a quiet collection, so it is only waited for so long.
        reader = threading.Thread(target=self._read, args=(times,), name="history", daemon=True)
        reader.start()
        reader.join(_PATIENCE_SECONDS)
        with self._lock:
            self._given_up = True
            return {name: list(events) for name, events in self._events.items()}

    def _read(self, times: Sequence[float]) -> None:
        try:
            server = inspect_server(self._client)
            newest = min(max(times, default=server.clock), server.clock)
            oldest = max(min(times, default=0), newest - _WINDOW_SECONDS)
            for start in (min(oldest, newest) - _LAG_SECONDS, newest - _LAG_SECONDS, newest - 1):
                try:
                    self._follow(max(1, int(start)) << 32, min(int(newest + 2) << 32, server.time))
                    return
                except OperationFailure as error:
                    if explain(error).code != HISTORY_LOST:
                        raise
        except (PyMongoError, Fault) as error:
            if not self._given_up:
                log.warning("The recent changes of database %s cannot be read: %s", self._watch.db, explain(error))

    def _follow(self, start: int, end: int) -> None:
        db = self._watch.db
        with open_cursor(self._client, self._watch, Token.at(start)) as cursor:
            while not self._given_up:
                batch = cursor.next_batch(50)
                for (_, name), events in sort_batch(batch, {}, sharded=False).changes.items():
                    whole = with_looked_up_images(self._client, db, name, events, batch.token)
                    with self._lock:
                        self._events[name] += whole
                if batch.token.time >= end:
                    return
