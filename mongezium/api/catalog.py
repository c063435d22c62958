"""A worker's connectors, as Kafka Connect would describe them."""

import time
from collections.abc import Callable

from fastapi import HTTPException

from mongezium import __version__
from mongezium.api.shapes import Info, State, Status, TaskId, TaskState
from mongezium.connect import masked
from mongezium.errors import TransientFault
from mongezium.worker.admin import Admin
from mongezium.worker.admin.connectors import ConnectorAdmin
from mongezium.worker.status import ConnectorStatus

EDIT_THE_FILE = "Edit that file; the worker applies it without a restart."

_PATIENCE_SECONDS = 5.0


class Catalog:
    def __init__(self, admin: Admin) -> None:
        self.admin = admin

    def names(self) -> list[str]:
        self._await_loading()
        return self.admin.desired.names

    def catch_up(self) -> None:
        self._await_loading()
        self.admin.catch_up()

    def require(self, name: str, missing: str | None = None, *, current: bool = False) -> ConnectorAdmin:
        """`current` is for a change, which must see every command that another worker has accepted."""
        if current or not self.admin.connector(name):
            self.catch_up()
        return self._connector(name, missing)

    def info(self, name: str) -> Info:
        connector = self._connector(name)
        tasks = [] if connector.target == "STOPPED" else [TaskId(connector=name, task=0)]
        return Info(name=name, config=masked(connector.config()), tasks=tasks, type=connector.type)

    def statuses(self) -> dict[str, Status]:
        found = ((each, self.admin.connector(each.name)) for each in self.admin.statuses())
        return {status.name: self._status(status, connector) for status, connector in found if connector}

    def status(self, name: str) -> Status:
        if status := self.statuses().get(name):
            return status
        raise HTTPException(404, f"No status found for connector {name}")

    def _connector(self, name: str, missing: str | None = None) -> ConnectorAdmin:
        if connector := self.admin.connector(name):
            return connector
        raise HTTPException(404, missing or f"Connector {name} not found")

    def _status(self, status: ConnectorStatus, connector: ConnectorAdmin) -> Status:
        # The worker of the worst feed is the one whose log explains the state.
        feeds = sorted(status.feeds, key=lambda feed: feed.state != status.state)
        worker = next((feed.worker for feed in feeds if feed.worker), self.admin.address)
        # Clients wait for PAUSED or STOPPED before they take the offsets elsewhere.
        reached = connector.target == "RUNNING" or connector.is_at_rest(feeds)
        own = State(state=connector.target if reached else "UNASSIGNED", worker_id=worker, version=__version__)
        task = TaskState(id=0, state=status.state, worker_id=worker, version=__version__)
        if error := status.error:
            task["trace"] = f"{error.cause} {error.cure}"
            if connector.fault:
                own.update({"state": "FAILED", "trace": task["trace"]})
        tasks = [] if status.state == "STOPPED" else [task]
        return Status(name=status.name, connector=own, tasks=tasks, type=connector.type)

    def _await_loading(self) -> None:
        if not wait_briefly(lambda: self.admin.loaded):
            cause = "This worker has not read its connectors from Kafka yet."
            if fault := self.admin.loading_fault:
                raise TransientFault(fault.code, f"{cause} {fault.cause}", fault.cure)
            raise TransientFault("not_loaded", cause, "Try again; if it lasts, check the brokers.")


def wait_briefly(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
