"""The servers of a run, all private and on loopback."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from pymongo import MongoClient

from mongezium.sandbox import Kafka, MongoDB
from mongezium.sandbox.connect import Connect, debezium_plugin, mongodb_plugin, runtime_for
from mongezium.sandbox.kafka import DEFAULT_VERSION, QUICK_JVM
from mongezium.sandbox.light_registry import StandIn
from mongezium.sandbox.process import HOST
from peers import avro
from peers.addresses import PASSWORD, USER, Addresses
from peers.case import DEBEZIUM, MONGO_KAFKA, NEWEST, Case
from peers.documents import Document
from peers.records import Topics
from peers.sides import Real, worker

_PLUGINS = {DEBEZIUM: debezium_plugin, MONGO_KAFKA: mongodb_plugin}
_BROKER = {"num.partitions": 3}
_CONNECT = {
    # Kafka's own defaults, which Mongezium assumes for a config that names no converter.
    "key.converter.schemas.enable": "true",
    "value.converter.schemas.enable": "true",
    "offset.flush.interval.ms": 500,
    # It is frozen during the writes.
    "session.timeout.ms": 120_000,
    "rebalance.timeout.ms": 120_000,
}


def plugins_for(cases: Sequence[Case]) -> list[Path]:
    versions = sorted({(case.connector, case.version) for case in cases})
    plugins = [_PLUGINS[connector](version) for connector, version in versions]
    return [*plugins, avro.plugin()] if any(avro.roles(case.config) for case in cases) else plugins


class Servers:
    """The logs of Mongezium and of each Connect go to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.mongo = MongoDB()
        self._kafkas = Kafka(properties=_BROKER), Kafka(properties=_BROKER)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            with ThreadPoolExecutor() as pool:
                list(pool.map(stack.enter_context, (self.mongo, *self._kafkas)))
            self.client: MongoClient[Document] = stack.enter_context(MongoClient(self.mongo.uri))
            self.client.admin.command("createUser", USER, pwd=PASSWORD, roles=["root"])
            self.schemas = stack.enter_context(StandIn())
            registry = f"{HOST}:{self.schemas.server_port}"
            self.for_real, self.for_ours = (Addresses(self.mongo.address, x.bootstrap, registry) for x in self._kafkas)
            self.ours = stack.enter_context(worker(self.folder, self.mongo.uri, self.for_ours.kafka))
            self._real_topics = stack.enter_context(closing(Topics(self.for_real.kafka, "connect-")))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextmanager
    def real(self, cases: Sequence[Case]) -> Iterator[Real]:
        """A Connect that can run these, which have one version of each connector."""
        runtime = next((runtime_for(each.version) for each in cases if each.connector == MONGO_KAFKA), DEFAULT_VERSION)
        with Connect(
            self.for_real.kafka,
            plugins_for(cases),
            properties=_CONNECT,
            jvm_options=[each for each in QUICK_JVM if not each.startswith("-Xmx")],
            version=runtime,
            # An older Debezium reconfigures its tasks as it starts, which can deadlock a standalone worker.
            standalone=all(each.version == NEWEST[each.connector] for each in cases),
        ) as connect:
            try:
                yield Real(self._real_topics, connect)
            finally:
                (self.folder / f"{connect.group}.log").write_text(connect.process.log)
