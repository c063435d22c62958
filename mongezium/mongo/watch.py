"""What a change stream follows, and the pipeline that asks MongoDB for it."""

from dataclasses import dataclass, field
from typing import Any

from mongezium.mongo.slicing import Share


@dataclass(frozen=True)
class Watch:
    """What one cursor follows."""

    db: str
    collections: frozenset[str]
    lookup: bool = False
    split_large_events: bool = False
    share: Share = field(default_factory=Share)

    @property
    def target(self) -> str | int:
        """A lone collection is watched directly, which needs no privilege on its database."""
        return next(iter(self.collections)) if len(self.collections) == 1 else 1

    def pipeline(self, start: dict[str, Any]) -> list[dict[str, Any]]:
        images = {"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable"}
        options = {"fullDocument": "updateLookup"} if self.lookup else images
        # Only expanded events have `disambiguatedPaths`, without which a field named `a.b` is ambiguous.
        stages: list[dict[str, Any]] = [{"$changeStream": {**options, "showExpandedEvents": True, **start}}]
        if len(self.collections) > 1:
            names = {"$in": sorted(self.collections)}
            wanted = [
                {"ns.coll": names},
                # A rename or `$out` onto a collection shows as nothing else.
                {"to.db": self.db, "to.coll": names},
                {"operationType": {"$in": ["dropDatabase", "invalidate"]}},
            ]
            stages.append({"$match": {"$or": wanted}})
        if mine := self.share.of_events():
            stages.append({"$match": mine})
        if self.split_large_events:
            stages.append({"$changeStreamSplitLargeEvent": {}})
        return stages


@dataclass(frozen=True)
class TransactionWatch(Watch):
    """Only the changes that transactions make: to one collection, to a database, or with `admin` to any."""

    # Without these, an event says only where it is and whose.
    documents: bool = False

    def pipeline(self, start: dict[str, Any]) -> list[dict[str, Any]]:
        opening, *rest = super().pipeline(start | ({"allChangesForCluster": True} if self.db == "admin" else {}))
        changes = {"txnNumber": {"$exists": True}, "operationType": {"$in": ["insert", "update", "replace", "delete"]}}
        wanted = {"$match": {"$or": [changes, {"operationType": "invalidate"}]}}
        if self.documents:
            return [opening, wanted, *rest]
        bare = {name: value for name, value in opening["$changeStream"].items() if not name.startswith("fullDocument")}
        kept = dict.fromkeys(("operationType", "ns", "lsid", "txnNumber"), True)
        return [{"$changeStream": bare}, wanted, {"$project": kept}]
