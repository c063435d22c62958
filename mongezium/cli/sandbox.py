"""`mongezium sandbox`: a local MongoDB and Kafka to try things on."""

import json
import logging
import shlex
import signal
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from mongezium.faults import Fault
from mongezium.sandbox import Kafka, MongoDB, kafka, mongodb


def sandbox(
    mongodb_version: Annotated[str, typer.Option(help="MongoDB release series.")] = mongodb.DEFAULT_VERSION,
    kafka_version: Annotated[str, typer.Option(help="Apache Kafka 4 release.")] = kafka.DEFAULT_VERSION,
    as_json: Annotated[bool, typer.Option("--json", help="Print the addresses as one line of JSON.")] = False,
) -> None:
    """Run a throwaway MongoDB and Kafka on this machine until Ctrl-C."""
    _show_downloads()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        with (
            suppress(KeyboardInterrupt),
            MongoDB(mongodb_version) as database,
            Kafka(kafka_version) as broker,
        ):
            typer.echo(_as_json(database, broker) if as_json else _as_text(database, broker))
            while True:
                database.process.check_running()
                broker.process.check_running()
                time.sleep(0.5)
    except Fault as fault:
        typer.echo(str(fault), err=True)
        raise typer.Exit(2 if fault.code == "sandbox_option" else 1) from None


def _show_downloads() -> None:
    log = logging.getLogger("mongezium.sandbox")
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    log.propagate = False


def _as_json(database: MongoDB, broker: Kafka) -> str:
    return json.dumps({"mongodb_uri": database.uri, "kafka_bootstrap_servers": broker.bootstrap})


def _as_text(database: MongoDB, broker: Kafka) -> str:
    return (
        f"MongoDB {database.version} and Apache Kafka {broker.version} are running. In another terminal:\n\n"
        f"  export MONGODB_URI={shlex.quote(database.uri)}\n"
        f"  export KAFKA_BOOTSTRAP_SERVERS={broker.bootstrap}\n\n"
        "Ctrl-C stops both and deletes their data."
    )
