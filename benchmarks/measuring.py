"""How a drain is timed and weighed, the same way for every contestant."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mongezium.faults import Fault

# When a batch or commit was done, on the monotonic clock, and how many events were done by then.
Mark = tuple[float, int]


@dataclass(frozen=True)
class Timing:
    # From the start to the first batch or commit.
    startup_seconds: float
    # From the first to the last. The first one's events count for neither time nor rate.
    drain_seconds: float
    rate: float
    events: int


@dataclass(frozen=True)
class Result:
    contestant: str
    timing: Timing
    delivered: int
    peak_bytes: int | None = None


def time_drain(marks: Iterable[Mark], events: int) -> Timing:
    """`marks` is lazy: asking for the first one starts the contestant."""
    started = time.monotonic()
    seen: list[Mark] = []
    for at, count in marks:
        if count > (seen[-1][1] if seen else 0):
            seen.append((at, count))
        if count >= events:
            break
    if len(seen) < 2:
        raise Fault("benchmark", f"{events:,} events went by in one step, too few to time.", "Raise --events.")
    (first_at, first), (last_at, last) = seen[0], seen[-1]
    return Timing(first_at - started, last_at - first_at, (last - first) / (last_at - first_at), last)


def peak_rss(pid: int) -> int:
    """The kernel's own high-water mark in bytes, which no sampling can miss."""
    [kibibytes] = re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024
