"""The parts that have been read and not yet committed, bounded in bytes."""

import threading
from collections import deque

from mongezium.runtime.feed import Part

_MOST_BYTES = 24 << 20
# Even a heartbeat takes memory, so a long outage must fill the backlog too.
_PART_OVERHEAD = 1024


def weight(part: Part) -> int:
    return part.size + _PART_OVERHEAD


class Backlog:
    def __init__(self) -> None:
        self._parts: deque[Part] = deque()
        self._changed = threading.Condition()
        self.size = 0

    @property
    def oldest(self) -> Part | None:
        with self._changed:
            return self._parts[0] if self._parts else None

    def wait_for_room(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self.size < _MOST_BYTES, timeout)

    def put(self, parts: list[Part]) -> None:
        if parts:
            with self._changed:
                self._parts.extend(parts)
                self.size += sum(map(weight, parts))
                self._changed.notify_all()

    def peek(self, most_bytes: int, timeout: float) -> list[Part]:
        """The oldest parts. They stay until `settle`, so a failed commit can be tried again."""
        with self._changed:
            self._changed.wait_for(lambda: self._parts, timeout)
            taken: list[Part] = []
            for part in self._parts:
                most_bytes -= weight(part)
                if taken and most_bytes < 0:
                    break
                taken.append(part)
            return taken

    def settle(self, count: int) -> None:
        with self._changed:
            for _ in range(count):
                part = self._parts.popleft()
                part.feed.settled += 1
                self.size -= weight(part)
            self._changed.notify_all()
