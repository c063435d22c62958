import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mongezium.errors import Fault
from mongezium.sandbox import Kafka, MongoDB, ServerProcess, maven_jars
from mongezium.sandbox.cache import cached
from tests.support import wait_until


def test_a_server_that_dies_while_starting_is_reported_with_its_log(tmp_path):
    command = ["sh", "-c", "echo no disk; exit 3"]
    with pytest.raises(Fault, match=r"(?s)Server exited with code 3.*no disk"):
        ServerProcess("Server", command, tmp_path / "log", ready=lambda: False).start()


def test_a_server_that_is_never_ready_is_reported_and_killed(tmp_path):
    server = ServerProcess("Server", ["sleep", "60"], tmp_path / "log", ready=lambda: False)
    with pytest.raises(Fault, match="was not ready"):
        server.start(timeout=0.1)
    assert not psutil.pid_exists(server.pid)


def test_a_frozen_server_can_still_be_stopped_politely(tmp_path):
    server = ServerProcess("Server", [sys.executable, "-c", "import time; time.sleep(60)"], tmp_path / "log")
    server.start()
    server.freeze()
    wait_until(lambda: psutil.Process(server.pid).status() == psutil.STATUS_STOPPED, what="the freeze")
    assert server.stop() == -signal.SIGTERM


def test_a_download_happens_once_and_a_broken_one_is_never_used(tmp_path, monkeypatch):
    monkeypatch.setenv("MONGEZIUM_CACHE", str(tmp_path))

    def broken(folder):
        (folder / "half").touch()
        raise ConnectionError

    with pytest.raises(ConnectionError):
        cached("thing", broken)
    fills = []
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: cached("thing", fills.append), range(8)))
    assert fills == list(folders) == [tmp_path / "thing"]
    assert not (tmp_path / "thing/half").exists()


@pytest.mark.parametrize(
    ("attempt", "named"),
    [
        (lambda: MongoDB("../8").__enter__(), "not a MongoDB version"),
        # Java is fetched before the release is checked.
        pytest.param(lambda: Kafka("latest").__enter__(), "not a Kafka release", marks=pytest.mark.server),
        (lambda: Kafka(acl=True), "need a SASL mechanism"),
        (lambda: maven_jars("kafka:<4>"), "not Maven coordinates"),
    ],
)
def test_a_wrong_option_is_named(attempt, named):
    with pytest.raises(Fault, match=named):
        attempt()
