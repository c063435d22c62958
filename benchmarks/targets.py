"""The targets, and a verdict on each from the medians."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.latency import RATE
from benchmarks.results import Results
from benchmarks.scenarios import FORMATS

_PEERS = ("debezium", "mongo-kafka")
# The worker with default settings.
_DEFAULT = ("mongezium", "mongezium 1x", "mongezium 10x", "mongezium one", "mongezium many")
_PLAIN = "mongezium default"

Measure = Callable[[Results], float]


def _ratio(scenario: str, figure: str, ours: str, *others: str) -> Measure:
    """Against the highest of the others."""
    return lambda results: (
        results.median(scenario, ours, figure) / max(results.median(scenario, other, figure) for other in others)
    )


def _figure(scenario: str, contestant: str, figure: str, results: Results) -> float:
    return results.median(scenario, contestant, figure)


def _added_latency(results: Results) -> float:
    if min(results.median("latency", name, "writes_per_s") for name in ("mongezium", "cursor")) < 0.95 * RATE:
        raise LookupError("the writer could not keep its rate")
    return results.median("latency", "mongezium", "p99_ms") - results.median("latency", "cursor", "p99_ms")


def _peak(results: Results) -> float:
    peaks = [peak for each in results.scenarios for name in _DEFAULT for peak in results.values(each, name, "peak_mb")]
    if not peaks:
        raise LookupError("mongezium drained nothing")
    return max(peaks)


_TARGETS: list[tuple[str, str, float, Measure]] = [
    ("Inserts, of the bare cursor", "at least", 0.8, _ratio("inserts", "rate", "mongezium", "cursor")),
    ("Inserts, times the faster peer", "at least", 4, _ratio("inserts", "rate", "mongezium", *_PEERS)),
    ("Updates, of the bare cursor", "at least", 0.8, _ratio("updates", "rate", "mongezium", "cursor")),
    ("Updates, times the faster peer", "at least", 3, _ratio("updates", "rate", "mongezium", *_PEERS)),
    ("Snapshot, times the faster peer", "at least", 8, _ratio("snapshot", "rate", "mongezium", *_PEERS)),
    ("Latency, ms over the bare cursor's p99", "at most", 60, _added_latency),
    ("Peak memory in any drain, MB", "at most", 200, _peak),
    ("Peak memory, 10x over 1x", "at most", 1.2, _ratio("memory", "peak_mb", "mongezium 10x", "mongezium 1x")),
    ("Start, of Debezium's", "at most", 0.25, _ratio("start", "seconds", "mongezium", "debezium")),
    ("Resume, of Debezium's", "at most", 0.25, _ratio("resume", "seconds", "mongezium", "debezium")),
    ("Many mappings, of one's rate", "at least", 0.8, _ratio("mappings", "rate", "mongezium many", "mongezium one")),
    ("Many mappings idle, % of a core", "at most", 3, partial(_figure, "mappings", "mongezium many", "idle_percent")),
    *(
        (f"Format {name}, of the default", "at least", 0.7, _ratio("formats", "rate", f"mongezium {name}", _PLAIN))
        for name in FORMATS
    ),
    ("/status under load, p99 ms", "at most", 250, partial(_figure, "status", "mongezium", "p99_ms")),
]


def verdicts(results: Results) -> list[dict[str, Any]]:
    """`holds` is None for a target that was not measured, and `why` then gives the reason."""
    found: list[dict[str, Any]] = []
    for name, side, bound, measure in _TARGETS:
        verdict: dict[str, Any] = {"target": name, "wanted": f"{side} {bound:g}"}
        try:
            value = measure(results)
            found.append(verdict | {"value": value, "holds": value >= bound if side == "at least" else value <= bound})
        except LookupError as error:
            found.append(verdict | {"value": None, "holds": None, "why": str(error)})
    return found
