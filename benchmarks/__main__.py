"""Mongezium beside a bare cursor, Debezium and MongoDB's connector. Exits 1 if a run fails or a target is missed."""

import argparse
import json
import math
import os
import resource
import sys
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.arena import Arena, say
from benchmarks.baseline import Baseline
from benchmarks.bench import CONTESTANTS, Bench, Entry, Heat
from benchmarks.markdown import page
from benchmarks.measuring import Run
from benchmarks.report import number, show_scenario, show_verdicts
from benchmarks.results import Results
from benchmarks.scenarios import SCENARIOS
from benchmarks.targets import verdicts
from mongezium.errors import Fault
from mongezium.sandbox.connect import DEBEZIUM_VERSION, MONGODB_CONNECTOR_VERSION

_USUAL = [name for name, each in SCENARIOS.items() if not each.extra]
_CASES = list(dict.fromkeys(case for each in SCENARIOS.values() for case in each.cases))
# What a run's line in the log shows: the first of these that it has.
_HEADLINES = ("rate", "p99_ms", "seconds", "peak_mb", "control_mb_per_hour")


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if text == "all":
            return list(known)
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return parse


def _mapping_options(text: str) -> dict[str, Any]:
    try:
        if isinstance(options := json.loads(text), dict):
            return options
    except ValueError:
        pass
    raise argparse.ArgumentTypeError('write a JSON object, such as {"jsonMode": "canonical"}')


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for flag, known, default, otherwise in (
        ("--only", SCENARIOS, None, "those that a target needs"),
        ("--skip", SCENARIOS, [], "none"),
        ("--contestants", CONTESTANTS, list(CONTESTANTS), "all"),
        ("--cases", _CASES, None, "all"),
    ):
        text = f"all, or some of {', '.join(known)}, joined by commas (default: {otherwise})"
        parser.add_argument(flag, type=_some_of(known), default=default, metavar="NAMES", help=text)
    parser.add_argument("--runs", type=int, default=3, help="of each contestant (default: %(default)s)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size (default: 1)")
    parser.add_argument("--format", type=_mapping_options, default={}, metavar="JSON", help="more mapping options")
    parser.add_argument("--against", metavar="COMMIT", help="also measure the worker of this commit or tag")
    parser.add_argument("--out", type=Path, help="a JSON file to merge the results into, after each scenario")
    options = parser.parse_args()
    if options.runs < 1 or not 0 < options.scale < math.inf:
        parser.error("--runs and --scale must be above 0")
    if options.out and not options.out.parent.is_dir():
        parser.error(f"--out: there is no folder {options.out.parent}")
    if options.cases and not options.only:
        options.only = [name for name, each in SCENARIOS.items() if set(each.cases) & set(options.cases)]
    wanted = [name for name in options.only or _USUAL if name not in options.skip]
    options.only = [name for name in wanted if SCENARIOS[name].contestants & set(options.contestants)]
    if not options.only:
        parser.error("none of these scenarios measures any of these contestants")
    return options


def _attempt(entry: Entry, run: int) -> Run | None:
    """A failed run is recorded as such, and costs the others nothing."""
    try:
        return entry(run)
    except Exception as error:
        if not isinstance(error, Fault):
            traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"}


def _interleave(name: str, heat: Heat, count: int) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {who: [] for who in heat.entries}
    for turn in range(count):
        # Every other turn goes backwards, so that nobody always meets the servers at their coldest.
        for who, entry in list(heat.entries.items())[:: -1 if turn % 2 else 1]:
            # A stall takes minutes to notice, so two failures are enough.
            if sum("error" in run for run in runs[who]) < 2 and (run := _attempt(entry, turn)):
                runs[who].append(run)
                figure = next((f"{key} {number(run[key])}" for key in _HEADLINES if key in run), run.get("error"))
                say(f"{name} {turn + 1}, {who}: {figure}")
    return runs


def _play(bench: Bench, name: str, count: int, results: Results) -> bool:
    """Returns whether every run succeeded."""
    facts = {"scale": bench.scale, "at": f"{datetime.now(UTC):%Y-%m-%dT%H:%MZ}", "load_before": os.getloadavg()[0]}
    started = time.monotonic()
    try:
        with SCENARIOS[name].prepare(bench) as heat:
            runs = _interleave(name, heat, count)
            facts["duration_s"] = time.monotonic() - started
            results.merge(name, {"title": heat.title, "note": heat.note, **facts, "runs": runs})
    except Exception:
        say(f"FAILED  {name}: {traceback.format_exc()}")
        return False
    finally:
        say(f"{name} took {time.monotonic() - started:.0f} s")
    show_scenario(results, name)
    return not any("error" in run for each in runs.values() for run in each)


def main() -> int:
    options, succeeded = _arguments(), True
    # Otherwise every worker would compile its source, and be timed for that.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The servers keep files open for each of thousands of collections and topics.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    results = Results.read(options.out) if options.out and options.out.exists() else Results()
    if baseline := options.against and Baseline(options.against):
        say(f"{baseline.commit} is built in {baseline.folder}")
    say(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}. Starting the servers")
    with ExitStack() as stack:
        bench = Bench(Arena(stack), options.contestants, options.scale, options.format, baseline, options.cases)
        stack.callback(bench.close)
        peers = {"debezium": DEBEZIUM_VERSION, "mongo-kafka": MONGODB_CONNECTOR_VERSION}
        results.setup = bench.arena.describe() | peers
        for name in options.only:
            if list(SCENARIOS).index(name) > list(SCENARIOS).index("snapshot"):
                # No later scenario needs the warm JVMs, and even idle ones take some CPU.
                bench.close()
            succeeded &= _play(bench, name, options.runs, results)
            if options.out:
                results.write(options.out, verdicts(results))
    print(f"\n{page(results)}", flush=True)
    show_verdicts(results, found := verdicts(results))
    say("Done" if succeeded else "Done, but some runs FAILED")
    # In a whole run, a target that could not be measured is not met either.
    whole = set(options.only) >= set(_USUAL) and options.contestants == list(CONTESTANTS) and not options.cases
    return 0 if succeeded and all(each["holds"] or (each["holds"] is None and not whole) for each in found) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Fault as fault:
        sys.exit(str(fault))
    except KeyboardInterrupt:
        sys.exit(130)
