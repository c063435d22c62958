"""Results as text: a table for each scenario, and the verdicts."""

from statistics import median
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from benchmarks.results import Results

# Each figure's heading, and whether its range is shown.
_COLUMNS = {
    "seconds": ("seconds", True),
    "rate": ("events/s", True),
    "cpu_us": ("CPU µs/event", False),
    "mongod_us": ("mongod µs", False),
    "kafka_us": ("Kafka µs", False),
    "peak_mb": ("peak MB", False),
    "startup_s": ("start-up s", False),
    "batch": ("batch", False),
    "p50_ms": ("p50 ms", True),
    "p99_ms": ("p99 ms", True),
    "writes_per_s": ("writes/s", False),
    "idle_percent": ("idle CPU %", True),
    "threads": ("threads", False),
    "descriptors": ("descriptors", False),
    "start_cpu_s": ("start-up CPU s", False),
    "unrelated_us": ("mongod µs/unrelated write", False),
    "control_mb_per_hour": ("MB/hour", True),
    "value_bytes": ("value bytes", False),
    "records": ("records", False),
}
_console = Console(markup=False, highlight=False, emoji=False, width=160)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def caption(results: Results, name: str) -> str:
    scenario = results.scenarios[name]
    rough = [who for who, runs in results.runs(name).items() if any("one_step" in run for run in runs)]
    remarks = {"From an earlier run": scenario.get("earlier"), "Too little to time, so raise --scale": rough}
    listed = (f"{remark}: {', '.join(names)}." for remark, names in remarks.items() if names)
    return " ".join(filter(None, [f"{scenario['title']}.", scenario["note"], *listed]))


def rows(results: Results, name: str) -> list[list[str]]:
    """The headings, and then each contestant's medians, with the lowest and highest of several runs."""
    runs = results.runs(name)
    figures = [figure for figure in _COLUMNS if any(results.values(name, who, figure) for who in runs)]
    table = [["", "runs", *(_COLUMNS[figure][0] for figure in figures)]]
    for who, each in runs.items():
        cells = (cell(results.values(name, who, figure), _COLUMNS[figure][1]) for figure in figures)
        table.append([who, str(sum("error" not in run for run in each)), *cells])
    return table


def show_scenario(results: Results, name: str) -> None:
    runs, ((first, *headings), *lines) = results.runs(name), rows(results, name)
    columns = (Column(heading, justify="right") for heading in headings)
    table = Table(first, *columns, box=None, pad_edge=False, header_style="dim")
    for line in lines:
        table.add_row(*line)
    _console.print(f"\n{caption(results, name)}", style="bold")
    _console.print(table)
    for who, each in runs.items():
        for error in dict.fromkeys(run["error"] for run in each if "error" in run):
            _console.print(f"FAILED  {who}: {error}", style="red")


def cell(values: list[float], spread: bool = False) -> str:
    if not values:
        return "-"
    extremes = f" ({number(min(values))}-{number(max(values))})" if spread and len(values) > 1 else ""
    return number(median(values)) + extremes


def show_verdicts(results: Results, verdicts: list[dict[str, Any]]) -> None:
    _console.print()
    for verdict in verdicts:
        word, style = {True: ("holds ", "green"), False: ("MISSED", "bold red"), None: ("-     ", "dim")}[
            verdict["holds"]
        ]
        found = verdict.get("why") or number(verdict["value"])
        loop = f"; the bare loop: {number(verdict['loop'])}" if "loop" in verdict else ""
        _console.print(f"{word}  {verdict['target']} ({verdict['wanted']}): {found}{loop}", style=style)
    _console.print(scale_remark(results))


def scale_remark(results: Results) -> str:
    scaled = [name for name, scenario in results.scenarios.items() if scenario["scale"] != 1]
    return f"Not at the sizes that the targets name: {', '.join(scaled)}." if scaled else ""
