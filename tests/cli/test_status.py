import json
import os
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from rich.console import Console

from mongezium.cli.client import WorkerClient
from mongezium.cli.views.status_view import view
from mongezium.errors import Fault
from mongezium.sandbox.process import Port


def status(*args, **env):
    command = [sys.executable, "-m", "mongezium", "status", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | env)


def test_a_failed_mapping_gives_exit_1_and_its_cure_until_it_runs(rig):
    orders, topic = rig.db.orders, f"{rig.name}.orders"
    orders.insert_one({})
    rig.registry([{"name": "orders", "namespace": orders.full_name, "topic": topic}])
    worker = rig.start()
    worker.wait_state("FAILED")
    failed = status("--url", worker.url)
    assert failed.returncode == 1
    assert "FAILED" in failed.stdout and "createTopics" in failed.stdout

    rig.topic("orders")
    worker.wait_running()
    running = status("--json", HTTP_PORT=str(worker.port))
    assert running.returncode == 0
    assert json.loads(running.stdout)["mappings"][0]["state"] == "RUNNING"


def test_an_absent_worker_is_named_without_its_password():
    with closing(Port()) as port:
        result = status("--url", f"http://user:hunter2@127.0.0.1:{port.number}")
    assert result.returncode == 1
    assert f"No worker answers at http://127.0.0.1:{port.number}" in result.stderr
    assert "hunter2" not in result.stderr


def test_the_token_is_sent_as_bearer_and_a_refusal_names_its_variable(monkeypatch):
    sent = []

    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.headers["Authorization"])
            self.send_error(401)

    monkeypatch.setenv("MONGEZIUM_API_TOKEN", "sesame")
    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with WorkerClient(f"http://127.0.0.1:{server.server_port}") as client, pytest.raises(Fault, match="API_TOKEN"):
            client.status()
    assert sent == ["Bearer sesame"]


def test_80_columns_hold_every_figure_and_names_stay_text():
    feed = {
        "state": "RUNNING",
        "phase": "snapshot",
        "lagSeconds": 1.25,
        "records": {"r": 12_345_678},
        "snapshot": {"copied": 42, "total": 100, "secondsLeft": 600},
        "error": None,
        "lastError": {"at": "noon", "cause": "It broke.", "cure": "Mend it."},
        "gap": {"from": "one", "to": "two", "reason": "history lost"},
        "gaps": 1,
        "incomplete": 0,
        "notes": ["Mind [red]this\x1b[2J."],
    }
    mapping = {"name": "[bold]" + "long" * 12, "state": "RUNNING", "error": None, "feeds": [feed]}
    about = {"name": "shop", "worker": "here", "delivery": "exactly_once", "encoder": "native", "warnings": []}
    console = Console(width=80, force_terminal=False)
    with console.capture() as captured:
        console.print(view(about | {"mappings": [mapping]}))
    for part in ("[bold]", "12,345,678", "42%, 10 min left", "Mend it.", "from one to two", r"[red]this\x1b[2J"):
        assert part in captured.get()
