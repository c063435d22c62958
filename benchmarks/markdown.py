"""Prints the results of `python -m benchmarks --out` as the Markdown tables of the page on performance."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.report import caption, cell, number, rows, scale_remark
from benchmarks.results import Results
from benchmarks.targets import PEERS, SAME_CONFIGS, verdicts
from mongezium.errors import Fault

_RACES = ("inserts", "updates", "snapshot", "small-documents", "large-documents")
_DEFAULT = "mongezium default"
_WORDS = {True: "holds", False: "missed", None: "not judged"}

Table = list[list[str]]


def page(results: Results) -> str:
    sections = [("Beside the real connectors", _beside_peers(results)), ("Targets", _targets(results))]
    blocks = [f"## {title}\n\n{_text(table)}" for title, table in sections if table[1:]]
    blocks += filter(None, [scale_remark(results)])
    blocks += [
        f"## {name}\n\n{caption(results, name)}\n\n{_text(_with_shares(results, name))}" for name in results.scenarios
    ]
    return "\n\n".join(blocks) + "\n"


def _beside_peers(results: Results) -> Table:
    """The worst ratio comes first."""
    headings = ["Work", "Mongezium, events/s", "Peer", "Its events/s", "Times the peer", "CPU µs/event, and the peer's"]
    return [headings, *(row for _, row in sorted(_comparisons(results)))]


def _comparisons(results: Results) -> Iterator[tuple[float, list[str]]]:
    pairs = [(name, name, "mongezium", list(PEERS)) for name in _RACES]
    pairs += [(scenario, name, f"mongezium {name}", [f"{peer} {name}"]) for scenario, name, peer in SAME_CONFIGS]
    for scenario, work, ours, peers in pairs:
        with suppress(LookupError):
            rate = partial(results.median, scenario, figure="rate")
            peer = max(peers, key=rate)
            ratio = rate(ours) / rate(peer)
            our_rate, its_rate = (cell(results.values(scenario, who, "rate"), spread=True) for who in (ours, peer))
            costs = ", ".join(cell(results.values(scenario, who, "cpu_us")) for who in (ours, peer))
            yield ratio, [work, our_rate, peer.split()[0], its_rate, number(ratio), costs]


def _targets(results: Results) -> Table:
    table = [["Target", "Wanted", "Measured", "The bare loop", ""]]
    for each in verdicts(results):
        loop = number(each["loop"]) if "loop" in each else ""
        found = each.get("why") or number(each["value"])
        table.append([each["target"], each["wanted"], found, loop, _WORDS[each["holds"]]])
    return table


def _with_shares(results: Results, name: str) -> Table:
    headings, *lines = table = rows(results, name)
    if _DEFAULT not in results.runs(name):
        return table

    def share(who: str) -> str:
        try:
            return f"{results.median(name, who, 'rate') / results.median(name, _DEFAULT, 'rate'):.2f}"
        except LookupError:
            return "-"

    return [[*headings, "share of the default"], *([*line, share(line[0])] for line in lines)]


def _text(table: Table) -> str:
    headings, *lines = (f"| {' | '.join(row)} |" for row in table)
    return "\n".join([headings, "|" + "---|" * len(table[0]), *lines])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.markdown", description=__doc__)
    parser.add_argument("results", type=Path)
    try:
        print(page(Results.read(parser.parse_args().results)), end="")
    except Fault as fault:
        sys.exit(str(fault))
