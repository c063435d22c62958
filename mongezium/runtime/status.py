"""Describes feeds and mappings as the plain data that `/status` returns."""

import json
import time
from typing import Any

from mongezium.faults import Fault, TransientFault
from mongezium.formats.transcode import Style, extract
from mongezium.position import iso, seconds_of
from mongezium.registry import redact
from mongezium.runtime.group import Group
from mongezium.runtime.lane import Lane
from mongezium.runtime.plan import FeedSpec
from mongezium.runtime.slot import Slot
from mongezium.source.oplog import Oplog

Json = dict[str, Any]

_OPS = ("c", "r", "u", "d")
CATCHING_UP_SECONDS = 5.0
# An idle replica set writes a no-op every 10 s, and a quiet sharded cluster needs two of them.
_STALL_SECONDS = {False: 15.0, True: 35.0}
AT_REST = ("PAUSED", "STOPPED")
_WORST_FIRST = ("FAILED", "RESTARTING", "UNASSIGNED", "PAUSED", "STOPPED", "RUNNING")


def describe_fault(fault: Fault | None) -> Json | None:
    return {"code": fault.code, "cause": redact(fault.cause), "cure": redact(fault.cure)} if fault else None


def state_of_fault(fault: Fault) -> str:
    return "RESTARTING" if isinstance(fault, TransientFault) else "FAILED"


def describe_feed(group: Group, slot: Slot, oplog: Oplog | None) -> Json:
    now, feed, tally = time.monotonic(), slot.feed, slot.tally
    lane = group.lanes.lane_of(feed) if feed else None
    fault = _fault_of(group, slot, lane)
    read_at = lane.freshness.current_at if lane else None
    lag = now - (read_at if feed and read_at and feed.drained and feed.started else tally.current_at)
    state, phase = _state_and_phase(group, slot, fault, lag)
    last, at = slot.last_fault or (None, 0.0)
    return (
        unassigned_feed(slot.spec, None)
        | {
            "state": state,
            "phase": phase,
            "lagSeconds": round(max(0.0, lag), 3),
            "lastCommitAgeSeconds": tally.committed_at and round(now - tally.committed_at, 3),
            "records": {op: tally.records[op] for op in _OPS},
            "bytes": {op: tally.bytes[op] for op in _OPS},
            "incomplete": tally.incomplete,
            "damaged": tally.damaged,
            "deadLetters": tally.dead_letters,
            "lastRecordAt": tally.last_record_at,
            "oplog": _describe_oplog(slot, oplog) if oplog else None,
            "errors": dict(tally.errors),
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


def blank_feed() -> Json:
    return {
        "worker": None,
        "local": False,
        "slice": None,
        "partition": None,
        "lastRecordAt": None,
        "deadLetters": 0,
        "oplog": None,
        "lagSeconds": None,
        "lastCommitAgeSeconds": None,
        "records": dict.fromkeys(_OPS, 0),
        "bytes": dict.fromkeys(_OPS, 0),
        "snapshot": None,
        "position": None,
        "gaps": 0,
        "gap": None,
        "incomplete": 0,
        "damaged": 0,
        "errors": {},
        "lastError": None,
        "notes": [],
    }


def as_of_now(reported: Json, spec: FeedSpec) -> Json:
    """A report can be a second old, and must not read RUNNING for a change that its worker has yet to apply."""
    reset, position = spec.orders.reset, reported["position"]
    not_reset = reported["state"] == "RUNNING" and reset and position and position["generation"] < reset.generation
    if reported["revision"] != spec.revision or not_reset:
        return reported | {"state": "UNASSIGNED", "phase": "starting", "error": None}
    return reported


def still_stopping(feed: Json) -> Json:
    """For a feed whose mapping has former feeds, such as other slices, that are still committing."""
    return feed | {"state": "UNASSIGNED", "phase": "stopping"} if feed["state"] in AT_REST else feed


def describe_mapping(name: str, feeds: list[Json], fault: Fault | None, state_if_empty: str) -> Json:
    """A mapping is only as well as its worst feed."""
    states = [feed["state"] for feed in feeds] + ([state_of_fault(fault)] if fault else [])
    state = min(states, key=_WORST_FIRST.index, default=state_if_empty)
    errors = (feed["error"] for feed in feeds if feed["state"] == state and feed["error"])
    return {
        "name": name,
        "state": state,
        "error": describe_fault(fault) or next(errors, None),
        "feeds": feeds,
    }


def _fault_of(group: Group, slot: Slot, lane: Lane | None) -> Fault | None:
    feed = slot.feed
    if feed is None:
        if slot.spec.target != "RUNNING":
            return None if _is_at_rest(group, slot) else group.publisher.fault
        return slot.fault or group.publisher.fault
    earlier = None if feed.started and not feed.leaving else slot.fault
    shared = (
        group.backlog.trouble or group.publisher.fault or group.lanes.trouble_of(feed) or _stall(lane, feed.sharded)
    )
    return feed.fault or earlier or shared or feed.stage_trouble or feed.trouble


def _stall(lane: Lane | None, sharded: bool) -> Fault | None:
    if lane is None or lane.held_back or time.monotonic() - lane.freshness.moved_at < _STALL_SECONDS[sharded]:
        return None
    return TransientFault(
        "stream_stalled",
        f"The change stream on database {lane.watch.db} has not moved for "
        f"{time.monotonic() - lane.freshness.moved_at:.0f} s.",
        "MongoDB reports only changes that a majority of members hold: check rs.status() for members that are "
        "down or lagging, and the network.",
    )


def _is_at_rest(group: Group, slot: Slot) -> bool:
    """Whether nothing more can be sent: the feed has left, and whoever had the group before is fenced."""
    publisher = group.publisher
    # A user that Kafka refuses can fence nobody, and must still be able to stop the mapping.
    refused = publisher.fault is not None and not isinstance(publisher.fault, TransientFault)
    return slot.feed is None and (publisher.epoch > 0 or refused)


def idle_state(target: str, fault: Fault | None, at_rest: bool) -> tuple[str, str]:
    if target != "RUNNING":
        return (target, target.lower()) if at_rest else ("UNASSIGNED", "stopping")
    if fault is None:
        return "UNASSIGNED", "starting"
    return state_of_fault(fault), "stalled" if isinstance(fault, TransientFault) else "failed"


def _notes(slot: Slot) -> list[str]:
    notes = list(slot.tally.notes.values())
    if slot.tally.checkpoint and slot.tally.checkpoint.reshaped:
        notes.append(
            "Older records on the topic were written with other settings. "
            f"Run `mongezium snapshot {slot.spec.mapping.name}` to send every document again."
        )
    return notes


def _describe_oplog(slot: Slot, oplog: Oplog) -> Json:
    checkpoint, oldest = slot.tally.checkpoint, oplog.oldest
    return {
        "windowSeconds": oplog.newest - oldest if oldest and oplog.newest else None,
        "headroomSeconds": seconds_of(checkpoint.position.token.time) - oldest if oldest and checkpoint else None,
        "replicationLagSeconds": oplog.replication_lag,
    }


def describe_group(group: Group) -> Json:
    backlog = group.backlog
    return {
        "name": group.group_name,
        "backlogBytes": backlog.size,
        "spoolBytes": backlog.spool.size if backlog.spool else 0,
        "spoolFull": backlog.trouble is not None,
    }


def _state_and_phase(group: Group, slot: Slot, fault: Fault | None, lag: float) -> tuple[str, str]:
    feed = slot.feed
    if feed and (slot.spec.target != "RUNNING" or (feed.leaving and not fault)):
        return "UNASSIGNED", "stopping"
    if fault or feed is None or not feed.started:
        return idle_state(slot.spec.target, fault, _is_at_rest(group, slot))
    if feed.checkpoint.position.snapshot:
        return "RUNNING", "snapshot"
    return "RUNNING", "catching_up" if lag > CATCHING_UP_SECONDS else "streaming"


def _describe_position(slot: Slot) -> Json:
    checkpoint = slot.tally.checkpoint
    if checkpoint is None:
        return {}
    position, left = checkpoint.position, slot.tally.snapshot_seconds_left()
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
