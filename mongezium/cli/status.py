"""`mongezium status`."""

import json
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

from mongezium.cli.client import DEFAULT_HOST, DEFAULT_PORT, Host, Port, Url, WorkerClient, worker_url
from mongezium.cli.views.terminal import interrupt_on_signals
from mongezium.errors import Fault

_WATCH_SECONDS = 1.0


def status(
    url: Url = None,
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    as_json: Annotated[bool, typer.Option("--json", help="Print /status as one line of JSON.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every second until Ctrl-C.")] = False,
) -> None:
    """Show how a worker's mappings are doing. Exits 1 if one is failed or stalled."""
    with WorkerClient(worker_url(url, host, port)) as client:
        well = _watch(client, as_json) if watch else _show(client.status(), as_json)
    raise typer.Exit(0 if well else 1)


def _is_well(report: dict[str, Any] | Fault) -> bool:
    if isinstance(report, Fault):
        return False
    return not any(mapping["state"] in ("FAILED", "RESTARTING") for mapping in report["mappings"])


def _show(report: dict[str, Any] | Fault, as_json: bool) -> bool:
    from rich.console import Console

    from mongezium.cli.views.status_view import view

    if isinstance(report, Fault):
        Console(stderr=True).print(view(report))
    elif as_json:
        print(json.dumps(report), flush=True)
    else:
        Console().print(view(report))
    return _is_well(report)


def _watch(client: WorkerClient, as_json: bool) -> bool:
    """Outlasts a worker's restart. Returns whether the last look was good."""
    from rich.live import Live

    from mongezium.cli.views.status_view import view

    interrupt_on_signals()
    live, well = Live(auto_refresh=False), False
    in_place = live.console.is_interactive and not as_json
    with suppress(KeyboardInterrupt):
        try:
            while True:
                report = _look(client)
                well = _is_well(report)
                if in_place:
                    live.start()
                    live.update(view(report), refresh=True)
                else:
                    _show(report, as_json)
                time.sleep(_WATCH_SECONDS)
        finally:
            live.stop()
    return well


def _look(client: WorkerClient) -> dict[str, Any] | Fault:
    try:
        return client.status()
    except Fault as fault:
        return fault
