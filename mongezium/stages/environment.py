"""Connects a pipeline to the servers that its stages use."""

from collections.abc import Callable

from pymongo.database import Database
from pymongo.errors import OperationFailure

from mongezium.errors import Fault
from mongezium.errors.rules import EVENT_TOO_LARGE, EXPRESSION_FAILED, UNKNOWN, explain
from mongezium.kafka.cluster import Cluster
from mongezium.kafka.lags import consumer_lags
from mongezium.mongo.connection import Client, Connections
from mongezium.registry import MongoSettings, Registry
from mongezium.registry.names import delay_topic
from mongezium.stages.base import Environment, State
from mongezium.stages.evaluation import Evaluator
from mongezium.stages.message import Document


def blames_input(error: OperationFailure) -> bool:
    return explain(error).code in (UNKNOWN, EXPRESSION_FAILED, EVENT_TOO_LARGE, "mongodb_too_old")


def stage_database(registry: Registry, connections: Connections) -> Database[Document]:
    mongo = registry.mongo(registry.stages.connection)
    client = connections[mongo]
    return client[registry.stages.database or mongo.database or client.get_default_database("mongezium").name]


def make_environment(
    registry: Registry,
    connections: Connections,
    cluster: Cluster,
    waiting: Callable[[Fault | None], None],
    state: Callable[[str], State],
) -> Environment:
    """`connections` must be the pipeline's own, since the worker closes those that no feed reads from."""

    def connect(url_or_name: str) -> Client:
        return connections[MongoSettings(url=url_or_name) if "://" in url_or_name else registry.mongo(url_or_name)]

    evaluator = Evaluator(stage_database(registry, connections), blames_input)
    return Environment(evaluator, connect, state, lambda: consumer_lags(cluster), delay_topic(registry.name), waiting)
