"""Notes landmarks of MongoDB's history as a reader reads, and looks for them before the next reader reads on."""

import time
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from mongezium.capture.feed import Feed
from mongezium.capture.read.events import Namespace
from mongezium.codec.transcode import Style, extract
from mongezium.mongo.catalog import inspect_collections, inspect_server
from mongezium.mongo.connection import Client, Member, read_preference
from mongezium.mongo.history import History, OplogDenied, is_in_oplog, member_reaching_back
from mongezium.position import Landmarks, OplogEntry, Token

# A feed that goes straight from one cursor to the next has had no time to meet another server.
_HANDOVER_SECONDS = 1.0
_CLUSTER_TIME = ((("clusterTime",), Style.INT),)


def prove_history(client: Client, feeds: list[Feed]) -> None:
    """End each feed whose position is not part of this server's history."""
    now = time.monotonic()
    doubted = [
        feed
        for feed in feeds
        if not feed.ending and (feed.reading.answered_at is None or now - feed.reading.answered_at > _HANDOVER_SECONDS)
    ]
    if not doubted:
        return
    history = History.of(client)
    names = defaultdict(list)
    for feed in doubted:
        names[feed.spec.db].append(feed.spec.collection)
    collections = {db: inspect_collections(client, db, each) for db, each in names.items()}
    breaks = history.breaks([(feed.spec.db, feed.spec.collection, feed.position) for feed in doubted])
    for feed, reason in zip(doubted, breaks, strict=True):
        found = collections[feed.spec.db].get(feed.spec.collection)
        if reason:
            feed.lose_history(reason)
        elif (
            feed.position.collection
            and (found and found.uuid) not in feed.position.uuids
            and not feed.reading.replaced_by
        ):
            feed.reading.replaced_by, feed.reading.found_uuid = history.server.time, found.uuid if found else None


class Loss(NamedTuple):
    """What follows from a cursor's finding that its place has left the oplog."""

    # A member that still has it, and otherwise the cluster time up to which positions are known to be gone.
    other_member: Member | None
    through: int


def measure_loss(client: Client, feeds: list[Feed], reached: Token, may_switch: bool) -> Loss:
    """By halving, since thousands of feeds that each tried their own position would open as many cursors."""
    feeds = sorted(feeds, key=lambda feed: feed.position.token.time)

    def member_for(feed: Feed) -> Member | None:
        token = max(feed.position.token, reached, key=lambda each: each.data)
        return member_reaching_back(client, feed.spec.db, feed.spec.collection, token)

    if feeds and may_switch and (member := member_for(feeds[0])):
        return Loss(member, 0)
    lost = feeds[: bisect_left(feeds, True, key=lambda feed: member_for(feed) is not None)]
    return Loss(None, max([reached.time, *(feed.position.token.time for feed in lost)]))


class LandmarkTracker:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._sighted: OplogEntry | None = None
        self._entry: OplogEntry | None = None
        self._changes: dict[Namespace, int] = {}
        self._denied = False

    def look(self) -> None:
        """Call this before fetching a batch: only the cursor's answer shows that the entry is of its server."""
        entry = inspect_server(self._client, read_preference(self._client)).committed
        try:
            if entry and not self._denied and not is_in_oplog(self._client, entry):
                return
        except OplogDenied:
            self._denied = True
        self._sighted = entry

    def observe(self, changes: dict[Namespace, list[bytes]]) -> None:
        self._entry = self._sighted
        for namespace, events in changes.items():
            self._changes[namespace] = extract(events[-1:], _CLUSTER_TIME)[0][0]

    def of(self, feed: Feed) -> Landmarks:
        known = feed.position.landmarks
        change = max(known.change or 0, self._changes.get((feed.spec.db, feed.spec.collection), 0))
        return Landmarks(self._entry or known.entry, change or None)
