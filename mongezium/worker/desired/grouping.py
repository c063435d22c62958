"""Which cursor group a feed is in while 0.1.0, which has one for each database, is not yet out of the way."""

from collections.abc import Callable
from dataclasses import dataclass

from mongezium.capture.spec import FeedSpec


@dataclass(frozen=True)
class Grouping:
    # A worker of 0.1.0 stores no claims, so only its own transactional ids keep it and this one from both writing.
    beside_first_release: bool = False
    # Whether a group may have changes in a spool. They can be the only copy, and no other group reads them.
    is_spooled: Callable[[str], bool] = lambda group: False

    def by_database(self, spec: FeedSpec) -> bool:
        if self.beside_first_release:
            return not self.is_spooled(spec.connection_group) or self.is_spooled(spec.database_group)
        return self.is_spooled(spec.database_group)
