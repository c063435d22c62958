"""How much history MongoDB keeps, and how far its secondaries lag, as far as this user may know."""

from dataclasses import dataclass
from typing import Any

from pymongo.errors import OperationFailure

from mongezium.mongo.connection import Client


@dataclass(frozen=True)
class Oplog:
    # The times, in Unix seconds, of its first and last entries.
    oldest: int | None = None
    newest: int | None = None
    replication_lag: float | None = None


def inspect_oplog(client: Client) -> Oplog:
    oplog = _optional(client, "serverStatus", oplog=1, metrics=0, wiredTiger=0, tcmalloc=0, locks=0).get("oplog", {})
    oldest, newest = oplog.get("earliestOptime"), oplog.get("latestOptime")
    members = _optional(client, "replSetGetStatus").get("members", [])
    # A member that is down reports no time, and is not counted.
    times = [each["optimeDate"] for each in members if each["stateStr"] in ("PRIMARY", "SECONDARY")]
    lag = (max(times) - min(times)).total_seconds() if times else None
    return Oplog(oldest and oldest.time, newest and newest.time, lag)


def _optional(client: Client, command: str, **options: Any) -> dict[str, Any]:
    """These need the clusterMonitor role, and mongos has neither answer."""
    try:
        return dict(client.admin.command(command, **options))
    except OperationFailure:
        return {}
