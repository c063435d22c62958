"""Puts together the status of another worker's feeds from its reports."""

from dataclasses import dataclass, field, replace
from typing import Self

from mongezium.delivery.status import FeedStatus
from mongezium.state import kinds
from mongezium.worker.reports.ageing import Told


def changes_in(report: kinds.Report) -> kinds.Changes | None:
    """None for a worker that reads and writes only whole reports, or changes of another version."""
    changes = report.get("changes")
    return changes if isinstance(changes, dict) and changes.get("v") == kinds.CHANGES_VERSION else None


@dataclass(frozen=True)
class PeerFeeds:
    run: str | None = None
    number: int = 0
    # Whether no report has been missed since one that began to tell everything.
    following: bool = False
    told: dict[int, Told] = field(default_factory=dict)
    # What was known before, which stands in until everything has been told again.
    former: dict[int, Told] = field(default_factory=dict)
    # What that worker has in its turn missed of others.
    lacks: dict[str, int] = field(default_factory=dict)

    def statuses(self, now: float) -> list[FeedStatus]:
        """Where a feed comes twice, the later one is right."""
        return [FeedStatus.of(each.as_of(now)) for each in (*self.former.values(), *self.told.values())]

    def after(self, report: kinds.Report, now: float) -> Self:
        """Raises LookupError, TypeError or ValueError for a report that cannot be read."""
        changes = changes_in(report)
        lacks = {run: int(number) for run, number in changes.get("lacks", {}).items()} if changes else {}
        return replace(self._after(report, changes, now), lacks=lacks)

    def _after(self, report: kinds.Report, changes: kinds.Changes | None, now: float) -> Self:
        run, number = (str(changes["run"]), int(changes["number"])) if changes else (None, 0)
        if changes is None or changes.get("whole"):
            whole = {n: Told(FeedStatus.of(each).describe(), now) for n, each in enumerate(report["feeds"])}
            return type(self)(run, number, True, whole)
        if run == self.run and number <= self.number:
            # A producer that retries can write a record twice.
            return self
        if changes.get("begins"):
            return type(self)(run, number, True, {}, self.told)._with(changes, now)
        if self.following and (run, number) == (self.run, self.number + 1):
            return replace(self, number=number)._with(changes, now)
        # What was known may be wrong by now, and no status is better than a wrong one.
        return type(self)(run, number)

    def _with(self, changes: kinds.Changes, now: float) -> Self:
        told = dict(self.told)
        for number in changes.get("gone", ()):
            del told[number]
        for numbers, fields in changes.get("set", ()):
            for number in numbers:
                told[number] = told[number].corrected(fields, now) if number in told else Told(fields, now)
                FeedStatus.of(told[number].as_of(now))
        return replace(self, told=told, former={} if changes.get("ends") else self.former)
