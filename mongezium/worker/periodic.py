"""A thread that repeats one job, and outlives that job's errors."""

import threading
from collections.abc import Callable

from mongezium.errors import Fault
from mongezium.errors.retry import Reporter
from mongezium.errors.rules import explain


class Periodic(threading.Thread):
    def __init__(self, subject: str, seconds: float, job: Callable[[], None]) -> None:
        super().__init__(name=subject, daemon=True)
        self.fault: Fault | None = None
        self._seconds = seconds
        self._job = job
        self._stopping = threading.Event()
        self._reporter = Reporter(subject)

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self) -> None:
        self._stopping.set()

    def going(self) -> bool:
        """For a job that runs on and on: it calls this whenever all is well."""
        self._recover()
        return not self.stopping

    def run(self) -> None:
        while not self.stopping:
            try:
                self._job()
                self._recover()
            except Exception as error:
                if not self.stopping:
                    self.fault = explain(error)
                    self._reporter.report(self.fault)
            self._stopping.wait(self._seconds)

    def _recover(self) -> None:
        if self.fault:
            self.fault = None
            self._reporter.recovered()
