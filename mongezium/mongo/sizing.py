"""How many documents to ask MongoDB for at once."""

from collections.abc import Callable

_TARGET_BYTES = 2 << 20
_FIRST_COUNT = 200
_MOST = 10_000


class BatchSizer:
    """MongoDB limits a batch by count; this keeps batches near a size in bytes."""

    def __init__(self, most: Callable[[], int | None] = lambda: None) -> None:
        self._most = most
        self._fitting = _FIRST_COUNT

    @property
    def count(self) -> int:
        return min(self._fitting, self._most() or _MOST)

    def observe(self, count: int, size: int) -> None:
        if count:
            self._fitting = max(1, _TARGET_BYTES * count // size)
