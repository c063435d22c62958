"""The deliberate differences. Nothing else is masked, and docs/internals/peers.md has the same table."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from peers.case import DEBEZIUM, OUTBOX, STRING, TABLE_ROUTER, UNWRAP, Case, transforms_of
from peers.records import Outcome, Pair, Record

# Milliseconds, microseconds or nanoseconds since 1970.
_TIME = re.compile(rb"(?<!\d)(\d{13}(?:\d{3}){0,2})(?!\d)")
_POSITION = re.compile(rb'("(?:(?:__source_)?ts_[mun]s(?!":\d+,"transaction)|ord|stxnid)"):[^,}]+')
_END = b'"status":"END"'
_HEARTBEATS = ("__debezium-heartbeat", "__mongodb_heartbeats")


@dataclass(frozen=True)
class Times:
    """In milliseconds. Connect is frozen during the writes, so a time of its own clock never falls among theirs."""

    run: range
    writes: range

    def both_clocks(self, real: int, ours: int) -> bool:
        return real in self.run and real not in self.writes and ours in self.run


@dataclass(frozen=True)
class Difference:
    name: str
    real: str
    ours: str
    # Applied to each record of both sides. None leaves the record out.
    mask: Callable[[Record], Record | None] | None = None
    # Given the real record and ours, returns ours as it is compared.
    align: Callable[[Record, Record, Times], Record] | None = None
    # Given the real outcome, ours and their unequal records, whether this is all that they differ in.
    excuses: Callable[[Outcome, Outcome, list[Pair]], bool] | None = None
    # Whether the run leaves out what would show it.
    avoided: bool = False
    applies: Callable[[Case], bool] = lambda case: True


def is_heartbeat(record: Record) -> bool:
    return record.topic.startswith(_HEARTBEATS)


def prints_binary(case: Case) -> bool:
    """Whether a document's binary field could reach StringConverter as one."""
    typed = "schema" in (case.config.get("output.format.key"), case.config.get("output.format.value"))
    typed |= any(each.get("type") in (UNWRAP, OUTBOX) for each in transforms_of(case.config))
    return typed and STRING in (case.config.get("key.converter"), case.config.get("value.converter"))


def has_racing_snapshot(case: Case) -> bool:
    return _is_before_3(case) and case.config.get("snapshot.max.threads", "1") != "1"


def _without_headers(*prefixes: str) -> Callable[[Record], Record]:
    return lambda record: replace(record, headers=tuple(x for x in record.headers if not x[0].startswith(prefixes)))


def _replacing(pattern: bytes, replacement: bytes) -> Callable[[Record], Record]:
    compiled = re.compile(pattern)
    return lambda record: record.rewritten(lambda text: compiled.sub(replacement, text))


def _without_position(record: Record) -> Record:
    if not re.search(rb'"(__)?op":"r"', record.value or b""):
        return record
    return record.rewritten(lambda text: _POSITION.sub(rb"\1:0", text))


def _lacks_a_delete(real: Outcome, ours: Outcome, unequal: list[Pair]) -> bool:
    at_a_tombstone = bool(real.failure) and "tombstone" in (ours.failure or "")
    return at_a_tombstone and [mine for _, mine in unequal] == [None]


def _only_repeats_ends(real: Outcome, ours: Outcome, unequal: list[Pair]) -> bool:
    ended = {(each.topic, each.key) for each in ours.records if _END in (each.value or b"")}
    repeats = [
        one and not other and _END in (one.value or b"") and (one.topic, one.key) in ended for one, other in unequal
    ]
    return bool(repeats) and all(repeats) and not (real.failure or ours.failure)


def _is_before_3(case: Case) -> bool:
    return case.connector == DEBEZIUM and case.version.startswith(("1.", "2."))


def _with_real_clock(real: Record, ours: Record, times: Times) -> Record:
    def aligned(theirs: bytes | None, mine: bytes | None) -> bytes | None:
        if not (theirs and mine):
            return mine
        parts, others = _TIME.split(mine), _TIME.split(theirs)
        for place in range(1, min(len(parts), len(others)), 2):
            one, other = others[place], parts[place]
            if len(one) == len(other) and times.both_clocks(int(one[:13]), int(other[:13])):
                parts[place] = one
        return b"".join(parts)

    named = dict(real.headers)
    return replace(
        ours,
        value=aligned(real.value, ours.value),
        headers=tuple((name, aligned(named.get(name), value)) for name, value in ours.headers),
        timestamp=real.timestamp if times.both_clocks(real.timestamp, ours.timestamp) else ours.timestamp,
    )


DIFFERENCES = (
    Difference(
        "Clock",
        "When it read or sent the record, as in `ts_ms`",
        "Its own time for that. The times of the writes must be equal",
        align=_with_real_clock,
    ),
    Difference(
        "Version",
        "`source.version` ends in `Final`",
        "It ends in `Mongezium`",
        _replacing(rb"\d+\.\d+\.\d+\.(Final|Mongezium)", b"VERSION"),
    ),
    Difference(
        "Snapshot marker",
        "`source.snapshot` marks the first and the last record",
        "It is `true` on all of them",
        _replacing(rb'(?:(?<=snapshot":")|(?<=snapshot=)|^)(first|last)(_in_data_collection)?(?=[",}]|$)', b"true"),
    ),
    Difference(
        "Snapshot position",
        "Before Debezium 3, a read's `source` has a time of 0, or the `ord` and `stxnid` of an unrelated write",
        "The time of the read, as Debezium 3 has",
        _without_position,
        applies=_is_before_3,
    ),
    Difference(
        "Transaction's end",
        "An END is sent when the next change arrives, and has that one's `ts_ms`",
        "It is sent at once, with the transaction's time",
        _replacing(rb'("status":"END".*"ts_ms":)\d+', rb"\g<1>0"),
    ),
    Difference(
        "Repeated end",
        "Before Debezium 3, an END is sent again with each later change",
        "Once",
        excuses=_only_repeats_ends,
        applies=_is_before_3,
    ),
    Difference(
        "Run id",
        "The header `__debezium.context.runId` names one run of the task",
        "None, so that a record which is sent again is the same",
        _without_headers("__debezium.context.runId"),
    ),
    Difference(
        "Context headers",
        "Debezium from 3.2 adds three more `__debezium.context.*` headers by default",
        "Only if `extended.headers.enabled` is set to `true`",
        _without_headers("__debezium.context."),
        applies=lambda case: case.config.get("extended.headers.enabled") != "true",
    ),
    Difference(
        "Repeated header",
        "A tombstone may have each header that `ExtractNewDocumentState` adds twice",
        "Once",
        lambda record: record if record.value else replace(record, headers=tuple(dict.fromkeys(record.headers))),
        applies=lambda case: any(
            each.keys() & {"add.headers", "operation.header"} for each in transforms_of(case.config)
        ),
    ),
    Difference(
        "Position headers",
        "None",
        "`resumeToken`, and `mongezium.*` on some records",
        _without_headers("resumeToken", "mongezium."),
    ),
    Difference(
        "Heartbeats",
        "Records on a topic of their own",
        "None. A quiet position is saved without them",
        lambda record: None if is_heartbeat(record) else record,
    ),
    Difference(
        "Exponent",
        "`1.0E21` in a value's JSON text, with an older Java driver",
        "`1.0E+21`, as newer drivers write",
        _replacing(rb"(?<=\.\d)(\d*)E\+(?=\d)", rb"\1E"),
    ),
    Difference(
        "Null keys",
        "Java's producer chooses any partition",
        "Any partition too",
        lambda record: replace(record, partition=None) if record.key is None else record,
    ),
    Difference(
        "Failing tombstone",
        "If a transform fails at a tombstone, the delete before it has been sent",
        "Neither is sent until the transform is corrected, so the delete comes once",
        excuses=_lacks_a_delete,
    ),
    Difference(
        "Binary as text",
        "StringConverter writes a binary field as an address in memory, such as `[B@1f2a`",
        "The record fails. The cases that would meet this are given no binary data",
        avoided=True,
        applies=prints_binary,
    ),
    Difference(
        "Snapshot threads",
        "With several, Debezium 2.5 sometimes names another thread's collection in `source`",
        "Always the document's own. The real connector is given one thread",
        avoided=True,
        applies=has_racing_snapshot,
    ),
    Difference(
        "Routed envelope",
        "`ByLogicalTableRouter` fails at the first envelope",
        "It is routed",
        excuses=lambda real, ours, _: bool(real.failure and not real.records and ours.records and not ours.failure),
        applies=lambda case: [each.get("type") for each in transforms_of(case.config)] == [TABLE_ROUTER],
    ),
)
