"""Describes each part in the shape of a feed."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from mongezium.delivery.status import Error, FeedStatus, InputStatus, PartStatus, idle_state, running_phase
from mongezium.errors import Fault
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

    def note_fault(self, fault: Fault) -> None:
        self.errors[fault.code] += 1
        self.last_fault = fault, time.time()


def part_id(name: str) -> str:
    return f"part:{name}"


def expected_part_status(spec: StreamSpec, name: str, reported: FeedStatus | None, fault: Fault | None) -> FeedStatus:
    """From what any worker has reported about this part. `fault` is why this worker may have heard nothing."""
    return reported.as_of(spec.revision) if reported else _idle_status(spec, name, fault, at_rest=False)


def part_status(stats: StreamStats, spec: StreamSpec, name: str, fault: Fault | None) -> PartStatus:
    status, count = _idle_status(spec, name, fault, stats.rested is spec), stats.counts.get(name, Count())
    if (current_at := stats.current_at) is not None:
        status.lag_seconds = round(max(0.0, time.time() - current_at), 3)
    if stats.started and not fault and not spec.resting:
        status.state, status.phase = "RUNNING", running_phase(status.lag_seconds or 0)
    status.last_commit_age_seconds = stats.committed_at and round(time.monotonic() - stats.committed_at, 3)
    status.records["c"], status.bytes["c"], status.dead_letters = count.records, count.bytes, count.dead_letters
    status.written_at = dict(count.written_at)
    status.last_record_at = max(status.written_at.values(), default=None)
    status.errors, status.last_error = dict(stats.errors), Error.dated(stats.last_fault)
    status.notes += stats.notes.values()
    status.input.offsets = stats.offsets
    return status


def _idle_status(spec: StreamSpec, name: str, fault: Fault | None, at_rest: bool) -> PartStatus:
    part, resting = spec.part(name), spec.resting
    waits = resting and spec.targets[name] == "RUNNING"
    state, phase = idle_state("PAUSED" if waits else spec.targets[name], fault, at_rest)
    return PartStatus(
        id=part_id(name),
        mapping=name,
        namespace=(part.from_stream if part else None) or spec.topic,
        topic=(part.to_topic if part else None) or "",
        group=spec.group,
        revision=spec.revision,
        connection=None,
        state=state,
        phase=phase,
        error=None if at_rest else Error.of(fault),
        notes=[f"It rests while {resting} does, since they share one position."] if waits else [],
        input=InputStatus(topic=spec.topic, consumer_group=spec.consumer_group, offsets={}),
    )
