"""The connector that runs on Kafka Connect."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

from mongezium.connect import CLASS, Config, find_plugin
from mongezium.connect.masking import is_sensitive
from mongezium.connect.offsets import Dialect, Json, Offset
from mongezium.connect.plugin import VERSION
from mongezium.errors import Fault
from mongezium.errors.redaction import remember_property, remember_url
from mongezium.migrate.remote import Refused, Remote, Status
from mongezium.registry.formats.versions import numbers_of

# A task's last offset may be stored a moment after its status has gone.
_SETTLE_SECONDS = 1.0
# How long a task must have run to count as started: it reads its offset only once it is RUNNING.
_STARTED_SECONDS = 3.0
# Anywhere in a topic's name, since a router renames these too.
_HEARTBEATS = re.compile("__debezium-heartbeat|__mongodb_heartbeats")


class OldConnector(Remote):
    title = "Kafka Connect"
    address_cure = "Give --from the address of Kafka Connect's REST API, such as http://connect:8083."
    login_cure = "Put its login in the address, as http://user:password@host:8083, and that in MONGEZIUM_MIGRATE_FROM."
    conflicts_pass = True

    def require(self) -> Status:
        if status := self.status():
            return status
        names = ", ".join(sorted(self.ask(list[str], "GET", "/connectors"))[:20]) or "none"
        cause = f"Kafka Connect at {self.url} has no connector {self.name}."
        raise Fault("migrate_no_connector", cause, f"Name one of those that it has: {names}.")

    def versioned_config(self) -> Config:
        """With the version of the plugin that runs it, where that can be told. Its secrets are hidden from now on."""
        config = self.config()
        for name in filter(is_sensitive, config):
            remember_url(config[name])
            remember_property(name, config[name])
        # This may be a range, which says too little.
        named = config.pop(VERSION, None)
        for version in self._versions(config, named):
            with suppress(ValueError):
                numbers_of(version := version.removeprefix("r"))
                return config | {VERSION: version}
        return config

    def topics(self, config: Config) -> list[str]:
        """Those that it has written documents to. A worker may be set not to keep track of them."""
        try:
            listed = self.ask(dict[str, dict[str, list[str]]], "GET", f"{self._path}/topics")
        except Refused:
            return []
        named = {text.strip() for name, text in config.items() if name.endswith((".topic.name", ".heartbeat.name"))}
        heartbeats = (config.get(name, "").strip() for name in ("topic.heartbeat.prefix", "heartbeat.topics.prefix"))
        prefixes = tuple(f"{each}." for each in heartbeats if each)
        transactions = (config.get("topic.prefix", ""), config.get("topic.transaction", "transaction"))
        named.add(config.get("topic.delimiter", ".").join(transactions))
        topics = (topic for each in listed.values() for topic in each.get("topics", ()))
        return [each for each in topics if not (each in named or each.startswith(prefixes) or _HEARTBEATS.search(each))]

    def offsets(self, query: str = "") -> list[Offset]:
        with self._needing("stop a connector or show its offsets", "3.5"):
            return super().offsets(query)

    def set_offsets(self, offsets: list[Offset], query: str = "") -> None:
        with self._needing("change a connector's offsets", "3.6"):
            super().set_offsets(offsets, query)

    def offsets_in_use(self, dialect: Dialect, partition: Json | None) -> list[Offset]:
        """`partition` is our spelling of its partition, if we have one."""
        stored = [each for each in self.offsets() if each[1]]
        if dialect.is_debezium and not partition and len({each.get("server_id") for each, _ in stored}) == 1:
            partition = {"server_id": stored[0][0].get("server_id")}
        if found := dialect.in_use(stored, partition or {}):
            return found
        if stored[1:] and not (dialect.is_debezium and partition):
            cause = f"Connector {self.name} has {len(stored)} offsets, and it is not clear which of them is in use."
            raise Fault("migrate_offset", cause, "Name it with --set offset.partition.name=... or topic.prefix=...")
        # MongoDB's connector names its partition after the hosts, which may have other names here.
        return stored if dialect.is_mongo_kafka else []

    def stop(self) -> None:
        super().stop()
        seen = [self.offsets()]

        def settled() -> bool:
            time.sleep(_SETTLE_SECONDS)
            seen.append(self.offsets())
            return seen[-1] == seen[-2]

        self.wait_for(settled, "is stopped, and its offset still moves")

    def await_running(self) -> None:
        since = time.monotonic()

        def started() -> bool:
            nonlocal since
            status = self.require()
            if status.failure:
                cause = f"Connector {self.name} has failed on Kafka Connect: {status.failure}."
                raise Fault("migrate_start_failed", cause, "Cure that, and run this command again.")
            if not status.is_running:
                since = time.monotonic()
            return time.monotonic() - since >= _STARTED_SECONDS

        self.wait_for(started, "is not running")

    def _versions(self, config: Config, named: str | None) -> Iterator[str]:
        # Since Kafka 4.1 a worker can have several versions of a plugin, and its status tells which one runs.
        status = self.require()
        yield from (each.version for each in (*status.tasks, status.connector) if each.version)
        yield (named or "").strip("[] ")
        plugin, listed = find_plugin(config.get(CLASS, "")), self.ask(list[Json], "GET", "/connector-plugins")
        versions = {str(each.get("version")) for each in listed if plugin and each.get("class") == plugin.class_name}
        yield from versions if len(versions) == 1 else ()

    @contextmanager
    def _needing(self, ability: str, release: str) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            if refusal.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
                raise
            self.require()
            version = self.about().get("version", "")
            raise Fault(
                "migrate_connect_too_old",
                f"Kafka Connect {version} at {self.url} cannot {ability}, which came in {release}.",
                "Upgrade its workers to 3.6 or later; the plugin can stay as it is. Or hand the offset over by hand, "
                "as docs/how-to/migration.md describes.",
            ) from None
