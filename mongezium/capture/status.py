"""The status of a running feed."""

import json
import time

from mongezium.capture.feed_state import FeedState
from mongezium.capture.read.reader import Reader
from mongezium.capture.spec import FeedSpec
from mongezium.capture.task import CaptureTask
from mongezium.codec.transcode import Style, extract
from mongezium.delivery.status import _OPS, CATCHING_UP_SECONDS, Json, blank_feed, describe_fault, idle_state
from mongezium.errors import Fault, TransientFault
from mongezium.mongo.oplog import Oplog
from mongezium.position import iso, seconds_of

# An idle replica set writes a no-op every 10 s, and a quiet sharded cluster needs two of them.
_STALL_SECONDS = {False: 15.0, True: 35.0}


def describe_feed(group: CaptureTask, slot: FeedState, oplog: Oplog | None) -> Json:
    now, feed, stats = time.monotonic(), slot.feed, slot.stats
    reader = group.readers.reader_of(feed) if feed else None
    fault = _fault_of(group, slot, reader)
    read_at = reader.freshness.current_at if reader else None
    lag = now - (read_at if feed and read_at and feed.drained and feed.started else stats.current_at)
    state, phase = _state_and_phase(group, slot, fault, lag)
    last, at = slot.last_fault or (None, 0.0)
    return (
        unassigned_feed(slot.spec, None)
        | {
            "state": state,
            "phase": phase,
            "lagSeconds": round(max(0.0, lag), 3),
            "lastCommitAgeSeconds": stats.committed_at and round(now - stats.committed_at, 3),
            "records": {op: stats.records[op] for op in _OPS},
            "bytes": {op: stats.bytes[op] for op in _OPS},
            "incomplete": stats.incomplete,
            "damaged": stats.damaged,
            "deadLetters": stats.dead_letters,
            "lastRecordAt": stats.last_record_at,
            "oplog": _describe_oplog(slot, oplog) if oplog else None,
            "errors": dict(stats.errors),
            "error": describe_fault(fault),
            "lastError": last and (describe_fault(last) or {}) | {"at": iso(at)},
            "notes": _notes(slot),
        }
        | _describe_position(slot)
    )


def unassigned_feed(spec: FeedSpec, fault: Fault | None) -> Json:
    # Another worker may have it, unheard, so it does not read as paused or stopped.
    state, phase = idle_state(spec.target, fault, at_rest=False)
    return {
        "id": spec.id,
        "mapping": spec.mapping.name,
        "namespace": spec.namespace,
        "topic": spec.topic,
        "group": spec.group,
        **blank_feed(),
        "revision": spec.revision,
        "connection": spec.mapping.connection or "default",
        "slice": f"{spec.slice + 1}/{spec.mapping.slices}" if spec.mapping.slices > 1 else None,
        "partition": spec.partition.partition_id if spec.partition else None,
        "state": state,
        "phase": phase,
        "error": describe_fault(fault),
    }


def as_of_now(reported: Json, spec: FeedSpec) -> Json:
    """A report can be a second old, and must not read RUNNING for a change that its worker has yet to apply."""
    reset, position = spec.commands.reset, reported["position"]
    not_reset = reported["state"] == "RUNNING" and reset and position and position["generation"] < reset.generation
    if reported["revision"] != spec.revision or not_reset:
        return reported | {"state": "UNASSIGNED", "phase": "starting", "error": None}
    return reported


def _fault_of(group: CaptureTask, slot: FeedState, reader: Reader | None) -> Fault | None:
    feed = slot.feed
    if feed is None:
        if slot.spec.target != "RUNNING":
            return None if _is_at_rest(group, slot) else group.publisher.fault
        return slot.fault or group.publisher.fault
    earlier = None if feed.started and not feed.draining else slot.fault
    shared = (
        group.backlog.trouble or group.publisher.fault or group.readers.fault_of(feed) or _stall(reader, feed.sharded)
    )
    return feed.fault or earlier or shared or feed.stage_fault or feed.trouble


def _stall(reader: Reader | None, sharded: bool) -> Fault | None:
    if reader is None or reader.held_back or time.monotonic() - reader.freshness.moved_at < _STALL_SECONDS[sharded]:
        return None
    return TransientFault(
        "stream_stalled",
        f"The change stream on database {reader.watch.db} has not moved for "
        f"{time.monotonic() - reader.freshness.moved_at:.0f} s.",
        "MongoDB reports only changes that a majority of members hold: check rs.status() for members that are "
        "down or lagging, and the network.",
    )


def _is_at_rest(group: CaptureTask, slot: FeedState) -> bool:
    """Whether nothing more can be sent: the feed has left, and whoever had the group before is fenced."""
    publisher = group.publisher
    # A user that Kafka refuses can fence nobody, and must still be able to stop the mapping.
    refused = publisher.fault is not None and not isinstance(publisher.fault, TransientFault)
    return slot.feed is None and (publisher.epoch > 0 or refused)


def _notes(slot: FeedState) -> list[str]:
    notes = list(slot.stats.notes.values())
    if slot.stats.checkpoint and slot.stats.checkpoint.reshaped:
        notes.append(
            "Older records on the topic were written with other settings. "
            f"Run `mongezium snapshot {slot.spec.mapping.name}` to send every document again."
        )
    return notes


def _describe_oplog(slot: FeedState, oplog: Oplog) -> Json:
    checkpoint, oldest = slot.stats.checkpoint, oplog.oldest
    return {
        "windowSeconds": oplog.newest - oldest if oldest and oplog.newest else None,
        "headroomSeconds": seconds_of(checkpoint.position.token.time) - oldest if oldest and checkpoint else None,
        "replicationLagSeconds": oplog.replication_lag,
    }


def describe_group(group: CaptureTask) -> Json:
    backlog = group.backlog
    return {
        "name": group.group_name,
        "backlogBytes": backlog.size,
        "spoolBytes": backlog.spool.size if backlog.spool else 0,
        "spoolFull": backlog.trouble is not None,
    }


def _state_and_phase(group: CaptureTask, slot: FeedState, fault: Fault | None, lag: float) -> tuple[str, str]:
    feed = slot.feed
    if feed and (slot.spec.target != "RUNNING" or (feed.draining and not fault)):
        return "UNASSIGNED", "stopping"
    if fault or feed is None or not feed.started:
        return idle_state(slot.spec.target, fault, _is_at_rest(group, slot))
    if feed.checkpoint.position.snapshot:
        return "RUNNING", "snapshot"
    return "RUNNING", "catching_up" if lag > CATCHING_UP_SECONDS else "streaming"


def _describe_position(slot: FeedState) -> Json:
    checkpoint = slot.stats.checkpoint
    if checkpoint is None:
        return {}
    position, left = checkpoint.position, slot.stats.snapshot_seconds_left()
    return {
        "position": {
            "resumeToken": json.loads(extract([position.token.raw], (((), Style.RELAXED),))[0][0]),
            "time": iso(seconds_of(position.token.time)),
            "generation": position.generation,
            "request": position.request,
        },
        "snapshot": position.snapshot
        and {
            "stage": position.snapshot.stage,
            "copied": position.snapshot.copied,
            "total": max(position.snapshot.total, position.snapshot.copied),
            "secondsLeft": left and round(left, 1),
        },
        "gaps": position.gaps,
        "gap": position.gap and position.gap.describe(),
    }
