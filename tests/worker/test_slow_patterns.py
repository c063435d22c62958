"""A user's regular expression never holds up a worker or a command."""

import json
import re
import subprocess
import sys
import warnings

import pytest

from mongezium.registry import Mapping
from tests.api.connect import CLASS, call, config, path, start
from tests.cli.test_check import check, codes

LONG = "customer_order_line_items_archive_2024_backup1"
# Each character can be matched in two ways, and the end never fits.
SLOW = r"(\w|\w\w|_)+_events"


def error_code(worker, name):
    return ((worker.mapping(name) or {}).get("error") or {}).get("code")


@pytest.mark.slow
@pytest.mark.long
def test_a_slow_pattern_fails_its_connector_alone_and_can_be_deleted_after_a_restart(rig):
    orders = rig.db.create_collection("orders")
    worker = start(rig, [{"name": "orders", "namespacePattern": rf"{rig.name}\.ord.*", "topic": "{db}.{collection}"}])
    router = {"topicRewrites": json.dumps([{"pattern": rf"{rig.name}\.r\.{SLOW}", "replacement": "x"}])}
    for name, pattern, more in [
        ("nested", r"(\w+_?)+_events", {}),
        ("slow", SLOW, {"snapshot": "never"}),
        ("r", "customer.*", router),
    ]:
        made = {"connector.class": CLASS, "namespacePattern": rf"{rig.name}\.{pattern}"} | more
        call(worker, "PUT", path(name, "/config"), 201, made | {"topic": f"{{db}}.{name}.{{collection}}"})
    rig.db.create_collection(LONG)
    for number in range(2):
        rig.wait_until(lambda: error_code(worker, "slow") == error_code(worker, "r") == "pattern_too_slow")  # noqa: B023
        assert worker.mapping("slow")["state"] == "FAILED"
        assert LONG in worker.mapping("slow")["error"]["cause"]
        worker.wait_running("nested")
        later = rig.db.create_collection(f"orders{number}")
        rig.wait_until(lambda: len(worker.mapping("orders")["feeds"]) == number + 2)  # noqa: B023
        worker.wait_running("orders")
        for each in (orders, later):
            each.insert_one({})
            rig.assert_mirrors(each, each.full_name)
        if number == 0:
            worker.kill()
            worker = rig.start()
    for name in ("slow", "r"):
        call(worker, "DELETE", path(name), 204)
    call(worker, "PUT", path("next", "/config"), 201, config(rig, "next"))
    worker.wait_running()


@pytest.mark.parametrize(
    "properties",
    [
        {"transforms": "r", "transforms.r.type": "RegexRouter", "transforms.r.regex": rf"cdc\.shop\.{SLOW}"}
        | {"transforms.r.replacement": "x"},
        {"collection.exclude.list": rf"shop\.{SLOW}", "collection.include.list": ""}
        | {"capture.scope": "collection", "capture.target": f"shop.{LONG}"},
        {"snapshot.include.collection.list": rf"shop\.{SLOW}"},
    ],
)
def test_a_connector_file_with_a_slow_expression_is_refused_by_name(tmp_path, properties):
    settings = {
        "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
        "mongodb.connection.string": "mongodb://127.0.0.1:1",
        "topic.prefix": "cdc",
        "collection.include.list": f"shop.{LONG}",
        "topic.creation.default.partitions": "1",
        "topic.creation.default.replication.factor": "1",
        "topic.creation.groups": "all",
        "topic.creation.all.include": ".*",
    }
    (file := tmp_path / "c.json").write_text(json.dumps({"name": "c", "config": settings | properties}))
    command = [sys.executable, "-m", "mongezium", "convert", file]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "takes too long" in done.stderr and "_events" in done.stderr


def test_check_and_verify_name_a_slow_pattern_and_go_on(rig):
    for name in (LONG, "orders"):
        rig.db.create_collection(name)
    mappings = [
        {"name": "slow", "namespacePattern": rf"{rig.name}\.{SLOW}", "topic": "{db}.{collection}"},
        {"name": "fine", "namespacePattern": rf"{rig.name}\.orders", "topic": "{db}.{collection}"},
    ]
    rig.registry(mappings, createTopics=True)
    findings = check(rig)[1]
    assert codes(findings, "failed") == {("pattern", "slow"): "pattern_too_slow"}
    assert findings["pattern", "fine"]["outcome"] == "ok"
    command = [sys.executable, "-m", "mongezium", "verify", rig.registry_path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 1 and "takes too long" in done.stdout and "fine" in done.stdout


@pytest.mark.parametrize("pattern", [r"a\.x{d}", r"a\.{db}", r"a\.[[:alpha:]]", r"a\.x{,2}", r"a\.[]{]\{", r"a\.x{}"])
def test_a_pattern_means_what_it_means_to_python(pattern):
    names = ["x{d}", "x", "xx", "{db}", "q", ":]", "{{", "]{", "x{}"]
    with warnings.catch_warnings(action="ignore"):
        mapping = Mapping.model_validate({"namespacePattern": pattern, "topic": "t"})
        expected = [name for name in names if re.fullmatch(pattern, f"a.{name}")]
    assert expected and [name for name in names if mapping.matches("a", name)] == expected


@pytest.mark.parametrize("pattern", ["((a{999}){999}){999}", "(?=a{99999999})", "(" * 40 + "a" + ")+" * 40])
def test_a_pattern_that_would_fill_the_memory_is_refused(pattern):
    with pytest.raises(ValueError, match="repeats too much"):
        Mapping.model_validate({"namespacePattern": pattern, "topic": "t"})
