"""MongoDB limits a batch by count; this keeps batches near a size in bytes."""

_TARGET_BYTES = 2 << 20
_FIRST_COUNT = 200
_MOST = 10_000


class BatchSizer:
    def __init__(self, most: int | None = None) -> None:
        self._most = most or _MOST
        self.count = min(_FIRST_COUNT, self._most)

    def observe(self, count: int, size: int) -> None:
        if count:
            self.count = max(1, min(self._most, _TARGET_BYTES * count // size))
