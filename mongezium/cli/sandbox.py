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

from mongezium.errors import Fault
from mongezium.sandbox import Kafka, KafkaCluster, MongoDB, ReplicaSet, ShardedCluster, kafka, mongodb
from mongezium.sandbox.topology import Topology

Database = MongoDB | ReplicaSet | ShardedCluster
Brokers = Kafka | KafkaCluster


def sandbox(
    mongodb_version: Annotated[str, typer.Option(help="MongoDB release series.")] = mongodb.DEFAULT_VERSION,
    kafka_version: Annotated[str, typer.Option(help="Apache Kafka 4 release.")] = kafka.DEFAULT_VERSION,
    replica_set: Annotated[bool, typer.Option("--replica-set", help="Three MongoDB members, not one.")] = False,
    sharded: Annotated[bool, typer.Option("--sharded", help="Two MongoDB shards behind a mongos.")] = False,
    kafka_cluster: Annotated[bool, typer.Option("--kafka-cluster", help="Three Kafka brokers, not one.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the addresses as one line of JSON.")] = False,
) -> None:
    """Run a throwaway MongoDB and Kafka on this machine until Ctrl-C."""
    _show_downloads()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        with (
            suppress(KeyboardInterrupt),
            _database(mongodb_version, replica_set, sharded) as database,
            KafkaCluster(kafka_version) if kafka_cluster else Kafka(kafka_version) as broker,
        ):
            typer.echo(_as_json(database, broker) if as_json else _as_text(database, broker))
            while True:
                _check_running(database)
                _check_running(broker)
                time.sleep(0.5)
    except Fault as fault:
        typer.echo(str(fault), err=True)
        raise typer.Exit(2 if fault.code == "sandbox_option" else 1) from None


def _database(version: str, replica_set: bool, sharded: bool) -> Database:
    if replica_set and sharded:
        raise Fault("sandbox_option", "--replica-set and --sharded are two layouts of MongoDB.", "Give one of them.")
    if sharded:
        return ShardedCluster(version)
    return ReplicaSet(version) if replica_set else MongoDB(version)


def _check_running(service: Database | Brokers) -> None:
    """A cluster goes on while any member runs, so that members can be killed to see what follows."""
    processes = service.processes if isinstance(service, Topology) else [service.process]
    if not any(process.running for process in processes):
        processes[0].check_running()


def _show_downloads() -> None:
    log = logging.getLogger("mongezium.sandbox")
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    log.propagate = False


def _as_json(database: Database, broker: Brokers) -> str:
    return json.dumps({"mongodb_uri": database.uri, "kafka_bootstrap_servers": broker.bootstrap})


def _as_text(database: Database, broker: Brokers) -> str:
    return (
        f"MongoDB {database.version} and Apache Kafka {broker.version} are running. In another terminal:\n\n"
        f"  export MONGODB_URI={shlex.quote(database.uri)}\n"
        f"  export KAFKA_BOOTSTRAP_SERVERS={broker.bootstrap}\n\n"
        "Ctrl-C stops both and deletes their data."
    )
