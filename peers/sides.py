"""The two sides. Each has a broker of its own, so one config gives both the same topics."""

import json
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from mongezium.connect.offsets import token_of
from mongezium.errors import Fault, InvalidRequest
from mongezium.position import time_of
from mongezium.sandbox.connect import Connect
from mongezium.sandbox.process import HOST, Port, ServerProcess
from peers.case import Config
from peers.records import Topics

WORKER_NAME = "peers"
_BAD_CONFIG = '"error_code":400'
# The worker closes an idle connection, which on a busy machine may be just as it is used again.
_NO_REUSE = {"Connection": "close"}


class Side(ABC):
    def __init__(self, topics: Topics) -> None:
        self.topics = topics
        self._refusals: dict[str, str] = {}
        self._status: dict[str, Any] = {}

    def create(self, name: str, config: Config) -> None:
        try:
            self.request("PUT", f"/connectors/{name}/config", config)
        except Fault as fault:
            if _BAD_CONFIG not in fault.cause:
                raise
            self._refusals[name] = fault.cause

    def delete(self, name: str) -> None:
        if name not in self._refusals:
            self.request("DELETE", f"/connectors/{name}")

    def look(self) -> None:
        self._status = self.request("GET", "/connectors?expand=status")

    def failure(self, name: str) -> str | None:
        """As of the last look."""
        status = self._status.get(name, {}).get("status")
        for part in [status["connector"], *status["tasks"]] if status else []:
            if part["state"] == "FAILED":
                return " ".join(re.findall(r"^\S.*", part.get("trace", ""), re.M)) or "FAILED"
        return self._refusals.get(name)

    @abstractmethod
    def request(self, method: str, path: str, body: object = None) -> Any:
        """Raises `Fault` if it is refused."""

    @abstractmethod
    def reached(self, name: str, namespace: str) -> int:
        """The cluster time up to which the connector has delivered that collection."""


class Real(Side):
    def __init__(self, topics: Topics, connect: Connect) -> None:
        super().__init__(topics)
        self.connect = connect

    def request(self, method: str, path: str, body: object = None) -> Any:
        return self.connect.request(method, path, body)

    def reached(self, name: str, namespace: str) -> int:
        for each in self.request("GET", f"/connectors/{name}/offsets")["offsets"]:
            offset = {key: value for key, value in each["offset"].items() if key in ("_id", "resume_token")}
            # An offset from inside a snapshot may have no token.
            with suppress(InvalidRequest):
                return token_of(offset).time
        return 0


class Ours(Side):
    def __init__(self, topics: Topics, process: ServerProcess, http: httpx.Client) -> None:
        super().__init__(topics)
        self.process, self._http = process, http
        self._mappings: dict[str, Any] = {}

    def request(self, method: str, path: str, body: object = None) -> Any:
        self.process.check_running()
        reply = self._http.request(method, path, json=body)
        if reply.is_error:
            raise Fault("sandbox_server", f"{method} {path} was refused: {reply.text}", "Correct what it names.")
        return reply.json() if reply.content else None

    def look(self) -> None:
        super().look()
        self._mappings = {each["name"]: each for each in self.request("GET", "/status")["mappings"]}

    def started(self, name: str) -> bool:
        """Whether its snapshots are complete, and it will deliver every later write."""
        mapping = self._mappings.get(name)
        if not mapping or mapping["state"] in ("UNASSIGNED", "RESTARTING"):
            return False
        return all(feed["phase"] not in ("starting", "snapshot") for feed in mapping["feeds"])

    def reached(self, name: str, namespace: str) -> int:
        feeds = [each for each in self._mappings.get(name, {}).get("feeds", ()) if each["namespace"] == namespace]
        tokens = [each["position"]["resumeToken"] for each in feeds if each["position"]]
        return min((time_of(each["_data"]) for each in tokens), default=0)


@contextmanager
def worker(folder: Path, mongo_uri: str, bootstrap: str) -> Iterator[Ours]:
    registry = folder / "registry.json"
    settings = {"persistence": {"url": mongo_uri}, "stream": {"producer": {"bootstrap.servers": bootstrap}}}
    registry.write_text(json.dumps({"name": WORKER_NAME, "collectionMappings": []} | settings))
    ambient = ("MONGEZIUM_", "MONGODB_", "KAFKA_", "HTTP_PORT")
    env = {name: text for name, text in os.environ.items() if not name.startswith(ambient)}
    with (
        closing(Port()) as port,
        closing(Topics(bootstrap, f"{WORKER_NAME}.")) as topics,
        httpx.Client(base_url=f"http://{HOST}:{port.number}", timeout=120, trust_env=False, headers=_NO_REUSE) as http,
    ):
        command = [sys.executable, "-m", "mongezium", "run", str(registry), "--port", str(port.number)]
        process = ServerProcess("Mongezium", command, folder / "worker.log", ready=port.accepts, env=env)
        try:
            process.start()
            process.wait_until(lambda: http.get("/health").is_success)
            yield Ours(topics, process, http)
        finally:
            process.kill()
