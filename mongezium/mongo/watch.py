"""What a change stream follows, and the pipeline that asks MongoDB for it."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from mongezium.mongo.slicing import Share

CLUSTER = "admin"
# MongoDB tries each name in turn on every oplog entry. Beyond this many, making an event of the entry costs less.
_MOST_OPLOG_NAMES = 64
_CATALOG_CHANGES = {"operationType": {"$in": ["create", "drop", "rename", "reshardCollection"]}}


@dataclass(frozen=True)
class Watch:
    """What one cursor follows in one database."""

    db: str
    collections: frozenset[str]
    lookup: bool = False
    split_large_events: bool = False
    share: Share = field(default_factory=Share)

    @property
    def subject(self) -> str:
        return "the whole cluster" if self.db == CLUSTER else f"database {self.db}"

    @property
    def target(self) -> str | int:
        """A lone collection is watched directly, which needs no privilege on its database."""
        return next(iter(self.collections)) if len(self.collections) == 1 else 1

    def pipeline(self, start: dict[str, Any]) -> list[dict[str, Any]]:
        images = {"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable"}
        images = {"fullDocument": "updateLookup"} if self.lookup else images
        # Only expanded events have `disambiguatedPaths`, without which a field named `a.b` is ambiguous.
        options: dict[str, Any] = {"showExpandedEvents": True, **images, **start}
        if self.db == CLUSTER:
            options["allChangesForCluster"] = True
        stages = [{"$changeStream": options}, *({"$match": each} for each in self._conditions())]
        if mine := self.share.of_events():
            stages.append({"$match": mine})
        if self.split_large_events:
            stages.append({"$changeStreamSplitLargeEvent": {}})
        return stages

    def _conditions(self) -> list[dict[str, Any]]:
        if len(self.collections) <= 1:
            return []
        names = {"$in": sorted(self.collections)}
        wanted = [
            {"ns.coll": names},
            # A rename or `$out` onto a collection shows as nothing else.
            {"to.db": self.db, "to.coll": names},
            {"operationType": {"$in": ["dropDatabase", "invalidate"]}},
        ]
        return [{"$or": wanted}]


@dataclass(frozen=True)
class ClusterWatch(Watch):
    """Collections of several databases, each named as `db.collection`, and every collection that comes or goes."""

    def _conditions(self) -> list[dict[str, Any]]:
        namespaces = [each.split(".", 1) for each in sorted(self.collections)]
        listed = {"ns": {"$in": [{"db": db, "coll": name} for db, name in namespaces]}}
        # Every event has an `_id`, and no oplog entry does. Asking about it keeps MongoDB from applying the list to
        # the oplog, where each namespace would become eight conditions: for 3,000, milliseconds on every entry.
        conditions = [{"$or": [{"_id": {"$exists": False}}, listed, _CATALOG_CHANGES]}]
        parts = {"ns.db": {db for db, _ in namespaces}, "ns.coll": {name for _, name in namespaces}}
        path = min(parts, key=lambda each: len(parts[each]))
        if len(parts[path]) <= _MOST_OPLOG_NAMES:
            conditions.insert(0, {"$or": [{path: {"$in": sorted(parts[path])}}, _CATALOG_CHANGES]})
        return conditions


def watch_of(namespaces: Set[tuple[str, str]], lookup: bool, split_large_events: bool, share: Share) -> Watch:
    """The narrowest that covers these collections, since a wider one needs more privileges."""
    databases = {db for db, _ in namespaces}
    if len(databases) == 1:
        return Watch(databases.pop(), frozenset(name for _, name in namespaces), lookup, split_large_events, share)
    return ClusterWatch(CLUSTER, frozenset(map(".".join, namespaces)), lookup, split_large_events, share)


@dataclass(frozen=True)
class TransactionWatch(Watch):
    """Only the changes that transactions make: to one collection, to a database, or with `admin` to any."""

    # Without these, an event says only where it is and whose.
    documents: bool = False

    def pipeline(self, start: dict[str, Any]) -> list[dict[str, Any]]:
        opening, *rest = super().pipeline(start)
        changes = {"txnNumber": {"$exists": True}, "operationType": {"$in": ["insert", "update", "replace", "delete"]}}
        wanted = {"$match": {"$or": [changes, {"operationType": "invalidate"}]}}
        if self.documents:
            return [opening, wanted, *rest]
        bare = {name: value for name, value in opening["$changeStream"].items() if not name.startswith("fullDocument")}
        kept = dict.fromkeys(("operationType", "ns", "lsid", "txnNumber"), True)
        return [{"$changeStream": bare}, wanted, {"$project": kept}]
