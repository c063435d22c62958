"""How large a commit may be. Each has a fixed cost, so they grow under a backlog, but only while Kafka is quick."""

_FIRST_BYTES = 4 << 20
_LEAST_BYTES = 64 << 10
# A commit should take no more than this part of the time after which Kafka gives it up.
_SHARE_OF_TIMEOUT = 0.1


class CommitSizer:
    def __init__(self, timeout_seconds: float) -> None:
        self.most_bytes = _FIRST_BYTES
        self._slow_seconds = timeout_seconds * _SHARE_OF_TIMEOUT

    def succeeded(self, size: int, seconds: float) -> None:
        if seconds > self._slow_seconds:
            self._shrink(int(size * self._slow_seconds / seconds))
        elif seconds < self._slow_seconds / 2:
            # A small commit that was quick says nothing about a large one.
            self.most_bytes = max(self.most_bytes, 2 * min(size, self.most_bytes))

    def failed(self, size: int) -> None:
        self._shrink(size // 4)

    def _shrink(self, size: int) -> None:
        self.most_bytes = max(_LEAST_BYTES, min(self.most_bytes, size))
