"""A TCP proxy between two loopback ports, which can cut the connections that pass through it."""

import socket
import threading
from contextlib import suppress
from typing import Self

from mongezium.sandbox.process import HOST


class Proxy:
    """A context manager that forwards `port` to the loopback port `target`. `cuts` counts the connections it cut."""

    def __init__(self, target: int) -> None:
        self.target = target
        self.cuts = 0
        self._lock = threading.Lock()
        self._links: set[tuple[socket.socket, socket.socket]] = set()
        self._allowance: dict[bool, int] = {}
        self._closed = False

    def __enter__(self) -> Self:
        self._listener = socket.create_server((HOST, 0))
        self._listener.settimeout(0.2)
        self.port: int = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, name="proxy", daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._acceptor.join()
        self._listener.close()
        self.cut()

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def cut(self) -> None:
        """Cut every open connection now. New ones are accepted."""
        with self._lock:
            for link in self._links:
                _sever(*link)
            self.cuts += len(self._links)
            self._links.clear()

    def cut_after(self, size: int, *, replies: bool = True) -> None:
        """Forward `size` more bytes of replies, or else of requests, and then `cut`, even inside a message."""
        with self._lock:
            self._allowance[replies] = size

    def _accept(self) -> None:
        while not self._closed:
            try:
                client, _ = self._listener.accept()
            except (TimeoutError, ConnectionError):
                continue
            threading.Thread(target=self._serve, args=(client,), name="proxy", daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection((HOST, self.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                if self._closed:
                    return
                self._links.add((client, server))
            requests = threading.Thread(target=self._pump, args=(client, server, False), name="proxy", daemon=True)
            requests.start()
            self._pump(server, client, True)
            requests.join()
            with self._lock:
                self._links.discard((client, server))

    def _pump(self, source: socket.socket, sink: socket.socket, replies: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                allowed = self._spend(len(data), replies)
                try:
                    sink.sendall(data[:allowed])
                finally:
                    if allowed < len(data):
                        self.cut()
        _sever(source, sink)

    def _spend(self, size: int, replies: bool) -> int:
        """How many of `size` bytes may pass."""
        with self._lock:
            left = self._allowance.pop(replies, None)
            if left is None:
                return size
            if left >= size:
                self._allowance[replies] = left - size
            return min(left, size)


def _sever(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
