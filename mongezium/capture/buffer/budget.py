"""The memory that all cursor groups of a worker share, for their backlogs and for the records made from them.

Each group has a part that is its own, and may borrow most of what the others have left of the rest. A group waits only
for its own commits, never for memory that another holds. So one that is stuck starves nobody, and nothing deadlocks.
"""

import threading
import time

TOTAL_BYTES = 84 << 20
# Divided equally among the groups, whether or not they use it.
_OWN_BYTES = TOTAL_BYTES // 3
_BORROWED_SHARE = 0.75
# For a group that starts while others hold everything.
_LEAST_BYTES = 256 << 10
# A batch is also in memory as a reply, as records and in the Kafka client, and every busy group may read one at once.
_BATCHES_PER_GROUP = 16
# A group holds nothing while it waits for a reply, so it counts as busy for this long after its last events.
_BUSY_SECONDS = 2.0
_M_ARENA_MAX = -8


class MemoryBudget:
    def __init__(self) -> None:
        # Replaced whole, so that it can be read without the lock.
        self.shares: tuple[Share, ...] = ()
        self._lock = threading.Lock()

    def join(self) -> "Share":
        with self._lock:
            self.shares = *self.shares, (share := Share(self))
        return share

    def leave(self, share: "Share") -> None:
        with self._lock:
            self.shares = tuple(each for each in self.shares if each is not share)


class Share:
    """What one group holds, and how much it may."""

    def __init__(self, budget: MemoryBudget) -> None:
        self.backlog_bytes = 0
        self.record_bytes = 0
        self._budget = budget
        self._used_at = time.monotonic()

    @property
    def busy(self) -> bool:
        return self.held > 0 or time.monotonic() - self._used_at < _BUSY_SECONDS

    @property
    def held(self) -> int:
        # A backlog drains only by becoming records, so their room is taken with it.
        return self.backlog_bytes + max(self.backlog_bytes, self.record_bytes)

    @property
    def allowance(self) -> int:
        others = self._held_by_others()
        own = _OWN_BYTES // (len(others) + 1)
        unborrowed = TOTAL_BYTES - _OWN_BYTES - sum(held - own for held in others if held > own)
        wanted = own + int(max(0, unborrowed) * _BORROWED_SHARE)
        return max(_LEAST_BYTES, min(wanted, TOTAL_BYTES - sum(others)))

    @property
    def most_backlog(self) -> int:
        return self.allowance // 2

    @property
    def most_commit(self) -> int:
        """The other half holds two commits, and the batch that is being encoded."""
        return self.allowance * 2 // 9

    @property
    def most_batch(self) -> int:
        busy = 1 + sum(each.busy for each in self._budget.shares if each is not self)
        return min(self.most_commit, TOTAL_BYTES // _BATCHES_PER_GROUP // busy)

    def note_use(self) -> None:
        self._used_at = time.monotonic()

    def leave(self) -> None:
        self._budget.leave(self)

    def _held_by_others(self) -> list[int]:
        return [each.held for each in self._budget.shares if each is not self]


def share_one_heap() -> None:
    """Call before any thread starts.

    glibc gives threads heaps of their own, and what one frees is of no use to the others. Batches pass through several
    threads, so each heap would grow to the size of the whole budget.
    """
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
