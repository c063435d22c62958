"""Turns a worker's status into Prometheus metrics when they are scraped, so that streaming pays nothing for them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from mongezium.delivery.status import Json

Labels = dict[str, str]
# A value of None is not known, and is left out: a zero would be a false reading.
Reading = tuple[str, Labels, float | None]

STATES = ("RUNNING", "RESTARTING", "FAILED", "UNASSIGNED", "PAUSED", "STOPPED")
PHASES = ("starting", "snapshot", "catching_up", "streaming", "stalled", "failed", "stopping", "paused", "stopped")

# Names and labels are public: add to them, but never change one. A name that ends in _total is a counter.
METRICS = {
    "build_info": "Always 1; the labels give the version, the encoder and the delivery mode.",
    "workers": "Live workers of this deployment, as this worker sees them.",
    "registry_valid": "0 while the registry file is refused and an older one keeps running, else 1.",
    "registry_error": "1 while the registry file is refused; the label gives the fault's code.",
    "registry_reloads_total": "Registry edits applied without a restart.",
    "registry_load_timestamp_seconds": "When the running registry was loaded.",
    "mapping_state": "1 for the state that the mapping is in, and 0 for the others.",
    "mapping_error": "1 while the mapping has a fault; the label gives its code.",
    "feed_phase": "1 for the phase that the feed is in, and 0 for the others.",
    "records_total": "Records committed, by operation.",
    "record_bytes_total": "Bytes of the records committed, by operation.",
    "lag_seconds": "Every change older than this is on the topic.",
    "last_commit_age_seconds": "Time since the feed's position was last committed, heartbeats included.",
    "last_record_timestamp_seconds": "When the feed's last record was committed.",
    "snapshot_copied_documents": "Documents that the open snapshot has copied.",
    "snapshot_expected_documents": "Documents that the open snapshot is estimated to copy in all.",
    "snapshot_remaining_seconds": "Estimated time until the open snapshot ends.",
    "gaps_total": "Stretches of history that could not be delivered. Survives restarts.",
    "last_gap_start_timestamp_seconds": "When the latest gap began.",
    "last_gap_end_timestamp_seconds": "When the latest gap ended.",
    "incomplete_records_total": "Records sent without a pre-image or post-image that they should have had.",
    "damaged_records_total": "Records in which invalid UTF-8 was replaced.",
    "dead_letters_total": "Records sent to the dead-letter topic in place of their own.",
    "errors_total": "Faults met, by code.",
    "oplog_headroom_seconds": "How far the committed position is ahead of the oplog's oldest entry.",
    "oplog_window_seconds": "Time between the oplog's oldest and newest entries.",
    "replication_lag_seconds": "How far the slowest reachable secondary is behind.",
    "backlog_bytes": "Changes that the cursor group has read and holds in memory.",
    "spool_bytes": "Changes that the cursor group holds on disk.",
    "spool_full": "1 while the cursor group's spool is at its limit, else 0.",
}


class StatusCollector(Collector):
    def __init__(self, status: Callable[[], Json]) -> None:
        self._status = status

    def collect(self) -> Iterable[Metric]:
        status = self._status()
        families = {name: _family(name, text) for name, text in METRICS.items()}
        for name, labels, value in _readings(status):
            if value is not None:
                families[name].add_sample(f"mongezium_{name}", {"deployment": status["name"], **labels}, float(value))
        return families.values()


def make_collectors(status: Callable[[], Json]) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(StatusCollector(status))
    ProcessCollector(registry=collectors)
    return collectors


def _family(name: str, text: str) -> Metric:
    return Metric(f"mongezium_{name.removesuffix('_total')}", text, "counter" if name.endswith("_total") else "gauge")


def _readings(status: Json) -> Iterator[Reading]:
    yield from _of_worker(status)
    # Every worker reports every mapping, so that one which nobody runs is still seen.
    for mapping in status["mappings"]:
        yield from _of_mapping(mapping)
    # Only its owner reports a feed, so that sums over workers are right.
    feeds = [feed for mapping in status["mappings"] for feed in mapping["feeds"] if feed["local"]]
    for feed in feeds:
        yield from _of_feed(feed)
    for connection, oplog in {feed["connection"]: feed["oplog"] for feed in feeds if feed["oplog"]}.items():
        yield "oplog_window_seconds", {"connection": connection}, oplog["windowSeconds"]
        yield "replication_lag_seconds", {"connection": connection}, oplog["replicationLagSeconds"]
    for group in status["groups"]:
        yield "backlog_bytes", {"group": group["name"]}, group["backlogBytes"]
        yield "spool_bytes", {"group": group["name"]}, group["spoolBytes"]
        yield "spool_full", {"group": group["name"]}, group["spoolFull"]


def _of_worker(status: Json) -> Iterator[Reading]:
    registry = status["registry"]
    yield "build_info", {key: status[key] for key in ("version", "encoder", "delivery")}, 1
    yield "workers", {}, len(status["workers"])
    yield "registry_valid", {}, registry["error"] is None
    yield "registry_reloads_total", {}, registry["reloads"]
    yield "registry_load_timestamp_seconds", {}, registry["loadedAt"]
    if registry["error"]:
        yield "registry_error", {"code": registry["error"]["code"]}, 1


def _of_mapping(mapping: Json) -> Iterator[Reading]:
    labels = {"mapping": mapping["name"]}
    yield from _each("mapping_state", labels, "state", _one_of(STATES, mapping["state"]))
    if mapping["error"]:
        yield "mapping_error", labels | {"code": mapping["error"]["code"]}, 1


def _of_feed(feed: Json) -> Iterator[Reading]:
    labels = _feed_labels(feed)
    yield from _each("feed_phase", labels, "phase", _one_of(PHASES, feed["phase"]))
    yield from _each("records_total", labels, "op", feed["records"])
    yield from _each("record_bytes_total", labels, "op", feed["bytes"])
    yield from _each("errors_total", labels, "code", feed["errors"])
    yield "lag_seconds", labels, feed["lagSeconds"]
    yield "last_commit_age_seconds", labels, feed["lastCommitAgeSeconds"]
    yield "last_record_timestamp_seconds", labels, feed["lastRecordAt"]
    yield "incomplete_records_total", labels, feed["incomplete"]
    yield "damaged_records_total", labels, feed["damaged"]
    yield "dead_letters_total", labels, feed["deadLetters"]
    # The count is part of the position: a zero before that is read would make old gaps look new.
    if feed["position"]:
        yield "gaps_total", labels, feed["gaps"]
    if gap := feed["gap"]:
        yield "last_gap_start_timestamp_seconds", labels, datetime.fromisoformat(gap["from"]).timestamp()
        yield "last_gap_end_timestamp_seconds", labels, datetime.fromisoformat(gap["to"]).timestamp()
    if snapshot := feed["snapshot"]:
        yield "snapshot_copied_documents", labels, snapshot["copied"]
        yield "snapshot_expected_documents", labels, snapshot["total"]
        yield "snapshot_remaining_seconds", labels, snapshot["secondsLeft"]
    if oplog := feed["oplog"]:
        yield "oplog_headroom_seconds", labels, oplog["headroomSeconds"]


def _feed_labels(feed: Json) -> Labels:
    # There is no `namespace` label, because Kubernetes service discovery sets one of its own.
    database, _, collection = ("" if "input" in feed else feed["namespace"]).partition(".")
    labels = {key: feed[key] for key in ("mapping", "connection", "topic", "slice") if feed[key]}
    return labels | {"database": database, "collection": collection}


def _one_of(choices: Iterable[str], chosen: str) -> dict[str, float]:
    return {**dict.fromkeys(choices, 0), chosen: 1}


def _each(name: str, labels: Labels, label: str, values: Mapping[str, float]) -> Iterator[Reading]:
    return ((name, labels | {label: key}, value) for key, value in values.items())
