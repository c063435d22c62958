"""Waits between attempts, and keeps a lasting fault from flooding the log."""

import logging
import time

from mongezium.errors import Fault, TransientFault
from mongezium.errors.rules import OUT_OF_FILES, UNKNOWN

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 30.0


class Backoff:
    def __init__(self, first: float = 0.1, longest: float = 5.0) -> None:
        self._first, self._longest = first, longest
        self._next = first

    def step(self) -> float:
        wait, self._next = self._next, min(self._next * 2, self._longest)
        return wait

    def reset(self) -> None:
        self._next = self._first


class Reporter:
    """Logs a fault when it is new, now and then while it lasts, and once more when it is over."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._logged_at: dict[str, float] = {}

    def report(self, fault: Fault) -> None:
        if fault.code == OUT_OF_FILES and self is not _process:
            # It strikes every loop at once, and one line says it all.
            _process.report(fault)
            return
        now = time.monotonic()
        if now - self._logged_at.get(fault.code, -_REPEAT_SECONDS) < _REPEAT_SECONDS:
            return
        self._logged_at[fault.code] = now
        level = logging.WARNING if isinstance(fault, TransientFault) else logging.ERROR
        text = str(fault) if str(fault).startswith(self._subject) else f"{self._subject}: {fault}"
        trace = fault.__cause__ if fault.code == UNKNOWN else None
        log.log(level, "%s", text, exc_info=trace, extra={"code": fault.code})

    def recovered(self) -> None:
        if self._logged_at:
            self._logged_at = {}
            log.info("%s: working again.", self._subject)


_process = Reporter("This worker")
