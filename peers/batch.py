"""Runs some cases together: start both sides, write, wait until they have delivered, and judge."""

import itertools
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from peers import avro
from peers.addresses import pointed
from peers.case import START, Case
from peers.differences import Times, has_racing_snapshot, is_heartbeat
from peers.naming import tagged
from peers.records import Outcome
from peers.servers import Servers
from peers.sides import Real, Side
from peers.verdict import Verdict, judge
from peers.writes import Writer

log = logging.getLogger("peers")

_VERSION = "connector.plugin.version"
_START_SECONDS = 180
_DELIVERY_SECONDS = 300
# How long no record must arrive: if all agree, if all have passed the last write, and otherwise.
_AGREED_SECONDS, _PASSED_SECONDS, _QUIET_SECONDS = 1.5, 8, 25

_numbers = itertools.count(1)


class Stuck(Exception):
    """The run cannot go on, and says nothing about either side."""


class _Run:
    """A case, under the tag that is also its connectors' name."""

    def __init__(self, servers: Servers, case: Case) -> None:
        self.case, self.tag = case, f"k{next(_numbers):04}"
        now = str(int(time.time()))
        config = {name: text.replace(START, now) for name, text in case.config.items()} | {"name": self.tag}
        real = tagged(config, self.tag) | ({"snapshot.max.threads": "1"} if has_racing_snapshot(case) else {})
        ours = tagged(config | case.planted, self.tag) | ({_VERSION: case.version} if case.named else {})
        self.real, self.ours = avro.substituted(pointed(real, servers.for_real)), pointed(ours, servers.for_ours)
        self.writer = Writer(servers.client, case, real, self.tag)


class Batch:
    def __init__(self, servers: Servers, real: Real, cases: Sequence[Case]) -> None:
        self._servers, self._real, self._ours = servers, real, servers.ours
        self._began = _now() - 1000
        self._runs = [_Run(servers, case) for case in cases]
        self._writes = range(0)
        self._java_cursors: set[int] = set()
        self._passed: set[tuple[Side, str]] = set()

    def run(self) -> list[Verdict]:
        for run in self._runs:
            log.debug("%s is %s: %s", run.tag, run.case.name, run.real)
            run.writer.prepare()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._create, self._runs))
        self._wait_for_start()
        log.debug("Writing")
        verdicts = self._wait_for_delivery(self._write())
        log.debug("Removing Mongezium's connectors and the databases")
        for run in self._runs:
            self._ours.delete(run.tag)
        for run in self._runs:
            run.writer.drop()
        return verdicts

    def _create(self, run: _Run) -> None:
        self._real.create(run.tag, run.real)
        self._ours.create(run.tag, run.ours)

    def _look(self) -> bool:
        """Whether a record has arrived."""
        arrived = []
        for side in (self._real, self._ours):
            side.look()
            arrived += side.topics.read()
        return not all(map(is_heartbeat, arrived))

    def _wait_for_start(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while late := self._not_started():
            if time.monotonic() > deadline:
                log.warning("Writing although these have not started after %d s: %s", _START_SECONDS, ", ".join(late))
                return
            time.sleep(0.5)

    def _not_started(self) -> list[str]:
        self._look()
        real, ours = self._real, self._ours
        late = [run.case.name for run in self._runs if not (ours.failure(run.tag) or ours.started(run.tag))]
        alive = [run for run in self._runs if not real.failure(run.tag)]
        late += [run.case.name for run in alive if not (run.case.streams or real.topics.by_tag[run.tag])]
        missing = sum(run.case.streams for run in alive) - self._real_streams()
        return late + [f"{missing} of the real connectors"] * (missing > 0)

    def _real_streams(self) -> int:
        """Connect calls a task RUNNING before it has a position, so ask MongoDB for its change streams.

        One that only fetches a position for a snapshot is closed after its first `getMore`.
        """
        cursors = {}
        for each in self._servers.client.admin.aggregate([{"$currentOp": {"allUsers": True, "idleCursors": True}}]):
            if (cursor := each.get("cursor")) and cursor.get("tailable"):
                cursors[cursor["cursorId"]] = cursor
                driver = each.get("clientMetadata", {}).get("driver", {}).get("name", "")
                if "java" in driver and cursor["nBatchesReturned"] >= 2:
                    self._java_cursors.add(cursor["cursorId"])
        return len(self._java_cursors & cursors.keys())

    def _write(self) -> int:
        """Returns the cluster time that only the last writes follow."""
        self._real.connect.freeze()
        try:
            # Some times of a write are whole seconds.
            time.sleep(1.002 - time.time() % 1)
            first = _now() // 1000 * 1000
            for run in self._runs:
                run.writer.write()
            mark = self._servers.client.admin.command("ping")["operationTime"]
            for run in self._runs:
                run.writer.finish()
            self._writes = range(first, _now() + 1)
            time.sleep(0.005)
        finally:
            self._real.connect.thaw()
        return int(mark.time << 32 | mark.inc)

    def _wait_for_delivery(self, mark: int) -> list[Verdict]:
        began = last_record = time.monotonic()
        while time.monotonic() < began + _DELIVERY_SECONDS:
            passed = all(self._has_passed(side, run, mark) for run in self._runs for side in (self._real, self._ours))
            if self._look():
                last_record = time.monotonic()
            quiet = time.monotonic() - last_record
            if quiet > (_AGREED_SECONDS if passed else _QUIET_SECONDS):
                verdicts = [self._judge(run) for run in self._runs]
                if quiet > _PASSED_SECONDS or all(each.passed for each in verdicts):
                    return verdicts + self._strays()
            time.sleep(0.5)
        raise Stuck(f"Records were still arriving {_DELIVERY_SECONDS} s after the last write.")

    def _has_passed(self, side: Side, run: _Run, mark: int) -> bool:
        if (side, run.tag) not in self._passed:
            over = side.failure(run.tag) or run.case.barren or not run.case.streams
            if not over and side.reached(run.tag, run.writer.namespace) <= mark:
                return False
            self._passed.add((side, run.tag))
        return True

    def _judge(self, run: _Run) -> Verdict:
        schemas = self._servers.schemas
        real, ours = (
            Outcome(avro.decoded(side.topics.by_tag[run.tag], run.ours, schemas), side.failure(run.tag))
            for side in (self._real, self._ours)
        )
        return judge(run.case, real, ours, self._times())

    def _strays(self) -> list[Verdict]:
        """Records on topics without a tag belong to no case, and must not go unseen."""
        real, ours = (Outcome(side.topics.by_tag.pop(None, [])) for side in (self._real, self._ours))
        verdict = judge(replace(self._runs[0].case, name="stray-topics", twins=()), real, ours, self._times())
        return [verdict] if verdict.findings else []

    def _times(self) -> Times:
        return Times(range(self._began, _now() + 1), self._writes)


def _now() -> int:
    return time.time_ns() // 10**6
