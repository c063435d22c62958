"""The targets, and a verdict on each from the medians."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from benchmarks.cases import CONFIGS, FORMATS, OUTBOX_CONFIGS, PARTS, PIPELINES
from benchmarks.results import Results
from benchmarks.writer import RATE

PEERS = ("debezium", "mongo-kafka")
# Each config's scenario, name and peer.
SAME_CONFIGS = [
    (scenario, name, shared.peer)
    for scenario, cases in (("configs", CONFIGS), ("outbox", OUTBOX_CONFIGS))
    for name, shared in cases.items()
]
_WORKER_MB = 256
# The worker with default settings and one busy collection, by scenario.
_PLAIN_DRAINS = (
    *((name, "mongezium") for name in ("inserts", "updates", "snapshot", "small-documents", "large-documents")),
    *(("memory", "mongezium 1x"), ("memory", "mongezium 10x"), ("mappings", "mongezium many")),
)

# Takes the results, and the contestant to judge.
Measure = Callable[[Results, str], float]


class Target(NamedTuple):
    name: str
    side: Literal["at least", "at most"]
    bound: float
    measure: Measure
    who: str = "mongezium"


def _ratio(scenario: str, figure: str, *others: str) -> Measure:
    """Against the highest of the others."""
    return lambda results, who: (
        results.median(scenario, who, figure) / max(results.median(scenario, other, figure) for other in others)
    )


def _figure(scenario: str, figure: str) -> Measure:
    return lambda results, who: results.median(scenario, who, figure)


def _added_latency(results: Results, who: str) -> float:
    if min(results.median("latency", name, "writes_per_s") for name in (who, "cursor")) < 0.95 * RATE:
        raise LookupError("the writer could not keep its rate")
    return results.median("latency", who, "p99_ms") - results.median("latency", "cursor", "p99_ms")


def _peak(results: Results, who: str) -> float:
    peaks = [peak for each in _PLAIN_DRAINS if each[1].startswith(who) for peak in results.values(*each, "peak_mb")]
    if not peaks:
        raise LookupError(f"{who} drained nothing")
    return max(peaks)


def _of_case(scenario: str, other: str, bound: float, name: str, case: str) -> Target:
    return Target(name, "at least", bound, _ratio(scenario, "rate", other), f"mongezium {case}")


def _of_tenants(name: str, bound: float, measure: Measure) -> Target:
    return Target(f"1,000 databases, {name}", "at most", bound, measure, "mongezium all")


_format = partial(_of_case, "formats", "mongezium default", 0.7)
_stage = partial(_of_case, "stages", "mongezium default", 0.35)
_TARGETS = [
    *(
        _of_case(scenario, f"{peer} {name}", 2.5, f"Config {name}, times {peer}", name)
        for scenario, name, peer in SAME_CONFIGS
    ),
    # Schemas make a record several times as large, so that is no format to hold to the default's rate.
    *(_format(f"Option {name}, of the default", name) for name in FORMATS if name != "schemas"),
    *(_stage(f"Pipeline {name}, of the default", name) for name in PIPELINES | PARTS),
    Target("Inserts, of the bare cursor", "at least", 0.8, _ratio("inserts", "rate", "cursor")),
    Target("Inserts, times the faster peer", "at least", 3, _ratio("inserts", "rate", *PEERS)),
    Target("Inserts, of Debezium's CPU", "at most", 1 / 6, _ratio("inserts", "cpu_us", "debezium")),
    Target("Updates, of the bare cursor", "at least", 0.8, _ratio("updates", "rate", "cursor")),
    Target("Snapshot, times the release", "at least", 1.5, _ratio("snapshot", "rate", "release")),
    Target("Snapshot, times the faster peer", "at least", 3, _ratio("snapshot", "rate", *PEERS)),
    *(
        _of_case("distance", f"mongezium {name} near", 0.7, f"A {name} 20 ms away, of one nearby", f"{name} far")
        for name in ("stream", "snapshot")
    ),
    Target("Latency, ms over the bare cursor's p99", "at most", 40, _added_latency),
    _of_tenants("seconds until all run", 120, _figure("tenants", "seconds")),
    _of_tenants("threads", 100, _figure("tenants", "threads")),
    _of_tenants("descriptors", 256, _figure("tenants", "descriptors")),
    _of_tenants("peak MB", _WORKER_MB, _figure("tenants", "peak_mb")),
    _of_tenants("idle % of a core", 5, _figure("tenants", "idle_percent")),
    _of_tenants("unrelated writes' cost over one mapping's", 1.5, _ratio("tenants", "unrelated_us", "mongezium one")),
    _of_tenants("start-up CPU over that of 500", 2, _ratio("tenants", "start_cpu_s", "mongezium half")),
    Target("50 connectors, threads", "at most", 100, _figure("connectors", "threads")),
    Target("50 connectors, descriptors", "at most", 256, _figure("connectors", "descriptors")),
    Target("40 cursor groups behind, peak MB", "at most", _WORKER_MB, _figure("groups", "peak_mb")),
    Target("Control topic when idle, MB an hour", "at most", 25, _figure("control", "control_mb_per_hour")),
    Target("Peak memory in a plain drain, MB", "at most", 200, _peak),
    Target("Peak memory, 10x over 1x", "at most", 1.2, _ratio("memory", "peak_mb", "mongezium 1x"), "mongezium 10x"),
    Target("Start, of Debezium's", "at most", 0.25, _ratio("start", "seconds", "debezium")),
    Target("Resume, of Debezium's", "at most", 0.25, _ratio("resume", "seconds", "debezium")),
    _of_case("mappings", "mongezium one", 0.8, "500 mappings, of one's rate", "many"),
    Target("500 mappings, idle % of a core", "at most", 3, _figure("mappings", "idle_percent"), "mongezium many"),
    Target("/status under load, p99 ms", "at most", 250, _figure("status", "p99_ms")),
]


def verdicts(results: Results) -> list[dict[str, Any]]:
    """`holds` is None for a target that was not measured, and `why` then gives the reason.

    `loop` is the bare loop's value by the same measure, if it ran.
    """
    found: list[dict[str, Any]] = []
    for name, side, bound, measure, who in _TARGETS:
        verdict: dict[str, Any] = {"target": name, "wanted": f"{side} {bound:.3g}"}
        try:
            value = measure(results, who)
            verdict |= {"value": value, "holds": value >= bound if side == "at least" else value <= bound}
        except LookupError as error:
            verdict |= {"value": None, "holds": None, "why": str(error)}
        except ZeroDivisionError:
            verdict |= {"value": None, "holds": None, "why": "there was too little to measure"}
        if who == "mongezium":
            with suppress(LookupError, ZeroDivisionError):
                verdict["loop"] = measure(results, "loop")
        found.append(verdict)
    return found
