"""A run: write, strike in rounds of overlapping faults, see delivery resume after each, and judge."""

import json
import logging
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

from bson import Timestamp

from chaos import evidence
from chaos.faults import KINDS, Kind
from chaos.oracle import Verdict
from chaos.report import Report
from chaos.scene import WRITERS, Scene
from chaos.servers import Servers
from chaos.waiting import within
from chaos.writers import Writer

log = logging.getLogger("chaos")

_RECOVERY_SECONDS = 120
_SPREAD_SECONDS = 2.5
_FEWEST_WRITES = 70


class Stuck(Exception):
    """The workers did not survive."""


def run(
    servers: Servers, folder: Path, seed: int, faults: int, sabotage: str | None = None, without: Collection[str] = ()
) -> Report:
    report, began = Report(seed, servers.topology, len(servers.brokers)), time.monotonic()
    kinds = [kind for kind in KINDS if kind.applies(servers) and kind.name not in without]
    if faults and not kinds:
        raise Stuck("--without leaves no fault that applies to these servers.")
    with closing(Scene(servers, folder, sabotage)) as scene:
        writers = [Writer(number, seed, scene.exact, large=number == 0) for number in range(WRITERS)]
        writers.append(Writer(0, seed, [scene.drafts], large=False))
        scene.fleet.join(scene.fleet.seats[0])
        if not within(_RECOVERY_SECONDS, scene.running):
            raise Stuck(f"The worker did not start. Its log ends:\n{scene.fleet.seats[0].log[-2000:]}")
        start = servers.client.admin.command("ping")["operationTime"]
        try:
            _disturb(scene, writers, kinds, faults, report)
            _recover(scene, "the last write")
        except Stuck as stuck:
            report.failure = str(stuck)
            (folder / "status.json").write_text(json.dumps(scene.fleet.mappings(), indent=2))
            # A last probe marks the end of the writes for the oracle.
            scene.delivers(5)
        for number, broker in enumerate(servers.brokers, 1):
            (folder / f"broker-{number}.log").write_text(broker.process.log)
        try:
            _judge(scene, writers, Timestamp(start.time, start.inc + 1), report)
            report.judged = True
        except TimeoutError as error:
            report.failure = f"{report.failure or ''} The oracle could not finish: {error}.".strip()
    report.seconds = time.monotonic() - began
    return report


def plan_round(kinds: list[Kind], chance: Random, most: int) -> list[Kind]:
    chosen: list[Kind] = []
    size = min(most, chance.randint(4, 7))
    while kinds and len(chosen) < size:
        chosen += chance.choices(kinds, [kind.weight for kind in kinds])
        kinds = [kind for kind in kinds if not kind.holds & chosen[-1].holds]
    return chosen


def _disturb(scene: Scene, writers: list[Writer], kinds: list[Kind], faults: int, report: Report) -> None:
    for writer in writers:
        writer.start()
    try:
        number = 0
        while (left := faults - report.survived.total()) > 0:
            number += 1
            seed = f"{report.seed}/round/{number}"
            chosen = plan_round(kinds, Random(seed), left)
            names = ", ".join(kind.name for kind in chosen)
            log.info("%d of %d survived. Round %d: %s", faults - left, faults, number, names)
            hits = _strike(scene, chosen, seed)
            _recover(scene, f"round {number} ({names})")
            for kind, hit in zip(chosen, hits, strict=True):
                (report.survived if hit else report.missed)[kind.name] += 1
        if not within(_RECOVERY_SECONDS, lambda: all(each.counts.total() >= _FEWEST_WRITES for each in writers)):
            raise Stuck("The writers made too few writes to judge by.")
    finally:
        for writer in writers:
            writer.stopping.set()
        for writer in writers:
            writer.join()
            report.writes += writer.counts


def _strike(scene: Scene, kinds: list[Kind], seed: str) -> list[bool]:
    def strike(kind: Kind) -> bool:
        chance = Random(f"{seed}/{kind.name}")
        time.sleep(chance.uniform(0, _SPREAD_SECONDS))
        log.debug("%s begins", kind.name)
        hit = kind.strike(scene, chance)
        log.debug("%s %s", kind.name, "is over" if hit else "hit nothing")
        return hit

    with ThreadPoolExecutor(len(kinds)) as pool:
        return list(pool.map(strike, kinds))


def _recover(scene: Scene, after: str) -> None:
    delivers = scene.delivers(_RECOVERY_SECONDS)
    for seat in scene.fleet.taken:
        if not seat.running:
            raise Stuck(f"After {after}, {seat.name} exited by itself with code {seat.wait(0)}.")
    if not delivers:
        states = {name: each["state"] for name, each in scene.fleet.mappings().items()}
        raise Stuck(f"After {after}, delivery did not resume within {_RECOVERY_SECONDS} s. The states: {states}.")


def _judge(scene: Scene, writers: list[Writer], since: Timestamp, report: Report) -> None:
    servers, drafts = scene.servers, scene.drafts

    def healed() -> bool:
        trial = Verdict()
        trial.check_replay(drafts.name, drafts.find(), evidence.read_topic(servers, drafts.full_name))
        return not trial.findings["differing"]

    # A probe overtakes an open snapshot, which may still owe documents and deletes.
    within(5 if report.failure else 60, healed)
    for seat in scene.fleet.taken:
        seat.stop(15)
    for collection in scene.collections:
        records = evidence.read_topic(servers, collection.full_name)
        report.verdict.check_replay(collection.name, collection.find(), records)
        if collection is not drafts:
            happened = set(evidence.witness(collection, since, scene.last_probe))
            # Should MongoDB's stream leave out an acknowledged write, that write is owed all the same.
            happened.update(*(writer.acknowledged[collection.name] for writer in writers))
            report.verdict.check_changes(collection.name, happened, records)
