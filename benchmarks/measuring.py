"""How a drain is timed and weighed, the same way for every contestant."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

# One run's figures, as they are saved.
Run = dict[str, Any]

_TICKS = os.sysconf("SC_CLK_TCK")
# A commit's partitions do not show it all at once.
_COMMIT_SECONDS = 0.04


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

    def figures(self, launched: float, events_per_count: float = 1, warm_up: float = 0) -> Run:
        """From the first mark to the last. What came before counts for neither time nor rate.

        The first mark is the last of the `warm_up` seconds, or of the first half of the events if that is sooner.
        """
        opening, last = self.marks[0], self.marks[-1]
        first = [
            each
            for each in self.marks
            if each.at <= opening.at + _COMMIT_SECONDS
            or (each.at <= opening.at + warm_up and each.seen <= last.seen / 2)
        ][-1]
        if first is last:
            # Too few to time, except with the start-up. No target is judged by this.
            return {"rate": last.seen * events_per_count / (last.at - launched), "one_step": True}
        events, seconds = (last.seen - first.seen) * events_per_count, last.at - first.at
        cpu = {name: (last.cpu[name] - first.cpu[name]) / events * 1e6 for name in self._pids}
        return {"rate": events / seconds, "drain_s": seconds, "startup_s": opening.at - launched, **cpu}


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


@contextmanager
def footprint(pid: int, run: Run) -> Iterator[None]:
    """Adds the process's peak memory to `run`, and the most threads and descriptors seen five times a second."""
    done = Event()

    def sample() -> None:
        while True:
            for figure, folder in (("threads", "task"), ("descriptors", "fd")):
                run[figure] = max(run.get(figure, 0), len(os.listdir(f"/proc/{pid}/{folder}")))
            if done.wait(0.2):
                return

    with ThreadPoolExecutor(1) as pool:
        sampling = pool.submit(sample)
        try:
            yield
        finally:
            done.set()
    sampling.result()
    run["peak_mb"] = peak_rss(pid) / 1e6


def percentiles(milliseconds: Sequence[float]) -> Run:
    ordered = sorted(milliseconds)
    p50, p99 = (ordered[len(ordered) * percent // 100] for percent in (50, 99))
    return {"p50_ms": p50, "p99_ms": p99, "max_ms": ordered[-1], "samples": len(ordered)}
