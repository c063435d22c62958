"""A worker's connectors, as Kafka Connect would describe them."""

import time
from collections.abc import Callable
from typing import Any, Literal

from fastapi import HTTPException

from mongezium import __version__
from mongezium.api.parts import part_config
from mongezium.api.shapes import Info, State, Status, TaskState
from mongezium.connect import Config, config_of, masked
from mongezium.errors import TransientFault
from mongezium.worker.admin import Admin
from mongezium.worker.worker import Worker

Json = dict[str, Any]

_PATIENCE_SECONDS = 5.0


class Catalog:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.operations = Admin(worker)

    def names(self) -> list[str]:
        self._await_loading()
        return self.worker.view.names

    def has(self, name: str) -> bool:
        view = self.worker.view
        return name in view.connectors or name in view.broken or name in view.parts

    def catch_up(self) -> None:
        self._await_loading()
        self.operations.catch_up()

    def require(self, name: str, missing: str | None = None, *, current: bool = False) -> None:
        """`current` is for a change, which must see every order that another worker has accepted."""
        if current or not self.has(name):
            self.catch_up()
        if not self.has(name):
            raise HTTPException(404, missing or f"Connector {name} not found")

    def require_mapping(self, name: str) -> None:
        self.require(name, current=True)
        if name in self.worker.view.parts:
            raise HTTPException(
                400, f"Connector {name} reads a topic, not a collection. Set its offsets to read again."
            )

    def is_in_file(self, name: str) -> bool:
        connector = self.worker.view.connectors.get(name)
        return name in self.worker.view.parts or (connector is not None and connector.config is None)

    def config(self, name: str) -> Config:
        """With its secrets."""
        view = self.worker.view
        if connector := view.connectors.get(name):
            return connector.config or config_of(connector.mapping)
        if unit := view.parts.get(name):
            return part_config(unit, name)
        if name not in view.commands.configs:
            raise HTTPException(404, f"Connector {name} not found")
        return view.commands.configs[name]

    def target(self, name: str) -> str:
        return self.worker.view.commands.target(name)

    def info(self, name: str) -> Info:
        config = masked(self.config(name))
        if self.target(name) == "STOPPED":
            return Info(name=name, config=config, tasks=[], type=self._type(name))
        return Info(name=name, config=config, tasks=[{"connector": name, "task": 0}], type=self._type(name))

    def statuses(self) -> dict[str, Status]:
        return {mapping["name"]: self._status(mapping) for mapping in self.worker.status()["mappings"]}

    def status(self, name: str) -> Status:
        if status := self.statuses().get(name):
            return status
        raise HTTPException(404, f"No status found for connector {name}")

    def await_rest(self, name: str) -> bool:
        """Whether a paused or stopped connector's feeds have ended, after a short wait for that."""
        return _wait(lambda: self.worker.is_at_rest(name, self.worker.feeds_of(name)))

    def _status(self, mapping: Json) -> Status:
        name, error = mapping["name"], mapping["error"]
        # The worker of the worst feed is the one whose log explains the state.
        feeds = sorted(mapping["feeds"], key=lambda feed: feed["state"] != mapping["state"])
        worker = next((feed["worker"] for feed in feeds if feed["worker"]), self.worker.address)
        state = self.target(name)
        if state != "RUNNING" and not self.worker.is_at_rest(name, feeds):
            # Clients wait for this state before they take the offsets elsewhere.
            state = "UNASSIGNED"
        connector = State(state=state, worker_id=worker, version=__version__)
        task = TaskState(id=0, state=mapping["state"], worker_id=worker, version=__version__)
        if error:
            task["trace"] = f"{error['cause']} {error['cure']}"
            if name in self.worker.view.broken:
                connector.update({"state": "FAILED", "trace": task["trace"]})
        return Status(
            name=name, connector=connector, tasks=[] if task["state"] == "STOPPED" else [task], type=self._type(name)
        )

    def _type(self, name: str) -> Literal["source", "sink"]:
        return "sink" if name in self.worker.view.parts else "source"

    def _await_loading(self) -> None:
        if not _wait(lambda: self.worker.loaded):
            cause = "This worker has not read its connectors from Kafka yet."
            fault = self.worker.coordinator.fault
            if fault:
                raise TransientFault(fault.code, f"{cause} {fault.cause}", fault.cure)
            raise TransientFault("not_loaded", cause, "Try again; if it lasts, check the brokers.")


def _wait(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
