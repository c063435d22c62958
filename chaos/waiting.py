"""Waits with deadlines."""

import time
from collections.abc import Callable


class Stuck(Exception):
    """The run cannot go on, through no fault of the workers."""


def within(seconds: float, condition: Callable[[], object], every: float = 0.1) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True
