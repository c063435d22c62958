"""Asks a server many things, a few at a time."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def side_by_side(step: Callable[[Item], None], items: Iterable[Item], threads: int) -> None:
    """Begins no more once one has raised. The standard pool would keep the process alive while a server hangs."""
    waiting = deque(items)
    errors: list[Exception] = []

    def work() -> None:
        while not errors:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            try:
                step(item)
            except Exception as error:
                errors.append(error)

    # A few items are not worth a thread, and a worker may be opening many small groups at once.
    count = min(threads - 1, len(waiting) // threads)
    helpers = [threading.Thread(target=work, name="side-by-side", daemon=True) for _ in range(count)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
