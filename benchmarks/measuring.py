"""How a drain is timed and weighed, the same way for every contestant."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

# One run's figures, as they are saved.
Run = dict[str, Any]

_TICKS = os.sysconf("SC_CLK_TCK")


class Mark(NamedTuple):
    at: float
    seen: int
    # CPU seconds so far, by the name of the figure that they become.
    cpu: dict[str, float]


class Stopwatch:
    def __init__(self, pids: dict[str, int]) -> None:
        self._pids = pids
        self.marks: list[Mark] = []

    def mark(self, count: int) -> None:
        if not self.marks or count > self.marks[-1].seen:
            cpu = {name: cpu_seconds(pid) for name, pid in self._pids.items()}
            self.marks.append(Mark(time.monotonic(), count, cpu))

    def figures(self, launched: float, events_per_count: float = 1) -> Run:
        """From the first mark to the last. The first one's events count for neither time nor rate."""
        first, last = self.marks[0], self.marks[-1]
        if first is last:
            return {"error": "Everything arrived in one step, too few to time. Raise --scale."}
        events, seconds = (last.seen - first.seen) * events_per_count, last.at - first.at
        cpu = {name: (last.cpu[name] - first.cpu[name]) / events * 1e6 for name in self._pids}
        return {"rate": events / seconds, "drain_s": seconds, "startup_s": first.at - launched, **cpu}


def cpu_seconds(pid: int) -> float:
    """User and system time, of all threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / _TICKS


def cores_used(pids: Iterable[int], seconds: float) -> float:
    before, started = {pid: cpu_seconds(pid) for pid in pids}, time.monotonic()
    time.sleep(seconds)
    return sum(cpu_seconds(pid) - used for pid, used in before.items()) / (time.monotonic() - started)


def peak_rss(pid: int) -> int:
    """The kernel's own high-water mark in bytes, which no sampling can miss."""
    [kibibytes] = re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024


def percentiles(milliseconds: Sequence[float]) -> Run:
    ordered = sorted(milliseconds)
    p50, p99 = (ordered[len(ordered) * percent // 100] for percent in (50, 99))
    return {"p50_ms": p50, "p99_ms": p99, "max_ms": ordered[-1], "samples": len(ordered)}
