"""Keeps up with the collections of one MongoDB, listing as few databases as it can."""

import re
import time
from collections.abc import Collection, Iterable
from itertools import takewhile
from re import _parser  # type: ignore[attr-defined]
from typing import NamedTuple

from mongezium.mongo.catalog import inspect_server, list_databases, list_namespaces
from mongezium.mongo.connection import Client
from mongezium.mongo.news import CatalogNews
from mongezium.registry import MongoSettings
from mongezium.worker.desired.feeds import Namespace

# Without news, this keeps listing to a few hundredths of a core however many databases there are.
_SECONDS_PER_DATABASE = 0.03
# With news, listing them all is only a safety net.
_SAFETY_SECONDS, _SAFETY_SECONDS_PER_DATABASE = 60.0, 0.6
_LISTENER = "patterns"


class Listed(NamedTuple):
    namespaces: frozenset[Namespace]
    # A cluster time. Every collection that existed then is among them, unless it has since been dropped.
    time: int


class Namespaces:
    def __init__(self, news: CatalogNews) -> None:
        self._news = news
        self._listed = Listed(frozenset(), 0)
        # Of the last listing of all databases: for which patterns, when (monotonic clock), and how many.
        self._patterns: frozenset[str] = frozenset()
        self._listed_at = 0.0
        self._databases = 0
        # Whether the news has covered all the time since that listing.
        self._followed = False
        # Kept until they have been listed, since news is told once.
        self._changed: set[str] = set()

    def look(self, client: Client, connections: Iterable[MongoSettings], patterns: frozenset[str]) -> Listed:
        """At least the collections that these patterns match. All `connections` lead to `client`'s server."""
        now = inspect_server(client).time
        heard_through = self._take_news(connections)
        if patterns != self._patterns or time.monotonic() - self._listed_at >= self._interval():
            databases = _within_reach(list_databases(client), patterns)
            self._listed = Listed(_collections_of(client, databases), now)
            self._patterns, self._listed_at, self._databases = patterns, time.monotonic(), len(databases)
            self._followed = heard_through is not None
        else:
            namespaces, complete_at = self._listed
            if changed := _within_reach(self._changed, patterns):
                kept = frozenset(each for each in namespaces if each[0] not in changed)
                namespaces = kept | _collections_of(client, changed)
            if self._followed and heard_through:
                # A transaction's changes share one time, and the cursor may be among them.
                complete_at = max(complete_at, heard_through - 1)
            self._listed = Listed(namespaces, complete_at)
        self._changed.clear()
        return self._listed

    def _take_news(self, connections: Iterable[MongoSettings]) -> int | None:
        """The cluster time through which changes have been heard of, or None if some may have been missed."""
        reached = []
        for mongo in connections:
            # Asked first, so that what is then taken is no older.
            through = self._news.through(mongo)
            if (databases := self._news.take(mongo, _LISTENER)) is not None:
                self._changed |= databases
                reached.append(through or 0)
        self._followed = self._followed and bool(reached)
        return max(reached, default=None)

    def _interval(self) -> float:
        if self._followed:
            return max(_SAFETY_SECONDS, self._databases * _SAFETY_SECONDS_PER_DATABASE)
        return self._databases * _SECONDS_PER_DATABASE


def _collections_of(client: Client, databases: Iterable[str]) -> frozenset[Namespace]:
    return frozenset(namespace for db in databases for namespace in list_namespaces(client, db))


def _within_reach(databases: Collection[str], patterns: Iterable[str]) -> set[str]:
    """Without those that no pattern can match, to judge by how it begins."""
    starts = tuple({_literal_start(pattern) for pattern in patterns}) if databases else ()
    named = {start.partition(".")[0] for start in starts if "." in start}
    return {db for db in databases if db in named or db.startswith(starts)}


def _literal_start(pattern: str) -> str:
    parsed = _parser.parse(pattern)
    if parsed.state.flags & re.IGNORECASE:
        return ""
    # An anchor or a lookahead can only narrow what the rest matches.
    steps = (step for step in parsed if step[0] not in (_parser.AT, _parser.ASSERT, _parser.ASSERT_NOT))
    return "".join(chr(code) for _, code in takewhile(lambda step: step[0] is _parser.LITERAL, steps))
