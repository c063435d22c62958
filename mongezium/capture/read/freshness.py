"""How current a cursor is, measured without comparing this machine's clock with MongoDB's."""

import time
from collections import deque

from mongezium.position import seconds_of


class Freshness:
    def __init__(self) -> None:
        # Server times that the cursor has not reached yet, each with the moment it was first seen.
        self._ahead: deque[tuple[int, float]] = deque()
        self._position = 0
        self._reached_at: float | None = None
        # Every change made before this moment (monotonic clock) has been read. None until the first reply.
        self.current_at: float | None = None
        self.moved_at = time.monotonic()

    def observe(self, position: int, server_time: int) -> None:
        now = time.monotonic()
        if position > self._position or position >= server_time:
            self._position, self.moved_at = position, now
        while self._ahead and self._ahead[0][0] <= position:
            self._reached_at = self._ahead.popleft()[1]
        if position >= server_time:
            self._ahead.clear()
            self.current_at = self._reached_at = now
            return
        if not self._ahead or now - self._ahead[-1][1] > 0.25:
            self._ahead.append((server_time, now))
        unreached, seen_at = self._ahead[0]
        estimate = seen_at - (seconds_of(unreached) - seconds_of(position))
        self.current_at = max(estimate, self._reached_at or estimate)
