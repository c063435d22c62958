"""The deliberate differences. Nothing else is masked, and docs/internals/peers.md has the same table."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from peers.records import Record

# Milliseconds, microseconds or nanoseconds since 1970.
_TIME = re.compile(rb"(?<!\d)(\d{13}(?:\d{3}){0,2})(?!\d)")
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


def is_heartbeat(record: Record) -> bool:
    return record.topic.startswith(_HEARTBEATS)


def _without_headers(*prefixes: str) -> Callable[[Record], Record]:
    return lambda record: replace(record, headers=tuple(x for x in record.headers if not x[0].startswith(prefixes)))


def _replacing(pattern: bytes, replacement: bytes) -> Callable[[Record], Record]:
    compiled = re.compile(pattern)
    return lambda record: record.rewritten(lambda text: compiled.sub(replacement, text))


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
        "Context headers",
        "Debezium from 3.2 adds `__debezium.context.*`",
        "None",
        _without_headers("__debezium.context."),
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
)
