"""How many documents to ask MongoDB for at once."""

from collections.abc import Callable

# Until any has been read. Many groups make their first read at once, so a low guess would break the memory bound.
ASSUMED_DOCUMENT_BYTES = 512 << 10
_TARGET_BYTES = 2 << 20
_MOST = 10_000
# The reads of one cursor or snapshot follow each other, so each must take much longer than its round trip.
_AHEAD_BYTES = 3 << 20
_BYTES_PER_SECOND_AWAY = 200 << 20
_MOST_AHEAD_BYTES = 7 << 20


class BatchSizer:
    """MongoDB limits a batch by count; this keeps batches near a size in bytes."""

    def __init__(
        self, most: Callable[[], int | None] = lambda: None, most_bytes: Callable[[], int] | None = None
    ) -> None:
        self._most = most
        self._most_bytes = most_bytes
        self._document_bytes = ASSUMED_DOCUMENT_BYTES

    @property
    def count(self) -> int:
        return self._fitting(_TARGET_BYTES)

    def count_ahead(self, round_trip: float) -> int:
        """For a read that is made ahead, of a server that is so many seconds away."""
        return self._fitting(min(_AHEAD_BYTES + int(round_trip * _BYTES_PER_SECOND_AWAY), _MOST_AHEAD_BYTES))

    def bytes_of(self, count: int) -> int:
        return count * self._document_bytes

    def observe(self, count: int, size: int) -> None:
        if count:
            self._document_bytes = max(1, size // count)

    def _fitting(self, size: int) -> int:
        size = min(size, self._most_bytes()) if self._most_bytes else size
        return min(max(1, size // self._document_bytes), self._most() or _MOST)
