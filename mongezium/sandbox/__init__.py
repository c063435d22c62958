"""Real MongoDB and Apache Kafka on loopback, for the demo, the tests and the benchmarks."""

from mongezium.sandbox.kafka import Kafka
from mongezium.sandbox.maven import maven_jars
from mongezium.sandbox.mongodb import MongoDB
from mongezium.sandbox.process import ServerProcess

__all__ = ["Kafka", "MongoDB", "ServerProcess", "maven_jars"]
