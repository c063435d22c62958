"""Which groups have changes in this worker's spool, and what becomes of changes that nothing will send."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mongezium.capture.task import Services
from mongezium.errors import Fault
from mongezium.worker.desired.feeds import DesiredFeeds

log = logging.getLogger(__name__)

_ORPHAN_SECONDS = 600.0


class SpoolKeeper:
    def __init__(self, services: Services) -> None:
        self.warnings: list[str] = []
        self._spool = services.spool
        self._deployment = services.store.cluster.settings.name
        self._filled: set[Path] = set()
        self._orphaned_at: dict[Path, float] = {}

    def spooled(self, desired: DesiredFeeds) -> frozenset[str]:
        filled = self.filled()
        return frozenset(
            name for name, feeds in desired.groups.items() if filled and filled & self._folders(name, feeds)
        )

    def folder_of(self, group: str) -> Path:
        assert self._spool
        return self._spool.folder_of(self._deployment, group)

    def tidy(self, desired: DesiredFeeds, running: dict[str, list[str]]) -> None:
        """Free the space of groups and feeds that have long been removed. It may be an only copy, so say so first."""
        if self._spool is None:
            return
        groups = [(name, list(feeds)) for name, feeds in desired.groups.items()]
        groups += running.items()
        orphans = self.filled() - {folder for name, feeds in groups for folder in self._folders(name, feeds)}
        now = time.monotonic()
        for folder in orphans - self._orphaned_at.keys():
            log.warning("%s", _orphaned(folder), extra={"code": "spool_orphaned"})
        self._orphaned_at = {folder: self._orphaned_at.get(folder, now) for folder in orphans}
        self.warnings = [str(_orphaned(folder)) for folder in sorted(orphans)]
        for folder, since in self._orphaned_at.items():
            if now - since > _ORPHAN_SECONDS:
                log.error(
                    "The unsent changes in %s are deleted. If their mapping comes back, it resumes from the oplog, "
                    "or by its rule for lost history.",
                    folder,
                    extra={"code": "spool_orphaned"},
                )
                self._spool.discard(folder)

    def filled(self) -> set[Path]:
        """The folders that hold changes."""
        # A folder may go as it is read, or no file descriptor be left. The next look comes soon.
        with suppress(OSError):
            if self._spool:
                self._filled = {each.parent for each in self._spool.path.glob("*/*.spool")}
        return self._filled

    def _folders(self, group: str, feeds: Iterable[str]) -> set[Path]:
        assert self._spool
        parked = {self._spool.parking_of(self._deployment, feed) for feed in feeds}
        return {self.folder_of(group), *parked}


def _orphaned(folder: Path) -> Fault:
    return Fault(
        "spool_orphaned",
        f"{folder} holds unsent changes of a mapping or cursor group that is no longer there, and the oplog may not. "
        f"They are deleted after {_ORPHAN_SECONDS / 60:.0f} minutes.",
        "To send them, undo the edit that removed or regrouped it until the spool has drained.",
    )
