"""Keeps each read of a filtered snapshot short, since the stream waits for it.

The query first runs as it is, for a moment: where many documents match, or an index finds them, that is enough.
Otherwise the collection is gone through in windows of a number of ids.
"""

OPEN_QUERY_MS = 250
_TARGET_SECONDS = 0.15
_FEWEST_IDS, _MOST_IDS = 200, 200_000
# A query that has an index may have been slow only once.
_WINDOWS_PER_TRY = 20


class ScanWindow:
    def __init__(self) -> None:
        self.ids = _FEWEST_IDS
        self._left = 0

    @property
    def needed(self) -> bool:
        return self._left > 0

    def timed_out(self) -> None:
        self._left = _WINDOWS_PER_TRY

    def observe(self, seconds: float, filled_chunk: bool) -> None:
        self._left = 0 if filled_chunk else self._left - 1
        if not filled_chunk:
            fitting = int(self.ids * min(2, _TARGET_SECONDS / max(seconds, 0.001)))
            self.ids = max(_FEWEST_IDS, min(fitting, _MOST_IDS))
