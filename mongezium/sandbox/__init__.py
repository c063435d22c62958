"""Real MongoDB and Apache Kafka on loopback, for the demo, the tests and the benchmarks."""

from mongezium.sandbox.kafka import Kafka
from mongezium.sandbox.kafka_cluster import KafkaCluster
from mongezium.sandbox.maven import maven_jars
from mongezium.sandbox.mongodb import MongoDB
from mongezium.sandbox.process import ServerProcess
from mongezium.sandbox.proxy import Proxy
from mongezium.sandbox.replica_set import ReplicaSet
from mongezium.sandbox.sharded import ShardedCluster

__all__ = ["Kafka", "KafkaCluster", "MongoDB", "Proxy", "ReplicaSet", "ServerProcess", "ShardedCluster", "maven_jars"]
