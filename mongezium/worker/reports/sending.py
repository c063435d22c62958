"""Works out what other workers have yet to be told of this one's feeds."""

import itertools
import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping

from more_itertools import constrained_batches

from mongezium.delivery.status import FeedStatus, Json
from mongezium.state import kinds
from mongezium.worker.reports.ageing import Told

# Well within Kafka's default limit for a record, even without compression.
_PAGE_BYTES = 256 << 10


class Sender:
    def __init__(self) -> None:
        self._run = secrets.token_hex(4)
        self._number = 0
        # The number of the last report that began to tell everything. None while that is still owed.
        self._began: int | None = None
        # By feed id: the number that stands for it in reports, and what they have said of it.
        self._told: dict[str, tuple[int, Told]] = {}
        self._feed_numbers = itertools.count()

    @property
    def owes_everything(self) -> bool:
        return self._began is None

    def start_over(self) -> None:
        self._began, self._told = None, {}

    def heed(self, lacks: Mapping[str, int]) -> None:
        """Another worker could not follow these reports. It may have been sent everything since."""
        if self._began is not None and lacks.get(self._run, 0) >= self._began:
            self.start_over()

    def nothing_new(self) -> kinds.Changes:
        self._number += 1
        return {"v": kinds.CHANGES_VERSION, "run": self._run, "number": self._number}

    def pages(self, statuses: Iterable[FeedStatus], now: float) -> list[kinds.Changes]:
        """One for each report that is to be sent now. If any may not have arrived, call `start_over`."""
        earlier, self._told = self._told, {}
        new: list[tuple[int, Json]] = []
        corrected: dict[str, list[int]] = defaultdict(list)
        for status in statuses:
            actual = status.describe()
            if (known := earlier.get(status.id)) and known[1].fields.keys() == actual.keys():
                number, told = earlier.pop(status.id)
                if corrections := told.corrections(actual, now):
                    told = told.corrected(corrections, now)
                    corrected[json.dumps(corrections)].append(number)
            else:
                number, told = next(self._feed_numbers), Told(actual, now)
                new.append((number, actual))
            self._told[status.id] = number, told
        pages = [self.nothing_new()]
        if earlier:
            pages[0]["gone"] = [number for number, _ in earlier.values()]
        entries = [([number], fields) for number, fields in new]
        entries += [(numbers, json.loads(text)) for text, numbers in corrected.items()]
        for index, some in enumerate(constrained_batches(entries, _PAGE_BYTES, get_len=_size, strict=False)):
            if index:
                pages.append(self.nothing_new())
            pages[-1]["set"] = list(some)
        if self._began is None:
            self._began, pages[0]["begins"], pages[-1]["ends"] = pages[0]["number"], True, True
        return pages


def _size(entry: tuple[list[int], Json]) -> int:
    return len(json.dumps(entry))
