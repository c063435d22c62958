"""The command line of `make test-peers`."""

import argparse
import logging
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import httpx

from mongezium.errors import Fault
from peers import report
from peers.addresses import ForeignAddress
from peers.batch import Stuck, log
from peers.case import Case
from peers.cases import chains, debezium, mongo_kafka, samples
from peers.run import compare
from peers.servers import Servers, plugins_for

_TESTDATA = "MONGEZIUM_TESTDATA"


def _arguments() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser("python -m peers", description="Compares Mongezium with the real connectors.")
    parser.add_argument("--case", nargs="+", default=["*"], metavar="NAME", help="only these; * and ? are wildcards")
    parser.add_argument("--seed", type=int, default=1, help="of the random chains of transforms")
    parser.add_argument("--chains", type=int, default=chains.USUAL_COUNT, help="how many of them")
    parser.add_argument("--unnamed", action="store_true", help="do not tell Mongezium the real connector's version")
    parser.add_argument("--list", action="store_true", help="print the cases' names, and run nothing")
    parser.add_argument("--keep", action="store_true", help="keep the logs and records of a run that passes")
    arguments = parser.parse_args()
    cases = [*debezium.CASES, *mongo_kafka.CASES, *(chains.draw(arguments.seed, n) for n in range(arguments.chains))]
    cases += [each for each in map(chains.named, arguments.case) if each and each not in cases]
    if root := os.environ.get(_TESTDATA):
        if not (found := samples.load(Path(root) / "connectors")):
            parser.error(f"{_TESTDATA} names {root}, which has no configs in connectors/. Correct it, or unset it.")
        cases = [*found, *cases]
    else:
        print(f"!!! THE SAMPLE CONFIGS ARE NOT CHECKED: {_TESTDATA} is not set. !!!", file=sys.stderr)
    for pattern in arguments.case:
        if not any(_is_called(case, pattern) for case in cases):
            parser.error(f"No case is called {pattern}. --list prints the names.")
    chosen = [case for case in cases if any(_is_called(case, pattern) for pattern in arguments.case)]
    return arguments, [replace(case, named=False) for case in chosen] if arguments.unnamed else chosen


def _is_called(case: Case, pattern: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in (case.name, *case.twins))


def _log_to(folder: Path) -> None:
    terminal, timeline = logging.StreamHandler(), logging.FileHandler(folder / "run.log")
    terminal.setLevel(logging.INFO)
    log.setLevel(logging.DEBUG)
    for handler in (terminal, timeline):
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)


def main() -> int:
    arguments, cases = _arguments()
    if arguments.list:
        print("\n".join(" ".join((case.name, case.version, *case.twins)) for case in cases))
        return 0
    folder = Path(tempfile.mkdtemp(prefix="mongezium-peers-"))
    _log_to(folder)
    log.info("Starting the servers for %d cases. Logs go to %s", len(cases), folder)
    verdicts = []
    try:
        # A version that cannot be had should end the run now.
        plugins_for(cases)
        with Servers(folder) as servers:
            for verdict in compare(servers, cases):
                verdicts.append(verdict)
                report.keep(verdict, folder)
                print(report.line(verdict), flush=True)
    except (Fault, Stuck, ForeignAddress, httpx.HTTPError) as error:
        log.error("The run ended after %d of %d cases: %s", len(verdicts), len(cases), error)
        return 2
    print(report.summary(verdicts))
    failed = [each.case.name for each in verdicts if not each.passed]
    if failed:
        print(f'To run one again: make test-peers ARGS="--case {failed[0]}"')
    if failed or arguments.keep:
        log.info("The logs, and each case's records, are kept in %s", folder)
    else:
        shutil.rmtree(folder)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
