"""What the sandbox's clusters share: several services that start and end together."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self, TypeVar

from mongezium.errors import Fault
from mongezium.sandbox.process import ServerProcess
from mongezium.sandbox.service import Service

T = TypeVar("T")


class Topology(ABC):
    """Entering the context starts every member. Leaving kills them and deletes their data."""

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        self.processes: list[ServerProcess] = []
        try:
            self._assemble()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _start(self, services: Sequence[Service]) -> None:
        """Start them side by side: a member of a quorum is not ready until the others are there."""

        def enter(service: Service) -> None:
            self.processes.append(self._cleanup.enter_context(service).process)

        with ThreadPoolExecutor(len(services)) as pool:
            list(pool.map(enter, services))

    @abstractmethod
    def _assemble(self) -> None:
        """Start the members, join them, and wait until a client could write."""


def eventually(find: Callable[[], T | None], what: str, timeout: float = 90) -> T:
    """Return the first true result of `find`. `what` completes "The sandbox waited for ..."."""
    deadline = time.monotonic() + timeout
    while not (found := find()):
        if time.monotonic() > deadline:
            raise Fault(
                "sandbox_server",
                f"The sandbox waited {timeout:g} s for {what}.",
                "Check that a majority of the members is running, and that the machine has CPU to spare.",
            )
        time.sleep(0.1)
    return found
