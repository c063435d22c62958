"""What the checks have found about each service."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, TypeVar

import pymongo

from mongezium.errors import Fault
from mongezium.errors.policy import is_retried
from mongezium.errors.redaction import redact
from mongezium.errors.rules import explain

T = TypeVar("T")
Outcome = Literal["ok", "warning", "failed", "unchecked"]

_REACH_SECONDS = 5.0
_PROBE_SECONDS = 15.0


@dataclass(frozen=True)
class Finding:
    check: str
    subject: str
    outcome: Outcome
    message: str
    code: str | None = None
    cure: str | None = None


class Service:
    """The findings about one service. Once it is out of reach, nothing more is asked of it."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.findings: list[Finding] = []
        self._outage: Fault | None = None

    def reach(self, check: str, probe: Callable[[], str]) -> None:
        try:
            with pymongo.timeout(_REACH_SECONDS):
                self.passed(check, self.label, probe())
        except Exception as error:
            self._outage = explain(error)
            self.note(check, self.label, "failed", self._outage)

    def ask(self, check: str, subjects: Collection[str], probe: Callable[[], T]) -> T | None:
        """The probe's answer, or None after noting why these subjects have none."""
        if self._outage:
            for subject in subjects:
                self.skip(check, subject, self.label, self._outage.code)
            return None
        try:
            with pymongo.timeout(_PROBE_SECONDS):
                return probe()
        except Exception as error:
            fault = explain(error)
        if is_retried(fault):
            self._outage = fault
        for subject in subjects:
            self.note(check, subject, "unchecked" if self._outage else "failed", fault)
        return None

    def test(self, check: str, subject: str, probe: Callable[[], str]) -> None:
        if message := self.ask(check, [subject], probe):
            self.passed(check, subject, message)

    def warn(self, check: str, subject: str, probe: Callable[[], Fault | None]) -> None:
        """Only a warning is a finding."""
        if warning := self.ask(check, [], probe):
            self.note(check, subject, "warning", warning)

    def passed(self, check: str, subject: str, message: str) -> None:
        self.findings.append(Finding(check, subject, "ok", redact(message)))

    def skip(self, check: str, subject: str, needed: str, code: str = "prerequisite") -> None:
        self.findings.append(Finding(check, subject, "unchecked", f"It needs {needed}; see above.", code))

    def note(self, check: str, subject: str, outcome: Outcome, fault: Fault) -> None:
        # The worker's promise to retry does not hold for a check.
        cure = fault.cure.replace("; the worker keeps trying", "")
        self.findings.append(Finding(check, subject, outcome, redact(fault.cause), fault.code, redact(cure)))
