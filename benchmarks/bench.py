"""What the scenarios share: the contestants that were chosen, and how each is warmed and timed."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, TypeVar

from benchmarks import cursor
from benchmarks.arena import Arena
from benchmarks.baseline import Baseline
from benchmarks.contestants import PEERS, Contestant, Loop, Mongezium, Peer
from benchmarks.draining import drain
from benchmarks.measuring import Run
from benchmarks.workloads import Backlog

T = TypeVar("T")

CONTESTANTS = ("cursor", "loop", "mongezium", "release", *PEERS)
# A drain that may be slow is ended this long after its clock starts.
TIMED_SECONDS = 5
_NEW_JVM_SECONDS = 10
_NEW_CONNECTOR_SECONDS = 4

# Takes the run's number, from 0, and returns None to sit that run out.
Entry = Callable[[int], Run | None]
WorkerEntry = Callable[[Mongezium, int], Run | None]


@dataclass
class Heat:
    title: str
    entries: dict[str, Entry]
    note: str = ""


@dataclass
class Bench:
    arena: Arena
    contestants: list[str]
    scale: float
    options: dict[str, Any]
    baseline: Baseline | None = None
    # None stands for all.
    cases: Collection[str] | None = None
    peers: dict[str, Peer] = field(default_factory=dict)
    _broker_is_warm: bool = False

    def __post_init__(self) -> None:
        self.peers = {name: Peer(self.arena, name) for name in PEERS if name in self.contestants}
        self.worker = Mongezium(self.arena, self.options)

    def close(self) -> None:
        for peer in self.peers.values():
            peer.close()

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))

    def seconds(self, at_full_scale: float) -> float:
        return max(1, at_full_scale * self.scale)

    def chosen(self, cases: Mapping[str, T]) -> dict[str, T]:
        return {name: case for name, case in cases.items() if self.cases is None or name in self.cases}

    def label(self, variant: str = "") -> str:
        """Other mapping options give another label, so that their figures are kept beside the default's."""
        return " ".join(filter(None, ["mongezium", variant, json.dumps(self.options) if self.options else ""]))

    def ours(self, entry: WorkerEntry, variant: str = "", **changes: Any) -> dict[str, Entry]:
        """An entry for the worker with these changes, and one for the baseline's if there is a baseline."""
        if "mongezium" not in self.contestants:
            return {}
        label, worker = self.label(variant), replace(self.worker, **changes)
        entries: dict[str, Entry] = {label: partial(entry, worker)}
        if self.baseline:
            entries[f"{label} at {self.baseline.commit}"] = partial(entry, replace(worker, baseline=self.baseline))
        return entries

    def drain(self, who: Contestant, backlog: Backlog, snapshot: bool = False, brief: bool = False, **how: Any) -> Run:
        """A JVM first works unmeasured: the broker once, a peer's once, and then each connector for a moment.

        A peer's drain is always `brief`.
        """
        if isinstance(who, Peer):
            if not who.running:
                drain(who, backlog, snapshot, self.seconds(_NEW_JVM_SECONDS), **how)
            how["warm_up"], brief = self.seconds(_NEW_CONNECTOR_SECONDS), True
        elif not self._broker_is_warm:
            self._broker_is_warm = True
            drain(self.worker, backlog, snapshot, self.seconds(TIMED_SECONDS))
        return drain(who, backlog, snapshot, self.seconds(TIMED_SECONDS) if brief else None, **how)

    def draining(self, backlog: Backlog, **how: Any) -> Callable[[Contestant, int], Run]:
        return lambda who, _: self.drain(who, backlog, **how)

    def race(self, backlog: Backlog, snapshot: bool = False) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        run = self.draining(backlog, snapshot=snapshot)
        if "cursor" in self.contestants:
            batch = cache(partial(cursor.best_batch, self.arena, backlog, snapshot))
            entries["cursor"] = lambda _: cursor.drain(self.arena, backlog, snapshot, batch())
        if "loop" in self.contestants:
            entries["loop"] = partial(run, Loop(self.arena))
        return entries | self.ours(run) | {name: partial(run, peer) for name, peer in self.peers.items()}
