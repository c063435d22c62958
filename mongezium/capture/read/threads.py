"""Runs readers on a bounded number of threads. Beyond that number they take turns."""

import threading
import time
from collections import defaultdict

from mongezium.capture.read.reader import Reader
from mongezium.mongo.connection import pinned
from mongezium.registry import MongoSettings

# For each MongoDB connection of a task, so that a server that does not answer holds up no other's readers.
_MOST_THREADS = 8
_LONGEST_SLEEP_SECONDS = 0.1


class ReaderThread(threading.Thread):
    """Ends with its last reader."""

    def __init__(self, first: Reader) -> None:
        super().__init__(name=f"reader-{first.watch.db}", daemon=True)
        # With the moment (monotonic clock) of each one's next turn.
        self.readers = {first: 0.0}
        self._lock = threading.Lock()

    def join_in(self, reader: Reader) -> bool:
        """False if this thread has ended."""
        with self._lock:
            if self.readers:
                self.readers[reader] = 0.0
            return bool(self.readers)

    def run(self) -> None:
        with pinned():
            while readers := self._unfinished():
                for reader in readers:
                    if reader.stopping or time.monotonic() >= self.readers[reader]:
                        reader.sharers = len(self.readers)
                        rest = reader.take_turn()
                        self.readers[reader] = time.monotonic() + rest
                if (rest := min(self.readers[each] for each in readers) - time.monotonic()) > 0:
                    time.sleep(min(rest, _LONGEST_SLEEP_SECONDS))

    def _unfinished(self) -> list[Reader]:
        with self._lock:
            self.readers = {reader: due for reader, due in self.readers.items() if not reader.finished}
            return list(self.readers)


class ReaderThreads:
    def __init__(self) -> None:
        self._threads: dict[MongoSettings, list[ReaderThread]] = defaultdict(list)

    def start(self, mongo: MongoSettings, reader: Reader) -> None:
        threads = self._threads[mongo] = [each for each in self._threads[mongo] if each.readers]
        if len(threads) < _MOST_THREADS or not min(threads, key=lambda each: len(each.readers)).join_in(reader):
            threads.append(ReaderThread(reader))
            threads[-1].start()

    def join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for threads in self._threads.values():
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
