"""A call on a thread of its own."""

import threading
from collections.abc import Callable


class Aside(threading.Thread):
    """Not an executor's thread, which the process would wait for as it exits."""

    def __init__(self, name: str, call: Callable[[], object]) -> None:
        super().__init__(name=name, daemon=True)
        self._calls = [call]
        self._errors: list[BaseException] = []
        self.start()

    def run(self) -> None:
        try:
            self._calls.pop()()
        except BaseException as error:
            self._errors.append(error)

    def finished(self, within: float = 0) -> bool:
        self.join(within)
        return not self.is_alive()

    def result(self) -> None:
        """Wait for the call, and raise what it raised."""
        self.join()
        if self._errors:
            # Kept here, it would form a cycle with its traceback, which holds the client and its threads.
            raise self._errors.pop()
