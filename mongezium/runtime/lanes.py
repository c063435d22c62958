"""Keeps a group's feeds on as few cursors as it can without letting one feed hold up the others."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from mongezium.faults import Fault, TransientFault
from mongezium.position import iso, seconds_of
from mongezium.registry import MongoSettings
from mongezium.runtime.feed import Feed
from mongezium.runtime.lane import Lane, LaneContext
from mongezium.runtime.policy import EVENT_TOO_LARGE, HISTORY_LOST, MONGODB_DENIED, Backoff, Reporter
from mongezium.source.connection import Connections, Member
from mongezium.source.slicing import Share
from mongezium.source.stream import Watch

# Lanes this close together share a cursor again.
_MERGE_SECONDS = 2
# A route outlives its last feed by this long, so that one that leaves and comes back in a loop is slowed too.
_REMEMBER_SECONDS = 10
# How many cursors may end at one place. Edits and merges end some without a fault, also on an idle server.
_MOST_LOST, _MOST_ENDED = 3, 20


@dataclass(frozen=True)
class _Key:
    """Feeds with the same key can share a cursor."""

    mongo: MongoSettings
    db: str
    lookup: bool
    only: str | None
    share: Share


@dataclass
class _Route:
    reporter: Reporter
    lanes: list[Lane] = field(default_factory=list)
    waiting: list[Feed] = field(default_factory=list)
    backoff: Backoff = field(default_factory=Backoff)
    retry_at: float = 0.0
    fault: Fault | None = None
    # Splitting costs the server time, so it is asked for only once an event has been too large.
    split: bool = False
    # The member that the next lanes catch up from, as the preferred one's oplog is too short.
    member: Member | None = None
    # The cluster time at which the last lane ended, when that was, and how many before it ended there too.
    stood_at: int = 0
    ended_at: float = 0.0
    standstills: int = 0


class Lanes:
    def __init__(self, connections: Connections, context: LaneContext) -> None:
        self._connections = connections
        self._context = context
        self._routes: dict[_Key, _Route] = {}
        self._lane_of: dict[Feed, Lane] = {}
        self._route_of: dict[Feed, _Route] = {}
        # Databases that this user may watch only collection by collection.
        self._narrow: set[tuple[MongoSettings, str]] = set()

    def add(self, feed: Feed) -> None:
        spec = feed.spec
        only = spec.collection if (spec.mongo, spec.db) in self._narrow else None
        key = _Key(spec.mongo, spec.db, spec.mapping.images == "lookup", only, feed.share)
        if key not in self._routes:
            self._routes[key] = _Route(Reporter(f"Reading database {spec.db}"))
        self._routes[key].waiting.append(feed)
        self._route_of[feed] = self._routes[key]

    def holds(self, feed: Feed) -> bool:
        return feed in self._route_of

    def lane_of(self, feed: Feed) -> Lane | None:
        return self._lane_of.get(feed)

    def trouble_of(self, feed: Feed) -> Fault | None:
        route = self._route_of.get(feed)
        return route.fault if route else None

    def tend(self) -> None:
        for key, route in list(self._routes.items()):
            self._collect(key, route)
            self._let_go(route)
            self._merge(route)
            self._launch(key, route)
            if not route.lanes and not route.waiting and time.monotonic() > route.ended_at + _REMEMBER_SECONDS:
                del self._routes[key]

    def stop(self) -> list[Lane]:
        lanes = [lane for route in list(self._routes.values()) for lane in route.lanes]
        for lane in lanes:
            lane.stopping = True
        return lanes

    def _collect(self, key: _Key, route: _Route) -> None:
        for lane in list(route.lanes):
            if lane.finished:
                route.lanes.remove(lane)
                if fault := _standstill(route, lane) or lane.fault:
                    self._respond(key, route, lane, fault)
                for feed in lane.feeds:
                    feed.read_at = None if lane.fault else lane.answered_at
                    del self._lane_of[feed]
                    self.add(feed)
        if route.fault and route.lanes and not route.waiting and all(lane.freshness.current_at for lane in route.lanes):
            route.fault = None
            route.reporter.recovered()

    def _respond(self, key: _Key, route: _Route, lane: Lane, fault: Fault) -> None:
        if lane.other_member:
            route.member = lane.other_member
        elif fault.code == HISTORY_LOST:
            # Only the oldest are known to be lost. The others try again from their own positions.
            for feed in lane.feeds:
                if feed.position.token.time <= lane.token.time:
                    feed.lose_history("its resume point left the oplog")
        elif fault.code == EVENT_TOO_LARGE and not lane.watch.split_large_events:
            route.split = True
        elif fault.code == MONGODB_DENIED and len(lane.watch.collections) > 1:
            self._narrow.add((key.mongo, key.db))
        elif isinstance(fault, TransientFault):
            route.fault = fault
            route.reporter.report(fault)
            route.retry_at = time.monotonic() + route.backoff.step()
            for feed in lane.feeds:
                feed.tally.errors[fault.code] += 1
        else:
            for feed in lane.feeds:
                feed.leave(fault)

    def _let_go(self, route: _Route) -> None:
        for lane in route.lanes:
            if any(feed.leaving for feed in lane.feeds):
                lane.stopping = True
        staying = []
        for feed in route.waiting:
            if feed.leaving:
                del self._route_of[feed]
            else:
                staying.append(feed)
        route.waiting = staying

    def _merge(self, route: _Route) -> None:
        reading = [
            lane for lane in route.lanes if lane.freshness.current_at and not lane.stopping and not lane.held_back
        ]
        newest = max((seconds_of(lane.token.time) for lane in reading), default=0)
        level = [lane for lane in reading if newest - seconds_of(lane.token.time) <= _MERGE_SECONDS]
        if len(level) > 1:
            for lane in level:
                lane.stopping = True

    def _launch(self, key: _Key, route: _Route) -> None:
        if time.monotonic() < route.retry_at or any(lane.stopping for lane in route.lanes):
            return
        # Quiet feeds are up to a heartbeat apart. One that is further behind catches up on a cursor of its own.
        for feeds in _clusters(route.waiting, 2 * self._context.heartbeat_seconds() + _MERGE_SECONDS):
            names = frozenset(feed.spec.collection for feed in feeds)
            watch = Watch(key.db, names, key.lookup, route.split, key.share)
            lane = Lane(self._connections[key.mongo], watch, feeds, self._context, route.member)
            route.lanes.append(lane)
            self._lane_of |= dict.fromkeys(feeds, lane)
            lane.start()
        route.waiting, route.member = [], None


def _standstill(route: _Route, lane: Lane) -> Fault | None:
    """Only a cursor that has moved ends the back-off: one that merely answered may be going round in circles."""
    route.ended_at = time.monotonic()
    if lane.token.time != route.stood_at and lane.freshness.current_at:
        route.stood_at, route.standstills = lane.token.time, 0
        route.backoff.reset()
    if lane.fault and lane.fault.code != "cursor_lost":
        return None
    route.standstills += 1
    if route.standstills <= (_MOST_LOST if lane.fault else _MOST_ENDED):
        return None
    return TransientFault(
        "cursor_stuck",
        f"The cursor has ended {route.standstills} times without getting past {iso(seconds_of(lane.token.time))}."
        + (f" {lane.fault.cause}" if lane.fault else ""),
        "Nothing is lost, and the worker keeps trying. Find what ends cursors, such as a proxy or a killOp script.",
    )


def _clusters(feeds: list[Feed], span: float) -> list[list[Feed]]:
    clusters: dict[int, list[Feed]] = defaultdict(list)
    newest = None
    for feed in sorted(feeds, key=lambda feed: feed.position.token.data, reverse=True):
        at = seconds_of(feed.position.token.time)
        if newest is None or newest - at > span:
            newest = at
        clusters[newest].append(feed)
    return list(clusters.values())
