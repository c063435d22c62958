"""Decides whether both sides did the same."""

from collections import defaultdict
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from typing import Literal

from peers.case import Case
from peers.differences import DIFFERENCES, Difference, Times
from peers.records import Outcome, Pair, Record

# A barren case is one that is known to give no records, and gave none.
Kind = Literal["same", "different", "empty", "barren"]
_SHOWN = 260


@dataclass
class Verdict:
    case: Case
    real: Outcome
    ours: Outcome
    kind: Kind = "same"
    compared: int = 0
    findings: list[str] = field(default_factory=list)
    # The names of the deliberate differences that were met.
    masked: set[str] = field(default_factory=set)

    @property
    def passed(self) -> bool:
        return self.kind in ("same", "barren")


def judge(case: Case, real: Outcome, ours: Outcome, times: Times) -> Verdict:
    verdict = Verdict(case, real, ours)
    allowed = [each for each in DIFFERENCES if each.applies(case)]
    verdict.masked = {each.name for each in allowed if each.avoided}
    theirs, mine = (_stories(each.records, allowed, verdict.masked) for each in (real, ours))
    unequal: list[Pair] = []
    for story in theirs | mine:
        for one, other in _paired(theirs[story], mine[story], times, keyed=story[1] is not None):
            if one and other:
                verdict.compared += 1
                other = _aligned(one, other, times, verdict.masked)
            if one != other:
                unequal.append((one, other))
    if excuse := next((each for each in allowed if each.excuses and each.excuses(real, ours, unequal)), None):
        verdict.masked.add(excuse.name)
    else:
        verdict.findings = [*_lone_failure(real, ours), *(_describe(*pair) for pair in unequal)]
    if verdict.findings:
        verdict.kind = "different"
    elif not verdict.compared:
        verdict.kind = "barren" if case.barren else "empty"
    return verdict


def _lone_failure(real: Outcome, ours: Outcome) -> list[str]:
    if bool(real.failure) == bool(ours.failure):
        return []
    return [f"Only {'the real connector' if real.failure else 'Mongezium'} failed: {real.failure or ours.failure}"]


def _stories(
    records: list[Record], allowed: list[Difference], masked: set[str]
) -> dict[tuple[str, bytes | None], list[Record]]:
    """The records of each key, in order. Neither side promises an order between keys."""
    stories = defaultdict(list)
    for record in records:
        kept: Record | None = record
        for difference in allowed:
            if kept and difference.mask and (changed := difference.mask(kept)) != kept:
                masked.add(difference.name)
                kept = changed
        if kept:
            stories[kept.topic, kept.key].append(kept)
    return stories


def _paired(theirs: list[Record], mine: list[Record], times: Times, keyed: bool) -> list[Pair]:
    if keyed:
        return list(zip_longest(theirs, mine))
    # Records without a key are spread over the partitions, so they have no order.
    pairs: list[Pair] = []
    alone, left = [], list(mine)
    for one in theirs:
        if twin := next((each for each in left if _aligned(one, each, times, set()) == one), None):
            left.remove(twin)
            pairs.append((one, twin))
        else:
            alone.append(one)
    return [*pairs, *zip_longest(alone, left)]


def _aligned(real: Record, ours: Record, times: Times, masked: set[str]) -> Record:
    for difference in DIFFERENCES:
        if difference.align and (changed := difference.align(real, ours, times)) != ours:
            masked.add(difference.name)
            ours = changed
    return ours


def _describe(real: Record | None, ours: Record | None) -> str:
    if not (real and ours):
        side, record = ("the real connector", real) if real else ("Mongezium", ours)
        assert record
        return f"Only {side} wrote to {record.topic}: key {record.key!r:.{_SHOWN}}, value {record.value!r:.{_SHOWN}}"
    part = next(each.name for each in fields(Record) if getattr(real, each.name) != getattr(ours, each.name))
    texts = [repr(getattr(each, part)) for each in (real, ours)]
    parting = next(place for place, (one, other) in enumerate(zip_longest(*texts)) if one != other)
    start = max(0, parting - _SHOWN // 3)
    one, other = ("..." * bool(start) + text[start : start + _SHOWN] for text in texts)
    return f"Not the same {part} on {real.topic}, key {real.key!r:.{_SHOWN}}\n  real: {one}\n  ours: {other}"
