"""The order in which Java's HashMap gives its keys. It decides a record key's bytes, and so its partition."""

import math
from functools import lru_cache
from typing import TypeVar

Value = TypeVar("Value")


def hash_ordered(entries: dict[str, Value], capacity: int = 16) -> dict[str, Value]:
    """The entries after they were put, in their order, into `new HashMap<>(capacity)`."""
    buckets = 1 << max(capacity - 1, 0).bit_length()
    while len(entries) > buckets * 3 // 4:
        buckets *= 2
    return {key: entries[key] for key in sorted(entries, key=lambda key: _hash(key) % buckets)}


def copy_capacity(size: int) -> int:
    """The capacity of `new HashMap<>(map)`, from Java 19 on."""
    return math.ceil(size / 0.75) or 16


@lru_cache(maxsize=4096)
def _hash(key: str) -> int:
    code = 0
    for unit in memoryview(key.encode("utf-16", "surrogatepass")).cast("H")[1:]:
        code = (31 * code + unit) & 0xFFFFFFFF
    return code ^ (code >> 16)
