"""Runs a release on real servers, and keeps all that it stored: `python -m tests.upgrade.record <version>`."""

import json
import shutil
import socket
import sys
import tempfile
from base64 import b64encode
from pathlib import Path

from bson import json_util

from mongezium.sandbox import MongoDB
from tests.support.feeds import produce
from tests.upgrade import names
from tests.upgrade.releases import GOLDEN, install, run_python
from tests.upgrade.scene import open_scene


def record(version, scratch, target):
    release = install(version, scratch / "release")
    with MongoDB() as mongo, open_scene(mongo.uri, scratch) as scene:
        rig = scene.rig
        worker = scene.start(release)
        scene.fill(worker)
        worker.http.put("/admin/loggers/root?scope=cluster", json={"level": "INFO"}).raise_for_status()
        report = await_report(rig, worker)
        scene.kill_in_an_outage(worker)
        # The other groups' files are large, and say nothing more.
        (spooled,) = {each.parent for each in scene.spool_files() if b"only in the spool" in each.read_bytes()}
        shutil.copytree(spooled, target / "spool" / spooled.name)
        topics = sorted(rig.admin.list_topics(timeout=30).topics)
        own = {each.removeprefix(f"{rig.name}."): each for each in topics if each.startswith(rig.name)}
        files = {
            "registry": json.loads(rig.registry_path.read_text()),
            "report": report,
            "state": newest(rig.records(own["state"])),
            "control": newest(each for each in rig.records(own["control"]) if b"worker/" not in each.key_bytes),
            "journal": newest(rig.records(own["journal.totals"]), lambda value: b64encode(value).decode()),
            "delay": [decoded(each.headers) for each in rig.records(own["delay"])],
            "headers": {name: decoded(rig.records(own[name])[-1].headers) for name in ("copying", "sliced")},
            "stages": {
                name: json.loads(json_util.dumps(list(rig.db[name].find())))
                for name in rig.db.list_collection_names()
                if name.startswith("mongezium.")
            },
            "names": json.loads(run_python(release, names.__file__)),
        }
    for name, content in files.items():
        (target / f"{name}.json").write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")


def await_report(rig, worker):
    """A worker that hears another reports every second."""
    topic, own = f"{rig.name}.control", f"worker/{socket.gethostname()}-{worker.port}".encode()
    start = len(rig.records(topic))

    def reported():
        produce(rig, topic, {"key": "worker/other", "value": '{"v":1,"worker":"other","planned":[],"feeds":[]}'})
        return [each.value_bytes.decode() for each in rig.records(topic)[start:] if each.key_bytes == own]

    return rig.wait_until(reported, what="a report")[-1]


def newest(records, text=bytes.decode):
    values = {each.key_bytes.decode(): each.value_bytes for each in records}
    return {key: text(value) for key, value in values.items() if value is not None}


def decoded(headers):
    return {name: value.decode() for name, value in headers.items()}


if __name__ == "__main__":
    (version,) = sys.argv[1:]
    if (GOLDEN / version).exists():
        sys.exit(f"{GOLDEN / version} is recorded already. What a release stored never changes.")
    with tempfile.TemporaryDirectory() as folder:
        record(version, Path(folder), Path(folder) / "golden")
        shutil.copytree(Path(folder) / "golden", GOLDEN / version)
