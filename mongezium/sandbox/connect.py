"""One real Kafka Connect worker, and the plugins that Mongezium is compared with."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from zipfile import ZipFile

import httpx

from mongezium.errors import Fault
from mongezium.sandbox.kafka import DEFAULT_VERSION, LOG4J, LOGGING_JARS
from mongezium.sandbox.maven import java, maven_jars
from mongezium.sandbox.process import HOST, Command
from mongezium.sandbox.service import Service

DEBEZIUM_VERSION = "3.6.1.Final"
MONGODB_CONNECTOR_VERSION = "2.0.1"

_JSON = "org.apache.kafka.connect.json.JsonConverter"
_SMALL_WORKER = {
    "key.converter": _JSON,
    "value.converter": _JSON,
    "key.converter.schemas.enable": "false",
    "value.converter.schemas.enable": "false",
    "config.storage.replication.factor": 1,
    "offset.storage.replication.factor": 1,
    "status.storage.replication.factor": 1,
    "offset.storage.partitions": 1,
    "status.storage.partitions": 1,
    # Otherwise a restarted worker may wait five minutes for its former self.
    "scheduled.rebalance.max.delay.ms": 0,
}
# Maven brings these with a plugin, but the worker has its own.
_PROVIDED = ("connect-api-", "kafka-clients-", "slf4j-api-")
_MANIFESTS = "META-INF/services/org.apache.kafka.connect."


def connect_jars(version: str = DEFAULT_VERSION) -> Path:
    parts = (f"org.apache.kafka:connect-{part}:{version}" for part in ("runtime", "json", "transforms"))
    return maven_jars(*parts, *LOGGING_JARS)


def debezium_plugin(version: str = DEBEZIUM_VERSION) -> Path:
    """Debezium's MongoDB connector and transforms."""
    return maven_jars(f"io.debezium:debezium-connector-mongodb:{version}")


def mongodb_plugin(version: str = MONGODB_CONNECTOR_VERSION) -> Path:
    """MongoDB's own source and sink connectors."""
    return maven_jars(f"org.mongodb.kafka:mongo-kafka-connect:{version}")


def runtime_for(mongodb_connector_version: str) -> str:
    """A Kafka Connect that can run that version. Those before 1.14.1 use a class that later Kafka clients hide."""
    return "3.7.2" if _numbers(mongodb_connector_version) < (1, 14, 1) else DEFAULT_VERSION


class Connect(Service):
    """Each of `plugins` is a folder of jars. `properties` override the worker's settings.

    The worker is alone in a new group, and the names of its three internal topics start with `group`.
    A `standalone` one has neither, and starts connectors sooner, but forgets them when it stops.
    """

    name = "Connect"

    def __init__(
        self,
        bootstrap: str,
        plugins: Sequence[Path] = (),
        *,
        heap: str = "1g",
        properties: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = (),
        version: str = DEFAULT_VERSION,
        standalone: bool = False,
    ) -> None:
        self.bootstrap = bootstrap
        self.version = version
        self.group = f"connect-{uuid.uuid4().hex[:8]}"
        self._plugins = plugins
        self._standalone = standalone
        self._properties = dict(properties or {})
        self._jvm_options = (f"-Xmx{heap}", "-XX:+ExitOnOutOfMemoryError", *jvm_options)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def pid(self) -> int:
        return self.process.pid

    def create(self, name: str, config: Mapping[str, object]) -> None:
        """Create the connector, or replace its settings. Its task starts a moment later."""
        text = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in config.items()}
        self.request("PUT", f"{_path(name)}/config", text)

    def delete(self, name: str) -> None:
        self.request("DELETE", _path(name))

    def running(self, name: str) -> bool:
        """Whether the connector and its tasks run. Raises with the trace if one has failed."""
        reply = self._send("GET", f"{_path(name)}/status")
        if reply.status_code == httpx.codes.NOT_FOUND:
            return False
        status = _body(reply)
        parts = [status["connector"], *status["tasks"]]
        for part in parts:
            if part["state"] == "FAILED":
                causes = [line for line in part.get("trace", "").splitlines() if not line.startswith("\t")]
                raise Fault("sandbox_server", f"Connector {name} failed: {' '.join(causes)}", "Correct its settings.")
        return len(parts) > 1 and all(part["state"] == "RUNNING" for part in parts)

    def wait_running(self, name: str, timeout: float = 120) -> None:
        self.process.wait_until(lambda: self.running(name), timeout)

    def request(self, method: str, path: str, body: object = None) -> Any:
        """The JSON reply of any REST call, or None if it is empty."""
        return _body(self._send(method, path, body))

    def _send(self, method: str, path: str, body: object = None) -> httpx.Response:
        replies: list[httpx.Response] = []

        def answered() -> bool:
            replies[:] = [self._http.request(method, path, json=body)]
            # Connect answers 409 while its group rebalances.
            return replies[0].status_code != httpx.codes.CONFLICT

        self.process.check_running()
        try:
            self.process.wait_until(answered, 60)
        except httpx.HTTPError as error:
            raise Fault("sandbox_server", f"Connect did not answer {method} {path}: {error}.", "Try again.") from None
        return replies[0]

    def _prepare(self) -> Command:
        self._http = self._cleanup.enter_context(httpx.Client(base_url=self.url, timeout=100, trust_env=False))
        plugins = self.directory / "plugins"
        plugins.mkdir()
        declared = [_install(folder, plugins / str(number)) for number, folder in enumerate(self._plugins)]
        settings = {
            **_SMALL_WORKER,
            **{f"{kind}.storage.topic": f"{self.group}.{kind}" for kind in ("config", "offset", "status")},
            "bootstrap.servers": self.bootstrap,
            "group.id": self.group,
            **({"offset.storage.file.filename": self.directory / "offsets"} if self._standalone else {}),
            "listeners": self.url,
            "plugin.path": plugins,
            # Scanning every class takes seconds, and is needed only for a plugin without manifests.
            "plugin.discovery": "service_load" if all(declared) else "only_scan",
            **self._properties,
        }
        mode = "Standalone" if self._standalone else "Distributed"
        config, log_config = self.directory / "worker.properties", self.directory / "log4j2.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        log_config.write_text(LOG4J)
        return [
            java(),
            *self._jvm_options,
            "-Djava.net.preferIPv4Stack=true",
            *(f"-Djava.io.tmpdir={self.directory}", f"-Dlog4j2.configurationFile={log_config}"),
            *("-cp", str(connect_jars(self.version) / "*"), f"org.apache.kafka.connect.cli.Connect{mode}"),
            config,
        ]

    def _serving(self) -> bool:
        has_health = _numbers(self.version) >= (3, 9)
        try:
            return self._http.get("/health" if has_health else "/connectors", timeout=15).is_success
        except httpx.HTTPError:
            return False


def _install(source: Path, folder: Path) -> bool:
    """Link a plugin's jars into `folder`, and return whether they declare what they hold."""
    jars = [jar for jar in source.absolute().glob("*.jar") if not jar.name.startswith(_PROVIDED)]
    if not jars:
        raise Fault("sandbox_option", f"The plugin {source} holds no jar.", "Name a folder of jars.")
    folder.mkdir()
    declared = False
    for jar in jars:
        (folder / jar.name).symlink_to(jar)
        with ZipFile(jar) as archive:
            declared |= any(name.startswith(_MANIFESTS) for name in archive.namelist())
    return declared


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(each) for each in version.split(".") if each.isdigit())


def _path(name: str) -> str:
    return f"/connectors/{quote(name, safe='')}"


def _body(reply: httpx.Response) -> Any:
    if reply.is_error:
        what = f"{reply.request.method} {reply.request.url.path}"
        raise Fault("sandbox_server", f"Connect refused {what}: {reply.text}", "Correct what it names.")
    return reply.json() if reply.content else None
