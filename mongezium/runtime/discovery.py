"""Finds the collections that `namespacePattern` mappings may match, also ones created later."""

import threading
from collections.abc import Callable

from mongezium.faults import Fault
from mongezium.registry import MongoSettings
from mongezium.runtime.plan import Namespace
from mongezium.runtime.policy import Reporter, explain
from mongezium.source.catalog import inspect_server, list_namespaces
from mongezium.source.connection import Connections

_EVERY_SECONDS = 2.0


class Discovery(threading.Thread):
    """Watches one connection. A collection once seen stays listed: its feed must see the drop through."""

    def __init__(self, mongo: MongoSettings, connections: Connections, changed: Callable[[], None]) -> None:
        super().__init__(name="discovery", daemon=True)
        self._mongo = mongo
        self._connections = connections
        self._changed = changed
        self._stopping = threading.Event()
        self._reporter = Reporter("Listing collections")
        self._listed_at: int | None = None
        # Each namespace, with a cluster time at which it was still absent, if there was one.
        self.namespaces: dict[Namespace, int | None] = {}
        self.fault: Fault | None = None

    @property
    def has_listed(self) -> bool:
        return self._listed_at is not None

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._look()
                self.fault = None
                self._reporter.recovered()
            except Exception as error:
                if not self._stopping.is_set():
                    self.fault = explain(error)
                    self._reporter.report(self.fault)
            self._stopping.wait(_EVERY_SECONDS)

    def _look(self) -> None:
        client = self._connections[self._mongo]
        now = inspect_server(client).time
        new = {each: self._listed_at for each in list_namespaces(client) if each not in self.namespaces}
        self.namespaces = self.namespaces | new
        self._listed_at = now
        if new:
            self._changed()
