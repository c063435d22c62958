"""Compares what a connector would write with the records that another tool has left on its topics."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from mongezium.capture.spec import FeedSpec
from mongezium.connect import Config
from mongezium.connect.offsets import offset_of
from mongezium.connect.translation import partitioner
from mongezium.errors import InvalidRequest
from mongezium.migrate.changes import changed
from mongezium.migrate.proof import Proof
from mongezium.migrate.report import Report
from mongezium.mongo.catalog import inspect_server, list_namespaces
from mongezium.mongo.connection import Connections
from mongezium.worker.desired.feeds import desired_feeds
from mongezium.worker.loading import connector_from
from mongezium.worker.worker import Worker

_REGARDLESS = "To go on regardless, send this request with `?force=true`."


def compare(worker: Worker, name: str, config: Config, topics: Collection[str]) -> Report:
    """For a connector that need not exist here. Raises `RegistryError` if its config is refused."""
    registry = worker.file.registry
    connector = connector_from(name, config, registry)
    with _connections() as connections:
        client, mapping = connections[connector.mongo], connector.mapping
        now = inspect_server(client).high_water_mark
        listed = {connector.mongo: list_namespaces(client) if mapping.namespace_pattern else []}

        def feeds_for(each: Config) -> list[FeedSpec]:
            desired = desired_feeds([connector_from(name, each, registry)], listed, registry.name)
            if fault := desired.faults.get(name):
                raise InvalidRequest(str(fault))
            return list({spec.base: spec for spec in desired.of(name)}.values())

        feeds = feeds_for(config)
        report = Proof(worker.coordinator.store.cluster, connections, feeds, topics).learn(config, feeds_for)
    report.warnings = list(connector_from(name, changed(config, report.learned), registry).warnings)
    report.partition = partitioner(config)(feeds[0].namespace, feeds[0].topic) if feeds else None
    report.start = offset_of(now) if mapping.snapshot == "never" and not mapping.start_at else None
    return report


def check_keys(worker: Worker, name: str, feeds: list[FeedSpec]) -> str | None:
    """Raises `InvalidRequest` if these feeds would move another tool's keys. Returns what could not be proven."""
    with _connections() as connections:
        # What a pipeline makes of a record cannot be found out without its side effects.
        feeds = [each for each in feeds if not each.mapping.pipeline]
        proof = Proof(worker.coordinator.store.cluster, connections, feeds)
        proof.leave_out_taken_over()
        report = proof.report(feeds)
    if moves := report.moves:
        topic, first = moves[0]
        raise InvalidRequest(
            f"Connector {name} would not keep the keys and partitions of the records on topic {topic}: {first.text}. "
            "That cannot be undone. Give it the old worker's `key.converter` with its options, and the old "
            f"connector's version as `connector.plugin.version`; `mongezium migrate` finds both. {_REGARDLESS}"
        )
    unproven = [each.topic for each in report.topics if each.sampled and not each.keys]
    return f"No key could be compared with those on {', '.join(unproven[:10])}" if unproven else None


@contextmanager
def _connections() -> Iterator[Connections]:
    connections = Connections()
    try:
        yield connections
    finally:
        connections.keep_only(set())
