"""Waits with deadlines."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(fn: Callable[[], T | None], timeout: float = 120, what: str | Callable[[], str] = "") -> T:
    """Return the first true result of `fn`. `what` may be a function, called only on failure."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := fn()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout:g} s for {what() if callable(what) else what or fn}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)
    return result
