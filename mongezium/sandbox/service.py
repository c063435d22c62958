"""What the sandbox's services share: one server process, its folder and its ports."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from mongezium.sandbox.process import Command, Port, Scratch, ServerProcess


class Service(ABC):
    """Entering the context starts it. Leaving kills it and deletes its data."""

    name: str
    directory: Path
    process: ServerProcess
    port: int

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        try:
            scratch = Scratch(self.name.lower())
            self._cleanup.callback(scratch.close)
            self.directory = scratch.path
            self.port = (port := self._reserve_port()).number
            self.process = ServerProcess(self.name, self._prepare(), self.directory / "log", ready=port.accepts)
            self._cleanup.callback(self.process.kill)
            self.process.start()
            self._initialise()
            self.process.wait_until(self._serving)
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        """Start again after `stop` or `kill`, on the same port and data, and wait until it serves."""
        self.process.start()
        self.process.wait_until(self._serving)

    def stop(self) -> None:
        self.process.stop()

    def kill(self) -> None:
        self.process.kill()

    def freeze(self) -> None:
        self.process.freeze()

    def thaw(self) -> None:
        self.process.thaw()

    def _reserve_port(self) -> Port:
        port = Port()
        self._cleanup.callback(port.close)
        return port

    @abstractmethod
    def _prepare(self) -> Command:
        """Fetch the program, write its files, and return its command line."""

    def _initialise(self) -> None:  # noqa: B027
        """Do what is needed once, after the first start."""

    @abstractmethod
    def _serving(self) -> bool:
        """Whether a client could write now."""
