"""How large a commit may be. Each has a fixed cost, so they grow under a backlog, but only while Kafka is quick."""

_FIRST_BYTES = 4 << 20
_LEAST_BYTES = 64 << 10
# Over the commit that has just been made. Batches are not split, so even a full one may be only half the limit.
_GROWTH = 3
# A commit should take no more than this part of the time after which Kafka gives it up.
_SHARE_OF_TIMEOUT = 0.1


class CommitSizer:
    def __init__(self, timeout_seconds: float) -> None:
        self.most_bytes = _FIRST_BYTES
        self._slow_seconds = timeout_seconds * _SHARE_OF_TIMEOUT

    def succeeded(self, size: int, seconds: float) -> None:
        if seconds > self._slow_seconds:
            self._shrink(int(size * self._slow_seconds / seconds))
        elif seconds < self._slow_seconds / _GROWTH:
            # A small commit that was quick says nothing about a large one.
            self.most_bytes = max(self.most_bytes, min(_GROWTH * size, 2 * self.most_bytes))

    def failed(self, size: int) -> None:
        self._shrink(size // 4)

    def _shrink(self, size: int) -> None:
        self.most_bytes = max(_LEAST_BYTES, min(self.most_bytes, size))
