"""Serves HTTP on a thread of its own."""

import asyncio
import ipaddress
import os
import socket
import threading
from typing import Any

from mongezium.errors import Fault
from mongezium.errors.retry import Reporter
from mongezium.errors.rules import OUT_OF_FILES, explain
from mongezium.worker.worker import Worker

# Also how many connections are accepted at once, before any can be turned away.
_BACKLOG = 64


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Fault(
            "address_unusable",
            f"Cannot listen on {host}:{port}: {error.strerror}.",
            "Stop what is using it, or choose another with --host and --port.",
        ) from error


def serve(worker: Worker, listener: socket.socket) -> threading.Thread:
    def run() -> None:
        # Imported here, so that streaming starts while the web framework loads.
        import uvicorn

        from mongezium.api.app import create_app
        from mongezium.api.connection import Connection
        from mongezium.api.guard import TOKEN_VARIABLE, Access
        from mongezium.worker.admin import Admin

        loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        app = create_app(Admin(worker), Access(loopback, os.environ.get(TOKEN_VARIABLE, "").strip()))
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", http=Connection, ws="none", backlog=_BACKLOG
        )
        with asyncio.Runner() as runner:
            runner.get_loop().set_exception_handler(_log_loop_error)
            runner.run(uvicorn.Server(config).serve([listener]))

    thread = threading.Thread(target=run, name="http", daemon=True)
    thread.start()
    return thread


def _log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # Left alone, asyncio logs a traceback for every attempt to accept a connection.
    error = context.get("exception")
    if error and (fault := explain(error)).code == OUT_OF_FILES:
        Reporter("Serving HTTP").report(fault)
    else:
        loop.default_exception_handler(context)
