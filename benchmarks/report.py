"""Results as text: a table for each scenario, and the verdicts."""

from statistics import median
from typing import Any

from rich.console import Console
from rich.table import Table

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
    "records": ("records", False),
}
_console = Console(markup=False, highlight=False, emoji=False, width=160)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def show_scenario(results: Results, name: str) -> None:
    scenario, runs = results.scenarios[name], results.runs(name)
    figures = [figure for figure in _COLUMNS if any(results.values(name, who, figure) for who in runs)]
    table = Table("median (lowest-highest)", "runs", box=None, pad_edge=False, header_style="dim")
    for figure in figures:
        table.add_column(_COLUMNS[figure][0], justify="right")
    for who, each in runs.items():
        cells = (_cell(results.values(name, who, figure), _COLUMNS[figure][1]) for figure in figures)
        table.add_row(who, str(sum("error" not in run for run in each)), *cells)
    _console.print(f"\n{scenario['title']}. {scenario['note']}".rstrip(), style="bold")
    _console.print(table)
    for who, each in runs.items():
        for error in dict.fromkeys(run["error"] for run in each if "error" in run):
            _console.print(f"FAILED  {who}: {error}", style="red")


def _cell(values: list[float], spread: bool) -> str:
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
        _console.print(f"{word}  {verdict['target']} ({verdict['wanted']}): {found}", style=style)
    if scaled := [name for name, scenario in results.scenarios.items() if scenario["scale"] != 1]:
        _console.print(f"Not at the sizes that the targets name: {', '.join(scaled)}")
