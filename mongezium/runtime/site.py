"""A worker's standing in one Kafka cluster: its ledger, its orders, its share of the work and its peers."""

import time
from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import KafkaException

from mongezium.faults import Fault
from mongezium.kafka.cluster import Cluster
from mongezium.kafka.control import Control
from mongezium.kafka.ledger import Ledger
from mongezium.kafka.membership import Membership
from mongezium.kafka.notes import decode_note, encode_note
from mongezium.kafka.settings import KafkaSettings
from mongezium.runtime import logs
from mongezium.runtime.orders import key
from mongezium.runtime.periodic import Periodic
from mongezium.runtime.status import Json

_REPORT_SECONDS = 1.0
_SILENT_SECONDS = 5.0
_LONE_REPORT_SECONDS = 30.0


class Site:
    def __init__(
        self, settings: KafkaSettings, instance: str, report: Callable[[], Json], changed: Callable[[], None]
    ) -> None:
        cluster = Cluster(settings)
        self.ledger = Ledger(cluster)
        self.control = Control(cluster, changed, self._hear)
        self.membership = Membership(cluster, self.ledger.state, instance, changed)
        self._key = key("worker", instance)
        self._report = report
        self._reported_at = -_LONE_REPORT_SECONDS
        self._heard: dict[bytes, tuple[float, bytes]] = {}
        self._following: Periodic = Periodic(
            "Reading the control topic", 0.5, lambda: self.control.follow(self._following.going)
        )
        self._attending: Periodic = Periodic(
            "Joining the workers' group", 0.5, lambda: self.membership.attend(self._attending.going)
        )
        self._reporting = Periodic("Reporting to other workers", _REPORT_SECONDS, self._tell)
        self.loops = (self._following, self._attending, self._reporting)

    @property
    def fault(self) -> Fault | None:
        """Why this worker cannot learn what it should run."""
        return self._following.fault or self._attending.fault

    def warnings(self) -> list[str]:
        return [str(each) for each in (self.ledger.state.denial, self.control.denial, self.membership.denial) if each]

    def peers(self) -> list[Json]:
        """What the other living workers last reported, oldest report first."""
        return [decode_note(report, self.control.name) for _, report in sorted(self._living())]

    def start(self) -> None:
        for loop in self.loops:
            loop.start()

    def leave(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.membership.hand_over = bool(self._living())
        for loop in self.loops:
            loop.stop()
        if self.membership.hand_over:
            self._attending.join(max(0, deadline - time.monotonic()))
            farewell = Periodic("Leaving", 0, lambda: self._say_goodbye(farewell))
            farewell.start()
            farewell.join(max(0, deadline - time.monotonic()))

    def _say_goodbye(self, loop: Periodic) -> None:
        loop.stop()
        # Without it, the others only take a few seconds longer to notice.
        with suppress(Fault, KafkaException):
            self.control.announce(self._key, None)

    def _living(self) -> list[tuple[float, bytes]]:
        return [each for each in self._heard.values() if time.monotonic() - each[0] < _SILENT_SECONDS]

    def _tell(self) -> None:
        # A lone worker only says now and then that it exists; whoever hears that starts reporting too.
        if self.control.loaded and (self._living() or time.monotonic() - self._reported_at > _LONE_REPORT_SECONDS):
            self.control.announce(self._key, encode_note(**self._report()))
            self._reported_at = time.monotonic()

    def _hear(self, name: bytes, value: bytes | None) -> None:
        if name.startswith(b"logger/") and value:
            logs.set_level(name.decode().partition("/")[2], decode_note(value, self.control.name)["level"])
        elif name != self._key:
            heard = {other: each for other, each in self._heard.items() if other != name and each in self._living()}
            self._heard = heard | ({name: (time.monotonic(), value)} if value else {})
