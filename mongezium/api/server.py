"""Serves HTTP on a thread of its own."""

import ipaddress
import os
import socket
import threading

from mongezium.faults import Fault
from mongezium.runtime.worker import Worker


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
        from mongezium.api.guard import TOKEN_VARIABLE, Access

        loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        app = create_app(worker, Access(loopback, os.environ.get(TOKEN_VARIABLE, "").strip()))
        config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
        uvicorn.Server(config).run([listener])

    thread = threading.Thread(target=run, name="http", daemon=True)
    thread.start()
    return thread
