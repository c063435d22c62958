"""Which cursor group a feed is in while 0.1.0, which has one for each database, is not yet out of the way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mongezium.capture.spec import FeedSpec


@dataclass(frozen=True)
class Grouping:
    # A worker of 0.1.0 stores no claims, so only its own transactional ids keep it and this one from both writing.
    beside_first_release: bool = False
    # A group that may have changes in a spool keeps its feeds: those can be the only copy, and no other reads them.
    # Other workers name such groups, and this one's spool has a folder for each.
    spooled_elsewhere: frozenset[str] = frozenset()
    filled_folders: frozenset[Path] = frozenset()
    folder_of: Callable[[str], Path] = field(default=Path, compare=False)

    def by_database(self, spec: FeedSpec) -> bool:
        if self._is_spooled(spec.database_group):
            return True
        return self.beside_first_release and not self._is_spooled(spec.connection_group)

    def _is_spooled(self, group: str) -> bool:
        return group in self.spooled_elsewhere or (
            bool(self.filled_folders) and self.folder_of(group) in self.filled_folders
        )
