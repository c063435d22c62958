"""An HTTP connection that cannot be held open by a request that never ends. Uvicorn times only idle ones."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

REQUEST_SECONDS = 10.0
MOST_CONNECTIONS = 128


class Connection(H11Protocol):
    _timer: asyncio.TimerHandle | None = None
    _due_at = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()
        connections = [each for each in self.connections if isinstance(each, Connection) and each._is_open()]
        if len(connections) > MOST_CONNECTIONS:
            # The one that has waited longest goes, so that half-sent requests cannot lock a health probe out.
            waiting = [each for each in connections if each._is_waiting()]
            min(waiting, key=lambda each: each._due_at, default=self).transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._await_request()
        super().on_response_complete()  # type: ignore[no-untyped-call, unused-ignore]

    def _await_request(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._due_at = self.loop.time() + REQUEST_SECONDS
        self._timer = self.loop.call_at(self._due_at, self._expire)

    def _expire(self) -> None:
        if self._is_waiting():
            self.transport.abort()

    def _is_open(self) -> bool:
        return not self.transport.is_closing()

    def _is_waiting(self) -> bool:
        """For a request or the rest of one. A reply that is still on its way out is not cut off."""
        return self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and not self.transport.get_write_buffer_size()
