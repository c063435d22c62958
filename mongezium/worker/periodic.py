"""A thread that repeats one job, and outlives that job's errors."""

import threading
from collections.abc import Callable

from mongezium.errors import Fault
from mongezium.errors.retry import Reporter
from mongezium.errors.rules import explain


class Job:
    """Work that is done again and again, with the fault of its last attempt."""

    def __init__(self, subject: str, work: Callable[[], None]) -> None:
        self.fault: Fault | None = None
        self._work = work
        self._stopping = threading.Event()
        self._reporter = Reporter(subject)

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self) -> None:
        self._stopping.set()

    def going(self) -> bool:
        """For work that runs on and on: it calls this whenever all is well."""
        self._recover()
        return not self.stopping

    def attempt(self) -> None:
        try:
            self._work()
            self._recover()
        except Exception as error:
            if not self.stopping:
                self.fault = explain(error)
                self._reporter.report(self.fault)

    def _recover(self) -> None:
        if self.fault:
            self.fault = None
            self._reporter.recovered()


class Periodic(Job, threading.Thread):
    def __init__(self, subject: str, seconds: float, work: Callable[[], None]) -> None:
        threading.Thread.__init__(self, name=subject, daemon=True)
        Job.__init__(self, subject, work)
        self._seconds = seconds

    def run(self) -> None:
        while not self.stopping:
            self.attempt()
            self._stopping.wait(self._seconds)
