"""Describes each part in the shape of a feed."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from mongezium.delivery.status import CATCHING_UP_SECONDS, Json, blank_feed, describe_fault, idle_state
from mongezium.errors import Fault
from mongezium.position import iso
from mongezium.streams.spec import StreamSpec


@dataclass
class Count:
    records: int = 0
    bytes: int = 0
    dead_letters: int = 0
    # By topic: Unix time.
    written_at: dict[str, float] = field(default_factory=dict)


@dataclass
class StreamStats:
    """What a task has done since this worker took it on."""

    spec: StreamSpec
    started: bool = False
    # The spec under which the task came to rest: no commit of an earlier run can land any more.
    rested: StreamSpec | None = None
    fault: Fault | None = None
    last_fault: tuple[Fault, float] | None = None
    errors: Counter[str] = field(default_factory=Counter)
    counts: dict[str, Count] = field(default_factory=lambda: defaultdict(Count))
    offsets: dict[int, int] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)
    committed_at: float | None = None
    # Every input from before this Unix time is dealt with.
    current_at: float | None = None

    def working_on(self, oldest: float) -> None:
        self.started, self.current_at = True, min(oldest, self.current_at or oldest)

    def fail(self, fault: Fault) -> None:
        if self.fault is None or self.fault.code != fault.code:
            self.errors[fault.code] += 1
            self.last_fault = fault, time.time()
        self.fault = fault


def unassigned_part(spec: StreamSpec, name: str, fault: Fault | None, at_rest: bool = False) -> Json:
    part, resting = spec.part(name), spec.resting
    target = spec.targets[name] if spec.targets[name] != "RUNNING" or not resting else "PAUSED"
    state, phase = idle_state(target, fault, at_rest)
    notes = [f"It rests while {resting} does, since they share one position."] if target != spec.targets[name] else []
    return blank_feed() | {
        "id": f"part:{name}",
        "mapping": name,
        "namespace": (part and part.from_stream) or spec.topic,
        "topic": (part and part.to_topic) or "",
        "group": spec.group,
        "revision": spec.revision,
        "connection": None,
        "state": state,
        "phase": phase,
        "error": None if at_rest else describe_fault(fault),
        "notes": notes,
        "input": {"topic": spec.topic, "consumerGroup": spec.consumer_group, "offsets": {}},
        "writtenAt": {},
    }


def describe_part(stats: StreamStats, spec: StreamSpec, name: str) -> Json:
    fault, count = stats.fault, stats.counts.get(name, Count())
    feed = unassigned_part(spec, name, fault, stats.rested is spec)
    lag = None if stats.current_at is None else round(max(0.0, time.time() - stats.current_at), 3)
    if stats.started and not fault and not spec.resting:
        feed |= {"state": "RUNNING", "phase": "catching_up" if (lag or 0) > CATCHING_UP_SECONDS else "streaming"}
    last, at = stats.last_fault or (None, 0.0)
    written_at = dict(count.written_at)
    return feed | {
        "lagSeconds": lag,
        "lastCommitAgeSeconds": stats.committed_at and round(time.monotonic() - stats.committed_at, 3),
        "records": feed["records"] | {"c": count.records},
        "bytes": feed["bytes"] | {"c": count.bytes},
        "deadLetters": count.dead_letters,
        "lastRecordAt": max(written_at.values(), default=None),
        "errors": dict(stats.errors),
        "lastError": last and (describe_fault(last) or {}) | {"at": iso(at)},
        "notes": [*feed["notes"], *stats.notes.values()],
        "input": feed["input"] | {"offsets": stats.offsets},
        "writtenAt": written_at,
    }


def part_as_of_now(reported: Json | None, spec: StreamSpec, name: str, fault: Fault | None) -> Json:
    if reported is None:
        return unassigned_part(spec, name, fault)
    if reported["revision"] != spec.revision:
        return reported | {"state": "UNASSIGNED", "phase": "starting", "error": None}
    return reported
