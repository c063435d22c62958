"""A MongoDB replica set of several members, with quick elections."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pymongo
from pymongo.errors import PyMongoError

from mongezium.sandbox.mongodb import DEFAULT_VERSION, REPLICA_SET, MongoDB
from mongezium.sandbox.topology import Topology, eventually

SMALL_CACHE_GB = 0.25
# An idle server advances its change streams only with a no-op write, by default every 10 s.
QUICK_NOOPS = ("--setParameter", "periodicNoopIntervalSecs=1")


class Member(MongoDB):
    """A mongod that waits to be told its replica set."""

    def role(self) -> str | None:
        """Either "primary" or "secondary"; None for one that is neither, or does not answer."""
        if self.process.running:
            with suppress(PyMongoError), pymongo.timeout(2):
                hello = self.command("hello")
                return "primary" if hello["isWritablePrimary"] else "secondary" if hello.get("secondary") else None
        return None

    @contextmanager
    def lagging(self) -> Iterator[None]:
        """Inside the context this secondary answers reads and replicates nothing."""
        self.command("configureFailPoint", "stopReplProducer", mode="alwaysOn")
        try:
            yield
        finally:
            self.command("configureFailPoint", "stopReplProducer", mode="off")

    def _initialise(self) -> None:
        pass

    def _serving(self) -> bool:
        with suppress(PyMongoError), pymongo.timeout(2):
            return bool(self.command("ping"))
        return False


class ReplicaSet(Topology):
    """Each of `members` can be killed, frozen and started again. Fail points are allowed."""

    def __init__(
        self,
        version: str = DEFAULT_VERSION,
        *,
        size: int = 3,
        election_ms: int = 2000,
        oplog_mb: int | None = None,
        quick_noops: bool = False,
        extra_args: Sequence[str] = (),
    ) -> None:
        self.version = version
        self._election_ms = election_ms
        extra = [*extra_args, *(QUICK_NOOPS if quick_noops else ())]
        self.members = [
            Member(version, oplog_mb=oplog_mb, test_commands=True, cache_gb=SMALL_CACHE_GB, extra_args=extra)
            for _ in range(size)
        ]

    @property
    def uri(self) -> str:
        return f"mongodb://{','.join(member.address for member in self.members)}/?replicaSet={REPLICA_SET}"

    def primary(self) -> Member:
        """The primary, once there is one."""
        return eventually(lambda: next((m for m in self.members if m.role() == "primary"), None), "a primary")

    def secondaries(self) -> list[Member]:
        return [member for member in self.members if member.role() == "secondary"]

    def step_down(self) -> Member:
        """Make the primary hand over to a secondary, and return the new primary."""
        old = self.primary()

        def handed_over() -> Member | None:
            if (current := self.primary()) is not old:
                return current
            # It is refused while no secondary has caught up.
            with suppress(PyMongoError):
                old.command("replSetStepDown", 5, secondaryCatchUpPeriodSecs=4)
            return None

        return eventually(handed_over, "another member to become primary")

    def heal(self) -> None:
        """Start or thaw every member, and wait for one primary with all the others as its secondaries."""
        for member in self.members:
            member.thaw()
            member.start()
        whole = ["primary", *["secondary"] * (len(self.members) - 1)]
        eventually(lambda: sorted(str(member.role()) for member in self.members) == whole, "every member to join")

    def _assemble(self) -> None:
        self._start(self.members)
        config: dict[str, Any] = {
            "_id": REPLICA_SET,
            "members": [{"_id": number, "host": member.address} for number, member in enumerate(self.members)],
            "settings": {"electionTimeoutMillis": self._election_ms, "heartbeatIntervalMillis": 500},
        }
        self.members[0].command("replSetInitiate", config)
        self.heal()
