"""The servers of a run, all private and on loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self

from confluent_kafka.admin import AdminClient
from pymongo import MongoClient

from mongezium.sandbox import Kafka, KafkaCluster, MongoDB, Proxy, ReplicaSet, ShardedCluster
from mongezium.sandbox.replica_set import QUICK_NOOPS, SMALL_CACHE_GB

Document = dict[str, Any]

# Not the sandbox's default: a 4.3 broker that is killed can drop a transaction's end marker (KAFKA-20734), and no
# read_committed consumer gets past that offset again.
KAFKA_VERSION = "4.1.2"


class Servers:
    """`source` keeps its whole oplog. `forgetful` keeps 2 MB, so that losing history there spares the rest."""

    def __init__(self, topology: str, brokers: int, kafka_version: str = KAFKA_VERSION) -> None:
        self.topology = topology
        self.source = ShardedCluster(quick_noops=True) if topology == "sharded" else ReplicaSet(quick_noops=True)
        self.forgetful = MongoDB(oplog_mb=2, cache_gb=SMALL_CACHE_GB, extra_args=QUICK_NOOPS)
        self.kafka = KafkaCluster(kafka_version) if brokers > 1 else Kafka(kafka_version, proxied=True)
        self.router_proxy: Proxy | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            with ThreadPoolExecutor() as pool:
                list(pool.map(stack.enter_context, (self.kafka, self.source, self.forgetful)))
            if isinstance(self.source, ShardedCluster):
                self.router_proxy = stack.enter_context(Proxy(self.source.router.port))
            self.client: MongoClient[Document] = stack.enter_context(MongoClient(self.source.uri, w="majority"))
            self.forgetful_client: MongoClient[Document] = stack.enter_context(MongoClient(self.forgetful.uri))
            self.admin = AdminClient(self.kafka_config)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def kafka_config(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.kafka.bootstrap, "log_level": 0, "reconnect.backoff.max.ms": 500}

    @property
    def brokers(self) -> list[Kafka]:
        return self.kafka.brokers if isinstance(self.kafka, KafkaCluster) else [self.kafka]

    @property
    def mongods(self) -> list[MongoDB]:
        return list(self.source.members if isinstance(self.source, ReplicaSet) else self.source.shards)

    @property
    def worker_uri(self) -> str:
        return f"mongodb://{self.router_proxy.address}/" if self.router_proxy else self.source.uri
