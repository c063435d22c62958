"""What the worker knows of a task, whichever kind it is."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Generic, TypeVar

from mongezium.delivery.status import FeedStatus, GroupStatus
from mongezium.mongo.oplog import Oplog
from mongezium.registry import MongoSettings

Spec = TypeVar("Spec")


class Loop(threading.Thread):
    """A thread that shows that it is not stuck."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.alive_at = time.monotonic()

    def beat(self) -> None:
        self.alive_at = time.monotonic()


class Task(Loop, ABC, Generic[Spec]):
    """Work that one worker does at a time, under one transactional id. Every method returns at once."""

    stopping = False
    # Whether it keeps unsent changes in this worker's spool, if there is one.
    spools = False

    @abstractmethod
    def want(self, spec: Spec, complete: bool) -> None:
        """Work to this from now on. `complete` is false while more may yet turn up, such as a pattern's feeds."""

    def stop(self) -> None:
        self.stopping = True

    @abstractmethod
    def statuses(self, oplogs: Mapping[MongoSettings, Oplog]) -> list[FeedStatus]: ...

    def group_status(self) -> GroupStatus | None:
        return None

    def loops(self) -> list[Loop]:
        """Its threads that must live for as long as it does."""
        return [self]

    def feed_ids(self) -> list[str]:
        """The feeds that it has, even those on their way out."""
        return []

    def stopping_connectors(self) -> set[str]:
        """The connectors that may still commit, though their own statuses do not show it."""
        return set()

    def connections(self) -> set[MongoSettings]:
        """Those of the worker's shared connections that it uses."""
        return set()

    @property
    @abstractmethod
    def has_fenced(self) -> bool:
        """Whether it has taken its transactional id since it started."""
