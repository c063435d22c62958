"""The comparison value: `time-phase-place-rank` in fixed-width hexadecimal, so that text order is event order.

It is made from the event alone, so every worker gives one event the same value, before and after a crash.
"""

from functools import lru_cache

# In a token, the place in the transaction follows the time, the version and the token's type.
_PLACE = 28
_ZERO, _ONE_BYTE = 0x29, 0x2B
_TOKEN_OF_A_DELETE = b"operationType\0<delete\0".hex().upper()
# Two shards can give one key the same time and place. The stream then orders by the operation's name.
_RANKS = {"delete": 0, "insert": 2, "replace": 3, "update": 4}
_MOVED = 1


def of_change(cluster_time: int, token: str, operation: str) -> bytes:
    # The token itself would not do: its version comes before the place, and changes with MongoDB's release.
    rank = _MOVED if operation == "replace" and _TOKEN_OF_A_DELETE in token else _RANKS[operation]
    return b"%016X-1-%012X-%d" % (cluster_time, _place(token[_PLACE : _PLACE + 10]), rank)


def of_reading(cluster_time: int, wall_ms: int) -> bytes:
    """For what a snapshot saw at `cluster_time`: after all that happened then, and before all that follows.

    An idle server can be read twice at one time, which only the worker's clock tells apart.
    """
    return b"%016X-2-%012X-0" % (cluster_time, wall_ms)


@lru_cache(4096)
def _place(digits: str) -> int:
    """A KeyString integer: a byte that tells its width, then twice its value."""
    marker = int(digits[:2], 16)
    if marker == _ZERO:
        return 0
    if not _ONE_BYTE <= marker < _ONE_BYTE + 4:
        raise ValueError("a resume token does not give its event's place in the transaction")
    return int(digits[2 : 4 + 2 * (marker - _ONE_BYTE)], 16) >> 1
