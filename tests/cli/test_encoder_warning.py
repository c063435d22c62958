"""Nobody has the slow encoder without being told."""

import json
import os
import subprocess
import sys

import pytest

SLOW = "The Python encoder is in use"
PYTHON = {"MONGEZIUM_ENCODER": "python"}
UNBUILT = "import sys; sys.modules['mongezium.codec._native'] = None\n"


def check(*arguments, wanted, before=""):
    command = [sys.executable, "-c", before + "from mongezium.cli import main; main()", "check", "--json", *arguments]
    done = subprocess.run(command, env=os.environ | {"MONGEZIUM_ENCODER": wanted}, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return [each for each in json.loads(done.stdout)["findings"] if each["check"] == "encoder"]


@pytest.mark.parametrize(
    ("wanted", "before", "cause", "cure"),
    [("python", "", "MONGEZIUM_ENCODER is `python`", "Unset"), ("", UNBUILT, "cannot be loaded", "make install")],
    ids=["chosen", "not built"],
)
def test_an_offline_check_says_why_the_python_encoder_is_in_use_and_still_passes(tmp_path, wanted, before, cause, cure):
    (path := tmp_path / "registry.json").write_text('{"collectionMappings": [{"namespace": "a.b", "topic": "b"}]}')
    [finding] = check("--offline", path, wanted=wanted, before=before)
    assert (finding["outcome"], finding["code"]) == ("warning", "encoder_slow")
    assert cause in finding["message"] and cure in finding["cure"]


def test_the_native_encoder_gives_no_warning():
    pytest.importorskip("mongezium.codec._native")
    script = "from mongezium.codec.transcode import ENCODER_WARNING; print(ENCODER_WARNING)"
    env = os.environ | {"MONGEZIUM_ENCODER": ""}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "None\n"


def test_a_worker_on_the_python_encoder_warns_in_its_log_in_status_and_in_check(rig):
    orders = rig.db.create_collection("orders")
    path = rig.registry([{"namespace": orders.full_name, "topic": rig.topic("orders")}])
    worker = rig.start(env=PYTHON)
    worker.wait_running()
    assert [each for each in worker.status()["warnings"] if SLOW in each and "Unset" in each]
    assert [line for line in worker.log.splitlines() if SLOW in line and "WARNING" in line.upper()]
    assert [each["outcome"] for each in check(path, wanted="python")] == ["warning"]
