"""The figures, and whether the targets hold."""

from rich.console import Console
from rich.table import Table

from benchmarks.measuring import Result

MIN_RATIO = 0.6
MAX_MEGABYTES = 256


def report(title: str, events: int, baseline: Result, worker: Result) -> bool:
    console = Console(highlight=False, markup=False)
    console.print(f"\n{title}\n", style="bold")
    console.print(_table([baseline, worker], baseline), "")
    ratio, megabytes = worker.timing.rate / baseline.timing.rate, (worker.peak_bytes or 0) / 1e6
    targets = {
        f"at least {MIN_RATIO} of the bare cursor's rate: {ratio:.3f}": ratio >= MIN_RATIO,
        f"under {MAX_MEGABYTES} MB: {megabytes:.0f} MB": 0 < megabytes < MAX_MEGABYTES,
        f"{events:,} committed records: {worker.delivered:,}": worker.delivered == baseline.delivered == events,
    }
    for target, holds in targets.items():
        console.print(f"{'holds ' if holds else 'MISSED'}  {target}", style="green" if holds else "bold red")
    return all(targets.values())


def _table(results: list[Result], baseline: Result) -> Table:
    table = Table("", box=None, pad_edge=False, header_style="dim")
    for heading in ("events/s", "ratio", "drain", "start-up", "peak RSS", "records"):
        table.add_column(heading, justify="right")
    for result in results:
        timing = result.timing
        table.add_row(
            result.contestant,
            f"{timing.rate:,.0f}",
            f"{timing.rate / baseline.timing.rate:.2f}",
            f"{timing.drain_seconds:.1f} s",
            f"{timing.startup_seconds:.1f} s",
            f"{result.peak_bytes / 1e6:.0f} MB" if result.peak_bytes else "-",
            f"{result.delivered:,}",
        )
    return table
