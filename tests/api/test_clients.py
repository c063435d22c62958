"""What other tools ask of a worker."""

import json
import subprocess
from pathlib import Path

import pytest

from mongezium import __version__
from mongezium.connect import PLUGINS
from mongezium.sandbox.maven import java, maven_jars
from tests.api.connect import call, config, start

# The version that AKHQ builds with.
AKHQ_CLIENT = "org.sourcelab:kafka-connect-client:4.0.5"


def test_the_root_names_a_kafka_connect_with_our_version_beside_it_and_mia_platforms_probes_answer(rig):
    worker = start(rig)
    root = call(worker, "GET", "/", 200)
    # kcctl reads two numbers, and wants 3.7 for the newest route that it uses.
    assert tuple(map(int, root["version"].split(".")[:2])) >= (3, 7)
    assert root["mongezium_version"] == worker.status()["version"] == __version__
    assert call(worker, "GET", "/-/healthz", 200) == call(worker, "GET", "/healthz", 200)
    assert call(worker, "GET", "/-/ready", 200) == {"ready": True}


@pytest.mark.slow
def test_akhqs_client_reads_every_reply(rig, tmp_path):
    (folder := tmp_path / "cdc").mkdir()
    (folder / "listed.json").write_text(json.dumps(listed := config(rig, "listed")))
    (folder / "broken.json").write_text("{")
    rig.registry([], connectors=["cdc"], createTopics=True)
    worker = rig.start(env={"MONGEZIUM_API_TOKEN": "a-token"})
    worker.wait_running("listed")
    options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{maven_jars(AKHQ_CLIENT)}/*"]
    arguments = [Path(__file__).with_name("AkhqCalls.java"), worker.url, "a-token", config(rig, "orders")["namespace"]]
    done = subprocess.run([java(), *options, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    got, name = dict(line.split("=", 1) for line in done.stdout.splitlines()), "shop orders+1"
    for key, status, word in (
        ("taken", 409, "already exists"),
        ("invalid", 400, "tombstnoe"),
        ("inFile", 409, "listed.json"),
        ("gone", 404, "not found"),
    ):
        assert (message := got.pop(key)).startswith(str(status)) and word in message, message
    done_ones = ("updated", "trace", "config", "topicsReset", "paused", "stopped", "resumed", "deleted")
    assert got == {
        "version": "4.0.0",
        **{f"plugin {each.class_name}": "source true" for each in PLUGINS},
        "added": name,
        "names": f"[broken, listed, {name}]",
        "listed broken": "source unknown true",
        "listed listed": f"source {listed['connector.class']} true",
        f"listed {name}": "source MongeziumConnector true",
        "statuses": "3",
        "infos": "3",
        "connector": name,
        "tasks": "1",
        "task": "0",
        "topics": f"[{listed['topic']}]",
        **dict.fromkeys((*done_ones, "restarted", "restartedWithTasks", "restartedTask"), "true"),
    }
