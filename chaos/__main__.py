"""The command line of `make chaos`."""

import argparse
import json
import logging
import shutil
import sys
import tempfile
from pathlib import Path

from chaos.faults import KINDS
from chaos.run import Stuck, log, run
from chaos.servers import KAFKA_VERSION, Servers
from mongezium.faults import Fault


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m chaos", description="Checks delivery under a seeded mix of faults.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--topology", choices=("replica-set", "sharded"), default="replica-set")
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--kafka-version", default=KAFKA_VERSION)
    parser.add_argument("--sabotage", choices=("lose", "repeat", "reorder"), help="break the worker on purpose")
    names = [kind.name for kind in KINDS]
    parser.add_argument("--without", action="append", default=[], choices=names, help="leave this fault out")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.faults < 0:
        parser.error("--faults cannot be negative")
    return arguments


def _log_to(folder: Path) -> None:
    terminal, timeline = logging.StreamHandler(), logging.FileHandler(folder / "faults.log")
    terminal.setLevel(logging.INFO)
    log.setLevel(logging.DEBUG)
    for handler in (terminal, timeline):
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)


def main() -> int:
    arguments = _arguments()
    folder = Path(tempfile.mkdtemp(prefix="mongezium-chaos-"))
    _log_to(folder)
    log.info("Starting the servers. Logs go to %s", folder)
    try:
        with Servers(arguments.topology, arguments.brokers, arguments.kafka_version) as servers:
            report = run(servers, folder, arguments.seed, arguments.faults, arguments.sabotage, arguments.without)
    except (Stuck, Fault) as error:
        log.error("%s", error)
        return 1
    print(json.dumps(report.summary(), indent=2) if arguments.json else report.text())
    if report.passed and not arguments.keep:
        shutil.rmtree(folder)
    else:
        (folder / "findings.json").write_text(json.dumps(report.verdict.findings, indent=2))
        log.info("The logs are kept in %s", folder)
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
